"""The matrix product that does the arithmetic of every convolution and dense layer.

    result[g, m, n] = sum over k of lhs[g, m, k] * rhs[g, k, n]

m and k are nests of loops, so a row of `lhs` can be a window of an image, with no copy. n runs
across the lanes. A tile of results stays in registers while k goes by.
"""

import functools
import math
from enum import Enum
from typing import NamedTuple

from tinynet.kernels.codegen import (
    LANES,
    REGISTERS,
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
from tinynet.kernels.codegen.cpu import X86
from tinynet.kernels.ops.epilogue import Cells, Strip, Strips, vectors, vectors_of
from tinynet.kernels.schedule.kernel import Input, Kernel, Nest, Work

ROW_BLOCK = 192  # rows of lhs that stay in cache while the panels of rhs go by
MOST_DEPTH = 512  # steps of k in one go. Longer sums are sums of these, so they drift less.
BY_ROWS, BY_DEPTH, BY_PANELS, BY_GROUPS = range(4)  # what the units of work are
type Group = tuple[Int, Int]


class Lanes(Enum):
    """What the lanes hold. With few columns, packing several k or m beside each fills them."""

    DEPTH = "each column takes `pack` lanes, for adjacent k, which are added at the end"
    RUNS = "the same, but rhs is not packed: its rows for those k follow each other"
    ROWS = "each column takes `pack` lanes, for adjacent m, which stay apart"
    PIXELS = "the same, but the epilogue gets each m as a row of its own"
    CHANNELS = "each column has an lhs of its own, as in a depthwise convolution"


class Tile(NamedTuple):
    """`height` rows of a panel of `width` columns."""

    height: int
    width: int
    lanes: Lanes = Lanes.DEPTH
    pack: int = 1

    @property
    def depth_packed(self) -> int:
        return self.pack if self.lanes in (Lanes.DEPTH, Lanes.RUNS) else 1

    @property
    def rows_packed(self) -> int:
        return self.pack if self.lanes in (Lanes.ROWS, Lanes.PIXELS) else 1


def _step_cycles(height: int, count: int, lanes: Lanes) -> float:
    """Two multiply-adds and two loads start in each cycle, and a multiply-add takes four."""
    loads = height * (count if lanes is Lanes.CHANNELS else 1) + count
    return max(height * count / 2, loads / 2, 4) + 0.06 * loads + 0.2


@functools.lru_cache(4096)
def best_tile(
    rows: int, depth: int, columns: int, lanes: Lanes, most_pack: int
) -> tuple[float, Tile]:
    """The cycles that a product takes, and the tile that is quickest for it."""
    found, packs_depth = [], lanes in (Lanes.DEPTH, Lanes.RUNS)
    for pack in [n for n in (1, 2, 4, 8) if n <= min(most_pack, LANES // 2)]:
        steps, lines = (depth // pack, rows) if packs_depth else (depth, rows // pack)
        for count in range(1, min(vectors(columns * pack), 5) + 1):
            width = min(count * LANES // pack, columns)
            if lanes is Lanes.RUNS and pack > 1 and width < columns:
                continue
            # A quarter of the registers are for the operands, and x86 has room for 8 row pointers.
            tallest = min(REGISTERS * 3 // 4 // count, 9 if count == 1 else 8 if X86 else 12)
            # Beside the sums: a row of rhs, a number of lhs, and perhaps the order of a shuffle.
            operands = count + 1 + (pack > 1 and lanes is not Lanes.DEPTH)
            tallest = min(tallest, (REGISTERS - operands) // count)
            for height in {min(n, lines) for n in range(max(tallest - 3, 1), tallest + 1)}:
                panels = [count] * (columns // width) + [vectors(columns % width * pack)]
                each = sum([
                    steps * _step_cycles(height, n, lanes) + 12 + height * (2 + n * pack)
                    for n in panels if n
                ])  # fmt: skip
                found.append((-(-lines // height) * each * (1 + 0.02 * pack), height, width, pack))
    cycles, height, width, pack = min(found)
    return cycles, Tile(height, width, lanes, pack)


def choose_tile(
    rows: int, depth: int, columns: int, lanes: Lanes = Lanes.DEPTH, adjacent: int = 1
) -> tuple[float, Tile]:
    """`adjacent` says how many k, or m for Lanes.ROWS, lie side by side in lhs.

    Sizes that differ from batch to batch are rounded, so that they share their code.
    """
    most_exact = 1023 if lanes in (Lanes.ROWS, Lanes.RUNS, Lanes.CHANNELS) else 64
    usual_rows = rows if rows <= most_exact else 1152
    usual_depth = depth if depth <= 64 and lanes not in (Lanes.ROWS, Lanes.RUNS) else 256
    cycles, tile = best_tile(usual_rows, usual_depth, columns, lanes, adjacent & -adjacent)
    return cycles * rows / usual_rows * depth / max(usual_depth, 1), tile


def _pairs_added(row: list[Vector]) -> list[Vector]:
    """Half as many lanes, each the sum of two neighbours."""
    return [
        a.shuffled(range(0, 2 * LANES, 2), b) + a.shuffled(range(1, 2 * LANES, 2), b)
        for a, b in zip(row[::2], [*row[1::2], Vector.of(0)])
    ]


def _multiply(
    tile: Tile, rows: list[Pointer], lhs_steps: Pointer, rhs: Pointer, rhs_steps: Pointer,
    depth: Int, pieces: list[tuple[int, Count]],
) -> list[list[Vector]]:  # fmt: skip
    """The inner loop: sums[m][n] += (a number of row m) * (vector n of rhs)."""
    sums, pack = [[variable(Vector.of(0)) for _ in pieces] for _ in rows], tile.pack
    for k in loop(0, depth):
        step, line = lhs_steps[k], rhs + rhs_steps[k]
        if tile.rows_packed > 1:
            spread = [lane // pack for lane in range(LANES)]
            right = [line.load(at // pack, n // pack).shuffled(spread) for at, n in pieces]
        else:
            right = [line.load(at, count) for at, count in pieces]
        if tile.lanes is Lanes.RUNS and pack > 1:
            order = [k * tile.width + n for n in range(tile.width) for k in range(pack)]
            right = Vector.gathered(right, order)
        for row, totals in zip(rows, sums):
            if tile.lanes is Lanes.CHANNELS:
                left = [(row + step).load(at, count) for at, count in pieces]
            else:
                left = [row.splat(step, pack)] * len(pieces)
            for total, a, b in zip(totals, left, right):
                total += a * b
    return sums


@Kernel
def matmul(
    work: Work, split: Int, groups: Int, inner_groups: Int, rows: Int, depth: Int, depth_block: Int,
    lhs: Input, lhs_outer: Int, lhs_inner: Int, lhs_rows: Nest, lhs_depth: Nest,
    rhs: Input, rhs_outer: Int, rhs_inner: Int, rhs_depth: Nest, rhs_panel: Int,
    cells: Cells, *, tile: Tile, strips: Strips, shallow: bool,
) -> None:  # fmt: skip
    """The groups are two nested loops, with an outer and an inner stride in each operand.

    A `shallow` product has one block of k, and finishes its tiles straight from the registers.
    """

    def share(kind: int, count: Int, unit: int = 1) -> tuple[Int, Int]:
        mine = split == kind
        return mine.select(work.lo * unit, 0), mine.select((work.hi * unit).at_most(count), count)

    summed = tile.depth_packed  # lanes that end as one column
    pixels = tile.pack if tile.lanes is Lanes.PIXELS else 1  # the epilogue's rows in one of lhs
    panel, height = strips.whole or strips.rest or 1, tile.height
    pitch = vectors(panel * summed * pixels) * LANES
    starts, spare = Nest.table(ROW_BLOCK + height), stack("float", (ROW_BLOCK + height) * pitch)
    lhs_steps, rhs_steps = Nest.table(MOST_DEPTH), Nest.table(MOST_DEPTH)
    k_lo, k_hi = share(BY_DEPTH, depth)
    several = k_hi - k_lo > depth_block  # then `spare` holds a block's sums between them

    def tabulate(k: Int) -> None:
        lhs_depth.fill(lhs_steps, k, (k_hi - k).at_most(depth_block))
        rhs_depth.fill(rhs_steps, k, (k_hi - k).at_most(depth_block))

    def finish(strip: Strip, row: Int, sums: list[Vector], group: Group, first: bool) -> None:
        for _ in range(int(math.log2(summed))):
            sums = _pairs_added(sums)
        for i in range(pixels):
            results = (
                sums if pixels == 1 else Vector.gathered(sums, range(i, len(sums) * LANES, pixels))
            )
            strip.finish(row * pixels + i, results, group=group, may_be_first=first and not i)

    def by_way_of_memory(
        strip: Strip, top: Int, count: Int, k: Int, sums: list[list[Vector]], group: Group
    ) -> None:
        """Add the tile to those of earlier blocks of k. After the last, finish it row by row."""
        kept = spare + several.select(top * pitch, 0)
        places = [
            (m * pitch + n * LANES, x) for m, line in enumerate(sums) for n, x in enumerate(line)
        ]
        for _ in when(k > k_lo):
            for place, total in places:
                total += kept.load(place)
        for at, vector in places:
            kept.store(at, vector)
        for _ in when(k + depth_block >= k_hi):
            for row in loop(0, (count - top).at_most(height)):
                results = [(kept + row * pitch).load(n * LANES) for n in range(len(sums[0]))]
                finish(strip, top + row, results, group, True)

    def one_panel(
        left: Pointer, right: Pointer, count: Int, column: Int, width: Count, group: Group
    ) -> None:
        pieces = vectors_of(width * summed * pixels)
        left = left + column if tile.lanes is Lanes.CHANNELS else left
        with cells.strip(column, width) as strip:
            for k in loop(k_lo, k_hi.at_least(1), depth_block):
                for _ in when(several):
                    tabulate(k)
                steps = (k_hi - k).at_most(depth_block)
                for top in loop(0, count, height):
                    work.fetch_ahead(steps * (height * len(pieces)))
                    lines = [left + (starts + top)[m] for m in range(height)]
                    sums = _multiply(tile, lines, lhs_steps, right, rhs_steps, steps, pieces)
                    if not shallow:
                        by_way_of_memory(strip, top, count, k, sums, group)
                        continue
                    for m, results in enumerate(sums):
                        for _ in when(count - top > m):
                            finish(strip, top + m, results, group, m == 0)

    for _ in when(~several):
        tabulate(k_lo)
    most = ROW_BLOCK // (height * pixels) * height * pixels
    for first, block in cells.blocks(*share(BY_ROWS, rows), most):
        count = block // pixels
        lhs_rows.fill(starts, first // pixels, count)
        # A tile that hangs over the end repeats the last row, and does not store it.
        for at in range(0, height, LANES):
            starts.store(count + at, Bits.of(starts[count - 1]))
        for g in loop(*share(BY_GROUPS, groups)):
            outer, inner = g // inner_groups, g % inner_groups
            left = lhs + (outer * lhs_outer + inner * lhs_inner)
            right = rhs + (outer * rhs_outer + inner * rhs_inner)
            for column, width in strips.over(*share(BY_PANELS, cells.columns, panel)):
                columns = right + column // panel * rhs_panel
                one_panel(left, columns, count, column, width, (outer, inner))
