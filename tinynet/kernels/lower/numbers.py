"""Conversions between dtypes, and checks on values."""

from tinynet.core.graph import Step
from tinynet.kernels.lower.builder import FLAG, Builder, vectors
from tinynet.kernels.lower.pointwise import lower_pointwise
from tinynet.kernels.native import numbers
from tinynet.kernels.native.cpu import LANES
from tinynet.kernels.native.simd import Constant


def lower_cast(builder: Builder, step: Step) -> bool:
    (x,), y = step.inputs, step.output
    dtypes = x.dtype.name, y.dtype.name
    if dtypes not in numbers.CASTS:
        return dtypes == ("float32", "float32") and lower_pointwise(builder, step)
    last, kernel = builder.is_last(x), (numbers.cast, Constant(str(dtypes), dtypes))
    axis = builder.split(x.size, 4 * vectors(x.size), grain=LANES)
    builder.call(kernel, axis, x.size, builder.get(x, last), builder.result(y, last))
    return True


def lower_as_index(builder: Builder, step: Step) -> bool:
    (x,), y, bounds = step.inputs, step.output, (step.settings["low"], step.settings["high"])
    if x.dtype.name not in numbers.LABELS:
        return False
    kernel, axis = (numbers.as_index, numbers.named(x.dtype)), builder.split(x.size, 4 * x.size)
    builder.call(kernel, axis, x.size, *bounds, builder.get(x), builder.result(y), FLAG)
    return True


def lower_refuse(builder: Builder, step: Step) -> None:
    (x, wrong), last = step.inputs, builder.is_last(step.inputs[0])
    axis, cells = builder.split(x.size, vectors(x.size)), builder.get(wrong, builder.is_last(wrong))
    builder.call(numbers.refuse, axis, x.size, cells, builder.buffer(1), FLAG)
    builder.settle(step.output, builder.get(x, last), last)
