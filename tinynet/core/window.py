"""All the arithmetic of a window that slides over a sequence, an image or a volume."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any, Self

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape

type Pair = tuple[int, int]
type Sizes = int | Sequence[int]
type Pads = int | str | Sequence[Sizes]

AXIS_NAMES = ("depth", "height", "width")


def whole_numbers(name: str, value: object, count: int = 1, least: int = 1) -> Shape:
    """Read one int, or one per axis, as `count` ints."""
    values: tuple[Any, ...] = tuple(value) if isinstance(value, tuple | list) else (value,) * count
    if len(values) != count or not all(isinstance(v, Integral) and int(v) >= least for v in values):
        also = f", or {count} of them" if count > 1 else ""
        raise ValueError(f"{name} must be an int of at least {least}{also}, got {value!r}")
    return tuple(map(int, values))


def _padding(padding: Pads, axes: int) -> tuple[Pair, ...] | None:
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise ValueError(f"padding must be ints, 'same' or 'valid', got {padding!r}")
        return None if padding == "same" else ((0, 0),) * axes
    if not isinstance(padding, tuple | list) or len(padding) != axes:
        padding = whole_numbers("padding", padding, axes, least=0)
    ends = [whole_numbers("padding", both, 2, least=0) for both in padding]
    return tuple((before, after) for before, after in ends)


def _by(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


@dataclass(frozen=True)
class Window:
    """A window's size and movement, with an entry for each of 1, 2 or 3 spatial axes.

    An entry of `padding` is (before, after). Padding None means "same".

    >>> Window.of(3, strides=2, padding=1).output((8, 8))
    (4, 4)
    >>> Window.of((3,), padding=[(2, 0)]).output((8,))
    (8,)
    """

    kernel: Shape
    strides: Shape
    padding: tuple[Pair, ...] | None
    dilation: Shape
    ceil_mode: bool = False

    @classmethod
    def of(
        cls,
        kernel: Sizes,
        strides: Sizes = 1,
        padding: Pads = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        axes: int | None = None,
    ) -> Self:
        """Validate a layer's arguments. Unless given, `axes` is the kernel's length, or 2."""
        axes = axes or (len(kernel) if isinstance(kernel, tuple | list) else 2)
        if not 1 <= axes <= len(AXIS_NAMES):
            raise ValueError(f"a window has 1, 2 or 3 axes, got the size {kernel!r}")
        return cls(
            whole_numbers("the window size", kernel, axes),
            whole_numbers("strides", strides, axes),
            _padding(padding, axes),
            whole_numbers("dilation", dilation, axes),
            bool(ceil_mode),
        )

    @staticmethod
    @lru_cache(64)
    def covering(size: Shape) -> Window:
        """The window that fits once: that of global pooling."""
        return Window.of(size)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:  # every call of a layer looks its plan up by this
        return hash((self.kernel, self.strides, self.padding or (), self.dilation, self.ceil_mode))

    @property
    def padding_argument(self) -> Pads:
        """The padding as a layer takes it: "same", or one int for an axis whose ends are equal."""
        if self.padding is None:
            return "same"
        return tuple(ends[0] if ends[0] == ends[1] else ends for ends in self.padding)

    def describe(self) -> str:
        """The settings, as a layer prints them."""
        text = f"size={self.kernel}, strides={self.strides}, padding={self.padding_argument}"
        text += f", dilation={self.dilation}" if max(self.dilation) > 1 else ""
        return text + ", ceil_mode=True" * self.ceil_mode

    @cached_property
    def span(self) -> Shape:
        """Per axis, the distance from the window's first cell to its last, both included."""
        return tuple([d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation)])

    def pads(self, size: Sequence[int]) -> tuple[Pair, ...]:
        """Per axis, the padding (before, after). "same" puts an odd cell at the end."""
        if self.padding is not None:
            return self.padding
        totals = [
            max((-(-n // s) - 1) * s + span - n, 0)
            for n, s, span in zip(size, self.strides, self.span)
        ]
        return tuple([(total // 2, total - total // 2) for total in totals])

    def output(self, size: Sequence[int]) -> Shape:
        """How many windows fit along each axis of an input of this size."""
        counts = []
        for n, (before, after), s, span in zip(size, self.pads(size), self.strides, self.span):
            slack = n + before + after - span
            if n < 1 or slack < 0:
                raise self._too_small(size)
            count = slack // s + 1
            # ceil_mode adds a partial window, unless it would start beyond the data.
            counts.append(count + (self.ceil_mode and slack % s > 0 and count * s < n + before))
        return tuple(counts)

    def _too_small(self, size: Sequence[int]) -> ShapeError:
        room = self.span if self.padding is None else map(sum, self.padding)
        least = [max(span - padding, 1) for span, padding in zip(self.span, room)]
        return ShapeError(
            f"a {_by(self.span)} window does not fit a {_by(size)} input, which must be at least "
            f"{_by(least)}. Add padding, use a smaller window, or shrink the image less in "
            "earlier layers"
        )

    def input(self, output: Sequence[int], extra: Sequence[int] = (0, 0, 0)) -> Shape:
        """The size that a transposed convolution makes from `output`, plus `extra` cells."""
        if self.padding is None:
            return tuple([n * s for n, s in zip(output, self.strides)])
        axes = zip(output, self.strides, self.padding, self.span, extra)
        return tuple([(n - 1) * s - sum(ends) + span + more for n, s, ends, span, more in axes])

    def extra_cells(self, name: str, extra: Sizes) -> Shape:
        """Validate the `extra` of `input`. More cells than this would make room for a window."""
        cells = whole_numbers(name, extra, len(self.kernel), least=0)
        if any(n >= (stride if self.padding else 1) for n, stride in zip(cells, self.strides)):
            raise ValueError(
                f"{name} must be below the strides {self.strides}, and 0 with 'same' padding; "
                f"got {extra}"
            )
        return cells

    def margins(self, size: Sequence[int]) -> tuple[Pair, ...]:
        """Per axis, how far the windows reach beyond the input: (before, after)."""
        axes = zip(size, self.pads(size), self.output(size), self.strides, self.span)
        return tuple(
            (before, max((count - 1) * s + span - before - n, 0))
            for n, (before, _), count, s, span in axes
        )

    def cells(self, size: Sequence[int], axis: int) -> np.ndarray:
        """Per window along `axis`, the positions that it reads. Some may be padding."""
        starts = np.arange(self.output(size)[axis]) * self.strides[axis] - self.pads(size)[axis][0]
        return starts[:, None] + np.arange(self.kernel[axis]) * self.dilation[axis]


def require_layout(layout: str | None, axes: int) -> None:
    expected = "NC" + "DHW"[-axes:]
    if layout not in (None, expected):
        raise ValueError(f"the only layout is {expected!r}, got {layout!r}. Transpose the data")
