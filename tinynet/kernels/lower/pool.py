"""Pooling: list which pixels feed which, and let one kind of loop walk the list."""

import functools
from typing import Any, NamedTuple

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.op import FLOAT32
from tinynet.core.window import Pair, Window
from tinynet.kernels.lower.builder import Builder, vectors
from tinynet.kernels.native import pool

UNROLLED = (1, 4, 9)  # list lengths that get a kernel of their own


class Links(NamedTuple):
    """Pixel p of a result comes from the pixels `cells[starts[p] : starts[p + 1]]`."""

    starts: np.ndarray
    cells: np.ndarray
    windows: np.ndarray  # which window each link belongs to

    @property
    def count(self) -> int:  # type: ignore[override]
        lengths = np.diff(self.starts)
        return int(lengths[0]) if lengths[0] in UNROLLED and (lengths == lengths[0]).all() else 0


@functools.lru_cache(32)
def _links(window: Window, size: Pair, backward: bool, fill_gaps: bool) -> Links:
    rows, columns = window.cells(size, 0)[:, None, :, None], window.cells(size, 1)[:, None]
    inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    count = inside.shape[0] * inside.shape[1]
    windows = np.nonzero(inside.reshape(count, -1))[0]
    pixels = (rows * size[1] + columns)[inside]
    if not backward:
        return Links(np.searchsorted(windows, np.arange(count + 1)), pixels, windows)
    if fill_gaps:  # a pixel that no window reads may look at any, since it will not have won there
        unread = np.flatnonzero(np.bincount(pixels, minlength=size[0] * size[1]) == 0)
        pixels, windows = np.append(pixels, unread), np.append(windows, 0 * unread)
    order = np.argsort(pixels, kind="stable")
    starts = np.searchsorted(pixels[order], np.arange(size[0] * size[1] + 1))
    return Links(starts, windows[order], windows[order])


def _walk(builder: Builder, kernel: Any, links: Links, x: Value, y: Value, *arrays: Any) -> None:
    batch, channels, height, width = y.shape
    pixels = batch * height * width
    axis = builder.split(pixels, 4 * vectors(channels) * (batch * len(links.cells) + pixels), batch)
    sizes = channels, x.shape[2] * x.shape[3], height * width
    builder.call(
        kernel,
        axis,
        pixels,
        *sizes,
        builder.table(links.starts),
        builder.table(links.cells),
        *arrays,
    )


def lower_max_pool(builder: Builder, step: Step) -> bool:
    """The maxima and their positions come from one pass, whichever of the two steps is first."""
    (x,), window = step.inputs, step.settings["window"]
    if step.output in builder.homes or x.dtype != FLOAT32:
        return step.output in builder.homes
    twins = {
        other.op: other.output
        for other in [*builder.readers[x], step]
        if other and other.settings == step.settings and other.output not in builder.homes
    }
    source, links = builder.get(x, True), _links(window, x.shape[2:], False, False)
    y = builder.result(twins.get(ops.max_pool) or Value(step.output.shape, FLOAT32), True)
    tracked = ops.pool_winners in twins
    winners = builder.result(twins[ops.pool_winners], True) if tracked else y
    kernel = pool.max_pool, links.count, int(tracked)
    _walk(builder, kernel, links, x, step.output, source.own, y.own, winners.own)
    return True


def lower_max_unpool(builder: Builder, step: Step) -> bool:
    (g, winners), dx = step.inputs, step.output
    if g.dtype != FLOAT32:
        return False
    links = _links(step.settings["window"], dx.shape[2:], True, True)
    arrays = builder.get(g, True).own, builder.get(winners, True).own, builder.result(dx, True).own
    _walk(builder, (pool.max_unpool, links.count), links, g, dx, *arrays)
    return True


def lower_average(builder: Builder, step: Step) -> None:
    (x,), y, window = step.inputs, step.output, step.settings["window"]
    backward = step.op is ops.avg_unpool
    size: Any = (y if backward else x).shape[2:]
    links = _links(window, size, backward, False)
    weights = 1 / ops.divisors(window, size, step.settings["count_pad"]).reshape(-1)[links.windows]
    arrays = (
        builder.table(weights, np.float32),
        builder.get(x, True).own,
        builder.result(y, True).own,
    )
    _walk(builder, (pool.weighted_pool, links.count), links, x, y, *arrays)
