"""Datasets: anything with a length whose items can be read by index."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tinynet.gluon.data.batchify import values
from tinynet.gluon.data.sampler import FilterSampler, check_count
from tinynet.tensor import Tensor

# Takes indices and gives what stacking those items would: a new array, or a tuple of them.
BatchReader = Callable[[np.ndarray], Any]
GROUP_VALUES = 2**18  # enough to hide the cost of a NumPy call; a photo goes alone


def as_indices(indices: Iterable[Any]) -> np.ndarray:
    """Positions as one array. Gluon keeps them in floats, and in tensors of one element."""
    items = list(indices)
    array = np.asarray(items)
    if array.dtype == bool or (items and getattr(items[0], "_is_mask", False)):
        raise TypeError("expected the positions of items, got a mask. Use np.flatnonzero(mask)")
    if array.size != len(items) or (array.dtype.kind == "f" and (array % 1).any()):
        raise ValueError(f"expected one whole number for each item, got {array}")
    return array.astype(np.intp, copy=False).reshape(-1)


def batch_reader(dataset: Any) -> BatchReader | None:
    """How to read many items at once, or None if they must be read one by one."""
    # A subclass with a __getitem__ of its own must have it called.
    owner = next((kind for kind in type(dataset).__mro__ if "__getitem__" in vars(kind)), object)
    return dataset._batch_reader() if "_batch_reader" in vars(owner) else None


def read_items(dataset: Any, indices: Iterable[int]) -> Iterator[Any]:
    """The items at `indices`. Built-in transforms take several small images at once."""
    if isinstance(dataset, _Subset):
        return read_items(dataset._source, dataset._indices[as_indices(indices)].tolist())
    if isinstance(dataset, _Transformed) and dataset._built_in is not None:
        return dataset._in_groups(read_items(dataset._source, indices))
    return (dataset[index] for index in indices)


class Dataset:
    """Subclass it with `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """A dataset of `fn(*item)`: computed at each reading, or once and now if not `lazy`."""
        return _Transformed(self, fn, first_only=False).computed(lazy)

    def transform_first(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """As `transform`, on each item's first field only, so that labels stay as they are."""
        return _Transformed(self, fn, first_only=True).computed(lazy)

    def sample(self, sampler: Iterable[int]) -> Dataset:
        """The items at the indices that `sampler` gives."""
        return _Subset(self, sampler)

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """The items for which `fn(item)` is true."""
        return self.sample(FilterSampler(fn, self))

    def take(self, count: int | None) -> Dataset:
        """The first `count` items."""
        return self.sample(range(len(self))[:count])

    def shard(self, num_shards: int, index: int) -> Dataset:
        """One of `num_shards` runs of items, whose lengths differ by one at most."""
        check_count("index", index, 0, num_shards)
        return self.sample(np.array_split(np.arange(len(self)), num_shards)[index])


class SimpleDataset(Dataset):
    """The items of a list or an array."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class ArrayDataset(Dataset):
    """Item i is the tuple of row i of each array, list or dataset given.

    >>> ArrayDataset(np.eye(2), [7, 8])[1]
    (array([0., 1.]), 8)
    """

    def __init__(self, *args: Any) -> None:
        lengths = [len(column) for column in args]
        if len(set(lengths)) != 1:
            raise ValueError(f"ArrayDataset needs arrays of one length, got lengths {lengths}")
        # An element of a tensor has shape (1,), but vector labels should batch to (n,).
        self._data = [c.asnumpy() if isinstance(c, Tensor) and c.ndim == 1 else c for c in args]

    def _columns(self) -> list[Any]:
        return self._data

    def __getitem__(self, idx: Any) -> Any:
        return _item([column[idx] for column in self._columns()])

    def __len__(self) -> int:
        return len(self._columns()[0])

    def _batch_reader(self) -> BatchReader | None:
        columns = self._columns()
        if not all(
            isinstance(column, Tensor | np.ndarray) and values(column).dtype.kind in "biuf"
            for column in columns
        ):
            return None
        return lambda indices: _item([values(column)[indices] for column in columns])


def _item(fields: list[Any]) -> Any:
    return fields[0] if len(fields) == 1 else tuple(fields)


class _Subset(Dataset):
    def __init__(self, source: Dataset, indices: Iterable[int]) -> None:
        self._source, self._indices = source, as_indices(indices)

    def __getitem__(self, idx: Any) -> Any:
        return self._source[self._indices[idx].tolist()]

    def __len__(self) -> int:
        return len(self._indices)

    def _batch_reader(self) -> BatchReader | None:
        read = batch_reader(self._source)
        return None if read is None else lambda indices: read(self._indices[indices])


class _Transformed(Dataset):
    def __init__(self, source: Dataset, fn: Callable[..., Any], first_only: bool) -> None:
        if not callable(fn):
            raise TypeError(f"a transform must be callable, got {fn!r}; Compose joins several")
        if isinstance(fn, type) and hasattr(fn, "_batched"):
            raise TypeError(f"pass a transform, not its class: write {fn.__name__}()")
        self._source, self._fn, self._first_only = source, fn, first_only
        self._built_in: Any = fn if first_only and hasattr(type(fn), "_batched") else None

    def computed(self, lazy: bool) -> Dataset:
        return self if lazy else SimpleDataset([self[index] for index in range(len(self))])

    def __getitem__(self, idx: Any) -> Any:
        return self._through(self._fn, self._source[idx])

    def __len__(self) -> int:
        return len(self._source)

    def _through(self, fn: Callable[..., Any], item: Any) -> Any:
        if not isinstance(item, tuple):
            return fn(item)
        return _item([fn(item[0]), *item[1:]]) if self._first_only else fn(*item)

    def _in_groups(self, items: Iterator[Any]) -> Iterator[Any]:
        group, total = [], 0
        for item in items:
            group.append(item if isinstance(item, tuple) else (item,))
            first = group[-1][0]
            total += first.size if isinstance(first, Tensor | np.ndarray) else GROUP_VALUES
            if total >= GROUP_VALUES:
                yield from self._together(group)
                group, total = [], 0
        yield from self._together(group)

    def _together(self, group: list[tuple[Any, ...]]) -> list[Any]:
        firsts = self._built_in._each([item[0] for item in group])
        return [_item([first, *item[1:]]) for first, item in zip(firsts, group)]

    def _batch_reader(self) -> BatchReader | None:
        read = batch_reader(self._source)
        twin = None if self._built_in is None else self._built_in._batched()
        if read is None or twin is None:
            return None
        return lambda indices: self._through(twin, read(indices))
