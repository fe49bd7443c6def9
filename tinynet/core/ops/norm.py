"""Normalisation and dropout."""

import math
from typing import Any

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import Array, Op, Shape, Shaped, Spec, float_dtype
from tinynet.core.ops.elementwise import fused, pointwise, sqrt
from tinynet.core.ops.reduce import count, reduce_sum, reduced_shape
from tinynet.core.ops.shape import index, reshape, stop_gradient


def _moments(x: np.ndarray, axes: Shape) -> np.ndarray:
    # Centring first keeps the variance of [10000, 10001, 10002] from cancelling to nothing.
    mean = x.mean(axes, np.float64, keepdims=True)
    centred = x - mean.astype(float_dtype(x))
    return np.stack([mean, np.square(centred).mean(axes, np.float64, keepdims=True)])


def _moments_dx(g: Array, y: Array, x: Array, axes: Shape) -> Array:
    d_mean, d_variance, mean = index(g, key=(0,)), index(g, key=(1,)), index(y, key=(0,))
    return (d_mean + 2 * d_variance * (x - mean)) / count(x, axes)


def _normalize_gradients(
    g: Array, y: Any, x: Array, mean: Array, inverse: Array, gamma: Array, beta: Array
) -> tuple[Array, ...]:
    """x's gradient includes what flows through its own mean and deviation, so those get none."""
    axes = tuple(axis for axis, n in enumerate(mean.shape) if n == 1)
    total = reduce_sum(g, axes=axes, keepdims=True)
    d_gamma = reduce_sum(centred_product(g, x, mean), axes=axes, keepdims=True) * inverse
    share = 1 / count(x, axes)
    dx = normalize_dx(g, x, mean, total * share, d_gamma * inverse * share, gamma * inverse)
    return dx, None, None, d_gamma, total


def _per_channel(x: Shaped, *vectors: Shaped, axis: int, **_: float) -> Spec:
    for vector in vectors:
        if vector.shape != x.shape[axis : axis + 1]:
            raise ShapeError(
                f"expected {math.prod(vector.shape)} channels on axis {axis}, got shape {x.shape}"
            )
    return Spec(x.shape, float_dtype(x, *vectors[:2]))


def _along(axis: int, x: Array, *vectors: Array) -> list[Array]:
    """The vectors, shaped to broadcast against `x`."""
    shape = tuple([n if a == axis else 1 for a, n in enumerate(x.shape)])
    return [reshape(vector, shape=shape) for vector in vectors]


def _mean_and_variance(x: Array, axes: Shape) -> tuple[Array, Array]:
    both = moments(x, axes=axes)
    return index(both, key=(0,)), index(both, key=(1,))


def _standardize(x: Array, axes: Shape, epsilon: float) -> Array:
    mean, variance = _mean_and_variance(x, axes)
    return normalize(x, mean, 1 / sqrt(variance + epsilon), 1, 0)


def _layer_norm(x: Array, gamma: Array, beta: Array, axis: int, epsilon: float) -> Array:
    gamma, beta = _along(axis, x, gamma, beta)
    return _standardize(x, (axis,), epsilon) * gamma + beta


def _batch_norm(x: Array, *vectors: Array, axis: int, epsilon: float) -> Array:
    gamma, beta, mean, variance = _along(axis, x, *vectors)
    return (x - mean) * (gamma / sqrt(variance + epsilon)) + beta


def _batch_norm_training(
    x: Array, gamma: Array, beta: Array, *running: Array, axis: int, epsilon: float, momentum: float
) -> tuple[Array, ...]:
    batch = _mean_and_variance(x, tuple([a for a in range(len(x.shape)) if a != axis]))
    moved = [
        momentum * old + (1 - momentum) * reshape(stop_gradient(new), shape=old.shape)
        for old, new in zip(running, batch)
    ]
    gamma, beta = _along(axis, x, gamma, beta)
    return normalize(x, batch[0], 1 / sqrt(batch[1] + epsilon), gamma, beta), *moved


def scramble(counter: Any, key: Any) -> Any:
    """Hash uint32 counters to 24 random bits. The constants are Chris Wellons's lowbias32."""
    bits = counter * 0x9E3779B1 + key
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D
    bits = (bits ^ (bits >> 15)) * 0x846CA68B
    return (bits ^ (bits >> 16)) >> 8


def keep_rule(rate: float) -> tuple[int, float]:
    """The least hash that dropout keeps, and the factor for what it keeps."""
    return round(rate * 2**24), 1 / (1 - rate) if rate < 1 else 0.0


def _dropout_mask(key: np.ndarray, spec: Spec, rate: float) -> np.ndarray:
    # A hash of the position gives the same mask however the work is divided. Images are counted
    # channels-last, the order in which the kernels store them.
    counter = np.arange(np.prod(spec.shape, dtype=int), dtype=np.uint32)
    least, factor = keep_rule(rate)
    mask = (scramble(counter, key.astype(np.uint32)) >= least) * spec.dtype.type(factor)
    if len(spec.shape) != 4:
        return mask.reshape(spec.shape)
    batch, channels, height, width = spec.shape
    return mask.reshape(batch, height, width, channels).transpose(0, 3, 1, 2)


# moments(x)[0] is the mean over `axes`, and moments(x)[1] the biased variance.
moments = Op(
    "moments",
    _moments,
    lambda x, axes: Spec((2, *reduced_shape(x.shape, axes, True)), float_dtype(x)),
    (_moments_dx,),
    reads=("inputs", "output"),
)
# `mean` and `inverse` (1 / deviation) must be x's own, over the axes where they have size 1.
normalize = pointwise(
    "normalize",
    lambda x, mean, inverse, gamma, beta: (x - mean) * (inverse * gamma) + beta,
    joint_rule=_normalize_gradients,
)
normalize_dx = fused(
    "normalize_dx", lambda g, x, mean, offset, tilt, scale: (g - offset - (x - mean) * tilt) * scale
)
centred_product = fused("centred_product", lambda g, x, mean: g * (x - mean))
standardize = Op(
    "standardize", _standardize, lambda x, **_: Spec(x.shape, float_dtype(x)), expands=True
)
layer_norm = Op("layer_norm", _layer_norm, _per_channel, expands=True)
# Both take x, gamma, beta, the running mean and the running variance.
batch_norm = Op("batch_norm", _batch_norm, _per_channel, expands=True)
batch_norm_training = Op(
    "batch_norm_training", _batch_norm_training, _per_channel, expands=True, updates=(3, 4)
)
dropout_mask = Op("dropout_mask", _dropout_mask, lambda key, spec, rate: spec)
