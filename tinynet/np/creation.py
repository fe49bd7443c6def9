"""Make arrays. As in MXNet, Python's numbers become float32 unless `dtype` says otherwise."""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinynet.context import Context, require_cpu
from tinynet.core import ops
from tinynet.core.op import FLOAT32
from tinynet.core.tape import state
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Operand, ShapeLike, dtype_of, shape_of
from tinynet.tensor.numpy_style import adopt, ndarray

__all__ = [
    "arange", "array", "asarray", "copy", "empty", "empty_like", "eye", "full", "full_like",
    "genfromtxt", "identity", "linspace", "loadtxt", "logspace", "meshgrid", "ones", "ones_like",
    "tri", "zeros", "zeros_like",
]  # fmt: skip

type DType = DTypeLike | None


def array(object: Any, dtype: DType = None, ctx: Context | None = None) -> ndarray:
    """A copy of the data. Arrays and booleans keep their dtype, and other numbers become float32.

    Gradients flow back to any tensors in it.

    >>> array([[1, 2], [3, 4]])
    array([[1., 2.],
           [3., 4.]])
    """
    if isinstance(dtype, int | float | list):
        raise TypeError("np.array takes its values in one list: np.array([1, 2, 3])")
    require_cpu(ctx)
    if isinstance(object, Tensor):
        return adopt(object.astype(dtype or object.dtype))
    if state.recording and _holds_recorded(object):
        parts = [array(part, dtype or FLOAT32) for part in object]
        return ops.concat(*[part.reshape(1, *part.shape) for part in parts], axis=0)
    if dtype is None:
        typed = isinstance(object, np.ndarray | np.generic)
        object = np.asarray(object) if object is not None else None
        dtype = object.dtype if typed or getattr(object, "dtype", None) == np.bool_ else FLOAT32
    return adopt(Tensor(object, dtype))


def _holds_recorded(data: object) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_holds_recorded, data))
    return isinstance(data, Tensor) and data.requires_grad


def asarray(a: Any, dtype: DType = None) -> ndarray:
    """As `array`, but a tensor of the right dtype is not copied."""
    if not isinstance(a, Tensor):
        return array(a, dtype)
    found = a if isinstance(a, ndarray) else a.as_np_ndarray()
    return adopt(found if dtype is None else found.astype(dtype, copy=False))


def together(name: str, given: Iterable[Operand]) -> list[ndarray]:
    """Several operands as arrays. NumPy's float64 does not widen the tensors among them."""
    if not isinstance(given, Iterable) or not (items := list(given)):
        raise ValueError(f"{name} needs a list of at least one array, got {given!r}")
    first = next((x for x in items if isinstance(x, Tensor)), None)
    fits = [first._operand(x) if first is not None and type(x) is np.ndarray else x for x in items]
    return [asarray(x) for x in fits]


def from_numpy(values: Any, dtype: DType = None, ctx: Context | None = None) -> ndarray:
    """Adopt what NumPy has just made, as float32 unless `dtype` says otherwise."""
    require_cpu(ctx)
    return adopt(Tensor.wrap(np.asarray(values, dtype_of(dtype or FLOAT32), order="C")))


def _filled(make: Callable[..., np.ndarray], shape: ShapeLike, dtype: DType) -> np.ndarray:
    if isinstance(dtype, int):
        raise TypeError(f"a shape is one tuple: write np.{make.__name__}(({shape}, {dtype}))")
    return make(shape_of(shape), dtype or FLOAT32)


def copy(a: Operand) -> ndarray:
    """The same values in new memory."""
    return array(a)


def zeros(shape: ShapeLike, dtype: DType = None, *, ctx: Context | None = None) -> ndarray:
    """An array of zeros."""
    return from_numpy(_filled(np.zeros, shape, dtype), dtype, ctx)


def ones(shape: ShapeLike, dtype: DType = None, *, ctx: Context | None = None) -> ndarray:
    """An array of ones."""
    return from_numpy(_filled(np.ones, shape, dtype), dtype, ctx)


def full(
    shape: ShapeLike, fill_value: Operand, dtype: DType = None, *, ctx: Context | None = None
) -> ndarray:
    """An array with `fill_value` everywhere."""
    return ops.broadcast_to(array(fill_value, dtype, ctx), shape=shape_of(shape))


def full_like(
    a: Operand, fill_value: Operand, dtype: DType = None, *, ctx: Context | None = None
) -> ndarray:
    """`full`, in the shape and dtype of `a`."""
    like = a if isinstance(a, Tensor) else array(a)
    return full(like.shape, fill_value, dtype or like.dtype, ctx=ctx)


def zeros_like(a: Operand, dtype: DType = None, *, ctx: Context | None = None) -> ndarray:
    """Zeros in the shape and dtype of `a`."""
    return full_like(a, 0, dtype, ctx=ctx)


def ones_like(a: Operand, dtype: DType = None, *, ctx: Context | None = None) -> ndarray:
    """Ones in the shape and dtype of `a`."""
    return full_like(a, 1, dtype, ctx=ctx)


empty, empty_like = zeros, zeros_like


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DType = None,
    ctx: Context | None = None,
) -> ndarray:
    """Numbers from `start` up to but not including `stop`. One argument alone is `stop`."""
    start, stop = (0, start) if stop is None else (start, stop)
    return from_numpy(np.arange(*map(_number, (start, stop, step))), dtype, ctx)


def _number(x: float | Tensor) -> float:
    return x.item() if isinstance(x, Tensor) else x


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DType = None,
    ctx: Context | None = None,
) -> ndarray:
    """`num` evenly spaced numbers from `start` to `stop`."""
    return from_numpy(np.linspace(start, stop, num, endpoint, dtype=dtype), dtype, ctx)


def logspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DType = None,
    ctx: Context | None = None,
) -> ndarray:
    """`base` to each power in `linspace(start, stop, num)`."""
    return from_numpy(np.logspace(start, stop, num, endpoint, base), dtype, ctx)


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DType = None, *, ctx: Context | None = None
) -> ndarray:
    """An N by M matrix with ones on the diagonal that lies `k` above the main one."""
    return from_numpy(np.eye(N, M, k, dtype or FLOAT32), dtype, ctx)


def identity(n: int, dtype: DType = None, *, ctx: Context | None = None) -> ndarray:
    """The identity matrix."""
    return eye(n, dtype=dtype, ctx=ctx)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DType = None) -> ndarray:
    """An N by M matrix with ones on and below diagonal `k`."""
    return from_numpy(np.tri(N, M, k, dtype or FLOAT32), dtype)


def meshgrid(*xi: Operand, indexing: str = "xy") -> tuple[ndarray, ...]:
    """Each vector stretched over the grid of them all. With "xy", the first runs along the rows."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', got {indexing!r}")
    vectors, axes = together("meshgrid", xi), list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grid = tuple([vectors[axis].size for axis in axes])
    lines = [x.reshape(x.size, *[1] * (len(xi) - 1 - axis)) for x, axis in zip(vectors, axes)]
    return tuple([ops.broadcast_to(line, shape=grid) for line in lines])


def genfromtxt(fname: str | PathLike[str], dtype: DType = None, **options: Any) -> ndarray:
    """Read a table of numbers, with NaN for those missing. The options are NumPy's."""
    return from_numpy(np.genfromtxt(fname, dtype or FLOAT32, **options), dtype)


def loadtxt(fname: str | PathLike[str], dtype: DType = None, **options: Any) -> ndarray:
    """Read a table of numbers with none missing. The options are NumPy's."""
    return from_numpy(np.loadtxt(fname, dtype or FLOAT32, **options), dtype)
