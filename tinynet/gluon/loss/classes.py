"""Losses for one class out of several, per example or per pixel."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinynet import nd
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.gluon.loss.base import BuiltInLoss, binary, shaped_like, weighted, widened
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import axes_of, axis_of, reshape_labels


def _class_numbers(pred: Tensor, label: Tensor, axis: int, loss: str) -> Tensor:
    """The labels, shaped like the scores without their class axis."""
    label, shape = as_tensor(label), pred.shape[:axis] + pred.shape[axis + 1 :]
    if label.shape == shape:
        return label
    if label.shape == pred.shape and pred.shape[axis] > 1:
        raise ShapeError(
            f"expected a class number per example, but labels of shape {label.shape} look "
            f"one-hot. Pass sparse_label=False, or use label.argmax(axis={axis})"
        )
    if label.shape in ((pred.shape[0], *one, *pred.shape[2:]) for one in ((), (1,))) and axis != 1:
        raise ShapeError(
            f"labels of shape {label.shape} fit scores {pred.shape} with classes on axis 1. "
            f"Use {loss}(axis=1)"
        )
    return reshape_labels(label, shape)


def _require_ints(axis: int, ignore_index: int | None) -> None:
    if not isinstance(axis, Integral):
        raise TypeError(f"the first argument is the classes' axis, got {axis!r:.60}")
    if not isinstance(ignore_index, Integral | None):
        raise TypeError(f"ignore_index is one label, such as 255, got {ignore_index!r}")


def _without(label: Tensor, ignore_index: int | None, like: Tensor) -> tuple[Tensor, Tensor | None]:
    """The labels with 0 in place of those that are ignored, and a mask of the others."""
    if ignore_index is None:
        return label, None
    label = label.astype(like.dtype, copy=False)
    counts = ops.not_equal(label, ignore_index)
    return ops.where(counts, label, 0), counts


def _along(values: ArrayLike, axis: int, like: Tensor) -> Tensor:
    """A value per class, shaped to broadcast against the scores."""
    return Tensor(np.reshape(values, (-1,) + (1,) * (like.ndim - 1 - axis)), like.dtype)


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else ops.reshape(x, shape=shape)


class SoftmaxCrossEntropyLoss(BuiltInLoss):
    """-log softmax(pred)[label], with the classes along `axis`.

    Labels are class numbers, or with `sparse_label=False` a distribution over the classes.
    `from_logits` says that `pred` has had log_softmax already. `label_smoothing` spreads that
    share of each label evenly over all the classes.

    `class_weights` multiplies the cost of each class, smoothing included. A cell whose label is
    `ignore_index` costs 0 and has no gradient. An example's loss is the mean over **all** its
    cells, where PyTorch's mean divides by the weights of the cells that it kept.

    >>> SoftmaxCrossEntropyLoss()(nd.array([[1000, 0]]), nd.array([1])).tolist()
    [1000.0]
    >>> loss = SoftmaxCrossEntropyLoss(class_weights=[1, 3], ignore_index=255)
    >>> loss(nd.array([[1000, 0], [1000, 0]]), nd.array([1, 255])).tolist()
    [3000.0, 0.0]
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        label_smoothing: float = 0.0,
        class_weights: ArrayLike | None = None,
        ignore_index: int | None = None,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        _require_ints(axis, ignore_index)
        if not 0 <= label_smoothing < 1:
            raise ValueError(
                f"label_smoothing must be at least 0 and below 1, got {label_smoothing}"
            )
        if ignore_index is not None and not sparse_label:
            raise ValueError("ignore_index needs class numbers. A distribution of zeros costs 0")
        self.axis, self.sparse_label, self.from_logits = axis, sparse_label, from_logits
        self.label_smoothing, self.ignore_index = float(label_smoothing), ignore_index
        self.class_weights = None if class_weights is None else _class_weights(class_weights)

    def _prepared(self, pred: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        pred = widened(pred)
        if pred.ndim < 2 or pred.shape[axis := axis_of(self.axis, pred.ndim)] < 2:
            raise ShapeError(
                f"expected a batch with scores for at least 2 classes on axis {self.axis}, got "
                f"shape {pred.shape}. Flatten it first, or for a single score use "
                "SigmoidBinaryCrossEntropyLoss"
            )
        if self.sparse_label:
            label = _class_numbers(pred, label, axis, "SoftmaxCrossEntropyLoss")
        if self.class_weights is not None and len(self.class_weights) != pred.shape[axis]:
            raise ShapeError(
                f"there are {len(self.class_weights)} class_weights, but scores of shape "
                f"{pred.shape} have {pred.shape[axis]} classes on axis {axis}"
            )
        return pred, label if self.sparse_label else shaped_like(pred, label)

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        axis, smoothing = axis_of(self.axis, pred.ndim), self.label_smoothing
        label, counts = _without(label, self.ignore_index, pred)
        plain_rows = pred.ndim == 2 and axis == 1 and self._batch_axis == 0
        kept = pred.shape[:1] if plain_rows else ops.reduced_shape(pred.shape, (axis,), True)
        weights = self.class_weights
        if self.sparse_label and not self.from_logits and (weights is None or not smoothing):
            terms = _cross_entropy(pred, label, axis, smoothing)
            if weights is not None:
                terms = terms * nd.take(Tensor(weights, pred.dtype), _reshaped(label, terms.shape))
        else:
            terms = self._from_logs(pred, label, axis)
        terms = _reshaped(terms, kept)
        return terms if counts is None else ops.where(_reshaped(counts, kept), terms, 0)

    def _from_logs(self, pred: Tensor, label: Tensor, axis: int) -> Tensor:
        logs = pred if self.from_logits else ops.log_softmax(pred, axis=axis)
        if self.class_weights is not None:
            logs = weighted(_along(self.class_weights, axis, pred), logs)
        if self.sparse_label:
            terms = -nd.pick(logs, label, axis, keepdims=True)
        else:
            terms = -ops.reduce_sum(weighted(label, logs), axes=(axis,), keepdims=True)
        if share := self.label_smoothing:
            return (1 - share) * terms - share * ops.reduce_mean(logs, axes=(axis,), keepdims=True)
        return terms


def _class_weights(given: ArrayLike) -> np.ndarray:
    weights = np.array(given)
    is_vector = weights.ndim == 1 and weights.dtype.kind in "fiub"
    if not is_vector or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"class_weights must list a finite weight of at least 0 for each class, got {given!r}"
        )
    return weights.astype(float)


