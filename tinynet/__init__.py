"""A mini autograd framework with Gluon's API that trains small CNNs fast on a CPU."""

import sys as _sys

from tinynet import (
    autograd,
    base,
    context,
    distributed,
    explain,
    gluon,
    image,
    init,
    lr_scheduler,
    metric,
    nd,
    np,
    npx,
    optimizer,
    serving,
    testing,
)
from tinynet.base import MXNetError
from tinynet.compat import mounting as _mounting
from tinynet.context import Context, cpu, current_context, gpu
from tinynet.core import rng
from tinynet.gluon import nn
from tinynet.kernels import get_num_threads, set_num_threads
from tinynet.nd import random
from tinynet.onnx import load_onnx
from tinynet.serving import freeze
from tinynet.tensor import Tensor
from tinynet.training import EarlyStopping, evaluate, fit, predict, split

__version__ = "0.2.0"
ndarray, initializer = nd, init
for _alias in "ndarray", "initializer", "nn", "random", "rng":  # so that they can be imported from
    _sys.modules[f"{__name__}.{_alias}"] = globals()[_alias]
_mounting.mount(_sys.modules[__name__])

__all__ = [
    "Context", "EarlyStopping", "MXNetError", "Tensor", "autograd", "base", "context", "cpu",
    "current_context", "distributed", "evaluate", "explain", "fit", "freeze", "get_num_threads",
    "gluon", "gpu", "image", "init", "initializer", "load_onnx", "lr_scheduler", "metric", "nd",
    "ndarray", "nn", "np", "npx", "optimizer", "predict", "random", "rng", "serving",
    "set_num_threads", "split", "testing",
]  # fmt: skip
