"""Memory, as a kernel reads and writes it."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np

from tinynet.kernels.codegen.code import current
from tinynet.kernels.codegen.cpu import AVX512, LANES, X86
from tinynet.kernels.codegen.values import (
    Bits,
    Bool,
    Int,
    Lanes,
    Mask,
    Operand,
    Value,
    Vector,
    Wide,
)

# How many lanes to touch. A Python int needs no mask, which some CPUs handle lane by lane.
type Count = Int | int
type Cell = Literal["float", "double", "i8", "i32", "i64"]

CELLS: dict[np.dtype, Cell] = {
    np.dtype("float32"): "float",
    np.dtype("float64"): "double",
    np.dtype("uint8"): "i8",
    np.dtype("bool"): "i8",
    np.dtype("int32"): "i32",
    np.dtype("int64"): "i64",
}
_MANGLED = {"float": "f32", "double": "f64"}


def _span(count: Count) -> int:
    """How many lanes an access spans. Those beyond `count` are masked."""
    if isinstance(count, Int):
        return LANES
    return 1 << (count - 1).bit_length() if AVX512 else count


def _mask(count: Count) -> tuple[str, str]:
    if isinstance(count, Int):
        return Mask.type, Mask.first(count).name
    lanes = [f"i1 {int(i < count)}" for i in range(_span(count))]
    return f"<{len(lanes)} x i1>", f"<{', '.join(lanes)}>"


def _access(count: Count, kind: str, whole: Callable[[], str], masked: Callable[[], str]) -> str:
    """Write a load or a store in whichever way `count` needs, and return its result."""
    if not isinstance(count, Int):
        return whole() if count == _span(count) else masked()
    if LANES > 4:
        return masked()
    # NEON and SSE have no masks and go lane by lane, so they first ask if the vector is full.
    code = current.get()
    yes, no, after = code.fresh("whole"), code.fresh("part"), code.fresh("done")
    code.lines.append(f"br {count >= LANES}, label %{yes}, label %{no}")
    results = []
    for label, way in (yes, whole), (no, masked):
        code.lines.append(f"{label}:")
        results.append(f"[{way()}, %{label}]")
        code.lines.append(f"br label %{after}")
    code.lines.append(f"{after}:")
    return "" if kind == "void" else code.emit(f"phi {kind} {', '.join(results)}")


class Pointer(Value):
    """The address of some cells. `p + n` moves by cells, and `p[n]` reads a whole number."""

    __slots__ = ("cell",)
    type = "ptr"

    def __init__(self, name: str, cell: Cell = "i64") -> None:
        super().__init__(name)
        self.cell = cell

    @staticmethod
    def at(address: Int, cell: Cell = "i64") -> Pointer:
        return Pointer(current.get().emit(f"inttoptr {address} to ptr"), cell)

    @property
    def address(self) -> Int:
        return self.converted("ptrtoint", Int)

    def __add__(self, cells: Int | int) -> Self:
        text = f"getelementptr {self.cell}, {self}, {Int.of(cells)}"
        return type(self)(current.get().emit(text), self.cell)

    def __getitem__(self, at: Int | int) -> Int:
        number = current.get().emit(f"load {self.cell}, {self + at}")
        return Int(number) if self.cell == "i64" else Int.emit(f"sext {self.cell} {number} to i64")

    def __setitem__(self, at: Int | int, number: Operand) -> None:
        code, whole = current.get(), Int.of(number)
        name = whole.name if self.cell == "i64" else code.emit(f"trunc {whole} to {self.cell}")
        code.lines.append(f"store {self.cell} {name}, {self + at}")

    # Vectors. Whatever the cells are, they come as floats and go from floats.

    def _read(self, at: Int | int, count: Count, lanes: list[int]) -> str:
        code, place, size = current.get(), self + at, _span(count)
        part, zeros = f"<{size} x {self.cell}>", "zeroinitializer"
        name = f"masked.load.v{size}{_MANGLED.get(self.cell, self.cell)}.p0"
        found = _access(
            count,
            part,
            lambda: code.emit(f"load {part}, {place}, align 1"),
            lambda: code.call(part, name, ("ptr", place.name), _mask(count), (part, zeros)),
        )
        picks = [min(lane, size) for lane in lanes]
        return Lanes.picked(f"{part} {found}", f"{part} {zeros}", picks).name

    def _as_floats(self, name: str) -> Vector:
        if self.cell == "float":
            return Vector(name)
        how = {"double": "fptrunc", "i8": "uitofp"}.get(self.cell, "sitofp")
        return Vector.emit(f"{how} <{LANES} x {self.cell}> {name} to {Vector.type}")

    def load(self, at: Int | int = 0, count: Count = LANES) -> Vector:
        """`count` cells from `at` on, followed by zeros."""
        return self._as_floats(self._read(at, count, list(range(LANES))))

    def load_wide(self, at: Int | int = 0, count: Count = LANES) -> Wide:
        return Wide(self._read(at, count, list(range(LANES))))

    def load_bits(self, at: Int | int = 0, count: Count = LANES) -> Bits:
        """Cells of 32 bits, unconverted."""
        return Bits(Pointer(self.name, "i32")._read(at, count, list(range(LANES))))

    def splat(self, at: Int | int = 0, count: int = 1) -> Vector:
        """`count` cells, repeated across the lanes."""
        return self._as_floats(self._read(at, count, [lane % count for lane in range(LANES)]))

    def store(self, at: Int | int, vector: Lanes, count: Count = LANES) -> None:
        """Write the first `count` lanes. Bits go as they are, and floats are truncated to ints."""
        code, place, name = current.get(), self + at, vector.name
        cell = self.cell if isinstance(vector, Vector) else vector.cell
        whole, mangled, size = f"<{LANES} x {cell}>", _MANGLED.get(cell, cell), _span(count)
        if cell != vector.cell:  # as in NumPy, a float that does not fit gives any number
            name = code.emit(f"fptosi {vector.type} {name} to {whole}")
            name = code.emit(f"freeze {whole} {name}")
        picks = f"<{size} x i32> <{', '.join([f'i32 {lane}' for lane in range(size)])}>"
        part = (
            f"<{size} x {cell}>",
            code.emit(f"shufflevector {whole} {name}, {whole} poison, {picks}"),
        )

        def plain() -> str:
            code.lines.append(f"store {' '.join(part)}, {place}, align 1")
            return ""

        def masked() -> str:
            intrinsic = f"masked.store.v{size}{mangled}.p0"
            return code.call("void", intrinsic, part, ("ptr", place.name), _mask(count))

        _access(count, "void", plain, masked)

    def prefetch(self, at: Int | int = 0) -> None:
        """Start bringing a cell into the second-level cache. Any address is safe."""
        how = ("i32", "0"), ("i32", "2"), ("i32", "1")
        current.get().call("void", "prefetch.p0", ("ptr", (self + at).name), *how)

    # Words that threads share

    def peek(self, at: int) -> Int:
        """What the word holds now, with all that its writer did before."""
        return Int.emit(f"load atomic i64, {self + at} seq_cst, align 8")

    def increase(self, at: int, amount: Operand) -> None:
        current.get().emit(f"atomicrmw add {self + at}, {Int.of(amount)} seq_cst")

    def exchange(self, at: int, old: Operand, new: Operand) -> Bool:
        """Write `new` if the word still holds `old`, and say whether it did."""
        text = f"cmpxchg {self + at}, {Int.of(old)}, {Int.of(new)} seq_cst seq_cst"
        return Bool.emit(f"extractvalue {{i64, i1}} {current.get().emit(text)}, 1")


def stack(cell: Cell, count: int) -> Pointer:
    """Cells of the kernel's own, which start out as garbage."""
    code = current.get()
    name = code.fresh("%stack")
    code.entry.append(f"{name} = alloca [{count} x {cell}], align 64")
    return Pointer(name, cell)


def invoke(address: Int, *arguments: Int | Pointer) -> None:
    """Call another function, all of whose parameters are words."""
    words = [str(x.address if isinstance(x, Pointer) else x) for x in arguments]
    current.get().emit(f"call i64 {Pointer.at(address).name}({', '.join(words)})")


def pause() -> None:
    """Tell the CPU that this is a waiting loop."""
    if X86:
        current.get().call("void", "x86.sse2.pause")
    else:  # ARM's `yield` does nothing on most cores, and an instruction barrier takes a moment
        current.get().call("void", "aarch64.isb", ("i32", "15"))


def ticks() -> Int:
    """A clock whose unit differs from CPU to CPU."""
    return Int(current.get().call("i64", "readcyclecounter"))
