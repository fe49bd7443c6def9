"""The functions behind the layers, under MXNet's operator names."""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Spec, float_dtype
from tinynet.core.resizing import Resizing, Scales
from tinynet.core.tape import state
from tinynet.core.window import Pads, Sizes, Window, require_layout, whole_numbers
from tinynet.nd.options import gluon_options
from tinynet.nd.random import draw
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import axis_of

__all__ = [
    "Activation",
    "Convolution",
    "Deconvolution",
    "Dropout",
    "FullyConnected",
    "LeakyReLU",
    "Pooling",
    "corr2d",
    "interpolate",
]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": ops.relu,
    "relu6": ops.relu6,
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
    "softrelu": ops.softplus,
    "softsign": lambda x: x / (1 + ops.absolute(x)),
    "silu": ops.silu,
    "gelu": ops.gelu,
    "hard_swish": ops.hard_swish,
    "hard_sigmoid": ops.hard_sigmoid,
}
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def activation(name: str) -> Callable[[Tensor], Tensor]:
    if name not in ACTIVATIONS:
        raise ValueError(f"the activation must be one of {', '.join(ACTIVATIONS)}, got {name!r}")
    return ACTIVATIONS[name]


@gluon_options
def Activation(data: ArrayLike, act_type: str) -> Tensor:
    """The activation of that name, cell by cell. `nn.Activation` lists the names."""
    return activation(act_type)(as_tensor(data))


@gluon_options
def LeakyReLU(
    data: ArrayLike,
    slope: float | Tensor = 0.25,
    act_type: str = "leaky",
    gamma: ArrayLike | None = None,
) -> Tensor:
    """x where it is positive, and elsewhere what `act_type` says.

    "leaky" is `slope * x`, and "elu" is `slope * (exp(x) - 1)`. "prelu" is `gamma * x`, with one
    gamma, or one per channel (axis 1). "selu" and "gelu" are those layers.

    >>> LeakyReLU([-2.0, 2.0], 0.5).tolist()
    [-1.0, 2.0]
    """
    x = as_tensor(data)
    if (gamma is None) == (act_type == "prelu"):
        raise ValueError(f"gamma and act_type='prelu' go together, got act_type={act_type!r}")
    if gamma is not None:
        slopes = as_tensor(gamma, x.dtype)
        if slopes.size > 1 and x.shape[1:2] != slopes.shape:
            raise ShapeError(f"expected {len(slopes)} channels on axis 1, got shape {x.shape}")
        return ops.leaky_relu(x, ops.reshape(slopes, shape=(slopes.size,) + (1,) * (x.ndim - 2)))
    match act_type:
        case "leaky":
            return ops.leaky_relu(x, slope)
        case "elu":
            return ops.elu(x, slope)
        case "selu":
            return SELU_SCALE * ops.elu(x, SELU_ALPHA)
        case "gelu":
            return ops.gelu(x)
    raise ValueError(f"act_type must be one of leaky, prelu, elu, selu, gelu, got {act_type!r}")


def corr2d(X: ArrayLike, K: ArrayLike) -> Tensor:
    """The cross-correlation of two matrices.

    >>> corr2d([[0, 1, 2], [3, 4, 5], [6, 7, 8]], [[0, 1], [2, 3]]).tolist()
    [[19.0, 25.0], [37.0, 43.0]]
    """
    x, kernel = as_tensor(X), as_tensor(K)
    if x.ndim != 2 or kernel.ndim != 2:
        raise ShapeError(f"corr2d takes two matrices, got shapes {x.shape} and {kernel.shape}")
    return Convolution(x[None, None], kernel[None, None])[0, 0]


def _window_axes(x: Tensor, weight: Tensor, layout: str | None) -> int:
    if not max(x.ndim, 3) <= weight.ndim <= 5:
        raise ShapeError(
            f"expected a weight of shape (filters, channels, *kernel), with 1 to 3 sides like an "
            f"input of shape {x.shape}, got {weight.shape}"
        )
    require_layout(layout, weight.ndim - 2)
    return weight.ndim - 2


