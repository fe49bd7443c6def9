"""Python's operators on a Tensor, and NumPy's functions that stand for them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import MXNetError, ShapeError
from tinynet.core.op import OPS, Op, Shape
from tinynet.core.tape import state
from tinynet.tensor.arguments import Operand

if TYPE_CHECKING:
    from tinynet.tensor.core import Tensor

OPERANDS = (int, float, np.ndarray, np.generic, list, tuple)
UFUNCS = {getattr(np, name): op for name, op in OPS.items() if op.formula and hasattr(np, name)}
UFUNCS |= {np.rint: ops.round_even, np.fabs: ops.absolute, np.positive: ops.copy}
BITWISE: dict[np.ufunc, str] = {
    np.bitwise_and: "__and__",
    np.bitwise_or: "__or__",
    np.bitwise_xor: "__xor__",
}


def _binary(op: Op, swap: bool = False) -> Callable[[Any, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        if not isinstance(other, Operators) and not isinstance(other, OPERANDS):
            return NotImplemented
        return self._apply(op, (other, self) if swap else (self, other), {})

    return method


def _comparison(op: Op) -> Callable[[Any, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        if not isinstance(other, Operators) and not isinstance(other, OPERANDS):
            return NotImplemented
        return self._truth(self._apply(op, (self, other), {}))

    return method


class Operators:
    """The part of Tensor that has a shape and does arithmetic."""

    __slots__ = ()
    _data: Any
    _apply: Callable[..., Tensor]

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._data.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._data.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._data.size

    @property
    def dtype(self) -> type:
        """The type of the elements, such as `numpy.float32`."""
        return self._data.dtype.type

    def _operand(self, value: Any) -> Tensor:
        raise NotImplementedError

    # Where Gluon and NumPy disagree. These are Gluon's answers, and `ndarray` gives NumPy's.

    def _truth(self, mask: Tensor) -> Tensor:
        """The result of a comparison, from its 0s and 1s."""
        return mask

    def _shape_left(self, shape: Shape) -> Shape:
        """The shape of a result, from the axes that it has left."""
        return shape or (1,)

    __add__, __radd__ = _binary(ops.add), _binary(ops.add, swap=True)
    __sub__, __rsub__ = _binary(ops.subtract), _binary(ops.subtract, swap=True)
    __mul__, __rmul__ = _binary(ops.multiply), _binary(ops.multiply, swap=True)
    __truediv__, __rtruediv__ = _binary(ops.divide), _binary(ops.divide, swap=True)
    __floordiv__, __rfloordiv__ = _binary(ops.floor_divide), _binary(ops.floor_divide, swap=True)
    __mod__, __rmod__ = _binary(ops.remainder), _binary(ops.remainder, swap=True)
    __rpow__ = _binary(ops.power, swap=True)
    __lt__, __le__ = _comparison(ops.less), _comparison(ops.less_equal)
    __gt__, __ge__ = _comparison(ops.greater), _comparison(ops.greater_equal)
    __eq__, __ne__ = _comparison(ops.equal), _comparison(ops.not_equal)  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return ops.negative(self)

    def __pos__(self) -> Tensor:
        return ops.copy(self)

    def __abs__(self) -> Tensor:
        return ops.absolute(self)

    def __pow__(self, exponent: Operand) -> Tensor:
        if type(exponent) is int and exponent == 2:
            return ops.square(self)
        if type(exponent) is int and exponent == 3:  # a general power takes ten times as long
            return ops.square(self) * self
        return ops.power(
            self, float(exponent) if type(exponent) is int and exponent < 0 else exponent
        )

    def __and__(self, other: Operand) -> Tensor:
        return self._truth(self._require_mask("&") * ops.not_equal(self._operand(other), 0))

    def __or__(self, other: Operand) -> Tensor:
        either = ops.maximum(self._require_mask("|"), ops.not_equal(self._operand(other), 0))
        return self._truth(either)

    def __xor__(self, other: Operand) -> Tensor:
        return self._require_mask("^") != ops.not_equal(self._operand(other), 0)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> Tensor:
        return self._require_mask("~") == 0

    def _require_mask(self: Any, symbol: str) -> Tensor:
        if not self._is_mask and self.dtype != np.bool_:
            raise TypeError(
                f"{symbol} combines the results of comparisons, as in (x > 0) & (x < 1)"
            )
        return self

    def __matmul__(self, other: Operand) -> Tensor:
        return self._product(self, self._operand(other))

    def __rmatmul__(self, other: Operand) -> Tensor:
        return self._product(self._operand(other), self)

    def _product(self, left: Operators, right: Operators) -> Tensor:
        if not left.ndim or not right.ndim:
            raise ShapeError(
                f"@ needs at least one axis, got shapes {left.shape} and {right.shape}"
            )
        a = ops.reshape(left, shape=(1, left.size)) if left.ndim == 1 else left
        b = ops.reshape(right, shape=(right.size, 1)) if right.ndim == 1 else right
        product = self._apply(ops.matmul, (a, b), {"flip_a": False, "flip_b": False})
        *stack, rows, columns = product.shape
        shape = self._shape_left((*stack, *[rows] * (left.ndim > 1), *[columns] * (right.ndim > 1)))
        return product if shape == product.shape else ops.reshape(product, shape=shape)

    def __array_ufunc__(
        self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        """`numpy.exp(x)` and `array * x` are ops. NumPy does the rest, if no gradient is lost."""
        plain = method == "__call__" and not options
        if plain and all(isinstance(x, (Operators, *OPERANDS)) for x in inputs):
            if op := UFUNCS.get(ufunc):
                result = self._apply(op, inputs, {})
                return self._truth(result) if op.compares else result
            if ufunc is np.matmul:
                return self._product(*map(self._operand, inputs))
            if (name := BITWISE.get(ufunc)) and (self._is_mask or self.dtype == np.bool_):
                return getattr(self, name)(*[x for x in inputs if x is not self] or [self])
        written = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(x, Operators) for x in written):
            raise TypeError("NumPy cannot write into a Tensor. Assign the result: x[:] = ...")
        tensors = [x for x in inputs if hasattr(x, "requires_grad")]
        tests_values = all(types.endswith("?") for types in ufunc.types if "O" not in types)
        if state.recording and any(x.requires_grad for x in tensors) and not tests_values:
            raise MXNetError(
                f"this use of numpy.{ufunc.__name__} would cut a recorded tensor's gradient. Use "
                "tinynet.np, write a = a + x in place of a += x, or read the values with asnumpy()"
            )
        options = {name: _plain(value) for name, value in options.items()}
        return getattr(ufunc, method)(*map(_plain, inputs), **options)


def _plain(value: Any) -> Any:
    return value.asnumpy() if hasattr(value, "asnumpy") else value
