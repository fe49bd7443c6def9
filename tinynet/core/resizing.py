"""Turn the arguments of the resizing layers into the maps that `resample` takes."""

import math
from collections.abc import Sequence
from functools import lru_cache
from numbers import Real
from typing import NamedTuple, Self

from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.core.ops.conv import HasShape, require_images
from tinynet.core.ops.resample import AxisMap, Bins, Border, Interpolation
from tinynet.core.window import Pair, Sizes, whole_numbers

type Scales = float | Sequence[float]

# Each mode, with the number of spatial axes that it is for.
MODES = {
    "nearest": None,
    "nearest-exact": None,
    "linear": 1,
    "bilinear": 2,
    "trilinear": 3,
    "bicubic": 2,
}
MAPS_KEPT = 64


class Resizing(NamedTuple):
    """How to resize, whatever the input. One entry in `scale` or `size` serves all the axes."""

    scale: tuple[float, ...]
    size: Shape
    mode: str
    align_corners: bool

    @classmethod
    def of(cls, scale: Scales | None, size: Sizes | None, mode: str, align_corners: bool) -> Self:
        """Validate the arguments of `nd.interpolate`."""
        if mode not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}, got {mode!r}")
        if (scale is None) == (size is None):
            raise ValueError(f"give either a scale or a size, got scale={scale} and size={size}")
        if align_corners and "nearest" in mode:
            raise ValueError(f"align_corners needs a mode such as 'bilinear', got {mode!r}")
        if size is not None:
            count = len(size) if isinstance(size, Sequence) else 1
            return cls((), whole_numbers("size", size, count or 1), mode, bool(align_corners))
        scales = tuple(scale) if isinstance(scale, Sequence) else (scale or 0,)
        if not scales or not all(isinstance(s, Real) and 0 < float(s) < math.inf for s in scales):
            raise ValueError(f"scale must be a number above 0, or one per axis, got {scale!r}")
        return cls(tuple(map(float, scales)), (), mode, bool(align_corners))

    def describe(self) -> str:
        """The settings, as a layer prints them."""
        name, values = ("size", self.size) if self.size else ("scale", self.scale)
        text = f"{name}={'x'.join(f'{value:g}' for value in values)}, mode={self.mode!r}"
        return text + ", align_corners=True" * self.align_corners

    def maps(self, x: HasShape) -> tuple[AxisMap, ...]:
        """The maps for an input of (batch, channels, *spatial)."""
        given = len(self.size or self.scale)
        free = len(x.shape) - 2 if 3 <= len(x.shape) <= 5 else 2
        axes = MODES[self.mode] or (given if 1 < given <= 3 else free)
        if len(x.shape) != 2 + axes and self.mode == "linear" and len(x.shape) > 3:
            raise ShapeError(f"'linear' is for sequences. For shape {x.shape}, use 'bilinear'")
        require_images(x, axes)
        if given not in (1, axes):
            raise ShapeError(f"{self.describe()} does not fit the {axes} sides of shape {x.shape}")
        return _interpolating_maps(self, x.shape[2:])


@lru_cache(MAPS_KEPT)
def _interpolating_maps(how: Resizing, size: Shape) -> tuple[AxisMap, ...]:
    scales = how.scale * len(size)
    outputs = how.size * len(size) or [math.floor(n * s) for n, s in zip(size, scales)]
    if 0 in (*size, *outputs):
        raise ShapeError(f"{how.describe()} leaves nothing of an input of size {size}")
    # A fractional scale sets the step itself, not by way of the rounded size.
    steps = [1 / s for s in scales] or [n / m for n, m in zip(size, outputs)]
    return tuple(_interpolation(how, *axis) for axis in zip(size, outputs, steps))


def _interpolation(how: Resizing, n: int, m: int, step: float) -> AxisMap:
    if "nearest" in how.mode:
        return Interpolation(n, m, "floor", step, step / 2 if how.mode == "nearest-exact" else 0.0)
    step = (n - 1) / max(m - 1, 1) if how.align_corners else step
    offset = 0.0 if how.align_corners else (step - 1) / 2
    return Interpolation(n, m, "cubic" if how.mode == "bicubic" else "linear", step, offset)


@lru_cache(MAPS_KEPT)
def adaptive_maps(size: Shape, outputs: tuple[int | None, ...]) -> tuple[AxisMap, ...]:
    """The maps that average an input of `size` to `outputs`. None keeps a side."""
    if 0 in size:
        raise ShapeError(f"cannot average an empty input of size {size}")
    return tuple(Bins(n, m or n) for n, m in zip(size, outputs))


@lru_cache(MAPS_KEPT)
def reflecting_maps(size: Shape, padding: tuple[Pair, ...]) -> tuple[AxisMap, ...]:
    """The maps that pad an input of `size` with its mirror image, (before, after) per axis."""
    if any(max(ends) >= n for n, ends in zip(size, padding)):
        raise ShapeError(
            f"an input of size {size} is too small to reflect {padding} cells: "
            "the padding must be smaller than the input"
        )
    return tuple(Border(n, n + sum(ends), ends[0]) for n, ends in zip(size, padding))
