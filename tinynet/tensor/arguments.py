"""Turn the axes, shapes and indices that users write into the plain forms that ops take."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape

if TYPE_CHECKING:
    from tinynet.tensor.core import Tensor

type Axes = int | tuple[int, ...] | list[int] | None
type ShapeLike = int | Sequence[int]
type Operand = Tensor | ArrayLike  # a tensor, a NumPy array, a list or a number


def axis_of(axis: int, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise ShapeError(f"axis {axis} is out of range for an array with {ndim} axes")
    return int(axis) % ndim


def axes_of(axis: Axes, ndim: int, exclude: bool = False) -> Shape:
    if axis is None or (isinstance(axis, tuple | list) and not axis):
        return tuple(range(ndim))
    chosen = {axis_of(a, ndim) for a in (axis if isinstance(axis, tuple | list) else [axis])}
    return tuple([a for a in range(ndim) if (a in chosen) != exclude])


def shape_of(shape: Any) -> Shape:
    several = isinstance(shape, tuple | list) or (type(shape) is np.ndarray and shape.ndim > 0)
    return tuple(map(operator.index, shape if several else [shape]))


def dtype_of(dtype: DTypeLike) -> np.dtype:
    found = np.dtype(dtype)
    if found.kind not in "fiub":
        raise TypeError(f"a Tensor holds floats, integers or booleans, not {found}")
    return found if found.isnative else found.newbyteorder("=")


def reshape_labels(label: Tensor, shape: Shape) -> Tensor:
    """Labels are reshaped and never broadcast, or (n, 1) against (n,) would give a table."""
    if label.shape == shape:
        return label
    given, wanted = ([n for n in sizes if n != 1] for sizes in (label.shape, shape))
    if label.size != math.prod(shape) or (len(given) == len(wanted) and given != wanted):
        raise ShapeError(f"expected labels of shape {shape}, got shape {label.shape}")
    return ops.reshape(label, shape=shape)


def resolve_reshape(old: Shape, codes: Shape) -> Shape:
    """Gluon's codes: 0 keeps an axis, -1 is inferred, -2 keeps the rest, -3 merges, -4 splits.

    >>> resolve_reshape((2, 3, 4), (0, -1)), resolve_reshape((2, 3, 4), (-3, -4, 2, -1))
    ((2, 12), (6, 2, 2))
    """
    if min(codes, default=1) > 0:
        return codes
    new: list[int] = []
    sizes, waiting = list(old), list(codes)
    try:
        while waiting:
            code = waiting.pop(0)
            if code == 0:
                new.append(sizes.pop(0))
            elif code == -2:
                new, sizes = new + sizes, []
            elif code == -3:
                new.append(sizes.pop(0) * sizes.pop(0))
            elif code == -4:
                new += infer_size(sizes.pop(0), [waiting.pop(0), waiting.pop(0)])
            else:
                new, sizes = [*new, code], sizes[1:]
        if old[:1] == (0,) == tuple(new[:1]):  # an empty batch: infer from the other axes
            return (0, *infer_size(math.prod(old[1:]), new[1:]))
        return tuple(infer_size(math.prod(old), new))
    except IndexError, ValueError:
        raise ShapeError(f"cannot reshape {old} to {codes}") from None


def infer_size(total: int, sizes: Sequence[int]) -> list[int]:
    """The sizes, with a -1 replaced so that they multiply to `total`, or else a ValueError."""
    known = math.prod(n for n in sizes if n != -1)
    found = [total // max(known, 1) if n == -1 else n for n in sizes]
    if sizes.count(-1) > 1 or min(found, default=0) < 0 or math.prod(found) != total:
        raise ValueError
    return found


def parse_key(key: Any, wrap: Callable[[np.ndarray], Tensor]) -> tuple[ops.Key, list[Tensor]]:
    """Split what stands in `x[...]` into a hashable key, and index tensors made by `wrap`."""
    plain: list[Any] = []
    arrays: list[Tensor] = []
    for part in key if type(key) is tuple else (key,):
        if type(part) is int or part is None or part is ...:
            plain.append(part)
        elif type(part) is slice:
            ends = part.start, part.stop, part.step
            plain.append(tuple([end if end is None else operator.index(end) for end in ends]))
        elif isinstance(part, np.integer):
            plain.append(int(part))
        else:
            plain.append(ops.ARRAY)
            arrays.append(_index_array(part if hasattr(part, "_apply") else wrap(np.array(part))))
    return tuple(plain), arrays


def _index_array(index: Tensor) -> Tensor:
    if index.dtype == np.bool_ or index._is_mask:
        values = index.asnumpy()
        if not ((values == 0) | (values == 1)).all():
            raise IndexError(
                "this index was computed from comparisons but is not all 0 and 1. "
                "To use it as positions, convert it with astype('int32')"
            )
        return index.wrap(values != 0)
    if index._data.dtype.kind == "f":
        return ops.as_index(index, low=-(2**31), high=2**31, what="an index")
    return index
