"""Activations that count as one op, and whose gradients do too.

`name_dx(g, x)` is g times the slope at x. Where the slope jumps, it is PyTorch's.
"""

import math
import typing
from collections.abc import Callable

import numpy as np

from tinynet.core.op import Array, Op
from tinynet.core.ops.elementwise import (
    absolute,
    erf,
    exp,
    expm1,
    greater,
    less,
    minimum,
    real,
    sigmoid,
    where,
)

type Formula = Callable[..., Array]

_sigmoid, _erf = (typing.cast("Formula", op.formula) for op in (sigmoid, erf))
_DENSITY = 1 / math.sqrt(2 * math.pi)  # of the normal distribution, at 0


def _activation(
    name: str,
    formula: Formula,
    times_slope: Formula,
    curvature: Formula | None = None,
    reads: str = "inputs",
    increasing: bool = False,
    cost: int = 20,
) -> Op:
    """Declare an op and its `_dx`. The second derivative, `curvature(x)`, is written in ops.

    With `reads="output"`, `times_slope` gets the op's result in place of x.
    """
    dx: Op = real(
        f"{name}_dx",
        times_slope,
        lambda h, _, g, x: dx(h, x),
        curvature and (lambda h, _, g, x: h * g * curvature(x)),
        cost=cost,
    )
    return real(
        name,
        formula,
        lambda g, y, x: dx(g, y if reads == "output" else x),
        reads=reads,
        increasing=increasing,
        cost=cost,
    )


def _clamped(x: Array, high: float) -> Array:
    return np.minimum(np.maximum(x, 0), high)


def _between(x: Array, low: float, high: float, inside: Array, above: Array = 0) -> Array:
    return np.where(x <= low, 0, np.where(x >= high, above, inside))


def _hard_sigmoid(x: Array) -> Array:
    return _clamped(x + 3, 6) * (1 / 6)


def _silu_dx(g: Array, x: Array) -> Array:
    gate = _sigmoid(x)
    return g * gate * (1 + x * (1 - gate))


def _silu_curvature(x: Array) -> Array:
    gate = sigmoid(x)
    return gate * (1 - gate) * (2 + x * (1 - 2 * gate))


def _normal_below(x: Array) -> Array:
    return 0.5 + 0.5 * _erf(x * math.sqrt(0.5))


relu6 = _activation(
    "relu6",
    lambda x: _clamped(x, 6),
    lambda g, y: _between(y, 0, 6, g),
    reads="output",
    increasing=True,
)
hard_sigmoid = _activation(
    "hard_sigmoid", _hard_sigmoid, lambda g, x: _between(x, -3, 3, g * (1 / 6)), increasing=True
)
hard_swish = _activation(
    "hard_swish",
    lambda x: x * _hard_sigmoid(x),
    lambda g, x: _between(x, -3, 3, g * (x * (1 / 3) + 0.5), g),
    lambda x: less(absolute(x), 3) / 3,
)
silu = _activation("silu", lambda x: x * _sigmoid(x), _silu_dx, _silu_curvature)
gelu = _activation(
    "gelu",
    lambda x: x * _normal_below(x),
    lambda g, x: g * (_normal_below(x) + x * _DENSITY * np.exp(-0.5 * x * x)),
    lambda x: _DENSITY * exp(-0.5 * x * x) * (2 - x * x),
    cost=100,
)

# These two take a second operand, which may be learnt, and so has a gradient too.
leaky_relu = real(
    "leaky_relu",
    lambda x, slope: np.where(x > 0, x, x * slope),
    lambda g, y, x, slope: leaky_relu_dx(g, x, slope),
    lambda g, y, x, slope: where(greater(x, 0), 0, g * x),
    cost=20,
)
leaky_relu_dx: Op = real(
    "leaky_relu_dx",
    lambda g, x, slope: np.where(x > 0, g, g * slope),
    lambda h, _, g, x, slope: leaky_relu_dx(h, x, slope),
    None,
    lambda h, _, g, x, slope: where(greater(x, 0), 0, h * g),
    cost=20,
)
elu = real(
    "elu",
    lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    lambda g, y, x, alpha: elu_dx(g, x, alpha),
    lambda g, y, x, alpha: g * expm1(minimum(x, 0)),
    cost=20,
)
elu_dx: Op = real(
    "elu_dx",
    lambda g, x, alpha: np.where(x > 0, g, g * alpha * np.exp(np.minimum(x, 0))),
    lambda h, _, g, x, alpha: elu_dx(h, x, alpha),
    lambda h, dx, g, x, alpha: where(greater(x, 0), 0, elu_dx(h * g, x, alpha)),
    lambda h, dx, g, x, alpha: where(greater(x, 0), 0, elu_dx(h * g, x, 1)),
    cost=20,
)
