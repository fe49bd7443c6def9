"""The end of every kernel: a formula over each cell, whose results are stored or folded.

A kernel sees its result as rows of adjacent columns, in up to two levels of groups. It computes a
few vectors of a row, and hands them to `Strip.finish`. So one mechanism fuses a bias, BatchNorm
and its statistics, an activation, a gate or a residual sum into any kernel.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tinynet.kernels.codegen import (
    LANES,
    Bits,
    Count,
    Int,
    Mask,
    Vector,
    Wide,
    loop,
    repeat_while,
    variable,
    when,
)
from tinynet.kernels.codegen.code import stage
from tinynet.kernels.codegen.pointers import CELLS, Cell
from tinynet.kernels.codegen.values import Operand
from tinynet.kernels.ops.folds import CentredTally, Fold, Tally, long_tally, short_tally
from tinynet.kernels.schedule.kernel import Arguments, Nest, Work
from tinynet.kernels.schedule.views import View

MOST_ROWS = 256  # in a block
type Instruction = tuple[Callable[..., Vector], tuple[int, ...]] | None  # None loads an operand
type Results = Sequence[Vector | Bits]  # one for each vector of a strip; Bits are only stored


class Formula(NamedTuple):
    """Straight-line code. Its registers are the kernel's own results, then one per instruction."""

    instructions: tuple[Instruction, ...] = ()
    stored: tuple[int, ...] = (0,)
    folded: tuple[tuple[Fold, int], ...] = ()
    checked: tuple[int, ...] = ()  # the program stops if one of these is not zero
    across: bool = False  # whether the folds are along rows, and not down columns
    accumulates: bool = False  # whether a task's later calls add to what its first one stored

    @property
    def length(self) -> int:
        """Roughly how many machine instructions it takes for each vector."""
        inner = [length_of(x[0], len(x[1])) or 1 if x else 1 for x in self.instructions]
        return sum(inner) + len(self.stored) + 2 * len(self.folded)


@functools.cache
def length_of(function: Callable[..., Vector], operands: int) -> int | None:
    """The instructions in a formula, or None if it needs more than the kernel language has."""
    try:
        text = stage(lambda: _value(function(*[Vector.of(0)] * operands)))
    except TypeError, AttributeError:
        return None
    return text.count(" = ")


class Folding(NamedTuple):
    """Folds down columns start anew every `rows` rows, `stretches` times in all."""

    rows: int = 0
    stretches: int = 0  # the totals to clear when a task begins
    whole: bool = False  # or else: whether each call does whole stretches, and clears those


class Epilogue(NamedTuple):
    """A formula and its operands, as an argument. Each view is (*groups, *rows, column)."""

    formula: Formula
    loads: Sequence[View]
    stores: Sequence[View]
    shape: tuple[int, ...]
    group_axes: int = 0
    totals: Sequence[View] = ()  # for each power of each fold
    folding: Folding = Folding()


class Access(NamedTuple):
    """What the code must know about an operand."""

    cell: Cell
    repeats: bool  # whether all the columns read one cell
    layout: int  # which table has its rows' offsets; -1 if all rows are the same