def _require_filters(weight: Tensor, filters: int, expected: int | None) -> None:
    if expected not in (None, filters):
        raise ShapeError(f"a weight of shape {weight.shape} has {filters} filters, not {expected}")


@gluon_options
def Convolution(
    data: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    kernel: Sizes | None = None,
    stride: Sizes = 1,
    dilate: Sizes = 1,
    pad: Pads = 0,
    num_filter: int | None = None,
    num_group: int = 1,
    no_bias: bool = False,
    *,
    layout: str | None = None,
    workspace: int | None = None,
    cudnn_tune: str | None = None,
    cudnn_off: bool = False,
) -> Tensor:
    """What `Conv1D`, `Conv2D` and `Conv3D` compute, with a weight that you supply.

    The weight is (filters, channels / num_group, *kernel). The last three options tune a GPU,
    and change no result.
    """
    w = as_tensor(weight)
    x = as_tensor(data, w.dtype)
    window = Window.of(kernel or w.shape[2:], stride, pad, dilate, axes=_window_axes(x, w, layout))
    _require_filters(w, len(w), num_filter)
    biases = [] if no_bias or bias is None else [bias]
    (groups,) = whole_numbers("num_group", num_group)
    return ops.conv(x, w, *biases, window=window, groups=groups)


@gluon_options
def Deconvolution(
    data: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    kernel: Sizes | None = None,
    stride: Sizes = 1,
    dilate: Sizes = 1,
    pad: Pads = 0,
    adj: Sizes = 0,
    *,
    num_filter: int | None = None,
    num_group: int = 1,
    no_bias: bool = False,
    layout: str | None = None,
    workspace: int | None = None,
    cudnn_tune: str | None = None,
    cudnn_off: bool = False,
) -> Tensor:
    """What `Conv2DTranspose` computes, with a weight of (channels, filters / num_group, *kernel).

    `adj` is its `output_padding`. The other options are those of `Convolution`.
    """
    x, w, (groups,) = as_tensor(data), as_tensor(weight), whole_numbers("num_group", num_group)
    window = Window.of(kernel or w.shape[2:], stride, pad, dilate, axes=_window_axes(x, w, layout))
    _require_filters(w, w.shape[1] * groups, num_filter)
    b = None if no_bias or bias is None else as_tensor(bias, w.dtype)
    return transposed_conv(x, w, b, window, window.extra_cells("adj", adj), groups)


def transposed_conv(
    x: Tensor, w: Tensor, bias: Tensor | None, window: Window, extra: tuple[int, ...], groups: int
) -> Tensor:
    y = ops.conv_dx(x, w, size=window.input(x.shape[2:], extra), window=window, groups=groups)
    return y if bias is None else y + ops.reshape(bias, shape=(y.shape[1],) + (1,) * len(extra))


@gluon_options
def Pooling(
    data: ArrayLike,
    kernel: Sizes = 1,
    pool_type: str = "max",
    global_pool: bool = False,
    pooling_convention: str = "valid",
    stride: Sizes = 1,
    pad: Pads = 0,
    count_include_pad: bool = True,
    *,
    layout: str | None = None,
    cudnn_off: bool = False,
) -> Tensor:
    """The "max", "avg" or "sum" of each window. The convention "full" is the layers' `ceil_mode`.

    An int `kernel` is a square. For sequences and volumes, give a tuple.
    """
    if pool_type not in ("max", "avg", "sum") or pooling_convention not in ("valid", "full"):
        raise ValueError(
            "pool_type must be 'max', 'avg' or 'sum', and pooling_convention 'valid' or 'full'; "
            f"got {pool_type!r} and {pooling_convention!r}"
        )
    x = as_tensor(data)
    if global_pool:
        ops.require_images(x, x.ndim - 2 if 3 <= x.ndim <= 5 else 2)
        window = Window.covering(x.shape[2:])
    else:
        window = Window.of(kernel, stride, pad, ceil_mode=pooling_convention == "full")
    require_layout(layout, len(window.kernel))
    if pool_type == "max":
        return ops.max_pool(x, window=window)
    count_pad = bool(count_include_pad)
    mean = ops.avg_pool(x, window=window, count_pad=count_pad)
    if pool_type == "sum":
        return mean * Tensor(ops.divisors(window, x.shape[2:], count_pad), mean.dtype)
    return mean


