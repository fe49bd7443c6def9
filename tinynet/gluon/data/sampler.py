"""Samplers say in which order a dataset's items are visited."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from numbers import Integral
from typing import Any

from tinynet.core import rng
from tinynet.gluon.data.items import Item, by_position


def check_count(name: str, value: object, least: int, below: float = float("inf")) -> None:
    """Refuse anything but an integer in [least, below)."""
    if not isinstance(value, Integral) or not least <= int(value) < below:
        raise ValueError(f"{name} must be an integer in [{least}, {below}), got {value!r}")


class Sampler:
    """Subclass it with `__iter__`, which yields indices, and `__len__`."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise TypeError(f"{type(self).__name__} does not define __len__")


class SequentialSampler(Sampler):
    """`length` indices in order, from `start`."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._indices: range | list[int] = range(start, start + length)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class RandomSampler(Sampler):
    """Every index below `length` once, in a new order each time."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __iter__(self) -> Iterator[int]:
        return iter(rng.generator().permutation(self._length).tolist())

    def __len__(self) -> int:
        return self._length


class FilterSampler(SequentialSampler):
    """The indices of the items for which `fn` is true."""

    def __init__(self, fn: Callable[[Item], object], dataset: Any) -> None:
        items = by_position(dataset)
        self._indices = [index for index in range(len(items)) if fn(items[index])]


class BatchSampler(Sampler):
    """Groups a sampler's indices into lists.

    A short last batch is yielded ("keep"), dropped ("discard") or begins the next epoch
    ("rollover").

    >>> batches = BatchSampler(SequentialSampler(5), 2, "rollover")
    >>> list(batches), list(batches)
    ([[0, 1], [2, 3]], [[4, 0], [1, 2], [3, 4]])
    """

    def __init__(self, sampler: Any, batch_size: int, last_batch: str = "keep") -> None:
        check_count("batch_size", batch_size, 1)
        if last_batch not in ("keep", "discard", "rollover"):
            raise ValueError(f"last_batch is 'keep', 'discard' or 'rollover', got {last_batch!r}")
        self._sampler, self._batch_size, self._last_batch = sampler, batch_size, last_batch
        self._left_over: list[int] = []

    def __iter__(self) -> Iterator[list[int]]:
        order: Iterable[int] = self._sampler
        if self._last_batch == "rollover":  # settled now, so reading ahead cannot change it
            order = [*self._left_over, *order]
            self._left_over = order[len(order) - len(order) % self._batch_size :]
        indices = iter(order)
        while batch := list(islice(indices, self._batch_size)):
            if len(batch) == self._batch_size or self._last_batch == "keep":
                yield batch

    def __len__(self) -> int:
        extra = self._batch_size - 1 if self._last_batch == "keep" else len(self._left_over)
        return (len(self._sampler) + extra) // self._batch_size
