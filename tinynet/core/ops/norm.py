"""Normalisation and dropout."""

from typing import Any

import numpy as np

from tinynet.core.op import Array, Op, Shape, Spec, float_dtype
from tinynet.core.ops.elementwise import fused, pointwise
from tinynet.core.ops.reduce import count, reduce_sum, reduced_shape
from tinynet.core.ops.shape import index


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
dropout_mask = Op("dropout_mask", _dropout_mask, lambda key, spec, rate: spec)
