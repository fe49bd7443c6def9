"""One convolution's sizes, and the layouts of its images and weights that its three ops share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tinynet.core.graph import Step, Value
from tinynet.core.window import Pair, Window
from tinynet.kernels.calls import Ref
from tinynet.kernels.lower import matmul
from tinynet.kernels.lower.builder import Builder, grid, vectors
from tinynet.kernels.native.cpu import LANES


@dataclass(frozen=True)
class Convolution:
    """`x`, `w` and `y` stand for those arrays or for their gradients, whichever the op has."""

    x: Value
    w: Value
    y: Value
    window: Window
    groups: int

    @staticmethod
    def of(step: Step, x: Value, w: Value, y: Value) -> Convolution:
        return Convolution(x, w, y, step.settings["window"], step.settings["groups"])

    @property
    def batch(self) -> int:
        return self.x.shape[0]

    @property
    def taps(self) -> int:
        return self.w.shape[2] * self.w.shape[3]

    @property
    def ins(self) -> int:
        """Input channels per group."""
        return self.w.shape[1]

    @property
    def outs(self) -> int:
        """Output channels per group."""
        return self.w.shape[0] // self.groups

    @property
    def pixels(self) -> int:
        """Output pixels in the whole batch."""
        return self.y.size // self.y.shape[1]

    @property
    def margins(self) -> tuple[Pair, Pair]:
        return self.window.margins(self.x.shape[2:])

    @property
    def depthwise(self) -> bool:
        return self.ins == self.outs == 1 and self.groups > 1


@dataclass
class Canvas:
    """Channels-last images with a border, and the strides of their samples, rows and pixels."""

    ref: Ref
    batch: int
    image: int
    row: int
    pixel: int

    @staticmethod
    def around(
        builder: Builder, x: Value, margins: tuple[Pair, Pair], ref: Ref | None = None
    ) -> Canvas:
        """Room for `x` and its margins. With no margins, that is `ref` itself."""
        batch, channels, height, width = x.shape
        row = (width + sum(margins[1])) * channels
        image = (height + sum(margins[0])) * row
        bare = ref is not None and batch * image == x.size
        return Canvas(
            ref if ref and bare else builder.buffer(batch * image), batch, image, row, channels
        )

    @staticmethod
    def of(builder: Builder, x: Value, margins: tuple[Pair, Pair]) -> Canvas:
        """`x` with a border of zeros."""
        source = builder.get(x, True)
        canvas = Canvas.around(builder, x, margins, source)
        if canvas.ref is not source:
            corner = margins[0][0], margins[1][0] * canvas.pixel
            old = x.shape[2], x.shape[3] * canvas.pixel
            builder.place(source, canvas.ref, canvas.batch, old, canvas.size, corner)
        return canvas

    @property
    def size(self) -> Pair:
        return self.image // self.row, self.row

    def corners(self, counts: tuple[int, ...], strides: Pair) -> np.ndarray:
        """Where each window of the batch begins."""
        down, across = strides[0] * self.row, strides[1] * self.pixel
        return grid((self.batch, self.image), (counts[0], down), (counts[1], across))

    def taps(self, window: Window) -> np.ndarray:
        """Where each cell of a window lies, from its corner."""
        (rows, columns), (down, across) = window.kernel, window.dilation
        return grid((rows, down * self.row), (columns, across * self.pixel))


def forward_weights(
    builder: Builder, conv: Convolution, channel_step: int, tap_step: int
) -> matmul.Right:
    """Panels of output channels, with a row for each input channel and tap."""
    order = grid((conv.ins, channel_step), (conv.taps, tap_step))
    return matmul.transposed_panels(builder, builder.get(conv.w), conv.groups, conv.outs, order)


def backward_weights(
    builder: Builder, conv: Convolution, channel_step: int, tap_rows: np.ndarray
) -> matmul.Right:
    """Panels of input channels, with a row for each output channel and tap."""
    b, places = matmul.panels_for(builder, conv.groups, conv.outs * conv.taps, conv.ins)
    starts = grid((conv.groups, b.group), (conv.outs, channel_step * b.step))
    tables = tap_rows * b.step, places, starts
    builder.transpose(builder.get(conv.w), b.ref, len(starts), conv.ins, conv.taps, places=tables)
    return b


def depthwise_weights(builder: Builder, conv: Convolution, tap_rows: np.ndarray) -> Ref:
    """A row of channels for each tap."""
    weights = builder.buffer(conv.w.size)
    tables = tap_rows * conv.groups, grid((vectors(conv.groups), LANES)), [0]
    builder.transpose(builder.get(conv.w), weights, 1, conv.groups, conv.taps, places=tables)
    return weights
