"""Products, normalisation and dropout."""

import math
from typing import Literal

from tinynet import nd
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.np import products
from tinynet.onnx.reading.operators.arrays import pad, shaped
from tinynet.onnx.reading.operators.table import Known, operator, single
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import axis_of


@operator("Gemm")
def gemm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    x = x.swapaxes(-1, -2) if transA and x.ndim > 1 else x
    # One tall product, as in Dense, and not a stack of them.
    rows = shaped(x, math.prod(x.shape[:-1]), x.shape[-1])
    shape, flips = (
        (*x.shape[:-1], weight.shape[not transB]),
        {"flip_a": False, "flip_b": bool(transB)},
    )
    if bias is not None and alpha == beta == 1 and bias.shape == shape[-1:]:
        return shaped(ops.matmul(rows, weight, bias, **flips), *shape)
    y = shaped(ops.matmul(rows, weight, **flips), *shape)
    y = y if alpha == 1 else alpha * y
    return (y if bias is None or not beta else y + beta * bias).astype(x.dtype, copy=False)


@operator("MatMul")
def matmul(x: Tensor, weight: Tensor) -> Tensor:
    if weight.ndim == 2:
        return gemm(x, weight)
    return shaped(x @ weight) if x.ndim == weight.ndim == 1 else x @ weight


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    y = products.einsum(equation, *operands).astype(operands[0].dtype, copy=False)
    return shaped(y.as_nd_ndarray(), *y.shape)


def _per_channel(vector: Tensor, x: Tensor) -> Tensor:
    return shaped(vector, 1, vector.size, *[1] * (x.ndim - 2))


def _from(axis: int, x: Tensor) -> Shape:
    return tuple(range(axis_of(axis, x.ndim), x.ndim))


@operator("BatchNormalization")
def batch_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,  # MXNet writes 0 and means 1. A true 0 fails on its parameters' shapes
    training_mode: int = 0,
) -> Tensor:
    """For statistics that the net computes. Where the file stores them, it is `nn.BatchNorm`."""
    scale, shift = _per_channel(gamma, x), _per_channel(beta, x)
    if training_mode:
        return ops.standardize(x, axes=(0, *range(2, x.ndim)), epsilon=epsilon) * scale + shift
    mean, variance = _per_channel(running_mean, x), _per_channel(running_var, x)
    return (x - mean) * (scale / (variance + epsilon).sqrt()) + shift


@operator("InstanceNormalization")
def instance_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return group_norm(x, gamma, beta, num_groups=x.shape[1], epsilon=epsilon)


# `stash_type` is the precision of the statistics, which tinynet chooses itself.
@operator("GroupNormalization")
def group_norm(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    channels = x.shape[1]
    if channels % num_groups:
        raise ShapeError(f"{num_groups} groups must divide the channels of shape {x.shape}")
    if gamma is None or beta is None:
        gamma, beta = (Tensor([cell] * channels, x.dtype) for cell in (1, 0))
    elif gamma.size == num_groups < channels:  # as it was before opset 21
        gamma, beta = (vector.repeat(channels // num_groups) for vector in (gamma, beta))
    return ops.group_norm(x, gamma, beta, axis=1, groups=num_groups, epsilon=epsilon)


@operator("LayerNormalization")
def layer_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> list[Tensor]:
    axes = _from(axis, x)
    y = ops.standardize(x, axes=axes, epsilon=epsilon) * gamma
    statistics = (
        [x.mean(axes, True), 1 / (x.var(axes, True) + epsilon).sqrt()] if outputs > 1 else []
    )
    return [y if beta is None else y + beta, *statistics]


@operator("RMSNormalization")
def rms_norm(
    x: Tensor, gamma: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return x / (x.square().mean(_from(axis, x), True) + epsilon).sqrt() * gamma


@operator("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    norm = x.norm(p, axis, keepdims=True)
    return x / ops.where(norm, norm, 1)


@operator("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = pad(x.square(), [(size - 1) // 2, size // 2], axes=[1])
    total = sum(ops.narrow(squares, 1, start, start + x.shape[1]) for start in range(size))
    return x * (bias + alpha / size * total) ** -beta


@operator("Dropout")
def dropout(
    x: Tensor, ratio: Known[float | None] = None, training_mode: Known[bool] = False
) -> Tensor:
    """It follows tinynet's mode, as the layer does, whichever mode the file was saved in."""
    return nd.Dropout(x, 0.5 if ratio is None else single(ratio))
