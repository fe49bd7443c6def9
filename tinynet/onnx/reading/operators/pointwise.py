"""Operators that work cell by cell. Truth values stay tinynet's 0 and 1, which have kernels."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Literal

import numpy as np

from tinynet.core import ops
from tinynet.onnx.reading.operators.table import operator
from tinynet.tensor import Tensor


def _truth(x: Tensor) -> Tensor:
    return x.astype(np.float32) if x.dtype is np.bool_ else x


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if np.issubdtype(a.dtype, np.floating) else (a - mod(a, b, fmod=1)) // b


# fmt: off
UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Identity": lambda x: x, "Abs": ops.absolute, "Neg": ops.negative, "Sign": ops.sign,
    "Floor": ops.floor, "Ceil": ops.ceil, "Round": ops.round_even, "Reciprocal": lambda x: 1 / x,
    "Sqrt": ops.sqrt, "Exp": ops.exp, "Expm1": ops.expm1, "Log": ops.log, "Log1p": ops.log1p,
    "Sin": ops.sin, "Cos": ops.cos, "Tan": ops.tan, "Erf": ops.erf,
    "Asin": ops.arcsin, "Acos": ops.arccos, "Atan": ops.arctan,
    "Sinh": ops.sinh, "Cosh": ops.cosh, "Tanh": ops.tanh,
    "Asinh": ops.arcsinh, "Acosh": ops.arccosh, "Atanh": ops.arctanh,
    "Relu": ops.relu, "Sigmoid": ops.sigmoid, "HardSwish": ops.hard_swish, "Softplus": ops.softplus,
    "Softsign": lambda x: x / (1 + abs(x)), "Mish": lambda x: x * ops.tanh(ops.softplus(x)),
    "IsNaN": lambda x: x != x, "Not": lambda x: _truth(x) == 0,
}
BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": ops.add, "Sub": ops.subtract, "Mul": ops.multiply, "Div": _divide,
    "Equal": ops.equal, "Less": ops.less, "LessOrEqual": ops.less_equal,
    "Greater": ops.greater, "GreaterOrEqual": ops.greater_equal,
    "And": lambda a, b: ops.minimum(_truth(a), _truth(b)),
    "Or": lambda a, b: ops.maximum(_truth(a), _truth(b)),
    "Xor": lambda a, b: _truth(a) != _truth(b),
}
# fmt: on


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x: function(x)


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda a, b: function(a, b)


for kind, unary in UNARY.items():
    operator(kind)(_unary(unary))
for kind, binary in BINARY.items():
    operator(kind)(_binary(binary))
operator("Sum")(lambda *terms: reduce(ops.add, terms))
operator("Mean")(lambda *terms: reduce(ops.add, terms) / len(terms))
operator("Max")(lambda *terms: reduce(ops.maximum, terms))
operator("Min")(lambda *terms: reduce(ops.minimum, terms))
operator("Where")(lambda condition, a, b: ops.where(condition, a, b))
operator("PRelu")(lambda x, slope: ops.leaky_relu(x, slope).astype(x.dtype, copy=False))
operator("LeakyRelu")(lambda x, *, alpha=0.01: ops.leaky_relu(x, alpha))
operator("Elu")(lambda x, *, alpha=1.0: ops.elu(x, alpha))
operator("Celu")(lambda x, *, alpha=1.0: x.relu() + alpha * (ops.minimum(x, 0) / alpha).expm1())
operator("Selu")(lambda x, *, alpha=1.67326324, gamma=1.05070099: gamma * ops.elu(x, alpha))
operator("Swish")(lambda x, *, alpha=1.0: ops.silu(x) if alpha == 1 else x * (alpha * x).sigmoid())
operator("ThresholdedRelu")(lambda x, *, alpha=1.0: ops.where(x > alpha, x, 0))
operator("Shrink")(
    lambda x, *, bias=0.0, lambd=0.5: ops.where(abs(x) > lambd, x - x.sign() * bias, 0)
)


@operator("Pow")
def power(x: Tensor, exponent: Tensor | float) -> Tensor:
    if not isinstance(exponent, Tensor) and exponent in (2, 3):
        return x ** int(exponent)  # as products, which are quicker
    return ops.power(x, exponent).astype(x.dtype, copy=False)


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return ops.where(a < 0, -(-a % abs(b)), abs(a) % abs(b)) if fmod else a % b


@operator("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    is_relu6 = isinstance(min, float) and isinstance(max, float) and (min, max) == (0, 6)
    return (ops.relu6(x) if is_relu6 else x.clip(min, max)).astype(x.dtype, copy=False)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    if math.isclose(alpha, 1 / 6, rel_tol=1e-7) and beta == 0.5:
        return ops.hard_sigmoid(x)
    return (alpha * x + beta).clip(0, 1)


@operator("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    if approximate == "none":
        return ops.gelu(x)
    return x * (0.5 + 0.5 * (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return (x == math.inf) * bool(detect_positive) + (x == -math.inf) * bool(detect_negative)


# `saturate` and `round_mode` are for 8-bit floats alone, which are refused.
@operator("Cast")
def cast(x: Tensor, *, to: np.dtype, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _truth(x) != 0 if to.kind == "b" else x.astype(to, copy=False)


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, to=np.dtype(like.dtype))
