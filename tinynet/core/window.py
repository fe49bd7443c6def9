"""All the arithmetic of a window that slides over an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from tinynet.core.errors import ShapeError

Pair = tuple[int, int]
Sizes = int | Sequence[int]


def whole_numbers(name: str, value: Any, count: int = 1, least: int = 1) -> tuple[int, ...]:
    """Read one int, or one per axis, as `count` ints."""
    values = tuple(value) if isinstance(value, tuple | list) else (value,) * count
    if len(values) != count or not all(isinstance(v, Integral) and int(v) >= least for v in values):
        also = f", or {count} of them" if count > 1 else ""
        raise ValueError(f"{name} must be an int of at least {least}{also}, got {value!r}")
    return tuple(map(int, values))


@dataclass(frozen=True)
class Window:
    """A window's size and movement, as (height, width) pairs. Padding None means "same".

    >>> Window.of(3, strides=2, padding=1).output((8, 8))
    (4, 4)
    """

    kernel: Pair
    strides: Pair = (1, 1)
    padding: Pair | None = (0, 0)
    dilation: Pair = (1, 1)
    ceil_mode: bool = False

    @staticmethod
    def of(
        kernel: Sizes,
        strides: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        axes: int = 2,
    ) -> Window:
        """Validate a layer's arguments. A 1-D window is a 2-D one of height 1."""

        def pair(name: str, value: Any, least: int = 1) -> Pair:
            *_, height, width = least, *whole_numbers(name, value, axes, least)
            return height, width

        if isinstance(padding, str):
            if padding not in ("same", "valid"):
                raise ValueError(f"padding must be ints, 'same' or 'valid', got {padding!r}")
            pads = None if padding == "same" else (0, 0)
        else:
            pads = pair("padding", padding, least=0)
        size, steps = pair("the window size", kernel), pair("strides", strides)
        return Window(size, steps, pads, pair("dilation", dilation), bool(ceil_mode))

    def describe(self, axes: int = 2) -> str:
        padding = self.padding[-axes:] if self.padding else "same"
        text = f"size={self.kernel[-axes:]}, strides={self.strides[-axes:]}, padding={padding}"
        text += f", dilation={self.dilation[-axes:]}" if self.dilation != (1, 1) else ""
        return text + ", ceil_mode=True" * self.ceil_mode

    @cached_property
    def span(self) -> Pair:
        """The rows and columns from the window's first cell to its last."""
        height, width = (d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation))
        return height, width

    def pads(self, size: Sequence[int]) -> tuple[Pair, Pair]:
        """The padding as ((top, bottom), (left, right)). "same" puts an odd cell at the end."""
        if self.padding is not None:
            return (self.padding[0], self.padding[0]), (self.padding[1], self.padding[1])
        rows, columns = (
            max((-(-n // s) - 1) * s + span - n, 0)
            for n, s, span in zip(size, self.strides, self.span)
        )
        return (rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2)

    def output(self, size: Sequence[int]) -> Pair:
        """How many windows fit down and across an image of this size."""
        counts = []
        for n, (before, after), s, span in zip(size, self.pads(size), self.strides, self.span):
            slack = n + before + after - span
            if n < 1 or slack < 0:
                least = [max(k - 2 * p, 1) for k, p in zip(self.span, self.padding or self.span)]
                raise ShapeError(
                    f"a {self.span[0]}x{self.span[1]} window does not fit a {size[0]}x{size[1]} "
                    f"input, which must be at least {least[0]}x{least[1]}. Add padding, use a "
                    "smaller window, or shrink the image less in earlier layers"
                )
            count = slack // s + 1
            # ceil_mode adds a partial window, unless it would start beyond the data.
            counts.append(count + (self.ceil_mode and slack % s > 0 and count * s < n + before))
        return counts[0], counts[1]

    def input(self, output: Sequence[int], extra: Pair = (0, 0)) -> Pair:
        """The size that a transposed convolution makes from `output`, plus `extra` cells."""
        if self.padding is None:
            return output[0] * self.strides[0], output[1] * self.strides[1]
        height, width = (
            (n - 1) * s - 2 * p + span + more
            for n, s, p, span, more in zip(output, self.strides, self.padding, self.span, extra)
        )
        return height, width

    def margins(self, size: Sequence[int]) -> tuple[Pair, Pair]:
        """How far the windows reach beyond the image: ((top, bottom), (left, right))."""
        (top, bottom), (left, right) = (
            (before, max((count - 1) * s + span - before - n, 0))
            for n, (before, _), count, s, span in zip(
                size, self.pads(size), self.output(size), self.strides, self.span
            )
        )
        return (top, bottom), (left, right)

    def cells(self, size: Sequence[int], axis: int) -> np.ndarray:
        """Per window along `axis`, the rows or columns that it reads. Some may be padding."""
        starts = np.arange(self.output(size)[axis]) * self.strides[axis] - self.pads(size)[axis][0]
        return starts[:, None] + np.arange(self.kernel[axis]) * self.dilation[axis]

    def canvas(self, shape: Sequence[int], dtype: Any, fill: float = 0) -> tuple[Any, Any]:
        """A filled NCHW array with room for the margins, and the view of the image inside it."""
        *lead, height, width = shape
        (top, bottom), (left, right) = self.margins((height, width))
        padded = np.full((*lead, top + height + bottom, left + width + right), fill, dtype)
        return padded, padded[..., top : top + height, left : left + width]

    def over(self, padded: np.ndarray, output: Sequence[int]) -> np.ndarray:
        """A view of every window on a canvas: (batch, channel, *kernel, *output)."""
        *lead, row, column = padded.strides
        steps = [
            step * by
            for pair in (self.dilation, self.strides)
            for step, by in zip((row, column), pair)
        ]
        shape = (*padded.shape[:2], *self.kernel, *output)
        return np.lib.stride_tricks.as_strided(padded, shape, (*lead, *steps))

    def gather(self, x: np.ndarray, fill: float = 0) -> np.ndarray:
        """Every window of `x`, laid out as `over` does, with `fill` as the padding."""
        padded, inside = self.canvas(x.shape, x.dtype, fill)
        inside[...] = x
        return self.over(padded, self.output(x.shape[2:]))
