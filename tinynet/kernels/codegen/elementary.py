"""exp, log and their relatives on vectors, to within a few float32 roundings."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from tinynet.kernels.codegen.code import current
from tinynet.kernels.codegen.cpu import AVX512
from tinynet.kernels.codegen.values import Lanes, Mask, Operand, Real, Vector

LN2_HIGH = 355 / 512  # few enough bits that its multiples are exact
LN2_LOW = math.log(2) - LN2_HIGH
ROUNDER = 1.5 * 2**23  # adding this rounds to a whole number, and leaves it in the low bits


def polynomial[R: Real](x: R, coefficients: Sequence[float]) -> R:
    total = x.of(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _small_expm1(x: Vector) -> Vector:
    return x * polynomial(x, [1 / math.factorial(n) for n in range(1, 8)])


def _times_two_to(x: Vector, rounded: Vector) -> Vector:
    """x * 2**n, where `rounded` is n + ROUNDER."""
    if AVX512:
        vectors = [(v.type, v.name) for v in (x, rounded - ROUNDER, x)]
        name, every_lane = "x86.avx512.mask.scalef.ps.512", [("i16", "-1"), ("i32", "4")]
        return Vector(current.get().call(x.type, name, *vectors, *every_lane))
    biased = rounded.bits() - (int(np.float32(ROUNDER).view(np.int32)) - 2 * 127)
    half = biased >> 1  # two factors, since 2**n alone may be out of range
    return x * (half << 23).as_floats() * ((biased - half) << 23).as_floats()


def _within_exp_range[R: Real](x: R) -> R:
    return minimum(maximum(x, x.of(-104)), x.of(89))


def _reduced(x: Vector) -> tuple[Vector, Vector]:
    """r and n + ROUNDER, where r = x - n ln 2 is small enough for a short series."""
    rounded = x * (1 / math.log(2)) + ROUNDER
    n = rounded - ROUNDER
    return x - n * LN2_HIGH - n * LN2_LOW, rounded


def exp(x: Vector) -> Vector:
    rest, rounded = _reduced(_within_exp_range(x))
    return _times_two_to(1 + _small_expm1(rest), rounded)


def expm1(x: Vector) -> Vector:
    return (abs(x) < 0.35).select(_small_expm1(x), exp(x) - 1)


def _exponent_and_rest(x: Vector) -> tuple[Vector, Vector]:
    """n and m, where x = 2**n * m and m is near 1."""
    tiny = x < 2.0**-100
    scaled = tiny.select(x * 2.0**64, x).bits()
    exponent = (scaled + (0x3F800000 - int(np.float32(0.5**0.5).view(np.int32)))) >> 23
    m = (scaled - ((exponent - 127) << 23)).as_floats()
    return exponent.to_floats() - tiny.select(127 + 64, 127), m


def _log_near_one[R: Real](m: R, terms: int) -> R:
    """The series of 2 atanh((m - 1) / (m + 1))."""
    s = (m - 1) / (m + 1)
    return s * polynomial(s * s, [2 / (2 * k + 1) for k in range(terms)])


def log(x: Vector) -> Vector:
    n, m = _exponent_and_rest(x)
    result = _log_near_one(m, 5) + n * LN2_LOW + n * LN2_HIGH
    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def power(a: Vector, b: Vector) -> Vector:
    """exp(b log |a|), in float64 so that 3**2 is exactly 9. The special cases are C's."""
    size = abs(a)
    n, m = _exponent_and_rest(size)
    n = (size == 0).select(-math.inf, (size < math.inf).select(n, size))
    x = b.widened() * (_log_near_one(m.widened(), 7) + n.widened() * math.log(2))
    x = _within_exp_range(((b == 0) | (size == 1)).select(0, x))
    rounded = x.narrowed() * (1 / math.log(2)) + ROUNDER
    rest = x - (rounded - ROUNDER).widened() * math.log(2)
    series = polynomial(rest, [1 / math.factorial(k) for k in range(10)])
    result = _times_two_to(series.narrowed(), rounded)
    whole, even = (y.intrinsic("trunc") == y for y in (b, b * 0.5))
    result = (whole & ~even).select(result.intrinsic("copysign", a), result)
    return (~whole & (a < 0) & (a > -math.inf)).select(math.nan, result)


def log1p(x: Vector) -> Vector:
    total = 1 + x  # the ratio below undoes the rounding of this sum
    return ((total == 1) | (x == math.inf)).select(x, log(total) * (x / (total - 1)))


def tanh(x: Vector) -> Vector:
    """From expm1(y) = 2**n expm1(r) + (2**n - 1), which loses nothing near zero."""
    rest, rounded = _reduced(maximum(-2 * abs(x), x.of(-40)))
    scale = _times_two_to(x.of(1), rounded)
    below_one = scale * _small_expm1(rest) + (scale - 1)
    return (below_one / (below_one + 2)).intrinsic("copysign", x)


def erf(x: Vector) -> Vector:
    """x P(x**2) / Q(x**2), fitted for the least relative error up to 3.9, where it rounds to 1."""
    p = 1.12837915, 0.189667332, 0.0526681516, 0.00373836823, 0.000285062761, 2.06647028e-06
    q = 1.0, 0.501421078, 0.113819169, 0.0149143215, 0.00115738165, 3.82700191e-05
    size, square = abs(x), x * x
    near = minimum(size * polynomial(square, p) / polynomial(square, q), x.of(1))
    return (size > 3.9).select(1, near).intrinsic("copysign", x)


def maximum[R: Real](a: R, b: R) -> R:
    """NumPy's: a NaN on either side wins."""
    return (b != b).select(b, (b > a).select(b, a))


def minimum[R: Real](a: R, b: R) -> R:
    return (b != b).select(b, (b < a).select(b, a))


def _where(condition: Mask | Vector, a: Operand, b: Operand) -> Vector:
    mask = condition if isinstance(condition, Mask) else condition != 0
    return mask.select(Vector.of(a), Vector.of(b))


def _indicator(compare: Callable[[Vector, Vector], Mask]) -> Callable[[Vector, Vector], Vector]:
    return lambda a, b: compare(a, b).select(1, 0)


Lanes.functions |= {
    "erf": erf,
    np.where: _where,
    np.copy: lambda x: x,
    np.clip: lambda x, low, high: minimum(maximum(x, x.of(low)), x.of(high)),
    np.reciprocal: lambda x: 1 / x,
    np.rint: lambda x: x.intrinsic("rint"),
    np.copysign: lambda x, sign: x.intrinsic("copysign", sign),
    np.isnan: lambda x: Vector.of(x != x),
    np.isinf: lambda x: Vector.of(abs(x) == math.inf),
    np.isfinite: lambda x: Vector.of(abs(x) < math.inf),
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
    np.absolute: abs,
    np.square: lambda x: x * x,
    np.sqrt: lambda x: x.intrinsic("sqrt"),
    np.floor: lambda x: x.intrinsic("floor"),
    np.ceil: lambda x: x.intrinsic("ceil"),
    np.trunc: lambda x: x.intrinsic("trunc"),
    np.sign: lambda x: (x > 0).select(1, (x < 0).select(-1, x)),
    np.exp: exp,
    np.expm1: expm1,
    np.log: log,
    np.log1p: log1p,
    np.power: power,
    np.tanh: tanh,
    np.maximum: maximum,
    np.minimum: minimum,
    np.equal: _indicator(operator.eq),
    np.not_equal: _indicator(operator.ne),
    np.less: _indicator(operator.lt),
    np.less_equal: _indicator(operator.le),
    np.greater: _indicator(operator.gt),
    np.greater_equal: _indicator(operator.ge),
}
