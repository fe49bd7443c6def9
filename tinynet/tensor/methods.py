"""Tensor's methods that compute: functions of each element, and reductions."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from tinynet.core import ops
from tinynet.core.hints import Foreign
from tinynet.core.op import Op, Shape, float_dtype
from tinynet.core.window import whole_numbers
from tinynet.tensor.arguments import Axes, Operand, axes_of, axis_of, dtype_of
from tinynet.tensor.shaping import Shaping

if TYPE_CHECKING:
    from tinynet.tensor.core import Tensor


class Methods(Shaping):
    """The part of Tensor that only names ops.

    A reduction collapses `axis`, which is one axis, several, or None for all. With `keepdims` they
    stay with size 1, and with `exclude` it collapses the other axes. `dtype` converts the values
    first. `out` is there for NumPy's functions, such as `numpy.sum(x)`, and must be None.
    """

    __slots__ = ()
    view, permute, unsqueeze, to = Foreign(), Foreign(), Foreign(), Foreign()

    def copy(self) -> Tensor:
        """The same values in new memory. Gradients pass through."""
        return ops.copy(self)

    def detach(self) -> Tensor:
        """The same memory, cut off from the graph."""
        return ops.stop_gradient(self)

    def astype(self: Any, dtype: DTypeLike, copy: bool = True) -> Tensor:
        """The values as `dtype`. With `copy=False`, this very tensor if it has that type."""
        wanted = dtype_of(dtype)
        return ops.cast(self, dtype=wanted) if copy or wanted != self._data.dtype else self

    def as_np_ndarray(self) -> Tensor:
        """A view under NumPy's conventions, as `tinynet.np` makes them. Gradients pass through."""
        from tinynet.tensor.numpy_style import adopt

        return adopt(ops.reshape(self, shape=self.shape))

    def as_nd_ndarray(self: Any) -> Tensor:
        """This tensor under Gluon's conventions, as `tinynet.nd` makes them."""
        return self

    # Element by element

    def abs(self) -> Tensor:
        """The absolute value of each element."""
        return ops.absolute(self)

    def sign(self) -> Tensor:
        """-1, 0 or 1 for each element."""
        return ops.sign(self)

    def square(self) -> Tensor:
        """Each element times itself."""
        return ops.square(self)

    def sqrt(self) -> Tensor:
        """The square root of each element."""
        return ops.sqrt(self)

    def exp(self) -> Tensor:
        """e to the power of each element."""
        return ops.exp(self)

    def expm1(self) -> Tensor:
        """`exp(x) - 1`, accurate near 0."""
        return ops.expm1(self)

    def log(self) -> Tensor:
        """The natural logarithm of each element."""
        return ops.log(self)

    def log1p(self) -> Tensor:
        """`log(1 + x)`, accurate near 0."""
        return ops.log1p(self)

    def erf(self) -> Tensor:
        """Gauss's error function of each element."""
        return ops.erf(self)

    def sin(self) -> Tensor:
        """The sine of each element, in radians."""
        return ops.sin(self)

    def cos(self) -> Tensor:
        """The cosine of each element, in radians."""
        return ops.cos(self)

    def floor(self) -> Tensor:
        """Each element rounded down."""
        return ops.floor(self)

    def ceil(self) -> Tensor:
        """Each element rounded up."""
        return ops.ceil(self)

    def round(self) -> Tensor:
        """Each element rounded to a whole number. Halves go away from zero."""
        return ops.round_away(self)

    def relu(self) -> Tensor:
        """`max(x, 0)`. The slope at 0 is 0."""
        return ops.relu(self)

    def sigmoid(self) -> Tensor:
        """`1 / (1 + exp(-x))`."""
        return ops.sigmoid(self)

    def tanh(self) -> Tensor:
        """The hyperbolic tangent of each element."""
        return ops.tanh(self)

    def clip(self, a_min: Operand | None = None, a_max: Operand | None = None) -> Tensor:
        """Limit the values. None is no limit, and the gradient passes at both bounds."""
        if a_min is None:
            return ops.copy(self) if a_max is None else ops.minimum(self, a_max)
        return ops.maximum(self, a_min) if a_max is None else ops.clip(self, a_min, a_max)

    def softmax(self, axis: int = -1) -> Tensor:
        """`exp(x)`, scaled to sum to 1 along `axis`."""
        return ops.softmax(self, axis=axis_of(axis, self.ndim))

    def log_softmax(self, axis: int = -1) -> Tensor:
        """The logarithm of `softmax`, accurate where that would round to 0."""
        return ops.log_softmax(self, axis=axis_of(axis, self.ndim))

    def one_hot(
        self, depth: int, on_value: float = 1, off_value: float = 0, dtype: DTypeLike = "float32"
    ) -> Tensor:
        """For each label, a new last axis of `depth` values with `on_value` at that position."""
        hot = ops.one_hot(self, depth=whole_numbers("depth", depth)[0]).astype(dtype, copy=False)
        return hot if (on_value, off_value) == (1, 0) else ops.where(hot, on_value, off_value)

    # Reductions

    def _axes(self, axis: Axes, exclude: bool = False) -> Shape:
        return axes_of(axis, self.ndim, exclude)

    def _reduce(
        self, op: Op, axes: Shape, keepdims: bool, dtype: DTypeLike | None = None, out: None = None
    ) -> Tensor:
        if out is not None:
            raise TypeError("a Tensor's reductions take no out=. Assign the result: out[:] = ...")
        if keepdims not in (True, False):
            raise TypeError(f"keepdims must be True or False, got {keepdims!r}. Give dtype by name")
        x = self if dtype is None else self.astype(dtype, copy=False)
        y = op(x, axes=axes, keepdims=bool(keepdims))
        if len(axes) == self.ndim and not keepdims and y.shape != self._shape_left(()):
            y = ops.reshape(y, shape=())
        return y if dtype is None else y.astype(dtype, copy=False)

    def sum(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        exclude: bool = False,
        *,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Tensor:
        """The sum along `axis`, or with `exclude` along the other axes. Integers widen to int64."""
        return self._reduce(ops.reduce_sum, self._axes(axis, exclude), keepdims, dtype, out)

    def mean(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        exclude: bool = False,
        *,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Tensor:
        """The mean along `axis`, or with `exclude` along the other axes. It is a float."""
        return self._reduce(ops.reduce_mean, self._axes(axis, exclude), keepdims, dtype, out)

    def max(
        self, axis: Axes = None, keepdims: bool = False, exclude: bool = False, *, out: None = None
    ) -> Tensor:
        """The largest value along `axis`. Equal values share the gradient."""
        return self._reduce(ops.reduce_max, self._axes(axis, exclude), keepdims, out=out)

    def min(
        self, axis: Axes = None, keepdims: bool = False, exclude: bool = False, *, out: None = None
    ) -> Tensor:
        """The smallest value along `axis`. Equal values share the gradient."""
        return self._reduce(ops.reduce_min, self._axes(axis, exclude), keepdims, out=out)

    def prod(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        exclude: bool = False,
        *,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Tensor:
        """The product along `axis`. Integers widen to int64."""
        axes, x = self._axes(axis, exclude), self if dtype is None else self.astype(dtype)
        wanted = dtype or (x.dtype if x._data.dtype.kind == "f" else np.int64)
        product = ops.widened(x.astype(wanted, copy=False))
        for at in axes:
            product = _multiply_along(product, at)
        return product._reduce(ops.reduce_sum, axes, keepdims, wanted, out)

    def var(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        exclude: bool = False,
        *,
        ddof: int = 0,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Tensor:
        """The variance along `axis`: the squared deviations, divided by their count less `ddof`."""
        axes = self._axes(axis, exclude)
        squares = self._deviations(axes, dtype).square()
        variance = squares._reduce(ops.reduce_sum, axes, keepdims, out=out) / self._free(axes, ddof)
        return variance.astype(dtype or float_dtype(self._data), copy=False)

    def std(
        self,
        axis: Axes = None,
        keepdims: bool = False,
        exclude: bool = False,
        *,
        ddof: int = 0,
        dtype: DTypeLike | None = None,
        out: None = None,
    ) -> Tensor:
        """The square root of `var`. Its gradient is 0 where all values are equal."""
        axes = self._axes(axis, exclude)
        length = self._deviations(axes, dtype)._reduce(ops.reduce_norm, axes, keepdims, out=out)
        spread = length / math.sqrt(self._free(axes, ddof))
        return spread.astype(dtype or float_dtype(self._data), copy=False)

    def _deviations(self, axes: Shape, dtype: DTypeLike | None) -> Tensor:
        x = ops.widened(self if dtype is None else self.astype(dtype, copy=False))
        return x - ops.reduce_mean(x, axes=axes, keepdims=True)

    def _free(self, axes: Shape, ddof: int) -> int:
        return max(ops.count(self, axes) - ddof, 0)

    def norm(self, ord: int = 2, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The Euclidean length along `axis`, or with `ord=1` the sum of absolute values."""
        if ord not in (1, 2):
            raise ValueError(f"norm takes ord 1 or 2, got {ord!r}")
        if ord == 1:
            return ops.absolute(self).sum(axis, keepdims)
        return self._reduce(ops.reduce_norm, self._axes(axis), keepdims)

    def any(
        self, axis: Axes = None, keepdims: bool = False, exclude: bool = False, *, out: None = None
    ) -> Tensor:
        """Whether some value along `axis` is not zero."""
        return (self != 0).sum(axis, keepdims, exclude, out=out) > 0

    def all(
        self, axis: Axes = None, keepdims: bool = False, exclude: bool = False, *, out: None = None
    ) -> Tensor:
        """Whether no value along `axis` is zero."""
        return (self == 0).sum(axis, keepdims, exclude, out=out) == 0

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The position of the first largest value along `axis`, as a float."""
        axes = self._axes(axis if axis is None else axis_of(axis, self.ndim))
        return self._reduce(ops.argmax, axes, keepdims)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The position of the first smallest value along `axis`, as a float."""
        axes = self._axes(axis if axis is None else axis_of(axis, self.ndim))
        return self._reduce(ops.argmin, axes, keepdims)

    def cumsum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
    ) -> Tensor:
        """Running sums along `axis`, or along all the elements in order."""
        if out is not None:
            raise TypeError("cumsum takes no out=. Assign the result: out[:] = ...")
        x = ops.reshape(self, shape=(self.size,)) if axis is None else self
        x = x if dtype is None else x.astype(dtype, copy=False)
        sums = ops.cumsum(x, axis=axis_of(axis or 0, x.ndim), reverse=False)
        return sums if dtype is None else sums.astype(dtype, copy=False)


def _multiply_along(x: Tensor, axis: int) -> Tensor:
    """Multiply halves until the axis has size 1. Unlike `product / x`, the gradient survives 0s."""
    if not x.shape[axis]:
        return ops.reduce_sum(x, axes=(axis,), keepdims=True) + 1
    while half := x.shape[axis] // 2:
        pairs = ops.narrow(x, axis, 0, half) * ops.narrow(x, axis, half, 2 * half)
        odd = x.shape[axis] % 2
        x = ops.concat(pairs, ops.narrow(x, axis, -1, None), axis=axis) if odd else pairs
    return x
