"""Functions that rearrange, join and widen arrays, and leave the values as they are."""

from collections.abc import Sequence
from typing import Literal

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.window import whole_numbers
from tinynet.nd.options import gluon_options, tensors_of
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Axes, Operand, ShapeLike, axis_of

__all__ = [
    "broadcast_to", "concat", "concatenate", "expand_dims", "flatten", "flip", "pad", "repeat",
    "reshape", "reshape_like", "split", "squeeze", "stack", "swapaxes", "tile", "transpose",
]  # fmt: skip


@gluon_options
def reshape(data: Operand, shape: ShapeLike, *sizes: int, reverse: bool = False) -> Tensor:
    """A view in another shape, given as one tuple or size by size.

    A size of 0 keeps an axis, -1 is inferred, -2 keeps all the rest, -3 merges two axes, and -4
    splits one into the next two sizes. With `reverse`, these are matched from the right.

    >>> reshape([[[1, 2], [3, 4]]], (0, -1)).shape
    (1, 4)
    """
    return Tensor.reshape(as_tensor(data), shape, *sizes, reverse=reverse)


@gluon_options
def reshape_like(
    lhs: Operand,
    rhs: Tensor,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Tensor:
    """A view of `lhs` in the shape of `rhs`.

    With bounds, the sizes `rhs_begin:rhs_end` of `rhs` replace only its own `lhs_begin:lhs_end`.
    """
    x = as_tensor(lhs)
    shape = list(x.shape)
    shape[lhs_begin:lhs_end] = rhs.shape[rhs_begin:rhs_end]
    return ops.reshape(x, shape=tuple(shape))


@gluon_options
def flatten(data: Operand) -> Tensor:
    """A copy with one row per example: (2, 3, 4) becomes (2, 12)."""
    return Tensor.flatten(as_tensor(data))


@gluon_options
def expand_dims(data: Operand, axis: int) -> Tensor:
    """A copy with a new axis of size 1 at `axis`."""
    return as_tensor(data).expand_dims(axis)


@gluon_options
def squeeze(data: Operand, axis: Axes = None) -> Tensor:
    """A copy without the given axes of size 1, or without all of them. One axis always stays."""
    return Tensor.squeeze(as_tensor(data), axis)


@gluon_options
def transpose(data: Operand, axes: Axes = None, *more: int) -> Tensor:
    """A copy with the axes in the order given, as a tuple or one by one, or else reversed."""
    return Tensor.transpose(as_tensor(data), axes, *more)


@gluon_options
def swapaxes(data: Operand, dim1: int, dim2: int) -> Tensor:
    """A copy with two axes exchanged."""
    return Tensor.swapaxes(as_tensor(data), dim1, dim2)


@gluon_options
def flip(data: Operand, axis: Axes) -> Tensor:
    """A copy in reverse order along one axis or several."""
    return as_tensor(data).flip(axis)


@gluon_options
def broadcast_to(data: Operand, shape: ShapeLike) -> Tensor:
    """A copy with the axes of size 1 stretched to `shape`, in which a 0 keeps an axis."""
    return Tensor.broadcast_to(as_tensor(data), shape)


@gluon_options
def tile(data: Operand, reps: ShapeLike) -> Tensor:
    """The whole array, repeated `reps` times along each axis: [1, 2] by 2 is [1, 2, 1, 2]."""
    return as_tensor(data).tile(reps)


@gluon_options
def repeat(data: Operand, repeats: int, axis: int | None = None) -> Tensor:
    """Each slice along `axis`, or each cell, repeated in place: [1, 2] by 2 is [1, 1, 2, 2]."""
    return Tensor.repeat(as_tensor(data), repeats, axis)


@gluon_options
def split(
    data: Operand, num_outputs: int, axis: int = 1, squeeze_axis: bool = False
) -> Tensor | list[Tensor]:
    """Equal parts along `axis`: a list of tensors, or the tensor itself if there is only one."""
    return Tensor.split(as_tensor(data), num_outputs, axis, squeeze_axis)


@gluon_options
def concat(*data: Operand, dim: int = 1, axis: int | None = None) -> Tensor:
    """Join arrays along an axis that they have: by default the channels. `axis` is also `dim`.

    >>> concat([[1, 2]], [[3]]).tolist()
    [[1, 2, 3]]
    """
    arrays = tensors_of("concat", data)
    return ops.concat(*arrays, axis=axis_of(dim if axis is None else axis, arrays[0].ndim))


@gluon_options
def concatenate(arrays: Sequence[Operand], axis: int = 0) -> Tensor:
    """`concat`, as NumPy spells it."""
    return concat(*arrays, dim=axis)


@gluon_options
def stack(*data: Operand, axis: int = 0) -> Tensor:
    """Join arrays of one shape along a new axis."""
    arrays = tensors_of("stack", data, same_shape=True)
    old, at = arrays[0].shape, axis_of(axis, arrays[0].ndim + 1)
    return ops.concat(*[ops.reshape(x, shape=(*old[:at], 1, *old[at:])) for x in arrays], axis=at)


@gluon_options
def pad(
    data: Operand,
    mode: Literal["constant", "edge", "reflect"],
    pad_width: Sequence[int],
    constant_value: float = 0,
) -> Tensor:
    """Widen each axis by (before, after). `pad_width` lists those pairs in one flat tuple.

    >>> pad([1, 2, 3], "reflect", (2, 0)).tolist()
    [3, 2, 1, 2, 3]
    """
    x = as_tensor(data)
    if isinstance(pad_width, Sequence) and len(pad_width) != 2 * x.ndim:
        raise ShapeError(f"pad_width needs two numbers per axis of {x.shape}, got {pad_width}")
    widths = whole_numbers("pad_width", pad_width, 2 * x.ndim, least=0)
    if mode not in ("constant", "edge", "reflect"):
        raise ValueError(f"mode must be 'constant', 'edge' or 'reflect', got {mode!r}")
    fills = [(constant_value, constant_value)] * x.ndim
    return x._padded(list(zip(widths[::2], widths[1::2])), mode, fills)
