"""What a kernel is: a staged function whose parameters are named, typed and checked.

A call's arguments are written down as words, and the kernel reads them back. Each type of
parameter says how to do both, so there can be any number of them.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, Protocol

from tinynet.kernels.codegen import (
    LANES,
    Bits,
    Int,
    Pointer,
    loop,
    repeat_while,
    stack,
    variable,
    when,
)
from tinynet.kernels.codegen.compiler import compile_function
from tinynet.kernels.codegen.pointers import CELLS, Cell, invoke
from tinynet.kernels.schedule.views import Buffer, Dims, View, merged

# The words in which the runner tells a kernel about its share of the work.
ARRAYS, FIRST, LAST, TASK, THREAD, CONTINUING, FLAG, WALK, AHEAD, PACE, WORK_SIZE = range(11)
# An address is five words: which array, an offset in it, and steps per item, task and thread.
ADDRESS = [0] * 5
TABLES, PREPARED, SAVED, WORKSPACE, ARENAS = range(5)  # the first arrays, aligned before use
ALIGNMENT = 64
FIRST_ITEM = tuple.__basicsize__ // 8  # where a tuple keeps its items
DATA = object.__basicsize__ // 8  # where a NumPy array keeps its address, as its C API fixes
MOST_AHEAD = 48 * ALIGNMENT  # bytes to fetch in one go, beyond which they only queue
MOST_AXES = 64  # as in NumPy


class Arguments:
    """The words of one call. Addresses are left blank until buffers have their places."""

    __slots__ = ("blanks", "reads", "views", "words", "writes")

    def __init__(self) -> None:
        self.words: list[int] = []
        self.views: list[View] = []
        self.blanks: list[int] = []
        self.reads: list[View] = []
        self.writes: list[Buffer] = []

    def address(self, view: View, read: bool = True, written: bool = False) -> None:
        self.views.append(view)
        self.blanks.append(len(self.words))
        self.words += ADDRESS
        if read:
            self.reads.append(view)
        if written:
            self.writes.append(view.buffer)

    def nest(self, dims: Dims) -> None:
        runs = merged(dims) or [(1, 0)]
        self.words.append(len(runs))
        for run in reversed(runs):
            self.words += run


def array_address(share: Pointer, source: Int) -> Int:
    """Where the cells of one of the runner's arrays begin."""
    start = Pointer.at(Pointer.at(share[ARRAYS])[FIRST_ITEM + source])[DATA]
    return (source < ARENAS).select((start + (ALIGNMENT - 1)) & -ALIGNMENT, start)


class Work:
    """A kernel's first parameter. It is to do the units from `lo` up to `hi`."""

    def __init__(self, words: Pointer, share: Pointer) -> None:
        self._words, self._share = words, share
        units_per_item = self.number()
        self.lo, self.hi = share[FIRST] * units_per_item, share[LAST] * units_per_item
        self.continuing = share[CONTINUING] != 0  # whether this task has called it before

    def refuse(self) -> None:
        """Stop the program: a value is wrong, and the op's reference will say which."""
        Pointer.at(self._share[FLAG]).exchange(0, 0, 1)

    def fetch_ahead(self, multiply_adds: Int) -> None:
        """Memory would idle during that much arithmetic, so start on what the next chunk needs.

        AHEAD points into a list of (address, end), which ends with a pair of zeros.
        """
        stretch = Pointer.at(self._share[AHEAD])
        start, end = stretch[0], stretch[1]
        for _ in when(end != 0):
            stop = start + (multiply_adds * self._share[PACE] >> 8).at_most(MOST_AHEAD)
            for line in loop((start + (ALIGNMENT - 1)) & -ALIGNMENT, stop, ALIGNMENT):
                Pointer.at(line).prefetch()
            stretch[0] = stop
            self._share[AHEAD] = (stretch + (stop < end).select(0, 2)).address

    def _take(self, count: Int | int) -> Pointer:
        words, self._words = self._words, self._words + count
        return words

    def number(self) -> Int:
        return self._take(1)[0]

    def address(self, cell: Cell) -> Pointer:
        words, share = self._take(len(ADDRESS)), self._share
        start = array_address(share, words[0])
        shift = share[FIRST] * words[2] + share[TASK] * words[3] + share[THREAD] * words[4]
        return Pointer.at(start + words[1] + shift, cell)

    def nest(self) -> Nest:
        return Nest(self._take(2 * self._words[0] + 1), self._share[WALK])


class Parameter(Protocol):
    """A type of parameter. `shape` is what `write` said that the code depends on."""

    @classmethod
    def write(cls, value: Any, arguments: Arguments) -> object: ...

    @classmethod
    def read(cls, work: Work, shape: Any) -> object: ...


