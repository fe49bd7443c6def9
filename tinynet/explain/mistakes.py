"""Where a classifier goes wrong: which classes it confuses, and on which pictures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinynet.core.errors import ShapeError
from tinynet.explain.canvas import Figure, bare, class_names, new_figure, show
from tinynet.gluon import Block
from tinynet.gluon.data import DataLoader, Dataset
from tinynet.gluon.data.dataset import by_position, labels_of, read_items
from tinynet.gluon.data.sampler import check_count
from tinynet.metric.base import as_array
from tinynet.metric.reading import Coding, guesses, read
from tinynet.training import inference
from tinynet.training.batches import Data, as_dataset, is_array, renumbering, visits_all

MOST_NUMBERED, MOST_NAMED, MOST_CLASSES = 30, 100, 4096  # in a confusion matrix
MOST_SHOWN = 64
ORDER = "the net, or its scores, comes first, and then the data or its labels"


class Verdicts:
    """The label and the scores of each example, or of each pixel, with the classes' names."""

    def __init__(
        self, net: Block | ArrayLike, data: Any, names: Sequence[str], threshold: float | None
    ) -> None:
        if isinstance(data, Block) or not (callable(net) or is_array(net)):
            raise TypeError(ORDER)
        flat = isinstance(data, list) and all(map(np.isscalar, data))
        self.data = None if flat or is_array(data) else _dataset(data)
        labels = as_array(by_position(data)) if self.data is None else _labels(self.data)
        known = list(names) or (inference.TRAINED_ON.get(net) if callable(net) else None)
        if callable(net):
            if self.data is None:
                raise TypeError("a net needs data with labels, as in (x, y), but got one array")
            net = inference.predict(net, self.data)
        scores, own = as_array(net), getattr(self.data, "synsets", None)
        if len(scores) != len(labels):
            raise ShapeError(f"there are {len(labels)} labels, but {len(scores)} predictions")
        if scores.size < labels.size:
            raise TypeError(ORDER)
        if scores.size == labels.size and scores.ndim < 2 and threshold is None:
            raise TypeError(f"{ORDER}. Pass a score for each class, or give lone ones a threshold")
        if own and not known:
            inference.require_every_class(own, scores.shape, labels.shape)
        elif own and known and set(own) & set(known):  # or else they are just other words
            numbers = renumbering(self.data, known)
            labels = labels if numbers is None else numbers[labels.astype(int)]
        coding = Coding(threshold=threshold, ignore_unknown=labels.ndim > 2)
        self.truth, self.scores = read(labels, scores, coding)
        self.outputs, self.guess = scores, guesses(self.scores)
        if (self.guess < 0).any():
            raise ValueError(f"{(self.guess < 0).sum()} of the predictions hold a NaN")
        highest = max(self.truth.max(initial=1), self.guess.max(initial=1))
        count = self.scores.shape[1] if self.scores.ndim == 2 else highest + 1
        if count > MOST_CLASSES:
            raise ValueError(f"only {MOST_CLASSES} classes can be drawn, not {count}")
        self.names = class_names(known or own or (), count)


def _dataset(data: Data) -> Dataset:
    found = data._dataset if isinstance(data, DataLoader) else as_dataset(data)
    if not isinstance(found, Dataset):
        raise TypeError("expected a Dataset or arrays (x, y), not ready-made batches")
    if isinstance(data, DataLoader) and not visits_all(data):
        raise TypeError("this DataLoader has a sampler of its own. Pass the dataset itself")
    return found


def _labels(dataset: Dataset) -> np.ndarray:
    labels = labels_of(dataset)
    if labels is None:
        labels = np.array([as_array(item[-1]) for item in read_items(dataset, range(len(dataset)))])
    return as_array(labels)


def confusion_matrix(
    net: Block | ArrayLike, data: Any, names: Sequence[str] = (), *, threshold: float | None = None
) -> Figure:
    """How often each true class (a row) was taken for each class (a column).

    `data` is a Dataset or arrays `(x, y)`. In place of the net you may pass its scores, and then
    in place of the data its labels. `names` default to those that the net was fitted on, or to
    the dataset's. A lone score needs a `threshold`. With masks as labels, each pixel counts,
    unless its label is no class. The figure's `counts` is the matrix, as an array.
    """
    found = Verdicts(net, data, names, threshold)
    size = len(found.names)
    counts = np.bincount(found.truth * size + found.guess, minlength=size**2).reshape(size, size)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    cell = max(0.4, 0.1 * len(str(counts.max()))) if size <= MOST_NUMBERED else 0.14
    side = 2.2 + cell * min(size, MOST_NAMED)
    figure = new_figure(side, side)
    axes = figure.subplots()
    axes.imshow(shares, "Blues", vmin=0, vmax=1)
    if size <= MOST_NAMED:
        words = {"fontsize": 8, "parse_math": False}
        axes.set_xticks(range(size), found.names, rotation=90, **words)
        axes.set_yticks(range(size), found.names, **words)
    for row, column in np.argwhere(counts) if size <= MOST_NUMBERED else ():
        ink = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=8)
    axes.set(xlabel="predicted", ylabel="true")
    axes.set_title(f"{counts.trace():,} of {counts.sum():,} right", fontsize=10)
    figure.counts = counts
    return figure


def worst_mistakes(
    net: Block | ArrayLike,
    data: Data,
    names: Sequence[str] = (),
    most: int = 12,
    *,
    threshold: float | None = None,
) -> Figure:
    """The `most` wrongly classed pictures on which the net was surest, the surest first.

    The arguments are those of `confusion_matrix`. Pass the net's scores and the pictures before
    their transforms to see them in their true colours. The figure's `indices` are their positions.
    """
    check_count("most", most, 1, MOST_SHOWN + 1)
    found = Verdicts(net, data, names, threshold)
    if found.data is None or len(found.truth) != len(found.data):
        raise ShapeError("worst_mistakes needs pictures, each with one class, as in (x, y)")
    if found.scores.ndim == 2:
        own = found.scores[np.arange(len(found.truth)), found.truth]
        margins = found.scores.max(1) - own.astype(float)
    elif threshold is not None:
        margins = np.abs(found.outputs.reshape(-1) - threshold)
    else:
        raise ShapeError("worst_mistakes needs scores, to tell how sure the net was")
    wrong = np.flatnonzero(found.guess != found.truth)
    worst = wrong[np.argsort(-margins[wrong], kind="stable")][:most].tolist()
    across, down = min(max(len(worst), 2), 6), max(math.ceil(len(worst) / 6), 1)
    figure = new_figure(1.5 * across, 1.8 * down + 0.3)
    figure.suptitle(f"{len(wrong):,} of {len(found.truth):,} wrong", fontsize=10)
    for place, index in enumerate(worst, 1):
        true, guessed = (found.names[classes[index]] for classes in (found.truth, found.guess))
        axes = bare(figure.add_subplot(down, across, place), f"{true}\ntaken for {guessed}")
        show(axes, _channels_first(as_array(found.data[index][0])))
    figure.indices = worst
    return figure


def _channels_first(picture: np.ndarray) -> np.ndarray:
    """Files give (height, width, channels), and nets take (channels, height, width)."""
    if picture.ndim not in (2, 3):
        raise ShapeError(f"worst_mistakes draws pictures, but an input has shape {picture.shape}")
    if picture.ndim == 2:
        return picture[None]
    last = picture.shape[2] in (1, 3) and picture.shape[0] not in (1, 3)
    return picture.transpose(2, 0, 1) if last else picture
