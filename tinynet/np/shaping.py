"""Reshape, join, split and pick. Gradients pass through all of these."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tinynet import nd
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.core.window import whole_numbers
from tinynet.np.creation import asarray, together, tri, zeros
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Axes, Operand, ShapeLike, axis_of, shape_of
from tinynet.tensor.numpy_style import ndarray

__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "broadcast_arrays", "broadcast_to",
    "column_stack", "concat", "concatenate", "delete", "diag", "diagonal", "dstack", "expand_dims",
    "flip", "fliplr", "flipud", "hsplit", "hstack", "moveaxis", "ndim", "pad", "ravel", "repeat",
    "reshape", "roll", "rot90", "shape", "size", "split", "squeeze", "stack", "swapaxes", "take",
    "take_along_axis", "tile", "transpose", "tril", "triu", "vsplit", "vstack",
]  # fmt: skip


def shape(a: Operand) -> Shape:
    """The size of each axis."""
    return asarray(a).shape


def ndim(a: Operand) -> int:
    """The number of axes."""
    return asarray(a).ndim


def size(a: Operand, axis: int | None = None) -> int:
    """The number of elements, in all or along `axis`."""
    return asarray(a).size if axis is None else shape(a)[axis]


def reshape(a: Operand, shape: ShapeLike, order: str = "C") -> ndarray:
    """A view in another shape, in which one size may be -1."""
    return asarray(a).reshape(shape, order=order)


def ravel(a: Operand) -> ndarray:
    """A view of all the elements along one axis."""
    return asarray(a).ravel()


def squeeze(a: Operand, axis: Axes = None) -> ndarray:
    """A view without `axis`, which must have size 1. None drops all such axes."""
    return asarray(a).squeeze(axis)


def expand_dims(a: Operand, axis: ShapeLike) -> ndarray:
    """A view with a new axis of size 1 at each position in `axis`."""
    x, added = asarray(a), shape_of(axis)
    sizes = list(x.shape)
    for at in _distinct(added, x.ndim + len(added), order=True):
        sizes.insert(at, 1)
    return x.reshape(sizes)


def _distinct(axis: ShapeLike, ndim: int, order: bool = False) -> list[int]:
    axes = [axis_of(at, ndim) for at in shape_of(axis)]
    if len(set(axes)) < len(axes):
        raise ShapeError(f"an axis is named twice in {axis}")
    return sorted(axes) if order else axes


def atleast_1d(a: Operand) -> ndarray:
    """A view with at least one axis."""
    return reshape(a, shape(a) or 1)


def atleast_2d(a: Operand) -> ndarray:
    """A view with at least two axes. A vector becomes a row."""
    return reshape(a, (1,) * (2 - ndim(a)) + shape(a))


def transpose(a: Operand, axes: ShapeLike | None = None) -> Tensor:
    """A view with the axes in the given order, or reversed."""
    return asarray(a).transpose(axes=axes)


def swapaxes(a: Operand, axis1: int, axis2: int) -> Tensor:
    """A view with two axes in each other's places."""
    return asarray(a).swapaxes(axis1, axis2)


def moveaxis(a: Operand, source: ShapeLike, destination: ShapeLike) -> Tensor:
    """A view with some axes in new places, and the others in their old order."""
    x = asarray(a)
    moved, places = _distinct(source, x.ndim), _distinct(destination, x.ndim)
    if len(moved) != len(places):
        raise ShapeError(f"cannot move axes {source} to {destination}: the counts differ")
    order = [at for at in range(x.ndim) if at not in moved]
    for place, at in sorted(zip(places, moved)):
        order.insert(place, at)
    return x.transpose(axes=order)


def broadcast_to(array: Operand, shape: ShapeLike) -> ndarray:
    """A copy with its axes of size 1 stretched to `shape`."""
    return ops.broadcast_to(asarray(array), shape=shape_of(shape))


def broadcast_arrays(*args: Operand) -> tuple[ndarray, ...]:
    """Each array stretched to the shape that they have together."""
    arrays = together("broadcast_arrays", args)
    return tuple([broadcast_to(x, np.broadcast_shapes(*map(shape, arrays))) for x in arrays])


