"""Ops that collapse axes or run along one. As in Gluon, collapsing all leaves shape (1,)."""

import math
from collections.abc import Callable

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import FLOAT32, INT64, Array, Op, Rule, Shape, Shaped, Spec, float_dtype
from tinynet.core.ops.elementwise import cast, equal, where, widened
from tinynet.core.ops.shape import broadcast_to, reshape


def reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    if keepdims:
        return tuple([1 if axis in axes else n for axis, n in enumerate(shape)])
    return tuple([n for axis, n in enumerate(shape) if axis not in axes]) or (1,)


def reduction(
    name: str,
    function: Callable[[np.ndarray, Shape], np.ndarray],
    rule: Rule | None,
    dtype: Callable[[Spec], np.dtype] = lambda x: x.dtype,
    reads: tuple[str, ...] = (),
    needs_values: bool = False,
    keeps_masks: bool = False,
) -> Op:
    """Declare a reduction, whose rule may assume that the collapsed axes were kept."""

    def infer(x: Spec, axes: Shape, keepdims: bool) -> Spec:
        if needs_values and any(x.shape[axis] == 0 for axis in axes):
            raise ShapeError(f"{name} needs at least one value, got shape {x.shape}")
        return Spec(reduced_shape(x.shape, axes, keepdims), dtype(x))

    def reference(x: np.ndarray, axes: Shape, keepdims: bool) -> np.ndarray:
        return function(x, axes).reshape(reduced_shape(x.shape, axes, keepdims))

    def kept_rule(g: Array, y: Array, x: Array, axes: Shape, keepdims: bool) -> Array:
        kept = reduced_shape(x.shape, axes, True)
        if g.shape != kept and not (x.shape and len(axes) == len(x.shape)):  # (1,) broadcasts
            g, y = reshape(g, shape=kept), reshape(y, shape=kept) if "output" in reads else y
        return rule and rule(g, y, x, axes)

    return Op(
        name,
        reference,
        infer,
        (kept_rule,) if rule else (),
        reads,
        keeps_masks=keeps_masks,
        chooses=needs_values,
    )


def _sum(x: np.ndarray, axes: Shape) -> np.ndarray:
    # NumPy sums pairwise only along a contiguous run; elsewhere float32 would drift.
    if x.dtype.kind != "f":
        return np.add.reduce(x, axes, INT64)
    pairwise = x.flags.c_contiguous and axes[:1] == (x.ndim - len(axes),) and x.itemsize > 2
    return np.add.reduce(x, axes, None if pairwise else np.float64)


def count(x: Array, axes: Shape) -> int:
    return math.prod([x.shape[axis] for axis in axes])


def _share_among_ties(g: Array, y: Array, x: Array, axes: Shape) -> Array:
    winners = widened(equal(x, y))
    return winners * (g / reduce_sum(winners, axes=axes, keepdims=True))


def _norm(x: np.ndarray, axes: Shape) -> np.ndarray:
    if x.dtype != np.float64:
        return np.sqrt(np.add.reduce(np.square(x, dtype=np.float64), axes))
    # No wider float holds these squares, so scale them by a power of two, which is exact.
    _, scale = np.frexp(np.abs(x).max(axes, keepdims=True, initial=0))
    return np.ldexp(np.sqrt(np.square(np.ldexp(x, -scale)).sum(axes, keepdims=True)), scale)


def _cumsum(x: np.ndarray, axis: int, reverse: bool) -> np.ndarray:
    order = (slice(None),) * axis + (slice(None, None, -1 if reverse else 1),)
    sums = x[order].astype(np.float64 if x.dtype.kind == "f" else INT64)
    return sums.cumsum(axis, out=sums)[order].astype(_sum_dtype(x), "C", copy=False)


def _argsort(x: np.ndarray, axis: int, descending: bool) -> np.ndarray:
    if not descending:
        return x.argsort(axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


def _sum_dtype(x: Shaped) -> np.dtype:
    return x.dtype if x.dtype.kind == "f" else INT64


def _first(find: Callable[..., Array]) -> Callable[[np.ndarray, Shape], Array]:
    return lambda x, axes: find(x, axes[0] if len(axes) == 1 else None)


def index_dtype(length: int) -> np.dtype:
    """Gluon's float32, unless a position below `length` could be too large for it to hold."""
    return FLOAT32 if length <= 2**24 else np.dtype("float64")


def _index_dtype(x: Spec) -> np.dtype:
    return index_dtype(math.prod(x.shape))


reduce_sum = reduction(
    "reduce_sum",
    _sum,
    lambda g, y, x, axes: broadcast_to(g, shape=x.shape),
    dtype=_sum_dtype,
)
reduce_mean = reduction(
    "reduce_mean",
    lambda x, axes: _sum(x, axes) / count(x, axes),
    lambda g, y, x, axes: broadcast_to(widened(g) / max(count(x, axes), 1), shape=x.shape),
    dtype=float_dtype,
)
BOTH = ("inputs", "output")
reduce_max = reduction(
    "reduce_max", np.max, _share_among_ties, reads=BOTH, needs_values=True, keeps_masks=True
)
reduce_min = reduction(
    "reduce_min", np.min, _share_among_ties, reads=BOTH, needs_values=True, keeps_masks=True
)
reduce_norm = reduction(
    "reduce_norm",
    _norm,
    # The slope at the origin is taken as 0. Dividing x first keeps a tiny y from overflowing.
    lambda g, y, x, axes: x / where(y, y, 1) * g,
    dtype=float_dtype,
    reads=BOTH,
)
argmax = reduction("argmax", _first(np.argmax), None, dtype=_index_dtype, needs_values=True)
argmin = reduction("argmin", _first(np.argmin), None, dtype=_index_dtype, needs_values=True)
cumsum: Op = Op(
    "cumsum",
    _cumsum,
    lambda x, axis, reverse: Spec(x.shape, _sum_dtype(x)),
    (lambda g, y, x, axis, reverse: cumsum(g, axis=axis, reverse=not reverse),),
    reads=(),
)
# Positions along an axis in order of value. Equal values keep their order.
argsort = Op("argsort", _argsort, lambda x, axis, descending: Spec(x.shape, INT64))


def unbroadcast(g: Array, operand: Shaped) -> Array:
    """Give a gradient its operand's shape and dtype, summing over the axes that were broadcast."""
    if g.shape != operand.shape:
        padded = (1,) * (len(g.shape) - len(operand.shape)) + operand.shape
        axes = tuple([axis for axis, n in enumerate(padded) if n != g.shape[axis]])
        g = reshape(reduce_sum(g, axes=axes, keepdims=True), shape=operand.shape)
    return g if g.dtype == operand.dtype else cast(g, dtype=operand.dtype)
