"""The `matmul` op: stacks of matrices, multiplied whichever way round moves the fewest cells."""

import math
import operator

from tinynet.core.graph import Step
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.matmul import (
    Tile,
    choose_tile,
)
from tinynet.kernels.ops.products import Product, packed
from tinynet.kernels.schedule.views import View

MOVE_COST = 0.3  # cycles to rearrange one cell


def _stacked(a: View, b: View, stack: tuple[int, ...]) -> tuple[View, View] | None:
    """Both as (outer group, inner group, *matrix)."""
    a, b = a.broadcast((*stack, *a.shape[-2:])), b.broadcast((*stack, *b.shape[-2:]))
    groups = (stack[0], math.prod(stack[1:])) if stack else (1, 1)
    left, right = (x.reshaped((*groups, *x.shape[-2:])) for x in (a, b))
    return left and right and (left, right)


def lower_matmul(builder: Builder, step: Step) -> bool:
    """A third input is a bias."""
    shape = step.output.shape
    a, b = (builder.view(builder[x]) for x in step.inputs[:2])
    a, b = (_flipped(x) if step.settings[flip] else x for x, flip in ((a, "flip_a"), (b, "flip_b")))
    *stack, rows, columns = shape
    order, depth = list(range(len(shape))), a.shape[-1]
    pair: tuple[View, View] | None
    if stack and math.prod(b.shape[:-2]) == 1 and a.shape[:-2] == tuple(stack):
        rows, stack = rows * math.prod(stack), []  # one matrix for all: they are only more rows
        pair = a.fitted((1, 1, *a.shape)), b.fitted((1, 1, depth, columns))
    else:
        pair = _stacked(a, b, tuple(stack))
    if pair is None:
        return False
    lhs, rhs = pair

    def plan(lhs: View, rhs: View, rows: int, extra: float) -> tuple[float, float, Tile]:
        """The cycles with and without rearranging (`extra` more cells), and the tile."""
        adjacent = depth if lhs.strides[-1] == 1 and (rhs.strides[-1] != 1 or not stack) else 1
        cycles, tile = choose_tile(rows, depth, rhs.shape[-1], adjacent=adjacent)
        moved = depth * rhs.shape[-1] * (tile.pack > 1 or rhs.strides[-1] != 1)
        every_time = bool(stack) or not builder.predicting
        return cycles + (moved * every_time + extra) * MOVE_COST, cycles, tile

    cost, cycles, tile = plan(lhs, rhs, rows, 0)
    if len(lhs.shape) == 4 and rows > 1:  # the transposed product may need less rearranging
        turning_back = 0 if stack else 2 * rows * columns + 9000
        turned = plan(_flipped(rhs), _flipped(lhs), columns, turning_back)
        if turned[0] < cost:
            (_, cycles, tile), lhs, rhs = turned, _flipped(rhs), _flipped(lhs)
            order[-2:] = order[-1], order[-2]
    reused = not stack and order[-1] == len(shape) - 1 and (rhs.strides[-1] != 1 or rows > 64)
    product = Product(lhs, packed(builder, rhs, tile, weights=reused), cycles)
    groups = lhs.shape[:2]

    def frame(view: View) -> View:
        view = view.permuted(order)
        if math.prod(groups) == 1:
            return view
        return view.in_shape((*groups, *view.shape[-2:]))

    host = builder.host(shape, order, lambda host: [product.hosted(host, frame)])
    if order[0] == 0 and (groups[0] > 1 if stack else lhs.strides[2] != 1):
        host.batch = builder.samples(shape, [lhs, rhs])
    host.early = step.output in builder.rooms and not host.batch
    host.folds_down, host.open = not stack, len(stack) <= 2
    result = host.results[0]
    if step.inputs[2:]:
        result = builder.apply(operator.add, result, builder[step.inputs[2]], shape=shape)
    builder[step.output] = result
    return True


def _flipped(view: View) -> View:
    count = len(view.shape)
    return view.permuted((*range(count - 2), count - 1, count - 2))
