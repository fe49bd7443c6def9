"""The one array class. No code outside this package and plans/ touches a tensor's memory."""

from tinynet.tensor.core import Tensor, as_tensor
from tinynet.tensor.writing import writing

__all__ = ["Tensor", "as_tensor", "writing"]
