"""Max and average pooling, and the ops that send their gradients back.

The references pool one axis at a time, so a wide window costs the sum of its sides.
"""

import math
from functools import reduce

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import INT32, Op, Shape, Shaped, Spec, float_dtype
from tinynet.core.ops.conv import require_images
from tinynet.core.ops.resample import Averaging, AxisMap, in_pieces, resample, transposed_maps
from tinynet.core.window import Window

_COST = 100
_LAST_PLACE = np.int32(2**31 - 1)


def require_data_in_every_window(window: Window) -> None:
    if window.padding and any(max(ends) >= n for ends, n in zip(window.padding, window.span)):
        raise ValueError(
            f"padding {window.padding_argument} must be smaller than the window {window.span}, "
            "or some windows would hold nothing but padding"
        )


def real_cells(window: Window, size: Shape, axis: int) -> np.ndarray:
    """`window.cells`, with the window's first real cell in place of padding."""
    cells = window.cells(size, axis)
    inside = (cells >= 0) & (cells < size[axis])
    if not inside.any(1).all():
        raise ShapeError(f"with {window.describe()}, some windows step over an input of {size}")
    return np.where(inside, cells, cells[np.arange(len(cells)), inside.argmax(1), None])


def _pooled(x: Shaped, window: Window, dtype: np.dtype) -> Spec:
    require_images(x, len(window.kernel))
    require_data_in_every_window(window)
    for axis, dilation in enumerate(window.dilation):
        if dilation > x.shape[2 + axis]:
            real_cells(window, x.shape[2:], axis)
    return Spec((*x.shape[:2], *window.output(x.shape[2:])), dtype)


def _unpooled(g: Shaped, *winners: Shaped, size: Shape, **how: object) -> Spec:
    return Spec((*g.shape[:2], *size), g.dtype)


def _lines(x: np.ndarray, axis: int) -> np.ndarray:
    return np.ascontiguousarray(x.swapaxes(0, 2 + axis))


def _max_pool(x: np.ndarray, window: Window) -> np.ndarray:
    size = x.shape[2:]
    for axis in range(len(size)):
        cells, lines = real_cells(window, size, axis), _lines(x, axis)
        best = [lines[cells[piece]].max(1) for piece in in_pieces(cells, lines)]
        x = np.concatenate(best).swapaxes(0, 2 + axis)
    return np.ascontiguousarray(x)


def _winners(x: np.ndarray, window: Window) -> np.ndarray:
    """The flat position, in its image, of each window's first maximum or first NaN."""
    size = x.shape[2:]
    places = np.broadcast_to(np.arange(math.prod(size), dtype=INT32).reshape(size), x.shape)
    for axis in range(len(size)):
        cells = real_cells(window, size, axis)
        lines, lines_at = _lines(x, axis), _lines(places, axis)
        best: list[np.ndarray] = []
        first: list[np.ndarray] = []
        for piece in in_pieces(cells, lines):
            values = lines[cells[piece]]
            best.append(values.max(1))
            loses = (values != best[-1][:, None]) & (values == values)
            candidates, penalty = lines_at[cells[piece]], loses * _LAST_PLACE
            first.append(np.maximum(candidates, penalty).min(1))
        x, places = (np.concatenate(parts).swapaxes(0, 2 + axis) for parts in (best, first))
    return np.ascontiguousarray(places)


def _flat_winners(winners: np.ndarray, size: Shape) -> np.ndarray:
    images = np.arange(math.prod(winners.shape[:2])).reshape(*winners.shape[:2], *[1] * len(size))
    return images * math.prod(size) + winners


def _max_unpool(g: np.ndarray, winners: np.ndarray, size: Shape, window: Window) -> np.ndarray:
    shape = _unpooled(g, size=size).shape
    totals = np.bincount(_flat_winners(winners, size).ravel(), g.ravel(), math.prod(shape))
    return totals.astype(g.dtype).reshape(shape)


def averaging_maps(window: Window, size: Shape, count_pad: bool) -> tuple[AxisMap, ...]:
    """The maps with which `resample` is average pooling of an input of this size."""
    axes = zip(window.kernel, window.strides, window.pads(size), window.dilation)
    sides = [Window((k,), (s,), (ends,), (d,), window.ceil_mode) for k, s, ends, d in axes]
    return tuple(
        Averaging(n, count, side, count_pad)
        for n, count, side in zip(size, window.output(size), sides)
    )


def divisors(window: Window, size: Shape, count_pad: bool) -> np.ndarray:
    """How many cells each window averages."""
    shares = [m.weights[m.starts[:-1]] for m in averaging_maps(window, size, count_pad)]
    return np.rint(1 / reduce(np.multiply.outer, shares)).astype(int)


def _avg_pool(x: np.ndarray, window: Window, count_pad: bool) -> np.ndarray:
    maps = averaging_maps(window, x.shape[2:], count_pad)
    return resample.reference(x, maps).astype(float_dtype(x), copy=False)


def _avg_unpool(g: np.ndarray, size: Shape, window: Window, count_pad: bool) -> np.ndarray:
    return resample.reference(g, transposed_maps(averaging_maps(window, size, count_pad)))


max_pool = Op(
    "max_pool",
    _max_pool,
    lambda x, window: _pooled(x, window, x.dtype),
    (
        lambda g, y, x, window: max_unpool(
            g, pool_winners(x, window=window), size=x.shape[2:], window=window
        ),
    ),
    cost=_COST,
    chooses=True,
)
pool_winners: Op = Op(
    "pool_winners", _winners, lambda x, window: _pooled(x, window, INT32), cost=_COST
)
max_unpool: Op = Op(
    "max_unpool",
    _max_unpool,
    _unpooled,
    (lambda h, dx, g, winners, size, window: pool_pick(h, winners, window=window), None),
    reads=("indices",),
    cost=_COST,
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
    cost=_COST,
)
avg_unpool: Op = Op(
    "avg_unpool",
    _avg_unpool,
    _unpooled,
    (lambda h, dx, g, size, **how: avg_pool(h, **how),),
    reads=(),
    cost=_COST,
)
