"""Fixed linear maps along the spatial axes: resizing, averaging, and padding with copies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import INT32, Op, Shape, Shaped, Spec, float_dtype
from tinynet.core.ops.conv import CELLS_AT_ONCE, require_images
from tinynet.core.window import Window


class Terms(NamedTuple):
    """Output `targets[i]` gets `weights[i]` times input `sources[i]`."""

    targets: np.ndarray
    sources: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class AxisMap:
    """A sparse matrix, which makes `outputs` cells along one axis from `inputs` cells.

    Output i is the sum of `weights[j] * x[sources[j]]` over `range(starts[i], starts[i + 1])`.
    No weight is zero, so a NaN spreads only to the outputs that depend on it.
    """

    inputs: int
    outputs: int

    def _terms(self) -> Terms:
        """The terms in any order, as arrays that broadcast together. Weights may be zero."""
        raise NotImplementedError

    def transposed(self) -> AxisMap:
        """The map that sends this one's gradient back."""
        return Transposed(self.outputs, self.inputs, self)

    @cached_property
    def terms(self) -> Terms:
        """The terms whose weight is not zero, in the order of their outputs."""
        targets, sources, weights = (a.ravel() for a in np.broadcast_arrays(*self._terms()))
        kept = np.flatnonzero(weights)
        kept = kept[targets[kept].argsort(kind="stable")]
        return Terms(
            targets[kept].astype(INT32), sources[kept].astype(INT32), weights[kept].astype(float)
        )

    @cached_property
    def starts(self) -> np.ndarray:
        return self.terms.targets.searchsorted(np.arange(self.outputs + 1)).astype(INT32)

    @property
    def sources(self) -> np.ndarray:
        return self.terms.sources

    @property
    def weights(self) -> np.ndarray:
        return self.terms.weights

    @cached_property
    def copies(self) -> bool:
        """Whether each output is simply one of the inputs."""
        return bool((np.diff(self.starts) == 1).all() and (self.weights == 1).all())


@dataclass(frozen=True)
class Transposed(AxisMap):
    """Another map, with its inputs and outputs exchanged."""

    original: AxisMap

    def _terms(self) -> Terms:
        targets, sources, weights = self.original.terms
        return Terms(sources, targets, weights)

    def transposed(self) -> AxisMap:
        return self.original


