"""Winograd's transforms, between patches of an image and 6x6 tiles, and the guard on them.

Each computes matrix @ patch @ matrix.T for every channel. A transform mixes all of a patch into
each output, so its rounding error goes by the patch's largest value. An output's error must go by
its own window. So each patch gets a verdict: a word with a bit for each output whose window is
far smaller than the patch, and another for each whose window is all zeros. Those are done directly.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, IntEnum

import numpy as np

from tinynet.kernels.codegen import (
    LANES,
    Bits,
    Count,
    Int,
    Pointer,
    Vector,
    loop,
    stack,
    variable,
    when,
)
from tinynet.kernels.ops.epilogue import Cells, Strips
from tinynet.kernels.schedule.kernel import Input, Kernel, Nest, Output, Updated, Work

type Matrix = tuple[tuple[float, ...], ...]
type Patch = Sequence[Sequence[Vector]]
SIDE, BLOCK = 6, 32
RANGE = 5 << 23  # in a float's bits: a window may be 2**5 times smaller than its patch
HUGE = int(np.float32(1e30).view(np.int32))  # from here on a transform might overflow
ZEROS = 16  # where the second half of a verdict begins
ROUNDING = 2.0**-21  # an output's error is below this share of its tile's total magnitude


class Ties(IntEnum):
    """Where outputs that are equal must stay so. Each cell of a tile rounds differently."""

    NOWHERE = 0
    AT_ZERO = 1  # which decides whether ReLU passes a gradient
    IN_BLOCKS = 2  # and in each 2x2 block, for max pooling
    ANYWHERE = 3


class Guard(Enum):
    NONE = "for filters"
    JUDGE = "write each patch's verdict"
    JUDGE_WHOLE = "the same, but one drowned output names them all, since taps share a patch too"
    OBEY = "leave out the outputs that the verdict names"


def _combination(weights: Sequence[float], vectors: Sequence[Vector]) -> Vector:
    terms = sorted(((w, v) for w, v in zip(weights, vectors) if w), key=lambda term: term[0] != 1)
    total = terms[0][1] * terms[0][0]
    for weight, vector in terms[1:]:
        total = total + vector * weight
    return total


def _applied(matrix: Matrix, vectors: Sequence[Vector]) -> list[Vector]:
    """matrix @ vectors. Points 1 to 4 come in pairs, p and -p, which share most of their work."""
    if len(matrix) < SIDE:  # a column for each point: even rows take a pair's sum, odd its gap
        first, a, b, c, d, last = vectors
        paired = (first, a + b, c + d, last), (first, a - b, c - d, last)
        return [
            _combination([row[j] for j in (0, 1, 3, 5)], paired[i % 2])
            for i, row in enumerate(matrix)
        ]
    results = [_combination(matrix[0], vectors)]
    for row in matrix[1], matrix[3]:  # a row for each point: its odd terms change sign
        even = _combination(row[::2], vectors[::2])
        odd = _combination([weight / row[1] for weight in row[1::2]], vectors[1::2])
        results += odd * row[1] + even, odd * -row[1] + even
    return [*results, _combination(matrix[5], vectors)]


def _transformed(
    matrix: Matrix, rows: Iterator[Sequence[Vector]]
) -> Iterator[tuple[int, int, Vector]]:
    """(row, column, value). Rows are taken and results given one by one, to spare the registers."""
    half = [_applied(matrix, row) for row in rows]
    for j, column in enumerate(zip(*half)):
        for i, vector in enumerate(_applied(matrix, column)):
            yield i, j, vector


def _size(x: Vector) -> Bits:
    """Magnitudes, as integers that order the same way. A NaN is the largest."""
    return x.bits() & 0x7FFFFFFF


def _verdict(
    patch: Pointer, row_step: Int, pixel: int, channels: int, outputs: int, peak: Int
) -> Int:
    """Judge each output of a patch whose largest magnitude is `peak`."""
    sizes, verdict, span = stack("i64", SIDE * SIDE), variable(Int.of(0)), SIDE + 1 - outputs
    for cell in loop(0, SIDE * SIDE):
        most, start = variable(Bits.of(0)), patch + (cell // SIDE * row_step + cell % SIDE * pixel)
        for c in loop(0, channels, LANES):
            most.set(most.at_least(_size(start.load(c, channels - c))))
        sizes[cell] = most.largest()
    for output in loop(0, outputs * outputs):
        corner, largest = sizes + (output // outputs * SIDE + output % outputs), variable(Int.of(0))
        for i in loop(0, span):
            for j in range(span):
                largest.set(largest.at_least(corner[i * SIDE + j]))
        drowned = (largest < (peak - RANGE).at_least(peak.at_most(RANGE))) | (peak >= HUGE)
        verdict += drowned.select((largest == 0).select(1 << ZEROS, 1), 0) << output
    return verdict


@Kernel
def to_tiles(
    work: Work, source: Input, patches: Nest, row_step: Int, target: Output, tiles: Nest,
    verdicts: Updated, rows_left: Nest, columns_left: Nest, height: Int, width: Int,
    *, matrix: Matrix, channels: int, pixel: int, cell: int, guard: Guard, outputs: int,
) -> None:  # fmt: skip
    """A patch's pixels are `pixel` apart, and a tile's cells `cell`. It has `outputs` each way.

    `height + rows_left[tile]` is how many rows of outputs there are from the tile's first on.
    """
    side, strips = len(matrix[0]), Strips.of(channels, LANES)
    judging = guard in (Guard.JUDGE, Guard.JUDGE_WHOLE)
    starts, ends, downs, acrosses = (Nest.table(BLOCK) for _ in range(4))

    def one_vector(patch: Pointer, tile: Pointer, count: Count, number: Int, peak: Bits) -> None:
        def row(i: int) -> list[Vector]:
            vectors = [(patch + i * row_step).load(j * pixel, count) for j in range(side)]
            for vector in vectors if judging else ():
                peak.set(peak.at_least(_size(vector)))
            return vectors

        rows: Iterator[list[Vector]] = map(row, range(side))
        if guard is Guard.OBEY:
            kept, verdict = [[variable(x) for x in each] for each in rows], verdicts[number]
            for _ in when(verdict != 0):
                for n, x in enumerate([x for each in kept for x in each]):
                    x.set(((verdict | verdict >> ZEROS) >> n & 1 != 0).select(x * 0, x))
            rows = iter(kept)
        for i, j, result in _transformed(matrix, rows):
            tile.store((i * len(matrix) + j) * cell, result, count)

    def judge(patch: Pointer, tile: Pointer, i: Int, number: Int, peak: Int) -> None:
        # Every window holds one of the four middle pixels, so mostly those settle it.
        rows = [(height + downs[i]).at_most(n) * row_step for n in (2, 3)]
        columns = [(width + acrosses[i]).at_most(n) * pixel for n in (2, 3)]
        middles = [(patch + (a + b), variable(Bits.of(0))) for a in rows for b in columns]
        for c, count in strips.over(0, Int.of(channels)):
            for start, most in middles:
                most.set(most.at_least(_size(start.load(c, count))))
        least = Bits.of((peak - RANGE).at_least(peak.at_most(RANGE)))
        a, b, d, e = ((size >= least).any() for _, size in middles)
        verdicts[number] = 0
        for _ in when(~(a & b & d & e) | (peak >= HUGE)):
            verdict = _verdict(patch, row_step, pixel, channels, outputs, peak)
            if guard is Guard.JUDGE_WHOLE:
                every = (1 << outputs * outputs) - 1
                verdict = (verdict & every != 0).select(every, verdict)
            verdicts[number] = verdict
            for _ in when(peak >= HUGE):  # or it would reach a weight gradient, times zero
                for n in loop(0, SIDE * SIDE):
                    for at in loop(0, channels, LANES):
                        tile.store(n * cell + at, Vector.of(0), channels - at)

    for first in loop(work.lo, work.hi, BLOCK):
        here = (work.hi - first).at_most(BLOCK)
        nests = (patches, starts), (tiles, ends), (rows_left, downs), (columns_left, acrosses)
        for nest, table in nests[: 4 if judging else 2]:
            nest.fill(table, first, here)
        for i in loop(0, here):
            patch, tile, peak = source + starts[i], target + ends[i], variable(Bits.of(0))
            for c, count in strips.over(0, Int.of(channels)):
                one_vector(patch + c, tile + c, count, first + i, peak)
            if judging:
                judge(patch, tile, i, first + i, peak.largest())


def _evened(patch: list[list[Vector]], error: Vector, ties: Ties) -> None:
    """Make equal again what only rounding parted."""
    for i in range(0, len(patch), 2):
        for j in range(0, len(patch), 2):
            earlier = [Vector.of(0)]
            for row, column in (i, j), (i, j + 1), (i + 1, j), (i + 1, j + 1):
                value = patch[row][column]
                for other in earlier:
                    value = (abs(value - other) < error).select(other, value)
                patch[row][column] = value
                earlier += [value] if ties is Ties.IN_BLOCKS else []


def _named(verdict: Int, outputs: int, shift: int = 0) -> Iterator[tuple[Int, Int]]:
    """A loop over the (row, column) of the outputs whose bits are set."""
    for n in loop(0, outputs * outputs):
        for _ in when(verdict >> (n + shift) & 1 != 0):
            yield n // outputs, n % outputs


@Kernel
def from_tiles(
    work: Work, source: Input, tile_step: Int, verdicts: Input,
    rows_left: Nest, columns_left: Nest, height: Int, width: Int,
    images: Input, patches: Nest, row_step: Int, channels: Int, filters: Input, cells: Cells,
    *, matrix: Matrix, cell: int, strips: Strips, ties: Ties,
) -> None:  # fmt: skip
    """The epilogue's rows are tiles, and its groups the rows and columns of one.

    `images` and `filters` (rows, columns, channels, outputs) are for what the verdicts name.
    """
    side = len(matrix)
    span, results = SIDE + 1 - side, stack("float", side * side * LANES)
    starts, downs, acrosses = (Nest.table(BLOCK) for _ in range(3))

    def transform(tile: Pointer, count: Count) -> None:
        patch, sizes = [[Vector.of(0)] * side for _ in range(side)], []

        def row(i: int) -> list[Vector]:
            vectors = [tile.load((i * SIDE + j) * cell, count) for j in range(SIDE)]
            sizes.extend([sum(map(abs, vectors[1:]), abs(vectors[0]))] if ties else [])
            return vectors

        for i, j, vector in _transformed(matrix, map(row, range(SIDE))):
            patch[i][j] = vector
        if ties:
            _evened(patch, sum(sizes[1:], sizes[0]) * ROUNDING, ties)
        for n, vector in enumerate([x for each in patch for x in each]):
            results.store(n * LANES, vector)

    def redo(patch: Pointer, weights: Pointer, verdict: Int, count: Count) -> None:
        for i, j in _named(verdict, side, ZEROS):
            results.store((i * side + j) * LANES, Vector.of(0))
        for i, j in _named(verdict, side):
            corner, run = patch + (i * row_step + j * channels), span * channels
            sums = [variable(Vector.of(0)) for _ in range(span)]
            for k in loop(0, run):
                for r, total in enumerate(sums):
                    weight = weights.load((r * run + k) * cells.columns, count)
                    total += corner.splat(r * row_step + k) * weight
            results.store((i * side + j) * LANES, sum(sums[1:], sums[0]))

    for first, here in cells.blocks(work.lo, work.hi, BLOCK // 2):
        rows_left.fill(downs, first, here)
        columns_left.fill(acrosses, first, here)
        for column, count in strips.over(0, cells.columns):
            with cells.strip(column, count) as strip:
                for t in loop(0, here):
                    transform(source + ((first + t) * tile_step + column), count)
                    for _ in when(verdicts[first + t] != 0):
                        patch = images + patches.fill(starts, first + t, 1)[0]
                        redo(patch, filters + column, verdicts[first + t], count)
                    columns = width + acrosses[t]
                    for i in loop(0, (height + downs[t]).at_most(side)):
                        for j in range(side):
                            for _ in when(columns > j):
                                strip.finish(
                                    t, [results.load((i * side + j) * LANES)], group=(i, j)
                                )


@Kernel
def add_left_out(
    work: Work, verdicts: Input, images: Input, patches: Nest, row_step: Int, channels: Int,
    gradient: Input, places: Nest, gradient_row: Int, columns: Int, total: Updated, fresh: Int,
    *, outputs: int,
) -> None:  # fmt: skip
    """Add to a weight gradient (rows, columns, channels, outputs) the outputs that verdicts name.

    Its first `fresh` cells start from zero.
    """
    span, table = SIDE + 1 - outputs, Nest.table(1)
    for at in loop(0, work.continuing.select(0, fresh), LANES):
        total.store(at, Vector.of(0), fresh - at)
    for tile in loop(work.lo, work.hi):
        for _ in when(verdicts[tile] & (1 << ZEROS) - 1 != 0):
            patch = images + patches.fill(table, tile, 1)[0]
            place = gradient + places.fill(table, tile, 1)[0]
            for i, j in _named(verdicts[tile], outputs):
                corner, run = patch + (i * row_step + j * channels), span * channels
                for c in loop(0, columns, LANES):
                    dy = place.load(i * gradient_row + j * columns + c, columns - c)
                    for r in loop(0, span):
                        for k in loop(0, run):
                            sums = total + ((r * run + k) * columns + c)
                            share = corner.splat(r * row_step + k) * dy
                            sums.store(0, sums.load(0, columns - c) + share, columns - c)
