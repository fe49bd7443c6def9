"""Operators that measure, make, move and pick. Most of a file's shape arithmetic is in these."""

import math
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np

from tinynet import nd
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import INT64
from tinynet.onnx.reading.operators.table import Ints, Known, operator, single
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import axis_of

WHOLE = (None, None, None)


def shaped(x: Tensor, *shape: int) -> Tensor:
    """`x.reshape` without Gluon's codes: a 0 is a size, and no sizes make a scalar."""
    return x if x.shape == shape else ops.reshape(x, shape=shape)


@operator("Shape")
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return Tensor(x.shape[start:end], INT64)


@operator("Size")
def size(x: Tensor) -> Tensor:
    return Tensor(x.size, INT64)


@operator("ConstantOfShape")
def constant_of_shape(shape: Known[Ints], *, value: np.ndarray | None = None) -> Tensor:
    cell = np.float32(0) if value is None else value.flat[0]
    return Tensor.wrap(np.full(shape, cell))


@operator("Range")
def range_(
    start: Tensor, limit: Known[float], delta: Known[float], *, stash_type: int = 1
) -> Tensor:
    first, step = start.item(), single(delta)
    count = max(math.ceil((single(limit) - first) / step), 0)
    return Tensor(first + np.arange(count) * step, start.dtype)


@operator("Reshape")
def reshape(x: Tensor, shape: Known[Ints], *, allowzero: int = 0) -> Tensor:
    sizes = [n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)]
    if -1 in sizes:
        sizes[sizes.index(-1)] = x.size // max(-math.prod(sizes), 1)
    return ops.reshape(x, shape=tuple(sizes))  # even if it changes nothing at this batch size


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return shaped(x, math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Known[Ints | None] = None) -> Tensor:
    ones = [axis for axis, n in enumerate(x.shape) if n == 1]
    gone = ones if axes is None else [axis_of(axis, x.ndim) for axis in axes]
    return shaped(x, *[n for axis, n in enumerate(x.shape) if axis not in gone])


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Known[Ints]) -> Tensor:
    sizes, added = list(x.shape), np.ravel(axes).tolist()
    for axis in sorted(axis_of(axis, x.ndim + len(added)) for axis in added):
        sizes.insert(axis, 1)
    return shaped(x, *sizes)


@operator("Transpose")
def transpose(x: Tensor, *, perm: Ints | None = None) -> Tensor:
    return x.transpose(axes=perm)


@operator("Expand")
def expand(x: Tensor, shape: Known[Ints]) -> Tensor:
    return ops.broadcast_to(x, shape=np.broadcast_shapes(x.shape, tuple(shape)))


@operator("Tile")
def tile(x: Tensor, repeats: Known[Ints]) -> Tensor:
    return x.tile(tuple(repeats))


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    return ops.concat(*parts, axis=axis_of(axis, parts[0].ndim))


@operator("Split")
def split(
    x: Tensor,
    split: Known[Ints | None] = None,
    *,
    axis: int = 0,
    num_outputs: int = 0,
    outputs: int,
) -> list[Tensor]:
    axis = axis_of(axis, x.ndim)
    if split and sum(split) != x.shape[axis]:
        raise ShapeError(f"cannot split axis {axis} of shape {x.shape} into {split}")
    bounds = accumulate(split or [math.ceil(x.shape[axis] / outputs)] * outputs, initial=0)
    return [ops.narrow(x, axis, start, stop) for start, stop in pairwise(bounds)]


@operator("Slice")
def slice_(
    x: Tensor,
    starts: Known[Ints],
    ends: Known[Ints],
    axes: Known[Ints | None] = None,
    steps: Known[Ints | None] = None,
) -> Tensor:
    key: list[tuple[int | None, ...]] = [WHOLE] * x.ndim
    for axis, start, end, step in zip(axes or range(x.ndim), starts, ends, steps or [1] * x.ndim):
        n = x.shape[axis]
        # A bound past either end becomes None, so that the key is the same for any batch size.
        runs_off = end >= n if step > 0 else end < -n
        key[axis] = max(start, -n), None if runs_off else end, step
    return ops.index(x, key=tuple(key))