def tile(A: Operand, reps: ShapeLike) -> Tensor:
    """The whole array, repeated `reps` times along each of the last axes."""
    return asarray(A).tile(reps)


def repeat(a: Operand, repeats: Operand, axis: int | None = None) -> Tensor:
    """Each entry along `axis`, `repeats` times in a row: one count, or one for each entry."""
    return asarray(a).repeat(repeats, axis)


def flip(m: Operand, axis: Axes = None) -> Tensor:
    """A view in reverse order along `axis`, or along all."""
    return reshape(atleast_1d(m).flip(axis), shape(m))


def flipud(m: Operand) -> Tensor:
    """The rows in reverse order."""
    return flip(m, 0)


def fliplr(m: Operand) -> Tensor:
    """The columns in reverse order."""
    return flip(m, 1)


def rot90(m: Operand, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Tensor:
    """`k` quarter turns, from the first of `axes` towards the second."""
    x: Tensor = reshape(m, shape(m))
    first, second = _distinct(axes, x.ndim)
    for _ in range(k % 4):
        x = x.flip(second).swapaxes(first, second)
    return x


def roll(a: Operand, shift: ShapeLike, axis: Axes = None) -> ndarray:
    """Move the entries `shift` places along `axis`. Those that fall off come back at the start."""
    x = asarray(a)
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    for places, at in np.broadcast(shift, axis):
        at = axis_of(at, x.ndim)
        before, after = split(x, [-places % (x.shape[at] or 1)], at)
        x = concatenate([after, before], at)
    return x


def _require_list(name: str, axis: object) -> None:
    if isinstance(axis, Tensor | np.ndarray | list):
        raise TypeError(f"{name} takes its arrays in one list: np.{name}([a, b], axis=0)")


def concatenate(arrays: Sequence[Operand], axis: int | None = 0) -> ndarray:
    """Join arrays along an axis that they have. None joins all their elements."""
    _require_list("concatenate", axis)
    parts = [x.ravel() if axis is None else x for x in together("concatenate", arrays)]
    if not parts[0].ndim:
        raise ShapeError("arrays with no axes cannot be concatenated. Use np.stack")
    return ops.concat(*parts, axis=axis_of(axis or 0, parts[0].ndim))


concat = concatenate


def stack(arrays: Sequence[Operand], axis: int = 0) -> ndarray:
    """Join arrays of one shape along a new axis."""
    _require_list("stack", axis)
    return asarray(nd.stack(*together("stack", arrays), axis=axis))


def vstack(tup: Sequence[Operand]) -> ndarray:
    """Join arrays along the first axis. A vector is a row."""
    return concatenate([atleast_2d(x) for x in together("vstack", tup)])


def hstack(tup: Sequence[Operand]) -> ndarray:
    """Join arrays along the second axis, or vectors end to end."""
    parts = [atleast_1d(x) for x in together("hstack", tup)]
    return concatenate(parts, int(parts[0].ndim > 1))


def dstack(tup: Sequence[Operand]) -> ndarray:
    """Join arrays along the third axis."""
    parts = [atleast_2d(x) for x in together("dstack", tup)]
    return concatenate([x if x.ndim > 2 else expand_dims(x, 2) for x in parts], 2)


def column_stack(tup: Sequence[Operand]) -> ndarray:
    """Join arrays along the second axis. A vector is a column."""
    parts = together("column_stack", tup)
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in parts], 1)


def append(arr: Operand, values: Operand, axis: int | None = None) -> ndarray:
    """A copy of `arr` with `values` at its end."""
    return concatenate([arr, values], axis)


def array_split(ary: Operand, indices_or_sections: ShapeLike, axis: int = 0) -> list[ndarray]:
    """Cut `axis` at the given positions, or into that many parts of nearly equal size."""
    x = asarray(ary)
    at = axis_of(axis, x.ndim)
    if np.ndim(indices_or_sections):
        bounds = [0, *shape_of(list(np.asarray(indices_or_sections, np.int64))), x.shape[at]]
    elif (count := shape_of(indices_or_sections)[0]) < 1:
        raise ValueError(f"the number of parts must be at least 1, got {count}")
    else:
        each, extra = divmod(x.shape[at], count)
        bounds = [i * each + min(i, extra) for i in range(count + 1)]
    return [ops.narrow(x, at, start, stop) for start, stop in pairwise(bounds)]


