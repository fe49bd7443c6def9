"""Gluon's array functions. `NDArray` is `Tensor`.

They take tensors, NumPy arrays, lists and numbers. Those that compute an array also take `out=`, a
tensor to write it into, and `name=`, a label that nothing reads.
"""

from tinynet.compat import nd_contrib as contrib  # noqa: F401
from tinynet.compat.nd import *  # noqa: F403
from tinynet.compat.nd_layers import *  # noqa: F403
from tinynet.nd import creation, elementwise, indexing, neural, products, random, reductions, shapes
from tinynet.nd.creation import *  # noqa: F403
from tinynet.nd.elementwise import *  # noqa: F403
from tinynet.nd.indexing import *  # noqa: F403
from tinynet.nd.neural import *  # noqa: F403
from tinynet.nd.products import *  # noqa: F403
from tinynet.nd.reductions import *  # noqa: F403
from tinynet.nd.shapes import *  # noqa: F403

__all__ = ["random"]
__all__ += creation.__all__
__all__ += elementwise.__all__
__all__ += reductions.__all__
__all__ += shapes.__all__
__all__ += indexing.__all__
__all__ += products.__all__
__all__ += neural.__all__
