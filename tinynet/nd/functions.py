"""Array functions. Most are Tensor's methods, with the array as the first argument."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Op
from tinynet.core.window import whole_numbers
from tinynet.nd.creation import full
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import axis_of


def _into(out: Tensor | None, result: Tensor) -> Tensor:
    return result if out is None else result.copyto(out)


def _function(method: Callable[..., Any]) -> Callable[..., Any]:
    def function(data: Any, *args: Any, out: Tensor | None = None, **options: Any) -> Any:
        return _into(out, method(as_tensor(data), *args, **options))

    function.__doc__ = method.__doc__
    return function


def _binary(op: Op) -> Callable[..., Tensor]:
    def function(lhs: Any, rhs: Any, out: Tensor | None = None) -> Tensor:
        return _into(out, op(lhs if isinstance(rhs, Tensor) else as_tensor(lhs), rhs))

    return function


abs, sign, negative = _function(Tensor.abs), _function(Tensor.sign), _function(Tensor.__neg__)
exp, expm1, erf = _function(Tensor.exp), _function(Tensor.expm1), _function(Tensor.erf)
log, log1p = _function(Tensor.log), _function(Tensor.log1p)
sqrt, square, clip = _function(Tensor.sqrt), _function(Tensor.square), _function(Tensor.clip)
sin, cos, tanh = _function(Tensor.sin), _function(Tensor.cos), _function(Tensor.tanh)
floor, ceil, round = _function(Tensor.floor), _function(Tensor.ceil), _function(Tensor.round)
relu, sigmoid = _function(Tensor.relu), _function(Tensor.sigmoid)
softmax, log_softmax = _function(Tensor.softmax), _function(Tensor.log_softmax)
sum, mean, norm = _function(Tensor.sum), _function(Tensor.mean), _function(Tensor.norm)
max, argmax = _function(Tensor.max), _function(Tensor.argmax)
min, argmin = _function(Tensor.min), _function(Tensor.argmin)
reshape, reshape_like = _function(Tensor.reshape), _function(Tensor.reshape_like)
flatten, squeeze = _function(Tensor.flatten), _function(Tensor.squeeze)
expand_dims, broadcast_to = _function(Tensor.expand_dims), _function(Tensor.broadcast_to)
transpose, swapaxes = _function(Tensor.transpose), _function(Tensor.swapaxes)
flip, tile, repeat = _function(Tensor.flip), _function(Tensor.tile), _function(Tensor.repeat)
split, slice_axis = _function(Tensor.split), _function(Tensor.slice_axis)
take, pick, one_hot = _function(Tensor.take), _function(Tensor.pick), _function(Tensor.one_hot)
zeros_like, ones_like = _function(Tensor.zeros_like), _function(Tensor.ones_like)
cast, identity = _function(Tensor.astype), _function(Tensor.copy)
stop_gradient = BlockGrad = _function(Tensor.detach)
matmul = _function(Tensor.__matmul__)

add = broadcast_add = _binary(ops.add)
subtract = broadcast_sub = _binary(ops.subtract)
multiply = broadcast_mul = _binary(ops.multiply)
divide = broadcast_div = _binary(ops.divide)
power, maximum, minimum = _binary(ops.power), _binary(ops.maximum), _binary(ops.minimum)
broadcast_power, broadcast_maximum, broadcast_minimum = power, maximum, minimum
equal, not_equal = _binary(ops.equal), _binary(ops.not_equal)
greater, greater_equal = _binary(ops.greater), _binary(ops.greater_equal)
lesser, lesser_equal = _binary(ops.less), _binary(ops.less_equal)


def _arrays(name: str, data: tuple[Any, ...], same_shape: bool = False) -> list[Tensor]:
    """The arrays, whether they came one by one as Gluon has it, or in a list as NumPy has."""
    given = data[0] if len(data) == 1 and isinstance(data[0], list | tuple) else data
    like = next((x.dtype for x in given if isinstance(x, Tensor)), "float32")
    arrays = [as_tensor(x, like) for x in given]
    if not arrays:
        raise ValueError(f"{name} needs at least one array")
    for x in arrays:
        if same_shape and x.shape != arrays[0].shape:
            raise ShapeError(f"{name} needs equal shapes, got {arrays[0].shape} and {x.shape}")
    return arrays


def elemwise_add(lhs: Any, rhs: Any, out: Tensor | None = None) -> Tensor:
    """`lhs + rhs`, without broadcasting."""
    return add(*_arrays("elemwise_add", (lhs, rhs), same_shape=True), out=out)


def elemwise_mul(lhs: Any, rhs: Any, out: Tensor | None = None) -> Tensor:
    """`lhs * rhs`, without broadcasting."""
    return multiply(*_arrays("elemwise_mul", (lhs, rhs), same_shape=True), out=out)


def add_n(*data: Any) -> Tensor:
    first, *rest = _arrays("add_n", data, same_shape=True)
    return functools.reduce(ops.add, rest, first) if rest else first.copy()


def concat(*data: Any, dim: int = 1, axis: int | None = None) -> Tensor:
    arrays = _arrays("concat", data)
    return ops.concat(*arrays, axis=axis_of(dim if axis is None else axis, arrays[0].ndim))


def stack(*data: Any, axis: int = 0) -> Tensor:
    arrays = _arrays("stack", data, same_shape=True)
    old, at = arrays[0].shape, axis_of(axis, arrays[0].ndim + 1)
    return ops.concat(*[ops.reshape(x, shape=(*old[:at], 1, *old[at:])) for x in arrays], axis=at)


def where(condition: Any, x: Any, y: Any) -> Tensor:
    """`x` where the condition is not zero, and `y` elsewhere.

    As in Gluon, a vector with one entry per row of two equal arrays chooses whole rows.
    """
    chosen, shape = as_tensor(condition), getattr(x, "shape", ())
    if len(shape) > 1 and chosen.shape == shape[:1] and getattr(y, "shape", ()) == shape:
        chosen = ops.reshape(chosen, shape=shape[:1] + (1,) * (len(shape) - 1))
    return ops.where(chosen, x, y)


def isnan(data: Any) -> Tensor:
    return not_equal(data, data)


def isinf(data: Any) -> Tensor:
    return abs(data) == math.inf


def isfinite(data: Any) -> Tensor:
    return abs(data) < math.inf


def concatenate(arrays: Any, axis: int = 0) -> Tensor:
    return concat(*arrays, dim=axis)


def pad(data: Any, mode: Any, pad_width: Any, constant_value: float = 0) -> Tensor:
    """Widen each axis by (before, after), in one flat tuple: "constant", "edge" or "reflect"."""
    x = as_tensor(data)
    widths = whole_numbers("pad_width", pad_width, 2 * x.ndim, least=0)
    if mode not in ("constant", "edge", "reflect"):
        raise ValueError(f"mode must be 'constant', 'edge' or 'reflect', got {mode!r}")
    for axis, ends in enumerate(zip(widths[::2], widths[1::2])):
        if ends != (0, 0) and mode == "constant":
            shapes = [(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in ends]
            before, after = (full(shape, constant_value, dtype=x.dtype) for shape in shapes)
            x = concat(before, x, after, dim=axis)
        elif ends != (0, 0):
            x = x.take(np.pad(np.arange(x.shape[axis]), ends, mode), axis)
    return x if any(widths) else x.copy()


def _ranked(x: Tensor, axis: int, is_ascend: bool) -> np.ndarray:
    """Positions along `axis` in order of value. Equal values keep their order."""
    values, at = x.asnumpy(), axis_of(axis, x.ndim)
    if is_ascend:
        return values.argsort(at, kind="stable")
    return values.shape[at] - 1 - np.flip(np.flip(values, at).argsort(at, kind="stable"), at)


def argsort(data: Any, axis: int = -1, is_ascend: bool = True, dtype: Any = "float32") -> Tensor:
    return Tensor(_ranked(as_tensor(data), axis, is_ascend), dtype)


def sort(data: Any, axis: int = -1, is_ascend: bool = True) -> Tensor:
    x = as_tensor(data)
    order, cells = _ranked(x, axis, is_ascend), list(np.indices(x.shape, sparse=True))
    cells[axis] = order
    return x[tuple(cells)]


def topk(
    data: Any, axis: int = -1, k: int = 1, ret_typ: str = "indices", is_ascend: bool = False
) -> Any:
    """The "indices" of the `k` largest entries along `axis`, their "value", or "both"."""
    x = as_tensor(data)
    kinds: dict[str, Any] = {"value": [sort], "indices": [argsort], "both": [sort, argsort]}
    if ret_typ not in kinds or not 1 <= k <= x.shape[axis_of(axis, x.ndim)]:
        raise ValueError(
            f"ret_typ must be one of {', '.join(kinds)}, and k from 1 to {x.shape[axis]}; "
            f"got {ret_typ!r} and {k}"
        )
    found = [kind(x, axis, is_ascend).slice_axis(axis, 0, k) for kind in kinds[ret_typ]]
    return found if ret_typ == "both" else found[0]


def dot(lhs: Any, rhs: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """Contract the last axis of `lhs` with the first of `rhs`."""
    a = as_tensor(lhs, rhs.dtype if isinstance(rhs, Tensor) else "float32")
    b = as_tensor(rhs, a.dtype)
    if a.ndim == b.ndim == 2:
        return ops.matmul(a, b, flip_a=bool(transpose_a), flip_b=bool(transpose_b))
    a, b = a.T if transpose_a else a, b.T if transpose_b else b
    if not a.shape or a.shape[-1:] != b.shape[:1]:
        raise ShapeError(f"dot needs the last size of {a.shape} to equal the first of {b.shape}")
    left = ops.reshape(a, shape=(math.prod(a.shape[:-1]), a.shape[-1]))
    right = ops.reshape(b, shape=(b.shape[0], math.prod(b.shape[1:])))
    return ops.reshape(left @ right, shape=a.shape[:-1] + b.shape[1:] or (1,))


def batch_dot(lhs: Any, rhs: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """A matrix product for each entry of the batch."""
    a, b = _arrays("batch_dot", (lhs, rhs))
    if a.ndim < 3 or a.shape[:-2] != b.shape[:-2]:
        raise ShapeError(f"batch_dot needs equal stacks of matrices, got {a.shape} and {b.shape}")
    return ops.matmul(a, b, flip_a=bool(transpose_a), flip_b=bool(transpose_b))
