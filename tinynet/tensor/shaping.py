"""Tensor's methods that move values without changing them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Array, Shape
from tinynet.tensor.arguments import (
    Axes,
    Operand,
    ShapeLike,
    axes_of,
    axis_of,
    reshape_labels,
    resolve_reshape,
    shape_of,
)
from tinynet.tensor.operators import Operators

if TYPE_CHECKING:
    from tinynet.tensor.core import Tensor


def _open_grid(shape: Shape) -> Sequence[np.ndarray]:
    return [np.arange(shape[0])] if len(shape) == 1 else np.indices(shape, sparse=True)


class Shaping(Operators):
    """The part of Tensor that reshapes, repeats and picks."""

    __slots__ = ()

    def reshape(
        self, *sizes: ShapeLike, shape: ShapeLike | None = None, reverse: bool = False
    ) -> Tensor:
        """A view in another shape. With `reverse`, the codes below are read from the right.

        0 keeps an axis, -1 is inferred, -2 keeps the remaining axes, -3 merges two, and -4 splits
        one into the two sizes that follow it.
        """
        codes = shape_of(shape if shape is not None else sizes[0] if len(sizes) == 1 else sizes)
        order = slice(None, None, -1 if reverse else 1)
        return ops.reshape(self, shape=resolve_reshape(self.shape[order], codes[order])[order])

    def reshape_like(self, other: Tensor) -> Tensor:
        """A view in the shape of `other`."""
        return ops.reshape(self, shape=other.shape)

    def flatten(self) -> Tensor:
        """A copy with one row per example."""
        return ops.copy(ops.reshape(self, shape=(*self.shape[:1], math.prod(self.shape[1:]))))

    def expand_dims(self, axis: int) -> Tensor:
        """A copy with a new axis of size 1 at position `axis`."""
        at = axis_of(axis, self.ndim + 1)
        return ops.copy(ops.reshape(self, shape=(*self.shape[:at], 1, *self.shape[at:])))

    def squeeze(self, axis: Axes = None) -> Tensor:
        """A copy without `axis`, which must have size 1. None drops all such axes."""
        return ops.copy(ops.reshape(self, shape=self._squeezed(axis)))

    def _squeezed(self, axis: Axes) -> Shape:
        ones = [a for a, n in enumerate(self.shape) if n == 1]
        axes = ones if axis is None else axes_of(axis, self.ndim)
        if self.size and not set(axes) <= set(ones):
            raise ShapeError(f"cannot squeeze axis {axis} of {self.shape}: its size is not 1")
        return self._shape_left(tuple([n for a, n in enumerate(self.shape) if a not in axes]))

    def transpose(self, *order: ShapeLike | None, axes: ShapeLike | None = None) -> Tensor:
        """The axes in the given order, or reversed: a copy in `nd`, and a view in `np`."""
        given = axes if axes is not None else order[0] if len(order) == 1 else order
        listed = () if given is None else shape_of(given)
        found = tuple(axis_of(a, self.ndim) for a in listed or range(self.ndim)[::-1])
        if sorted(found) != list(range(self.ndim)):
            raise ShapeError(f"transposing {self.shape} needs each axis once, got {given}")
        return self._transposed(found)

    def _transposed(self, axes: Shape) -> Tensor:
        return ops.transpose(self, axes=axes)

    @property
    def T(self) -> Tensor:
        """`transpose()`, which reverses the axes."""
        return self.transpose()

    def swapaxes(self, dim1: int, dim2: int) -> Tensor:
        """The `transpose` in which two axes change places."""
        order, a, b = list(range(self.ndim)), axis_of(dim1, self.ndim), axis_of(dim2, self.ndim)
        order[a], order[b] = b, a
        return self.transpose(order)

    def broadcast_to(self, shape: ShapeLike) -> Tensor:
        """A copy with its axes of size 1 stretched to `shape`, in which 0 keeps an axis."""
        sizes = shape_of(shape)
        old = (0,) * (len(sizes) - self.ndim) + self.shape
        return ops.broadcast_to(self, shape=tuple([new or n for new, n in zip(sizes, old)]))

    def flip(self, axis: Axes) -> Tensor:
        """A copy in reverse order along `axis`."""
        return ops.copy(self._flipped(axis))

    def _flipped(self, axis: Axes) -> Tensor:
        flipped = axes_of(axis, self.ndim)
        key = tuple((None, None, -1 if a in flipped else 1) for a in range(self.ndim))
        return ops.index(self, key=key)

    def tile(self, reps: ShapeLike) -> Tensor:
        """The whole array, repeated `reps` times along each of the last axes."""
        counts = (1,) * (self.ndim - len(shape_of(reps))) + shape_of(reps)
        sizes = (1,) * (len(counts) - self.ndim) + self.shape
        spaced = ops.reshape(self, shape=tuple(n for size in sizes for n in (1, size)))
        tiled = ops.broadcast_to(spaced, shape=tuple(n for two in zip(counts, sizes) for n in two))
        return ops.reshape(tiled, shape=tuple(a * b for a, b in zip(counts, sizes)))

    def repeat(self, repeats: int, axis: int | None = None) -> Tensor:
        """Each entry along `axis`, `repeats` times in a row. None flattens the array first."""
        if axis is None:
            return ops.reshape(self, shape=(self.size,)).repeat(repeats, 0)
        at = axis_of(axis, self.ndim)
        before, size, after = self.shape[:at], self.shape[at], self.shape[at + 1 :]
        spaced = ops.reshape(self, shape=(*before, size, 1, *after))
        repeated = ops.broadcast_to(spaced, shape=shape_of((*before, size, repeats, *after)))
        return ops.reshape(repeated, shape=shape_of((*before, size * repeats, *after)))

    def slice_axis(self, axis: int, begin: int, end: int | None) -> Tensor:
        """A copy of `x[begin:end]` along `axis`."""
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

    def _padded(
        self, widths: Sequence[Shape], mode: str, fills: Sequence[Sequence[float]]
    ) -> Tensor:
        """Wider along each axis by (before, after), in a mode of `numpy.pad` that copies."""
        images = 3 <= self.ndim <= 5 and self.size and self._data.dtype.kind == "f"
        if mode != "constant" and images and not any(widths[0] + widths[1]):
            return ops.resample(self, maps=ops.border_maps(self.shape[2:], tuple(widths[2:]), mode))
        x: Array = self
        for axis, ends in enumerate(widths):
            x = x._widened(axis, ends, mode, fills[axis]) if any(ends) else x
        return ops.copy(x) if x is self else x

    def _widened(self, axis: int, ends: Shape, mode: str, fills: Sequence[float]) -> Tensor:
        if mode != "constant":
            sources = np.pad(np.arange(self.shape[axis]), ends, mode)  # type: ignore[call-overload]
            return Shaping.take(self, sources, axis)
        shapes = [(*self.shape[:axis], n, *self.shape[axis + 1 :]) for n in ends]
        margins = [np.full(size, fill, self._data.dtype) for size, fill in zip(shapes, fills)]
        return ops.concat(margins[0], self, margins[1], axis=axis)

    def _along(self, positions: Tensor, axis: int) -> Tensor:
        """Read each line along `axis` at its own positions."""
        grid = list(map(positions.wrap, np.indices(self.shape, sparse=True)))
        grid[axis] = positions
        return ops.index(self, *grid, key=(ops.ARRAY,) * self.ndim)

    def _positions(self, indices: Operand, axis: int, mode: str, low: int = 0) -> Tensor:
        size, found = self.shape[axis], self._operand(indices)
        if mode not in ("raise", "clip", "wrap"):
            raise ValueError(f"mode must be 'raise', 'clip' or 'wrap', got {mode!r}")
        if mode != "raise":
            found = found.clip(0, size - 1) if mode == "clip" else found % size
        return ops.as_index(found, low=low, high=size, what=f"an index into {size} entries")

    def take(self, indices: Operand, axis: int = 0, mode: str = "raise") -> Tensor:
        """The slices at `indices` along `axis`. One out of range may also "clip" or "wrap"."""
        at = axis_of(axis, self.ndim)
        key = ((None, None, None),) * at + (ops.ARRAY,)
        return ops.index(self, self._positions(indices, at, mode), key=key)

    def pick(
        self, index: Operand, axis: int = -1, keepdims: bool = False, mode: str = "raise"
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
