"""NumPy's functions on tensors, with gradients: the arrays of the book's current edition.

They mean what NumPy's do, except that Python's numbers become float32, and that nothing widens
float32 but a float64 tensor. `npx` has the functions for neural nets that NumPy lacks.

>>> from tinynet import autograd, np
>>> x = np.arange(4)
>>> x.attach_grad()
>>> with autograd.record():
...     y = np.dot(x, x)
>>> y.backward()
>>> y, x.grad
(array(14.), array([0., 2., 4., 6.]))
"""

from typing import NoReturn

import numpy as _numpy
from numpy import (  # noqa: F401
    bool_,
    dtype,
    e,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    set_printoptions,
    uint8,
)

from tinynet.np import creation, elementwise, linalg, products, random, shaping, statistics
from tinynet.np.creation import *  # noqa: F403
from tinynet.np.elementwise import *  # noqa: F403
from tinynet.np.products import *  # noqa: F403
from tinynet.np.shaping import *  # noqa: F403
from tinynet.np.statistics import *  # noqa: F403
from tinynet.tensor.numpy_style import ndarray

bool = bool_

__all__ = ["linalg", "ndarray", "random"]
__all__ += creation.__all__ + elementwise.__all__ + statistics.__all__
__all__ += shaping.__all__ + products.__all__


def __getattr__(name: str) -> NoReturn:
    hint = ""
    if name in ("relu", "sigmoid", "softmax", "log_softmax", "one_hot", "save", "load", "set_np"):
        hint = f". Use npx.{name}"
    elif not name.startswith("_") and hasattr(_numpy, name):
        hint = f". Where no gradient is needed, use numpy.{name} on x.asnumpy()"
    raise AttributeError(f"tinynet.np has no {name!r}{hint}")
