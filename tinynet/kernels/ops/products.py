"""Calls of the matrix product: packing its right operand, and dividing it among threads."""

import math
from typing import NamedTuple

from tinynet.kernels.codegen import LANES, Int, Vector, loop, variable
from tinynet.kernels.ops import matmul as kernel
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.epilogue import Epilogue, Formula, Strips, vectors
from tinynet.kernels.ops.fusion import Frame, Host, Term
from tinynet.kernels.ops.matmul import (
    BY_DEPTH,
    BY_GROUPS,
    BY_PANELS,
    BY_ROWS,
    Lanes,
    Tile,
)
from tinynet.kernels.schedule.calls import EARLY, Axis, Call, Hints, Timing, divided
from tinynet.kernels.schedule.kernel import Input, Kernel, Output, Work
from tinynet.kernels.schedule.views import View, dense_strides

CACHED_CELLS = 64_000  # weights of up to this size stay in a core's cache
NEAREST_CACHE = 8_000  # cells
SHALLOW, MOST_UNROLLED = 200, 400  # the depth, and instructions, for which an epilogue is unrolled


class Panels(NamedTuple):
    """A right operand. The view's axes are (outer group, inner group, *depth), of first columns."""

    view: View
    panel_stride: int
    columns: int
    tile: Tile


