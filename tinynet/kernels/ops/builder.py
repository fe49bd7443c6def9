"""The state of a lowering: what each value is so far, and the kernels that will compute them.

A formula waits until something needs it. Then it joins the last kernel that it depends on, and
goes to memory only if some other kernel reads it, in the very place where that one wants it.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinynet.core.graph import Value
from tinynet.core.op import FLOAT32, Shape
from tinynet.kernels.codegen import Vector
from tinynet.kernels.ops import copies
from tinynet.kernels.ops.folds import MOMENTS, Fold
from tinynet.kernels.ops.fusion import Expr, Host, Reduction, Term, layout
from tinynet.kernels.ops.sweeps import adjacent_axes, emit_map, emit_totals
from tinynet.kernels.schedule.calls import Axis, Call, Timing
from tinynet.kernels.schedule.views import Buffer, Time, View, channels_last

SMALL = 4096  # cells; work on so few is done as soon as its inputs are ready
LONGEST_FORMULA = 120  # instructions

type Margins = Sequence[tuple[int, int]]


class Builder:
    """What the rules write to. `builder[value]` is the Term for a value of the graph."""

    def __init__(self, batch: Axis | None = None, predicting: bool = False) -> None:
        self.batch, self.predicting = batch, predicting
        self.terms: dict[Value, Term] = {}
        self.constants: dict[Value, np.ndarray] = {}
        self.rooms: dict[Value, Callable[[Sequence[int] | None], View]] = {}  # for outputs
        self.joins: dict[Value, tuple[Value, int, int]] = {}  # its concat, axis and start there
        self.memo: dict[object, Any] = {}  # what rules have made already, by a key of theirs
        self.by_sample: set[Buffer] = set()
        self.waiting: list[tuple[Time, Host | Call]] = []
        self.clock = self.began = self.serial = 0

    # Values

    def __getitem__(self, value: Value) -> Term:
        if value not in self.terms:
            self[value] = Term.of(View.table(self.constants[value]))
        return self.terms[value]

    def __setitem__(self, value: Value, term: Term) -> None:
        self.terms[value] = term if term.shape == value.shape else Term(term.expr, value.shape)

    def number(self, number: float, shape: Shape = ()) -> Term:
        """A constant. It is in memory, so kernels that differ only by it share their code."""
        key = "number", number
        if key not in self.memo:
            self.memo[key] = View.table(np.array(number, FLOAT32))
        return Term.of(self.memo[key].broadcast(shape))

    def room(self, value: Value, order: Sequence[int] | None = None) -> View:
        """Memory for a rule to write the value in. An output may get another order than it asks."""
        make = self.rooms.pop(value, None)
        view = make(order) if make else View.new(value.shape, order, value.dtype)
        self[value] = Term.of(view)
        return view

    def deliver(self, value: Value) -> None:
        """Have an output written to the caller's array."""
        term = self[value]
        weights = term.expr.view is not None and not self.samples(term.shape)
        target = self.rooms.pop(value)(term.like and term.like.order)
        self.store(term, target, Timing.EARLY if weights else Timing.IN_TURN)

    # The order of calls

    def _time(self, after: Sequence[View] | None = None) -> Time:
        """The next moment, or the first one after these views are ready."""
        self.serial += 1
        self.clock += after is None
        ready = [self.clock] if after is None else [view.buffer.ready[0] for view in after]
        return max([self.began, *ready]), self.serial

    def add(self, call: Call) -> None:
        """A finished call, which no formula can join."""
        early = call.hints.timing is Timing.EARLY
        time = self._time(call.arguments.reads if early else None)
        for buffer in call.arguments.writes:
            buffer.ready = max(buffer.ready, time)
            if call.axis is self.batch:
                self.by_sample.add(buffer)
        self.waiting.append((time, call))

    def host(
        self,
        shape: Shape,
        order: Sequence[int],
        emit: Callable[[Host], list[Call]],
        results: int = 1,
        after: Sequence[View] | None = None,
    ) -> Host:
        """Begin a kernel, whose own inputs must be in memory by now."""
        host = Host(shape, order, emit, results)
        host.time = self._time(after)
        self.waiting.append((host.time, host))
        return host

    def take_calls(self) -> list[Call]:
        """End the pass."""
        calls: list[Call] = []
        for _, item in sorted(self.waiting, key=lambda pair: pair[0]):
            if isinstance(item, Call):
                calls.append(item)
            elif item.used:
                calls += item.emit(item)
        self.waiting, self.clock = [], self.clock + 1
        self.began = self.clock
        return calls

    def samples(self, shape: Shape, views: Sequence[View] = ()) -> Axis | None:
        """The batch, if work of that shape, on those views, can be dealt out by its first axis."""
        batch = self.batch
        if batch is None or not shape or shape[0] % batch.items:
            return None
        plainly = shape[0] == batch.items and math.prod(shape) > batch.items
        return batch if plainly or any([x.buffer in self.by_sample for x in views]) else None

    # Formulas

    def apply(
        self, function: Callable[..., Vector], *terms: Term, shape: Shape | None = None
    ) -> Term:
        """A pointwise function, with broadcasting. Nothing is computed yet."""
        shape = np.broadcast_shapes(*[x.shape for x in terms]) if shape is None else shape
        size, inputs, like = math.prod(shape), [], None
        for term in terms:
            expr = term.expr
            if math.prod(term.shape) != size or expr.parts:
                expr = Term.of(self.view(term).broadcast(shape)).expr
            # An order that a kernel chose beats the C order that the caller's arrays come in.
            if expr.like and (like is None or _in_c_order(like)):
                like = expr.like
            inputs.append(expr)
        result = Term(Expr(like, function, inputs), shape)
        if result.expr.length > LONGEST_FORMULA:
            self.compute(result)
        return result

    def compute(self, term: Term) -> Term:
        """Have it computed once, here, and not in each of its readers."""
        if term.expr.waiting:
            self._place(term)
        return term

    def _place(
        self,
        term: Term,
        suits: Callable[[Host], bool] | None = None,
        like: View | None = None,
        timing: Timing = Timing.IN_TURN,
        storing: bool = False,
    ) -> tuple[Host, int]:
        """The kernel and register that have the term: the last kernel it needs, or a new one."""
        expr = term.expr
        leaves = expr.leaves([])
        hosts = [x.host for x in leaves if x.host and x.host.time[0] >= self.began]
        host = max(hosts, key=lambda each: each.time, default=None)
        if host and host.can_compute(expr, leaves) and (not suits or suits(host)):
            return host, host.register(expr, self._stored)
        like = like or term.like or layout(term.shape)
        order = like.order or [0]
        shape = term.shape or (1,)
        views = {x: self._along(x, shape, order, copying=x is expr and storing) for x in leaves}
        outermost = next((axis for axis in order if shape[axis] > 1), 0) == 0
        in_turn = timing is Timing.IN_TURN
        batch = self.samples(shape, list(views.values())) if outermost and in_turn else None
        order = [0, *[axis for axis in order if axis]] if batch else order
        early = not batch and (math.prod(shape) <= SMALL or not in_turn)
        host = self.host(shape, order, emit_map, 0, list(views.values()) if early else None)
        host.batch, host.early, host.folds_down, host.folds_across = batch, early, True, True
        return host, host.register(expr, views.__getitem__)

    def _stored(self, expr: Expr) -> View:
        if expr.view:
            return expr.view
        assert expr.like  # a host has it
        return self.view(Term(expr, expr.like.shape))

    def _along(self, expr: Expr, shape: Shape, order: Sequence[int], copying: bool) -> View:
        """A leaf in memory, copied first if a kernel in that order could not load it as vectors."""
        view = self._stored(expr).fitted(shape)
        if copying or view.strides[order[-1]] in (0, 1) or shape[order[-1]] == 1:
            return view
        distinct = tuple([size if stride else 1 for size, stride in view.dims])
        copy = View.new(distinct, order)
        self.store(Term.of(view.strided(distinct, view.strides)), copy)
        return copy.broadcast(shape)

    def check(self, wrong: Term) -> None:
        """Stop the program if any cell of `wrong` is not zero."""
        host, register = self._place(wrong)
        host.checks.append(register)

    def fold(self, fold: Fold, term: Term, axes: Sequence[int]) -> list[Term]:
        """The fold's results, in the term's shape with 1 for each of `axes`."""
        term = Term.of(self.view(term)) if term.expr.parts else term
        shape = tuple([1 if axis in axes else size for axis, size in enumerate(term.shape)])
        like = term.like or layout(term.shape)
        kept = layout(shape, like.order).broadcast(term.shape)
        host, register = self._place(term, lambda host: host.can_fold(kept), like)
        kept = kept.fitted(host.shape)
        sizes = tuple([size if stride else 1 for size, stride in kept.dims])
        kept = layout(sizes, host.order).broadcast(host.shape)
        if not host.can_fold(kept):  # a new host: let the axes that are kept apart go first
            count, _ = adjacent_axes(host, [kept, *host.loads])
            rows = sorted(host.order[:count], key=lambda axis: not kept.strides[axis])
            host.batch = host.batch if rows[:1] == [0] else None
            host.open, host.order = False, [*rows, *host.order[count:]]
            kept = layout(sizes, host.order).broadcast(host.shape)
        long_axes = [axis for axis in host.order if host.shape[axis] > 1]
        across = kept.size > 1 and not kept.strides[long_axes[-1]]
        host.folds_across, host.folds_down = across, not across
        host.reductions.append(reduction := Reduction(fold, register, kept))
        emit = functools.partial(emit_totals, reduction, math.prod(term.shape) // math.prod(shape))
        totals = self.host(sizes, host.order, emit, 2 if fold is MOMENTS else 1, [])
        totals.time = host.time[0], totals.time[1]
        self.waiting[-1] = totals.time, totals
        totals.batch = host.batch if host.batch and sizes[0] == host.shape[0] else None
        return [Term(expr, shape) for expr, _ in totals.results]

    # Memory

    def view(self, term: Term) -> View:
        """The term in memory, in whatever order."""
        expr = term.expr
        if expr.view is None:
            like = term.like
            home = expr.home and expr.home.fitted(term.shape)
            self.store(term, home or View.new(term.shape, like and like.order, expr.dtype))
        assert expr.view
        return expr.view.fitted(term.shape)

    def store(self, term: Term, target: View, timing: Timing = Timing.IN_TURN) -> None:
        """Have the term written to `target`."""
        expr, like = term.expr, term.like
        if expr.view and expr.view.same_cells(target):
            return
        inner = target.inner_axis
        if expr.parts:
            start, joined = 0, list(expr.parts[0].shape)  # the term may have other axes of size 1
            joined[expr.axis] = sum([part.shape[expr.axis] for part in expr.parts])
            target = target.fitted(tuple(joined))
            for part in expr.parts:
                count = part.shape[expr.axis]
                self.store(part, target.sliced(expr.axis, start, count), timing)
                start += count
        elif expr.view and target.buffer.dtype != FLOAT32 and expr.view.buffer.dtype != FLOAT32:
            self.add(Call.in_numpy("copy", np.asarray, target, self.view(term)))
        elif like and like.inner_axis not in (inner, None) and inner is not None:
            source = self.view(term)
            batch = self.samples(term.shape, [source]) if timing is Timing.IN_TURN else None
            batch = batch if 0 not in (inner, like.inner_axis) else None
            self.add(copies.transposing(source, target, batch, timing))
        else:
            if inner is None and expr.waiting and target.size > 1:
                self.view(term)  # a formula is better done on whole vectors, and then spread out
            host, register = self._place(
                term, lambda host: host.takes(target), target, timing, storing=True
            )
            host.stores.append((register, target.fitted(host.shape)))
            target.buffer.ready = max(target.buffer.ready, host.time)
            if host.batch:
                self.by_sample.add(target.buffer)
        expr.view = expr.view or target

    def padded(
        self, term: Term, margins: Margins, any_order: bool = False, gapless: bool = False
    ) -> View:
        """Images with at least those margins of zeros, channels-last unless `any_order`.

        The view is of the images alone. Whatever computes them writes straight into it.
        `gapless` asks that one pixel's channels be followed by the next's.
        """
        expr, shape, like = term.expr, term.shape, term.like
        last = shape[1] == 1 or not like or like.inner_axis == 1
        if (last or any_order) and like and not any(map(any, margins)):
            view = self.view(term)
            if not gapless or view.strides[-1] == shape[1]:
                return view
        if expr.padded and expr.padded[0].shape == shape:
            inside, has = expr.padded
            if (any_order or shape[1] == 1 or inside.inner_axis == 1) and all(
                [a >= c and b >= d for (a, b), (c, d) in zip(has, margins)]
            ):
                return inside
        sizes = [size + before + after for size, (before, after) in zip(shape[2:], margins)]
        order = None if any_order and not last else channels_last(len(shape))
        canvas = View.new((*shape[:2], *sizes), order)
        corner = sum([before * stride for (before, _), stride in zip(margins, canvas.strides[2:])])
        inside = canvas.strided(shape, canvas.strides, corner)
        self.store(term, inside)
        if canvas.size > inside.size:
            self.add(copies.zeroing(canvas, inside, self.samples(shape)))
        expr.padded = inside, margins
        return inside


def _in_c_order(view: View) -> bool:
    order = [axis for axis in view.order if view.shape[axis] > 1]
    return order == sorted(order)
