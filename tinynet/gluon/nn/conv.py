"""Convolution layers."""

from types import ModuleType
from typing import Any

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.core.tape import state
from tinynet.core.window import AXIS_NAMES, Pads, Sizes, Window, require_layout, whole_numbers
from tinynet.gluon.nn.layer import Init, Weighted, as_input
from tinynet.nd import neural
from tinynet.tensor import Tensor


class Conv2D(Weighted):
    """Cross-correlates (batch, channels, height, width) images with `channels` filters.

    Each side of the output is (n + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1.
    Sizes are ints or (height, width) pairs; padding may also be "same" or "valid", and an axis
    may have (before, after) in place of an int. The weight is (channels, in_channels / groups,
    *kernel), and `in_channels` is read from the first input.

    >>> from tinynet import nd
    >>> layer = Conv2D(6, kernel_size=3, strides=2, padding=1)
    >>> layer.initialize()
    >>> layer(nd.ones((1, 3, 8, 8))).shape
    (1, 6, 4, 4)
    """

    axes = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Pads = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        require_layout(layout, self.axes)
        self.window = Window.of(kernel_size, strides, padding, dilation, axes=self.axes)
        (self.channels,) = whole_numbers("channels", channels)
        (self.groups,) = whole_numbers("groups", groups)
        shape = self._weight_shape(*whole_numbers("in_channels", in_channels, least=0))
        self._declare(shape, channels, use_bias, activation, (weight_initializer, bias_initializer))

    def _alias(self) -> str:
        return "conv"

    def _weight_shape(self, in_channels: int) -> Shape:
        if in_channels % self.groups or self.channels % self.groups:
            raise ShapeError(
                f"groups={self.groups} must divide the output channels ({self.channels}) "
                f"and the input channels ({in_channels or 'not known yet'})"
            )
        return (*self._channel_axes(in_channels), *self.window.kernel)

    def _channel_axes(self, in_channels: int) -> Shape:
        return self.channels, in_channels // self.groups

    def infer_shape(self, x: Tensor) -> None:
        x = as_input(x, self.weight)
        ops.require_images(x, self.axes)
        if not all(self.weight.shape):  # before it takes its shape from an input that is wrong
            self._check_size(x)
        self.weight.sized(self._weight_shape(x.shape[1]))

    def hybrid_forward(
        self, F: ModuleType, x: Tensor, weight: Tensor, bias: Tensor | None = None, **_: Tensor
    ) -> Tensor:
        return self._activate(self._convolve(as_input(x, weight), weight, bias))

    def _check_size(self, x: Tensor) -> None:
        channels, last = x.shape[1], x.shape[-1]
        short, long = sorted((channels, x.shape[2]))
        squarish = self.axes == 3 or (self.axes == 2 and long <= 2 * short)
        picture = squarish and last in (1, 3) and short > 2 * last + 2
        earlier = state.trace.steps if state.trace else []
        if picture and not any("window" in step.settings for step in earlier):
            order = (0, self.axes + 1, *range(1, self.axes + 1))
            raise ShapeError(
                f"expected (batch, channels, {', '.join(AXIS_NAMES[-self.axes :])}), but shape "
                f"{x.shape} looks channels-last. Use x.transpose({order}); or if it is right, "
                f"pass in_channels={channels}"
            )
        self.window.output(x.shape[2:])

    def _convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        operands = (x, weight) if bias is None else (x, weight, bias)
        return ops.conv(*operands, window=self.window, groups=self.groups)

    def _settings(self) -> str:
        return f"{self.channels}, {self.window.describe()}, {self.activation or 'linear'}"


class Conv1D(Conv2D):
    """Conv2D for (batch, channels, width) sequences."""

    axes = 1


class Conv3D(Conv2D):
    """Conv2D for (batch, channels, depth, height, width) volumes. Triples are in that order."""

    axes = 3


class Conv2DTranspose(Conv2D):
    """The gradient of Conv2D for its input, used to enlarge images.

    Each side of the output is (n - 1) * stride - 2 * padding + dilation * (kernel - 1) + 1
    + output_padding, or n * stride for "same". The weight is (in_channels, channels / groups,
    *kernel).
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Pads = 0,
        output_padding: Sizes = 0,
        *args: Any,
        **options: Any,
    ) -> None:
        super().__init__(channels, kernel_size, strides, padding, *args, **options)
        self.output_padding = self.window.extra_cells("output_padding", output_padding)

    def _channel_axes(self, in_channels: int) -> Shape:
        return in_channels, self.channels // self.groups

    def _check_size(self, x: Tensor) -> None:
        """Any size can be enlarged."""

    def _convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return neural.transposed_conv(
            x, weight, bias, self.window, self.output_padding, self.groups
        )


class Conv1DTranspose(Conv2DTranspose):
    """Conv2DTranspose for (batch, channels, width) sequences."""

    axes = 1


class Conv3DTranspose(Conv2DTranspose):
    """Conv2DTranspose for (batch, channels, depth, height, width) volumes."""

    axes = 3
