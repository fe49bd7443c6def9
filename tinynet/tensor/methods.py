"""Tensor's operators and array methods: Gluon's spelling of the ops."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.hints import Foreign
from tinynet.core.op import Op, Shape
from tinynet.core.window import whole_numbers
from tinynet.tensor.arguments import (
    Axes,
    axes_of,
    axis_of,
    dtype_of,
    reshape_labels,
    resolve_reshape,
    shape_of,
)

if TYPE_CHECKING:
    from tinynet.tensor.core import Tensor

OPERANDS = (int, float, np.ndarray, np.generic, list, tuple)
NUMPY_PASSES = {"dtype", "out", "ddof"}  # np.sum(x) and its kin call x.sum() with these, unset


def _unary(op: Op) -> Callable[[Any], Tensor]:
    return lambda self: self._apply(op, (self,), {})


def _binary(op: Op, swap: bool = False) -> Callable[[Any, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        if not isinstance(other, Methods) and not isinstance(other, OPERANDS):
            return NotImplemented
        return self._apply(op, (other, self) if swap else (self, other), {})

    return method


def _reduction(op: Op) -> Callable[..., Tensor]:
    def method(
        self: Tensor, axis: Axes = None, keepdims: bool = False, exclude: bool = False, **numpy: Any
    ) -> Tensor:
        if any(value not in (None, 0) for value in numpy.values()) or numpy.keys() - NUMPY_PASSES:
            raise TypeError(f"{op} takes axis, keepdims and exclude, got {sorted(numpy)}")
        return op(self, axes=axes_of(axis, self.ndim, exclude), keepdims=bool(keepdims))

    return method


def _open_grid(shape: Shape) -> Sequence[np.ndarray]:
    return [np.arange(shape[0])] if len(shape) == 1 else np.indices(shape, sparse=True)


class Methods:
    """The half of Tensor that only names ops."""

    __slots__ = ()
    _data: Any

    @property
    def shape(self) -> Shape:
        return self._data.shape

    @property
    def ndim(self) -> int:
        return len(self._data.shape)

    @property
    def size(self) -> int:
        return self._data.size

    @property
    def dtype(self) -> type:
        return self._data.dtype.type

    __add__, __radd__ = _binary(ops.add), _binary(ops.add, swap=True)
    __sub__, __rsub__ = _binary(ops.subtract), _binary(ops.subtract, swap=True)
    __mul__, __rmul__ = _binary(ops.multiply), _binary(ops.multiply, swap=True)
    __truediv__, __rtruediv__ = _binary(ops.divide), _binary(ops.divide, swap=True)
    __floordiv__, __rfloordiv__ = _binary(ops.floor_divide), _binary(ops.floor_divide, swap=True)
    __mod__, __rmod__ = _binary(ops.remainder), _binary(ops.remainder, swap=True)
    __rpow__ = _binary(ops.power, swap=True)
    __lt__, __le__ = _binary(ops.less), _binary(ops.less_equal)
    __gt__, __ge__ = _binary(ops.greater), _binary(ops.greater_equal)
    __eq__, __ne__ = _binary(ops.equal), _binary(ops.not_equal)  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__ = _unary(ops.negative)
    __abs__ = abs = _unary(ops.absolute)
    __pos__ = copy = _unary(ops.copy)
    exp, expm1, log, log1p = _unary(ops.exp), _unary(ops.expm1), _unary(ops.log), _unary(ops.log1p)
    sqrt, square, erf = _unary(ops.sqrt), _unary(ops.square), _unary(ops.erf)
    sin, cos, sign = _unary(ops.sin), _unary(ops.cos), _unary(ops.sign)
    floor, ceil, round = _unary(ops.floor), _unary(ops.ceil), _unary(ops.round_away)
    relu, sigmoid, tanh = _unary(ops.relu), _unary(ops.sigmoid), _unary(ops.tanh)
    sum, mean = _reduction(ops.reduce_sum), _reduction(ops.reduce_mean)
    max, min = _reduction(ops.reduce_max), _reduction(ops.reduce_min)
    view, permute, unsqueeze, to = Foreign(), Foreign(), Foreign(), Foreign()

    def __pow__(self, exponent: Any) -> Tensor:
        if type(exponent) is int and exponent == 2:
            return ops.square(self)
        if type(exponent) is int and exponent == 3:  # a general power takes ten times as long
            return ops.square(self) * self
        return ops.power(
            self, float(exponent) if type(exponent) is int and exponent < 0 else exponent
        )

    def __and__(self, other: Any) -> Tensor:
        return self._require_mask("&") * ops.not_equal(self._operand(other), 0)

    def __or__(self, other: Any) -> Tensor:
        return ops.maximum(self._require_mask("|"), ops.not_equal(self._operand(other), 0))

    def __xor__(self, other: Any) -> Tensor:
        return ops.not_equal(self._require_mask("^"), ops.not_equal(self._operand(other), 0))

    def __invert__(self) -> Tensor:
        return ops.equal(self._require_mask("~"), 0)

    def _require_mask(self: Any, symbol: str) -> Tensor:
        if not self._is_mask and self.dtype is not np.bool_:
            raise TypeError(
                f"{symbol} combines the results of comparisons, as in (x > 0) & (x < 1)"
            )
        return self

    def _operand(self, value: Any) -> Tensor:
        raise NotImplementedError

    def __matmul__(self, other: Any) -> Tensor:
        other = self._operand(other)
        a = self.reshape(1, self.size) if self.ndim == 1 else self
        b = other.reshape(other.size, 1) if other.ndim == 1 else other
        if min(a.ndim, b.ndim) < 2:
            raise ShapeError(f"@ needs at least one axis, got shapes {a.shape} and {b.shape}")
        product = ops.matmul(a, b, flip_a=False, flip_b=False)
        *stack, rows, columns = product.shape
        shape = (*stack, *[rows] * (self.ndim > 1), *[columns] * (other.ndim > 1)) or (1,)
        return product if shape == product.shape else ops.reshape(product, shape=shape)

    def __rmatmul__(self, other: Any) -> Tensor:
        return self._operand(other) @ self

    def clip(self, a_min: float | None, a_max: float | None) -> Tensor:
        """Limit the values. The gradient passes at both bounds."""
        if a_min is None:
            return ops.copy(self) if a_max is None else ops.minimum(self, a_max)
        return ops.maximum(self, a_min) if a_max is None else ops.clip(self, a_min, a_max)

    def norm(self, ord: int = 2, axis: Axes = None, keepdims: bool = False) -> Tensor:
        if ord not in (1, 2):
            raise ValueError(f"norm takes ord 1 or 2, got {ord!r}")
        if ord == 1:
            return ops.absolute(self).sum(axis, keepdims)
        return ops.reduce_norm(self, axes=axes_of(axis, self.ndim), keepdims=keepdims)

    def var(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Tensor:
        """The biased variance, as in NumPy."""
        return (self - self.mean(axis, True)).square().mean(axis, keepdims, **numpy)

    def std(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Tensor:
        count = ops.count(self, axes_of(axis, self.ndim))
        return (self - self.mean(axis, True, **numpy)).norm(2, axis, keepdims) / math.sqrt(count)

    def any(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Tensor:
        return (self != 0).sum(axis, keepdims, **numpy) > 0

    def all(self, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Tensor:
        return (self == 0).sum(axis, keepdims, **numpy) == 0

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The position of the first largest value, as a float."""
        axes = axes_of(axis if axis is None else axis_of(axis, self.ndim), self.ndim)
        return ops.argmax(self, axes=axes, keepdims=keepdims)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        axes = axes_of(axis if axis is None else axis_of(axis, self.ndim), self.ndim)
        return ops.argmin(self, axes=axes, keepdims=keepdims)

    def softmax(self, axis: int = -1) -> Tensor:
        return ops.softmax(self, axis=axis_of(axis, self.ndim))

    def log_softmax(self, axis: int = -1) -> Tensor:
        return ops.log_softmax(self, axis=axis_of(axis, self.ndim))

    def one_hot(
        self, depth: int, on_value: float = 1, off_value: float = 0, dtype: Any = "float32"
    ) -> Tensor:
        hot = ops.one_hot(self, depth=whole_numbers("depth", depth)[0]).astype(dtype, copy=False)
        return hot if (on_value, off_value) == (1, 0) else ops.where(hot, on_value, off_value)

    def astype(self: Any, dtype: Any, copy: bool = True) -> Tensor:
        dtype = dtype_of(dtype)
        return ops.cast(self, dtype=dtype) if copy or dtype != self._data.dtype else self

    def detach(self) -> Tensor:
        """The same memory, cut off from the graph."""
        return ops.stop_gradient(self)

    def reshape(self, *sizes: Any, shape: Any = None, reverse: bool = False) -> Tensor:
        """A view in another shape. See `resolve_reshape` for the codes 0 to -4."""
        codes = shape_of(shape if shape is not None else sizes[0] if len(sizes) == 1 else sizes)
        order = slice(None, None, -1 if reverse else 1)
        return ops.reshape(self, shape=resolve_reshape(self.shape[order], codes[order])[order])

    def reshape_like(self, other: Tensor) -> Tensor:
        return ops.reshape(self, shape=other.shape)

    def flatten(self) -> Tensor:
        """A copy with one row per example."""
        return ops.copy(ops.reshape(self, shape=(*self.shape[:1], math.prod(self.shape[1:]))))

    def expand_dims(self, axis: int) -> Tensor:
        at = axis_of(axis, self.ndim + 1)
        return ops.copy(ops.reshape(self, shape=(*self.shape[:at], 1, *self.shape[at:])))

    def squeeze(self, axis: Axes = None) -> Tensor:
        ones = tuple(a for a, n in enumerate(self.shape) if n == 1)
        axes = ones if axis is None else axes_of(axis, self.ndim)
        return ops.copy(ops.reshape(self, shape=ops.reduced_shape(self.shape, axes, False)))

    def transpose(self, *order: Any, axes: Any = None) -> Tensor:
        """A copy with the axes in the given order, or reversed."""
        given = axes if axes is not None else order[0] if len(order) == 1 else order
        listed = () if given is None else shape_of(given)
        found = tuple(axis_of(a, self.ndim) for a in listed or range(self.ndim)[::-1])
        if sorted(found) != list(range(self.ndim)):
            raise ShapeError(f"transposing {self.shape} needs each axis once, got {given}")
        return ops.transpose(self, axes=found)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    def swapaxes(self, dim1: int, dim2: int) -> Tensor:
        order, a, b = list(range(self.ndim)), axis_of(dim1, self.ndim), axis_of(dim2, self.ndim)
        order[a], order[b] = b, a
        return self.transpose(order)

    def broadcast_to(self, shape: Any) -> Tensor:
        return ops.broadcast_to(self, shape=shape_of(shape))

    def flip(self, axis: Axes) -> Tensor:
        flipped = axes_of(axis, self.ndim)
        key = tuple((None, None, -1 if a in flipped else 1) for a in range(self.ndim))
        return ops.copy(ops.index(self, key=key))

    def tile(self, reps: Any) -> Tensor:
        counts = (1,) * (self.ndim - len(shape_of(reps))) + shape_of(reps)
        sizes = (1,) * (len(counts) - self.ndim) + self.shape
        spaced = ops.reshape(self, shape=tuple(n for size in sizes for n in (1, size)))
        tiled = spaced.broadcast_to([n for pair in zip(counts, sizes) for n in pair])
        return ops.reshape(tiled, shape=tuple(a * b for a, b in zip(counts, sizes)))

    def repeat(self, repeats: int, axis: int | None = None) -> Tensor:
        if axis is None:
            return self.reshape(-1).repeat(repeats, 0)
        at = axis_of(axis, self.ndim)
        before, size, after = self.shape[:at], self.shape[at], self.shape[at + 1 :]
        spaced = ops.reshape(self, shape=(*before, size, 1, *after))
        repeated = spaced.broadcast_to((*before, size, repeats, *after))
        return ops.reshape(repeated, shape=(*before, size * repeats, *after))

    def slice_axis(self, axis: int, begin: int, end: int | None) -> Tensor:
        return ops.copy(ops.narrow(self, axis_of(axis, self.ndim), begin, end))

    def split(self, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Any:
        """Equal parts along `axis`, in a list unless there is only one."""
        length = self.shape[axis_of(axis, self.ndim)]
        if num_outputs < 1 or length % num_outputs:
            raise ShapeError(f"cannot split axis {axis} of {self.shape} into {num_outputs} parts")
        size = length // num_outputs
        parts = [self.slice_axis(axis, i * size, (i + 1) * size) for i in range(num_outputs)]
        parts = [part.squeeze(axis) for part in parts] if squeeze_axis else parts
        return parts if num_outputs > 1 else parts[0]

    def _positions(self, indices: Any, axis: int, mode: str) -> Tensor:
        size, found = self.shape[axis], self._operand(indices)
        if mode not in ("raise", "clip", "wrap"):
            raise ValueError(f"mode must be 'raise', 'clip' or 'wrap', got {mode!r}")
        if mode != "raise":
            found = found.clip(0, size - 1) if mode == "clip" else found % size
        return ops.as_index(found, low=0, high=size, what=f"an index into {size} entries")

    def take(self, indices: Any, axis: int = 0, mode: str = "raise") -> Tensor:
        """The slices at `indices` along `axis`."""
        at = axis_of(axis, self.ndim)
        key = ((None, None, None),) * at + (ops.ARRAY,)
        return ops.index(self, self._positions(indices, at, mode), key=key)

    def pick(
        self, index: Any, axis: int = -1, keepdims: bool = False, mode: str = "raise"
    ) -> Tensor:
        """From each line along `axis`, the one entry that `index` names."""
        at = axis_of(axis, self.ndim)
        positions = self._positions(index, at, mode)
        others = self.shape[:at] + self.shape[at + 1 :]
        grids = list(map(positions.wrap, _open_grid(others)))
        grids.insert(at, reshape_labels(positions, others or (1,)))
        picked = ops.index(self, *grids, key=(ops.ARRAY,) * len(grids))
        if not keepdims:
            return picked
        return ops.reshape(picked, shape=ops.reduced_shape(self.shape, (at,), True))
