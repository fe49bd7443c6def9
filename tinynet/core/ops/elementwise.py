"""Ops that work cell by cell, with broadcasting.

In the rules, `g` is the incoming gradient and `y` the op's own output. The tape sums a gradient
back to its operand's shape, so no rule has to.
"""

import math
from collections.abc import Callable

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import FLOAT32, Array, Op, Rule, Spec, common_dtype, float_dtype


def pointwise(
    name: str,
    formula: Callable[..., Array],
    *rules: Rule | None,
    dtype: Callable[..., np.dtype] = common_dtype,
    reads: tuple[str, ...] = ("inputs",),
    joint_rule: Rule | None = None,
    composite: bool = False,
    increasing: bool = False,
    cost: int = 4,
    compares: bool = False,
    conditions: int = 0,
) -> Op:
    def infer(*inputs: Spec) -> Spec:
        shape = inputs[0].shape
        for x in inputs:
            if x.shape != shape and x.shape:
                try:
                    shape = np.broadcast_shapes(shape, x.shape)
                except ValueError:
                    shapes = " and ".join(str(x.shape) for x in inputs)
                    raise ShapeError(
                        f"{name} cannot broadcast shapes {shapes}: from the right, "
                        "sizes must be equal or 1"
                    ) from None
        return Spec(shape, dtype(*inputs))

    def floating(*inputs: np.ndarray) -> np.ndarray:
        wanted = float_dtype(*inputs)  # NumPy would take the exp of a uint8 in float16
        return formula(*[x.astype(wanted, copy=False) for x in inputs])

    reference = floating if dtype is float_dtype else formula
    op = Op(
        name,
        reference,
        infer,
        joint_rule or rules,
        reads,
        composite,
        formula=formula,
        increasing=increasing,
        cost=cost,
        compares=compares,
        keeps_masks=not conditions,
        conditions=conditions,
    )
    return op


def real(
    name: str,
    formula: Callable[..., Array],
    *rules: Rule | None,
    reads: str = "inputs",
    increasing: bool = False,
    cost: int = 4,
) -> Op:
    """A pointwise op whose result is a float even for integers."""
    return pointwise(
        name, formula, *rules, dtype=float_dtype, reads=(reads,), increasing=increasing, cost=cost
    )


def fused(name: str, formula: Callable[..., Array]) -> Op:
    """Plain arithmetic that counts as one op, so that it makes one pass over memory."""
    return pointwise(name, formula, composite=True)


def _power_base(g: Array, y: Array, a: Array, b: Array) -> Array:
    return g * b * a ** (b - not_equal(b, 0))  # at b = 0 the slope is 0, even where a = 0


def _power_exponent(g: Array, y: Array, a: Array, b: Array) -> Array:
    return g * y * log(a + equal(a, 0))  # 0**b is flat in b


def _flat(g: Array, *_: Array) -> Array:
    return g.zeros_like()


def _per_radius(leg: Array, a: Array, b: Array) -> Array:
    """`leg` over the distance of (a, b) from the origin, where it is taken as 0."""
    radius = hypot(a, b)
    return leg / where(radius, radius, 1)


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))  # never overflows
    return np.where(x < 0, small, 1) / (1 + small)


def _erf(x: Array) -> Array:
    if not isinstance(x, np.ndarray | np.generic):
        return x.erf()
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def _round(x: Array) -> Array:
    whole = np.trunc(x)  # halves go away from zero, where NumPy takes them to the even side
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


