"""Pooling layers. They have no parameters, and treat each channel alone."""

from typing import Any

from tinynet import nd
from tinynet.core import ops
from tinynet.core.window import Pads, Sizes, Window
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.nn.layer import require_layout
from tinynet.gluon.planning import static
from tinynet.tensor import Tensor, as_tensor


class Pooling(HybridBlock):
    axes = 2

    def __init__(self, layout: str | None = None, **block: Any) -> None:
        super().__init__(**block)
        require_layout(layout, self.axes)

    def _alias(self) -> str:
        return "pool"

    @static
    def forward(self, x: Tensor) -> Tensor:
        x = as_tensor(x)
        ops.require_images(x, self.axes)
        return self._pool(x)

    def _pool(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class WindowPooling(Pooling):
    def _place(self, size: Sizes, strides: Sizes | None, padding: Pads, ceil_mode: bool) -> None:
        strides = size if strides is None else strides
        self.window = Window.of(size, strides, padding, ceil_mode=ceil_mode, axes=self.axes)
        ops.require_data_in_every_window(self.window)

    def _settings(self) -> str:
        return self.window.describe()


class MaxPool2D(WindowPooling):
    """The largest value in each window. Strides default to the window's size.

    Padding never wins, and of equal values the first gets the gradient. `ceil_mode` keeps a last
    window that hangs over the edge.

    >>> MaxPool2D(3, strides=2, padding=1)(nd.arange(16).reshape(1, 1, 4, 4)).tolist()
    [[[[5.0, 7.0], [13.0, 15.0]]]]
    """

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Pads = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        **block: Any,
    ) -> None:
        super().__init__(layout, **block)
        self._place(pool_size, strides, padding, ceil_mode)

    def _pool(self, x: Tensor) -> Tensor:
        return ops.max_pool(x, window=self.window)


class AvgPool2D(WindowPooling):
    """The mean of each window. Padding counts as zeros, unless `count_include_pad=False`."""

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Pads = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **block: Any,
    ) -> None:
        super().__init__(layout, **block)
        self._place(pool_size, strides, padding, ceil_mode)
        self.count_include_pad = bool(count_include_pad)

    def _pool(self, x: Tensor) -> Tensor:
        return ops.avg_pool(x, window=self.window, count_pad=self.count_include_pad)


class GlobalMaxPool2D(Pooling):
    """The largest value of each channel, with shape (batch, channels, 1, 1)."""

    def _pool(self, x: Tensor) -> Tensor:
        return nd.Pooling(x, pool_type="max", global_pool=True)


class GlobalAvgPool2D(Pooling):
    """The mean of each channel, with shape (batch, channels, 1, 1)."""

    def _pool(self, x: Tensor) -> Tensor:
        return nd.Pooling(x, pool_type="avg", global_pool=True)


class MaxPool1D(MaxPool2D):
    """MaxPool2D for (batch, channels, width) sequences."""

    axes = 1


class AvgPool1D(AvgPool2D):
    """AvgPool2D for (batch, channels, width) sequences."""

    axes = 1


class GlobalMaxPool1D(GlobalMaxPool2D):
    """The largest value of each channel, with shape (batch, channels, 1)."""

    axes = 1


class GlobalAvgPool1D(GlobalAvgPool2D):
    """The mean of each channel, with shape (batch, channels, 1)."""

    axes = 1


class MaxPool3D(MaxPool2D):
    """MaxPool2D for (batch, channels, depth, height, width) volumes."""

    axes = 3


class AvgPool3D(AvgPool2D):
    """AvgPool2D for (batch, channels, depth, height, width) volumes."""

    axes = 3


class GlobalMaxPool3D(GlobalMaxPool2D):
    """The largest value of each channel, with shape (batch, channels, 1, 1, 1)."""

    axes = 3


class GlobalAvgPool3D(GlobalAvgPool2D):
    """The mean of each channel, with shape (batch, channels, 1, 1, 1)."""

    axes = 3