def split(ary: Operand, indices_or_sections: ShapeLike, axis: int = 0) -> list[ndarray]:
    """Cut `axis` at the given positions, or into that many equal parts."""
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ShapeError(
            f"cannot split axis {axis} of {shape(ary)} into {indices_or_sections} equal parts. "
            "np.array_split allows unequal ones"
        )
    return parts


def vsplit(ary: Operand, indices_or_sections: ShapeLike) -> list[ndarray]:
    """`split` along the first axis."""
    return split(ary, indices_or_sections, 0)


def hsplit(ary: Operand, indices_or_sections: ShapeLike) -> list[ndarray]:
    """`split` along the second axis, or along a vector."""
    return split(ary, indices_or_sections, int(ndim(ary) > 1))


def pad(
    array: Operand, pad_width: Operand, mode: str = "constant", *, constant_values: Operand = 0
) -> ndarray:
    """Widen each axis by (before, after): "constant", "edge", "reflect", "symmetric" or "wrap"."""
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"mode must be constant, edge, reflect, symmetric or wrap, got {mode!r}")
    x: Tensor = asarray(array)
    widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2)).tolist()
    fills = np.broadcast_to(np.asarray(constant_values), (x.ndim, 2)).tolist()
    pairs = [whole_numbers("pad_width", ends, 2, least=0) for ends in widths]
    return asarray(x._padded(pairs, mode, fills))


def take(a: Operand, indices: Operand, axis: int | None = None, *, mode: str = "raise") -> ndarray:
    """The slices at `indices` along `axis`. One out of range may also "clip" or "wrap"."""
    return asarray(a).take(indices, axis, mode)


def take_along_axis(arr: Operand, indices: Operand, axis: int | None = -1) -> ndarray:
    """From each line along `axis`, the entries that the same line of `indices` names."""
    return asarray(arr).take_along_axis(indices, axis)


def delete(arr: Operand, obj: Operand | slice, axis: int | None = None) -> ndarray:
    """A copy without the slices along `axis` that `obj` names."""
    kept = np.ones(size(arr, axis), bool)
    kept[obj if isinstance(obj, slice) else asarray(np.arange(kept.size))[obj].asnumpy()] = False
    return take(arr, np.flatnonzero(kept), axis)


def diagonal(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    """The diagonal `offset` above the main one of two axes, as a new last axis."""
    x = asarray(moveaxis(a, (axis1, axis2), (-2, -1)))
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(min(x.shape[-2] - row, x.shape[-1] - column))
    return x[..., row + steps, column + steps]


def diag(v: Operand, k: int = 0) -> ndarray:
    """Diagonal `k` of a matrix, or the matrix that has this vector there."""
    x = asarray(v)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError(f"diag takes a vector or a matrix, got shape {x.shape}")
    cells = np.arange(x.size) + max(-k, 0), np.arange(x.size) + max(k, 0)
    return ops.scatter(x, *cells, key=(ops.ARRAY,) * 2, shape=(x.size + abs(k),) * 2)


def _lower(m: Operand, k: int) -> ndarray:
    """Whether each cell lies on or below diagonal `k`."""
    if ndim(m) < 2:
        raise ShapeError(f"expected a matrix or a stack of them, got shape {shape(m)}")
    return tri(shape(m)[-2], shape(m)[-1], k, bool)


def tril(m: Operand, k: int = 0) -> ndarray:
    """A copy of each matrix with zeros above diagonal `k`."""
    return ops.where(_lower(m, k), asarray(m), zeros((), asarray(m).dtype))


def triu(m: Operand, k: int = 0) -> ndarray:
    """A copy of each matrix with zeros below diagonal `k`."""
    return ops.where(_lower(m, k - 1), zeros((), asarray(m).dtype), asarray(m))
