"""`nd.contrib`: the operators that published Gluon models take from there."""

from typing import Literal

from tinynet.core import ops
from tinynet.core.resizing import adaptive_maps
from tinynet.core.window import Sizes, whole_numbers
from tinynet.nd import elementwise, neural
from tinynet.nd.options import gluon_options
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Operand

isnan, isinf, isfinite = elementwise.isnan, elementwise.isinf, elementwise.isfinite


@gluon_options
def AdaptiveAvgPooling2D(data: Operand, output_size: Sizes = 1) -> Tensor:
    """What `nn.AdaptiveAvgPool2D` computes."""
    x = as_tensor(data)
    ops.require_images(x)
    if isinstance(output_size, tuple | list) and len(output_size) < 2:
        output_size = output_size[0] if output_size else 1
    size = whole_numbers("output_size", output_size, 2)
    if size == (1, 1):
        return neural.Pooling(x, pool_type="avg", global_pool=True)
    return ops.resample(x, maps=adaptive_maps(x.shape[2:], size))


@gluon_options
def BilinearResize2D(
    data: Operand,
    like: Tensor | None = None,
    height: int | None = None,
    width: int | None = None,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Literal["size", "like"] = "size",
    align_corners: bool = True,
) -> Tensor:
    """`nd.interpolate`, to a size, by a scale, or in mode "like" to the size of other images."""
    x = as_tensor(data)
    ops.require_images(x)
    if mode not in ("size", "like") or (like is None) == (mode == "like"):
        raise ValueError(f"mode must be 'size', or 'like' with images as `like`; got {mode!r}")
    if like is not None:
        ops.require_images(like)
        height, width = like.shape[2:]
    else:
        height = height if scale_height is None else int(scale_height * x.shape[2])
        width = width if scale_width is None else int(scale_width * x.shape[3])
    size = whole_numbers("height", height) + whole_numbers("width", width)
    return neural.interpolate(x, size=size, mode="bilinear", align_corners=align_corners)
