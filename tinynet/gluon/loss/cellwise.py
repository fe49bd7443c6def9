"""Losses that compare each cell of the prediction with its own label."""

import math
from types import ModuleType
from typing import Any

from tinynet.core import ops
from tinynet.gluon.loss.base import BuiltInLoss, binary, signed, weighted
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import axis_of, reshape_labels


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

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **block: Any
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        if not rho > 0:
            raise ValueError(f"rho must be above 0, got {rho!r}")
        self.rho = rho

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        error = pred - label
        far = ops.greater(error.abs(), self.rho)
        return ops.where(far, error.abs() - self.rho / 2, error.square() * (0.5 / self.rho))


class HingeLoss(BuiltInLoss):
    """max(0, margin - pred * label), for labels of -1 and 1. A label of 0 is refused."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **block: Any
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self.margin = margin

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        return (self.margin - pred * signed(label)).relu()


class SquaredHingeLoss(HingeLoss):
    """The square of HingeLoss."""

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        return super()._terms(pred, label).square()


def _binary_cross_entropy(logit: Tensor, label: Tensor, positive: Tensor) -> Tensor:
    """positive * softplus(-logit) + (1 - label) * softplus(logit), with one softplus for both."""
    below = ops.less(logit, 0)
    size, wrong_side = ops.where(below, -logit, logit), ops.where(below, positive, 1 - label)
    return weighted(wrong_side, size) + (positive + (1 - label)) * ops.softplus(-size)


class SigmoidBinaryCrossEntropyLoss(BuiltInLoss):
    """For labels from 0 to 1, and logits or (`from_sigmoid`) probabilities.

    A label more than 0.2 outside that range is refused. A fourth argument, `pos_weight`,
    multiplies the cost of the positive labels.
    """

    def __init__(
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self.from_sigmoid = from_sigmoid

    def hybrid_forward(
        self,
        F: ModuleType,
        pred: Tensor,
        label: Tensor,
        sample_weight: Tensor | None = None,
        pos_weight: Tensor | float | None = None,
    ) -> Tensor:
        pred, label = self._prepared(pred, label)
        label = binary(label)
        positive = label if pos_weight is None else reshape_labels(label * pos_weight, label.shape)
        if self.from_sigmoid:
            terms = -(positive * (pred + 1e-12).log() + (1 - label) * (1 - pred + 1e-12).log())
        else:
            terms = _binary_cross_entropy(pred, label, positive)
        return self._per_example(terms, sample_weight)


class LogisticLoss(BuiltInLoss):
    """log(1 + exp(-pred * label)), for "signed" labels (-1, 1) or "binary" ones (0, 1)."""

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        if label_format not in ("signed", "binary"):
            raise ValueError(f"label_format must be 'signed' or 'binary', got {label_format!r}")
        self.label_format = label_format

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        label = (signed(label) + 1) / 2 if self.label_format == "signed" else binary(label)
        return _binary_cross_entropy(pred, label, label)


class KLDivLoss(BuiltInLoss):
    """The divergence of the labels from log-probabilities, or from scores if not `from_logits`."""

    _reduce = ops.reduce_sum

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self.from_logits, self.axis = from_logits, axis

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        logs = (
            pred if self.from_logits else ops.log_softmax(pred, axis=axis_of(self.axis, pred.ndim))
        )
        return weighted(label, (label + 1e-12).log() - logs)


class PoissonNLLLoss(BuiltInLoss):
    """rate - count * log(rate), for counts. `pred` is log(rate), or if not `from_logits` the rate.

    `compute_full` adds Stirling's approximation of log(count!). As in MXNet, and unlike the other
    losses, the result is **one mean over the whole batch**. `per_example=True` gives a value per
    example, which `fit` needs.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        per_example: bool = False,
        **block: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self.takes_logs, self.compute_full, self.per_example = (
            from_logits,
            compute_full,
            per_example,
        )

    def hybrid_forward(
        self,
        F: ModuleType,
        pred: Tensor,
        label: Tensor,
        sample_weight: Tensor | None = None,
        epsilon: float = 1e-8,
    ) -> Tensor:
        pred, count = self._prepared(pred, label)
        count = ops.refuse(count, ops.less(count, 0), expected="counts of at least 0")
        rate, log = (ops.exp(pred), pred) if self.takes_logs else (pred, ops.log(pred + epsilon))
        terms = rate - weighted(count, log)
        if self.compute_full:
            n = ops.maximum(count, 1)  # log(0!) and log(1!) are 0
            stirling = n * ops.log(n) - n + 0.5 * ops.log(2 * math.pi * n)
            terms = terms + ops.where(ops.greater(count, 1), stirling, 0)
        losses = self._per_example(terms, sample_weight)
        return losses if self.per_example else ops.reduce_mean(losses, axes=(0,), keepdims=False)
