"""Turn a graph's steps into kernel calls."""

from collections.abc import Callable

from tinynet.core import ops
from tinynet.core.graph import Graph, Step
from tinynet.core.op import Op
from tinynet.kernels.lower import conv, matmul, normalize, numbers, pointwise, pool, reduce, shape
from tinynet.kernels.lower.builder import Builder

# A rule adds the calls for one step. If it returns False, the step is left to the op's reference.
RULES: dict[Op, Callable[[Builder, Step], bool | None]] = {
    **dict.fromkeys(pointwise.SUPPORTED, pointwise.lower_pointwise),
    ops.dropout_mask: pointwise.lower_dropout_mask,
    ops.conv: conv.lower_conv,
    ops.conv_dx: conv.lower_conv_dx,
    ops.conv_dw: conv.lower_conv_dw,
    ops.matmul: matmul.lower_matmul,
    ops.max_pool: pool.lower_max_pool,
    ops.pool_winners: pool.lower_max_pool,
    ops.max_unpool: pool.lower_max_unpool,
    ops.avg_pool: pool.lower_average,
    ops.avg_unpool: pool.lower_average,
    ops.reduce_sum: reduce.lower_sum,
    ops.reduce_mean: reduce.lower_sum,
    ops.reduce_norm: reduce.lower_sum,
    ops.reduce_max: reduce.lower_extreme,
    ops.reduce_min: reduce.lower_extreme,
    ops.moments: normalize.lower_moments,
    ops.softmax: normalize.lower_softmax,
    ops.log_softmax: normalize.lower_softmax,
    ops.cross_entropy: normalize.lower_softmax,
    ops.cross_entropy_dx: normalize.lower_softmax,
    ops.reshape: shape.lower_reshape,
    ops.stop_gradient: shape.lower_reshape,
    ops.transpose: shape.lower_transpose,
    ops.concat: shape.lower_concat,
    ops.scatter: shape.lower_index,
    ops.index: shape.lower_index,
    ops.as_index: numbers.lower_as_index,
    ops.cast: numbers.lower_cast,
    ops.refuse: numbers.lower_refuse,
}
# Their rules check the dtypes of these ops. All the others take float32 alone.
OTHER_DTYPES = {
    ops.dropout_mask, ops.pool_winners, ops.max_unpool, ops.cross_entropy, ops.cross_entropy_dx,
    ops.reshape, ops.stop_gradient, ops.index, ops.scatter, ops.as_index, ops.cast,
}  # fmt: skip


def lower(builder: Builder, graph: Graph) -> None:
    for step in graph.steps:
        fits = step.op in OTHER_DTYPES or all(
            x.dtype == "float32" for x in (*step.inputs, step.output)
        )
        fits = fits and ("window" not in step.settings or len(step.output.shape) == 4)
        if not fits or step.op not in RULES or RULES[step.op](builder, step) is False:
            builder.call_reference(step)
