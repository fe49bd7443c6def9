"""Softmax and the cross-entropy built on it. Each row is shifted by its own maximum."""

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import FLOAT32, Array, Op, Spec, float_dtype
from tinynet.core.ops.elementwise import exp, fused, widened
from tinynet.core.ops.reduce import reduce_sum
from tinynet.core.ops.shape import as_index, reshape


def _shifted(x: np.ndarray, axis: int) -> np.ndarray:
    x = widened(x.astype(float_dtype(x), copy=False))
    return x - x.max(axis, keepdims=True, initial=-np.inf)


def _softmax(x: np.ndarray, axis: int) -> np.ndarray:
    powers = np.exp(_shifted(x, axis))
    return powers / powers.sum(axis, keepdims=True)


def _log_softmax(x: np.ndarray, axis: int) -> np.ndarray:
    shifted = _shifted(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _total(x: Array, axis: int) -> Array:
    return reduce_sum(widened(x), axes=(axis,), keepdims=True)


def _like(x: Spec, axis: int) -> Spec:
    return Spec(x.shape, float_dtype(x))


def _classes(labels: Array, depth: int) -> Array:
    return as_index.reference(labels, 0, depth, f"with {depth} classes, a label")


def _one_hot(labels: np.ndarray, depth: int) -> np.ndarray:
    return (_classes(labels, depth)[..., None] == np.arange(depth)).astype(FLOAT32)


def _per_row(logits: Spec, labels: Spec, smoothing: float) -> Spec:
    if len(logits.shape) != 2 or labels.shape != logits.shape[:1]:
        raise ShapeError(f"expected a label per row of {logits.shape}, got shape {labels.shape}")
    return Spec(labels.shape, float_dtype(logits))


def _cross_entropy(logits: np.ndarray, labels: np.ndarray, smoothing: float) -> np.ndarray:
    logs = _log_softmax(logits, 1)
    # Picking, unlike a product with a one-hot row, never multiplies -inf by zero.
    picked = logs[np.arange(len(logs)), _classes(labels, logs.shape[1])]
    return -((1 - smoothing) * picked + smoothing * logs.mean(1)) if smoothing else -picked


def _cross_entropy_dx(g: Array, logits: Array, labels: Array, smoothing: float) -> Array:
    rows, depth = logits.shape
    error = softmax(logits, axis=1) - one_hot(labels, depth=depth)
    if smoothing:
        error = error + smoothing * one_hot(labels, depth=depth).astype(error.dtype)
        error = error - smoothing / depth
    return reshape(g, shape=(rows, 1)) * error


softmax_dx = fused("softmax_dx", lambda g, y, total: y * (g - total))
softmax = Op(
    "softmax",
    _softmax,
    _like,
    (lambda g, y, x, axis: softmax_dx(g, y, _total(g * y, axis)),),
    reads=("output",),
    cost=20,
)
log_softmax = Op(
    "log_softmax",
    _log_softmax,
    _like,
    (lambda g, y, x, axis: g - exp(y) * _total(g, axis),),
    reads=("output",),
    cost=20,
)
one_hot = Op(
    "one_hot", _one_hot, lambda labels, depth: Spec((*labels.shape, depth), FLOAT32), can_fail=True
)
cross_entropy = Op(
    "cross_entropy",
    _cross_entropy,
    _per_row,
    (
        lambda g, y, logits, labels, **settings: cross_entropy_dx(g, logits, labels, **settings),
        None,
    ),
    cost=1000,
    can_fail=True,
)
cross_entropy_dx: Op = Op(
    "cross_entropy_dx",
    _cross_entropy_dx,
    lambda g, logits, labels, smoothing: Spec(logits.shape, float_dtype(logits)),
    composite=True,
)
