"""Random arrays of shape `size`. `seed` fixes these, and all else that is random in tinynet."""

import numpy as np

from tinynet.context import Context
from tinynet.core.errors import ShapeError
from tinynet.core.op import INT64, Shape
from tinynet.nd import random as source
from tinynet.nd.random import seed
from tinynet.np.creation import DType, asarray
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Operand, ShapeLike, shape_of
from tinynet.tensor.numpy_style import adopt, ndarray

__all__ = [
    "beta", "choice", "exponential", "gamma", "multinomial", "normal", "permutation", "rand",
    "randint", "randn", "random", "seed", "shuffle", "uniform",
]  # fmt: skip

type Size = ShapeLike | None


def _shape(size: Size, *parameters: Operand) -> Shape:
    """`size`, or else the shape of the distribution's parameters."""
    shapes = [np.shape(x) for x in parameters]
    if size is None:
        return np.broadcast_shapes(*shapes)
    shape = shape_of(size)
    for given in shapes:
        if len(given) > len(shape) or any(
            n not in (1, m) for n, m in zip(given[::-1], shape[::-1])
        ):
            raise ShapeError(f"a parameter of shape {given} does not broadcast to size {shape}")
    return shape


def _stretched(unit: Tensor, start: Operand, width: Operand) -> ndarray:
    return adopt((unit * width + start).astype(unit.dtype, copy=False))


def uniform(
    low: Operand = 0.0,
    high: Operand = 1.0,
    size: Size = None,
    dtype: DType = None,
    ctx: Context | None = None,
) -> ndarray:
    """Numbers from `low` up to but not including `high`. Gradients flow to both."""
    shape = _shape(size, low, high)
    if isinstance(low, int | float) and isinstance(high, int | float):
        return adopt(source.uniform(low, high, shape, dtype, ctx))
    return _stretched(source.uniform(0, 1, shape, dtype, ctx), low, asarray(high) - low)


def normal(
    loc: Operand = 0.0,
    scale: Operand = 1.0,
    size: Size = None,
    dtype: DType = None,
    ctx: Context | None = None,
) -> ndarray:
    """Numbers with mean `loc` and standard deviation `scale`. Gradients flow to both."""
    shape = _shape(size, loc, scale)
    if isinstance(loc, int | float) and isinstance(scale, int | float):
        return adopt(source.normal(loc, scale, shape, dtype, ctx))
    return _stretched(source.normal(0, 1, shape, dtype, ctx), loc, scale)


def random(size: Size = None) -> ndarray:
    """Numbers from 0 up to but not including 1."""
    return uniform(size=size)


def _sizes(name: str, sizes: tuple[int, ...]) -> tuple[int, ...]:
    if sizes and isinstance(sizes[0], tuple | list):
        raise TypeError(f"{name} takes the sizes one by one: np.random.{name}{tuple(sizes[0])}")
    return sizes


def rand(*size: int, dtype: DType = None, ctx: Context | None = None) -> ndarray:
    """`uniform` from 0 to 1, with the sizes one by one."""
    return uniform(0, 1, _sizes("rand", size), dtype, ctx)


def randn(*size: int, dtype: DType = None, ctx: Context | None = None) -> ndarray:
    """`normal` with mean 0 and standard deviation 1, with the sizes one by one."""
    return normal(0, 1, _sizes("randn", size), dtype, ctx)


def randint(
    low: int,
    high: int | None = None,
    size: Size = None,
    dtype: DType = None,
    ctx: Context | None = None,
) -> ndarray:
    """int64 from `low` up to but not including `high`. One argument alone is `high`."""
    low, high = (0, low) if high is None else (low, high)
    return adopt(source.randint(low, high, _shape(size), dtype or INT64, ctx))


def exponential(scale: Operand = 1.0, size: Size = None, ctx: Context | None = None) -> ndarray:
    """Waiting times with mean `scale`, to which gradients flow."""
    unit = source.draw(np.random.Generator.standard_exponential, _shape(size, scale), ctx=ctx)
    return _stretched(unit, 0, scale)


def gamma(
    shape: Operand, scale: Operand = 1.0, size: Size = None, ctx: Context | None = None
) -> ndarray:
    """Draws from the gamma distribution. Gradients flow to `scale`."""
    k = np.asarray(shape)
    unit = source.draw(lambda rng, n: rng.standard_gamma(k, n), _shape(size, k, scale), ctx=ctx)
    return _stretched(unit, 0, scale)


def beta(a: Operand, b: Operand, size: Size = None, ctx: Context | None = None) -> ndarray:
    """Draws from the beta distribution, between 0 and 1."""
    first, second = np.asarray(a), np.asarray(b)
    return adopt(
        source.draw(lambda rng, n: rng.beta(first, second, n), _shape(size, a, b), ctx=ctx)
    )


def _probabilities(p: Operand) -> np.ndarray:
    """In float64 and summing to 1 exactly, which float32 shares such as 1/6 do not."""
    shares = np.asarray(p.asnumpy() if isinstance(p, Tensor) else p, np.float64)
    if shares.ndim != 1 or not (shares >= 0).all() or not abs(shares.sum() - 1) < 1e-3:
        raise ValueError(f"expected a vector of probabilities that sum to 1, got {shares}")
    return shares / shares.sum()


def multinomial(n: int, pvals: Operand, size: Size = None) -> ndarray:
    """How often each outcome comes up in `n` trials, along a new last axis."""
    shares = _probabilities(pvals)
    shape = (*_shape(size), len(shares))
    return adopt(source.draw(lambda rng, full: rng.multinomial(n, shares, full[:-1]), shape, INT64))


def choice(
    a: Operand,
    size: Size = None,
    replace: bool = True,
    p: Operand | None = None,
    ctx: Context | None = None,
) -> ndarray:
    """Entries of `a`, or whole numbers below it, with probabilities `p` or all alike."""
    count = len(asarray(a)) if np.ndim(a) else shape_of(a)[0]
    shares = None if p is None else _probabilities(p)
    picks = source.draw(
        lambda rng, n: rng.choice(count, n, replace, shares), _shape(size), INT64, ctx
    )
    return asarray(a)[picks] if np.ndim(a) else adopt(picks)


def permutation(x: Operand) -> ndarray:
    """A copy with the rows in random order, or the whole numbers below `x` in one."""
    return choice(x, len(asarray(x)) if np.ndim(x) else shape_of(x), replace=False)


def shuffle(x: Tensor) -> None:
    """Put the rows of `x` in random order, in place."""
    if not isinstance(x, Tensor):
        raise TypeError(f"shuffle takes a tensor, got a {type(x).__name__}. Use random.shuffle")
    x[...] = permutation(x)
