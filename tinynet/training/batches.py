"""From data in any of its forms to batches."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Number
from typing import Any

import numpy as np

from tinynet import distributed
from tinynet.gluon import Block
from tinynet.gluon.data import ArrayDataset, BatchSampler, DataLoader, Dataset, RandomSampler
from tinynet.gluon.data.dataset import as_indices, by_position, labels_of
from tinynet.metric.base import as_array
from tinynet.tensor import Tensor

type Data = Dataset | DataLoader | Iterable[Any]  # the last: arrays (x, y), or batches


class Batches:
    """Gives each batch as the net's inputs and the label. `shard` keeps this rank's part of it."""

    def __init__(
        self, net: Block, data: Data, size: int, shuffle: bool = False, shard: bool = False
    ) -> None:
        source: Any = as_dataset(data, net)
        if isinstance(source, Dataset):
            parts, index = (distributed.size(), distributed.rank()) if shard else (1, 0)
            source = DataLoader(source, size, shuffle, num_parts=parts, part_index=index)
        self.source, self.sharded = source, getattr(source, "num_parts", 1) > 1
        self.dataset = source._dataset if isinstance(source, DataLoader) else None
        self.classes: list[str] | None = getattr(self.dataset, "synsets", None)
        self.renumbered: np.ndarray | None = None

    def follow(self, classes: Sequence[str] | None) -> None:
        """Give the labels the numbers that their classes' names had in training."""
        self.renumbered = renumbering(self.dataset, classes)
        self.classes = self.classes and list(classes or self.classes)

    def count(self) -> int | None:
        """The batches in an epoch, if that is known."""
        try:
            return len(self.source)
        except TypeError:
            return None

    def __iter__(self) -> Iterator[tuple[list[Any], Any]]:
        for batch in self.source:
            if not isinstance(batch, list | tuple) or len(batch) < 2:
                raise TypeError(
                    f"each batch must be a pair (x, y), got a lone {type(batch).__name__}"
                )
            *inputs, label = batch if self.dataset is not None else map(by_position, batch)
            if self.renumbered is not None:
                label = Tensor(self.renumbered[as_array(label).astype(int)], label.dtype)
            yield inputs, label


def renumbering(dataset: Any, classes: Sequence[str] | None) -> np.ndarray | None:
    """Each of the dataset's classes by its place in `classes`, or None if nothing changes."""
    own = getattr(dataset, "synsets", None)
    if own is None or classes is None or list(own) == list(classes)[: len(own)]:
        return None
    places = {name: index for index, name in enumerate(classes)}
    if unknown := [name for name in own if name not in places]:
        raise ValueError(
            f"the data has the class {unknown[0]!r}, which the net was not trained on. "
            f"It knows {_some(classes)}"
        )
    if labels_of(dataset) is None:  # a transform may have changed them
        raise ValueError(
            f"the data numbers its classes as {_some(own)}, but the net as {_some(classes)}. "
            "Open it with ImageFolderDataset(folder, classes=train.synsets)"
        )
    return np.array([places[name] for name in own])


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(str, names[:12])) + (", ..." if len(names) > 12 else "")


def as_dataset(data: Any, net: Block | None = None) -> Data:
    """Arrays (x, y) as a Dataset. Anything else is one already, or is taken to give batches."""
    if is_array(data):
        raise TypeError(f"the data needs labels, as in (x, y), but is one array, {data.shape}")
    sized = hasattr(data, "__iter__") or hasattr(data, "__getitem__")
    if not sized or isinstance(data, str | dict):
        hint = ". Open a folder with ImageFolderDataset" if _is_path(data) else ""
        raise TypeError(
            f"expected data: arrays (x, y), a Dataset or a DataLoader, got {data!r:.60}{hint}"
        )
    if isinstance(data, list | tuple) and any(map(_is_column, data)):
        return ArrayDataset(*[_column(column, net) for column in data])
    return data


def _is_path(data: object) -> bool:
    return isinstance(data, str) or hasattr(data, "__fspath__")


def is_array(x: object) -> bool:
    return isinstance(x, np.ndarray | Tensor) or hasattr(x, "iloc")


def _is_column(x: object) -> bool:
    """An array or a list of numbers. A batch is neither: it is a list of arrays."""
    return is_array(x) or (isinstance(x, list) and bool(x) and isinstance(x[0], Number))


def _column(values: Any, net: Block | None) -> Tensor | np.ndarray:
    """NumPy's float64 takes the net's dtype here, once for all epochs."""
    if isinstance(values, Tensor):
        return values
    array = np.asarray(by_position(values))
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"the data must be numbers, but holds such as {array.flat[0]!r:.40}. To number "
            "class names: names, y = np.unique(y, return_inverse=True)"
        )
    return net._as_tensors((array,))[0] if net and array.dtype == np.float64 else array


def shuffles(loader: DataLoader) -> bool:
    batches = loader._batch_sampler
    return type(batches) is BatchSampler and type(batches._sampler) is RandomSampler


def visits_all(loader: DataLoader) -> bool:
    """Whether it takes each item once, with no sampler of the user's own."""
    return loader._in_order or shuffles(loader)


def loader_like(loader: DataLoader, dataset: Any, **changes: Any) -> DataLoader:
    """A loader that reads and stacks the items of `dataset` as this one does its own."""
    same: dict[str, Any] = {"batchify_fn": loader._batchify_fn, "num_workers": loader._num_workers}
    same |= {"num_parts": loader.num_parts, "part_index": loader.part_index}
    return DataLoader(dataset, **same | changes)


def inputs_in_order(net: Block, data: Any, size: int) -> Iterator[Sequence[Any]]:
    """The net's inputs for every example of the data, in its order, a batch at a time."""
    if isinstance(data, list) and data and isinstance(data[0], list | Number) and _is_table(data):
        data = np.array(data)
    if isinstance(data, list) and _are_alike(data):  # batches, since inputs and labels differ
        for batch in data:
            yield from inputs_in_order(net, batch, size)
        return
    if isinstance(data, DataLoader):
        data = _whole_and_in_order(data)
    for batch in Batches(net, (data,) if is_array(data) else data, size).source:
        fields = [*map(by_position, batch if isinstance(batch, list | tuple) else [batch])]
        yield fields[:-1] or fields  # a lone field is no label


def _is_table(rows: object) -> bool:
    """Whether these are numbers in nested lists of equal lengths."""
    first: Any = rows
    while isinstance(first, list) and first:
        first = first[0]
    try:
        return isinstance(first, Number) and np.ndim(rows) > 0  # type: ignore[arg-type]
    except ValueError:
        return False


def _are_alike(arrays: list[Any]) -> bool:
    """Batches of images may differ in their sizes, but not in their channels."""
    return all(map(is_array, arrays)) and len({(x.ndim, x.shape[1:2]) for x in arrays}) == 1


def _whole_and_in_order(loader: DataLoader) -> DataLoader:
    """The loader without its shuffling, its dropping of a last batch and its division."""
    batches = loader._batch_sampler
    if type(batches) is BatchSampler:
        order = range(len(batches._sampler)) if shuffles(loader) else batches._sampler
        batches = BatchSampler(order, batches._batch_size)
    first, second = ([as_indices(batch).tolist() for batch in batches] for _ in range(2))
    if first != second and second:  # a generator lasts only once
        raise ValueError(
            "this DataLoader's sampler gives another order each time, so nobody could tell which "
            "output is whose. Give predict the dataset itself"
        )
    return loader_like(loader, loader._dataset, batch_sampler=first, num_parts=1, part_index=0)
