"""Pooling layers. They have no parameters, and treat each channel alone."""

from types import ModuleType
from typing import Any

from tinynet.core import ops
from tinynet.core.window import Pads, Sizes, Window, require_layout
from tinynet.gluon.nn.layer import Layer
from tinynet.tensor import Tensor, as_tensor


class Pooling(Layer):
    axes = 2

    def __init__(self, layout: str | None = None, **block: Any) -> None:
        super().__init__(**block)
        require_layout(layout, self.axes)

    def _alias(self) -> str:
        return "pool"

    def _whole(self, x: Tensor) -> Window:
        ops.require_images(x, self.axes)
        return Window.covering(x.shape[2:])


class WindowPooling(Pooling):
    def _place(self, size: Sizes, strides: Sizes | None, padding: Pads, ceil_mode: bool) -> None:
        if isinstance(ceil_mode, str):
            raise TypeError(f"ceil_mode is True or False. Write layout={ceil_mode!r}")
        strides = size if strides is None else strides
        self.window = Window.of(size, strides, padding, ceil_mode=ceil_mode, axes=self.axes)
        ops.require_data_in_every_window(self.window)

    def _settings(self) -> str:
        return self.window.describe()


class MaxPool2D(WindowPooling):
    """The largest value in each window. Strides default to the window's size.

    Padding never wins, and of equal values the first gets the gradient. `ceil_mode` keeps a last
    window that hangs over the edge.

    >>> from tinynet import nd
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

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return ops.max_pool(as_tensor(x), window=self.window)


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

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return ops.avg_pool(as_tensor(x), window=self.window, count_pad=self.count_include_pad)


class GlobalMaxPool2D(Pooling):
    """The largest value of each channel, with shape (batch, channels, 1, 1)."""

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        x = as_tensor(x)
        return ops.max_pool(x, window=self._whole(x))


class GlobalAvgPool2D(Pooling):
    """The mean of each channel, with shape (batch, channels, 1, 1)."""

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        x = as_tensor(x)
        return ops.avg_pool(x, window=self._whole(x), count_pad=True)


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

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Pads = 0,
        ceil_mode: bool = False,  # MXNet has these two the other way round from MaxPool2D's
        layout: str | None = None,
        **block: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **block)


class AvgPool3D(AvgPool2D):
    """AvgPool2D for (batch, channels, depth, height, width) volumes."""

    axes = 3


class GlobalMaxPool3D(GlobalMaxPool2D):
    """The largest value of each channel, with shape (batch, channels, 1, 1, 1)."""

    axes = 3


class GlobalAvgPool3D(GlobalAvgPool2D):
    """The mean of each channel, with shape (batch, channels, 1, 1, 1)."""

    axes = 3
