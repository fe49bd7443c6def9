"""The functions behind the layers, for `np` arrays. Most are `nd`'s, under other names."""

import functools
from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from tinynet import nd, np
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Operand, axis_of

__all__ = [
    "activation", "arange_like", "batch_dot", "batch_flatten", "cast", "convolution",
    "deconvolution", "dropout", "embedding", "erf", "fully_connected", "leaky_relu", "log_softmax",
    "one_hot", "pick", "pooling", "relu", "reshape_like", "sequence_mask", "sigmoid", "smooth_l1",
    "softmax", "topk",
]  # fmt: skip


def _for_np[**P](function: Callable[P, Any]) -> Callable[P, Any]:
    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> Any:
        result = function(*args, **options)
        return list(map(np.asarray, result)) if isinstance(result, list) else np.asarray(result)

    return call


relu, sigmoid, erf = _for_np(nd.relu), _for_np(nd.sigmoid), _for_np(nd.erf)
activation, leaky_relu = _for_np(nd.Activation), _for_np(nd.LeakyReLU)
convolution, deconvolution = _for_np(nd.Convolution), _for_np(nd.Deconvolution)
fully_connected, pooling = _for_np(nd.FullyConnected), _for_np(nd.Pooling)
dropout, batch_dot, batch_flatten = _for_np(nd.Dropout), _for_np(nd.batch_dot), _for_np(nd.flatten)
one_hot, pick, topk = _for_np(nd.one_hot), _for_np(nd.pick), _for_np(nd.topk)
cast, reshape_like = _for_np(nd.cast), _for_np(nd.reshape_like)


def embedding(
    data: Operand, weight: Operand, input_dim: int | None = None, output_dim: int | None = None
) -> Tensor:
    """The row of `weight`, which is (input_dim, output_dim), for each index in `data`."""
    table = np.asarray(weight)
    if table.ndim != 2 or table.shape != (input_dim or len(table), output_dim or table.shape[1]):
        raise ShapeError(f"expected a weight of shape {(input_dim, output_dim)}, got {table.shape}")
    return Tensor.take(table, data)


def arange_like(
    data: Operand, start: float = 0, step: float = 1, axis: int | None = None
) -> Tensor:
    """Evenly spaced numbers in the shape and dtype of `data`, or one for each entry of `axis`."""
    x = np.asarray(data)
    numbers = start + step * np.arange(np.size(x, axis), dtype="float64")
    return (numbers.reshape(x.shape) if axis is None else numbers).astype(x.dtype)


def _within(lengths: Tensor, shape: tuple[int, ...], steps: int, axis: int) -> Tensor:
    """1 where the position along `axis` is below the length. `shape` is 1 on that axis."""
    limits = ops.as_index(lengths, low=0, high=2**31, what="a length")
    positions = np.arange(steps, dtype="int64").reshape(steps, *[1] * (len(shape) - 1 - axis))
    return (positions < limits.reshape(shape)).astype("float32")


def sequence_mask(
    data: Operand,
    sequence_length: Operand | None = None,
    use_sequence_length: bool | None = None,
    value: float = 0,
    axis: int = 0,
) -> Tensor:
    """Put `value` in each sequence from its length on.

    `data` is (steps, batch, ...), or with `axis=1` (batch, steps, ...). Lengths that are given are
    used, unless `use_sequence_length` is False.

    >>> sequence_mask([[1, 2, 3], [4, 5, 6]], [1, 2], axis=1)
    array([[1., 0., 0.],
           [4., 5., 0.]])
    """
    x = np.asarray(data)
    lengths = _lengths(sequence_length, use_sequence_length, "sequence_length")
    if lengths is None:
        return x.copy()
    if axis not in (0, 1) or x.ndim < 2 or lengths.shape != (x.shape[1 - axis],):
        raise ShapeError(
            f"expected a length for each sequence of {x.shape}, whose steps lie on axis 0 or 1; "
            f"got lengths of shape {lengths.shape} and axis={axis}"
        )
    shape = tuple([n if at == 1 - axis else 1 for at, n in enumerate(x.shape)])
    return ops.where(_within(lengths, shape, x.shape[axis], axis), x, value)


def _lengths(lengths: Operand | None, wanted: bool | None, name: str) -> Tensor | None:
    if wanted and lengths is None:
        raise ValueError(f"use_{name} is set, but no {name} was given")
    return None if lengths is None or wanted not in (None, True) else np.asarray(lengths)


def softmax(
    data: Operand,
    length: Operand | None = None,
    axis: int = -1,
    temperature: float | None = None,
    dtype: DTypeLike | None = None,
    use_length: bool | None = None,
) -> Tensor:
    """`exp(data / temperature)`, scaled to sum to 1 along `axis`.

    `length` has the shape of the other axes. Entries from there on are left out, and give 0.
    """
    x = np.asarray(data, dtype)
    lengths = _lengths(length, use_length, "length")
    if lengths is None:
        return nd.softmax(x, axis, temperature)
    at = axis_of(axis, x.ndim)
    if lengths.shape != (others := x.shape[:at] + x.shape[at + 1 :]):
        raise ShapeError(
            f"expected a length for each line of {x.shape}, in shape {others}, got shape "
            f"{lengths.shape}. Give the axis by name: softmax(x, axis=1)"
        )
    kept = _within(lengths, ops.reduced_shape(x.shape, (at,), True), x.shape[at], at)
    hidden = ops.where(kept.max(at, keepdims=True), -np.inf, 0)  # an empty line must stay finite
    scores = ops.where(kept, x, hidden.astype(x.dtype, copy=False))
    return ops.where(kept, nd.softmax(scores, at, temperature), 0)


def log_softmax(
    data: Operand, axis: int = -1, temperature: float | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """The logarithm of `softmax`, accurate where that would round to 0."""
    return nd.log_softmax(np.asarray(data, dtype), axis, temperature)


def smooth_l1(data: Operand, scalar: float = 1) -> Tensor:
    """`(scalar * x)**2 / 2` within `1 / scalar**2` of 0, and beyond that a slope of 1."""
    size, bend = np.abs(data), 1 / scalar**2
    curved = ops.minimum(size, bend)
    return curved.square() / (2 * bend) + (size - curved)
