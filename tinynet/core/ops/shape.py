"""Ops that move values without changing them."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tinynet.core.errors import OutOfRangeError, ShapeError
from tinynet.core.op import INT64, Array, Op, Shape, Spec, common_dtype

# An index is a tuple of ints, None, Ellipsis, (start, stop, step) triples and ARRAY, which stands
# for the op's next input. Unlike slices and arrays, all of these can be hashed.
type Key = tuple[Any, ...]
ARRAY = "array"


def _reshaped(x: Spec, shape: Shape) -> Spec:
    if math.prod(shape) != math.prod(x.shape):
        raise ShapeError(
            f"cannot reshape {x.shape}, which has {math.prod(x.shape)} elements, "
            f"to {shape}, which has {math.prod(shape)}"
        )
    return Spec(shape, x.dtype)


def _broadcast(x: Spec, shape: Shape) -> Spec:
    fits = [old in (1, new) for old, new in zip(x.shape[::-1], shape[::-1])]
    if len(x.shape) > len(shape) or not all(fits) or min(shape, default=0) < 0:
        raise ShapeError(
            f"cannot broadcast shape {x.shape} to {shape}: from the right, "
            "each size must stay as it is or be 1"
        )
    return Spec(shape, x.dtype)


def _joined(*parts: Spec, axis: int) -> Spec:
    first = parts[0].shape
    for part in parts:
        others = part.shape[:axis] + part.shape[axis + 1 :]
        if len(part.shape) != len(first) or others != first[:axis] + first[axis + 1 :]:
            raise ShapeError(
                f"cannot join shapes {first} and {part.shape} along axis {axis}: "
                "the other axes must be equal"
            )
    length = sum(part.shape[axis] for part in parts)
    return Spec((*first[:axis], length, *first[axis + 1 :]), common_dtype(*parts))


def _split_gradient(g: Array, y: Spec, *parts: Spec, axis: int) -> list[Array]:
    bounds = accumulate((part.shape[axis] for part in parts), initial=0)
    return [narrow(g, axis, start, stop) for start, stop in pairwise(bounds)]


def narrow(x: Array, axis: int, start: int, stop: int | None) -> Array:
    """`x[start:stop]` along `axis`."""
    return index(x, key=((None, None, None),) * axis + ((start, stop, None),))


def numpy_key(key: Key, arrays: tuple[np.ndarray, ...]) -> Key:
    waiting = iter(arrays)
    return tuple(
        [slice(*k) if type(k) is tuple else next(waiting) if k is ARRAY else k for k in key]
    )


def _index(x: np.ndarray, *arrays: np.ndarray, key: Key) -> np.ndarray:
    cells = numpy_key(key, arrays)
    try:  # Without the dots NumPy copies a single cell, where Gluon gives a view.
        found = x[cells if arrays or ... in key else (*cells, ...)]
    except IndexError as error:
        raise OutOfRangeError(f"cannot index shape {x.shape}: {error}") from None
    return found if found.ndim else found.reshape(1)


def _scatter(g: np.ndarray, *arrays: np.ndarray, key: Key, shape: Shape) -> np.ndarray:
    total, lead = np.zeros(shape, g.dtype), len(arrays)
    if not arrays:
        total[numpy_key(key, arrays)] = g.reshape(()) if g.size == 1 else g
    elif g.size and key == (ARRAY,) * lead and all(a.dtype.kind != "b" for a in arrays):
        rows = np.ravel_multi_index(arrays, shape[:lead], mode="wrap").reshape(-1)
        _add_rows(total.reshape(math.prod(shape[:lead]), -1), rows, g.reshape(len(rows), -1))
    else:  # `+=` would drop repeated indices, and `add.at` is quick only on one axis
        cells = np.arange(total.size).reshape(shape)[numpy_key(key, arrays)]
        np.add.at(total.reshape(-1), cells.reshape(-1), g.reshape(-1))
    return total


def _add_rows(total: np.ndarray, rows: np.ndarray, g: np.ndarray) -> None:
    """Add into zeros. Whole rows go quickest, so each round takes one of every repeat."""
    width, waiting = total.shape[1], np.arange(len(rows))
    for done in range(4 if width >= 16 and g.size > 4096 else 0):
        targets, first = np.unique(rows[waiting], return_index=True)
        shares = g[waiting[first]]
        if done:
            shares += total[targets]
        total[targets] = shares
        waiting = np.delete(waiting, first)
    cells = rows[waiting, None] * width + np.arange(width)
    np.add.at(total.reshape(-1), cells.reshape(-1), g[waiting].reshape(-1))


def _as_index(x: np.ndarray, low: int, high: int, what: str) -> np.ndarray:
    whole = x.astype(INT64)
    wrong = (whole - low if low else whole).view(np.uint64) >= high - low  # negatives wrap round
    if x.dtype.kind == "f":
        wrong |= whole != x
    if np.count_nonzero(wrong):
        raise OutOfRangeError(
            f"{what} must be a whole number from {low} to {high - 1}, got {x[wrong].flat[0]:g}"
        )
    return whole


reshape: Op = Op(
    "reshape",
    lambda x, shape: x.reshape(shape),
    _reshaped,
    (lambda g, y, x, shape: reshape(g, shape=x.shape),),
    reads=(),
    views=True,
    keeps_masks=True,
)
stop_gradient = Op(
    "stop_gradient",
    lambda x: x.view(),
    lambda x: Spec(x.shape, x.dtype),
    views=True,
    keeps_masks=True,
)
transpose: Op = Op(
    "transpose",
    lambda x, axes: x.transpose(axes).copy(order="K"),
    lambda x, axes: Spec(tuple(x.shape[axis] for axis in axes), x.dtype),
    (lambda g, y, x, axes: transpose(g, axes=tuple(map(axes.index, range(len(axes))))),),
    reads=(),
    keeps_masks=True,
)
# NumPy's transpose. In a graph, where nothing is overwritten, it is the one above.
transposed_view = Op(
    "transposed_view",
    lambda x, axes: x.transpose(axes),
    transpose.infer,
    transpose.rules,
    reads=(),
    views=True,
    expands=True,
    keeps_masks=True,
)
broadcast_to = Op(
    "broadcast_to",
    lambda x, shape: np.full(shape, x),
    _broadcast,
    (lambda g, *_, shape: g,),
    reads=(),
    keeps_masks=True,
)
concat = Op(
    "concat",
    lambda *parts, axis: np.concatenate(parts, axis),
    _joined,
    _split_gradient,
    reads=(),
    keeps_masks=True,
)

# Reading cells and adding into them are each other's gradients.
index = Op(
    "index",
    _index,
    None,
    (lambda g, y, x, *arrays, key: scatter(g, *arrays, key=key, shape=x.shape),),
    reads=("indices",),
    views=True,
    cost=2,
    keeps_masks=True,
)
scatter: Op = Op(
    "scatter",
    _scatter,
    lambda g, *arrays, key, shape: Spec(shape, g.dtype),
    (lambda h, y, g, *arrays, key, shape: index(h, *arrays, key=key),),
    reads=("indices",),
)
as_index = Op("as_index", _as_index, lambda x, low, high, what: Spec(x.shape, INT64), can_fail=True)
