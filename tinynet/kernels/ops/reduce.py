"""Reductions, and softmax and cross-entropy, which are made of them."""

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step
from tinynet.core.op import FLOAT32
from tinynet.kernels.codegen import Vector
from tinynet.kernels.codegen.elementary import log
from tinynet.kernels.ops import folds
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.fusion import Expr, Term
from tinynet.kernels.ops.pointwise import LOADABLE, check_range
from tinynet.kernels.schedule.views import View

FOLDS = {
    ops.reduce_sum: folds.SUM,
    ops.reduce_mean: folds.MEAN,
    ops.reduce_norm: folds.NORM,
    ops.reduce_max: folds.MAX,
    ops.reduce_min: folds.MIN,
}
FEW_CLASSES, MANY_ROWS = 6, 512  # then rows go in the lanes, and each class has its own vector


def lower_reduction(builder: Builder, step: Step) -> None:
    (x,), axes = step.inputs, step.settings["axes"]
    (builder[step.output],) = builder.fold(FOLDS[step.op], builder[x], axes)


def lower_moments(builder: Builder, step: Step) -> None:
    results = builder.fold(folds.MOMENTS, builder[step.inputs[0]], step.settings["axes"])
    both = Expr(None)
    both.parts = [Term(expr, (1, *shape)) for expr, shape in results]
    builder[step.output] = Term(both, step.output.shape)


def _exponentials(builder: Builder, x: Term, axis: int) -> tuple[Term, Term, Term]:
    """x less its maximum along the axis, the exponentials of that, and their sum."""
    (most,) = builder.fold(folds.MAX, builder.compute(x), [axis])
    shifted = builder.apply(operator.sub, x, most, shape=x.shape)
    powers = builder.apply(np.exp, shifted, shape=x.shape)
    (total,) = builder.fold(folds.SUM, powers, [axis])
    return shifted, powers, total


def _softmax(builder: Builder, x: Term, axis: int) -> Term:
    _, powers, total = _exponentials(builder, x, axis)
    return builder.apply(operator.mul, powers, builder.apply(np.reciprocal, total), shape=x.shape)


def lower_softmax(builder: Builder, step: Step) -> None:
    builder[step.output] = _softmax(builder, builder[step.inputs[0]], step.settings["axis"])


def lower_log_softmax(builder: Builder, step: Step) -> None:
    shifted, _, total = _exponentials(builder, builder[step.inputs[0]], step.settings["axis"])
    builder[step.output] = builder.apply(operator.sub, shifted, builder.apply(np.log, total))


def _classes(builder: Builder, labels: Term, depth: int) -> tuple[Term, Term]:
    """The labels, checked, with an axis added; and the class numbers along that axis."""
    check_range(builder, labels, 0, depth)
    numbers = View.table(np.arange(depth, dtype=FLOAT32))
    return Term(labels.expr, (*labels.shape, 1)), Term.of(numbers)


def lower_one_hot(builder: Builder, step: Step) -> bool:
    if step.inputs[0].dtype not in LOADABLE:
        return False
    labels, numbers = _classes(builder, builder[step.inputs[0]], step.settings["depth"])
    builder[step.output] = builder.apply(np.equal, labels, numbers)
    return True


def _picked(x: Vector, label: Vector, number: Vector) -> Vector:
    return (label == number).select(x, 0)  # unlike a product, this never has -inf times 0


def _loss(total: Vector, picked: Vector, mean: Vector, smoothing: Vector) -> Vector:
    return log(total) - (smoothing == 0).select(picked, picked + smoothing * (mean - picked))


def _slope(
    g: Vector, share: Vector, label: Vector, number: Vector, on: Vector, off: Vector
) -> Vector:
    return g * (share - (label == number).select(on, off))


def _by_class(builder: Builder, logits: Term) -> tuple[View, list[Term], list[Term], Term]:
    """`_exponentials` with a Term for each class, and room for a result in the same order."""
    rows, depth = logits.shape
    samples = builder.batch.items if builder.batch and rows % builder.batch.items == 0 else 1
    planes, room = (View.new((samples, rows // samples, depth), (0, 2, 1)) for _ in range(2))
    builder.store(Term.of(builder.view(logits).split(0, samples)), planes)
    scores = [Term.of(planes.sliced(2, k, 1)) for k in range(depth)]
    most = builder.compute(_combined(builder, np.maximum, scores))
    shifted = [builder.compute(builder.apply(operator.sub, x, most)) for x in scores]
    powers = [builder.compute(builder.apply(np.exp, x)) for x in shifted]
    return room, shifted, powers, builder.compute(_combined(builder, operator.add, powers))


def _combined(builder: Builder, function: Callable[..., Vector], terms: Sequence[Term]) -> Term:
    return functools.reduce(functools.partial(builder.apply, function), terms)


def _like_rows(builder: Builder, term: Term, total: Term) -> Term:
    return Term.of(builder.view(term).split(0, total.shape[0]).fitted(total.shape))


def _has_few_classes(logits: Term) -> bool:
    return logits.shape[1] <= FEW_CLASSES and logits.shape[0] >= MANY_ROWS


def lower_cross_entropy(builder: Builder, step: Step) -> bool:
    if step.inputs[0].dtype != FLOAT32 or step.inputs[1].dtype not in LOADABLE:
        return False
    (logits, labels), smoothing = [builder[x] for x in step.inputs], step.settings["smoothing"]
    depth, number = logits.shape[1], builder.number
    if _has_few_classes(logits):
        _, each, _, total = _by_class(builder, logits)
        check_range(builder, labels := _like_rows(builder, labels, total), 0, depth)
        picks = [builder.apply(_picked, x, labels, number(k)) for k, x in enumerate(each)]
        picked, mean = (_combined(builder, operator.add, terms) for terms in (picks, each))
        mean = builder.apply(operator.mul, mean, number(1 / depth))
    else:
        shifted, _, total = _exponentials(builder, logits, 1)
        masked = builder.apply(_picked, shifted, *_classes(builder, labels, depth))
        (picked,) = builder.fold(folds.SUM, masked, [1])
        (mean,) = builder.fold(folds.MEAN, shifted, [1]) if smoothing else (picked,)
    losses = builder.apply(_loss, total, picked, mean if smoothing else picked, number(smoothing))
    if _has_few_classes(logits):
        builder.store(losses, builder.room(step.output).in_shape(losses.shape))
    else:
        builder[step.output] = losses
    return True


def lower_cross_entropy_dx(builder: Builder, step: Step) -> bool:
    if step.output.dtype != FLOAT32 or any(x.dtype not in LOADABLE for x in step.inputs):
        return False
    (g, logits, labels), smoothing = [builder[x] for x in step.inputs], step.settings["smoothing"]
    depth, number = logits.shape[1], builder.number
    targets = number(1 - smoothing + smoothing / depth), number(smoothing / depth)
    if not _has_few_classes(logits):
        operands = (
            Term(g.expr, (*g.shape, 1)),
            _softmax(builder, logits, 1),
            *_classes(builder, labels, depth),
        )
        builder[step.output] = builder.apply(_slope, *operands, *targets)
        return True
    room, _, powers, total = _by_class(builder, logits)
    g, labels = (_like_rows(builder, term, total) for term in (g, labels))
    inverse = builder.compute(builder.apply(np.reciprocal, total))
    for k, power in enumerate(powers):
        share = builder.apply(operator.mul, power, inverse)
        slope = builder.apply(_slope, g, share, labels, number(k), *targets)
        builder.store(slope, room.sliced(2, k, 1))
    builder.store(Term.of(room), builder.room(step.output).split(0, room.shape[0]))
    return True
