"""Functions that work cell by cell. Two operands broadcast, and either may be a number."""

import math

from numpy.typing import DTypeLike

from tinynet.core import ops
from tinynet.core.op import Op
from tinynet.nd.options import gluon_options
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Operand

__all__ = [
    "abs", "add", "cast", "ceil", "clip", "cos", "divide", "equal", "erf", "exp", "expm1", "floor",
    "greater", "greater_equal", "identity", "isfinite", "isinf", "isnan", "lesser", "lesser_equal",
    "log", "log1p", "maximum", "minimum", "multiply", "negative", "not_equal", "power", "relu",
    "round", "sigmoid", "sign", "sin", "sqrt", "square", "stop_gradient", "subtract", "tanh",
    "where",
]  # fmt: skip


@gluon_options
def negative(data: Operand) -> Tensor:
    """`-data`."""
    return ops.negative(as_tensor(data))


@gluon_options
def abs(data: Operand) -> Tensor:
    """The absolute values. The gradient at 0 is 0."""
    return ops.absolute(as_tensor(data))


@gluon_options
def sign(data: Operand) -> Tensor:
    """-1, 0 or 1, as each value is negative, zero or positive."""
    return ops.sign(as_tensor(data))


@gluon_options
def square(data: Operand) -> Tensor:
    """`data * data`."""
    return ops.square(as_tensor(data))


@gluon_options
def sqrt(data: Operand) -> Tensor:
    """The square roots, which are NaN below 0."""
    return ops.sqrt(as_tensor(data))


@gluon_options
def exp(data: Operand) -> Tensor:
    """e to the power of each value."""
    return ops.exp(as_tensor(data))


@gluon_options
def expm1(data: Operand) -> Tensor:
    """`exp(data) - 1`, accurate near 0."""
    return ops.expm1(as_tensor(data))


@gluon_options
def log(data: Operand) -> Tensor:
    """The natural logarithms."""
    return ops.log(as_tensor(data))


@gluon_options
def log1p(data: Operand) -> Tensor:
    """`log(1 + data)`, accurate near 0."""
    return ops.log1p(as_tensor(data))


@gluon_options
def sin(data: Operand) -> Tensor:
    """The sines of angles in radians."""
    return ops.sin(as_tensor(data))


@gluon_options
def cos(data: Operand) -> Tensor:
    """The cosines of angles in radians."""
    return ops.cos(as_tensor(data))


@gluon_options
def erf(data: Operand) -> Tensor:
    """Gauss's error function."""
    return ops.erf(as_tensor(data))


@gluon_options
def floor(data: Operand) -> Tensor:
    """Round down."""
    return ops.floor(as_tensor(data))


@gluon_options
def ceil(data: Operand) -> Tensor:
    """Round up."""
    return ops.ceil(as_tensor(data))


@gluon_options
def round(data: Operand) -> Tensor:
    """Round to the nearest whole number. Halves go away from zero, unlike NumPy's."""
    return ops.round_away(as_tensor(data))


@gluon_options
def relu(data: Operand) -> Tensor:
    """`maximum(data, 0)`. The gradient at 0 is 0."""
    return ops.relu(as_tensor(data))


@gluon_options
def sigmoid(data: Operand) -> Tensor:
    """`1 / (1 + exp(-data))`."""
    return ops.sigmoid(as_tensor(data))


@gluon_options
def tanh(data: Operand) -> Tensor:
    """The hyperbolic tangents."""
    return ops.tanh(as_tensor(data))


@gluon_options
def identity(data: Operand) -> Tensor:
    """A copy, through which the gradient passes."""
    return ops.copy(as_tensor(data))


@gluon_options
def stop_gradient(data: Operand) -> Tensor:
    """The same memory, cut off from the graph."""
    return ops.stop_gradient(as_tensor(data))


@gluon_options
def cast(data: Operand, dtype: DTypeLike) -> Tensor:
    """A copy in another dtype. Floats become integers by dropping their fractions."""
    return as_tensor(data).astype(dtype)


@gluon_options
def clip(data: Operand, a_min: float | None, a_max: float | None) -> Tensor:
    """Limit the values. None is no limit, and the gradient passes at both bounds."""
    return as_tensor(data).clip(a_min, a_max)


