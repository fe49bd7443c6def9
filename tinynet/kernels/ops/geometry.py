"""One convolution's sizes, which its three ops and their algorithms share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tinynet.core.graph import Step, Value
from tinynet.core.op import Shape
from tinynet.core.window import Pair, Window
from tinynet.kernels.schedule.views import View


class Convolution(NamedTuple):
    """`x`, `w` and `y` stand for those arrays or for their gradients, whichever the op has."""

    x: Value
    w: Value
    y: Value
    window: Window
    groups: int
    batch: int
    pixels: int  # of the output, in the whole batch
    taps: int
    ins: int  # channels in each group
    outs: int
    margins: tuple[Pair, ...]

    @staticmethod
    def of(step: Step, x: Value, w: Value, y: Value) -> Convolution:
        window, groups = step.settings["window"], step.settings["groups"]
        sizes = x.shape[0], y.size // y.shape[1], math.prod(window.kernel), w.shape[1]
        margins = window.margins(x.shape[2:])
        return Convolution(x, w, y, window, groups, *sizes, w.shape[0] // groups, margins)

    @property
    def depthwise(self) -> bool:
        return self.ins == self.outs == 1 and self.groups > 1

    def windows_of(self, x: View) -> View:
        window = self.window
        taps = [
            range(-before, span - before, dilation)
            for (before, _), span, dilation in zip(self.margins, window.span, window.dilation)
        ]
        return windows(x, self, self.y.shape[2:], window.strides, taps)


def windows(
    images: View, conv: Convolution, counts: Shape, steps: Shape, taps: Sequence[range]
) -> View:
    """As (1, group, sample, *places, *taps, channel). The first window reads the rows `taps`.

    A depthwise convolution has one group of one channel: its channels are the product's columns.
    """
    sample, channel, *strides = images.strides
    groups = 1 if conv.depthwise else conv.groups
    channels = images.shape[1] // conv.groups
    return images.strided(
        (1, groups, conv.batch, *counts, *map(len, taps), channels),
        (
            0, channels * channel, sample,
            *[stride * step for stride, step in zip(strides, steps)],
            *[stride * rows.step for stride, rows in zip(strides, taps)],
            channel,
        ),
        sum([stride * rows.start for stride, rows in zip(strides, taps)]),
    )  # fmt: skip
