"""Stand-ins for the numbers and vectors that exist only when a kernel runs."""

import builtins
import operator
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from tinynet.kernels.codegen.code import StagingError, current
from tinynet.kernels.codegen.cpu import LANES

type Operand = Value | float


class Value:
    """Something that a kernel computes. `str` gives its type and name in LLVM's text."""

    __slots__ = ("_name", "scope", "slot")
    type: ClassVar[str]
    mangled: ClassVar[str]  # the type, as the names of LLVM's functions spell it

    def __init__(self, name: str) -> None:
        self._name, self.scope, self.slot = name, current.get().scopes[-1], ""

    @classmethod
    def emit(cls, instruction: str) -> Self:
        return cls(current.get().emit(instruction))

    @classmethod
    def of(cls, x: Operand) -> Self:
        """A value of this type as it is, or a Python number as one."""
        if isinstance(x, cls):
            return x
        if isinstance(x, Value):
            raise StagingError(f"expected a {cls.__name__}, got a {type(x).__name__}")
        return cls(cls.literal(x))

    @classmethod
    def literal(cls, number: float) -> str:
        return _whole(number)

    @property
    def name(self) -> str:
        if self.slot:
            return current.get().emit(f"load {self.type}, ptr {self.slot}")
        if not self.scope.open:
            raise StagingError(
                "a value is read after the loop() or when() that computed it. Use a variable()"
            )
        return self._name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def now(self) -> Self:
        """What a variable holds at this point."""
        return type(self)(self.name)

    def set(self, new: Operand) -> Self:
        if not self.slot:
            raise StagingError("only a variable() can change in place")
        current.get().lines.append(f"store {self.of(new)}, ptr {self.slot}")
        return self

    def __bool__(self) -> NoReturn:
        raise StagingError("this is known only at run time: use when(), select() or np.where()")

    def intrinsic(self, name: str, *others: Operand) -> Self:
        """One of LLVM's own functions, whose operands and result are all of this type."""
        arguments = [(self.type, self.of(x).name) for x in (self, *others)]
        return type(self)(current.get().call(self.type, f"{name}.{self.mangled}", *arguments))

    def converted[V: Value](self, how: str, kind: builtins.type[V]) -> V:
        """As another kind of value, by one of LLVM's conversions."""
        return kind.emit(f"{how} {self} to {kind.type}")


def _whole(number: float) -> str:
    if isinstance(number, float):
        raise StagingError(f"expected a whole number, got {number!r}")
    return str(operator.index(number))


def _binary[V: Value](instruction: str, swap: bool = False) -> Callable[[V, Operand], V]:
    def method(self: V, other: Operand) -> V:
        a, b = (self.of(other), self) if swap else (self, self.of(other))
        return self.emit(f"{instruction} {a}, {b.name}")

    return method


def _comparisons[T: Value](kind: type[T], *tests: str) -> list[Callable[[Value, Operand], T]]:
    def method(test: str) -> Callable[[Value, Operand], T]:
        return lambda a, b: kind.emit(f"{test} {a}, {a.of(b).name}")

    return list(map(method, tests))


_ORDER = "slt", "sle", "sgt", "sge", "eq", "ne"
_FLOAT_ORDER = "olt", "ole", "ogt", "oge", "oeq", "une"  # only != holds for a NaN


class Condition(Value):
    """True or false: once in a Bool, or for each lane in a Mask."""

    __and__: Callable[[Self, Self], Self] = _binary("and")
    __or__: Callable[[Self, Self], Self] = _binary("or")

    def __invert__(self) -> Self:
        return self.emit(f"xor {self}, {self.literal(1)}")

    def select[V: Value](self, yes: V | float, no: V | float) -> V:
        """`yes` where this holds, and `no` elsewhere."""
        plain = Int if isinstance(self, Bool) else Vector
        kind: Any = next((type(x) for x in (yes, no) if isinstance(x, Value)), plain)
        return kind.emit(f"select {self}, {kind.of(yes)}, {kind.of(no)}")


class Bool(Condition):
    type = "i1"


class Whole(Value):
    """Arithmetic on whole numbers. `//` and `%` are for those that are not negative."""

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("mul")
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swap=True)
    __floordiv__, __mod__ = _binary("udiv"), _binary("urem")
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("lshr")

    def __iadd__(self, other: Operand) -> Self:
        return self.set(self + other)

    def at_most(self, limit: Operand) -> Self:
        return self.intrinsic("smin", limit)

    def at_least(self, limit: Operand) -> Self:
        return self.intrinsic("smax", limit)


class Int(Whole):
    """A 64-bit integer."""

    type = mangled = "i64"
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = _comparisons(  # type: ignore[assignment]
        Bool, *[f"icmp {test}" for test in _ORDER]
    )


