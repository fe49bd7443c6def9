"""Max pooling, its gradient, and resampling, which includes average pooling.

Each result draws on a few places along each axis, which a small table for that axis lists.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step
from tinynet.core.op import FLOAT32, INT32, Shape
from tinynet.core.ops.pool import real_cells
from tinynet.core.ops.resample import AxisMap
from tinynet.core.window import Window
from tinynet.kernels.codegen import LANES, Bits, Count, Int, Pointer, Vector, Wide, loop, variable
from tinynet.kernels.codegen.cpu import X86
from tinynet.kernels.codegen.values import Lanes
from tinynet.kernels.ops import folds
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.epilogue import MOST_ROWS, Cells, Strips, vectors, vectors_of
from tinynet.kernels.ops.fusion import Host, Term
from tinynet.kernels.ops.sweeps import Source, Sweep
from tinynet.kernels.schedule.calls import Call, divided
from tinynet.kernels.schedule.kernel import Arguments, Input, Kernel, Nest, Work
from tinynet.kernels.schedule.views import View, channels_last, dense_strides, merged

MOST_UNROLLED = 16  # taps


class Table(NamedTuple):
    """For each result along an axis: the same number of places, and perhaps their weights."""

    places: np.ndarray
    weights: np.ndarray | None = None
    steps: tuple[int, int] | None = None  # from result to result and place to place, if even


def _table(places: np.ndarray, weights: np.ndarray | None = None) -> Table:
    """Evenly spaced places from 0 on, as most poolings have, need not be looked up."""
    (results, count), places = places.shape, places.astype(INT32)
    steps = int(places[min(1, results - 1), 0]), int(places[0, min(1, count - 1)])
    even = np.add.outer(np.arange(results) * steps[0], np.arange(count) * steps[1])
    return Table(places, weights, steps if (places == even).all() else None)


class Tap(NamedTuple):
    offset: Int  # in the source, from the row's origin
    position: Int  # in a flat image, likewise
    weight: Vector | None


class Taps:
    """The type of a parameter that takes the source, and a Table for each of its spatial axes."""

    @classmethod
    def write(cls, value: tuple[View, Sequence[Table]], arguments: Arguments) -> object:
        source, tables = value
        grid = (source.shape[0], *[len(table.places) for table in tables])
        moves = [table.steps[0] if table.steps else 0 for table in tables]
        flats = dense_strides(source.shape[2:])
        for first, strides in (source.strides[0], source.strides[2:]), (0, flats):
            arguments.nest(list(zip(grid, (first, *map(operator.mul, moves, strides)))))
        unrolled = math.prod([table.places.shape[1] for table in tables]) <= MOST_UNROLLED
        shape = []
        for axis, ((places, weights, steps), flat) in enumerate(zip(tables, flats), 1):
            count, apart = places.shape[1], steps[1] if steps else 1
            arguments.words += count, apart * source.strides[1 + axis], apart * flat
            listed = [x for x in (None if steps else places, weights) if x is not None]
            if listed:
                arguments.nest([(size, count * (a == axis)) for a, size in enumerate(grid)])
            for contents in listed:
                arguments.address(View.table(contents))
            few = unrolled or (axis > len(tables) - 2 and count <= 3)
            shape.append((count if few else 0, not steps, weights is not None))
        return tuple(shape)

    @classmethod
    def read(cls, work: Work, shape: Sequence[tuple[int, bool, bool]]) -> Taps:
        return cls(work, shape)

    def __init__(self, work: Work, shape: Sequence[tuple[int, bool, bool]]) -> None:
        self.nests: list[tuple[Nest, Pointer]] = []
        self.offsets, self.positions, self.axes = self._nest(work), self._nest(work), []
        for unrolled, listed, weighted in shape:
            count, stride, flat = work.number(), work.number(), work.number()
            starts = self._nest(work) if listed or weighted else None
            places = work.address("i32") if listed else None
            weights = work.address("float") if weighted else None
            self.axes.append((unrolled or count, stride, flat, starts, places, weights))

    def _nest(self, work: Work) -> Pointer:
        self.nests.append((work.nest(), Nest.table(MOST_ROWS)))
        return self.nests[-1][1]

    def begin(self, first: Int, count: Int, positions: bool) -> None:
        for nest, table in self.nests:
            if positions or table is not self.positions:
                nest.fill(table, first, count)

    def visit(self, row: Int, action: Callable[[Tap], None], only_first: bool = False) -> None:
        """Do the action for each tap of a row of the block, in C order."""

        def descend(axis: int, tap: Tap) -> None:
            if axis == len(self.axes):
                return action(tap)
            count, stride, flat, starts, places, weights = self.axes[axis]
            count, start = 1 if only_first else count, 0 if starts is None else starts[row]
            for i in range(count) if isinstance(count, int) else loop(0, count):
                place, weight = i if places is None else (places + start)[i], tap.weight
                if weights is not None:
                    own = (weights + start).splat(i)
                    weight = own if weight is None else weight * own
                offset, position = tap.offset + stride * place, tap.position + flat * place
                descend(axis + 1, Tap(offset, position, weight))
            return None

        descend(0, Tap(Int.of(0), Int.of(0), None))


def _sweep(
    work: Work, taps: Taps, cells: Cells, strips: Strips, source: Source, positions: bool = False
) -> None:
    def begin(first: Int, count: Int) -> Source:
        taps.begin(first, count, positions)
        return source

    Sweep(strips).run(work, cells, work.hi, begin)


@Kernel
def max_pool(work: Work, x: Input, taps: Taps, cells: Cells, *, strips: Strips) -> None:
    """Gives the maxima and their positions. The first of equal values wins, or the first NaN."""

    def source(row: Int, column: Int, width: Count) -> list[list[Lanes]]:
        pieces, origin = vectors_of(width), taps.offsets[row] + column
        best = [variable(Vector.of(-math.inf)) for _ in pieces]
        winners = [variable(Bits.of(0)) for _ in pieces]

        def start(tap: Tap) -> None:
            for winner in winners:
                winner.set(tap.position)

        def challenge(tap: Tap) -> None:
            for (at, count), most, winner in zip(pieces, best, winners):
                new = (x + origin + tap.offset).load(at, count)
                wins = ~(new <= most) & (most == most)
                winner.set(wins.select(Bits.of(tap.position), winner))
                most.set(wins.select(new, most))

        taps.visit(row, start, only_first=True)
        taps.visit(row, challenge)
        return [best, [winner + taps.positions[row] for winner in winners]]

    _sweep(work, taps, cells, strips, source, positions=True)


@Kernel
def max_unpool(
    work: Work,
    g: Input,
    winners: Input,
    positions: Nest,
    taps: Taps,
    cells: Cells,
    *,
    strips: Strips,
) -> None:
    """Each pixel collects the gradient of the windows that it won. `winners` lies as `g` does."""
    table = Nest.table(MOST_ROWS)

    def source(row: Int, column: Int, width: Count) -> list[list[Lanes]]:
        pieces, origin = vectors_of(width), taps.offsets[row] + column
        here = Bits.of(table[row])
        totals = [variable(Vector.of(0)) for _ in pieces]

        def collect(tap: Tap) -> None:
            for (at, count), total in zip(pieces, totals):
                won = (winners + origin + tap.offset).load_bits(at, count) == here
                won = won if tap.weight is None else won & (tap.weight != 0)
                total.set(won.select(total + (g + origin + tap.offset).load(at, count), total))

        taps.visit(row, collect)
        return [totals]

    def begin(first: Int, count: Int) -> Source:
        taps.begin(first, count, False)
        positions.fill(table, first, count)
        return source

    Sweep(strips).run(work, cells, work.hi, begin)


@Kernel
def resample(
    work: Work, x: Input, taps: Taps, cells: Cells, *, strips: Strips, gaps: bool, wide: bool
) -> None:
    """A weighted sum. With `gaps`, some weights are zero, and those must not spread a NaN.

    A long sum is `wide`: in float64, so that it does not drift.
    """

    def source(row: Int, column: Int, width: Count) -> list[list[Lanes]]:
        pieces, origin = vectors_of(width), taps.offsets[row] + column
        totals = [variable((Wide if wide else Vector).of(-0.0)) for _ in pieces]

        def add(tap: Tap) -> None:
            for (at, count), total in zip(pieces, totals):
                cell = (x + origin + tap.offset).load(at, count)
                cell = cell if tap.weight is None else cell * tap.weight
                more = total + (cell.widened() if wide else cell)
                total.set((tap.weight != 0).select(more, total) if gaps else more)

        taps.visit(row, add)
        return [[total.narrowed() if wide else total for total in totals]]

    _sweep(work, taps, cells, strips, source)


def _host(
    builder: Builder, kernel: Kernel, source: View, tables: Sequence[Table], results: int = 1,
    **arguments: object,
) -> Host:  # fmt: skip
    shape = (*source.shape[:2], *[len(table.places) for table in tables])
    order, rows = channels_last(len(shape)), math.prod(shape) // shape[1]
    count = math.prod([table.places.shape[1] for table in tables])

    def emit(host: Host) -> list[Call]:
        axis = host.batch or divided(rows, rows * vectors(shape[1]) * (4 + 3 * count))
        views = {
            name: axis.mine(x) if host.batch and isinstance(x, View) else x
            for name, x in arguments.items()
        }
        cells = host.epilogue(lambda view: view.permuted(order), axis, 0 if host.batch else None)
        masks = kernel is max_pool and not X86  # on ARM, those of four vectors spill
        strips = Strips.of(shape[1], (2 if count > 4 or masks else 4) * LANES)
        return [
            Call(kernel, axis, rows, taps=(source, tables), cells=cells, strips=strips, **views)
        ]

    host = builder.host(shape, order, emit, results)
    host.batch, host.folds_down = builder.samples(shape), True
    return host


def _images(builder: Builder, term: Term) -> View:
    return builder.padded(term, [(0, 0)] * (len(term.shape) - 2))


def _even_rows(targets: np.ndarray, sources: np.ndarray, weights: np.ndarray, count: int) -> Table:
    """A Table from terms in the order of their targets. Short rows are filled with weight 0."""
    starts = targets.searchsorted(np.arange(count))
    slots = np.arange(len(targets)) - starts[targets]
    shape = count, int(slots.max(initial=0)) + 1
    places, shares = np.zeros(shape, INT32), np.zeros(shape, FLOAT32)
    places[targets, slots], shares[targets, slots] = sources, weights
    return _table(places, None if (shares == 1).all() else shares)


@functools.lru_cache(64)
def _cells_of_windows(window: Window, size: Shape, axis: int) -> Table:
    return _table(real_cells(window, size, axis))


@functools.lru_cache(64)
def _windows_of_cells(window: Window, size: Shape, axis: int) -> Table:
    cells = window.cells(size, axis)
    windows, taps = np.nonzero((cells >= 0) & (cells < size[axis]))
    order = cells[windows, taps].argsort(kind="stable")
    return _even_rows(cells[windows, taps][order], windows[order], np.ones(len(order)), size[axis])


@functools.lru_cache(64)
def _table_of(axis_map: AxisMap) -> Table:
    return _even_rows(*axis_map.terms, axis_map.outputs)


def lower_max_pool(builder: Builder, step: Step) -> None:
    """Also `pool_winners`: one kernel finds both."""
    (x,), window = step.inputs, step.settings["window"]
    key = x, window, builder.began
    if key not in builder.memo:
        images = _images(builder, builder[x])
        tables = [_cells_of_windows(window, x.shape[2:], axis) for axis in range(len(x.shape) - 2)]
        builder.memo[key] = host = _host(builder, max_pool, images, tables, 2, x=images)
        host.results[1].expr.dtype = INT32
    builder[step.output] = builder.memo[key].results[step.op is ops.pool_winners]


def alike(builder: Builder, g: Term, winners: Term) -> tuple[View, View]:
    """Both channels-last, with no gaps."""
    views = []
    for term, dtype in (g, FLOAT32), (winners, INT32):
        dense, view = View.new(term.shape, channels_last(len(term.shape)), dtype), term.expr.view
        if view and merged(view.fitted(term.shape).permuted(dense.order).dims) in (
            [],
            [(dense.size, 1)],
        ):
            dense = view.strided(dense.shape, dense.strides)
        else:
            builder.store(term, dense)
        views.append(dense)
    return views[0], views[1]


def lower_max_unpool(builder: Builder, step: Step) -> None:
    size, window = step.settings["size"], step.settings["window"]
    g, winners = alike(builder, *[builder[x] for x in step.inputs])
    tables = [_windows_of_cells(window, size, axis) for axis in range(len(size))]
    positions = [(g.shape[0], 0), (math.prod(size), 1)]
    host = _host(builder, max_unpool, g, tables, g=g, winners=winners, positions=positions)
    builder[step.output] = host.results[0]


def _passes(tables: Sequence[Table], sizes: Shape) -> Iterator[list[Table]]:
    """Wide windows go one axis at a time, and then cost the sum of their sides."""
    counts = [table.places.shape[1] for table in tables]
    if math.prod(counts) <= MOST_UNROLLED or sum(count > 1 for count in counts) == 1:
        yield list(tables)
        return
    now = list(sizes)
    for axis, table in enumerate(tables):
        same = [_table(np.arange(size)[:, None]) for size in now]
        yield [*same[:axis], table, *same[axis + 1 :]]
        now[axis] = len(table.places)


def lower_resample(builder: Builder, step: Step) -> None:
    """Also `avg_pool` and `avg_unpool`. A window that is the whole image makes those a mean."""
    (x,), settings, y = step.inputs, step.settings, step.output
    window = settings.get("window")
    if (
        window
        and window.kernel == settings.get("size", x.shape[2:])
        and window.padding
        and not any(map(any, window.padding))
    ):
        if step.op is ops.avg_pool:
            (builder[y],) = builder.fold(folds.MEAN, builder[x], range(2, len(x.shape)))
        else:
            share = builder.apply(
                operator.truediv, builder[x], builder.number(y.size // x.size), shape=x.shape
            )
            builder[y] = Term.of(builder.view(share).broadcast(y.shape))
        return
    maps = settings.get("maps") or ops.averaging_maps(
        settings["window"], settings.get("size", x.shape[2:]), settings["count_pad"]
    )
    maps = ops.transposed_maps(maps) if step.op is ops.avg_unpool else maps
    term = builder[x]
    for tables in _passes(list(map(_table_of, maps)), x.shape[2:]):
        images = _images(builder, term)
        gaps = any(table.weights is not None and not table.weights.all() for table in tables)
        wide = max(table.places.shape[1] for table in tables) > 32
        term = _host(builder, resample, images, tables, x=images, gaps=gaps, wide=wide).results[0]
    builder[step.output] = term
