"""The Tensor that `tinynet.np` makes: the same memory, tape and ops, under NumPy's conventions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import INT64, Op, Shape
from tinynet.tensor.arguments import (
    Axes,
    Operand,
    ShapeLike,
    axes_of,
    axis_of,
    infer_size,
    shape_of,
)
from tinynet.tensor.core import Tensor


class ndarray(Tensor):
    """A Tensor whose methods mean what NumPy's do. Make one with `np.array` or `np.zeros`.

    Results may have no axes, comparisons are booleans, positions are int64, and `reshape` has no
    code but -1. It mixes with `nd`'s tensors: a result is of the kind of its first operand.

    >>> from tinynet import np
    >>> x = np.arange(4).reshape(2, 2)
    >>> x.sum(), x[0] > 0, x.flatten()
    (array(6.), array([False,  True]), array([0., 1., 2., 3.]))
    """

    __slots__ = ()

    def _apply(self, op: Op, operands: Sequence[Any], settings: dict[str, Any]) -> ndarray:
        result = super()._apply(op, operands, settings)
        result.__class__ = ndarray
        return result  # type: ignore[return-value]

    def _truth(self, mask: Tensor) -> ndarray:
        return adopt(mask.astype(np.bool_, copy=False))

    def _shape_left(self, shape: Shape) -> Shape:
        return shape

    def _axes(self, axis: Axes, exclude: bool = False) -> Shape:
        return () if axis == () and not exclude else axes_of(axis, self.ndim, exclude)

    def __getitem__(self, key: Any) -> ndarray:
        found = super().__getitem__(key)
        parts = [part for part in (key if type(key) is tuple else (key,)) if part is not ...]
        if found.shape == (1,) and len(parts) == self.ndim and all(map(_is_position, parts)):
            found = ops.reshape(found, shape=())
        return adopt(found)

    def __repr__(self) -> str:
        values = self.asnumpy()
        text = np.array2string(values, separator=", ", prefix="array(")
        shape = f", shape={self.shape}" if not self.size and self.ndim > 1 else ""
        dtype = "" if self.dtype in (np.float32, np.bool_) else f", dtype={values.dtype}"
        return f"array({text}{shape}{dtype})"

    def __str__(self) -> str:
        return str(self.asnumpy())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, super().__reduce__()

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        """The type of the elements. It equals both `np.float32` and "float32"."""
        return self._data.dtype

    @property
    def grad(self) -> Any:
        gradient = super().grad
        return gradient if gradient is None else adopt(gradient)

    def zeros_like(self) -> ndarray:
        return adopt(super().zeros_like())

    def ones_like(self) -> ndarray:
        return adopt(super().ones_like())

    def as_nd_ndarray(self) -> Tensor:
        """A view under Gluon's conventions. Gradients pass through."""
        view = ops.reshape(self, shape=self.shape or (1,))
        view.__class__ = Tensor
        return view

    def reshape(self, *sizes: ShapeLike, order: str = "C") -> ndarray:  # type: ignore[override]
        """A view in another shape, in which one size may be -1."""
        if order != "C":
            raise ValueError(f"the only order is 'C', got {order!r}. Transpose the array first")
        wanted = shape_of(sizes[0] if len(sizes) == 1 else sizes)
        try:
            return ops.reshape(self, shape=tuple(infer_size(self.size, wanted)))
        except ValueError:
            coded = 0 in wanted or min(wanted, default=0) < -1
            hint = ". Only nd.reshape has the codes 0, -2, -3 and -4: write the size" * coded
            raise ShapeError(
                f"cannot reshape {self.shape}, which has {self.size} elements, to {wanted}{hint}"
            ) from None

    def ravel(self) -> ndarray:
        """A view of all the elements along one axis."""
        return self.reshape(self.size)

    def flatten(self) -> ndarray:
        """A copy of all the elements along one axis."""
        return ops.copy(self.ravel())

    def squeeze(self, axis: Axes = None) -> ndarray:
        """A view without `axis`, which must have size 1. None drops all such axes."""
        return self.reshape(self._squeezed(axis))

    def _transposed(self, axes: Shape) -> Tensor:
        return ops.transposed_view(self, axes=axes)

    def flip(self, axis: Axes) -> Tensor:
        """A view in reverse order along `axis`."""
        return self._flipped(axis)

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        return super().swapaxes(axis1, axis2)

    def repeat(self, repeats: Operand, axis: int | None = None) -> Tensor:
        """Each entry along `axis`, `repeats` times in a row: one count, or one for each entry."""
        if isinstance(repeats, int | np.integer):
            return super().repeat(int(repeats), axis)
        length = self.size if axis is None else self.shape[axis_of(axis, self.ndim)]
        counts = ops.as_index(np.asarray(repeats), low=0, high=2**31, what="a count")
        return self.take(np.arange(length).repeat(counts), axis)

    def take(self, indices: Operand, axis: int | None = None, mode: str = "raise") -> ndarray:
        """The slices at `indices` along `axis`. None counts through all the elements."""
        x = self.ravel() if axis is None else self
        at = axis_of(axis or 0, x.ndim)
        return x[(slice(None),) * at + (x._positions(indices, at, mode, low=-x.shape[at]),)]

    def clip(self, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        return super().clip(min, max)

    def round(self, decimals: int = 0) -> Tensor:
        """Each element rounded to `decimals` places. Halves go to the even side."""
        if self._data.dtype.kind != "f" and decimals >= 0:
            return self.copy()
        if not decimals:
            return ops.round_even(self)
        x = ops.widened(self) if self._data.dtype.kind == "f" else self.astype(np.float64)
        scale = 10.0 ** abs(decimals)
        if decimals > 0:
            return (ops.round_even(x * scale) / scale).astype(self.dtype, copy=False)
        return (ops.round_even(x / scale) * scale).astype(self.dtype, copy=False)

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The position of the first largest value along `axis`."""
        return super().argmax(axis, keepdims).astype(INT64)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The position of the first smallest value along `axis`."""
        return super().argmin(axis, keepdims).astype(INT64)

    def argsort(self, axis: int | None = -1) -> ndarray:
        """The positions along `axis` in rising order of value. Equal values keep their order."""
        x = self.ravel() if axis is None else self
        return ops.argsort(x, axis=axis_of(axis or 0, x.ndim), descending=False)

    def take_along_axis(self, indices: Operand, axis: int | None = -1) -> ndarray:
        """From each line along `axis`, the entries that the same line of `indices` names."""
        x, positions = self.ravel() if axis is None else self, self._operand(indices)
        if positions.ndim != x.ndim:
            raise ShapeError(f"indices into {x.shape} need {x.ndim} axes, got {positions.shape}")
        at = axis_of(axis or 0, x.ndim)
        return adopt(x._along(x._positions(positions, at, "raise", low=-x.shape[at]), at))

    def sort(self, axis: int = -1) -> None:
        """Sort along `axis`, in place. `np.sort` gives a sorted copy, and can be recorded."""
        self[...] = self.take_along_axis(self.argsort(axis), axis)

    def nonzero(self) -> tuple[ndarray, ...]:
        """For each axis, the positions of the elements that are not zero."""
        return tuple([adopt(Tensor(found, INT64)) for found in self.asnumpy().nonzero()])

    def dot(self, b: Operand) -> Tensor:
        """Contract the last axis with the one before the last of `b`, or with its only one."""
        other = self._operand(b)
        if not self.ndim or not other.ndim:
            return self * other
        if other.ndim <= 2:
            return self @ other
        *stack, inner, columns = other.shape
        inner_first = other.transpose(other.ndim - 2, *range(other.ndim - 2), other.ndim - 1)
        product = self @ ops.reshape(inner_first, shape=(inner, math.prod(stack) * columns))
        return product.reshape(*self.shape[:-1], *stack, columns)


def _is_position(part: Any) -> bool:
    """Whether this part of an index removes its axis."""
    if isinstance(part, Tensor | np.ndarray):
        return not part.shape and part.dtype != np.bool_
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def _restore(restore: Any, arguments: tuple[Any, ...]) -> ndarray:
    return adopt(restore(*arguments))


def adopt(tensor: Any) -> ndarray:
    """Turn a tensor that was just made into an `ndarray`. It stays the same object."""
    tensor.__class__ = ndarray
    return tensor


class Preference:
    """Which kind of tensor the parameters, data loaders and image readers hand to a program."""

    numpy = False  # npx.set_np() sets it, for all threads


def preferred[T](value: T) -> T:
    """A new tensor, or a list, tuple or dict with some in it, in the kind that the program uses."""
    if Preference.numpy:
        if isinstance(value, Tensor):
            adopt(value)
        elif isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                preferred(item)
    return value