class Lanes(Value):
    """A value in each of the LANES lanes of a vector."""

    cell: ClassVar[str]
    functions: ClassVar[dict[object, Callable[..., Any]]] = {}  # NumPy's, from `elementary`

    def __init_subclass__(cls, cell: str = "", mangled: str = "") -> None:
        cls.cell, cls.type, cls.mangled = cell, f"<{LANES} x {cell}>", f"v{LANES}{mangled or cell}"

    @classmethod
    def literal(cls, number: float) -> str:
        return f"splat ({cls.cell} {cls.cell_literal(number)})"

    @classmethod
    def cell_literal(cls, number: float) -> str:
        return _whole(number)

    @classmethod
    def picked(cls, a: str, b: str, lanes: Iterable[int]) -> Self:
        picks = ", ".join([f"i32 {lane}" for lane in lanes])
        return cls.emit(f"shufflevector {a}, {b}, <{LANES} x i32> <{picks}>")

    def shuffled(self, lanes: Iterable[int], other: Operand = 0) -> Self:
        """Pick from this vector's lanes, followed by those of `other`."""
        return self.picked(str(self), str(self.of(other)), lanes)

    @classmethod
    def gathered(cls, row: Sequence[Self], places: Sequence[int]) -> list[Self]:
        """The lanes at `places` of the vectors end to end. Spare lanes hold anything."""
        found = []
        for start in range(0, len(places), LANES):
            wanted = [divmod(place, LANES) for place in places[start : start + LANES]]
            wanted += wanted[-1:] * (LANES - len(wanted))
            first, *others = sorted({which for which, _ in wanted})
            result = row[first].shuffled([lane for _, lane in wanted])
            for other in others:
                picks = [
                    LANES + at if which == other else i for i, (which, at) in enumerate(wanted)
                ]
                result = result.shuffled(picks, row[other])
            found.append(result)
        return found

    def __array_function__(
        self,
        function: Callable[..., object],
        _: object,
        operands: Sequence[Operand],
        options: dict[str, object],
    ) -> Self:
        if function not in self.functions:
            raise StagingError(f"kernels have no {function.__name__}")
        return self.functions[function](*operands, **options)

    def across(self, combine: Callable[[Self, Self], Self]) -> Self:
        """All the lanes combined in a fixed order, in every lane."""
        total, gap = self, LANES // 2
        while gap:
            total = combine(total, total.shuffled([lane ^ gap for lane in range(LANES)]))
            gap //= 2
        return total


class Mask(Lanes, Condition, cell="i1"):
    @staticmethod
    def first(count: Int | int) -> Mask:
        """The first `count` lanes."""
        return Bits.ramp() < Bits.of(count.at_most(LANES) if isinstance(count, Int) else count)

    def any(self) -> Bool:
        return Bool.emit(f"icmp ne i{LANES} {current.get().emit(f'bitcast {self} to i{LANES}')}, 0")


class Bits(Lanes, Whole, cell="i32"):
    """32-bit integers."""

    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = _comparisons(  # type: ignore[assignment]
        Mask, *[f"icmp {test}" for test in _ORDER]
    )

    @classmethod
    def of(cls, x: Operand) -> Self:
        if not isinstance(x, Int):
            return super().of(x)
        low = current.get().emit(f"trunc {x} to i32")
        one = f"<1 x i32> {current.get().emit(f'bitcast i32 {low} to <1 x i32>')}"
        return cls.picked(one, one, [0] * LANES)

    @staticmethod
    def ramp() -> Bits:
        """0, 1, 2 and so on."""
        return Bits(f"<{', '.join(f'i32 {lane}' for lane in range(LANES))}>")

    def largest(self) -> Int:
        code = current.get()
        found = code.call("i32", f"vector.reduce.smax.{self.mangled}", (self.type, self.name))
        return Int.emit(f"sext i32 {found} to i64")

    def as_floats(self) -> Vector:
        """The same bits."""
        return self.converted("bitcast", Vector)

    def to_floats(self) -> Vector:
        """The same numbers."""
        return self.converted("sitofp", Vector)


class Real(Lanes):
    """Floats. Formulas that are written for NumPy arrays also run on these."""

    # "contract" lets a product and a sum fuse. Nothing else is reordered.
    __add__ = __radd__ = _binary("fadd contract")
    __mul__ = __rmul__ = _binary("fmul contract")
    __sub__, __rsub__ = _binary("fsub contract"), _binary("fsub contract", swap=True)
    __truediv__, __rtruediv__ = _binary("fdiv"), _binary("fdiv", swap=True)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = _comparisons(  # type: ignore[assignment]
        Mask, *[f"fcmp {test}" for test in _FLOAT_ORDER]
    )
    dtype: ClassVar[np.dtype]

    @classmethod
    def of(cls, x: Operand) -> Self:
        return x.select(cls.of(1), 0) if isinstance(x, Mask) else super().of(x)

    @classmethod
    def cell_literal(cls, number: float) -> str:
        return "0x" + struct.pack(">d", cls.dtype.type(number)).hex()

    def __iadd__(self, other: Operand) -> Self:
        return self.set(self + other)

    def __neg__(self) -> Self:
        return self.emit(f"fneg {self}")

    def __abs__(self) -> Self:
        return self.intrinsic("fabs")

    def __pow__(self, exponent: Operand) -> Self:
        if type(exponent) is int and exponent == 2:
            return self * self
        return self.functions[np.power](self, self.of(exponent))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Operand) -> Self:
        return self.__array_function__(ufunc, (), [self.of(x) for x in operands], {})

    def astype(self, dtype: np.dtype, copy: bool = True) -> Self:
        if dtype != self.dtype:
            raise StagingError(f"kernels compute in {self.dtype}, not {dtype}")
        return self

    def erf(self) -> Self:
        """NumPy has none."""
        return self.functions["erf"](self)


class Vector(Real, cell="float", mangled="f32"):
    """float32, in which kernels compute."""

    dtype = np.dtype("float32")

    def bits(self) -> Bits:
        return self.converted("bitcast", Bits)

    def widened(self) -> Wide:
        return self.converted("fpext", Wide)


class Wide(Real, cell="double", mangled="f64"):
    """float64, for long sums."""

    dtype = np.dtype("float64")

    def narrowed(self) -> Vector:
        return self.converted("fptrunc", Vector)