def _cubic(distance: np.ndarray, a: float = -0.75) -> np.ndarray:
    """Keys's cubic convolution, with the coefficient of PyTorch, OpenCV and ONNX."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, a * (distance - 1) * (distance - 2) ** 2)


@dataclass(frozen=True)
class Interpolation(AxisMap):
    """Output i is the input at position `offset + i * step`. Beyond its ends the input is flat.

    >>> Interpolation(2, 4, "linear", step=0.5, offset=-0.25).weights.tolist()
    [1.0, 0.75, 0.25, 0.25, 0.75, 1.0]
    """

    mode: Literal["floor", "ceil", "linear", "cubic"]
    step: float
    offset: float = 0.0

    def _terms(self) -> Terms:
        targets, last = np.arange(self.outputs)[:, None], self.inputs - 1
        at = self.offset + targets * self.step
        at = np.where(abs(at - at.round()) < 1e-9, at.round(), at)  # 49 * (1 / 49) is below 1
        if self.mode == "linear":
            at = at.clip(0, last)
            cells = np.floor(at) + (0, 1)
            weights = 1 - abs(cells - at)
        elif self.mode == "cubic":
            cells = np.floor(at) + (-1, 0, 1, 2)
            weights = _cubic(abs(cells - at))
        else:
            cells, weights = np.floor(at) if self.mode == "floor" else np.ceil(at), np.ones(1)
        return Terms(targets, cells.clip(0, last), weights)


@dataclass(frozen=True)
class Bins(AxisMap):
    """Output i is the mean of the inputs from floor(i * n / m) up to ceil((i + 1) * n / m)."""

    def _terms(self) -> Terms:
        targets, n, m = np.arange(self.outputs)[:, None], self.inputs, self.outputs
        first, stop = targets * n // m, -(-(targets + 1) * n // m)
        cells = first + np.arange((stop - first).max())
        return Terms(targets, cells, (cells < stop) / (stop - first))


@dataclass(frozen=True)
class Border(AxisMap):
    """The input, starting at `before`, with the rest filled from it as `np.pad` does."""

    before: int
    mode: str = "reflect"  # or "edge", "symmetric" or "wrap"

    def _terms(self) -> Terms:
        ends = self.before, self.outputs - self.inputs - self.before
        sources = np.pad(np.arange(self.inputs), ends, self.mode)  # type: ignore[call-overload]
        return Terms(np.arange(self.outputs), sources, np.ones(1))


@lru_cache(256)
def border_maps(size: Shape, padding: tuple[Shape, ...], mode: str) -> tuple[AxisMap, ...]:
    """The maps that pad an input of `size` as `np.pad` does, (before, after) per axis."""
    return tuple(Border(n, n + sum(ends), ends[0], mode) for n, ends in zip(size, padding))


@dataclass(frozen=True)
class Averaging(AxisMap):
    """The mean of each place of a 1-D window. The overhang that ceil_mode adds never counts."""

    window: Window
    count_pad: bool

    def _terms(self) -> Terms:
        size = (self.inputs,)
        cells, ((_, after),) = self.window.cells(size, 0), self.window.pads(size)
        inside = (cells >= 0) & (cells < self.inputs)
        counted = cells < self.inputs + after if self.count_pad else inside
        weights = inside / counted.sum(1, keepdims=True)
        return Terms(np.arange(self.outputs)[:, None], cells, weights)


def in_pieces(table: np.ndarray, lines: np.ndarray) -> Iterator[slice]:
    """Slices of `table`, short enough that `lines[table[piece]]` takes little memory."""
    count = max(CELLS_AT_ONCE // max(table.shape[1] * math.prod(lines.shape[1:]), 1), 1)
    return (slice(start, start + count) for start in range(0, len(table), count))


def _along(x: np.ndarray, axis: int, axis_map: AxisMap) -> np.ndarray:
    if axis_map.copies:
        return x.take(axis_map.sources, axis)
    x = x.swapaxes(0, axis)
    lines = np.zeros((len(x) + 1, *x.shape[1:]))  # in float64, so that long sums do not drift
    lines[:-1] = x
    lines = lines.reshape(len(lines), -1)
    # Short rows are filled up with the last line, which is zeros.
    counts = np.diff(axis_map.starts)
    real = np.arange(counts.max(initial=0)) < counts[:, None]
    sources, weights = np.full(real.shape, -1), np.zeros(real.shape)
    sources[real], weights[real] = axis_map.sources, axis_map.weights
    y = np.empty((axis_map.outputs, 1, lines.shape[1]))
    for piece in in_pieces(sources, lines):
        y[piece] = weights[piece, None] @ lines[sources[piece]]
    return y.reshape(len(y), *x.shape[1:]).swapaxes(0, axis)


def _resampled(x: Shaped, maps: tuple[AxisMap, ...]) -> Spec:
    require_images(x, len(maps))
    size = tuple([axis_map.inputs for axis_map in maps])
    if x.shape[2:] != size:
        raise ShapeError(f"expected an input of size {size}, got shape {x.shape}")
    keeps_dtype = x.dtype.kind == "f" or all(axis_map.copies for axis_map in maps)
    shape = (*x.shape[:2], *[axis_map.outputs for axis_map in maps])
    return Spec(shape, x.dtype if keeps_dtype else float_dtype(x))


def _resample(x: np.ndarray, maps: tuple[AxisMap, ...]) -> np.ndarray:
    dtype = _resampled(x, maps).dtype
    for axis, axis_map in enumerate(maps, 2):
        x = _along(x, axis, axis_map)
    return np.ascontiguousarray(x, dtype)


def transposed_maps(maps: tuple[AxisMap, ...]) -> tuple[AxisMap, ...]:
    return tuple([axis_map.transposed() for axis_map in maps])


# resample(x, maps=...) applies a map to each spatial axis of (batch, channels, *spatial).
resample: Op = Op(
    "resample",
    _resample,
    _resampled,
    (lambda g, y, x, maps: resample(g, maps=transposed_maps(maps)),),
    reads=(),
    cost=100,
)
