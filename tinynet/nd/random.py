"""Random arrays. `seed` fixes these, and everything else that is random in tinynet.

Without a `shape` they hold one value, or take the shape and dtype of `out`, which they fill.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from tinynet.context import Context, require_cpu
from tinynet.core import rng
from tinynet.core.op import FLOAT32, Shape, Spec
from tinynet.core.rng import seed
from tinynet.core.tape import state
from tinynet.nd.options import new_shape, whole_range
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import ShapeLike

__all__ = [
    "normal",
    "normal_like",
    "randint",
    "randn",
    "seed",
    "shuffle",
    "uniform",
    "uniform_like",
]

type Sampler = Callable[[np.random.Generator, Shape], np.ndarray]


def draw(
    sample: Sampler,
    shape: ShapeLike | None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Sample an array. In a traced block, every later call samples it anew."""
    require_cpu(ctx)
    if shape is None:
        shape = 1 if out is None else out.shape
    spec = Spec(new_shape(shape), np.dtype(dtype or FLOAT32))

    def fresh() -> np.ndarray:
        return np.asarray(sample(rng.generator(), spec.shape), spec.dtype)

    drawn = Tensor.wrap(state.trace.draw(fresh, spec) if state.trace else fresh())
    return drawn if out is None else drawn.copyto(out)


def uniform(
    low: float = 0,
    high: float = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Floats spread evenly from `low` up to `high`, which is never drawn."""
    low, high = _numbers(low, high)
    kind, wide = _float_dtypes(dtype, out)
    least, most = _innermost(low, high, kind)

    def sample(source: np.random.Generator, size: Shape) -> np.ndarray:
        unit = source.random(size, wide)
        if (low, high, kind) == (0, 1, wide):
            return unit
        # Rounding, here and to a narrower dtype, would otherwise reach the open end.
        return _stretched(unit, low, high - low).clip(least, most, out=unit)

    return draw(sample, shape, kind, ctx, out)


def normal(
    loc: float = 0,
    scale: float = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Gaussian floats with mean `loc` and standard deviation `scale`."""
    loc, scale = _numbers(loc, scale)
    if not scale >= 0:
        raise ValueError(f"scale is a standard deviation, which is at least 0; got {scale}")
    kind, wide = _float_dtypes(dtype, out)

    def sample(source: np.random.Generator, size: Shape) -> np.ndarray:
        standard = _box_muller(source, size) if wide == FLOAT32 else source.standard_normal(size)
        return _stretched(standard, loc, scale)

    return draw(sample, shape, kind, ctx, out)


def uniform_like(data: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """`uniform`, in the shape and dtype of `data`."""
    return uniform(low, high, data.shape, data.dtype)


def normal_like(data: Tensor, loc: float = 0, scale: float = 1) -> Tensor:
    """`normal`, in the shape and dtype of `data`."""
    return normal(loc, scale, data.shape, data.dtype)


def randn(
    *shape: int,
    loc: float = 0,
    scale: float = 1,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
) -> Tensor:
    """`normal`, with the shape given size by size: `randn(2, 3)`."""
    return normal(loc, scale, shape or 1, dtype, ctx)


def randint(
    low: int,
    high: int,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = "int32",
    ctx: Context | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Whole numbers from `low` up to `high`, which is never drawn."""
    kind = np.dtype(dtype or "int32")
    for each in [kind] if out is None else [kind, np.dtype(out.dtype)]:
        least, most = whole_range(each)
        if not least <= low < high <= most + 1:
            raise ValueError(f"expected low < high, both within {each}, got {low} and {high}")
    return draw(lambda source, size: source.integers(low, high, size), shape, kind, ctx, out)


def shuffle(data: Tensor, out: Tensor | None = None) -> Tensor:
    """A copy with the rows in random order."""
    order = draw(lambda source, size: source.permutation(size[0]), len(data), np.int64)
    shuffled = as_tensor(data)[order]
    return shuffled if out is None else shuffled.copyto(out)


def _numbers(first: float, second: float) -> tuple[float, float]:
    if np.ndim(first) or np.ndim(second):
        raise TypeError(
            f"the distribution's two parameters must be numbers, got {(first, second)}. "
            "Give a shape by name, as in shape=(2, 3), and scale the result for more"
        )
    return float(first), float(second)


def _float_dtypes(dtype: DTypeLike | None, out: Tensor | None) -> tuple[np.dtype, np.dtype]:
    """The dtype of the result, and the one to draw and scale in."""
    kind = np.dtype(dtype or FLOAT32 if out is None else out.dtype)
    if kind.kind != "f":
        raise TypeError(f"this distribution gives floats, not {kind}. See randint")
    return kind, np.promote_types(kind, FLOAT32)


def _innermost(low: float, high: float, dtype: np.dtype) -> list[float]:
    """The least and the greatest value of `dtype` from `low`, included, to `high`, left out."""
    if not all(abs(end) <= float(np.finfo(dtype).max) for end in (low, high)):
        raise ValueError(f"expected bounds within the range of {dtype}, got {low} and {high}")
    first, last = dtype.type(low), dtype.type(high)
    if (float(first) - low) * (high - low) < 0:
        first = np.nextafter(first, last)
    if (float(last) - high) * (high - low) >= 0:
        last = np.nextafter(last, first)
    return sorted([float(first), float(last)])


def _stretched(unit: np.ndarray, start: float, width: float) -> np.ndarray:
    if (start, width) != (0, 1):
        unit *= width
        unit += start
    return unit


def _box_muller(source: np.random.Generator, shape: Shape) -> np.ndarray:
    """Normal numbers from pairs of uniform ones. This is vectorised, and NumPy's sampler is not."""
    size = math.prod(shape)
    bits = source.bit_generator.random_raw((size + 1) // 2).view(np.uint32)
    radius, angle = pairs = bits.astype(np.float32).reshape(2, -1)
    radius = np.sqrt(-2 * np.log((radius + 0.5) * 2**-32))
    angle = angle * (2 * math.pi * 2**-32)
    pairs[0], pairs[1] = radius * np.cos(angle), radius * np.sin(angle)
    return pairs.reshape(-1)[:size].reshape(shape)
