"""Datasets: anything with a length whose items can be read by index."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from tinynet.core import rng
from tinynet.gluon.data.batchify import values
from tinynet.gluon.data.items import Item, as_indices, by_position, fields_of, item_of, private
from tinynet.gluon.data.sampler import FilterSampler, check_count
from tinynet.tensor import Tensor

if TYPE_CHECKING:
    from tinynet.gluon.data.vision.transforms.base import Transform

# Takes indices and gives what stacking those items would: new Samples, or a tuple of them.
type BatchReader = Callable[[np.ndarray], Item]
type Function = Callable[..., Item]
GROUP_VALUES = 2**18  # enough to hide the cost of a NumPy call; a photo goes alone


class Indexable(Protocol):
    """A Dataset, a list, an array: whatever has a length and items."""

    def __getitem__(self, idx: Any, /) -> Item: ...
    def __len__(self) -> int: ...


def batch_reader(dataset: Indexable) -> BatchReader | None:
    """How to read many items at once, or None if they must be read one by one."""
    return _ask(dataset, "_batch_reader")


def labels_of(dataset: Indexable) -> np.ndarray | None:
    """Every item's last field, or None if that takes reading the items."""
    return _ask(dataset, "_labels")


def file_bytes(dataset: Indexable) -> float | None:
    """The usual size of the file behind an item. None if there is none, or a user's code runs."""
    return _ask(dataset, "_file_bytes")


def _ask(dataset: Indexable, shortcut: str) -> Any:
    """A shortcut's answer, or None: it does not hold for a subclass with its own __getitem__."""
    owner = next((kind for kind in type(dataset).__mro__ if "__getitem__" in vars(kind)), object)
    return getattr(dataset, shortcut)() if shortcut in vars(owner) else None


def read_items(dataset: Indexable, indices: Iterable[int]) -> Iterator[Item]:
    """The items at `indices`. Built-in transforms take several small images at once."""
    if isinstance(dataset, _Subset):
        return read_items(dataset._source, dataset._indices[as_indices(indices)].tolist())
    if isinstance(dataset, _Transformed) and dataset._first_only and dataset._built_in is not None:
        return _in_groups(dataset._built_in, read_items(dataset._source, indices))
    return (dataset[index] for index in indices)


def _in_groups(transform: Transform, items: Iterator[Item]) -> Iterator[Item]:
    """The items, with `transform` applied to the first fields of several at a time."""

    def together(group: list[tuple[Item, ...]]) -> list[Item]:
        firsts = [fields[0] for fields in group]
        firsts = transform._each(firsts if transform._spares_its_input() else private(firsts))
        return [item_of([new, *old[1:]]) for new, old in zip(firsts, group, strict=True)]

    # A function that calls seed() expects the very next draw to be for its own item. The first
    # item goes alone, to find out whether one does.
    group, total, seedings = [], GROUP_VALUES, rng.seedings()
    for item in items:
        group.append(fields_of(item))
        first = group[-1][0]
        total += first.size if isinstance(first, Tensor | np.ndarray) else GROUP_VALUES
        if total >= GROUP_VALUES or rng.seedings() != seedings:
            yield from together(group)
            group, total = [], 0
    yield from together(group)


class Dataset:
    """Subclass it with `__getitem__` and `__len__`.

    If it has class names in `synsets`, so have the datasets that its methods return.
    """

    _has_masks = False

    def __getitem__(self, idx: Any) -> Item:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    # Without these two, Python would take an IndexError in a transform for the end of the data.
    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))

    def __reversed__(self) -> Iterator[Item]:
        return (self[index] for index in reversed(range(len(self))))

    def transform(self, fn: Function, lazy: bool = True) -> Dataset:
        """A dataset of `fn(*item)`: computed at each reading, or once and now if not `lazy`.

        `fn` gets a copy of the item, which it may write to.
        """
        return _Transformed(self, fn, first_only=False).computed(lazy)

    def transform_first(self, fn: Function, lazy: bool = True) -> Dataset:
        """As `transform`, on each item's first field only, so that labels stay as they are."""
        return _Transformed(self, fn, first_only=True).computed(lazy)

    def sample(self, sampler: Iterable[int]) -> Dataset:
        """The items at the indices that `sampler` gives."""
        return _Subset(self, sampler)

    def filter(self, fn: Callable[[Item], object]) -> Dataset:
        """The items for which `fn(item)` is true."""
        return self.sample(FilterSampler(fn, self))

    def take(self, count: int | None) -> Dataset:
        """The first `count` items."""
        return self.sample(range(len(self))[:count])

    def shard(self, num_shards: int, index: int) -> Dataset:
        """One of `num_shards` runs of items, whose lengths differ by one at most."""
        check_count("index", index, 0, num_shards)
        each, longer = divmod(len(self), num_shards)
        start = index * each + min(index, longer)
        return self.sample(range(start, start + each + (index < longer)))

    def _named_as(self, source: Dataset) -> None:
        if hasattr(source, "synsets"):
            self.synsets: list[str] = source.synsets


