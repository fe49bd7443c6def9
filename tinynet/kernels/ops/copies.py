"""Kernels that only move cells: transposing, and zeroing the border round an image."""

import math

from tinynet.kernels.codegen import LANES, Int, Vector, loop, stack, variable, when
from tinynet.kernels.schedule.calls import Axis, Call, Hints, Timing, divided
from tinynet.kernels.schedule.kernel import Input, Kernel, Nest, Output, Work
from tinynet.kernels.schedule.views import View, merged

ROWS, COLUMNS = 64, 256  # of the source, in one unit of work
FEW_LINES = 6  # then a square of vectors would be mostly empty


def _transposed(square: list[Vector]) -> list[Vector]:
    """Interleaving the first half of the vectors with the second, log2(LANES) times, transposes."""
    half = LANES // 2
    for _ in range(half.bit_length()):
        square = [
            a.shuffled([start + lane // 2 + lane % 2 * LANES for lane in range(LANES)], b)
            for a, b in zip(square[:half], square[half:])
            for start in (0, half)
        ]
    return square


@Kernel
def transpose(
    work: Work, rows: Int, columns: Int, source: Input, source_stack: Nest, source_rows: Nest,
    target: Output, target_stack: Nest, target_columns: Nest,
) -> None:  # fmt: skip
    """For a stack of matrices: target[target_columns[j] + i] = source[source_rows[i] + j]."""
    down, across = (rows + (ROWS - 1)) // ROWS, (columns + (COLUMNS - 1)) // COLUMNS
    starts, ends, matrix = Nest.table(ROWS), Nest.table(COLUMNS), Nest.table(1)
    spare = stack("float", LANES * LANES)
    for unit in loop(work.lo, work.hi):
        n = unit // (down * across)
        top, left = unit // across % down * ROWS, unit % across * COLUMNS
        height, width = (rows - top).at_most(ROWS), (columns - left).at_most(COLUMNS)
        source_rows.fill(starts, top, height)
        target_columns.fill(ends, left, width)
        old = source + (source_stack.fill(matrix, n, 1)[0] + left)
        new = target + (target_stack.fill(matrix, n, 1)[0] + top)
        for j in loop(0, width, LANES):
            for i in loop(0, height, LANES):
                whole = (i + LANES <= height) & (j + LANES <= width)
                for _ in when(whole):
                    square = _transposed([old.load(starts[i + k] + j) for k in range(LANES)])
                    for k, vector in enumerate(square):
                        new.store(ends[j + k] + i, vector)
                for _ in when(~whole):
                    last = height - 1
                    lines = [starts[(i + k).at_most(last)] + j for k in range(LANES)]
                    square = _transposed([old.load(x, width - j) for x in lines])
                    for k, vector in enumerate(square):
                        spare.store(k * LANES, vector)
                    for line in loop(0, (width - j).at_most(LANES)):
                        new.store(ends[j + line] + i, spare.load(line * LANES), height - i)


@Kernel
def interleave(
    work: Work, length: Int, source: Input, source_stack: Nest, target: Output, target_stack: Nest,
    line_step: Int, *, lines: int, apart: bool,
) -> None:  # fmt: skip
    """A stack of a few lines, `line_step` apart, to their cells in turn; or if `apart`, back."""
    units, matrix = (length + (COLUMNS - 1)) // COLUMNS, Nest.table(1)
    mixing = [line * LANES + i for i in range(LANES) for line in range(lines)]
    order = sorted(range(len(mixing)), key=mixing.__getitem__) if apart else mixing
    for unit in loop(work.lo, work.hi):
        old = source + source_stack.fill(matrix, unit // units, 1)[0]
        new, first = target + target_stack.fill(matrix, unit // units, 1)[0], unit % units * COLUMNS
        for i in loop(first, (first + COLUMNS).at_most(length), LANES):
            at = i.at_most(length - LANES)  # the last vector may overlap the one before
            places = [(line * line_step + at, at * lines + line * LANES) for line in range(lines)]
            row = [old.load(place[apart]) for place in places]
            for place, vector in zip(places, Vector.gathered(row, order)):
                new.store(place[not apart], vector)


def transposing(source: View, target: View, batch: Axis | None, timing: Timing) -> Call:
    """A copy between views whose inner axes differ. Axes that continue those join them."""
    free = {axis for axis, size in enumerate(source.shape) if size > 1} - ({0} if batch else set())
    rows: list[int] = []
    columns: list[int] = []
    height = width = 1

    def join(view: View, axes: list[int], size: int) -> int:
        for axis in free:
            if view.strides[axis] == size:
                free.remove(axis)
                axes.insert(0, axis)
                return size * view.shape[axis]
        return size

    for _ in source.shape:
        height, width = join(target, rows, height), join(source, columns, width)
    others = [axis for axis in range(len(source.shape)) if axis not in rows + columns]
    count = source.size // (height * width)
    old, new = source.dims, target.dims
    stacks = {"source_stack": [old[a] for a in others], "target_stack": [new[a] for a in others]}
    if batch:
        source, target = batch.mine(source), batch.mine(target)
    ends = {"source": source, "target": target}
    for apart, few, many, mixed, lined in (
        (False, rows, columns, new, old),
        (True, columns, rows, old, new),
    ):
        lines, length = (math.prod([old[a][0] for a in axes]) for axes in (few, many))
        dense = merged([mixed[a] for a in many]) == [(length, lines)]
        if len(few) == 1 and lines <= FEW_LINES and length >= LANES and dense:
            units = count * -(-length // COLUMNS)
            return Call(
                interleave, batch or divided(units, source.size / 4), units, Hints(timing=timing),
                length=length, **ends, **stacks, line_step=lined[few[0]][1],
                lines=lines, apart=apart,
            )  # fmt: skip
    units = count * -(-height // ROWS) * -(-width // COLUMNS)
    cost = count * 60 * math.ceil(height / LANES) * math.ceil(width / LANES)
    return Call(
        transpose, batch or divided(units, cost), units, Hints(timing=timing),
        rows=height, columns=width, **ends, **stacks,
        source_rows=[old[a] for a in rows], target_columns=[new[a] for a in columns],
    )  # fmt: skip


@Kernel
def zero_border(
    work: Work, target: Output, image: Int, corner: Int, lines: Nest, count: Int, length: Int
) -> None:
    """In each image, zero all but `count` lines of `length` cells, which lie from `corner` on."""
    starts = Nest.table(COLUMNS)

    def zero(start: Int, stop: Int) -> None:
        for at in loop(start, stop - (LANES - 1), LANES):
            target.store(at, Vector.of(0))
        rest = (stop - start) % LANES
        for _ in when(rest != 0):
            target.store(stop - rest, Vector.of(0), rest)

    for n in loop(work.lo, work.hi):
        done = variable(n * image)
        for first in loop(0, count, COLUMNS):
            here = (count - first).at_most(COLUMNS)
            lines.fill(starts, first, here)
            for line in loop(0, here):
                start = n * image + corner + starts[line]
                zero(done.now(), start)
                done.set(start + length)
        zero(done.now(), (n + 1) * image)


def zeroing(canvas: View, inside: View, batch: Axis | None) -> Call:
    """Zero the canvas, whose first axis is outermost, except for the part that is `inside`."""
    dims = merged([inside.dims[axis] for axis in canvas.order if axis])
    length = dims.pop()[0] if dims and dims[-1][1] == 1 else 1
    images = canvas.shape[0]
    axis = batch or divided(images, (canvas.size - inside.size) / 4)
    return Call(
        zero_border, axis, images, Hints(timing=Timing.ASIDE), target=axis.mine(canvas),
        image=canvas.size // images, corner=inside.offset, lines=dims,
        count=inside.size // images // length, length=length,
    )  # fmt: skip
