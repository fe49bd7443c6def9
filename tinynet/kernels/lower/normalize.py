"""Moments and softmax."""

import math

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step
from tinynet.core.op import FLOAT32
from tinynet.kernels import layouts
from tinynet.kernels.lower.builder import CONTINUING, FLAG, Builder, vectors
from tinynet.kernels.lower.reduce import across_rows
from tinynet.kernels.native import moments, numbers, softmax

MODES = {
    ops.softmax: softmax.SOFTMAX,
    ops.log_softmax: softmax.LOG_SOFTMAX,
    ops.cross_entropy: softmax.LOSS,
    ops.cross_entropy_dx: softmax.LOSS_GRADIENT,
}


def lower_moments(builder: Builder, step: Step) -> bool:
    (x,), axes = step.inputs, step.settings["axes"]
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    last = kept == [1] and layouts.has_two_orders(x.shape)
    if len(kept) != 1 or not (
        last or math.prod(x.shape[kept[0] + 1 :]) == 1 or x.shape[kept[0]] == 1
    ):
        return _row_moments(builder, step)
    width = x.shape[kept[0]]
    rows = x.size // width
    source = builder.get(x, last)
    axis = across_rows(builder, x, axes, rows, 4 * rows * vectors(width))
    parts = builder.parts(axis, 3 * width)
    builder.call(moments.summarize, axis, rows, width, source.own, parts, CONTINUING)
    arguments = width, parts.part(0, parts.size), axis.tasks, parts.task_step
    builder.call(
        moments.merge_summaries, builder.alone, width, *arguments, builder.result(step.output)
    )
    return True


def _row_moments(builder: Builder, step: Step) -> bool:
    (x,), axes = step.inputs, step.settings["axes"]
    if axes != tuple(range(len(x.shape) - len(axes), len(x.shape))):
        return False
    width = ops.count(x, axes)
    rows = x.size // width
    axis = builder.split(rows, rows * (60 + 4 * vectors(width)))
    builder.call(
        moments.row_moments, axis, rows, rows, width, builder.get(x), builder.result(step.output)
    )
    return True


def lower_softmax(builder: Builder, step: Step) -> bool:
    mode, smoothing = MODES[step.op], step.settings.get("smoothing", 0.0)
    if mode < softmax.LOSS:
        g = x = labels = step.inputs[0]
    else:
        g, (x, labels) = step.inputs[0], step.inputs[-2:]
    along = step.settings.get("axis", 1)
    last = along == 1 and len(x.shape) > 2
    contiguous = last or along == len(x.shape) - 1
    if (
        not contiguous
        or labels.dtype.name not in numbers.LABELS
        or not x.dtype == g.dtype == FLOAT32
    ):
        return False
    width = x.shape[along]
    rows, shares = x.size // width, builder.table([1 - smoothing, smoothing / width], np.float32)
    source, classes, head = (builder.get(value, last) for value in (x, labels, g))
    axis = builder.split(rows, rows * (30 + 30 * vectors(width)))
    kernel, y = (softmax.softmax, mode, numbers.named(labels.dtype)), step.output
    builder.call(
        kernel, axis, rows, width, source, builder.result(y, last), classes, head, shares, FLAG
    )
    return True