@gluon_options
def isnan(data: Operand) -> Tensor:
    """1 for each NaN, and 0 elsewhere."""
    return not_equal(data, data)


@gluon_options
def isinf(data: Operand) -> Tensor:
    """1 for each infinity of either sign, and 0 elsewhere."""
    return equal(abs(data), math.inf)


@gluon_options
def isfinite(data: Operand) -> Tensor:
    """0 for each NaN or infinity, and 1 elsewhere."""
    return lesser(abs(data), math.inf)


def pairwise(op: Op, lhs: Operand, rhs: Operand) -> Tensor:
    """Beside a tensor, the other operand is left to the op, which gives it the tensor's dtype."""
    return op(lhs if isinstance(rhs, Tensor) else as_tensor(lhs), rhs)


@gluon_options
def add(lhs: Operand, rhs: Operand) -> Tensor:
    """`lhs + rhs`."""
    return pairwise(ops.add, lhs, rhs)


@gluon_options
def subtract(lhs: Operand, rhs: Operand) -> Tensor:
    """`lhs - rhs`."""
    return pairwise(ops.subtract, lhs, rhs)


@gluon_options
def multiply(lhs: Operand, rhs: Operand) -> Tensor:
    """`lhs * rhs`."""
    return pairwise(ops.multiply, lhs, rhs)


@gluon_options
def divide(lhs: Operand, rhs: Operand) -> Tensor:
    """`lhs / rhs`, in floats even for integers."""
    return pairwise(ops.divide, lhs, rhs)


@gluon_options
def power(lhs: Operand, rhs: Operand) -> Tensor:
    """`lhs ** rhs`."""
    return pairwise(ops.power, lhs, rhs)


@gluon_options
def maximum(lhs: Operand, rhs: Operand) -> Tensor:
    """The larger of each pair. In a tie, `lhs` gets the gradient."""
    return pairwise(ops.maximum, lhs, rhs)


@gluon_options
def minimum(lhs: Operand, rhs: Operand) -> Tensor:
    """The smaller of each pair. In a tie, `lhs` gets the gradient."""
    return pairwise(ops.minimum, lhs, rhs)


@gluon_options
def equal(lhs: Operand, rhs: Operand) -> Tensor:
    """1 where `lhs == rhs`, and 0 elsewhere."""
    return pairwise(ops.equal, lhs, rhs)


@gluon_options
def not_equal(lhs: Operand, rhs: Operand) -> Tensor:
    """1 where `lhs != rhs`, and 0 elsewhere."""
    return pairwise(ops.not_equal, lhs, rhs)


@gluon_options
def greater(lhs: Operand, rhs: Operand) -> Tensor:
    """1 where `lhs > rhs`, and 0 elsewhere."""
    return pairwise(ops.greater, lhs, rhs)


@gluon_options
def greater_equal(lhs: Operand, rhs: Operand) -> Tensor:
    """1 where `lhs >= rhs`, and 0 elsewhere."""
    return pairwise(ops.greater_equal, lhs, rhs)


@gluon_options
def lesser(lhs: Operand, rhs: Operand) -> Tensor:
    """1 where `lhs < rhs`, and 0 elsewhere."""
    return pairwise(ops.less, lhs, rhs)


@gluon_options
def lesser_equal(lhs: Operand, rhs: Operand) -> Tensor:
    """1 where `lhs <= rhs`, and 0 elsewhere."""
    return pairwise(ops.less_equal, lhs, rhs)


@gluon_options
def where(condition: Operand, x: Operand, y: Operand) -> Tensor:
    """`x` where the condition is not zero, and `y` elsewhere.

    As in Gluon, a vector with one entry per row of two equal arrays chooses whole rows.

    >>> where([1, 0, 1], [1.0, 2.0, 3.0], 0).tolist()
    [1.0, 0.0, 3.0]
    """
    chosen, shape = as_tensor(condition), getattr(x, "shape", ())
    if len(shape) > 1 and chosen.shape == shape[:1] and getattr(y, "shape", ()) == shape:
        chosen = ops.reshape(chosen, shape=shape[:1] + (1,) * (len(shape) - 1))
    return ops.where(chosen, x, y)
