"""`nd.contrib`: the operators that published Gluon models take from there."""

from functools import lru_cache
from typing import Literal

import numpy as np

from tinynet.core import ops
from tinynet.core.ops.resample import Interpolation, Terms
from tinynet.core.resizing import MAPS_KEPT, Resizing, adaptive_maps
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


class _RoundedLinear(Interpolation):
    """Positions are worked out in float32, as MXNet's are. Deep nets amplify the difference."""

    def _terms(self) -> Terms:
        targets, last = np.arange(self.outputs)[:, None], self.inputs - 1
        half = 0.5 if self.offset else 0.0  # from an edge to a centre, unless corners are aligned
        at = ((targets.astype(np.float32) + half) * self.step - half).clip(0, last)
        cells = np.floor(at) + np.arange(2)
        return Terms(targets, cells.clip(0, last), 1 - abs(cells - at))


@lru_cache(MAPS_KEPT)
def _rounded(exact: Interpolation) -> Interpolation:
    return _RoundedLinear(exact.inputs, exact.outputs, exact.mode, exact.step, exact.offset)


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
    maps = Resizing.of(None, size, "bilinear", align_corners).maps(x)
    return ops.resample(x, maps=tuple(map(_rounded, maps)))