add = pointwise("add", np.add, lambda g, *_: g, lambda g, *_: g, reads=())
subtract = pointwise("subtract", np.subtract, lambda g, *_: g, lambda g, *_: -g, reads=())
multiply = pointwise("multiply", np.multiply, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
divide = real("divide", np.divide, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (a / b) / b)
floor_divide = pointwise("floor_divide", np.floor_divide, _flat, _flat, reads=())
remainder = pointwise(
    "remainder", np.remainder, lambda g, *_: g, lambda g, y, a, b: -g * floor_divide(a, b)
)
power = pointwise("power", np.power, _power_base, _power_exponent, reads=("inputs", "output"))
negative = pointwise("negative", np.negative, lambda g, *_: -g, reads=())
square = pointwise("square", np.square, lambda g, y, x: 2 * g * x)
absolute = pointwise("absolute", np.abs, lambda g, y, x: g * sign(x))
sign: Op = pointwise("sign", np.sign, _flat, reads=())
floor = pointwise("floor", np.floor, _flat, reads=())
ceil = pointwise("ceil", np.ceil, _flat, reads=())
trunc = pointwise("trunc", np.trunc, _flat, reads=())
round_away = pointwise("round_away", _round, _flat, reads=())
round_even = pointwise("round_even", np.rint, _flat, reads=())

sqrt = real("sqrt", np.sqrt, lambda g, y, x: g / (2 * y), reads="output")
exp = real("exp", np.exp, lambda g, y, x: g * y, reads="output")
expm1 = real("expm1", np.expm1, lambda g, y, x: g * exp(x))
log = real("log", np.log, lambda g, y, x: g / x)
log1p = real("log1p", np.log1p, lambda g, y, x: g / (1 + x))
sin = real("sin", np.sin, lambda g, y, x: g * cos(x))
cos: Op = real("cos", np.cos, lambda g, y, x: -g * sin(x))
tan = real("tan", np.tan, lambda g, y, x: g * (1 + y * y), reads="output")
arcsin = real("arcsin", np.arcsin, lambda g, y, x: g / sqrt((1 - x) * (1 + x)))
arccos = real("arccos", np.arccos, lambda g, y, x: -g / sqrt((1 - x) * (1 + x)))
arctan = real("arctan", np.arctan, lambda g, y, x: g / (1 + x * x))
arctan2 = real(
    "arctan2",
    np.arctan2,
    lambda g, y, a, b: g * _per_radius(_per_radius(b, a, b), a, b),
    lambda g, y, a, b: -g * _per_radius(_per_radius(a, a, b), a, b),
)
hypot: Op = real(
    "hypot",
    np.hypot,
    lambda g, y, a, b: g * _per_radius(a, a, b),
    lambda g, y, a, b: g * _per_radius(b, a, b),
)
sinh = real("sinh", np.sinh, lambda g, y, x: g * cosh(x))
cosh: Op = real("cosh", np.cosh, lambda g, y, x: g * sinh(x))
arcsinh = real("arcsinh", np.arcsinh, lambda g, y, x: g / hypot(x, 1))
arccosh = real("arccosh", np.arccosh, lambda g, y, x: g / (sqrt(x - 1) * sqrt(x + 1)))
arctanh = real("arctanh", np.arctanh, lambda g, y, x: g / ((1 - x) * (1 + x)))
log2 = real("log2", np.log2, lambda g, y, x: g / (x * math.log(2)))
log10 = real("log10", np.log10, lambda g, y, x: g / (x * math.log(10)))
cbrt = real("cbrt", np.cbrt, lambda g, y, x: g / (3 * y * y), reads="output")
erf = real("erf", _erf, lambda g, y, x: g * exp(-square(x)) * (2 / math.sqrt(math.pi)), cost=100)

# Comparisons give 0 and 1 in the dtype of their operands.
equal = pointwise("equal", np.equal, compares=True)
not_equal = pointwise("not_equal", np.not_equal, compares=True)
less = pointwise("less", np.less, compares=True)
less_equal = pointwise("less_equal", np.less_equal, compares=True)
greater = pointwise("greater", np.greater, compares=True)
greater_equal = pointwise("greater_equal", np.greater_equal, compares=True)

where: Op = pointwise(
    "where",
    lambda condition, a, b: np.where(condition != 0, a, b),
    None,
    lambda g, y, condition, a, b: where(condition, g, 0),
    lambda g, y, condition, a, b: where(condition, 0, g),
    dtype=lambda condition, a, b: common_dtype(a, b),
    conditions=1,
)
# A tie goes to the left operand.
maximum = pointwise(
    "maximum",
    np.maximum,
    lambda g, y, a, b: where(less(a, b), 0, g),
    lambda g, y, a, b: where(less(a, b), g, 0),
)
minimum = pointwise(
    "minimum",
    np.minimum,
    lambda g, y, a, b: where(greater(a, b), 0, g),
    lambda g, y, a, b: where(greater(a, b), g, 0),
)
clip = fused("clip", lambda x, low, high: minimum(maximum(x, low), high))

relu = pointwise(
    "relu",
    lambda x: np.maximum(x, 0),
    lambda g, y, x: gate(g, y),
    reads=("output",),
    increasing=True,
)
gate: Op = pointwise(
    "gate", lambda g, y: np.where(y <= 0, 0, g), lambda h, _, g, y: gate(h, y), None, cost=20
)
sigmoid = real(
    "sigmoid", _sigmoid, lambda g, y, x: sigmoid_dx(g, y), reads="output", increasing=True, cost=20
)
sigmoid_dx: Op = fused("sigmoid_dx", lambda g, y: g * y * (1 - y))
tanh = real("tanh", np.tanh, lambda g, y, x: tanh_dx(g, y), reads="output", increasing=True)
tanh_dx: Op = fused("tanh_dx", lambda g, y: g * (1 - y * y))
softplus = real(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    lambda g, y, x: g * sigmoid(x),
    cost=20,
)
copy = pointwise("copy", np.copy, lambda g, *_: g, reads=())

cast = Op(
    "cast",
    lambda x, dtype: x.astype(dtype),
    lambda x, dtype: Spec(x.shape, dtype),
    (lambda g, *_, dtype: g,),  # the tape casts each gradient back to its operand's dtype
    reads=(),
    cost=1,
    keeps_masks=True,
)


def widened(x: Array) -> Array:
    """float16 as float32, since its sums overflow at 65504. Anything else is left as it is."""
    return x.astype(FLOAT32) if x.dtype == np.float16 else x


def _refuse(x: np.ndarray, wrong: np.ndarray, expected: str) -> np.ndarray:
    if np.count_nonzero(wrong):
        raise ValueError(f"expected {expected}, got {x[wrong != 0].flat[0]:g}")
    return x.copy()


# x itself, unless any of `wrong` is set. Being an op, the check also runs inside plans.
refuse = Op(
    "refuse",
    _refuse,
    lambda x, wrong, expected: Spec(x.shape, x.dtype),
    (lambda g, *_, expected: g, None),
    reads=(),
    can_fail=True,
)