class SimpleDataset(Dataset):
    """The items of a list, an array or a pandas column."""

    def __init__(self, data: Indexable) -> None:
        self._data = by_position(data)

    def __getitem__(self, idx: Any) -> Item:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class ArrayDataset(Dataset):
    """Item i is the tuple of row i of each array, list, dataset or pandas table given.

    >>> ArrayDataset(np.eye(2), [7, 8])[1]
    (array([0., 1.]), 8)
    """

    def __init__(self, *args: Indexable) -> None:
        lengths = [len(column) for column in args]
        if len(set(lengths)) != 1:
            raise ValueError(f"ArrayDataset needs arrays of one length, got lengths {lengths}")
        # An element of a tensor has shape (1,), but vector labels should batch to (n,).
        self._data = [
            c.asnumpy() if isinstance(c, Tensor) and c.ndim == 1 else by_position(c) for c in args
        ]

    def _columns(self) -> list[Any]:
        return self._data

    def __getitem__(self, idx: Any) -> Item:
        return item_of([column[idx] for column in self._columns()])

    def __len__(self) -> int:
        return len(self._columns()[0])

    def _labels(self) -> np.ndarray | None:
        *inputs, last = self._columns()
        numbers = isinstance(last, list | range) and all(isinstance(x, Real) for x in last)
        known = numbers or isinstance(last, Tensor | np.ndarray)
        return values(last) if inputs and known else None

    def _batch_reader(self) -> BatchReader | None:
        columns = self._columns()
        if not all(
            isinstance(column, Tensor | np.ndarray) and values(column).dtype.kind in "biuf"
            for column in columns
        ):
            return None
        return lambda indices: item_of([values(column)[indices] for column in columns])


class _Subset(Dataset):
    def __init__(self, source: Dataset, indices: Iterable[int]) -> None:
        self._source, self._indices = source, as_indices(indices)
        self._has_masks = source._has_masks
        self._named_as(source)
        outside = self._indices[(self._indices >= len(source)) | (self._indices < -len(source))]
        if outside.size:
            raise IndexError(f"a dataset of {len(source)} items has no item {outside[0]}")

    def __getitem__(self, idx: Any) -> Item:
        return self._source[self._indices[idx].tolist()]

    def __len__(self) -> int:
        return len(self._indices)

    def _labels(self) -> np.ndarray | None:
        labels = labels_of(self._source)
        return None if labels is None else labels[self._indices]

    def _file_bytes(self) -> float | None:
        return file_bytes(self._source)

    def _batch_reader(self) -> BatchReader | None:
        read = batch_reader(self._source)
        return None if read is None else lambda indices: read(self._indices[indices])


class _Transformed(Dataset):
    def __init__(self, source: Dataset, fn: Function, first_only: bool) -> None:
        if not callable(fn):
            raise TypeError(f"a transform must be callable, got {fn!r}; Compose joins several")
        if isinstance(fn, type) and hasattr(fn, "_batched"):
            raise TypeError(f"pass a transform, not its class: write {fn.__name__}()")
        self._source, self._fn, self._first_only = source, fn, first_only
        self._built_in = cast("Transform", fn) if hasattr(type(fn), "_batched") else None
        if self._built_in is not None:
            self._built_in._check_use(first_only, source._has_masks)
        self._has_masks = source._has_masks and (first_only or self._built_in is not None)
        self._named_as(source)

    def computed(self, lazy: bool) -> Dataset:
        if lazy:
            return self
        kept = SimpleDataset(list(self))
        kept._has_masks = self._has_masks
        kept._named_as(self)
        return kept

    def __getitem__(self, idx: Any) -> Item:
        spared = self._built_in is not None and self._built_in._spares_its_input()
        return self._through(self._fn, self._source[idx], copy=not spared)

    def __len__(self) -> int:
        return len(self._source)

    def _twin(self) -> Function | None:
        """The transform for stacks of arrays. It has one only if all of it is built in."""
        return None if self._built_in is None else self._built_in._batched()

    def _through(self, fn: Function, item: Item, copy: bool = False) -> Item:
        if self._first_only:
            first, *others = fields_of(item)
            return item_of([fn(private(first) if copy else first), *others])
        item = private(item) if copy else item
        return fn(*item) if isinstance(item, tuple) else fn(item)

    def _labels(self) -> np.ndarray | None:
        return labels_of(self._source) if self._first_only else None

    def _file_bytes(self) -> float | None:
        return file_bytes(self._source) if self._twin() else None

    def _batch_reader(self) -> BatchReader | None:
        read, twin = batch_reader(self._source), self._twin()
        if read is None or twin is None or self._built_in is None:
            return None
        if not (self._first_only or self._built_in._takes_mask):
            return None  # item by item, a transform that is given a label says what to do
        return lambda indices: self._through(twin, read(indices))