def empty_panels(shape: tuple[int, ...], tile: Tile, apart: int = 0) -> tuple[Panels, View]:
    """Room for (outer group, inner group, *depth, columns), and a view of it to fill.

    That has the axes (outer, inner, *depth, pack, panel, column), where the last of the depth is
    `pack` times shorter. Large matrices lie panel by panel, so that each is read in one sweep.
    Inner groups get `apart` cells between them.
    """
    outer, inner, *depth, last, columns = shape
    pack = tile.pack if tile.lanes is Lanes.DEPTH else 1
    width = columns if columns % tile.width else tile.width
    count = columns // width
    pitch = vectors(width * pack) * LANES if width * pack > LANES // 2 else width * pack
    matrix = (count, *depth, last // pack, pitch)
    room = View.new((outer, inner, math.prod(matrix) + apart))
    (a, b, _), (panel, *steps, _) = room.strides, dense_strides(matrix)
    cells = (outer, inner, *depth, last // pack)
    filled = room.strided((*cells, pack, count, width), (a, b, *steps, 1, panel, pack))
    stride = panel if count > 1 else tile.width * pack
    return Panels(room.strided(cells, (a, b, *steps)), stride, columns, tile), filled


def packed(builder: Builder, rhs: View, tile: Tile, weights: bool = True) -> Panels:
    """The matrix (outer group, inner group, *depth, columns), rearranged if the tile needs that."""
    columns, pack = rhs.shape[-1], tile.pack if tile.lanes is Lanes.DEPTH else 1
    # Long rows would fight for a few sets of the cache.
    crowded = weights and rhs.strides[-2] % 128 == 0 and rhs.size > CACHED_CELLS
    if pack == 1 and (rhs.strides[-1] == 1 or columns == 1) and not crowded:
        return Panels(rhs.strided(rhs.shape[:-1], rhs.strides[:-1]), tile.width, columns, tile)
    key = rhs, tile.width, pack
    if key not in builder.memo:
        builder.memo[key] = panels, target = empty_panels(rhs.shape, tile)
        source = rhs.split(len(rhs.shape) - 1, target.shape[-2])
        source = source.split(len(rhs.shape) - 2, target.shape[-4])
        timing = Timing.EARLY if rhs.size <= CACHED_CELLS else Timing.ASIDE
        builder.store(Term.of(source), target, timing if weights else Timing.IN_TURN)
    panels, _ = builder.memo[key]
    return panels._replace(tile=tile)


class Product(NamedTuple):
    """`lhs` has the axes (outer group, inner group, *rows, *depth), with the depth of `rhs`."""

    lhs: View
    rhs: Panels
    cycles: float  # for one group

    @property
    def row_axes(self) -> int:
        return len(self.lhs.shape) - len(self.rhs.view.shape)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The groups, rows and depth, as the kernel counts them."""
        shape, cut = self.lhs.shape, 2 + self.row_axes
        pack = self.rhs.tile.pack if self.rhs.tile.lanes is Lanes.ROWS else 1
        return (
            shape[0] * shape[1],
            math.prod(shape[2:cut]) // pack,
            math.prod(self.rhs.view.shape[2:]),
        )

    def divide(self, batch: Axis | None) -> tuple[Axis, int, int]:
        """An axis, what its units are, and the items that it needs at once.

        `batch` is given if the first of the groups, or else of the rows, counts samples.
        """
        (groups, rows, depth), tile = self.sizes, self.rhs.tile
        weights, cost = groups * depth * self.rhs.columns * tile.pack, groups * self.cycles
        cost += weights / 8  # to read them, which is most of it at batch 1
        large = weights > CACHED_CELLS
        if batch and self.lhs.shape[0] > 1:
            return batch, BY_GROUPS, 1
        least = 96 if large else 24 if weights > NEAREST_CACHE else 1  # rows to a trip through rhs
        if batch and rows >= batch.tasks * least // 3:
            return batch, BY_ROWS, -(-least * batch.items // rows)
        most_tasks = max(rows // (least // 6 or 1), 1)
        options = [
            (divided(rows, cost, tile.height * tile.rows_packed, most_tasks), BY_ROWS),
            (divided(groups, cost), BY_GROUPS),
            (divided(-(-self.rhs.columns // tile.width), cost), BY_PANELS),
        ]
        # Of those that keep eight cores busy, or as many as can be: cut the larger operand.
        ranked = options if rows > self.rhs.columns or not large else options[::-1]
        return *max(ranked, key=lambda option: min(option[0].tasks, 8)), 1

    def call(
        self, axis: Axis, split: int, cells: Epilogue, least_chunk: int = 1,
        timing: Timing = Timing.IN_TURN, own: tuple[bool, bool] = (False, False),
    ) -> Call:  # fmt: skip
        """`own` says of each operand whether the call's items cut it into shares."""
        (groups, rows, depth), (view, panel_stride, columns, tile) = self.sizes, self.rhs
        dims, cut = self.lhs.dims, 2 + self.row_axes
        spread = tile.pack if tile.lanes is Lanes.ROWS else 1
        if tile.pack > 1:
            at = cut - 1 if tile.rows_packed > 1 else -1
            dims[at] = dims[at][0] // tile.pack, tile.pack
        units = (rows, depth, -(-columns // tile.width), groups)[split]
        # With many rows, a block of rhs should stay in the nearest cache while they go by.
        block = max(NEAREST_CACHE // (tile.width * tile.pack // spread), 64) if rows > 32 else 512
        block = min(block, kernel.MOST_DEPTH)
        length = tile.height * tile.rows_packed * vectors(tile.width) * cells.formula.length
        flops = 2 * groups * rows * spread * depth * columns * tile.pack // tile.rows_packed
        label = f"{groups}x{rows * spread}x{depth * tile.pack // tile.rows_packed}x{columns}"
        multiply_adds = int(flops / columns / tile.pack / 2) * vectors(columns * tile.pack)
        even_block = -(-depth // -(-depth // block)) if depth else 1  # no short one at the end
        return Call(
            kernel.matmul, axis, units, Hints(least_chunk, timing, flops, label, multiply_adds),
            split=split, groups=groups, inner_groups=dims[1][0], rows=rows, depth=depth,
            depth_block=block if split == BY_DEPTH else even_block,
            lhs=self.lhs._replace(own=own[0]), lhs_outer=dims[0][1], lhs_inner=dims[1][1],
            lhs_rows=dims[2:cut], lhs_depth=dims[cut:] if depth else [],
            rhs=view._replace(own=own[1]), rhs_outer=view.strides[0], rhs_inner=view.strides[1],
            rhs_depth=view.dims[2:] if depth else [], rhs_panel=panel_stride,
            shallow=depth <= min(block, SHALLOW) and split != BY_DEPTH and length <= MOST_UNROLLED,
            cells=cells, tile=tile, strips=Strips.of(columns * spread, tile.width * spread),
        )  # fmt: skip

    def hosted(self, host: Host, frame: Frame, by: int = 0) -> Call:
        """The call for the host's results. Its axis `by` is the first of the groups or rows."""
        axis, split, least = self.divide(host.batch)
        groups, mine = self.sizes[0], axis is host.batch
        cells = host.epilogue(frame, axis, by if mine else None, 2 * (groups > 1), split == BY_ROWS)
        first = 0 if split == BY_GROUPS else 2
        own = (
            mine and axis.mine(self.lhs, first).own,
            mine and not first and axis.mine(self.rhs.view).own,
        )
        timing = Timing.ASIDE if host.early else Timing.IN_TURN
        return self.call(axis, split, cells, least, timing, own)


def into(target: View, accumulates: bool = False) -> Epilogue:
    """Plain stores to (outer group, inner group, *rows, column)."""
    return Epilogue(Formula(accumulates=accumulates), (), [target], target.shape, 2)


@Kernel
def add_parts(work: Work, parts: Input, count: Int, step: Int, total: Output) -> None:
    """Add up the tasks' arrays, in a fixed order. A unit is four vectors."""
    for at in loop(work.lo * (4 * LANES), work.hi * (4 * LANES), 4 * LANES):
        sums = [variable(Vector.of(0)) for _ in range(4)]
        for part in loop(0, count):
            for i, vector in enumerate(sums):
                vector += (parts + (part * step + at)).load(i * LANES)
        for j, result in enumerate(sums):
            total.store(at + j * LANES, result)


def per_task(axis: Axis, size: int) -> View:
    """`size` cells for each task to add to."""
    step = -(-size // (4 * LANES)) * 4 * LANES + LANES * (axis.tasks > 1)
    return View.new((axis.tasks * step,)).sliced(0, 0, size)._replace(task_step=step)


def shaped(parts: View, shape: tuple[int, ...], start: int = 0) -> View:
    """Some of those cells, as an array."""
    return View.new(shape)._replace(buffer=parts.buffer, offset=start, task_step=parts.task_step)


def added(builder: Builder, axis: Axis, parts: View) -> View:
    """The sum over the tasks."""
    if axis.tasks == 1:
        return parts._replace(task_step=0)
    units = -(-parts.size // (4 * LANES))
    total, step = View.new((units * 4 * LANES,)), parts.task_step
    spread = divided(units, units * axis.tasks * 12)
    source = parts._replace(task_step=0)
    arguments = {"parts": source, "count": axis.tasks, "step": step, "total": total}
    builder.add(Call(add_parts, spread, units, EARLY, **arguments))
    return total.sliced(0, 0, parts.size)


def deep_axis(product: Product, batch: Axis | None) -> Axis | None:
    """For a product as deep as a weight gradient: tasks that each sum a share of the depth.

    None if the result is too large to repeat for each, beside that much work.
    """
    (groups, rows, depth), rhs = product.sizes, product.rhs
    size = groups * rows * rhs.columns * rhs.tile.rows_packed
    if size > 2 * CACHED_CELLS:
        return None
    if batch and depth >= 48 * batch.tasks:
        return batch
    axis = divided(depth, groups * product.cycles, 16, min(depth // 128, 16) or 1)
    return axis if axis.tasks >= min(8, product.divide(None)[0].tasks) else None


def multiply_deep(builder: Builder, product: Product, batch: Axis | None) -> View:
    """The result has the axes (outer group, inner group, rows, columns, pack).

    `batch` is given if the first axis of the depth counts samples.
    """
    (_, rows, depth), rhs = product.sizes, product.rhs
    groups, cut = product.lhs.shape[:2], 2 + product.row_axes
    width = rhs.columns * rhs.tile.rows_packed
    shape = (*groups, rows, vectors(width) * LANES if width > LANES // 2 else width)
    axis = deep_axis(product, batch)
    if axis is None:
        result, (axis, split, _) = View.new(shape), product.divide(None)
        builder.add(product.call(axis, split, into(result.sliced(3, 0, width)), 1, Timing.ASIDE))
    else:
        parts, mine = per_task(axis, math.prod(shape)), axis is batch
        target = shaped(parts, shape)._replace(shape=(*shape[:3], width))
        own = mine and axis.mine(product.lhs, cut).own, mine and axis.mine(rhs.view, 2).own
        least, timing = -(-48 * axis.items // depth), Timing.IN_TURN if mine else Timing.ASIDE
        builder.add(product.call(axis, BY_DEPTH, into(target, True), least, timing, own))
        result = shaped(added(builder, axis, parts), shape)
    return result.sliced(3, 0, width).split(3, rhs.columns)
