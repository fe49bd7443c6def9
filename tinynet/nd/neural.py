"""The functions behind the layers, under MXNet's operator names."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Spec, float_dtype
from tinynet.core.tape import state
from tinynet.core.window import Sizes, Window, whole_numbers
from tinynet.nd.random import draw
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import axis_of

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": ops.relu,
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
    "softrelu": ops.softplus,
    "softsign": lambda x: x / (1 + ops.absolute(x)),
    "relu6": ops.relu6,
    "silu": ops.silu,
    "gelu": ops.gelu,
    "hard_swish": ops.hard_swish,
    "hard_sigmoid": ops.hard_sigmoid,
}


def activation(name: str) -> Callable[[Tensor], Tensor]:
    if name not in ACTIVATIONS:
        raise ValueError(f"the activation must be one of {', '.join(ACTIVATIONS)}, got {name!r}")
    return ACTIVATIONS[name]


def Activation(data: Any, act_type: str) -> Tensor:
    return activation(act_type)(as_tensor(data))


def LeakyReLU(data: Any, slope: Any = 0.25) -> Tensor:
    return ops.leaky_relu(as_tensor(data), slope)


def corr2d(X: Any, K: Any) -> Tensor:
    """The cross-correlation of two matrices.

    >>> corr2d([[0, 1, 2], [3, 4, 5], [6, 7, 8]], [[0, 1], [2, 3]]).tolist()
    [[19.0, 25.0], [37.0, 43.0]]
    """
    x, kernel = as_tensor(X), as_tensor(K)
    if x.ndim != 2 or kernel.ndim != 2:
        raise ShapeError(f"corr2d takes two matrices, got shapes {x.shape} and {kernel.shape}")
    return Convolution(x[None, None], kernel[None, None])[0, 0]


def Convolution(
    data: Any,
    weight: Any,
    bias: Any = None,
    kernel: Sizes | None = None,
    stride: Sizes = 1,
    dilate: Sizes = 1,
    pad: Sizes | str = 0,
    num_filter: int | None = None,
    num_group: int = 1,
    no_bias: bool = False,
) -> Tensor:
    """What `Conv2D` computes, with weights that you supply."""
    w = as_tensor(weight)
    if not 3 <= w.ndim <= 5 or num_filter not in (None, len(w)):
        raise ShapeError(
            f"expected a weight of shape ({num_filter or 'filters'}, channels, height, width), "
            f"got {w.shape}"
        )
    window = Window.of(kernel or w.shape[2:], stride, pad, dilate, axes=w.ndim - 2)
    biases = [] if no_bias or bias is None else [bias]
    (groups,) = whole_numbers("num_group", num_group)
    return ops.conv(data, w, *biases, window=window, groups=groups)


def Pooling(
    data: Any,
    kernel: Sizes = 1,
    pool_type: str = "max",
    global_pool: bool = False,
    pooling_convention: str = "valid",
    stride: Sizes = 1,
    pad: Sizes | str = 0,
    count_include_pad: bool = True,
) -> Tensor:
    """What the pooling layers compute. The convention "full" is their `ceil_mode`."""
    if pool_type not in ("max", "avg") or pooling_convention not in ("valid", "full"):
        raise ValueError(
            "pool_type must be 'max' or 'avg', and pooling_convention 'valid' or 'full'; "
            f"got {pool_type!r} and {pooling_convention!r}"
        )
    x = as_tensor(data)
    axes = x.ndim - 2 if global_pool and 3 <= x.ndim <= 5 else None
    window = Window.of(kernel, stride, pad, ceil_mode=pooling_convention == "full", axes=axes)
    ops.require_images(x, len(window.kernel))
    window = Window.of(x.shape[2:]) if global_pool else window
    if pool_type == "max":
        return ops.max_pool(x, window=window)
    return ops.avg_pool(x, window=window, count_pad=bool(count_include_pad))


def FullyConnected(
    data: Any,
    weight: Any,
    bias: Any = None,
    num_hidden: int | None = None,
    no_bias: bool = False,
    flatten: bool = True,
) -> Tensor:
    """What `Dense` computes: `data @ weight.T + bias`."""
    x, w = as_tensor(data), as_tensor(weight)
    lead = x.shape[:1] if flatten else x.shape[:-1]
    rows = (math.prod(lead), math.prod(x.shape[len(lead) :]))
    if w.shape != (num_hidden or len(w), rows[1]):
        hint = ". For one example, add a batch axis: x.expand_dims(0)" * (x.size == w.shape[-1])
        raise ShapeError(
            f"a weight of shape {w.shape} expects {w.shape[-1]} features per example, "
            f"but an input of shape {x.shape} has {rows[1]}{hint}"
        )
    biases = [] if no_bias or bias is None else [bias]
    x = x if x.shape == rows else ops.reshape(x, shape=rows)
    y = ops.matmul(x, w, *biases, flip_a=False, flip_b=True)
    return y if len(lead) == 1 else ops.reshape(y, shape=(*lead, len(w)))


def require_rate(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout rate must be between 0 and 1, got {p!r}")


def Dropout(data: Any, p: float = 0.5, axes: tuple[int, ...] = ()) -> Tensor:
    """In training mode, zero a share `p` of the values and scale up the rest.

    Along `axes`, whole lines are dropped together.
    """
    require_rate(p)
    x = as_tensor(data)
    if not state.training or p == 0:
        return x
    key = draw(lambda source, size: source.integers(-(2**31), 2**31, size), 1, np.int32)
    shape = ops.reduced_shape(x.shape, tuple(axis_of(axis, x.ndim) for axis in axes), True)
    return x * ops.dropout_mask(key, spec=Spec(shape, float_dtype(x._data)), rate=float(p))