def _positions(indices: Tensor, count: int) -> Tensor:
    return ops.as_index(indices, low=-count, high=count, what=f"an index into {count} entries")


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_of(axis, x.ndim)
    taken = ops.index(x, _positions(indices, x.shape[axis]), key=(WHOLE,) * axis + (ops.ARRAY,))
    return shaped(taken, *x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    grids = [Tensor(grid, INT64) for grid in np.indices(indices.shape, sparse=True)]
    grids[axis] = _positions(indices, x.shape[axis])
    return x[tuple(grids)]


def _columns(x: Tensor, indices: Tensor, first: int = 0) -> list[Tensor]:
    """The last axis of `indices`, as positions in the axes of `x` from `first` on."""
    return [
        _positions(shaped(indices[..., n], *indices.shape[:-1]), x.shape[first + n])
        for n in range(indices.shape[-1])
    ]


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    grids = [Tensor(grid, INT64) for grid in np.indices(indices.shape[:-1], sparse=True)]
    key = (*grids[:batch_dims], *_columns(x, indices, batch_dims))
    return shaped(x[key], *indices.shape[:-1], *x.shape[len(key) :])


@operator("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Literal["none", "add"] = "none"
) -> Tensor:
    columns = _columns(x, indices)

    def spread(values: Tensor) -> Tensor:
        return ops.scatter(values, *columns, key=(ops.ARRAY,) * len(columns), shape=x.shape)

    if reduction == "add":
        return x + spread(updates)
    return ops.where(spread(updates.ones_like()), spread(updates), x)


@operator("Trilu")
def trilu(x: Tensor, k: Known[int | None] = None, *, upper: int = 1) -> Tensor:
    k = single(k or 0)
    above = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    return ops.where(Tensor(above >= k if upper else above <= k), x, Tensor(0, x.dtype))


@operator("Pad")
def pad(
    x: Tensor,
    pads: Known[Ints],
    value: Known[float | None] = None,
    axes: Known[Ints | None] = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    for axis, before, after in zip(axes or range(x.ndim), pads, pads[len(pads) // 2 :]):
        axis = axis_of(axis, x.ndim)
        ends, cuts = (max(before, 0), max(after, 0)), (max(-before, 0), min(after, 0) or None)
        if any(ends) and mode == "constant":
            widths = (0, 0) * axis + ends + (0, 0) * (x.ndim - axis - 1)
            x = nd.pad(x, mode, widths, single(value or 0))
        if any(cuts):
            x = ops.narrow(x, axis, *cuts)
        if any(ends) and mode != "constant":
            n = x.shape[axis]
            x = resampled(x, {axis: ops.Border(n, n + sum(ends), ends[0], mode)})
    return x


def resampled(x: Tensor, maps: dict[int, ops.AxisMap]) -> Tensor:
    """Apply a map to each of these axes. `resample` itself leaves the first two alone."""
    if min(maps, default=0) >= 2 and x.ndim <= 5:
        every = [maps.get(axis) or ops.Border(n, n, 0) for axis, n in enumerate(x.shape)]
        return ops.resample(x, maps=tuple(every[2:]))
    for axis, axis_map in maps.items():
        before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        lines = shaped(x, math.prod(before), 1, n, math.prod(after))
        x = shaped(resampled(lines, {2: axis_map}), *before, axis_map.outputs, *after)
    return x


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, depth, height, width), b = x.shape, blocksize
    channels = depth // b**2
    if mode == "DCR":
        blocks = shaped(x, n, b, b, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = shaped(x, n, channels, b, b, height, width).transpose(0, 1, 4, 2, 5, 3)
    return shaped(blocks, n, channels, height * b, width * b)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, channels, height, width), b = x.shape, blocksize
    blocks = shaped(x, n, channels, height // b, b, width // b, b)
    blocks = blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return shaped(blocks, n, channels * b * b, height // b, width // b)
