"""Stacking samples into a batch."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from tinynet.core.errors import ShapeError
from tinynet.gluon.data.items import Item, has_fields
from tinynet.kernels import memory
from tinynet.tensor import Tensor
from tinynet.tensor.numpy_style import preferred

# The samples of a batch: one array, or a stream of them if they are large or differ in shape.
type Samples = np.ndarray | Iterator[np.ndarray]
STACK_VALUES = 2**15  # a larger image is best taken through every step while it is in cache


def values(data: Tensor | ArrayLike) -> np.ndarray:
    """The array behind a tensor or an array-like, for reading only."""
    return data._values() if isinstance(data, Tensor) else np.asarray(data)


def adopt(array: np.ndarray) -> Tensor:
    """A tensor of the same dtype, from an array that nobody else holds."""
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a batch holds numbers, got {array.dtype}; pass a batchify_fn for these")
    return preferred(Tensor.wrap(np.asarray(array, array.dtype.newbyteorder("="), order="C")))


def gathered(stream: Iterator[np.ndarray]) -> Samples:
    """The samples as one array if they are small and alike, else still as a stream."""
    seen = []
    for sample in stream:
        seen.append(sample)
        if sample.size > STACK_VALUES or sample.shape != seen[0].shape:
            return chain(seen, stream)
    return np.array(seen)


def as_batch(samples: Samples) -> Tensor:
    return adopt(samples) if isinstance(samples, np.ndarray) else default_batchify_fn([*samples])


def default_batchify_fn(data: Sequence[Item]) -> Item:
    """Stack samples along a new first axis, field by field if they have fields.

    Tuples, dicts and lists that hold arrays have fields. A list of numbers is one array.

    >>> images, labels = default_batchify_fn([(np.eye(2), 7), (np.eye(2), 8)])
    >>> images.shape, labels.tolist()
    ((2, 2, 2), [7, 8])
    """
    if has_fields(data[0]):
        if odd := [sample for sample in data if len(sample) != len(data[0])]:
            raise ValueError(f"cannot batch samples of {len(data[0])} and {len(odd[0])} fields")
        return [default_batchify_fn(field) for field in zip(*data, strict=True)]
    if isinstance(data[0], dict):
        if odd := [sample for sample in data if sample.keys() != data[0].keys()]:
            raise ValueError(f"cannot batch samples with the keys {[*data[0]]} and {[*odd[0]]}")
        return {key: default_batchify_fn([sample[key] for sample in data]) for key in data[0]}
    if isinstance(data[0], str):
        return list(data)
    arrays = [values(sample) for sample in data]
    for array in arrays:
        if array.shape != arrays[0].shape:
            raise ShapeError(
                f"cannot batch samples of shapes {arrays[0].shape} and {array.shape}; give images "
                "one size with dataset.transform_first(transforms.Resize(size))"
            )
    dtypes = {array.dtype for array in arrays}
    if arrays[0].nbytes < memory.SMALL or any(dtype.kind not in "biuf" for dtype in dtypes):
        return adopt(np.array(arrays))
    batch = memory.empty((len(arrays), *arrays[0].shape), np.result_type(*dtypes))
    return adopt(np.stack(arrays, out=batch))


def emptied(batch: Item) -> Item:
    """A batch with the same fields and trailing shapes, and no samples."""
    if isinstance(batch, dict):
        return {key: emptied(field) for key, field in batch.items()}
    if isinstance(batch, list | tuple):
        return [emptied(field) for field in batch if not isinstance(field, str)]
    return adopt(values(batch)[:0].copy()) if isinstance(batch, Tensor) else batch[:0]
