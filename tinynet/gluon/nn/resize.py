"""Layers that change an image's size, and learn nothing."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.resizing import Resizing, Scales, adaptive_maps, reflecting_maps
from tinynet.core.window import Sizes, whole_numbers
from tinynet.gluon.nn.layer import Layer
from tinynet.tensor import Tensor, as_tensor


class Upsample(Layer):
    """Resizes sequences, images or volumes by a `scale`, or to a `size`, as PyTorch does.

    `nd.interpolate` describes the arguments. Call that where the size depends on the input.

    >>> from tinynet import nd
    >>> Upsample(2, "bilinear")(nd.array([[[[0, 4]]]]))[0, 0, 0].tolist()
    [0.0, 1.0, 3.0, 4.0]
    """

    def __init__(
        self,
        scale: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool = False,
        size: Sizes | None = None,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        self.resizing = Resizing.of(scale, size, mode, align_corners)

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        x = as_tensor(x)
        return ops.resample(x, maps=self.resizing.maps(x))

    def _settings(self) -> str:
        return self.resizing.describe()


class AdaptiveAvgPool2D(Layer):
    """Averages images of any size to `size`: an int, or (height, width) with None to keep one.

    Of n cells, output i of m averages those from floor(i * n / m) up to ceil((i + 1) * n / m).

    >>> from tinynet import nd
    >>> AdaptiveAvgPool2D((1, 3))(nd.array([[[[1, 2, 3, 4, 5]]]])).tolist()
    [[[[1.5, 3.0, 4.5]]]]
    """

    def __init__(self, size: int | Sequence[int | None], **block: Any) -> None:
        super().__init__(**block)
        self.size = tuple(size) if isinstance(size, Sequence) else (size, size)
        whole_numbers("size", tuple(1 if n is None else n for n in self.size), 2)

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        x = as_tensor(x)
        ops.require_images(x)
        return ops.resample(x, maps=adaptive_maps(x.shape[2:], self.size))

    def _settings(self) -> str:
        return f"size={self.size}"


class ReflectionPad2D(Layer):
    """Pads images with their mirror image, without repeating the edge.

    `padding` is an int, PyTorch's (left, right, top, bottom), or MXNet's
    (0, 0, 0, 0, top, bottom, left, right). It must be smaller than the image.

    >>> from tinynet import nd
    >>> ReflectionPad2D((2, 1, 0, 0))(nd.array([[[[1, 2, 3]]]])).tolist()
    [[[[3.0, 2.0, 1.0, 2.0, 3.0, 2.0]]]]
    """

    def __init__(self, padding: Sizes = 0, **block: Any) -> None:
        super().__init__(**block)
        if isinstance(padding, Sequence) and len(padding) == 8 and not any(padding[:4]):
            padding = (*padding[6:], *padding[4:6])
        name = "padding (left, right, top, bottom)"
        left, right, top, bottom = whole_numbers(name, padding, 4, least=0)
        self.padding = (top, bottom), (left, right)

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        x = as_tensor(x)
        ops.require_images(x)
        return ops.resample(x, maps=reflecting_maps(x.shape[2:], self.padding))

    def _settings(self) -> str:
        return "rows={}, columns={}".format(*self.padding)


class PixelShuffle2D(Layer):
    """Turns channels into pixels: (batch, c * a * b, h, w) to (batch, c, h * a, w * b).

    `factor` is (a, b), or an int for both. Adjacent channels make one block of pixels.

    >>> from tinynet import nd
    >>> PixelShuffle2D(2)(nd.arange(8).reshape(1, 8, 1, 1)).tolist()
    [[[[0.0, 1.0], [2.0, 3.0]], [[4.0, 5.0], [6.0, 7.0]]]]
    """

    def __init__(self, factor: Sizes, **block: Any) -> None:
        super().__init__(**block)
        self.factor = whole_numbers("factor", factor, 2)

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        x = as_tensor(x)
        ops.require_images(x)
        (batch, channels, height, width), (down, across) = x.shape, self.factor
        planes, left_over = divmod(channels, down * across)
        if left_over:
            raise ShapeError(
                f"expected a multiple of {down}*{across} = {down * across} channels, got shape "
                f"{x.shape}. Give the layer before it {down * across} for each output channel"
            )
        blocks = ops.reshape(x, shape=(batch, planes, down, across, height, width))
        blocks = ops.transpose(blocks, axes=(0, 1, 4, 2, 5, 3))
        return ops.reshape(blocks, shape=(batch, planes, height * down, width * across))

    def _settings(self) -> str:
        return f"factor={self.factor}"