class Cells:
    """The type of a kernel's parameter that takes an Epilogue."""

    @classmethod
    def write(cls, value: Epilogue, arguments: Arguments) -> object:
        layouts: dict[tuple[int, ...], int] = {}
        accesses, shape, groups = [], value.shape, value.group_axes
        for written, views in (False, value.loads), (True, value.stores):
            for view in views:
                arguments.address(view, not written, written)
                strides = tuple([s if n > 1 else 0 for n, s in zip(shape[:-1], view.strides)])
                varies = written or any(strides)
                layout = layouts.setdefault(strides, len(layouts)) if varies else -1
                repeats = not written and (shape[-1] == 1 or not view.strides[-1])
                accesses.append((CELLS[view.buffer.dtype], repeats, layout))
        for view in value.totals:
            arguments.address(view, False, True)
        for strides in layouts:
            arguments.words += strides[:groups]
            arguments.nest(list(zip(shape[groups:], strides[groups:])))
        arguments.words += shape[-1], *value.folding
        return value.formula, tuple(accesses), len(layouts), groups

    @classmethod
    def read(cls, work: Work, shape: tuple[Formula, tuple[Access, ...], int, int]) -> Cells:
        return cls(work, *shape)

    def __init__(
        self, work: Work, formula: Formula, accesses: Sequence[Access], layouts: int, groups: int
    ) -> None:
        self.work, self.formula, self.accesses = work, formula, [Access(*x) for x in accesses]
        self.pointers = [work.address(access.cell) for access in self.accesses]
        self.totals = [[work.address("double") for _ in fold.powers] for fold, _ in formula.folded]
        self.layouts = [
            ([work.number() for _ in range(groups)], work.nest(), Nest.table(MOST_ROWS))
            for _ in range(layouts)
        ]
        self.columns, self.fold_rows, stretches, whole = (work.number() for _ in range(4))
        self.tallies: list[Tally] = []  # of the folds across the current row
        self.down = bool(formula.folded) and not formula.across
        if self.down:
            first = (whole != 0).select(work.lo // self.fold_rows, 0)
            stop = (whole != 0).select(
                work.hi // self.fold_rows, work.continuing.select(0, stretches)
            )
            self._clear(first * self.columns, stop * self.columns)

    def _clear(self, first: Int, stop: Int) -> None:
        for at in loop(first, stop, LANES):
            for (fold, _), totals in zip(self.formula.folded, self.totals):
                for total in totals:
                    total.store(at, Wide.of(fold.start), stop - at)

    def blocks(self, lo: Int, hi: Int, most: Int | int) -> Iterator[tuple[Int, Int]]:
        """A loop over the rows, in blocks (first, count). Rows are then numbered within theirs."""
        first = variable(lo)
        for _ in repeat_while(lambda: first < hi):  # noqa: B023 (it is called at once)
            self.first, count = first.now(), (hi - first).at_most(most)
            if self.down:
                count = count.at_most(self.fold_rows - first % self.fold_rows)
            for _, nest, table in self.layouts:
                nest.fill(table, self.first, count)
            yield self.first, count
            first += count

    @contextmanager
    def line(self, row: Int) -> Iterator[None]:
        """Encloses all the strips of one row, for the folds across it."""
        self.tallies = [long_tally(fold) for fold, _ in self.formula.folded]
        yield
        for tally, totals in zip(self.tallies, self.totals):
            for result, total in zip(tally.totals, totals):
                result = result.now().across(tally.fold.combine)
                wide = result.widened() if isinstance(result, Vector) else result
                total.store(self.first + row, wide, 1)

    @contextmanager
    def strip(self, column: Int, width: Count) -> Iterator[Strip]:
        """Encloses the rows of one block, for `width` columns from `column` on."""
        strip = Strip(self, column, width)
        yield strip
        if self.down:
            strip.flush()


def vectors_of(width: Count) -> list[tuple[int, Count]]:
    """The offset and the count of lanes of each vector that `width` cells take."""
    if isinstance(width, Int):
        return [(0, width)]
    return [(at, min(width - at, LANES)) for at in range(0, width, LANES)]


class Strips(NamedTuple):
    """How a row is cut: strips of `whole` columns, then one of `rest`.

    A rest of None is known only at run time, and goes a masked vector at a time.
    """

    whole: int
    rest: int | None

    @staticmethod
    def of(columns: int, width: int) -> Strips:
        return Strips(width if columns >= width else 0, columns % width)

    def over(self, lo: Int | int, hi: Int) -> Iterator[tuple[Int, Count]]:
        """A loop over (column, width). Its body is staged once for each width."""
        end = hi - (hi - lo) % self.whole if self.whole else Int.of(lo)
        if self.whole:
            for column in loop(lo, end, self.whole):
                yield column, self.whole
        if self.rest is None:
            for column in loop(end, hi, LANES):
                yield column, hi - column
        elif self.rest:
            for _ in when(end < hi):
                yield end, self.rest


class Strip:
    """Some columns of a block. What its rows share is loaded once, and folds stay in registers."""

    def __init__(self, cells: Cells, column: Int, width: Count) -> None:
        self.cells, self.column, self.vectors = cells, column, vectors_of(width)
        self.pointers = [
            pointer if access.repeats else pointer + column
            for pointer, access in zip(cells.pointers, cells.accesses)
        ]
        self.shared = {
            i: self._load(i, 0) for i, access in enumerate(cells.accesses) if access.layout < 0
        }
        self.seen = variable(Int.of(0))
        folds = [fold for fold, _ in cells.formula.folded]
        self.tallies = [
            [short_tally(fold) for fold in folds] if cells.down else cells.tallies
            for _ in self.vectors
        ]

    def _load(self, operand: int, offset: Int | int) -> list[Vector]:
        start = self.pointers[operand] + offset
        if self.cells.accesses[operand].repeats:
            return [start.splat()] * len(self.vectors)
        return [start.load(at, count) for at, count in self.vectors]

    def finish(
        self,
        row: Int,
        *results: Results,
        group: Sequence[Int | int] = (),
        may_be_first: bool = True,
    ) -> None:
        """Apply the formula to one row. Each result has a vector for each of `self.vectors`."""
        cells, formula = self.cells, self.cells.formula
        offsets = [
            sum([stride * index for stride, index in zip(strides, group)], table[row])
            for strides, _, table in cells.layouts
        ]
        registers, operands = list(results), iter(enumerate(cells.accesses))
        for instruction in formula.instructions:
            if instruction is None:
                i, access = next(operands)
                registers.append(self.shared.get(i) or self._load(i, offsets[access.layout]))
            else:
                function, inputs = instruction
                registers.append(
                    [_value(function(*x)) for x in zip(*[registers[i] for i in inputs])]
                )
        for register, (i, access) in zip(formula.stored, operands):
            self._store(i, offsets[access.layout], registers[register])
        self._fold(registers, may_be_first)
        self.seen += 1

    def _fold(self, registers: Sequence[Results], may_be_first: bool) -> None:
        """Take a row into the folds, and make its checks."""
        cells, formula = self.cells, self.cells.formula
        centred = [
            (tally, Vector.of(vector))
            for (_, register), *tallies in zip(formula.folded, *self.tallies)
            for tally, vector in zip(tallies, registers[register])
            if isinstance(tally, CentredTally)
        ]
        for _ in when(self.seen == 0) if centred and may_be_first else ():
            for tally, vector in centred:
                tally.centre_on(vector)
        for n, ((_, count), tallies) in enumerate(zip(self.vectors, self.tallies)):
            ragged = None if cells.down or count is LANES else count
            for each, (_, register) in zip(tallies, formula.folded):
                each.add(Vector.of(registers[register][n]), ragged)
            for register in formula.checked:
                for _ in when(((registers[register][n] != 0) & Mask.first(count)).any()):
                    cells.work.refuse()

    def _store(self, operand: int, offset: Int, vectors: Results) -> None:
        if self.cells.formula.accumulates:
            vectors = [variable(vector) for vector in vectors]
            for _ in when(self.cells.work.continuing):
                for total, earlier in zip(vectors, self._load(operand, offset)):
                    total += earlier
        for vector, (at, count) in zip(vectors, self.vectors):
            (self.pointers[operand] + offset).store(at, vector, count)

    def flush(self) -> None:
        """Combine the folds in registers with the totals in memory."""
        cells, seen = self.cells, Bits.of(self.seen).to_floats().widened()
        start = cells.first // cells.fold_rows * cells.columns + self.column
        for (at, count), tallies in zip(self.vectors, self.tallies):
            for tally, totals in zip(tallies, cells.totals):
                for result, total in zip(tally.results(seen), totals):
                    earlier = total.load_wide(start + at, count)
                    total.store(start + at, tally.fold.combine(earlier, result), count)


def _value[R: Operand | tuple[Vector, ...]](result: R) -> R | Vector:
    """A comparison gives 0 and 1. A formula may also give several values, for others to pick."""
    return result if isinstance(result, tuple) else Vector.of(result)


def vectors(cells: int) -> int:
    """How many it takes to hold that many cells."""
    return math.ceil(cells / LANES)
