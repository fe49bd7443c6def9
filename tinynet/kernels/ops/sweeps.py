"""Kernels that sweep through their result once: a formula alone, and the totals of a fold."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tinynet.kernels.codegen import LANES, Bits, Count, Int, Vector, Wide, loop, variable, when
from tinynet.kernels.codegen.cpu import AVX512
from tinynet.kernels.ops.epilogue import (
    MOST_ROWS,
    Cells,
    Epilogue,
    Results,
    Strips,
    vectors,
    vectors_of,
)
from tinynet.kernels.ops.folds import Fold
from tinynet.kernels.ops.fusion import Frame, Host, Reduction
from tinynet.kernels.schedule.calls import ALONE, Axis, Call, Hints, Timing, divided
from tinynet.kernels.schedule.kernel import Input, Kernel, Nest, Work
from tinynet.kernels.schedule.views import View

BLOCK_CELLS = 8192  # a block's strips are swept one after another, while it is in cache
FEW_CELLS = 1024  # too few to be worth code of their own width
type Source = Callable[[Int, Int, Count], Sequence[Results]]  # of (row, column, width)


class Sweep(NamedTuple):
    """How a kernel goes through its rows and columns."""

    strips: Strips
    row_by_row: bool = False
    split_columns: bool = False  # whether its units are strips, and not rows

    def run(self, work: Work, cells: Cells, rows: Int, begin: Callable[[Int, Int], Source]) -> None:
        """`begin(first, count)` starts a block, and says how to compute its cells."""
        lo, hi, left, right = work.lo, work.hi, Int.of(0), cells.columns
        if self.split_columns:
            lo, hi, left, right = left, rows, lo * self.strips.whole, hi * self.strips.whole
            right = right.at_most(cells.columns)
        most = (Int.of(BLOCK_CELLS) // cells.columns).at_least(16).at_most(MOST_ROWS)
        for first, count in cells.blocks(lo, hi, most):
            source = begin(first, count)
            if self.row_by_row:
                for row in loop(0, count):
                    with cells.line(row):
                        for column, width in self.strips.over(left, right):
                            with cells.strip(column, width) as strip:
                                strip.finish(row, *source(row, column, width))
            else:
                for column, width in self.strips.over(left, right):
                    with cells.strip(column, width) as strip:
                        for row in loop(0, count):
                            strip.finish(row, *source(row, column, width))


def plan_sweep(epilogue: Epilogue, wide: int = 4) -> Sweep:
    """Strips of `wide` vectors, or fewer for a long formula. Like sizes share their code."""
    formula, (*rows, columns) = epilogue.formula, epilogue.shape
    wide = min(wide, 4 if formula.length < 30 else 2) * LANES
    down = formula.folded and not formula.across
    if columns * math.prod(rows) <= FEW_CELLS:
        return Sweep(Strips(0, None), formula.across)
    shares_rows = any([x.strides[-1] and not any(x.strides[:-2]) for x in epilogue.loads])
    if (down or shares_rows) and math.prod(rows) > 1:
        return Sweep(Strips.of(columns, wide), formula.across)
    if columns >= 2 * wide or (AVX512 and columns > wide and columns % LANES):
        return Sweep(Strips(wide, None), not down)
    return Sweep(Strips.of(columns, wide), formula.across)


def adjacent_axes(host: Host, views: Sequence[View]) -> tuple[int, int]:
    """How many of the host's axes are rows, if as many as can be are columns; and the columns."""
    count, columns = len(host.order), 1
    steps: list[int] = []
    while count:
        axis = host.order[count - 1]
        if host.shape[axis] > 1:
            strides = [view.strides[axis] for view in views]
            steps = steps or [min(abs(stride), 1) for stride in strides]
            if strides != [step * columns for step in steps]:
                break
            columns *= host.shape[axis]
        count -= 1
    return count, columns