@gluon_options
def interpolate(
    data: ArrayLike,
    scale: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    size: Sizes | None = None,
) -> Tensor:
    """Resize (batch, channels, *spatial) by a `scale` or to a `size`: one, or one per axis.

    The formulas are PyTorch's, and a side of n becomes floor(n * scale). Positions are exact:
    at a few sizes, such as 26 to 22, PyTorch's rounding picks the cell before. The modes are:

    - "nearest": the cell at floor(i / scale), which nets from PyTorch expect.
    - "nearest-exact": the cell under the output's centre, which masks need. Both keep the dtype.
    - "linear", "bilinear" and "trilinear", for 1, 2 and 3 axes, and "bicubic". With
      `align_corners`, the first and last outputs lie on the first and last inputs. Shrinking
      does not smooth first: for that, use `nn.AdaptiveAvgPool2D`.

    >>> interpolate([[[0.0, 3, 6]]], size=4, mode="linear").tolist()
    [[[0.0, 1.875, 4.125, 6.0]]]
    """
    x = as_tensor(data)
    return ops.resample(x, maps=Resizing.of(scale, size, mode, align_corners).maps(x))


@gluon_options
def FullyConnected(
    data: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    num_hidden: int | None = None,
    no_bias: bool = False,
    flatten: bool = True,
) -> Tensor:
    """What `Dense` computes: `data @ weight.T + bias`, with a weight of (units, features)."""
    w = as_tensor(weight)
    if w.ndim != 2 or num_hidden not in (None, 0, len(w)):
        units = num_hidden or "units"
        raise ShapeError(f"expected a weight of shape ({units}, features), got {w.shape}")
    b = None if no_bias or bias is None else as_tensor(bias, w.dtype)
    return dense(as_tensor(data), w, b, flatten)


def dense(x: Tensor, w: Tensor, bias: Tensor | None, flatten: bool) -> Tensor:
    shape, (units, features) = x.shape, w.shape
    lead = shape[:1] if flatten else shape[:-1]
    rows = (math.prod(lead), math.prod(shape[len(lead) :]))
    if features != rows[1]:
        hint = ". For one example, add a batch axis: x.expand_dims(0)" * (x.size == features)
        raise ShapeError(
            f"a weight of shape {w.shape} expects {features} features per example, "
            f"but an input of shape {shape} has {rows[1]}{hint}"
        )
    x = x if shape == rows else ops.reshape(x, shape=rows)
    y = ops.matmul(*((x, w) if bias is None else (x, w, bias)), flip_a=False, flip_b=True)
    return y if len(lead) == 1 else ops.reshape(y, shape=(*lead, units))


def require_rate(p: float) -> None:
    if not isinstance(p, Real) or not 0 <= float(p) <= 1:
        raise ValueError(f"the dropout rate must be between 0 and 1, got {p!r}")


@gluon_options
def Dropout(
    data: ArrayLike,
    p: float = 0.5,
    axes: tuple[int, ...] = (),
    *,
    mode: str = "training",
    cudnn_off: bool = False,
) -> Tensor:
    """In training mode, or with `mode="always"`, zero a share `p` of the values.

    The rest are scaled up to keep the mean. Along `axes`, whole lines are dropped together.
    """
    require_rate(p)
    if mode not in ("training", "always"):
        raise ValueError(f"mode must be 'training' or 'always', got {mode!r}")
    x = as_tensor(data)
    if p == 0 or not (state.training or mode == "always"):
        return x
    key = draw(lambda source, size: source.integers(-(2**31), 2**31, size), 1, np.int32)
    shape = ops.reduced_shape(x.shape, tuple(axis_of(axis, x.ndim) for axis in axes), True)
    return x * ops.dropout_mask(key, spec=Spec(shape, float_dtype(x._data)), rate=float(p))
