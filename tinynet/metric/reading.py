"""From labels and predictions in their many codings to a class number for each cell."""

from typing import NamedTuple

import numpy as np

from tinynet.core.errors import ShapeError

NO_CLASS = -1  # the guess where a prediction holds a NaN
FEW_CLASSES, MANY_CELLS = 8, 2048  # here NumPy's argmax costs more than a pass for each class


class Coding(NamedTuple):
    """How to read labels and predictions."""

    axis: int = 1  # of the classes
    ignore_index: int | None = None
    threshold: float | None = None  # above which a lone score means class 1
    one_hot: bool = False  # whether labels are known to have a share for each class
    ignore_unknown: bool = False  # whether to leave out every label that is no class


def read(label: np.ndarray, pred: np.ndarray, coding: Coding) -> tuple[np.ndarray, np.ndarray]:
    """The kept cells' classes, (n,), and their predictions: scores (n, classes) or classes (n,)."""
    if not label.size and not pred.size:
        return np.zeros(0, np.intp), np.zeros(0)
    shapes = label.shape, pred.shape
    axis = coding.axis if -pred.ndim <= coding.axis < pred.ndim else None
    if pred.size < label.size:
        raise _misfit("update takes the labels first, and a prediction for each", *shapes)
    lone = coding.threshold is not None
    if axis is not None and (coding.one_hot or (not lone and _is_one_hot(label, pred, axis))):
        label = label.reshape(pred.shape).argmax(axis)
    if axis is not None and pred.size > label.size:
        pred = pred if axis in (-1, pred.ndim - 1) else np.moveaxis(pred, axis, -1)
        if not _same_cells(label.shape, pred.shape[:-1]):
            raise _misfit(f"expected a label for each row of scores along axis {axis}", *shapes)
        pred = pred.reshape(-1, pred.shape[-1])
    elif not _same_cells(label.shape, pred.shape):
        raise _misfit("expected a prediction for each label", *shapes)
    else:
        pred = pred.reshape(-1)
    label = label.reshape(-1)
    if coding.ignore_index is not None:
        label, pred = _only(label != coding.ignore_index, label, pred)
    if pred.ndim == 1 and coding.threshold is not None:
        label, pred = label > 0.5, np.heaviside(pred - coding.threshold, 0)  # which keeps NaN
    if pred.ndim == 1 and _has_fractions(pred):
        raise _misfit(
            "predictions are class numbers, or a score per class for labels that are class numbers "
            "or one-hot. For a lone score, give a threshold: 0, or 0.5 after a sigmoid",
            *shapes,
        )
    if _has_fractions(label):
        raise _misfit("labels are class numbers, but these have fractions", *shapes)
    classes = pred.shape[1] if pred.ndim == 2 else np.inf
    if label.size and not (label.min() >= 0 and label.max() < classes):
        known = (label >= 0) & (label < classes)
        if not coding.ignore_unknown:
            odd = label[~known][0]
            raise ValueError(
                f"the label {odd} is none of the classes, for predictions {shapes[1]}. "
                f"To leave it out, give the metric ignore_index={odd:g}"
            )
        label, pred = _only(known, label, pred)
    return label.astype(np.intp, copy=False), pred


def guesses(pred: np.ndarray) -> np.ndarray:
    """The class of each prediction that `read` gave. Among equal scores the first wins."""
    if pred.ndim == 1:
        return np.where(pred >= 0, pred, NO_CLASS).astype(np.intp)
    if pred.shape[1] <= FEW_CLASSES and len(pred) >= MANY_CELLS:
        guess, best = np.zeros(len(pred), np.int8), pred[:, 0].copy()
        for index, scores in enumerate(pred.T[1:], 1):
            np.maximum(guess, (scores > best) * np.int8(index), out=guess)
            np.maximum(best, scores, out=best)
        guess[np.isnan(best)] = NO_CLASS
        return guess.astype(np.intp)
    winners = pred.argmax(1)
    if pred.size and np.isnan(pred.max()):
        winners[np.isnan(pred).any(1)] = NO_CLASS
    return winners


def _only(kept: np.ndarray, label: np.ndarray, pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (label, pred) if kept.all() else (label[kept], pred.compress(kept, 0))


def _is_one_hot(label: np.ndarray, pred: np.ndarray, axis: int) -> bool:
    """Smoothed and mixed labels count too."""
    if label.shape != pred.shape or pred.ndim < 2 or pred.shape[axis] < 2:
        return False
    return bool(label.min() >= 0 and np.allclose(label.sum(axis), 1, atol=1e-2))


def _same_cells(labels: tuple[int, ...], cells: tuple[int, ...]) -> bool:
    """Whether the shapes differ only in axes of size 1, or in that one side is flattened."""
    if labels == cells:
        return True
    short, long = sorted(([n for n in shape if n != 1] for shape in (labels, cells)), key=len)
    kept = max(len(short) - 1, 0)
    return short[:kept] == long[:kept] and np.prod(short) == np.prod(long)


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((values > np.floor(values)).any())


def _misfit(problem: str, labels: tuple[int, ...], predictions: tuple[int, ...]) -> ShapeError:
    return ShapeError(f"{problem}; got labels {labels} and predictions {predictions}")
