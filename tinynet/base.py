"""Where Gluon programs look for MXNetError."""

from tinynet.core.errors import MXNetError

__all__ = ["MXNetError"]
