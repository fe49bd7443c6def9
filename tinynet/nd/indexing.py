"""Functions that find positions, or read the values at them."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.nd.options import gluon_options, whole_range
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Operand, axis_of, dtype_of

__all__ = ["argsort", "one_hot", "pick", "slice_axis", "sort", "take", "topk"]

type OutOfRange = Literal["raise", "clip", "wrap"]


@gluon_options
def slice_axis(data: Operand, axis: int, begin: int, end: int | None) -> Tensor:
    """A copy of `begin:end` along `axis`."""
    return as_tensor(data).slice_axis(axis, begin, end)


@gluon_options
def take(a: Operand, indices: Operand, axis: int = 0, mode: OutOfRange = "raise") -> Tensor:
    """The slices at `indices` along `axis`. `mode` says what an index out of range does."""
    return Tensor.take(as_tensor(a), indices, axis, mode)


@gluon_options
def pick(
    data: Operand,
    index: Operand,
    axis: int = -1,
    keepdims: bool = False,
    mode: OutOfRange = "raise",
) -> Tensor:
    """From each line along `axis`, the one entry that `index` names.

    >>> pick([[1, 2], [3, 4]], [1, 0]).tolist()
    [2, 3]
    """
    return Tensor.pick(as_tensor(data), index, axis, keepdims, mode)


@gluon_options
def one_hot(
    indices: Operand,
    depth: int,
    on_value: float = 1,
    off_value: float = 0,
    dtype: DTypeLike = "float32",
) -> Tensor:
    """A new last axis of size `depth`, with `on_value` at each index and `off_value` elsewhere."""
    return as_tensor(indices).one_hot(depth, on_value, off_value, dtype)


@gluon_options
def sort(data: Operand, axis: int | None = -1, is_ascend: bool = True) -> Tensor:
    """The values in order along `axis`, or all in one line if it is None. NaN is the largest."""
    x, at = _lines(data, axis)
    return x._along(ops.argsort(x, axis=at, descending=not is_ascend), at)


@gluon_options
def argsort(
    data: Operand, axis: int | None = -1, is_ascend: bool = True, dtype: DTypeLike | None = None
) -> Tensor:
    """The positions that `sort` reads. Equal values keep their order.

    They are float32, as in Gluon, or float64 on an axis too long for that to hold them exactly.
    """
    x, at = _lines(data, axis)
    order = ops.argsort(x, axis=at, descending=not is_ascend)
    return order.astype(_position_dtype(x.shape[at], dtype), copy=False)


@gluon_options
def topk(
    data: Operand,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["indices", "value", "both", "mask"] = "indices",
    is_ascend: bool = False,
    dtype: DTypeLike | None = None,
) -> Tensor | list[Tensor]:
    """The `k` largest entries along `axis`, or with `is_ascend` the smallest.

    It gives their "indices" as `argsort` does, their "value", a list of "both" with the values
    first, or a "mask" in the shape of the data.

    >>> [part.tolist() for part in topk([3.0, 9.0, 5.0], k=2, ret_typ="both")]
    [[9.0, 5.0], [1.0, 2.0]]
    """
    x, at = _lines(data, axis)
    if ret_typ not in ("indices", "value", "both", "mask"):
        raise ValueError(f"ret_typ must be 'indices', 'value', 'both' or 'mask', got {ret_typ!r}")
    if not 1 <= k <= x.shape[at]:
        raise ShapeError(f"topk of shape {x.shape} needs k from 1 to {x.shape[at]}, got {k}")
    order = ops.argsort(x, axis=at, descending=not is_ascend)
    if ret_typ == "mask":
        places = ops.argsort(order, axis=at, descending=False)
        return ops.less(places, k).astype(x.dtype).reshape_like(as_tensor(data))
    best = order.slice_axis(at, 0, k)
    if ret_typ == "value":
        return x._along(best, at)
    indices = best.astype(_position_dtype(x.shape[at], dtype))
    return indices if ret_typ == "indices" else [x._along(best, at), indices]


def _lines(data: Operand, axis: int | None) -> tuple[Tensor, int]:
    x = as_tensor(data)
    return (ops.reshape(x, shape=(x.size,)), 0) if axis is None else (x, axis_of(axis, x.ndim))


def _position_dtype(length: int, dtype: DTypeLike | None) -> np.dtype:
    """`dtype`, if it holds every position exactly."""
    if dtype is None:
        return ops.index_dtype(length)
    found = dtype_of(dtype)
    if length - 1 > whole_range(found)[1]:
        raise ShapeError(f"{found} cannot hold positions up to {length - 1}. Pass dtype='int64'")
    return found
