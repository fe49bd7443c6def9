"""Kernels, each beside the rule that turns an op into calls of it."""

import functools
from collections import Counter
from collections.abc import Callable

from tinynet.core import ops
from tinynet.core.graph import Graph, Step, Value
from tinynet.core.op import FLOAT32, Op
from tinynet.kernels.ops import conv, dense, pointwise, pool, pooled, reduce, shape
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.schedule.calls import Call

# A rule says what its step's output is. If it returns False, that is left to the op's reference.
type Rule = Callable[[Builder, Step], bool | None]


def _floats(rule: Rule, indices: int = 0) -> Rule:
    """For float32 alone, apart from `indices` inputs at the end."""

    def checked(builder: Builder, step: Step) -> bool | None:
        inputs = step.inputs[: len(step.inputs) - indices]
        return all([x.dtype == FLOAT32 for x in inputs]) and rule(builder, step)

    return checked


def _weight_gradient(builder: Builder, step: Step) -> bool | None:
    from_winners = len(step.inputs) > 2
    rule = pooled.lower_pooled_dw if from_winners else conv.lower_conv_dw
    return _floats(rule, indices=from_winners)(builder, step)


RULES: dict[Op, Rule] = {
    ops.conv: _floats(conv.lower_conv),
    ops.conv_dx: _floats(conv.lower_conv_dx),
    ops.conv_dw: _weight_gradient,
    ops.matmul: _floats(dense.lower_matmul),
    **dict.fromkeys([ops.max_pool, ops.pool_winners], _floats(pool.lower_max_pool)),
    ops.max_unpool: _floats(pool.lower_max_unpool, indices=1),
    **dict.fromkeys([ops.resample, ops.avg_pool, ops.avg_unpool], _floats(pool.lower_resample)),
    **dict.fromkeys(reduce.FOLDS, _floats(reduce.lower_reduction)),
    ops.moments: _floats(reduce.lower_moments),
    ops.softmax: _floats(reduce.lower_softmax),
    ops.log_softmax: _floats(reduce.lower_log_softmax),
    ops.one_hot: reduce.lower_one_hot,
    ops.cross_entropy: reduce.lower_cross_entropy,
    ops.cross_entropy_dx: reduce.lower_cross_entropy_dx,
    **dict.fromkeys([ops.copy, ops.stop_gradient], shape.lower_same),
    ops.reshape: shape.lower_reshape,
    ops.transpose: shape.lower_transpose,
    ops.broadcast_to: shape.lower_broadcast_to,
    ops.concat: _floats(shape.lower_concat),
    ops.index: shape.lower_index,
    ops.scatter: shape.lower_scatter,
    ops.cast: pointwise.lower_cast,
    ops.as_index: pointwise.lower_as_index,
    ops.refuse: pointwise.lower_refuse,
    ops.dropout_mask: pointwise.lower_dropout_mask,
}


def _by_reference(builder: Builder, step: Step) -> None:
    views = [builder.view(builder[x]) for x in step.inputs]
    settings = {name: value for name, value in step.settings.items() if name != "ties"}
    function = functools.partial(step.op.reference, **settings)
    order = views[0].order if views and views[0].shape == step.output.shape else None
    builder.add(Call.in_numpy(step.op.name, function, builder.room(step.output, order), *views))


def lower(builder: Builder, graph: Graph, later: set[Value]) -> None:
    """Say how to compute the graph. The values in `later` are kept for another pass."""
    readers = Counter([x for step in graph.steps for x in step.inputs])
    for step in graph.steps:
        if step.op is ops.concat:
            axis, start = step.settings["axis"], 0
            for part in step.inputs:
                builder.joins.setdefault(part, (step.output, axis, start))
                start += part.shape[axis]
    for step in graph.steps:
        if RULES.get(step.op, pointwise.lower_pointwise)(builder, step) is False:
            _by_reference(builder, step)
        y = step.output
        if y in builder.rooms:
            builder.deliver(y)
        elif readers[y] > 1 or y in later:
            builder.compute(builder[y])
    for step in graph.steps:
        if step.output in later:
            builder.view(builder[step.output])
