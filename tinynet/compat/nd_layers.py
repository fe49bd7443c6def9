"""MXNet's operators for layers that tinynet has as blocks, or that only older nets use."""

from typing import Literal

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import float_dtype
from tinynet.core.tape import state
from tinynet.core.window import whole_numbers
from tinynet.nd import indexing, neural, products, shapes
from tinynet.nd.options import gluon_options, tensors_of
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Operand, axis_of

__all__ = [
    "LRN",
    "BatchNorm",
    "Embedding",
    "L2Normalization",
    "UpSampling",
    "hard_sigmoid",
    "softsign",
]


@gluon_options
def softsign(data: Operand) -> Tensor:
    """`data / (1 + abs(data))`."""
    return neural.Activation(data, "softsign")


@gluon_options
def hard_sigmoid(data: Operand, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """`alpha * data + beta`, limited to the range from 0 to 1."""
    return (as_tensor(data) * alpha + beta).clip(0, 1)


@gluon_options
def Embedding(data: Operand, weight: Tensor, input_dim: int, output_dim: int) -> Tensor:
    """The rows of `weight` that `data` names."""
    if weight.shape != (input_dim, output_dim):
        raise ShapeError(f"expected a weight of shape {input_dim, output_dim}, got {weight.shape}")
    return indexing.take(weight, data)


@gluon_options
def BatchNorm(
    data: Operand,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    *,
    axis: int = 1,
    cudnn_off: bool = False,
) -> Tensor:
    """What `nn.BatchNorm` computes. With `fix_gamma`, which is the default, gamma counts as 1."""
    x = as_tensor(data)
    inputs = x, gamma.ones_like() if fix_gamma else gamma, beta, moving_mean, moving_var
    settings = {"axis": axis_of(axis, x.ndim), "epsilon": eps}
    if state.training and not use_global_stats and x.size:
        return ops.batch_norm_training(*inputs, **settings, momentum=momentum)
    return ops.batch_norm(*inputs, **settings)


@gluon_options
def LRN(
    data: Operand, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2, *, nsize: int
) -> Tensor:
    """AlexNet's `x / (knorm + alpha * m) ** beta`, for the mean square m of `nsize` channels."""
    x = as_tensor(data)
    ops.require_images(x)
    if whole_numbers("nsize", nsize)[0] % 2 == 0:
        raise ValueError(f"nsize must be odd, to centre on a channel; got {nsize}")
    batch, channels, height, width = x.shape
    squares = ops.reshape(ops.square(x), shape=(batch, 1, channels, height * width))
    means = neural.Pooling(squares, (nsize, 1), "avg", pad=(nsize // 2, 0))
    return x * (knorm + alpha * means.reshape_like(x)) ** -beta


@gluon_options
def L2Normalization(
    data: Operand,
    eps: float = 1e-10,
    mode: Literal["instance", "channel", "spatial"] = "instance",
) -> Tensor:
    """Scale to length 1 each example, each pixel across the channels, or each channel's map."""
    x = as_tensor(data)
    every = tuple(range(x.ndim))
    axes = {"instance": every[1:], "channel": every[1:2], "spatial": every[2:]}
    if mode not in axes:
        raise ValueError(f"mode must be one of {', '.join(axes)}, got {mode!r}")
    if not axes[mode]:
        raise ShapeError(f"shape {x.shape} has no axes to normalise in mode {mode!r}")
    wide = x.astype(np.promote_types(x.dtype, np.float32), copy=False)  # squares overflow float16
    length = ops.sqrt(ops.reduce_sum(ops.square(wide), axes=axes[mode], keepdims=True) + eps)
    return (wide / length).astype(float_dtype(x._data), copy=False)


@gluon_options
def UpSampling(
    *data: Operand,
    scale: int,
    sample_type: Literal["nearest", "bilinear"],
    num_filter: int | None = None,
    multi_input_mode: Literal["concat", "sum"] = "concat",
    num_args: int | None = None,
    workspace: int | None = None,
) -> Tensor:
    """Enlarge images `scale` times.

    "nearest" enlarges any further inputs to the first one's new size, and joins them. "bilinear"
    is a transposed convolution of each channel, whose weight is the second input.
    """
    first, *rest = arrays = tensors_of("UpSampling", data)
    ops.require_images(first)
    (scale,) = whole_numbers("scale", scale)
    if sample_type == "bilinear" and len(rest) == 1:
        kernel, groups = 2 * scale - scale % 2, first.shape[1]
        return neural.Deconvolution(
            first,
            rest[0],
            None,
            kernel,
            scale,
            pad=scale // 2,
            num_filter=num_filter,
            num_group=groups,
        )
    if sample_type != "nearest" or multi_input_mode not in ("concat", "sum"):
        raise ValueError(
            "expected sample_type 'nearest', or 'bilinear' with a weight, and multi_input_mode "
            f"'concat' or 'sum'; got {sample_type!r} and {multi_input_mode!r}"
        )
    size = [n * scale for n in first.shape[2:]]
    parts = [neural.interpolate(x, size=size) for x in arrays]
    if not rest:
        return parts[0]
    return shapes.concat(*parts) if multi_input_mode == "concat" else products.add_n(*parts)
