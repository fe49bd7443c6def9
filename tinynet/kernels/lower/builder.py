"""The state of a lowering: where each value lives, and the calls so far."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinynet.core.graph import Graph, Step, Value
from tinynet.kernels import layouts
from tinynet.kernels.calls import Axis, Buffer, Call, Ref, Special
from tinynet.kernels.native import moves, runner
from tinynet.kernels.native.compiler import compiled
from tinynet.kernels.native.cpu import LANES

# Costs are rough counts of CPU cycles. They decide how work is divided, from shapes alone.
TASK_COST = 5_000  # the least that is worth handing to another thread
BATCH_TASK_COST = 60_000
CONTINUING, FLAG = Special(runner.CONTINUING), Special(runner.FLAG)
LATER_ARGUMENTS = Special(runner.LATER_ARGUMENTS)


def vectors(cells: int) -> int:
    return -(-cells // LANES)


def grid(*axes: tuple[int, int]) -> np.ndarray:
    """Every sum of index * step, over axes given as (count, step), the last changing fastest."""
    offsets = np.zeros((), np.int32)
    for count, step in axes:
        offsets = np.add.outer(offsets, np.arange(count, dtype=np.int32) * step)
    return offsets.reshape(-1)


def _cells(value: Value) -> int:
    return -(-value.size * value.dtype.itemsize // 4)


def _task_count(most: float) -> int:
    return 2 ** int(math.log2(max(min(most, runner.MOST_TASKS), 1)))


class Builder:
    def __init__(self, forward: Graph, backward: Graph | None, predicting: bool = False) -> None:
        self.forward, self.backward, self.predicting = forward, backward, predicting
        graphs = [forward, backward] if backward else [forward]
        steps = [step for graph in graphs for step in graph.steps]
        outputs = [x for graph in graphs for x in (*graph.outputs, *graph.updates.values())]
        self.readers = Graph([], steps, outputs).readers()
        self.makers = {step.output: step for step in steps}
        self.later_steps = set(backward.steps if backward else ())
        self.constants = forward.constants
        self.homes: dict[Value, dict[bool, Ref]] = {}  # by whether the copy is channels-last
        self.postponed: dict[Value, Any] = {}  # formulas that their readers will take in
        self.memo: dict[Any, Any] = {}
        self.calls: list[Call] = []
        self.slots = 0
        self.alone = Axis(1, 1)

        # A batch that divides well among threads is dealt out by sample. Otherwise, each call is.
        images = [step.output for step in steps if len(step.output.shape) == 4]
        images = [x for x in images if x.shape[:1] == forward.inputs[0].shape[:1]]
        count = images[0].shape[0] if images else 1
        cost = 3 * sum(image.size for image in images)
        most = min(count, cost / BATCH_TASK_COST)
        tasks = count if most == count <= runner.MOST_TASKS else _task_count(min(most, count / 2))
        self.batch = Axis(count, tasks) if tasks > 1 and count >= 4 and count != 5 else None

    # Memory

    def buffer(self, size: int) -> Ref:
        if size >= 2**31:
            raise OverflowError("kernels find cells by int32 offsets")
        return Ref(Buffer(size), 0, size)

    def parts(self, axis: Axis, size: int) -> Ref:
        """A buffer in which each task has `size` cells of its own."""
        step = (vectors(size) + (axis.tasks > 1)) * LANES
        return self.buffer(step * axis.tasks)._replace(task_step=step)

    def table(self, contents: Any, dtype: Any = np.int32) -> Ref:
        array = np.ascontiguousarray(contents, dtype).reshape(-1)
        key = "table", array.tobytes()
        if key not in self.memo:
            self.memo[key] = Ref(Buffer(array.size, contents=array), 0, array.size)
        return self.memo[key]

    def external(self, size: int) -> Ref:
        self.slots += 1
        return Ref(Buffer(size, self.slots - 1), 0, size)

    def add_input(self, value: Value, last: bool) -> Buffer:
        return self.settle(value, self.external(_cells(value)), last).buffer

    def add_output(self, value: Value) -> tuple[Buffer, bool]:
        """Have the value computed straight into the caller's array, or else copied there."""
        last = self.is_last(value)
        ref = self.get(value, last)
        if ref.buffer.slot is not None or ref.buffer.contents is not None or not ref.whole:
            copy = Value(value.shape, value.dtype)
            if value.dtype.itemsize == 4:
                rows = self.samples(value) or 1
                size = 1, ref.size // rows
                self.place(ref, self.result(copy, last), rows, size, size)
            else:
                self.call_python(lambda x: x, [value], copy, last)
            ref = self.get(copy, last)
        self.expose(ref)
        return ref.buffer, last

    def expose(self, ref: Ref) -> None:
        """Make the buffer the next of the caller's arrays."""
        ref.buffer.slot = self.external(ref.size).buffer.slot

    def settle(self, value: Value, ref: Ref, last: bool = False) -> Ref:
        self.homes.setdefault(value, {})[last and layouts.has_two_orders(value.shape)] = ref
        return ref

    def result(self, value: Value, last: bool = False) -> Ref:
        return self.settle(value, self.buffer(_cells(value)), last)

    def reshape(self, x: Value, y: Value) -> None:
        """Let `y` be `x` in another shape. It stays channels-last if the channels stay put."""
        last = self.is_last(x) and x.shape[:2] == y.shape[:2]
        self.settle(y, self.get(x, last), last)

    def is_last(self, value: Value) -> bool:
        if value in self.postponed:
            return self.postponed[value].is_last(self, value)
        return True in self.homes.get(value, ())

    def get(self, value: Value, last: bool = False) -> Ref:
        """The value in the order asked for, converted if it has not been yet."""
        last = last and layouts.has_two_orders(value.shape)
        if value in self.postponed:
            self.postponed.pop(value).compute(self, value)
        if value in self.constants and value not in self.homes:
            cells = np.zeros(_cells(value), np.int32)
            layouts.view(cells, value, False)[...] = self.constants[value]
            self.settle(value, self.table(cells))
        homes = self.homes[value]
        if last not in homes and value.dtype.itemsize != 4:
            self.call_python(lambda x: x, [value], value, last)
        elif last and last not in homes and value.shape[1] <= 4:
            batch, channels, pixels = *value.shape[:2], math.prod(value.shape[2:])
            units = batch * vectors(pixels)
            axis = self.split(units, 5 * channels * units, batch)
            arguments = pixels, homes[False].own, self.result(value, True).own
            self.call((moves.interleave, channels), axis, units, *arguments)
        elif last not in homes:
            batch, channels, pixels = *value.shape[:2], math.prod(value.shape[2:])
            rows, columns = (channels, pixels) if last else (pixels, channels)
            self.transpose(homes[not last], self.result(value, last), batch, rows, columns)
        return homes[last]

    # Calls

    def split(self, units: int, cost: float, samples: int = 0, grain: int = 1) -> Axis:
        """The axis for `units` of work. If they are `samples` equal shares, it may be the batch."""
        if self.batch and samples == self.batch.items:
            return self.batch
        tasks = _task_count(min(cost / TASK_COST, units // grain))
        return Axis(units, tasks, grain) if tasks > 1 else self.alone

    def samples(self, value: Value) -> int:
        """The length of the first axis, unless the value is too thin to be a batch of data."""
        return value.shape[0] if value.shape and value.size >= 8 * value.shape[0] else 0

    def call(self, kernel: Any, axis: Axis, units: int, *arguments: Any, **hints: Any) -> None:
        """Add a call. `kernel` is a function from `native`, or a tuple of one and its constants."""
        kernel = compiled(*kernel) if isinstance(kernel, tuple) else compiled(kernel)
        kinds = kernel.kinds[2:]
        writes = {ref.buffer for ref, kind in zip(arguments, kinds) if kind == "Output"}
        hints["movable"] = axis is self.alone or (
            hints.get("movable", False) and axis is not self.batch
        )
        self.calls.append(Call(kernel, axis, units, list(arguments), writes, **hints))

    def take_calls(self) -> list[Call]:
        calls, self.calls = self.calls, []
        return calls

    def call_reference(self, step: Step) -> None:
        last = any(map(self.is_last, step.inputs)) and len(step.output.shape) == 4
        self.call_python(
            lambda *xs: step.op.reference(*xs, **step.settings), step.inputs, step.output, last
        )

    def call_python(
        self, function: Callable[..., Any], inputs: Any, output: Value, last: bool
    ) -> None:
        orders = [self.is_last(value) for value in inputs]
        refs = [self.get(value, order) for value, order in zip(inputs, orders)]

        @np.errstate(all="ignore")
        def run(target: np.ndarray, *sources: np.ndarray) -> None:
            layouts.view(target, output, last)[...] = function(
                *map(layouts.view, sources, inputs, orders)
            )

        target = self.result(output, last)
        self.calls.append(Call(run, None, 0, [target, *refs], {target.buffer}))

    def place(
        self, source: Ref, target: Ref, count: int, old: tuple[int, int], new: tuple[int, int],
        corner: tuple[int, int] = (0, 0), stride: int = 0, offset: int = 0, samples: int = 0,
    ) -> None:  # fmt: skip
        """Lay `count` matrices of size `old` on ones of size `new`. See `moves.place`."""
        rows = count * new[0]
        axis = self.split(rows, rows * (20 + 3 * vectors(new[1])), samples or count)
        arguments = source.own, *old, *corner, target.own, *new, stride or new[1], offset
        self.call(moves.place, axis, rows, *arguments)

    def transpose(
        self, source: Ref, target: Ref, count: int, rows: int, columns: int,
        source_stride: int = 0, places: Any = None,
    ) -> None:  # fmt: skip
        """Transpose `count` matrices. `places` overrides the target tables of `moves.transpose`."""
        stride, squares = source_stride or columns, count * vectors(rows) * vectors(columns)
        plain = not places and not source_stride
        axis = self.split(squares, 100 * squares, count if plain else 0)
        places = places or (
            grid((columns, rows)),
            grid((vectors(rows), LANES)),
            grid((count, rows * columns)),
        )
        if plain and axis is self.batch:
            source, target = source.own, target.own
        self.call(
            moves.transpose, axis, squares, rows, columns, source, self.table(grid((rows, stride))),
            rows * stride, target, *map(self.table, places), movable=not plain,
        )  # fmt: skip
