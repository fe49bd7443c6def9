"""Sums and extremes, over any axes.

In memory, neighbouring axes merge into runs that are all reduced or all kept. The kernels reduce
one run: the first, the middle one of three, or the last. Anything else takes several rounds.
"""

import math
from itertools import groupby

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.op import FLOAT32, Shape
from tinynet.kernels import layouts
from tinynet.kernels.calls import Axis, Ref
from tinynet.kernels.lower.builder import CONTINUING, FLAG, LATER_ARGUMENTS, Builder, vectors
from tinynet.kernels.lower.pointwise import Expression, Pattern, expression_of
from tinynet.kernels.native import reduce as native
from tinynet.kernels.native.cpu import LANES
from tinynet.kernels.native.reduce import ADD, MAXIMUM, MINIMUM
from tinynet.kernels.native.simd import Constant

# Which runs are reduced.
ALL, FIRST, MIDDLE, LAST = [True], [True, False], [False, True, False], [False, True]


def add_parts(builder: Builder, axis: Axis, parts: Ref, size: int) -> Ref:
    """The sum of what each task of `axis` left in `parts`."""
    if axis.tasks == 1:
        return parts.part(0, size)
    total = builder.buffer(size)
    over = builder.split(size, 4 * vectors(size) * axis.tasks, grain=LANES)
    arguments = parts.part(0, parts.size), axis.tasks, parts.task_step, total
    builder.call(native.add_parts, over, size, *arguments, movable=True)
    return total


def across_rows(builder: Builder, x: Value, axes: tuple[int, ...], rows: int, cost: int) -> Axis:
    return builder.split(rows, cost, builder.samples(x) if 0 in axes else 0, grain=8)


def lower_extreme(builder: Builder, step: Step) -> None:
    (x,), combine = step.inputs, MAXIMUM if step.op is ops.reduce_max else MINIMUM
    found = _reduced(builder, Expression(None, [x]), x, step.settings["axes"], combine)
    builder.reshape(found, step.output)


def lower_sum(builder: Builder, step: Step) -> None:
    """Also a mean or a norm."""
    (x,), axes, output = step.inputs, step.settings["axes"], step.output
    maker = builder.makers.get(x) if step.op is ops.reduce_sum else None
    if maker and maker.op is ops.max_unpool and {2, 3} <= set(axes):  # it only moved the terms
        x = maker.inputs[0]
    elif maker and maker.op is ops.normalize_dx and _kept(x, axes) == maker.inputs[2].shape:
        # Normalising removes any constant, so a bias before it has no gradient.
        builder.settle(output, builder.table(np.zeros(output.size)))
        return
    terms = expression_of(builder, x)
    if step.op is ops.reduce_norm:
        terms = Expression(ops.square, [terms])
    sums = _reduced(builder, terms, x, axes, ADD)
    found = sums if step.op is ops.reduce_sum else Value(sums.shape, FLOAT32)
    if step.op is ops.reduce_mean:
        count = Value((), FLOAT32)
        builder.settle(count, builder.table(ops.count(x, axes), np.float32))
        Expression(ops.divide, [sums, count]).compute(builder, found)
    elif step.op is ops.reduce_norm:
        last, axis = builder.is_last(sums), builder.split(sums.size, 5 * sums.size)
        arrays = builder.get(sums, last), builder.result(found, last)
        builder.call(native.square_roots, axis, sums.size, *arrays, FLAG)
    builder.reshape(found, output)


def _kept(x: Value, axes: Shape) -> Shape:
    return ops.reduced_shape(x.shape, axes, keepdims=True)


