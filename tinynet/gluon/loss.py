"""Losses. Each returns one value per example: `loss(pred, label, sample_weight=None)`."""

import math
from typing import Any

from tinynet import nd
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import float_dtype
from tinynet.gluon.block import HybridBlock
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import axes_of, axis_of, reshape_labels


class Loss(HybridBlock):
    """Subclass this and write `hybrid_forward`, as for any block."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **block: Any) -> None:
        super().__init__(**block)
        self._weight, self._batch_axis = weight, batch_axis


class BuiltInLoss(Loss):
    """Weighs the result of `terms`, and averages it over all axes but the batch's."""

    _reduce = ops.reduce_mean

    def __new__(cls, *args: Any, **options: Any) -> Any:
        if len(args) > 1 and all(isinstance(x, Tensor) for x in args):
            raise TypeError(f"make the loss first: loss = {cls.__name__}(); loss(pred, label)")
        return super().__new__(cls)

    def forward(self, pred: Tensor, label: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        return self._per_example(self._terms(*self._prepared(pred, label)), sample_weight)

    def _prepared(self, pred: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        pred = as_tensor(pred)
        dtype = float_dtype(pred._data)
        label = reshape_labels(as_tensor(label, dtype), pred.shape)
        return pred.astype(dtype, copy=False), label.astype(dtype, copy=False)

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        raise NotImplementedError

    def _per_example(self, terms: Tensor, sample_weight: Any) -> Tensor:
        if sample_weight is not None:
            terms = terms * self._aligned(as_tensor(sample_weight, terms.dtype), terms)
        if self._weight not in (None, 1):
            terms = terms * self._weight
        others = axes_of(self._batch_axis, terms.ndim, exclude=True)
        return self._reduce(terms, axes=others, keepdims=False) if others else terms

    def _aligned(self, weight: Tensor, terms: Tensor) -> Tensor:
        """A vector holds a weight per example. Anything else must broadcast without growing."""
        shape = (1,) * (terms.ndim - weight.ndim) + weight.shape
        if weight.ndim == 1:
            others = axes_of(self._batch_axis, terms.ndim, exclude=True)
            shape = ops.reduced_shape(weight.shape * terms.ndim, others, True)
        if weight.size == terms.size and weight.ndim > terms.ndim:
            shape = terms.shape
        if len(shape) > terms.ndim or any(n not in (1, m) for n, m in zip(shape, terms.shape)):
            raise ShapeError(
                f"sample_weight of shape {weight.shape} does not fit losses of shape {terms.shape}"
            )
        return ops.reshape(weight, shape=shape).astype(terms.dtype, copy=False)


class L2Loss(BuiltInLoss):
    """Half the squared error."""

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        return 0.5 * (pred - label).square()


class L1Loss(BuiltInLoss):
    """The absolute error."""

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        return (pred - label).abs()


class HuberLoss(BuiltInLoss):
    """Quadratic for errors up to `rho`, and linear beyond."""

    def __init__(self, rho: float = 1, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not rho > 0:
            raise ValueError(f"rho must be above 0, got {rho!r}")
        self.rho = rho

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        error = pred - label
        far = error.abs() > self.rho
        return nd.where(far, error.abs() - self.rho / 2, error.square() * (0.5 / self.rho))


def _signed(label: Tensor) -> Tensor:
    return ops.refuse(label, label == 0, expected="labels of -1 and 1 (2 * y - 1, for 0 and 1)")


def _binary(label: Tensor) -> Tensor:
    """There is some slack, as resizing a mask can overshoot."""
    return ops.refuse(label, (label - 0.5).abs() > 0.7, expected="labels from 0 to 1")


class HingeLoss(BuiltInLoss):
    """max(0, margin - pred * label), for labels of -1 and 1."""

    def __init__(self, margin: float = 1, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.margin = margin

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        return (self.margin - pred * _signed(label)).relu()


class SquaredHingeLoss(HingeLoss):
    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        return super()._terms(pred, label).square()


def _weighted(share: Any, cost: Tensor) -> Tensor:
    """share * cost, where a share of zero cancels even an infinite cost."""
    return share * nd.where((share == 0) * (cost.abs() == math.inf), 0, cost)


def _binary_cross_entropy(logit: Tensor, label: Tensor, positive: Tensor) -> Tensor:
    """positive * softplus(-logit) + (1 - label) * softplus(logit), with one softplus for both."""
    below = logit < 0
    size, wrong_side = nd.where(below, -logit, logit), nd.where(below, positive, 1 - label)
    return _weighted(wrong_side, size) + (positive + (1 - label)) * ops.softplus(-size)


class SigmoidBinaryCrossEntropyLoss(BuiltInLoss):
    """For labels from 0 to 1, and logits or (`from_sigmoid`) probabilities.

    A fourth argument, `pos_weight`, multiplies the cost of the positive labels.
    """

    def __init__(self, from_sigmoid: bool = False, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.from_sigmoid = from_sigmoid

    def forward(
        self, pred: Tensor, label: Tensor, sample_weight: Any = None, pos_weight: Any = None
    ) -> Tensor:
        pred, label = self._prepared(pred, label)
        label = _binary(label)
        positive = label if pos_weight is None else reshape_labels(label * pos_weight, label.shape)
        if self.from_sigmoid:
            terms = -(positive * (pred + 1e-12).log() + (1 - label) * (1 - pred + 1e-12).log())
        else:
            terms = _binary_cross_entropy(pred, label, positive)
        return self._per_example(terms, sample_weight)


class LogisticLoss(BuiltInLoss):
    """log(1 + exp(-pred * label)), for "signed" labels (-1, 1) or "binary" ones (0, 1)."""

    def __init__(
        self, weight: Any = None, batch_axis: int = 0, label_format: str = "signed", **block: Any
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        if label_format not in ("signed", "binary"):
            raise ValueError(f"label_format must be 'signed' or 'binary', got {label_format!r}")
        self.label_format = label_format

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        label = (_signed(label) + 1) / 2 if self.label_format == "signed" else _binary(label)
        return _binary_cross_entropy(pred, label, label)


class KLDivLoss(BuiltInLoss):
    """The divergence of the labels from log-probabilities, or from scores if not `from_logits`."""

    _reduce = ops.reduce_sum

    def __init__(
        self, from_logits: bool = True, axis: int = -1, *args: Any, **options: Any
    ) -> None:
        super().__init__(*args, **options)
        self.from_logits, self.axis = from_logits, axis

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        logs = pred if self.from_logits else pred.log_softmax(self.axis)
        return _weighted(label, (label + 1e-12).log() - logs)


class SoftmaxCrossEntropyLoss(BuiltInLoss):
    """-log softmax(pred)[label], with the classes along `axis`.

    Labels are class numbers, or with `sparse_label=False` a distribution over the classes.
    `from_logits` says that `pred` has had log_softmax already. `label_smoothing` spreads that
    share of each label evenly over all the classes.

    >>> SoftmaxCrossEntropyLoss()(nd.array([[1000, 0]]), nd.array([1])).tolist()
    [1000.0]
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        label_smoothing: float = 0.0,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        if not 0 <= label_smoothing < 1:
            raise ValueError(
                f"label_smoothing must be at least 0 and below 1, got {label_smoothing}"
            )
        self.axis, self.sparse_label, self.from_logits = axis, sparse_label, from_logits
        self.label_smoothing = float(label_smoothing)

    def _prepared(self, pred: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        pred, label = as_tensor(pred), as_tensor(label)
        if pred.ndim < 2 or pred.shape[axis_of(self.axis, pred.ndim)] < 2:
            raise ShapeError(
                f"expected a batch with scores for at least 2 classes on axis {self.axis}, got "
                f"shape {pred.shape}. Flatten it first, or for a single score use "
                "SigmoidBinaryCrossEntropyLoss"
            )
        if not self.sparse_label:
            return super()._prepared(pred, label)
        if label.shape == pred.shape:
            raise ShapeError(
                f"expected a class number per example, but labels of shape {label.shape} look "
                "one-hot. Pass sparse_label=False, or use label.argmax(axis=1)"
            )
        shape = ops.reduced_shape(pred.shape, axes_of(self.axis, pred.ndim), False)
        if shape != label.shape == ops.reduced_shape(pred.shape, (1,), False):
            raise ShapeError(
                f"labels of shape {label.shape} fit scores {pred.shape} with classes on axis 1. "
                "Use SoftmaxCrossEntropyLoss(axis=1)"
            )
        return pred, reshape_labels(label, shape)

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        axis, smoothing = axis_of(self.axis, pred.ndim), self.label_smoothing
        classes, kept = pred.shape[axis], ops.reduced_shape(pred.shape, (axis,), True)
        if self.sparse_label and not self.from_logits:
            order = [*axes_of(axis, pred.ndim, exclude=True), axis]
            rows = pred if axis == pred.ndim - 1 else pred.transpose(order)
            rows, label = rows.reshape(label.size, classes), label.reshape(-1)
            return ops.reshape(ops.cross_entropy(rows, label, smoothing=smoothing), shape=kept)
        logs = pred if self.from_logits else pred.log_softmax(axis)
        if self.sparse_label:
            terms = -logs.pick(label, axis, keepdims=True)
        else:
            terms = -_weighted(label, logs).sum(axis, keepdims=True)
        if smoothing:
            terms = (1 - smoothing) * terms - smoothing * logs.mean(axis, keepdims=True)
        return terms


SoftmaxCELoss = SoftmaxCrossEntropyLoss
SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
