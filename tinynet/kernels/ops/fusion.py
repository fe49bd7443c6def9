"""Formulas that wait to be computed, and the kernels that can take them in."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tinynet.core.op import FLOAT32, Shape
from tinynet.kernels.codegen import LANES, Vector
from tinynet.kernels.ops.epilogue import Epilogue, Folding, Formula, Instruction, length_of, vectors
from tinynet.kernels.ops.folds import Fold
from tinynet.kernels.schedule.calls import ALONE, Axis, Call
from tinynet.kernels.schedule.views import Buffer, Time, View, dense_strides

FLOAT64 = np.dtype("float64")
NOWHERE = Buffer(0)
MOST_INSTRUCTIONS, MOST_OPERANDS = 200, 16  # in one kernel, to bound its registers and compile time


def layout(shape: Shape, order: Sequence[int] | None = None) -> View:
    """A view of no memory, which only says in what order the axes lie."""
    return View(NOWHERE, 0, shape, dense_strides(shape, order))


class Expr:
    """An array, in any of these states, and in any shape that differs only by axes of size 1.

    function, inputs: it is a formula of other Exprs.
    host: a kernel has it in registers.
    view: it is in memory.
    parts: it is some Terms, joined along `axis`.
    """

    __slots__ = (
        "axis", "dtype", "function", "home", "host", "inputs", "length", "like", "padded", "parts",
        "view",
    )  # fmt: skip

    def __init__(
        self,
        like: View | None,
        function: Callable[..., Vector] | None = None,
        inputs: Sequence[Expr] = (),
        view: View | None = None,
    ) -> None:
        self.like = like  # the order in memory that suits it, if any does
        self.function, self.inputs, self.view = function, inputs, view
        self.length = (length_of(function, len(inputs)) or 1) if function else 0
        self.length += sum([x.length for x in inputs if x.waiting])
        self.host: Host | None = None
        self.parts: Sequence[Term] = ()
        self.axis = 0
        self.dtype: np.dtype = FLOAT32
        self.home: View | None = None  # where it should go, if that is known beforehand
        self.padded: tuple[View, Sequence[tuple[int, int]]] | None = None  # a copy, and its margins

    @property
    def waiting(self) -> bool:
        return self.function is not None and self.host is None and self.view is None

    @property
    def whereabouts(self) -> tuple[Time, View]:
        """When a leaf is ready, and how it lies in memory, or would if its host stored it."""
        if self.view:
            return self.view.buffer.ready, self.view
        assert self.host and self.like
        return self.host.time, self.like

    def leaves(self, found: list[Expr]) -> list[Expr]:
        """What it would be computed from."""
        if not self.waiting:
            found.append(self)
        else:
            for x in self.inputs:
                x.leaves(found)
        return found


class Term(NamedTuple):
    """An Expr in one particular shape."""

    expr: Expr
    shape: Shape

    @property
    def like(self) -> View | None:
        return self.expr.like and self.expr.like.fitted(self.shape)

    @staticmethod
    def of(view: View) -> Term:
        whole = all([stride or size == 1 for size, stride in zip(view.shape, view.strides)])
        return Term(Expr(view if whole else None, view=view), view.shape)


class Reduction:
    """A fold that a host does. `kept` has stride 0 along the axes that go."""

    def __init__(self, fold: Fold, register: int, kept: View) -> None:
        self.fold, self.register, self.kept = fold, register, kept
        # Once the host's calls exist: for each power, partial results, as (task, *host's axes).
        self.partials: list[View] = []


type Frame = Callable[[View], View]  # from a host's axes to (*groups, *rows, column)


class Host:
    """A kernel whose calls are not written yet, so that formulas of its results can still join it.

    It visits `shape` with the axes in `order`, the last across the lanes. `emit` writes its calls.
    """

    def __init__(
        self, shape: Shape, order: Sequence[int], emit: Callable[[Host], list[Call]], results: int
    ) -> None:
        self.shape, self.order, self.emit = shape, order, emit
        self.like, self.time = layout(shape, order), (0, 0)
        self.batch: Axis | None = None  # the samples, if its first axis is dealt out by them
        self.early = False  # whether it is off the path that the data takes
        self.open = True  # whether it takes more operands
        self.folds_down = self.folds_across = False  # whether it can
        self.results = [Term(Expr(self.like), shape) for _ in range(results)]
        self.registers: dict[Expr | View, int] = {}
        for i, (expr, _) in enumerate(self.results):
            expr.host, self.registers[expr] = self, i
        self.instructions: list[Instruction] = []
        self.length = 0
        self.loads: list[View] = []
        self.stores: list[tuple[int, View]] = []
        self.reductions: list[Reduction] = []
        self.checks: list[int] = []

    @property
    def used(self) -> bool:
        return bool(self.stores or self.reductions or self.checks)

    def step_along_lanes(self, view: View) -> int:
        """How far apart in the view are neighbouring lanes. 0 and 1 are the quick ones."""
        axis = self.order[-1]
        return view.fitted(self.shape).strides[axis] if self.shape[axis] > 1 else 1

    def can_compute(self, expr: Expr, leaves: Sequence[Expr]) -> bool:
        """Whether all that `expr` needs is here already, or in memory in time and in good order."""
        new = [x for x in leaves if x not in self.registers]
        if new and not self.open:
            return False
        for x in new:
            ready, place = x.whereabouts
            if ready >= self.time or self.step_along_lanes(place) not in (0, 1):
                return False
        operands = len(self.loads) + len(self.stores) + len(new)
        if expr in self.registers or operands >= MOST_OPERANDS or self.length > MOST_INSTRUCTIONS:
            return expr in self.registers
        # A long formula is better off in a pass of its own, with full vectors, than in idle lanes.
        columns = self.shape[self.order[-1]]
        thin = self.results and 3 * columns <= 2 * LANES * vectors(columns)
        return not (thin and expr.length > 16 and all([x.like for x in leaves]))

    def takes(self, target: View) -> bool:
        """Whether it could store vectors there."""
        pairs = zip(target.fitted(self.shape).dims, self.like.strides)
        dense = all([size == 1 or stride == own for (size, stride), own in pairs])
        return (self.open or dense) and self.step_along_lanes(target) == 1

    def can_fold(self, kept: View) -> bool:
        """Columns can be folded down if the rows that are kept apart come first."""
        views = [*self.loads, *[view for _, view in self.stores]]
        if any([self.step_along_lanes(view) not in (0, 1) for view in views]):
            return False  # a copy that goes cell by cell has no columns
        kept = kept.fitted(self.shape)
        *rows, column = [bool(kept.strides[a]) for a in self.order if self.shape[a] > 1] or [True]
        if not column:
            return self.folds_across
        same = all(self.apart(x.kept) == self.apart(kept) for x in self.reductions)
        lanes_kept = self.shape[self.order[-1]] > 1
        return self.folds_down and same and lanes_kept and rows == sorted(rows, reverse=True)

    def apart(self, kept: View) -> list[int]:
        """The axes that a fold keeps, in this kernel's order."""
        return [axis for axis in self.order if kept.strides[axis] and self.shape[axis] > 1]

    def register(self, expr: Expr, load: Callable[[Expr], View]) -> int:
        """Add the instructions that `expr` needs. `load` says where to find a leaf."""
        if expr not in self.registers:
            if expr.waiting and expr.function:
                inputs = tuple([self.register(x, load) for x in expr.inputs])
                self.registers[expr] = self._add((expr.function, inputs))
                expr.host, expr.like = self, self.like
                self.length += length_of(expr.function, len(inputs)) or 1
            else:
                view = load(expr).fitted(self.shape)
                if view not in self.registers:
                    self.loads.append(view)
                    self.registers[view] = self._add(None)
                self.registers[expr] = self.registers[view]
                expr.host = expr.host or self  # the next formula of it may as well come here too
        return self.registers[expr]

    def _add(self, instruction: Instruction) -> int:
        self.instructions.append(instruction)
        return len(self.results) + len(self.instructions) - 1

    def epilogue(
        self, frame: Frame, axis: Axis, by: int | None, group_axes: int = 0, by_rows: bool = True
    ) -> Epilogue:
        """The argument for one call, whose items are runs of the host's axis `by`, if of any.

        `by_rows` says whether its units are rows.
        """
        swept = by_rows and not self.batch and self.order[0] == 0

        def framed(view: View) -> View:
            return frame(view)._replace(
                own=by is not None and axis.mine(view, by).own,
                swept=swept and view.size >= self.like.size <= view.buffer.size,
            )

        shape, across = frame(self.like).shape, bool(self.reductions) and not self.folds_down
        formula = Formula(
            tuple(self.instructions),
            tuple([register for register, _ in self.stores]),
            tuple([(x.fold, x.register) for x in self.reductions]),
            tuple(self.checks),
            across,
        )
        stores = [framed(view) for _, view in self.stores]
        epilogue = Epilogue(formula, list(map(framed, self.loads)), stores, shape, group_axes)
        return self._with_totals(epilogue, axis, by_rows) if self.reductions else epilogue

    def _with_totals(self, epilogue: Epilogue, axis: Axis, by_rows: bool) -> Epilogue:
        """Give the folds room for their partial results."""
        shape, group_axes = epilogue.shape, epilogue.group_axes
        fresh, rows = not self.reductions[0].partials, math.prod(shape[group_axes:-1])
        if (
            epilogue.formula.across
        ):  # a partial result for each row. An axis that is cut keeps its outer part.
            sizes = [
                min(size, max(size * stride // shape[-1], 1))
                for size, stride in zip(self.shape, dense_strides(self.shape, self.order))
            ]
            count, whole = rows, by_rows
        else:
            apart = self.apart(self.reductions[0].kept)
            sizes = [size if a in apart else 1 for a, size in enumerate(self.shape)]
            count = math.prod(sizes) // shape[-1]
            whole = (
                by_rows
                and axis is not ALONE
                and rows // axis.items * axis.grain % (rows // count) == 0
            )
        totals = layout(tuple(sizes), self.order)
        views = [x for each in self.reductions for x in _partials(each, totals, axis, whole)]
        folding = Folding(rows // count, count * fresh, whole and fresh)
        return epilogue._replace(totals=views, folding=folding)


def _partials(reduction: Reduction, totals: View, axis: Axis, whole: bool) -> list[View]:
    """Room for partial results: once if each belongs to one task, or else for each task."""
    size = totals.size
    tasks, step = (1, size) if whole else (axis.tasks, -(-size // 8) * 8 + 8)  # a cache line apart
    if not reduction.partials:
        reduction.partials = [
            View(Buffer(tasks * step, FLOAT64), 0, (tasks, *totals.shape), (step, *totals.strides))
            for _ in reduction.fold.powers
        ]
    own = whole and size % axis.items == 0 and axis.tasks > 1
    return [x._replace(own=own, task_step=0 if whole else step) for x in reduction.partials]
