"""Make arrays, and keep them in files. Without a `dtype`, an array is float32."""

from collections.abc import Mapping, Sequence
from os import PathLike
from types import CapsuleType
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from tinynet import formats
from tinynet.context import Context, require_cpu
from tinynet.nd.options import gluon_options, new_shape
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Operand, ShapeLike, dtype_of

__all__ = [
    "arange", "array", "empty", "eye", "from_dlpack", "full", "linspace", "load", "ones",
    "ones_like", "save", "zeros", "zeros_like",
]  # fmt: skip


def array(
    source_array: Operand, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """A copy of the data, in float32 unless it is a Tensor or `dtype` says otherwise.

    >>> array([[1, 2], [3, 4]]).tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    require_cpu(ctx)
    return Tensor(source_array, dtype)


@gluon_options
def full(
    shape: ShapeLike, val: float, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """An array with `val` in every cell."""
    require_cpu(ctx)
    return Tensor.wrap(np.full(new_shape(shape), val, dtype_of(dtype or np.float32)))


@gluon_options
def zeros(shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """An array of zeros."""
    require_cpu(ctx)
    return Tensor.wrap(np.zeros(new_shape(shape), dtype_of(dtype or np.float32)))


@gluon_options
def ones(shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """An array of ones."""
    return full(shape, 1, ctx, dtype)


def empty(shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """An array to fill in. It starts as zeros."""
    return zeros(shape, ctx, dtype)


@gluon_options
def zeros_like(data: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """Zeros in the shape of `data`, and by default in its dtype."""
    x = as_tensor(data)
    return zeros(x.shape, dtype=dtype or x.dtype)


@gluon_options
def ones_like(data: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """Ones in the shape of `data`, and by default in its dtype."""
    x = as_tensor(data)
    return ones(x.shape, dtype=dtype or x.dtype)


@gluon_options
def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    repeat: int = 1,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The numbers from `start` to just before `stop`, each `repeat` times. One bound is `stop`.

    >>> arange(3, repeat=2).tolist()
    [0.0, 0.0, 1.0, 1.0, 2.0, 2.0]
    """
    start, stop = (0, start) if stop is None else (start, stop)
    return array(np.arange(start, stop, step).repeat(repeat), ctx, dtype)


@gluon_options
def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, which without `endpoint` is left out."""
    return array(np.linspace(start, stop, num, endpoint), ctx, dtype)


@gluon_options
def eye(
    N: int, M: int = 0, k: int = 0, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """A matrix of `N` rows and `M` or `N` columns, with ones `k` places above the diagonal."""
    return array(np.eye(N, M or N, k), ctx, dtype)


class _SupportsDLPack(Protocol):
    def __dlpack__(self, *, stream: None = None) -> CapsuleType: ...


def from_dlpack(source: _SupportsDLPack) -> Tensor:
    """A copy of another library's array, such as a PyTorch tensor, in its own dtype."""
    data = np.from_dlpack(source)
    return Tensor(data, data.dtype)


def save(
    fname: str | PathLike[str], data: Tensor | Sequence[Tensor] | Mapping[str, Tensor]
) -> None:
    """Write an array, a list or a dict of them: MXNet's format, or safetensors by that suffix."""
    if isinstance(data, Mapping):
        formats.save_arrays(fname, {name: np.asarray(x) for name, x in data.items()})
    else:
        arrays = data if isinstance(data, list | tuple) else [data]
        formats.save_arrays(fname, [np.asarray(x) for x in arrays])


def load(fname: str | PathLike[str]) -> dict[str, Tensor] | list[Tensor]:
    """Read what `save` wrote: a dict if the arrays have names, and otherwise a list."""
    arrays = formats.load_arrays(fname)
    if isinstance(arrays, dict):
        return {name: Tensor.wrap(x) for name, x in arrays.items()}
    return [Tensor.wrap(x) for x in arrays]
