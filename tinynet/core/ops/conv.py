"""Convolution and its two gradients, which are each other's gradients in turn.

x is (batch, in channels, *spatial), w is (out channels, in channels / groups, *kernel), and dy is
shaped like the output. All three ops are a matrix product with the windows of x.
"""

import math
from collections.abc import Iterator
from types import EllipsisType
from typing import Protocol

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import FLOAT32, Op, Shape, Shaped, Spec, float_dtype
from tinynet.core.ops.reduce import reduce_sum
from tinynet.core.window import AXIS_NAMES, Window

CELLS_AT_ONCE = 2**18  # bounds the copy of the windows


class HasShape(Protocol):
    @property
    def shape(self) -> Shape: ...


def require_images(x: HasShape, axes: int = 2) -> None:
    """Refuse anything but (batch, channels, *spatial) with that many spatial axes."""
    if len(x.shape) == 2 + axes:
        return
    message = f"expected (batch, channels, {', '.join(AXIS_NAMES[-axes:])}), got shape {x.shape}"
    if len(x.shape) == 1 + axes:
        noun = ("sequence", "image", "volume")[axes - 1]
        plain = "grey images" if axes == 2 else f"{noun}s of one channel"
        message += f". For one {noun}, add a batch axis: x.expand_dims(0)"
        message += f". For {plain}, add a channel axis: x.expand_dims(1)"
    elif 2 + axes < len(x.shape) <= 5:
        message += f". That shape is for the {len(x.shape) - 2}D layers"
    raise ShapeError(message)


def _require_channels(x: Shaped, channels: int, axes: int) -> None:
    require_images(x, axes)
    if x.shape[1] != channels:
        order = (0, axes + 1, *range(1, axes + 1))
        hint = f". If the channels are last, use x.transpose({order})" * (x.shape[-1] == channels)
        raise ShapeError(
            f"expected {channels} input channels, (batch, {channels}, "
            f"{', '.join(AXIS_NAMES[-axes:])}), got shape {x.shape}{hint}"
        )


def _require_weight(w: Shaped, window: Window, groups: int) -> None:
    if w.shape[2:] != window.kernel or w.shape[0] % groups:
        raise ShapeError(
            f"expected a weight of shape (a multiple of {groups}, channels, "
            f"{', '.join(map(str, window.kernel))}), got {w.shape}"
        )


def _output(x: Shaped, w: Shaped, *bias: Shaped, window: Window, groups: int) -> Spec:
    _require_weight(w, window, groups)
    _require_channels(x, w.shape[1] * groups, len(window.kernel))
    if bias and bias[0].shape != w.shape[:1]:
        raise ShapeError(f"expected a bias of shape {w.shape[:1]}, got {bias[0].shape}")
    return Spec((x.shape[0], w.shape[0], *window.output(x.shape[2:])), float_dtype(x, w, *bias))


def _input(dy: Shaped, w: Shaped, size: Shape, window: Window, groups: int) -> Spec:
    _require_weight(w, window, groups)
    _require_channels(dy, w.shape[0], len(window.kernel))
    if min(size) < 1 or window.output(size) != dy.shape[2:]:
        raise ShapeError(f"an input of shape {dy.shape} is too small to give a {size} output")
    return Spec((dy.shape[0], w.shape[1] * groups, *size), float_dtype(dy, w))


