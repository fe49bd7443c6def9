"""Arrays that will exist when a program runs. Offsets and strides count cells, not bytes."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tinynet.core.op import FLOAT32, Shape

type Dims = Sequence[tuple[int, int]]  # (size, stride) for each axis, outermost first
type Time = tuple[int, int]  # a place in the order of calls


class Buffer:
    """Memory: one of the caller's arrays (`slot`), a table (`contents`), or the program's own."""

    __slots__ = ("contents", "dtype", "ready", "size", "slot")

    def __init__(
        self,
        size: int,
        dtype: np.dtype = FLOAT32,
        slot: int | None = None,
        contents: np.ndarray | None = None,
    ) -> None:
        if size >= 2**31:
            raise OverflowError("kernels find cells by int32 offsets")
        self.size, self.dtype, self.slot, self.contents = size, dtype, slot, contents
        self.ready: Time = (0, 0)  # when it was last written


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """The strides of an array with no gaps, whose axes lie in `order`, outermost first."""
    return _dense_strides(shape, tuple(order or ()))


# A lowering asks these three the same few questions thousands of times.


@functools.lru_cache(512)
def _dense_strides(shape: Shape, order: Shape) -> Shape:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


@functools.lru_cache(512)
def _order(shape: Shape, strides: Shape) -> Shape:
    sizes = [abs(stride) if size > 1 else math.inf for size, stride in zip(shape, strides)]
    return tuple(sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True))


@functools.lru_cache(512)
def _fitted_strides(old: Shape, strides: Shape, new: Shape) -> Shape:
    kept = iter([stride for size, stride in zip(old, strides) if size != 1])
    return tuple([next(kept) if size != 1 else 0 for size in new])


def channels_last(ndim: int) -> Shape:
    return (0, *range(2, ndim), 1)


def merged(dims: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The same walk through memory, in as few axes as can be."""
    found: list[tuple[int, int]] = []
    for size, stride in dims:
        if size != 1:
            outer = found.pop()[0] if found and found[-1][1] == size * stride else 1
            found.append((outer * size, stride))
    return found


class View(NamedTuple):
    """Some of a buffer's cells, as NumPy would stride through them.

    own: a call touches only the share of the buffer that belongs to its own items.
    task_step: each task has a copy of its own, this far from the last.
    swept: a call goes through the buffer roughly in step with its items.
    """

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    own: bool = False
    task_step: int = 0
    swept: bool = False

    @staticmethod
    def new(shape: Shape, order: Sequence[int] | None = None, dtype: np.dtype = FLOAT32) -> View:
        return View(Buffer(math.prod(shape), dtype), 0, shape, dense_strides(shape, order))

    @staticmethod
    def table(contents: np.ndarray) -> View:
        buffer = Buffer(contents.size, contents.dtype, contents=contents)
        return View(buffer, 0, contents.shape, dense_strides(contents.shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dims(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.strides))

    @property
    def order(self) -> list[int]:
        """The axes from outermost to innermost. Those of size 1 come first."""
        return list(_order(self.shape, self.strides))

    @property
    def inner_axis(self) -> int | None:
        """The axis along which cells are adjacent, if there is one."""
        for axis, stride in enumerate(self.strides):
            if stride == 1 and self.shape[axis] > 1:
                return axis
        return None

    def strided(self, shape: Shape, strides: Shape, shift: int = 0) -> View:
        fields = self.buffer, self.offset + shift, shape, strides, False, 0, False
        return tuple.__new__(View, fields)  # quicker than View(...)

    def permuted(self, axes: Sequence[int]) -> View:
        shape, strides = self.shape, self.strides
        return self.strided(tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes]))

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, step * strides[axis]
        return self.strided(tuple(shape), tuple(strides), start * self.strides[axis])

    def fitted(self, shape: Shape) -> View:
        """In a shape that differs only by axes of size 1."""
        if shape == self.shape:
            return self
        return self.strided(shape, _fitted_strides(self.shape, self.strides, shape))

    def broadcast(self, shape: Shape) -> View:
        kept = [stride if size != 1 else 0 for size, stride in zip(self.shape, self.strides)]
        return self.strided(shape, (0,) * (len(shape) - len(kept)) + tuple(kept))

    def reshaped(self, shape: Shape) -> View | None:
        """The same cells in another shape, if strides can express that."""
        runs, strides = merged(zip(self.shape, self.strides)), []
        left, step = 1, 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, step = runs.pop()
            if left % size:
                return None
            strides.append(step)
            left, step = left // size, step * size
        return self.strided(shape, tuple(strides[::-1]))

    def in_shape(self, shape: Shape) -> View:
        """`reshaped`, where the caller knows that strides can express it."""
        view = self.reshaped(shape)
        assert view, f"no strides give {self.dims} the shape {shape}"
        return view

    def split(self, axis: int, parts: int) -> View:
        """With one axis cut in two, the outer of size `parts`."""
        shape, strides = list(self.shape), list(self.strides)
        inner = shape[axis] // parts
        shape[axis : axis + 1] = parts, inner
        strides.insert(axis, inner * strides[axis])
        return self.strided(tuple(shape), tuple(strides))

    def by_item(self, items: int, axis: int = 0) -> View:
        """Marked `own`, if cutting `axis` into that many items cuts the whole buffer likewise."""
        size = self.shape[axis]
        own = size * self.strides[axis] == self.buffer.size and size % items == 0
        return View(self.buffer, self.offset, self.shape, self.strides, own)

    def same_cells(self, other: View) -> bool:
        return self[:2] == other[:2] and merged(self.dims) == merged(other.dims)
