"""Max and average pooling, and the ops that send their gradients back."""

from functools import reduce
from typing import Any

import numpy as np

from tinynet.core.op import INT32, Op, Spec, float_dtype
from tinynet.core.ops.conv import require_images
from tinynet.core.window import Pair, Window


def require_data_in_every_window(window: Window) -> None:
    if window.padding and any(p >= k for p, k in zip(window.padding, window.kernel)):
        raise ValueError(
            f"padding {window.padding} must be smaller than the window {window.kernel}, "
            "or some windows would hold nothing but padding"
        )


def _pooled(x: Any, window: Window, dtype: np.dtype) -> Spec:
    require_images(x)
    require_data_in_every_window(window)
    return Spec((*x.shape[:2], *window.output(x.shape[2:])), dtype)


def _unpooled(g: Any, *winners: Any, size: Pair, **how: Any) -> Spec:
    return Spec((*g.shape[:2], *size), g.dtype)


def _candidates(x: np.ndarray, window: Window) -> np.ndarray:
    return window.gather(x, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)


def _over_cells(combine: np.ufunc, windows: np.ndarray) -> np.ndarray:
    """Reduce each window. NumPy's own reduction is slow along such short axes."""
    rows = reduce(combine, windows.transpose(2, 3, 0, 1, 4, 5))
    return reduce(combine, rows[1:], rows[0].copy())


def _winners(x: np.ndarray, window: Window) -> np.ndarray:
    """Where in its image each window's first maximum (or first NaN) is: row * width + column."""
    height, width = size = x.shape[2:]
    rows, columns = window.cells(size, 0), window.cells(size, 1)
    windows = _candidates(x, window)
    best = _over_cells(np.maximum, windows)
    winners = np.zeros(best.shape, INT32)
    for i, j in reversed(list(np.ndindex(window.kernel))):
        row, column, value = rows[:, i, None], columns[:, j], windows[:, :, i, j]
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        wins = inside & ((value == best) | (value != value))
        winners = np.where(wins, (row * width + column).astype(INT32), winners)
    return winners


def _flat_winners(winners: np.ndarray, size: Pair) -> np.ndarray:
    images = np.arange(winners.shape[0] * winners.shape[1]).reshape(*winners.shape[:2], 1, 1)
    return images * (size[0] * size[1]) + winners


def _max_unpool(g: np.ndarray, winners: np.ndarray, size: Pair, window: Window) -> np.ndarray:
    dx = np.zeros(*_unpooled(g, size=size))
    np.add.at(dx.reshape(-1), _flat_winners(winners, size).reshape(-1), g.reshape(-1))
    return dx


def divisors(window: Window, size: Pair, count_pad: bool) -> np.ndarray:
    """How many cells each window averages. The overhang that ceil_mode adds never counts."""
    counts = []
    for axis, (before, after) in enumerate(window.pads(size)):
        low, high = (-before, size[axis] + after) if count_pad else (0, size[axis])
        cells = window.cells(size, axis)
        counts.append(((cells >= low) & (cells < high)).sum(1))
    return np.outer(*counts)


def _avg_pool(x: np.ndarray, window: Window, count_pad: bool) -> np.ndarray:
    totals = window.gather(x).sum((2, 3), float_dtype(x))
    return totals / divisors(window, x.shape[2:], count_pad).astype(totals.dtype)


def _avg_unpool(g: np.ndarray, size: Pair, window: Window, count_pad: bool) -> np.ndarray:
    padded, dx = window.canvas(*_unpooled(g, size=size))
    windows = window.over(padded, g.shape[2:])
    shares = g / divisors(window, size, count_pad).astype(g.dtype)
    for i, j in np.ndindex(window.kernel):
        windows[:, :, i, j] += shares
    return np.ascontiguousarray(dx)


max_pool = Op(
    "max_pool",
    lambda x, window: _over_cells(np.maximum, _candidates(x, window)),
    lambda x, window: _pooled(x, window, x.dtype),
    (
        lambda g, y, x, window: max_unpool(
            g, pool_winners(x, window=window), size=x.shape[2:], window=window
        ),
    ),
)
pool_winners: Op = Op("pool_winners", _winners, lambda x, window: _pooled(x, window, INT32))
max_unpool: Op = Op(
    "max_unpool",
    _max_unpool,
    _unpooled,
    (lambda h, dx, g, winners, size, window: pool_pick(h, winners, window=window), None),
    reads=("indices",),
)
pool_pick: Op = Op(
    "pool_pick",
    lambda x, winners, window: x.reshape(-1)[_flat_winners(winners, x.shape[2:])],
    lambda x, winners, window: Spec(winners.shape, x.dtype),
    (
        lambda g, y, x, winners, window: max_unpool(g, winners, size=x.shape[2:], window=window),
        None,
    ),
    reads=("indices",),
)
avg_pool = Op(
    "avg_pool",
    _avg_pool,
    lambda x, window, count_pad: _pooled(x, window, float_dtype(x)),
    (lambda g, y, x, **how: avg_unpool(g, size=x.shape[2:], **how),),
    reads=(),
)
avg_unpool: Op = Op(
    "avg_unpool",
    _avg_unpool,
    _unpooled,
    (lambda h, dx, g, size, **how: avg_pool(h, **how),),
    reads=(),
)
