"""Max pooling, its gradient, and resampling, which includes average pooling."""

import math
import operator
from collections.abc import Sequence

from tinynet.core import ops
from tinynet.core.graph import Step
from tinynet.core.op import FLOAT32, INT32
from tinynet.kernels.codegen import LANES, Bits, Count, Int, Vector, Wide, variable
from tinynet.kernels.codegen.cpu import X86
from tinynet.kernels.ops import folds
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.epilogue import MOST_ROWS, Cells, Results, Strips, vectors, vectors_of
from tinynet.kernels.ops.fusion import Host, Term
from tinynet.kernels.ops.sweeps import Source, Sweep
from tinynet.kernels.ops.taps import (
    Table,
    Tap,
    Taps,
    cells_of_windows,
    in_passes,
    table_of,
    windows_of_cells,
)
from tinynet.kernels.schedule.calls import PLAIN, Call, divided
from tinynet.kernels.schedule.kernel import Input, Kernel, Nest, Work
from tinynet.kernels.schedule.views import View, channels_last, merged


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

    def source(row: Int, column: Int, width: Count) -> list[Results]:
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
    work: Work, g: Input, winners: Input, positions: Nest, taps: Taps, cells: Cells,
    *, strips: Strips,
) -> None:  # fmt: skip
    """Each pixel collects the gradient of the windows that it won. `winners` lies as `g` does."""
    table = Nest.table(MOST_ROWS)

    def source(row: Int, column: Int, width: Count) -> list[Results]:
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

    def source(row: Int, column: Int, width: Count) -> list[Results]:
        pieces, origin = vectors_of(width), taps.offsets[row] + column
        totals = [variable((Wide if wide else Vector).of(-0.0)) for _ in pieces]

        def add(tap: Tap) -> None:
            for (at, count), total in zip(pieces, totals):
                cell = (x + origin + tap.offset).load(at, count)
                cell = cell if tap.weight is None else cell * tap.weight
                more = total + (cell.widened() if wide else cell)
                if gaps and tap.weight is not None:
                    more = (tap.weight != 0).select(more, total)
                total.set(more)

        taps.visit(row, add)
        return [[each.narrowed() if isinstance(each, Wide) else each for each in totals]]

    _sweep(work, taps, cells, strips, source)


def _host(
    builder: Builder, kernel: Kernel, source: View, tables: Sequence[Table], results: int = 1,
    **arguments: object,
) -> Host:  # fmt: skip
    """Begin one of the kernels above. Its rows are the result's pixels."""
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
        taps = source, tables
        return [Call(kernel, axis, rows, PLAIN, taps=taps, cells=cells, strips=strips, **views)]

    host = builder.host(shape, order, emit, results)
    host.batch, host.folds_down = builder.samples(shape), True
    return host


def _images(builder: Builder, term: Term) -> View:
    return builder.padded(term, [(0, 0)] * (len(term.shape) - 2))


def lower_max_pool(builder: Builder, step: Step) -> None:
    """Also `pool_winners`: one kernel finds both."""
    (x,), window = step.inputs, step.settings["window"]
    key = x, window, builder.began
    if key not in builder.memo:
        images = _images(builder, builder[x])
        tables = [cells_of_windows(window, x.shape[2:], axis) for axis in range(len(x.shape) - 2)]
        builder.memo[key] = host = _host(builder, max_pool, images, tables, 2, x=images)
        host.results[1].expr.dtype = INT32
    builder[step.output] = builder.memo[key].results[step.op is ops.pool_winners]


def alike(builder: Builder, g: Term, winners: Term) -> tuple[View, View]:
    """Both channels-last, with no gaps."""
    views = []
    for term, dtype in (g, FLOAT32), (winners, INT32):
        dense, view = View.new(term.shape, channels_last(len(term.shape)), dtype), term.expr.view
        runs = view and merged(view.fitted(term.shape).permuted(dense.order).dims)
        if view and runs in ([], [(dense.size, 1)]):
            dense = view.strided(dense.shape, dense.strides)
        else:
            builder.store(term, dense)
        views.append(dense)
    return views[0], views[1]


def lower_max_unpool(builder: Builder, step: Step) -> None:
    size, window = step.settings["size"], step.settings["window"]
    g, winners = alike(builder, *[builder[x] for x in step.inputs])
    tables = [windows_of_cells(window, size, axis) for axis in range(len(size))]
    positions = [(g.shape[0], 0), (math.prod(size), 1)]
    host = _host(builder, max_unpool, g, tables, g=g, winners=winners, positions=positions)
    builder[step.output] = host.results[0]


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
    for tables in in_passes(list(map(table_of, maps)), x.shape[2:]):
        images = _images(builder, term)
        gaps = any(table.weights is not None and not table.weights.all() for table in tables)
        wide = max(table.places.shape[1] for table in tables) > 32
        term = _host(builder, resample, images, tables, x=images, gaps=gaps, wide=wide).results[0]
    builder[step.output] = term
