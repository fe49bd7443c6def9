"""Convolution and its two gradients, which are each other's gradients in turn.

x is (batch, in channels, height, width), w is (out channels, in channels / groups, *kernel), and
dy is shaped like the output. All three ops are a matrix product with the windows of x.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import Op, Spec, float_dtype
from tinynet.core.ops.reduce import reduce_sum
from tinynet.core.window import Pair, Window

CELLS_AT_ONCE = 2**18  # bounds the copy of the windows


def require_images(x: Any) -> None:
    if len(x.shape) != 4:
        message = f"expected (batch, channels, height, width), got shape {x.shape}"
        if len(x.shape) == 3:
            message += ". For one image, add a batch axis: x.expand_dims(0)"
            message += ". For grey images, add a channel axis: x.expand_dims(1)"
        raise ShapeError(message)


def _require_channels(x: Any, channels: int) -> None:
    require_images(x)
    if x.shape[1] != channels:
        last = x.shape[3] == channels
        hint = ". If the channels are last, use x.transpose((0, 3, 1, 2))" if last else ""
        raise ShapeError(
            f"expected {channels} input channels, (batch, {channels}, height, width), "
            f"got shape {x.shape}{hint}"
        )


def _require_weight(w: Any, window: Window, groups: int) -> None:
    if w.shape[2:] != window.kernel or w.shape[0] % groups:
        raise ShapeError(
            f"expected a weight of shape (a multiple of {groups}, channels, {window.kernel[0]}, "
            f"{window.kernel[1]}), got {w.shape}"
        )


def _output(x: Any, w: Any, *bias: Any, window: Window, groups: int) -> Spec:
    _require_weight(w, window, groups)
    _require_channels(x, w.shape[1] * groups)
    if bias and bias[0].shape != w.shape[:1]:
        raise ShapeError(f"expected a bias of shape {w.shape[:1]}, got {bias[0].shape}")
    return Spec((x.shape[0], w.shape[0], *window.output(x.shape[2:])), float_dtype(x, w, *bias))


def _input(dy: Any, w: Any, size: Pair, window: Window, groups: int) -> Spec:
    _require_weight(w, window, groups)
    _require_channels(dy, w.shape[0])
    if min(size) < 1 or window.output(size) != dy.shape[2:]:
        raise ShapeError(f"an input of shape {dy.shape} is too small to give a {size} output")
    return Spec((dy.shape[0], w.shape[1] * groups, *size), float_dtype(dy, w))


def _weight(x: Any, dy: Any, window: Window, groups: int) -> Spec:
    return Spec((dy.shape[1], x.shape[1] // groups, *window.kernel), float_dtype(x, dy))


def _pieces(windows: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Indices that cut the windows, or the output, into a few samples or rows at a time."""
    batch, *_, height, _ = windows.shape
    rows = max(CELLS_AT_ONCE * height // max(math.prod(windows.shape[1:]), 1), 1)
    samples = max(rows // height, 1)
    for n in range(0, batch, samples):
        for row in range(0, height, rows):
            yield slice(n, n + samples), ..., slice(row, row + rows), slice(None)


def _matrices(a: np.ndarray, groups: int) -> np.ndarray:
    """(batch, group, everything within the group, position)."""
    return a.reshape(len(a), groups, -1, a.shape[-2] * a.shape[-1])


def _filters(w: np.ndarray, groups: int, dtype: np.dtype) -> np.ndarray:
    return w.reshape(groups, len(w) // groups, -1).astype(dtype, copy=False)  # uint8 would wrap


def _conv(x: np.ndarray, w: np.ndarray, *bias: Any, window: Window, groups: int) -> np.ndarray:
    y = np.empty(*_output(x, w, *bias, window=window, groups=groups))
    windows, filters = window.gather(x), _filters(w, groups, y.dtype)
    for piece in _pieces(windows):
        y[piece] = (filters @ _matrices(windows[piece], groups)).reshape(y[piece].shape)
    if bias:
        y += bias[0][:, None, None]
    return y


def _conv_dx(dy: np.ndarray, w: np.ndarray, size: Pair, window: Window, groups: int) -> np.ndarray:
    padded, dx = window.canvas(*_input(dy, w, size, window, groups))
    windows, filters = window.over(padded, dy.shape[2:]), _filters(w, groups, dx.dtype)
    for piece in _pieces(windows):
        targets = windows[piece]
        shares = (filters.mT @ _matrices(dy[piece], groups)).reshape(targets.shape)
        for i, j in np.ndindex(window.kernel):  # one cell at a time, because windows overlap
            targets[:, :, i, j] += shares[:, :, i, j]
    return np.ascontiguousarray(dx)


def _conv_dw(x: np.ndarray, dy: np.ndarray, window: Window, groups: int) -> np.ndarray:
    dw = np.zeros(*_weight(x, dy, window, groups))
    windows = window.gather(x)
    for piece in _pieces(windows):
        products = _matrices(dy[piece], groups) @ _matrices(windows[piece], groups).mT
        dw += products.sum(0).reshape(dw.shape)
    return dw


conv = Op(
    "conv",
    _conv,
    _output,
    (
        lambda g, y, x, w, *_, **how: conv_dx(g, w, size=x.shape[2:], **how),
        lambda g, y, x, w, *_, **how: conv_dw(x, g, **how),
        lambda g, *_, **how: reduce_sum(g, axes=(0, 2, 3), keepdims=False),
    ),
)
conv_dx: Op = Op(
    "conv_dx",
    _conv_dx,
    _input,
    (
        lambda g, dx, dy, w, size, **how: conv(g, w, **how),
        lambda g, dx, dy, w, size, **how: conv_dw(g, dy, **how),
    ),
)
conv_dw: Op = Op(
    "conv_dw",
    _conv_dw,
    _weight,
    (
        lambda g, dw, x, dy, **how: conv_dx(dy, g, size=x.shape[2:], **how),
        lambda g, dw, x, dy, **how: conv(x, g, **how),
    ),
)
