"""Running measures of a classifier."""

from typing import Any

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.tape import Mode


class Accuracy:
    """The share of predictions that equal their labels. Scores count by their largest entry.

    A prediction with a NaN in it is wrong.

    >>> accuracy = Accuracy()
    >>> accuracy.update(np.array([0, 1]), np.array([[0.9, 0.1], [0.6, 0.4]]))
    >>> accuracy.get()
    ('accuracy', 0.5)
    """

    def __init__(self, axis: int = 1, name: str = "accuracy") -> None:
        self.axis, self.name = axis, name
        self.reset()

    def reset(self) -> None:
        self.sum_metric = self.num_inst = 0

    def update(self, labels: Any, preds: Any) -> None:
        """Count one batch, or a list of batches."""
        several = isinstance(preds, list | tuple) and all(getattr(p, "ndim", 0) for p in preds)
        for label, pred in zip(labels, preds, strict=True) if several else [(labels, preds)]:
            with Mode(recording=False):
                truth, scores = np.asarray(label), np.asarray(pred)
            if scores.size < truth.size:
                raise ShapeError(
                    f"update takes the labels first, and a prediction for each; got labels "
                    f"{truth.shape} and predictions {scores.shape}"
                )
            guess = scores if scores.size == truth.size else scores.argmax(self.axis)
            if guess is not scores and (unknown := np.isnan(scores)).any():  # argmax picks a NaN
                guess = np.where(unknown.any(self.axis), np.nan, guess)
            if guess.size != truth.size or (guess is scores and (guess % 1 > 0).any()):
                raise ShapeError(
                    "accuracy needs a class number per example, and as predictions class numbers "
                    f"or a score per class; got labels {truth.shape} and predictions {scores.shape}"
                )
            self.sum_metric += int((guess.ravel() == truth.ravel()).sum())
            self.num_inst += truth.size

    def get(self) -> tuple[str, float]:
        return self.name, self.sum_metric / self.num_inst if self.num_inst else float("nan")
