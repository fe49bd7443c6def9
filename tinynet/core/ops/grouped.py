"""Normalising each example's channels in groups."""

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import Array, Op, Shaped, Spec, float_dtype
from tinynet.core.ops.elementwise import sqrt, widened
from tinynet.core.ops.norm import moments
from tinynet.core.ops.reduce import reduce_mean
from tinynet.core.ops.shape import broadcast_to, reshape


def _normalized(x: Shaped, gamma: Shaped, beta: Shaped, axis: int, **_: float) -> Spec:
    if not gamma.shape == beta.shape == (x.shape[axis],):
        raise ShapeError(f"expected {gamma.shape[0]} channels on axis {axis}, got shape {x.shape}")
    return Spec(x.shape, float_dtype(x, gamma, beta))


def _group_norm(
    x: Array, gamma: Array, beta: Array, axis: int, groups: int, epsilon: float
) -> Array:
    dtype, x = x.dtype, widened(x)
    # Only the channels' own moments are grouped. x keeps its shape, so that kernels can fuse this.
    channels, cells = x.shape[axis], tuple(a for a in range(1, x.ndim) if a != axis)
    mean, variance = moments(x, axes=cells) if cells else (x, 0 * x)
    if groups < channels:
        shape, by_group = mean.shape, (x.shape[0], groups, channels // groups)
        mean, between = moments(reshape(mean, shape=by_group), axes=(2,))
        within = reduce_mean(reshape(variance, shape=by_group), axes=(2,), keepdims=True)
        mean, variance = (
            reshape(broadcast_to(a, shape=by_group), shape=shape) for a in (mean, within + between)
        )
    along = (channels,) + (1,) * (x.ndim - 1 - axis)
    scale = reshape(gamma, shape=along) / sqrt(variance + epsilon)
    y = (x - mean) * scale + reshape(beta, shape=along)
    return y.astype(dtype) if dtype == gamma.dtype == np.float16 else y


# group_norm(x, gamma, beta), with the channels along `axis`, and a gamma and beta for each.
group_norm = Op("group_norm", _group_norm, _normalized, composite=True, expands=True)
