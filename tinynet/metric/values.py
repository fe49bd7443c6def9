"""Measures of predicted numbers and probabilities. All are worked in float64."""

import math

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.metric.base import Batches, EvalMetric, known_as, listed, register
from tinynet.metric.reading import Coding, read


def _paired(name: str, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
    """Labels in one row and predictions in another."""
    if label.squeeze().shape != pred.squeeze().shape:
        raise ShapeError(
            f"{name} needs a prediction for each label; got labels {label.shape} and predictions "
            f"{pred.shape}"
        )
    return np.array([label.ravel(), pred.ravel()], np.float64)


@register
class MAE(EvalMetric):
    """The mean absolute error."""

    higher_is_better = False
    _power = 1

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name or type(self).__name__.lower())

    def _add(self, label: np.ndarray, pred: np.ndarray) -> None:
        truth, guess = _paired(self.name, label, pred)
        self.sum_metric += float((np.abs(guess - truth) ** self._power).sum())
        self.num_inst += len(truth)


@register
class MSE(MAE):
    """The mean squared error."""

    _power = 2


@register
class RMSE(MSE):
    """The root of the mean squared error."""

    def _value(self) -> float:
        return math.sqrt(super()._value())


@known_as("pearsonr")
class PearsonCorrelation(EvalMetric):
    """The correlation of predictions with labels. It is NaN if either is constant."""

    higher_is_better = True

    def __init__(self, name: str = "pearsonr") -> None:
        super().__init__(name)

    def reset(self) -> None:
        super().reset()
        self._sums, self._products = np.zeros(2), np.zeros((2, 2))

    def _add(self, label: np.ndarray, pred: np.ndarray) -> None:
        rows = _paired(self.name, label, pred)
        if not self.num_inst:
            self._origin = rows[:, :1].copy()  # sums about zero would cancel, far from it
        rows -= self._origin
        self._sums += rows.sum(1)
        self._products += np.einsum("an,bn->ab", rows, rows)
        self.num_inst += rows.shape[1]

    def _value(self) -> float:
        covariance = self._products - np.outer(self._sums, self._sums) / self.num_inst
        spread = covariance[0, 0] * covariance[1, 1]
        return float(covariance[0, 1] / math.sqrt(spread)) if spread > 0 else math.nan


@known_as("ce", "cross-entropy")
class CrossEntropy(EvalMetric):
    """The mean of -log(eps + the label's probability), for probabilities along the last axis."""

    higher_is_better = False
    _coding = Coding(-1)

    def __init__(self, eps: float = 1e-12, name: str = "cross-entropy") -> None:
        super().__init__(name)
        self.eps = eps

    def _add(self, label: np.ndarray, pred: np.ndarray) -> None:
        if not label.size:
            return
        if label.size == pred.size:
            raise ShapeError(
                f"{self.name} needs class numbers and a probability for each class; got labels "
                f"{label.shape} and predictions {pred.shape}"
            )
        truth, chances = read(label, pred, self._coding)
        if ((chances < 0) | (chances > 1.001)).any():
            raise ValueError(f"{self.name} takes probabilities, not scores. Apply softmax first")
        picked = chances[np.arange(len(truth)), truth].astype(np.float64)
        self.sum_metric -= float(np.log(picked + self.eps).sum())
        self.num_inst += len(truth)


@known_as("nll_loss", "nll-loss")
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy` by another name."""

    def __init__(self, eps: float = 1e-12, name: str = "nll-loss") -> None:
        super().__init__(eps, name)


@register
class Perplexity(CrossEntropy):
    """e to the power of the cross-entropy, without the cells labelled `ignore_label`."""

    def __init__(
        self, ignore_label: int | None = None, axis: int = -1, name: str = "perplexity"
    ) -> None:
        super().__init__(name=name)
        self._coding = Coding(axis, ignore_label)

    def _value(self) -> float:
        return math.exp(super()._value())


@register
class Loss(EvalMetric):
    """The mean of losses that you have worked out: `update(None, losses)`."""

    higher_is_better = False

    def __init__(self, name: str = "loss") -> None:
        super().__init__(name)

    def update(self, labels: object, preds: Batches) -> None:
        for losses in listed(preds):
            self.sum_metric += float(losses.sum(dtype=np.float64))
            self.num_inst += losses.size
