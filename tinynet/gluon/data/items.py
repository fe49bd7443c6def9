"""What a dataset's items and columns are, whichever way users hold them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinynet.tensor import Tensor

type Item = Any  # an array, a number, a file name, or a tuple, list or dict of items


def by_position[Data](data: Data) -> Data | np.ndarray:
    """A pandas table or column as an array, since `[]` looks up its labels. Others as they are."""
    table: Any = data
    if not hasattr(type(table), "iloc"):
        return data
    dtypes = list(table.dtypes) if table.ndim == 2 else [table.dtype]
    if not dtypes or any(dtype.kind not in "biuf" for dtype in dtypes):
        return table.to_numpy()
    # Left to itself, pandas makes Python objects of mixed or nullable columns.
    common = np.result_type(*[getattr(dtype, "numpy_dtype", dtype.type) for dtype in dtypes])
    if common.kind != "f" and table.isna().to_numpy().any():
        common = np.dtype(np.float64)
    return table.to_numpy(common, **{"na_value": np.nan} if common.kind == "f" else {})


def as_indices(indices: Iterable[Any]) -> np.ndarray:
    """Positions as one array. Gluon keeps them in floats, and in tensors of one element."""
    items = list(indices)
    array = np.asarray(items)
    if array.dtype == bool or (items and getattr(items[0], "_is_mask", False)):
        raise TypeError("expected the positions of items, got a mask. Use np.flatnonzero(mask)")
    if array.size != len(items) or (array.dtype.kind == "f" and (array % 1).any()):
        raise ValueError(f"expected one whole number for each item, got {array}")
    return array.astype(np.intp, copy=False).reshape(-1)


def has_fields(item: Item) -> bool:
    """Whether `item` is a tuple, or a list like [image, mask]. A list of numbers is one array."""
    return any(map(_is_array, item)) if isinstance(item, list) else isinstance(item, tuple)


def fields_of(item: Item) -> tuple[Item, ...]:
    return tuple(item) if has_fields(item) else (item,)


def item_of(fields: Iterable[Item]) -> Item:
    first, *others = fields
    return (first, *others) if others else first


def private(item: Item) -> Item:
    """A copy that a user's function may write to without spoiling the dataset."""
    if type(item) in (tuple, list):
        return type(item)([private(part) for part in item])
    if isinstance(item, tuple) and hasattr(item, "_make"):
        return item._make([private(part) for part in item])
    if type(item) is dict:
        return {key: private(part) for key, part in item.items()}
    if isinstance(item, np.memmap) and item.mode == "r":
        return item  # it cannot be written to, and may not fit in memory
    return item.copy() if _is_array(item) or isinstance(item, Tensor) else item


def _is_array(part: Item) -> bool:
    """An array or a tensor with axes, or a Pillow image."""
    if isinstance(part, Tensor | np.ndarray | np.generic):
        return part.ndim > 0
    return hasattr(type(part), "__array_interface__")
