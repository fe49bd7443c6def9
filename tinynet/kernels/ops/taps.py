"""Where each result of a pooling or a resampling draws from.

It draws on a few places along each axis, which a small table for that axis lists.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tinynet.core.op import FLOAT32, INT32, Shape
from tinynet.core.ops.pool import real_cells
from tinynet.core.ops.resample import AxisMap
from tinynet.core.window import Window
from tinynet.kernels.codegen import Int, Pointer, Vector, loop
from tinynet.kernels.ops.epilogue import MOST_ROWS
from tinynet.kernels.schedule.kernel import Arguments, Nest, Work
from tinynet.kernels.schedule.views import View, dense_strides

MOST_UNROLLED = 16  # taps


class Table(NamedTuple):
    """For each result along an axis: the same number of places, and perhaps their weights."""

    places: np.ndarray
    weights: np.ndarray | None = None
    steps: tuple[int, int] | None = None  # from result to result and place to place, if even


def _table(places: np.ndarray, weights: np.ndarray | None = None) -> Table:
    """Evenly spaced places from 0 on, as most poolings have, need not be looked up."""
    (results, count), places = places.shape, places.astype(INT32)
    steps = int(places[min(1, results - 1), 0]), int(places[0, min(1, count - 1)])
    even = np.add.outer(np.arange(results) * steps[0], np.arange(count) * steps[1])
    return Table(places, weights, steps if (places == even).all() else None)


class Tap(NamedTuple):
    """One of the cells that a result draws on."""

    offset: Int  # in the source, from the row's origin
    position: Int  # in a flat image, likewise
    weight: Vector | None


class Taps:
    """The type of a parameter that takes the source, and a Table for each of its spatial axes."""

    @classmethod
    def write(cls, value: tuple[View, Sequence[Table]], arguments: Arguments) -> object:
        source, tables = value
        grid = (source.shape[0], *[len(table.places) for table in tables])
        moves = [table.steps[0] if table.steps else 0 for table in tables]
        flats = dense_strides(source.shape[2:])
        for first, strides in (source.strides[0], source.strides[2:]), (0, flats):
            arguments.nest(list(zip(grid, (first, *map(operator.mul, moves, strides)))))
        unrolled = math.prod([table.places.shape[1] for table in tables]) <= MOST_UNROLLED
        shape = []
        for axis, ((places, weights, steps), flat) in enumerate(zip(tables, flats), 1):
            count, apart = places.shape[1], steps[1] if steps else 1
            arguments.words += count, apart * source.strides[1 + axis], apart * flat
            listed = [x for x in (None if steps else places, weights) if x is not None]
            if listed:
                arguments.nest([(size, count * (a == axis)) for a, size in enumerate(grid)])
            for contents in listed:
                arguments.address(View.table(contents))
            few = unrolled or (axis > len(tables) - 2 and count <= 3)
            shape.append((count if few else 0, not steps, weights is not None))
        return tuple(shape)

    @classmethod
    def read(cls, work: Work, shape: Sequence[tuple[int, bool, bool]]) -> Taps:
        return cls(work, shape)

    def __init__(self, work: Work, shape: Sequence[tuple[int, bool, bool]]) -> None:
        self.nests: list[tuple[Nest, Pointer]] = []
        self.offsets, self.positions, self.axes = self._nest(work), self._nest(work), []
        for unrolled, listed, weighted in shape:
            count, stride, flat = work.number(), work.number(), work.number()
            starts = self._nest(work) if listed or weighted else None
            places = work.address("i32") if listed else None
            weights = work.address("float") if weighted else None
            self.axes.append((unrolled or count, stride, flat, starts, places, weights))

    def _nest(self, work: Work) -> Pointer:
        self.nests.append((work.nest(), Nest.table(MOST_ROWS)))
        return self.nests[-1][1]

    def begin(self, first: Int, count: Int, positions: bool) -> None:
        """Tabulate a block of rows."""
        for nest, table in self.nests:
            if positions or table is not self.positions:
                nest.fill(table, first, count)

    def visit(self, row: Int, action: Callable[[Tap], None], only_first: bool = False) -> None:
        """Do the action for each tap of a row of the block, in C order."""

        def descend(axis: int, tap: Tap) -> None:
            if axis == len(self.axes):
                return action(tap)
            count, stride, flat, starts, places, weights = self.axes[axis]
            count, start = 1 if only_first else count, 0 if starts is None else starts[row]
            for i in range(count) if isinstance(count, int) else loop(0, count):
                place, weight = i if places is None else (places + start)[i], tap.weight
                if weights is not None:
                    own = (weights + start).splat(i)
                    weight = own if weight is None else weight * own
                offset, position = tap.offset + stride * place, tap.position + flat * place
                descend(axis + 1, Tap(offset, position, weight))
            return None

        descend(0, Tap(Int.of(0), Int.of(0), None))


def _even_rows(targets: np.ndarray, sources: np.ndarray, weights: np.ndarray, count: int) -> Table:
    """A Table from terms in the order of their targets. Short rows are filled with weight 0."""
    starts = targets.searchsorted(np.arange(count))
    slots = np.arange(len(targets)) - starts[targets]
    shape = count, int(slots.max(initial=0)) + 1
    places, shares = np.zeros(shape, INT32), np.zeros(shape, FLOAT32)
    places[targets, slots], shares[targets, slots] = sources, weights
    return _table(places, None if (shares == 1).all() else shares)


@functools.lru_cache(64)
def cells_of_windows(window: Window, size: Shape, axis: int) -> Table:
    """For each window along the axis, the cells that it covers."""
    return _table(real_cells(window, size, axis))


@functools.lru_cache(64)
def windows_of_cells(window: Window, size: Shape, axis: int) -> Table:
    """For each cell along the axis, the windows that cover it."""
    cells = window.cells(size, axis)
    windows, taps = np.nonzero((cells >= 0) & (cells < size[axis]))
    order = cells[windows, taps].argsort(kind="stable")
    return _even_rows(cells[windows, taps][order], windows[order], np.ones(len(order)), size[axis])


@functools.lru_cache(64)
def table_of(axis_map: AxisMap) -> Table:
    """For each output of the map, the inputs that it adds up."""
    return _even_rows(*axis_map.terms, axis_map.outputs)


def in_passes(tables: Sequence[Table], sizes: Shape) -> Iterator[list[Table]]:
    """Wide windows go one axis at a time, and then cost the sum of their sides."""
    counts = [table.places.shape[1] for table in tables]
    if math.prod(counts) <= MOST_UNROLLED or sum(count > 1 for count in counts) == 1:
        yield list(tables)
        return
    now = list(sizes)
    for axis, table in enumerate(tables):
        same = [_table(np.arange(size)[:, None]) for size in now]
        yield [*same[:axis], table, *same[axis + 1 :]]
        now[axis] = len(table.places)