class Input(Pointer):
    """A View that the kernel reads, as the address of its first cell."""

    access = True, False  # whether it is read, and whether written

    @classmethod
    def write(cls, value: View, arguments: Arguments) -> Cell:
        read, written = cls.access
        arguments.address(value, read, written)
        return CELLS[value.buffer.dtype]

    @classmethod
    def read(cls, work: Work, shape: Cell) -> Pointer:
        return work.address(shape)


class Output(Input):
    """A View that the kernel writes. Calls that write to one buffer write different cells."""

    access = False, True


class Updated(Input):
    """A View that the kernel changes, after the calls that wrote it before."""

    access = True, True


class Nest:
    """Nested loops through memory, given as Dims. A kernel tabulates a stretch at a time.

    So a row of a matrix can be a window of an image, and no table grows with the image.
    """

    def __init__(self, words: Pointer, walk: Int) -> None:
        self.words, self.walk = words, walk

    @classmethod
    def write(cls, value: Dims, arguments: Arguments) -> None:
        arguments.nest(value)

    @classmethod
    def read(cls, work: Work, shape: None) -> Nest:
        return work.nest()

    @staticmethod
    def table(capacity: int) -> Pointer:
        return stack("i32", capacity + LANES)

    def fill(self, table: Pointer, first: Int | int, count: Int | int) -> Pointer:
        """Write the offsets of that many steps, from step `first` on."""
        invoke(self.walk, self.words, Int.of(first), Int.of(count), table)
        return table


def walk(nest: Int, first: Int, count: Int, target: Int) -> None:
    """`Nest.fill`, compiled once for all kernels: an odometer whose last wheel is a vector."""
    words, table, digits = Pointer.at(nest), Pointer.at(target, "i32"), stack("i64", MOST_AXES)
    axes, sizes, strides = words[0], words + 1, words + 2
    offset, rest, done = variable(Int.of(0)), variable(first), variable(Int.of(0))
    for axis in loop(0, axes):
        digits[axis] = rest
        rest.set(0)
        for _ in when(digits[axis] >= sizes[2 * axis]):
            rest.set(digits[axis] // sizes[2 * axis])
            digits[axis] = digits[axis] - rest * sizes[2 * axis]
        offset += digits[axis] * strides[2 * axis]
    size, stride, digit = sizes[0], strides[0], variable(digits[0])
    ramp = Bits.ramp() * stride
    for _ in repeat_while(lambda: done < count):  # noqa: B023 (it is called at once)
        run = (size - digit).at_most(count - done)
        for i in loop(0, run, LANES):
            table.store(done + i, ramp + (offset + i * stride))
        done += run
        offset.set(offset - digit * stride)
        digit.set(0)
        wheel = variable(Int.of(1))
        for _ in repeat_while(lambda: wheel < axes):  # noqa: B023 (it is called at once)
            turned = digits[wheel] + 1
            carries = turned == sizes[2 * wheel]
            digits[wheel] = carries.select(0, turned)
            offset += carries.select(1 - turned, 1) * strides[2 * wheel]
            wheel.set(carries.select(wheel + 1, axes))


class _Number:
    @classmethod
    def write(cls, value: int, arguments: Arguments) -> None:
        arguments.words.append(operator.index(value))

    @classmethod
    def read(cls, work: Work, shape: None) -> Int:
        return work.number()


class Kernel:
    """Declares a kernel. Its keyword-only parameters are constants, and each set compiles anew."""

    def __init__(self, body: Callable[..., None]) -> None:
        self.body, self.name = body, body.__name__
        self.variants: dict[tuple[object, ...], int] = {}

    @functools.cached_property
    def parameters(self) -> dict[str, Parameter | None]:
        """Each one's type, or None for a constant."""
        _, *listed = inspect.signature(self.body).parameters.values()
        types = {p.name: None if p.kind is p.KEYWORD_ONLY else p.annotation for p in listed}
        return {name: _Number if kind is Int else kind for name, kind in types.items()}

    def bind(self, values: dict[str, Any], arguments: Arguments) -> int:
        """Write down the arguments, and return the address of the code that reads them."""
        if values.keys() != self.parameters.keys():
            wrong = ", ".join(sorted(values.keys() ^ self.parameters.keys()))
            raise TypeError(f"{self.name} is missing, or does not take: {wrong}")
        shapes = []
        for name, kind in self.parameters.items():
            try:
                shapes.append(kind.write(values[name], arguments) if kind else values[name])
            except TypeError, AttributeError:
                raise TypeError(f"{self.name} cannot take {values[name]!r} as {name}") from None
        key = tuple(shapes)
        address = self.variants.get(key)
        if address is None:
            address = self.variants[key] = compile_function(self.variant(key), 2, self.name)
        return address

    def variant(self, shapes: tuple[object, ...]) -> Callable[[Int, Int], None]:
        def function(words: Int, share: Int) -> None:
            work = Work(Pointer.at(words), Pointer.at(share))
            pairs = zip(self.parameters.items(), shapes)
            self.body(
                work, **{name: kind.read(work, x) if kind else x for (name, kind), x in pairs}
            )

        return function
