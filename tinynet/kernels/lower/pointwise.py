"""Pointwise ops. A chain of them becomes one formula, and so one pass over memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.op import FLOAT32, Op, Shape
from tinynet.kernels import layouts
from tinynet.kernels.calls import Ref
from tinynet.kernels.lower.builder import LATER_ARGUMENTS, Builder, vectors
from tinynet.kernels.native import pointwise as native
from tinynet.kernels.native.cpu import LANES
from tinynet.kernels.native.simd import Constant

NO_VECTOR_FORM = {ops.sin, ops.cos, ops.remainder, ops.floor_divide}
SUPPORTED = {*ops.FORMULAS, ops.broadcast_to, ops.cast} - NO_VECTOR_FORM
SLOW = {ops.exp, ops.expm1, ops.log, ops.log1p, ops.sigmoid, ops.tanh, ops.softplus, ops.erf}
SLOW |= {ops.power}
MOST_OPERANDS, MOST_OPS, MOST_REPEATED_OPS = 16, 32, 3

Tree = Any  # an operand's position, or (op, *trees)
Pattern = list[tuple[int, tuple[bool, ...]]]  # see `Expression.pattern`
WHOLE, NUMBER = (True, True, True), (False, False, False)


def _evaluate(tree: Tree, *operands: Any) -> Any:
    if isinstance(tree, int):
        return operands[tree]
    return ops.FORMULAS[tree[0]](*[_evaluate(branch, *operands) for branch in tree[1:]])


class View(NamedTuple):
    """A formula's operands, seen as (outer, rows, width)."""

    sizes: Shape
    formula: Constant
    operands: list[Ref]


@dataclass
class Expression:
    op: Op | None  # None passes its one input on, perhaps broadcast
    inputs: Sequence[Expression | Value]

    def leaves(self) -> list[Value]:
        found = [y for x in self.inputs for y in ([x] if isinstance(x, Value) else x.leaves())]
        return list(dict.fromkeys(found))

    def ops(self) -> list[Op | None]:
        return [self.op, *[op for x in self.inputs if isinstance(x, Expression) for op in x.ops()]]

    def tree(self, leaves: list[Value]) -> Tree:
        branches = [
            leaves.index(x) if isinstance(x, Value) else x.tree(leaves) for x in self.inputs
        ]
        return (self.op, *branches) if self.op else branches[0]

    def cost(self, cells: int) -> int:
        return vectors(cells) * (4 + sum(20 if op in SLOW else 1 for op in self.ops()))

    def is_last(self, builder: Builder, like: Value) -> bool:
        """Follow the operands that have a memory order. With none, images go channels-last."""
        ndim, leaves = len(like.shape), self.leaves()
        if any(len(x.shape) < ndim and sum(n > 1 for n in x.shape) > 1 for x in leaves):
            return False
        ordered = [x for x in leaves if len(x.shape) == ndim and layouts.has_two_orders(x.shape)]
        last = any(map(builder.is_last, ordered)) if ordered else ndim == 4
        return last and layouts.has_two_orders(like.shape)

    def pattern(self, shape: Shape, last: bool, summed: Shape = ()) -> Pattern:
        """Merge like axes. For each: its size, if it is summed, and which operands run along it."""
        padded = [(1,) * (len(shape) - len(x.shape)) + x.shape for x in self.leaves()]
        axes = [a for a in layouts.in_memory_order(range(len(shape)), last) if shape[a] > 1]
        runs = groupby(axes, lambda a: (a in summed, *[sizes[a] > 1 for sizes in padded]))
        return [(math.prod(shape[a] for a in run), flags) for flags, run in runs]

    def view(
        self, builder: Builder, like: Value, last: bool, pattern: Pattern, samples: int
    ) -> View:
        """`samples` is the batch's length, if the call will be divided by it."""
        leaves = self.leaves()
        pattern = [(1, (False,) * (len(leaves) + 1))] * (3 - len(pattern)) + pattern
        sizes, flags = zip(*pattern)
        axes, tree = tuple(zip(*flags))[1:], self.tree(leaves)
        formula = native.Formula(functools.partial(_evaluate, tree), axes)
        operands = [builder.get(x, last and len(x.shape) == len(like.shape)) for x in leaves]
        for i, x in enumerate(leaves):
            if len(x.shape) == len(like.shape) and x.shape[:1] == (samples,):
                operands[i] = operands[i].own
        return View(sizes, Constant(f"{tree}{axes}", formula), operands)

    def compute(self, builder: Builder, output: Value) -> None:
        last, samples = self.is_last(builder, output), builder.samples(output)
        pattern = self.pattern(output.shape, last)
        (_, rows, width), formula, operands = self.view(builder, output, last, pattern, samples)
        result = builder.result(output, last)
        flat = len(pattern) <= 1
        units = output.size if flat else output.size // width
        samples = samples if samples and units % samples == 0 else 0
        axis = builder.split(units, self.cost(output.size), samples, LANES if flat else 1)
        if axis is not builder.batch:
            operands = [ref.shared for ref in operands]
        kernel, sizes = (native.map_cells, ()) if flat else (native.map_rows, (rows, width))
        builder.call((kernel, formula), axis, units, *sizes, result.own, LATER_ARGUMENTS, *operands)