def _cross_entropy(pred: Tensor, label: Tensor, axis: int, smoothing: float) -> Tensor:
    """The loss of each cell, in one flat vector."""
    if axis != pred.ndim - 1:
        pred = ops.transpose(pred, axes=(*axes_of(axis, pred.ndim, exclude=True), axis))
    rows = _reshaped(pred, (label.size, pred.shape[-1]))
    return ops.cross_entropy(rows, _reshaped(label, (label.size,)), smoothing=smoothing)


class DiceLoss(BuiltInLoss):
    """One minus the overlap of predicted and true masks, averaged over the classes.

    For each example and class it is 1 - (2 * sum(p * y) + smooth) / (sum(p) + sum(y) + smooth),
    so an empty mask that is predicted empty costs 0. Cells whose label is `ignore_index` are left
    out of all three sums.

    `pred` holds scores, with the classes along `axis`: (batch, classes, height, width). Labels are
    class numbers, and p is the softmax of the scores, or for a single channel their sigmoid. With
    `sparse_label=False` the labels are a mask per class, which may overlap, and p is the sigmoid.
    `from_probabilities` takes `pred` as p.

    >>> loss = DiceLoss(from_probabilities=True, smooth=0)
    >>> loss(nd.array([[[1, 1, 1, 0]]]), nd.array([[1, 0, 0, 0]])).tolist()
    [0.5]
    """

    def __init__(
        self,
        axis: int = 1,
        sparse_label: bool = True,
        from_probabilities: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        smooth: float = 1.0,
        ignore_index: int | None = None,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        _require_ints(axis, ignore_index)
        if not smooth >= 0:
            raise ValueError(f"smooth must be at least 0, got {smooth!r}")
        self.axis, self.sparse_label = axis, sparse_label
        self.from_probabilities, self.smooth = from_probabilities, smooth
        self.ignore_index = ignore_index

    def _prepared(self, pred: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        pred = widened(pred)
        lone_mask = self.sparse_label and pred.ndim == 3 and pred.shape[1] > 1
        if pred.ndim < 3 or (lone_mask and np.shape(label) == pred.shape):
            raise ShapeError(
                f"expected scores for each class and cell, as in (batch, classes, height, width), "
                f"got shape {pred.shape}. For a single mask, add its axis: pred.expand_dims(1)"
            )
        if not self.sparse_label:
            return pred, shaped_like(pred, label)
        axis = axis_of(self.axis, pred.ndim)
        label = _class_numbers(pred, label, axis, "DiceLoss").astype(pred.dtype, copy=False)
        return pred, ops.reshape(label, shape=ops.reduced_shape(pred.shape, (axis,), True))

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        axis = axis_of(self.axis, pred.ndim)
        label, counts = _without(label, self.ignore_index, pred)
        exclusive = self.sparse_label and pred.shape[axis] > 1
        truth = _masks(label, axis, pred) if exclusive else binary(label)
        if self.from_probabilities:
            wrong = ops.greater(ops.absolute(pred - 0.5), 0.501)
            pred = ops.refuse(pred, wrong, expected="probabilities, as from_probabilities is set")
        else:
            pred = ops.softmax(pred, axis=axis) if exclusive else ops.sigmoid(pred)
        if counts is not None:
            pred, truth = ops.where(counts, pred, 0), truth * counts
        cells = axes_of((axis, self._batch_axis), pred.ndim, exclude=True)
        shared = ops.reduce_sum(pred * truth, axes=cells, keepdims=True)
        total = ops.reduce_sum(pred + truth, axes=cells, keepdims=True)
        divisor = total + self.smooth
        return (total - 2 * shared) / ops.where(divisor, divisor, 1)


def _masks(label: Tensor, axis: int, pred: Tensor) -> Tensor:
    """A mask for each class, shaped like the scores."""
    classes = pred.shape[axis]
    checked = ops.as_index(label, low=0, high=classes, what=f"with {classes} classes, a label")
    return ops.equal(checked.astype(pred.dtype), _along(np.arange(classes), axis, pred))
