"""Measures of a classifier, of whole examples or of each pixel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.metric.base import EvalMetric, known_as, register
from tinynet.metric.reading import Coding, guesses, read

MOST_CLASSES = 2**24  # counting takes memory for each class up to the highest


class ClassMetric(EvalMetric):
    """Reads labels and predictions as classes, for `_count`."""

    higher_is_better = True

    def __init__(
        self,
        name: str,
        *,
        axis: int | None = None,
        ignore_index: int | None = None,
        threshold: float | None = None,
    ) -> None:
        self.axis, self.ignore_index, self.threshold = axis, ignore_index, threshold
        self._assumed = Coding()  # for the options left out. `fit` takes it from the loss
        super().__init__(name)

    def _add(self, label: np.ndarray, pred: np.ndarray) -> None:
        coding, own = self._assumed, (self.axis, self.ignore_index, self.threshold)
        if own != (None, None, None):
            given = {name: x for name, x in zip(Coding._fields, own) if x is not None}
            coding = coding._replace(**given)  # type: ignore[arg-type]
        truth, pred = read(label, pred, coding)
        if len(truth):
            self._count(truth, pred)
            self.num_inst += len(truth)

    def _count(self, truth: np.ndarray, pred: np.ndarray) -> None:
        raise NotImplementedError


@known_as("acc")
class Accuracy(ClassMetric):
    """The share of predictions that are right. One with a NaN in it is wrong.

    Labels are class numbers, or one-hot. Predictions are class numbers, or scores with the classes
    along `axis` (1 by default). With a `threshold`, each score stands alone, and means class 1 if
    it is higher. Cells labelled `ignore_index` are left out. Every metric of a classifier takes
    these three options, and in `fit` they default to the loss's.

    >>> accuracy = Accuracy()
    >>> accuracy.update(np.array([0, 1]), np.array([[0.9, 0.1], [0.6, 0.4]]))
    >>> accuracy.get()
    ('accuracy', 0.5)
    """

    def __init__(self, axis: int | None = None, name: str = "accuracy", **coding: Any) -> None:
        super().__init__(name, axis=axis, **coding)

    def _count(self, truth: np.ndarray, pred: np.ndarray) -> None:
        self.sum_metric += int(np.count_nonzero(guesses(pred) == truth))


@known_as("top_k_accuracy", "top_k_acc")
class TopKAccuracy(ClassMetric):
    """The share of labels that are among the `top_k` highest scores. See `Accuracy` for options."""

    def __init__(self, top_k: int = 1, name: str | None = None, **coding: Any) -> None:
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise ValueError(f"top_k must be a whole number from 1, got {top_k!r}")
        super().__init__(name or f"top_k_accuracy_{top_k}", **coding)
        self.top_k = top_k

    def _count(self, truth: np.ndarray, pred: np.ndarray) -> None:
        if pred.ndim == 1:
            raise ShapeError(f"{self.name} needs a score for each class, not class numbers")
        own = np.take_along_axis(pred, truth[:, None], 1)
        ahead = (pred > own) | ((pred == own) & (np.arange(pred.shape[1]) < truth[:, None]))
        right = (ahead.sum(1) < self.top_k) & ~np.isnan(pred).any(1)
        self.sum_metric += int(right.sum())


class ClassCounts(ClassMetric):
    """Counts, for each class, the right guesses, all guesses and the labels."""

    def reset(self) -> None:
        super().reset()
        self.counts = np.zeros((3, 2), np.int64)

    def _count(self, truth: np.ndarray, pred: np.ndarray) -> None:
        guess = guesses(pred)
        classes = pred.shape[1] if pred.ndim == 2 else int(max(truth.max(), guess.max())) + 1
        if classes > MOST_CLASSES:
            raise ValueError(f"{self.name} counts up to {MOST_CLASSES} classes, got {classes - 1}")
        if classes > self.counts.shape[1]:
            self.counts = np.pad(self.counts, [(0, 0), (0, classes - self.counts.shape[1])])
        classes = self.counts.shape[1]
        self.counts[0] += np.bincount(truth, guess == truth, classes).astype(np.int64)
        self.counts[1] += np.bincount(guess + 1, minlength=classes + 1)[1:]  # past NO_CLASS
        self.counts[2] += np.bincount(truth, minlength=classes)


class ClassRatio(ClassCounts):
    """A ratio of counts for each class, and their mean."""

    _binary = True  # whether, of two classes, only class 1 counts

    def __init__(
        self,
        name: str | None = None,
        *,
        classes: Sequence[int] | None = None,
        average: str | None = None,
        **coding: Any,
    ) -> None:
        if average not in (None, "micro", "macro"):
            raise ValueError(f"average must be 'micro' or 'macro', got {average!r}")
        super().__init__(name or type(self).__name__.lower(), **coding)
        self.classes, self.average = classes, average

    def _ratio(self, right: Any, guessed: Any, labelled: Any) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def per_class(self) -> np.ndarray:
        """The figure of each class. It is NaN for one that is in no label and no prediction."""
        above, below = self._ratio(*self.counts)
        ratios: np.ndarray = above / np.maximum(below, 1)
        return np.where(self.counts.any(0), ratios, np.nan)

    def _value(self) -> float:
        figures = self.per_class()
        binary = self._binary and len(figures) == 2
        if self.average == ("macro" if binary else "micro"):  # libraries differ on what these mean
            raise ValueError(
                f"{self.name} has no average={self.average!r} for {len(figures)} classes. It pools "
                "all batches, and averages the classes that you name, as in classes=[0, 1]"
            )
        if self.classes is not None:
            figures = figures[[index for index in self.classes if index < len(figures)]]
        elif binary:
            figures = np.nan_to_num(figures[1:])
        seen = figures[~np.isnan(figures)]
        return float(seen.mean()) if len(seen) else math.nan


@register
class Precision(ClassRatio):
    """The share of a class's predictions that are right. See `F1` for the options."""

    def _ratio(self, right: Any, guessed: Any, labelled: Any) -> tuple[np.ndarray, np.ndarray]:
        return right, guessed


