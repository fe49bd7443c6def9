"""MXNet's other names for the array functions, and its operators that tinynet spells otherwise."""

from numpy.typing import ArrayLike

from tinynet.nd import elementwise
from tinynet.nd.options import gluon_options, tensors_of
from tinynet.tensor import Tensor

NDArray = Tensor
BlockGrad = elementwise.stop_gradient
broadcast_add, broadcast_sub = elementwise.add, elementwise.subtract
broadcast_mul, broadcast_div = elementwise.multiply, elementwise.divide
broadcast_power = elementwise.power
broadcast_maximum, broadcast_minimum = elementwise.maximum, elementwise.minimum


@gluon_options
def elemwise_add(lhs: ArrayLike, rhs: ArrayLike) -> Tensor:
    """`lhs + rhs`, without broadcasting."""
    return elementwise.add(*tensors_of("elemwise_add", (lhs, rhs), same_shape=True))


@gluon_options
def elemwise_mul(lhs: ArrayLike, rhs: ArrayLike) -> Tensor:
    """`lhs * rhs`, without broadcasting."""
    return elementwise.multiply(*tensors_of("elemwise_mul", (lhs, rhs), same_shape=True))


def waitall() -> None:
    """Nothing is pending: every op finishes before it returns."""