def _weight(x: Shaped, dy: Shaped, window: Window, groups: int) -> Spec:
    return Spec((dy.shape[1], x.shape[1] // groups, *window.kernel), float_dtype(x, dy))


def _canvas(shape: Shape, dtype: np.dtype, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Two views of zeros with room for the margins: the input's place, and every window.

    The windows are (batch, channel, *kernel, *output). The zeros are at least float32, and so
    are all products with them: sums in float16 would overflow, and in uint8 wrap.
    """
    size, margins = shape[2:], window.margins(shape[2:])
    sides = [n + before + after for n, (before, after) in zip(size, margins)]
    padded = np.zeros((*shape[:2], *sides), np.promote_types(dtype, FLOAT32))
    place = [slice(before, before + n) for n, (before, _) in zip(size, margins)]
    inside = padded[(slice(None), slice(None), *place)]
    steps = [
        step * by for step, by in zip(padded.strides[2:] * 2, window.dilation + window.strides)
    ]
    layout = (*shape[:2], *window.kernel, *window.output(size))
    return inside, np.lib.stride_tricks.as_strided(padded, layout, (*padded.strides[:2], *steps))


def _windows(x: np.ndarray, dtype: np.dtype, window: Window) -> np.ndarray:
    inside, windows = _canvas(x.shape, dtype, window)
    inside[...] = x
    return windows


def _pieces(windows: np.ndarray, axes: int) -> Iterator[tuple[slice | EllipsisType, ...]]:
    """Indices that cut the windows, or the output, into a few samples or rows at a time."""
    height, whole = windows.shape[-axes], (slice(None),) * (axes - 1)
    rows = max(CELLS_AT_ONCE * height // max(math.prod(windows.shape[1:]), 1), 1)
    samples = max(rows // height, 1)
    for n in range(0, len(windows), samples):
        for row in range(0, height, rows):
            yield slice(n, n + samples), ..., slice(row, row + rows), *whole


def _matrices(a: np.ndarray, groups: int, axes: int) -> np.ndarray:
    """(batch, group, everything within the group, position)."""
    return a.reshape(len(a), groups, -1, math.prod(a.shape[-axes:]))


def _filters(w: np.ndarray, groups: int, dtype: np.dtype) -> np.ndarray:
    return w.reshape(groups, len(w) // groups, -1).astype(dtype, copy=False)


def _conv(
    x: np.ndarray, w: np.ndarray, *bias: np.ndarray, window: Window, groups: int
) -> np.ndarray:
    (shape, dtype), axes = _output(x, w, *bias, window=window, groups=groups), x.ndim - 2
    windows = _windows(x, dtype, window)
    y, filters = np.empty(shape, windows.dtype), _filters(w, groups, windows.dtype)
    for piece in _pieces(windows, axes):
        y[piece] = (filters @ _matrices(windows[piece], groups, axes)).reshape(y[piece].shape)
    if bias:
        y += bias[0].reshape(-1, *[1] * axes)
    return y.astype(dtype, copy=False)


def _conv_dx(dy: np.ndarray, w: np.ndarray, size: Shape, window: Window, groups: int) -> np.ndarray:
    (shape, dtype), axes = _input(dy, w, size, window, groups), len(size)
    dx, windows = _canvas(shape, dtype, window)
    filters = _filters(w, groups, dx.dtype)
    for piece in _pieces(windows, axes):
        targets = windows[piece]
        shares = (filters.mT @ _matrices(dy[piece], groups, axes)).reshape(targets.shape)
        for cell in np.ndindex(window.kernel):  # one at a time, because windows overlap
            targets[:, :, *cell] += shares[:, :, *cell]
    return np.ascontiguousarray(dx, dtype)


def _conv_dw(x: np.ndarray, dy: np.ndarray, window: Window, groups: int) -> np.ndarray:
    (shape, dtype), axes = _weight(x, dy, window, groups), x.ndim - 2
    dw, windows = np.zeros(shape, np.float64), _windows(x, dtype, window)
    for piece in _pieces(windows, axes):
        products = _matrices(dy[piece], groups, axes) @ _matrices(windows[piece], groups, axes).mT
        dw += products.sum(0, np.float64).reshape(shape)
    return dw.astype(dtype)


def _cost(dy: Shaped, w: Shaped) -> int:
    """Copying the windows makes NumPy about eight times as slow as the bare product."""
    return 8 * math.prod(dy.shape) * math.prod(w.shape[1:])


conv = Op(
    "conv",
    _conv,
    _output,
    (
        lambda g, y, x, w, *_, **how: conv_dx(g, w, size=x.shape[2:], **how),
        lambda g, y, x, w, *_, **how: conv_dw(x, g, **how),
        lambda g, *_, **how: reduce_sum(g, axes=(0, *range(2, len(g.shape))), keepdims=False),
    ),
    cost=lambda y, x, w, *_, **how: _cost(y, w),
)
conv_dx: Op = Op(
    "conv_dx",
    _conv_dx,
    _input,
    (
        lambda g, dx, dy, w, size, **how: conv(g, w, **how),
        lambda g, dx, dy, w, size, **how: conv_dw(g, dy, **how),
    ),
    cost=lambda dx, dy, w, **how: _cost(dy, w),
)
conv_dw: Op = Op(
    "conv_dw",
    _conv_dw,
    _weight,
    (
        lambda g, dw, x, dy, **how: conv_dx(dy, g, size=x.shape[2:], **how),
        lambda g, dw, x, dy, **how: conv(x, g, **how),
    ),
    cost=lambda dw, x, dy, **how: _cost(dy, dw),
)