@register
class Recall(ClassRatio):
    """The share of a class's examples that are found. See `F1` for the options."""

    def _ratio(self, right: Any, guessed: Any, labelled: Any) -> tuple[np.ndarray, np.ndarray]:
        return right, labelled


@register
class F1(ClassRatio):
    """The harmonic mean of a class's precision and recall.

    Of two classes, it is class 1's. Of more, it is the mean over those that occur among labels or
    predictions. `classes` names others to average. Gluon's `average="micro"`, for two classes, and
    `average="macro"`, for more, say the same. See `Accuracy` for the other options.

    >>> f1 = F1()
    >>> f1.update(np.array([0, 1, 1, 1]), np.array([0, 1, 0, 0]))
    >>> f1.get(), f1.per_class().tolist()
    (('f1', 0.5), [0.5, 0.5])
    """

    def _ratio(self, right: Any, guessed: Any, labelled: Any) -> tuple[np.ndarray, np.ndarray]:
        return 2 * right, guessed + labelled


@known_as("miou")
class IoU(ClassRatio):
    """A class's intersection over union, averaged over all classes that occur, or over `classes`.

    For the foreground alone, pass `classes=[1]`. See `Accuracy` for the other options.
    """

    _binary = False

    def _ratio(self, right: Any, guessed: Any, labelled: Any) -> tuple[np.ndarray, np.ndarray]:
        return right, guessed + labelled - right


@register
class MCC(ClassCounts):
    """Matthews' correlation of predicted and true classes, from -1 to 1. See `Accuracy`."""

    def __init__(self, name: str = "mcc", **coding: Any) -> None:
        super().__init__(name, **coding)

    def _value(self) -> float:
        right, guessed, labelled = self.counts / self.num_inst
        spread = (1 - guessed @ guessed) * (1 - labelled @ labelled)
        return float((right.sum() - guessed @ labelled) / math.sqrt(spread)) if spread > 0 else 0.0
