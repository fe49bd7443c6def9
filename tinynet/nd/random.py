"""Random arrays. `seed` fixes these, and everything else that is random in tinynet."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinynet.context import require_cpu
from tinynet.core import rng
from tinynet.core.op import Spec
from tinynet.core.rng import seed as seed
from tinynet.core.tape import state
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import shape_of

Sampler = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def draw(sample: Sampler, shape: Any, dtype: Any = None, ctx: Any = None) -> Tensor:
    """Sample an array. In a traced block, every later call samples it anew."""
    require_cpu(ctx)
    spec = Spec(shape_of(1 if shape is None else shape), np.dtype(dtype or np.float32))

    def fresh() -> np.ndarray:
        return np.asarray(sample(rng.generator(), spec.shape), spec.dtype)

    return Tensor.wrap(state.trace.draw(fresh, spec) if state.trace else fresh())


def _precision(dtype: Any) -> Any:
    if dtype and np.dtype(dtype).kind != "f":
        raise TypeError(f"this distribution gives floats, not {np.dtype(dtype)}. See randint")
    return np.float64 if dtype and np.dtype(dtype) == np.float64 else np.float32


def uniform(
    low: Any = 0, high: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None
) -> Tensor:
    _require_numbers(low, high)
    unit = draw(lambda source, size: source.random(size, _precision(dtype)), shape, dtype, ctx)
    return _stretched(unit, low, high - low)


def normal(
    loc: Any = 0, scale: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None
) -> Tensor:
    _require_numbers(loc, scale)
    sample = _box_muller if _precision(dtype) is np.float32 else np.random.Generator.standard_normal
    return _stretched(draw(sample, shape, dtype, ctx), loc, scale)


def _box_muller(source: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Normal numbers from pairs of uniform ones. This is vectorised, and NumPy's sampler is not."""
    size = math.prod(shape)
    bits = source.bit_generator.random_raw((size + 1) // 2).view(np.uint32)
    radius, angle = pairs = bits.astype(np.float32).reshape(2, -1)
    radius = np.sqrt(-2 * np.log((radius + 0.5) * 2**-32))
    angle = angle * (2 * math.pi * 2**-32)
    pairs[0], pairs[1] = radius * np.cos(angle), radius * np.sin(angle)
    return pairs.reshape(-1)[:size].reshape(shape)


def _require_numbers(*given: Any) -> None:
    if any(map(np.ndim, given)):
        raise TypeError(
            f"the distribution's two parameters must be numbers, got {given}. "
            "Give a shape by name, as in shape=(2, 3), and scale the result for more"
        )


def _stretched(unit: Tensor, start: Any, width: Any) -> Tensor:
    return unit if (start, width) == (0, 1) else unit * width + start


def randn(*shape: int, loc: float = 0, scale: float = 1, dtype: Any = None) -> Tensor:
    return normal(loc, scale, shape or 1, dtype)


def randint(
    low: int, high: int, shape: Any = None, dtype: Any = "int32", ctx: Any = None
) -> Tensor:
    kind = np.dtype(dtype or "int32")
    if kind.kind in "iu" and not np.iinfo(kind).min <= low < high <= np.iinfo(kind).max + 1:
        raise ValueError(f"expected low < high, both within {kind}, got {low} and {high}")
    return draw(lambda source, size: source.integers(low, high, size), shape, kind, ctx)


def shuffle(data: Any) -> Tensor:
    """A copy with the rows in random order."""
    order = draw(lambda source, size: source.permutation(size[0]), len(data), np.int64)
    return as_tensor(data)[order]
