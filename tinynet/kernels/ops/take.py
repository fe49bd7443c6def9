"""Picking slices along one axis by an array of positions, and adding into them."""

import math

from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.op import FLOAT32, INT32, INT64
from tinynet.kernels.codegen import LANES, Int, Pointer, loop, when
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.epilogue import Strips, vectors, vectors_of
from tinynet.kernels.schedule.calls import PLAIN, Call, divided
from tinynet.kernels.schedule.kernel import Input, Kernel, Output, Updated, Work
from tinynet.kernels.schedule.views import View

STRIPS = Strips(4 * LANES, None)


def _position(work: Work, positions: Pointer, i: Int, size: Int) -> Int:
    """A negative one counts from the end. One out of range is refused, and gives 0."""
    given = positions[i]
    position = (given < 0).select(given + size, given)
    wrong = (position < 0) | (position >= size)
    for _ in when(wrong):
        work.refuse()
    return wrong.select(0, position)


@Kernel
def take_rows(
    work: Work, x: Input, size: Int, positions: Input, count: Int, width: Int, y: Output
) -> None:
    """y[a, i] = x[a, positions[i]], for rows of `width` cells."""
    for a in loop(work.lo // count, (work.hi + (count - 1)) // count):  # so that no row divides
        first = a * count
        for row in loop(first.at_least(work.lo), (first + count).at_most(work.hi)):
            source = x + (a * size + _position(work, positions, row - first, size)) * width
            for column, cells in STRIPS.over(0, width):
                target = y + (row * width + column)
                for at, lanes in vectors_of(cells):
                    target.store(at, (source + column).load(at, lanes), lanes)


@Kernel
def add_rows(
    work: Work, g: Input, size: Int, positions: Input, count: Int, width: Int, total: Updated
) -> None:
    """total[a, positions[i]] += g[a, i], in order. A unit is one strip of one `a`."""
    across = (width + (STRIPS.whole - 1)) // STRIPS.whole
    for unit in loop(work.lo, work.hi):
        a, left = unit // across, unit % across * STRIPS.whole
        for i in loop(0, count):
            target = total + (a * size + _position(work, positions, i, size)) * width
            for column, cells in STRIPS.over(left, (left + STRIPS.whole).at_most(width)):
                for at, lanes in vectors_of(cells):
                    share = (g + ((a * count + i) * width + column)).load(at, lanes)
                    (target + column).store(at, (target + column).load(at, lanes) + share, lanes)


def _in_c_order(builder: Builder, value: Value) -> View:
    view = builder.view(builder[value])
    flat = view.reshaped((value.size,))
    if not flat or (flat.strides != (1,) and value.size > 1):
        builder.store(builder[value], view := View.new(value.shape, dtype=value.dtype))
    return view


def _sizes(step: Step, whole: Value) -> tuple[int, dict[str, int]] | None:
    """The count of slices before the axis, and the kernels' sizes. None for other keys."""
    *before, last = step.settings["key"]
    plain = last is ops.ARRAY and all(part == (None, None, None) for part in before)
    if not plain or whole.dtype != FLOAT32 or step.inputs[1].dtype not in (INT32, INT64):
        return None
    axis, shape = len(before), whole.shape
    sizes = {
        "size": shape[axis],
        "count": step.inputs[1].size,
        "width": math.prod(shape[axis + 1 :]),
    }
    return math.prod(shape[:axis]), sizes


def lower_take(builder: Builder, step: Step) -> bool:
    found = _sizes(step, step.inputs[0])
    if not found:
        return False
    (x, positions), (outer, sizes) = (_in_c_order(builder, x) for x in step.inputs), found
    rows = outer * sizes["count"]
    axis = divided(rows, rows * (20 + 2 * vectors(sizes["width"])))
    y = builder.room(step.output)
    builder.add(Call(take_rows, axis, rows, PLAIN, x=x, positions=positions, y=y, **sizes))
    return True


def lower_add_rows(builder: Builder, step: Step) -> bool:
    found = _sizes(step, step.output)
    if not found:
        return False
    (g, positions), (outer, sizes) = (_in_c_order(builder, x) for x in step.inputs), found
    total, units = builder.room(step.output), outer * -(-sizes["width"] // STRIPS.whole)
    builder.store(builder.number(0, total.shape), total)
    axis = divided(units, units * sizes["count"] * 20)
    builder.add(Call(add_rows, axis, units, PLAIN, g=g, positions=positions, total=total, **sizes))
    return True
