"""Where Gluon programs look for MXNetError, and for a few of MXNet's constants."""

import os

import numpy as np

from tinynet.core.errors import MXNetError

__all__ = ["MXNetError", "data_dir", "integer_types", "numeric_types", "string_types"]

string_types = (str,)
integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)


def data_dir() -> str:
    """MXNet's folder for datasets and weights: `MXNET_HOME`, or else `~/.mxnet`."""
    return os.environ.get("MXNET_HOME") or os.path.expanduser(os.path.join("~", ".mxnet"))