def _reduced(
    builder: Builder, terms: Expression, x: Value, axes: Shape, combine: Constant
) -> Value:
    """Combine `terms`, which are shaped like `x`, over `axes`. Those stay, with size 1."""
    last, y = terms.is_last(builder, x), Value(_kept(x, axes), FLOAT32)
    pattern = terms.pattern(x.shape, last, axes)
    runs = [flags[0] for _, flags in pattern]
    if runs == ALL:
        builder.settle(y, _whole_line(builder, terms, x, last, pattern, combine))
    elif runs == LAST:
        builder.settle(y, _each_row(builder, terms, x, last, pattern, combine), last)
    elif runs == FIRST and combine is ADD:
        builder.settle(y, _column_sums(builder, terms, x, last, pattern, axes), last)
    elif runs in (FIRST, MIDDLE):
        builder.settle(y, _each_column(builder, terms, x, last, pattern, combine), last)
    elif terms.inputs != [x] or terms.op:  # a broadcast operand may have cut a run in two
        stored = Value(x.shape, FLOAT32)
        terms.compute(builder, stored)
        return _reduced(builder, Expression(None, [stored]), stored, axes, combine)
    elif y.size == x.size:
        builder.settle(y, builder.get(x, last), last)
    else:
        order = [a for a in layouts.in_memory_order(range(len(x.shape)), last) if x.shape[a] > 1]
        first = next(tuple(run) for reduced, run in groupby(order, axes.__contains__) if reduced)
        part = _reduced(builder, terms, x, first, combine)
        return _reduced(builder, Expression(None, [part]), part, axes, combine)
    return y


def _column_sums(
    builder: Builder, terms: Expression, x: Value, last: bool, pattern: Pattern, axes: Shape
) -> Ref:
    """Each task adds up its own rows."""
    (rows, _), (width, _) = pattern
    axis = across_rows(builder, x, axes, rows, terms.cost(x.size))
    view = terms.view(builder, x, last, pattern, x.shape[0] if axis is builder.batch else 0)
    parts = builder.parts(axis, width)
    arguments = rows, width, parts, CONTINUING, LATER_ARGUMENTS, *view.operands
    builder.call((native.column_sums, view.formula), axis, rows, *arguments)
    return add_parts(builder, axis, parts, width)


def _divided(builder: Builder, x: Value, lines: int, cost: int) -> tuple[Axis, int]:
    """The axis for the first `lines` in memory; and if it is the batch, its length."""
    samples = builder.samples(x)
    axis = builder.split(lines, cost, samples if samples and lines % samples == 0 else 0)
    return axis, samples if axis is builder.batch else 0


def _each_column(
    builder: Builder, terms: Expression, x: Value, last: bool, pattern: Pattern, combine: Constant
) -> Ref:
    outer = pattern[0][0] if len(pattern) == 3 else 1
    axis, samples = _divided(builder, x, outer, terms.cost(x.size))
    (_, rows, width), formula, operands = terms.view(builder, x, last, pattern, samples)
    result = builder.buffer(outer * width)
    arguments = rows, width, result.own, LATER_ARGUMENTS, *operands
    builder.call((native.fold_columns, formula, combine), axis, outer, *arguments)
    return result


def _each_row(
    builder: Builder, terms: Expression, x: Value, last: bool, pattern: Pattern, combine: Constant
) -> Ref:
    (rows, _), (width, _) = pattern
    axis, samples = _divided(builder, x, rows, terms.cost(x.size) + 20 * rows)
    view, result = terms.view(builder, x, last, pattern, samples), builder.buffer(rows)
    arguments = rows, width, result.own, LATER_ARGUMENTS, *view.operands
    builder.call((native.fold_rows, view.formula, combine), axis, rows, *arguments)
    return result


def _whole_line(
    builder: Builder, terms: Expression, x: Value, last: bool, pattern: Pattern, combine: Constant
) -> Ref:
    """Cut the one long line into rows, so that threads can share it."""
    ((_, along),), width = pattern, math.gcd(x.size, 1024)
    rows = max(n for n in range(1, 65) if x.size % n == 0) if width < 64 else x.size // width
    cut = [(rows, (False, *along[1:])), (x.size // rows, along)]
    partial = Value((1, rows), FLOAT32)
    builder.settle(partial, _each_row(builder, terms, x, last, cut, combine))
    line: Pattern = [(1, (False, True)), (rows, (True, True))]
    return _each_row(builder, Expression(None, [partial]), partial, False, line, combine)
