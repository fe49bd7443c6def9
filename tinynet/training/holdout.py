"""Holding part of the data out, for validation."""

import warnings
import zlib
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from tinynet.core import rng
from tinynet.gluon import Block
from tinynet.gluon.data import DataLoader, Dataset, SimpleDataset
from tinynet.gluon.data.dataset import labels_of, read_items
from tinynet.metric.base import as_array
from tinynet.training.batches import Data, as_dataset, loader_like, shuffles, visits_all


def split(data: Data, share: float) -> tuple[Dataset, Dataset]:
    """Two datasets: one to train on, and `share` of each class of `data`, held out.

    `data` is a Dataset or arrays `(x, y)`. The choice depends on the labels alone, and not on the
    seed, so it is the same in every run and on every rank. No class is held out whole.

    >>> train, held_out = split((np.arange(20), [0] * 15 + [1] * 5), 0.2)
    >>> len(train), [int(label) for _, label in held_out]
    (16, [0, 0, 0, 1])
    """
    dataset = _dataset(as_dataset(data))
    return _parts(dataset, _held_out(dataset, share))


def split_for_fit(net: Block, data: Data, share: float) -> tuple[Data, Data, int]:
    """`split`, of a DataLoader too, with a checksum of the choice."""
    loader = data if isinstance(data, DataLoader) else None
    dataset = _dataset(as_dataset(data, net) if loader is None else loader._dataset, loader)
    held = _held_out(dataset, share)
    (train, validation), checksum = _parts(dataset, held), zlib.crc32(held.tobytes())
    if _is_random(validation):
        warnings.warn(
            "the data has random transforms, so the held-out part is augmented too. To validate "
            "on plain pictures, call tinynet.split first, and give each part its own transforms",
            stacklevel=3,
        )
    if loader is None:
        return train, validation, checksum
    if not visits_all(loader):
        raise TypeError(
            "a DataLoader with a sampler of your own cannot be split. Call tinynet.split on its "
            "dataset, and pass the second part as validation"
        )
    size, last = loader._batch_sampler._batch_size, loader._batch_sampler._last_batch
    return (
        loader_like(loader, train, batch_size=size, shuffle=shuffles(loader), last_batch=last),
        loader_like(loader, validation, batch_size=size),
        checksum,
    )


def _dataset(data: Any, loader: DataLoader | None = None) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if loader is None:
        raise TypeError(
            "only arrays (x, y) or a Dataset can be split, not ready-made batches. "
            "Split the examples before they are batched"
        )
    return SimpleDataset(data)  # a loader takes any sequence of items


def _parts(dataset: Dataset, held: np.ndarray) -> tuple[Dataset, Dataset]:
    return dataset.sample(np.flatnonzero(~held)), dataset.sample(np.flatnonzero(held))


def _held_out(dataset: Dataset, share: float) -> np.ndarray:
    """A mask: examples at even steps, after shuffling them and sorting them by label."""
    if not isinstance(share, Real) or not 0 < share < 1:
        raise ValueError(
            f"the share to hold out must lie between 0 and 1, such as 0.2, got {share!r}"
        )
    count = len(dataset)
    labels = _strata(dataset) if count else np.zeros(0)
    order = np.random.RandomState(0).permutation(count)  # NumPy never changes this stream
    order = order[np.argsort(labels[order], kind="stable")]
    above, below = Fraction(float(share)).limit_denominator(10**6).as_integer_ratio()
    held = np.zeros(count, bool)
    held[order] = np.diff((2 * above * np.arange(count + 1) + below) // (2 * below))
    _, firsts, kinds = np.unique(labels, return_index=True, return_inverse=True)
    if 2 * len(firsts) <= count:  # they are classes, and not measurements
        held[firsts[np.bincount(kinds, ~held) == 0]] = False
    if held.all() or not held.any():
        raise ValueError(f"{count} examples are too few to hold out a share of {share}")
    return held


def _strata(dataset: Dataset) -> np.ndarray:
    """A number for each example: its label, or 0 where labels are images or the like."""
    with rng.using(np.random.default_rng(0)):  # reading must not change the training's draws
        first = dataset[0]
        if not isinstance(first, tuple | list) or as_array(first[-1]).squeeze().ndim > 1:
            return np.zeros(len(dataset))
        labels = labels_of(dataset)
        if labels is None:
            found = [as_array(item[-1]) for item in read_items(dataset, range(len(dataset)))]
            if len({label.shape for label in found}) > 1:
                return np.zeros(len(dataset))
            labels = np.array(found)
    rows = as_array(labels).reshape(len(dataset), -1)
    return rows[:, 0] if rows.shape[1] == 1 else rows.argmax(1)  # one-hot


def _is_random(dataset: Dataset) -> bool:
    source = np.random.default_rng(0)
    before = source.bit_generator.state
    with rng.using(source):
        dataset[0]
    return source.bit_generator.state != before
