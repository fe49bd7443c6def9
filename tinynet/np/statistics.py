"""Reductions, running totals and sorting. `axis` is one axis, a tuple of them, or None for all."""

import math

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import INT64, float_dtype
from tinynet.np.creation import DType, asarray, from_numpy
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Axes, Operand, axis_of
from tinynet.tensor.numpy_style import ndarray

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "argsort", "argwhere", "average", "bincount",
    "count_nonzero", "cumprod", "cumsum", "diff", "flatnonzero", "histogram", "max", "mean",
    "median", "min", "nonzero", "percentile", "prod", "ptp", "quantile", "searchsorted", "sort",
    "std", "sum", "unique", "var",
]  # fmt: skip


def sum(a: Operand, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> Tensor:
    """The sum along `axis`. Integers and booleans widen to int64."""
    return asarray(a).sum(axis, keepdims, dtype=dtype)


def prod(a: Operand, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> Tensor:
    """The product along `axis`."""
    return asarray(a).prod(axis, keepdims, dtype=dtype)


def mean(a: Operand, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> Tensor:
    """The mean along `axis`."""
    return asarray(a).mean(axis, keepdims, dtype=dtype)


def average(
    a: Operand, axis: Axes = None, weights: Operand | None = None, *, keepdims: bool = False
) -> Tensor:
    """The weighted mean. `weights` has the shape of `a`, or is a vector along one `axis`."""
    x = asarray(a)
    if weights is None:
        return x.mean(axis, keepdims)
    w = asarray(x._operand(weights))
    if w.shape != x.shape:
        if not isinstance(axis, int) or w.shape != (x.shape[axis_of(axis, x.ndim)],):
            raise ShapeError(f"weights of shape {w.shape} do not fit axis {axis} of {x.shape}")
        w = ops.broadcast_to(w.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)), shape=x.shape)
    return (x * w).sum(axis, keepdims) / w.sum(axis, keepdims)


def var(
    a: Operand, axis: Axes = None, dtype: DType = None, *, ddof: int = 0, keepdims: bool = False
) -> Tensor:
    """The variance: the squared deviations, divided by their count less `ddof`."""
    return asarray(a).var(axis, keepdims, ddof=ddof, dtype=dtype)


def std(
    a: Operand, axis: Axes = None, dtype: DType = None, *, ddof: int = 0, keepdims: bool = False
) -> Tensor:
    """The square root of `var`."""
    return asarray(a).std(axis, keepdims, ddof=ddof, dtype=dtype)


def max(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest value along `axis`. To compare two arrays, use `maximum`."""
    return asarray(a).max(_not_an_array(axis, "maximum"), keepdims)


def min(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest value along `axis`. To compare two arrays, use `minimum`."""
    return asarray(a).min(_not_an_array(axis, "minimum"), keepdims)


amax, amin = max, min


def _not_an_array(axis: Axes, instead: str) -> Axes:
    if isinstance(axis, Tensor | np.ndarray | float):
        raise TypeError(f"the second argument is an axis. To compare two arrays, use np.{instead}")
    return axis


def ptp(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest value less the smallest."""
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


def any(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some value along `axis` is not zero."""
    return asarray(a).any(axis, keepdims)


def all(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether no value along `axis` is zero."""
    return asarray(a).all(axis, keepdims)


def count_nonzero(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many values along `axis` are not zero."""
    return (asarray(a) != 0).sum(axis, keepdims)


def argmax(a: Operand, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest value along `axis`, as int64."""
    return asarray(a).argmax(axis, keepdims)


def argmin(a: Operand, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest value along `axis`, as int64."""
    return asarray(a).argmin(axis, keepdims)


def cumsum(a: Operand, axis: int | None = None, dtype: DType = None) -> Tensor:
    """Running sums along `axis`, or along all the elements in order."""
    return asarray(a).cumsum(axis, dtype)


def cumprod(a: Operand, axis: int | None = None, dtype: DType = None) -> Tensor:
    """Running products along `axis`, or along all the elements in order."""
    x = asarray(a).ravel() if axis is None else asarray(a)
    at = axis_of(axis or 0, x.ndim)
    wanted = dtype or (x.dtype if x._data.dtype.kind == "f" else INT64)
    products, reach = ops.widened(x.astype(wanted)), 1
    while reach < x.shape[at]:  # each round doubles the run that every entry covers
        longer = ops.narrow(products, at, reach, None) * ops.narrow(products, at, 0, -reach)
        products, reach = ops.concat(ops.narrow(products, at, 0, reach), longer, axis=at), 2 * reach
    return products.astype(wanted, copy=False)


def diff(a: Operand, n: int = 1, axis: int = -1) -> Tensor:
    """Each entry along `axis` less the one before it, `n` times over."""
    if n < 0:
        raise ValueError(f"n must be at least 0, got {n}")
    x = asarray(a)
    at = axis_of(axis, x.ndim)
    for _ in range(n):
        later, earlier = ops.narrow(x, at, 1, None), ops.narrow(x, at, 0, -1)
        x = later != earlier if x.dtype == np.bool_ else later - earlier
    return x


def argsort(a: Operand, axis: int | None = -1) -> ndarray:
    """The positions along `axis` in rising order of value. Equal values keep their order."""
    return asarray(a).argsort(axis)


def sort(a: Operand, axis: int | None = -1) -> ndarray:
    """A copy in rising order along `axis`, with any NaN last."""
    x = asarray(a)
    return x.take_along_axis(x.argsort(axis), axis)


def quantile(a: Operand, q: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The value below which a share `q` lies, interpolated linearly. The axes of `q` come first."""
    x, shares = asarray(a), np.asarray(q, np.float64)
    axes = x._axes(axis)
    count, kept = ops.count(x, axes), [at for at in range(x.ndim) if at not in axes]
    if not count or not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(
            f"expected values, and shares from 0 to 1; got shape {x.shape} and {shares}"
        )
    lines = x.astype(float_dtype(x._data), copy=False).transpose(*axes, *kept)
    ranked = sort(lines.reshape(count, math.prod(lines.shape[len(axes) :])), 0)
    place = shares.reshape(-1) * (count - 1)
    low, high = ranked[np.floor(place).astype(INT64)], ranked[np.ceil(place).astype(INT64)]
    found = ops.where(low == high, low, low + (high - low) * (place % 1)[:, None])
    found = ops.where(ranked[-1] != ranked[-1], math.nan, found)
    shape = ops.reduced_shape(x.shape, axes, True) if keepdims else [x.shape[at] for at in kept]
    return found.reshape((*shares.shape, *shape))


def percentile(a: Operand, q: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return quantile(a, np.asarray(q, np.float64) / 100, axis, keepdims=keepdims)


def median(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle value, or the mean of the two in the middle."""
    return quantile(a, 0.5, axis, keepdims=keepdims)


# The shapes of these depend on the values, which they therefore read.


def nonzero(a: Operand) -> tuple[ndarray, ...]:
    """For each axis, the positions of the elements that are not zero."""
    return asarray(a).nonzero()


def flatnonzero(a: Operand) -> ndarray:
    """The positions of the elements that are not zero, counting through them all."""
    return asarray(a).ravel().nonzero()[0]


def argwhere(a: Operand) -> ndarray:
    """A row of coordinates for each element that is not zero."""
    return from_numpy(np.argwhere(asarray(a).asnumpy()), INT64)


def unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> ndarray | tuple[ndarray, ...]:
    """The distinct values in order.

    On request also where each first stands, which of them each element is, and their counts.
    """
    x = asarray(ar)
    _, *found = np.unique(x.asnumpy(), True, True, True, axis)
    asked = return_index, return_inverse, return_counts
    extras = [from_numpy(extra, INT64) for extra, wanted in zip(found, asked) if wanted]
    distinct = x.take(found[0], axis)
    return (distinct, *extras) if extras else distinct


def bincount(x: Operand, weights: Operand | None = None, minlength: int = 0) -> ndarray:
    """How often each whole number from 0 up occurs in a vector, or the sum of its `weights`."""
    bins = ops.as_index(asarray(x), low=0, high=2**31, what="a value to count")
    counts = np.bincount(bins.asnumpy(), minlength=minlength)
    if weights is None:
        return from_numpy(counts, INT64)
    if (w := asarray(weights)).shape != bins.shape:
        raise ShapeError(f"expected weights of shape {bins.shape}, got {w.shape}")
    return ops.scatter(w, bins, key=(ops.ARRAY,), shape=counts.shape)


def histogram(
    a: Operand, bins: Operand = 10, range: tuple[float, float] | None = None
) -> tuple[ndarray, ndarray]:
    """How many values fall in each bin, and the bins' edges."""
    counts, edges = np.histogram(asarray(a).asnumpy(), np.asarray(bins), range)
    return from_numpy(counts, INT64), asarray(edges)


def searchsorted(a: Operand, v: Operand, side: str = "left") -> ndarray:
    """Where in the sorted vector `a` each of `v` would go: to the "left" or "right" of equals."""
    ranked = asarray(a)
    return from_numpy(ranked.asnumpy().searchsorted(ranked._operand(v).asnumpy(), side), INT64)  # type: ignore[call-overload]
