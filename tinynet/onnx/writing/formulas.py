"""A pointwise op needs no mapping: its own formula, run on `Cells`, writes the nodes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinynet.core.graph import Value
from tinynet.core.op import Op
from tinynet.onnx.writing.writer import Writer

type Operand = Cells | float


@dataclass(eq=False)
class Cells(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an array in a formula. NumPy's operators and ufuncs on it add ONNX nodes."""

    writer: Writer
    name: str
    dtype: np.dtype  # of all the formula's numbers, as ONNX never mixes dtypes
    is_truth: bool = False  # a comparison's result, which ONNX keeps as booleans

    def node(self, kind: str, *inputs: Operand, **attributes: int) -> Cells:
        names = [self.truth(x) if kind in LOGIC else self.number(x) for x in inputs]
        name = self.writer.node(kind, *names, **attributes)
        return Cells(self.writer, name, self.dtype, kind in LOGIC or kind in COMPARISONS)

    def number(self, x: Operand) -> str:
        if not isinstance(x, Cells):
            return self.writer.constant(x, self.dtype)
        return self.writer.cast(x.name, self.dtype) if x.is_truth else x.name

    def truth(self, x: Operand) -> str:
        return (
            x.name
            if isinstance(x, Cells) and x.is_truth
            else self.writer.cast(self.number(x), bool)
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Operand) -> Cells:
        if ufunc in ROUNDINGS and self.dtype.kind != "f":
            return self
        if ufunc in NODES:
            return self.node(NODES[ufunc], *inputs)
        return self.__array_function__(ufunc, (), inputs, {})

    def __array_function__(
        self, function: Callable[..., Any], _: object, inputs: tuple[Operand, ...], options: object
    ) -> Cells:
        if function not in COMPOSED or options:
            raise ValueError(f"an op's formula uses np.{function.__name__}, which has no mapping")
        like = self.writer, self.dtype
        return COMPOSED[function](*[_as_cells(x, *like) for x in inputs])

    def erf(self) -> Cells:
        return self.node("Erf", self)

    def astype(self, dtype: np.dtype, copy: bool = True) -> Cells:
        """A formula that calls another op asks for floats, which it has already."""
        if dtype != self.dtype:
            raise ValueError(f"an op's formula mixes {self.dtype} and {dtype}")
        return self


def _as_cells(x: Operand, writer: Writer, dtype: np.dtype) -> Cells:
    return x if isinstance(x, Cells) else Cells(writer, writer.constant(x, dtype), dtype)


def by_formula(op: Op, w: Writer, y: Value, *inputs: Value) -> str:
    """The mapping of a pointwise op."""
    assert op.formula
    result = op.formula(*[Cells(w, w.cast(x, y.dtype), y.dtype) for x in inputs])
    if result.is_truth:
        w.truths[y] = result.name
    return result.number(result)


def _where(condition: Cells, a: Cells, b: Cells) -> Cells:
    name = a.writer.node("Where", a.truth(condition), a.number(a), a.number(b))
    return Cells(a.writer, name, a.dtype)


def _remainder(a: Cells, b: Cells) -> Cells:
    if a.dtype.kind != "f":
        return a.node("Mod", a, b)
    rest = a.node("Mod", a, b, fmod=1)  # it has the left's sign, and NumPy's the right's
    return _where(rest * b.node("Sign", b) < 0, rest + b, rest)


def _arctan2(a: Any, b: Any) -> Cells:
    turn = np.where(a < 0, -math.pi, math.pi) * (b < 0)
    return np.where(a == 0, 0, np.arctan(a / np.abs(b))) * np.where(b < 0, -1, 1) + turn


LOGIC = {"And", "Or", "Xor", "Not"}
COMPARISONS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
ROUNDINGS = {np.floor, np.ceil, np.rint, np.trunc}
# fmt: off
NODES = {
    np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.power: "Pow",
    np.negative: "Neg", np.absolute: "Abs", np.sign: "Sign", np.maximum: "Max", np.minimum: "Min",
    np.floor: "Floor", np.ceil: "Ceil", np.rint: "Round",
    np.sqrt: "Sqrt", np.exp: "Exp", np.log: "Log", np.reciprocal: "Reciprocal",
    np.sin: "Sin", np.cos: "Cos", np.tan: "Tan",
    np.arcsin: "Asin", np.arccos: "Acos", np.arctan: "Atan",
    np.sinh: "Sinh", np.cosh: "Cosh", np.tanh: "Tanh",
    np.arcsinh: "Asinh", np.arccosh: "Acosh", np.arctanh: "Atanh",
    np.equal: "Equal", np.less: "Less", np.less_equal: "LessOrEqual",
    np.greater: "Greater", np.greater_equal: "GreaterOrEqual",
    np.logical_and: "And", np.logical_or: "Or", np.logical_xor: "Xor", np.logical_not: "Not",
    np.bitwise_and: "And", np.bitwise_or: "Or", np.bitwise_xor: "Xor", np.invert: "Not",
}
# fmt: on
COMPOSED: dict[Callable[..., Any], Callable[..., Cells]] = {
    np.where: _where,
    np.copy: lambda x: x,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.not_equal: lambda a, b: ~np.equal(a, b),
    np.remainder: _remainder,
    np.floor_divide: lambda a, b: np.rint((a - a % b) / b),
    np.trunc: lambda x: np.sign(x) * np.floor(abs(x)),
    np.square: lambda x: x * x,
    np.cbrt: lambda x: np.sign(x) * abs(x) ** (1 / 3),
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.arctan2: _arctan2,
    np.expm1: lambda x: np.exp(x) - 1,
    np.log1p: lambda x: np.log(x + 1),
    np.log2: lambda x: np.log(x) / math.log(2),
    np.log10: lambda x: np.log(x) / math.log(10),
}