def expression_of(builder: Builder, value: Value) -> Expression:
    return builder.postponed.get(value) or Expression(None, [value])


def lower_pointwise(builder: Builder, step: Step) -> bool:
    output, op = step.output, step.op if step.op in ops.FORMULAS else None
    if step.op is ops.copy and step.inputs[0] not in builder.postponed:  # buffers never change
        last = builder.is_last(step.inputs[0])
        builder.settle(output, builder.get(step.inputs[0], last), last)
        return True

    def fits(candidate: Expression) -> bool:
        last = candidate.is_last(builder, output)
        small = len(candidate.leaves()) <= MOST_OPERANDS and len(candidate.ops()) <= MOST_OPS
        return small and len(candidate.pattern(output.shape, last)) <= 3

    expression = Expression(op, [builder.postponed.get(x, x) for x in step.inputs])
    if not fits(expression):
        for x in step.inputs:
            builder.get(x, builder.is_last(x))
        expression = Expression(op, step.inputs)
        if not fits(expression):
            return False
    if _can_wait(builder, step, expression):
        builder.postponed[output] = expression
    else:
        expression.compute(builder, output)
    return True


def _can_wait(builder: Builder, step: Step, expression: Expression) -> bool:
    """Whether its readers should take in the formula, so that its values are never stored."""
    readers, output = builder.readers[step.output], step.output
    if not readers or not all(reader and _absorbs(reader, output) for reader in readers):
        return False
    if len(readers) == 1 and (readers[0] in builder.later_steps) == (step in builder.later_steps):
        return True
    # Each reader repeats it. That is worth a little arithmetic, but no more reading.
    large = [x for x in expression.leaves() if x.size == output.size]
    steps = expression.ops()
    return len(large) <= 1 and len(steps) <= MOST_REPEATED_OPS and not SLOW.intersection(steps)


def _absorbs(reader: Step, value: Value) -> bool:
    if reader.op in (ops.reduce_sum, ops.reduce_mean, ops.reduce_norm):
        return True
    return reader.op in SUPPORTED and reader.output.shape == value.shape


def lower_dropout_mask(builder: Builder, step: Step) -> bool:
    output, (least, factor) = step.output, ops.keep_rule(step.settings["rate"])
    if output.dtype != FLOAT32:
        return False
    axis = builder.split(output.size, output.size, builder.samples(output), LANES)
    mask = builder.result(output, last=len(output.shape) == 4)
    key, scale = builder.get(step.inputs[0]), builder.table(factor, np.float32)
    builder.call(native.dropout_mask, axis, output.size, key, least, scale, mask.own)
    return True


def update(
    builder: Builder, rule: Callable[..., Any], arrays: list[Ref], numbers: list[Ref]
) -> None:
    axes = (WHOLE,) * len(arrays) + (NUMBER,) * len(numbers)
    formula, size = Constant(rule.__name__, native.Formula(rule, axes)), arrays[0].size
    axis = builder.split(size, vectors(size) * 3 * len(arrays), grain=LANES)
    builder.call((native.update, formula), axis, size, LATER_ARGUMENTS, *arrays, *numbers)