def _frame(host: Host, views: Sequence[View], items: int) -> Frame:
    """Rows as long as can be, but at least one for each item."""
    count, columns = adjacent_axes(host, views)
    rows, cuts = host.order[:count], 1 if count else items
    shape = (*[host.shape[axis] for axis in rows], cuts, columns // cuts)
    inner = next((axis for axis in reversed(host.order[count:]) if host.shape[axis] > 1), None)

    def frame(view: View) -> View:
        step = 0 if inner is None else min(view.strides[inner], 1)
        return view.strided(shape, (*[view.strides[a] for a in rows], step * shape[-1], step))

    return frame


def swept(
    host: Host, batch: Axis | None, others: Sequence[View] = (), cost: float = 0
) -> tuple[Frame, Axis, int, Sweep, Epilogue]:
    """Lay out a sweep that also reads `others`, at `cost` cycles a vector, and divide it."""
    views = [*others, *host.loads, *[view for _, view in host.stores]]
    views += [x.kept for x in host.reductions]
    frame = _frame(host, views, batch.items if batch else 1)
    *sizes, columns = frame(host.like).shape
    rows, down = math.prod(sizes), bool(host.reductions) and host.folds_down
    cost = rows * vectors(columns) * (cost + 2 * len(views) + host.length / 2)
    if not batch and not down and rows < 32 and columns >= 64 * rows:
        strips = Strips(4 * LANES, None)
        axis = divided(units := -(-columns // strips.whole), cost)
        if axis is not ALONE:
            epilogue = host.epilogue(frame, axis, None, by_rows=False)
            return frame, axis, units, Sweep(strips, True, True), epilogue
    stretch = 1
    if down:  # each task has totals of its own, unless it can be given whole stretches
        stretch = math.prod(host.shape) // math.prod([host.shape[a] for a in host.apart(views[-1])])
        cost = cost if rows >= 16 * stretch else min(cost, stretch * 250)
    axis = batch or divided(rows, cost, stretch if rows >= 16 * stretch else 1)
    epilogue = host.epilogue(frame, axis, host.order[0] if batch else None)
    return frame, axis, rows, plan_sweep(epilogue), epilogue


def hints_for(host: Host, label: str = "") -> Hints:
    return Hints(timing=Timing.EARLY if host.early else Timing.IN_TURN, label=label)


@Kernel
def map_cells(work: Work, rows: Int, cells: Cells, *, sweep: Sweep) -> None:
    """The epilogue alone."""
    sweep.run(work, cells, rows, lambda first, count: lambda row, column, width: ())


def emit_map(host: Host) -> list[Call]:
    """The calls of a host that has no results of its own."""
    _, axis, units, sweep, epilogue = swept(host, host.batch)
    rows = math.prod(epilogue.shape[:-1])
    return [Call(map_cells, axis, units, hints_for(host), rows=rows, cells=epilogue, sweep=sweep)]


@Kernel
def add_up(
    work: Work, rows: Int, first_power: Input, second_power: Input, places: Nest, parts: Nest,
    part_count: Int, cell_count: Int, cells: Cells, *, fold: Fold, sweep: Sweep,
) -> None:  # fmt: skip
    """Combine each result's partial totals, in a fixed order. They cover `cell_count` cells."""
    starts, offsets = Nest.table(MOST_ROWS), Nest.table(MOST_ROWS)
    parts.fill(offsets, 0, part_count.at_most(MOST_ROWS))

    def total(row: Int, column: Int, count: Count) -> list[Vector]:
        totals = [variable(Wide.of(fold.start)) for _ in fold.powers]
        for first in loop(0, part_count, MOST_ROWS):
            here = (part_count - first).at_most(MOST_ROWS)
            for _ in when(part_count > MOST_ROWS):
                parts.fill(offsets, first, here)
            for part in loop(0, here):
                at = starts[row] + offsets[part] + column
                for sofar, partials in zip(totals, (first_power, second_power)):
                    sofar.set(fold.combine(sofar, partials.load_wide(at, count)))
        count_of_cells = Bits.of(cell_count).converted("sitofp", Wide)
        return [x.narrowed() for x in fold.finish(count_of_cells, *totals)]

    def begin(first: Int, count: Int) -> Source:
        places.fill(starts, first, count)
        return lambda row, column, width: list(
            zip(*[total(row, column + at, lanes) for at, lanes in vectors_of(width)])
        )

    sweep.run(work, cells, rows, begin)


def emit_totals(reduction: Reduction, cell_count: int, host: Host) -> list[Call]:
    """`host` has the shape of the host that folded, with 1 for each axis that went."""
    first, *others = reduction.partials
    parts = [dim for dim, size in zip(first.dims, (1, *host.shape)) if size == 1]
    part_count = math.prod([size for size, _ in parts])
    places = first.strided(host.shape, first.strides[1:])
    batch = host.batch if first.shape[0] == 1 else None
    frame, axis, units, sweep, epilogue = swept(host, batch, [places], 4 * part_count + 20)
    if not sweep.split_columns:
        sweep = Sweep(Strips(0, None), sweep.row_by_row)
    own = batch is not None and batch.mine(places, host.order[0]).own
    call = Call(
        add_up, axis, units, Hints(timing=Timing.IN_TURN if batch else Timing.EARLY),
        rows=math.prod(epilogue.shape[:-1]),
        first_power=first._replace(own=own), second_power=[first, *others][-1]._replace(own=own),
        places=frame(places).dims[:-1], parts=parts, part_count=part_count, cell_count=cell_count,
        cells=epilogue, fold=reduction.fold, sweep=sweep,
    )  # fmt: skip
    return [call]
