"""Functions of each element, which broadcast their operands."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from tinynet.core import ops
from tinynet.core.op import float_dtype
from tinynet.np.creation import asarray
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Operand
from tinynet.tensor.numpy_style import adopt, ndarray

__all__ = [
    "abs", "absolute", "add", "allclose", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "around", "array_equal", "cbrt", "ceil", "clip", "cos", "cosh", "deg2rad",
    "degrees", "divide", "equal", "exp", "exp2", "expm1", "fabs", "fix", "floor", "floor_divide",
    "greater", "greater_equal", "hypot", "isclose", "isfinite", "isinf", "isnan", "less",
    "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not",
    "logical_or", "logical_xor", "maximum", "minimum", "mod", "multiply", "nan_to_num", "negative",
    "not_equal", "power", "rad2deg", "radians", "reciprocal", "remainder", "rint", "round", "sign",
    "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh", "true_divide", "trunc", "where",
]  # fmt: skip


class Unary(Protocol):
    def __call__(self, x: Operand, out: Tensor | None = None) -> ndarray: ...


class Binary(Protocol):
    def __call__(self, x1: Operand, x2: Operand, out: Tensor | None = None) -> ndarray: ...


def _into(out: Tensor | None, result: Tensor) -> ndarray:
    return adopt(result) if out is None else asarray(result.copyto(out))


def _unary(name: str, compute: Callable[[ndarray], Tensor], doc: str) -> Unary:
    def function(x: Operand, out: Tensor | None = None) -> ndarray:
        return _into(out, compute(asarray(x)))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _binary(
    name: str, compute: Callable[..., Tensor], doc: str, dtype: type | None = None
) -> Binary:
    def function(x1: Operand, x2: Operand, out: Tensor | None = None) -> ndarray:
        # A number beside a tensor takes the tensor's dtype, so it is left to the op.
        result = compute(x1 if isinstance(x2, Tensor) else asarray(x1), x2)
        return _into(out, result.astype(dtype, copy=False) if dtype else result)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _log_add_exp(a: Operand, b: Operand) -> Tensor:
    # Equal infinities have no difference, so take it as 0.
    gap = ops.where(ops.equal(a, b) * isinf(a), 0, ops.subtract(a, b))
    return ops.where(gap > 0, a + ops.softplus(-gap), b + ops.softplus(gap))


def _logical(combine: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda a, b: combine(asarray(a) != 0, asarray(b) != 0)


negative = _unary("negative", ops.negative, "`-x`.")
abs = absolute = fabs = _unary("absolute", ops.absolute, "The absolute value. Its slope at 0 is 0.")
sign = _unary("sign", ops.sign, "-1, 0 or 1.")
reciprocal = _unary("reciprocal", lambda x: 1 / x, "`1 / x`, as a float.")
square = _unary("square", ops.square, "`x * x`.")
sqrt = _unary("sqrt", ops.sqrt, "The square root.")
cbrt = _unary("cbrt", ops.cbrt, "The cube root.")
exp = _unary("exp", ops.exp, "e to the power of `x`.")
exp2 = _unary("exp2", lambda x: 2.0**x, "2 to the power of `x`.")
expm1 = _unary("expm1", ops.expm1, "`exp(x) - 1`, accurate near 0.")
log = _unary("log", ops.log, "The natural logarithm.")
log2 = _unary("log2", ops.log2, "The logarithm to base 2.")
log10 = _unary("log10", ops.log10, "The logarithm to base 10.")
log1p = _unary("log1p", ops.log1p, "`log(1 + x)`, accurate near 0.")

sin = _unary("sin", ops.sin, "The sine of an angle in radians.")
cos = _unary("cos", ops.cos, "The cosine of an angle in radians.")
tan = _unary("tan", ops.tan, "The tangent of an angle in radians.")
arcsin = _unary("arcsin", ops.arcsin, "The angle from -pi/2 to pi/2 that has this sine.")
arccos = _unary("arccos", ops.arccos, "The angle from 0 to pi that has this cosine.")
arctan = _unary("arctan", ops.arctan, "The angle from -pi/2 to pi/2 that has this tangent.")
sinh = _unary("sinh", ops.sinh, "The hyperbolic sine.")
cosh = _unary("cosh", ops.cosh, "The hyperbolic cosine.")
tanh = _unary("tanh", ops.tanh, "The hyperbolic tangent.")
arcsinh = _unary("arcsinh", ops.arcsinh, "The inverse of `sinh`.")
arccosh = _unary("arccosh", ops.arccosh, "The inverse of `cosh`, from 0 up.")
arctanh = _unary("arctanh", ops.arctanh, "The inverse of `tanh`.")
degrees = rad2deg = _unary("degrees", lambda x: x * (180 / math.pi), "Radians as degrees.")
radians = deg2rad = _unary("radians", lambda x: x * (math.pi / 180), "Degrees as radians.")

floor = _unary("floor", ops.floor, "Round down.")
ceil = _unary("ceil", ops.ceil, "Round up.")
trunc = fix = _unary("trunc", ops.trunc, "Round towards zero.")
rint = _unary("rint", ndarray.round, "Round to a whole number. Halves go to the even side.")

isnan = _unary("isnan", lambda x: x != x, "Whether it is NaN.")
isinf = _unary("isinf", lambda x: x.abs() == math.inf, "Whether it is infinite.")
isfinite = _unary(
    "isfinite", lambda x: x.abs() < math.inf, "Whether it is neither NaN nor infinite."
)
logical_not = _unary("logical_not", lambda x: x == 0, "Whether it is zero.")

add = _binary("add", ops.add, "`x1 + x2`.")
subtract = _binary("subtract", ops.subtract, "`x1 - x2`.")
multiply = _binary("multiply", ops.multiply, "`x1 * x2`.")
divide = true_divide = _binary("divide", ops.divide, "`x1 / x2`, as a float.")
floor_divide = _binary("floor_divide", ops.floor_divide, "`x1 // x2`.")
mod = remainder = _binary("remainder", ops.remainder, "`x1 % x2`, which has the sign of `x2`.")
power = _binary("power", pow, "`x1 ** x2`.")
maximum = _binary(
    "maximum", ops.maximum, "The larger of the two. In a tie, `x1` gets the gradient."
)
minimum = _binary(
    "minimum", ops.minimum, "The smaller of the two. In a tie, `x1` gets the gradient."
)
arctan2 = _binary("arctan2", ops.arctan2, "The angle from -pi to pi of the point y = x1, x = x2.")
hypot = _binary("hypot", ops.hypot, "`sqrt(x1**2 + x2**2)`, without overflow.")
logaddexp = _binary("logaddexp", _log_add_exp, "`log(exp(x1) + exp(x2))`, without overflow.")

equal = _binary("equal", ops.equal, "`x1 == x2`.", bool)
not_equal = _binary("not_equal", ops.not_equal, "`x1 != x2`.", bool)
less = _binary("less", ops.less, "`x1 < x2`.", bool)
less_equal = _binary("less_equal", ops.less_equal, "`x1 <= x2`.", bool)
greater = _binary("greater", ops.greater, "`x1 > x2`.", bool)
greater_equal = _binary("greater_equal", ops.greater_equal, "`x1 >= x2`.", bool)
logical_and = _binary("logical_and", _logical(Tensor.__and__), "Whether neither is zero.")
logical_or = _binary("logical_or", _logical(Tensor.__or__), "Whether either is not zero.")
logical_xor = _binary("logical_xor", _logical(Tensor.__xor__), "Whether just one is not zero.")


def round(a: Operand, decimals: int = 0) -> ndarray:
    """Round to `decimals` places. Halves go to the even side."""
    return adopt(asarray(a).round(decimals))


around = round


def clip(a: Operand, a_min: Operand | None = None, a_max: Operand | None = None) -> ndarray:
    """Limit the values. None is no limit, and the gradient passes at both bounds."""
    return adopt(asarray(a).clip(a_min, a_max))


def where(
    condition: Operand, x: Operand | None = None, y: Operand | None = None
) -> ndarray | tuple[ndarray, ...]:
    """`x` where the condition is not zero, and `y` elsewhere. Without them, `nonzero`."""
    if x is None and y is None:
        return asarray(condition).nonzero()
    if x is None or y is None:
        raise ValueError("where takes both x and y, or neither")
    return ops.where(asarray(condition), x, y)


def nan_to_num(
    x: Operand, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> ndarray:
    """Replace NaN, and the infinities: by default with the largest finite numbers."""
    values = asarray(x)
    if values._data.dtype.kind != "f":
        return adopt(values.copy())
    largest = float(np.finfo(float_dtype(values._data)).max)
    result = ops.where(values != values, nan, values)
    result = ops.where(values == math.inf, largest if posinf is None else posinf, result)
    return ops.where(values == -math.inf, -largest if neginf is None else neginf, result)


def isclose(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> ndarray:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`."""
    values = [x.asnumpy() if isinstance(x, Tensor) else x for x in (a, b)]
    return asarray(np.isclose(values[0], values[1], rtol, atol, equal_nan))


def allclose(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Operand, a2: Operand) -> bool:
    """Whether the shapes and all the values are equal."""
    return asarray(a1).shape == asarray(a2).shape and bool(equal(a1, a2).all())
