"""A graph compiled to kernel calls, ready to run on arrays."""

import functools
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tinynet.core.graph import Graph, Value
from tinynet.core.op import Shape
from tinynet.kernels.layouts import has_two_orders, strides_of
from tinynet.kernels.ops import lower, passes
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.fusion import Term
from tinynet.kernels.runtime import choice, memory
from tinynet.kernels.runtime.report import CallSummary, Stopwatch
from tinynet.kernels.runtime.threads import pool
from tinynet.kernels.schedule.calls import Axis, Call, batch_axis
from tinynet.kernels.schedule.encoding import encode
from tinynet.kernels.schedule.kernel import ALIGNMENT, ARENAS, PREPARED, SAVED, WORKSPACE
from tinynet.kernels.schedule.placement import Placement, aligned
from tinynet.kernels.schedule.stages import Stage, stages_of
from tinynet.kernels.schedule.views import Buffer, View, channels_last, dense_strides

BYTE = np.dtype("uint8")
NOTHING = np.empty(0, BYTE)
type Arrays = tuple[np.ndarray, ...]
type Kept = tuple[np.ndarray, list[np.ndarray]]  # what a forward pass leaves for the backward one


class Recipe(NamedTuple):
    """The arguments of `memory.empty`."""

    shape: Shape
    dtype: np.dtype
    strides: Shape | None


def arena(size: int) -> np.ndarray:
    return memory.empty((size + ALIGNMENT,), BYTE) if size else NOTHING


def _in_numpy(call: Call, placement: Placement) -> Callable[[Arrays], None]:
    function = call.function
    views = [(placement.places[x.buffer], x.buffer.dtype, *x[1:4]) for x in call.arguments.views]

    def run(arrays: Arrays) -> None:
        found = []
        for (source, start, _, _), dtype, offset, shape, strides in views:
            cells = aligned(arrays[source]) if source < ARENAS else arrays[source].ravel("K")
            size = dtype.itemsize
            found.append(
                np.ndarray(shape, dtype, cells, start + size * offset, [size * n for n in strides])
            )
        function(*found)

    return run


def _summaries(number: int, stage: Stage, native: bool) -> list[CallSummary]:
    return [
        (number, c, x.name, x.hints.label, x.hints.flops, chain.axis.tasks, native, x.cells)
        for c, chain in enumerate(stage)
        for x in chain.calls
    ]


class Pass:
    """Stages to run in order: stretches of kernels, and between them any ops that have none.

    It keeps only words and tuples, which Python's garbage collector need not look into.
    """

    def __init__(self, stages: Sequence[Stage], placement: Placement, which: int) -> None:
        self.tables, self.name = placement.tables, ("prepare", "forward", "backward")[which]
        self.workspace = placement.sizes[WORKSPACE, which, False]
        self.scratch = placement.sizes[WORKSPACE, which, True]
        self.tasks = max([sum([x.axis.tasks for x in stage]) for stage in stages], default=1)
        self.calls: list[CallSummary] = []
        # Each has its first call, and either words and their address or a function.
        self.pieces: list[tuple[int, int, array[int] | Callable[[Arrays], None]]] = []
        for native, group in groupby(enumerate(stages), lambda x: bool(x[1][0].calls[0].address)):
            numbered = list(group)
            if native:
                words = encode([stage for _, stage in numbered], placement)
                self.pieces.append((len(self.calls), words.buffer_info()[0], words))
            for number, stage in numbered:
                if not native:
                    function = _in_numpy(stage[0].calls[0], placement)
                    self.pieces.append((len(self.calls), 0, function))
                self.calls += _summaries(number, stage, native)
        self.native = all([address for _, address, _ in self.pieces])

    def run(self, prepared: np.ndarray, saved: np.ndarray, arrays: Sequence[np.ndarray]) -> bool:
        """Returns False if a kernel refused a value. The op's reference will say which."""
        threads = min(choice.threads, self.tasks)
        workspace = arena(self.workspace + threads * self.scratch)
        everything = (self.tables, prepared, saved, workspace, *arrays)
        if choice.watchers:
            return self._run_watched(everything, threads, saved.size)
        for _, address, piece in self.pieces:
            if callable(piece):
                piece(everything)
            elif pool.run(address, everything, threads, 0):
                return False
        return True

    def _run_watched(self, arrays: Arrays, threads: int, saved: int) -> bool:
        sizes = {
            "tables": self.tables.size,
            "saved": saved,
            "workspace": self.workspace,
            "per thread": self.scratch,
        }
        watch = Stopwatch(self, self.name, self.calls, sizes)
        for watcher in choice.watchers:
            watcher.saw(watch)
        for first, address, piece in self.pieces:
            with watch.timing(first, bool(address)) as clock:
                if callable(piece):
                    piece(arrays)
                elif pool.run(address, arrays, threads, clock):
                    return False
        return True


def external(slot: int, value: Value | np.ndarray, last: bool = False) -> View:
    """One of the caller's arrays, in C order or channels-last."""
    order = channels_last(len(value.shape)) if last and has_two_orders(value.shape) else None
    return View(
        Buffer(value.size, value.dtype, slot), 0, value.shape, dense_strides(value.shape, order)
    )


def _batch_of(graph: Graph) -> Axis | None:
    """The samples of the largest result, if they divide well among threads."""
    results = [step.output for step in graph.steps if len(step.output.shape) > 1]
    if not results:
        return None
    images = [step.output for step in graph.steps if "window" in step.settings]
    firsts = {x.shape[0] for x in graph.inputs if x.shape}
    count = max(
        [x for x in images or results if x.shape[0] in firsts] or results, key=lambda x: x.size
    ).shape[0]
    return batch_axis(count, 3 * sum([x.size for x in results if x.shape[0] % count == 0]))


class Program:
    """The passes over one graph, for inputs of fixed shapes.

    `prepare` does the work that depends only on the `steady` inputs, so that a caller can keep its
    result while they stay unchanged. `forward` and `backward` return fresh arrays.
    """

    def __init__(
        self,
        forward: Graph,
        backward: Graph | None,
        last: Sequence[bool],
        steady: Iterable[int] = (),
    ) -> None:
        """`last` says which inputs will come channels-last. The others must be in C order."""
        predicting = bool(steady) and not backward
        forward, backward = passes.rewritten(forward, backward, predicting)
        builder = Builder(_batch_of(forward), predicting)
        builder.constants = forward.constants | (backward.constants if backward else {})
        inputs = [
            external(i, *pair) for i, pair in enumerate(zip(forward.inputs, last, strict=True))
        ]
        builder.terms.update(zip(forward.inputs, map(Term.of, inputs)))
        later = set(forward.updates.values())
        if backward:
            later.update([x for step in backward.steps for x in step.inputs], backward.outputs)
        self.outputs = _lower(builder, forward, len(inputs), later)
        constant = {inputs[i].buffer for i in steady}
        prepare, calls = _split_off_steady(builder.take_calls(), constant)
        for index, value in forward.updates.items():  # last of all, so never after a refusal
            builder.store(Term.of(builder.view(builder[value])), inputs[index])
        stages = [stages_of(prepare), stages_of(calls) + stages_of(builder.take_calls()), []]

        self.heads: list[bool] = []
        if backward:
            self.heads = [self.outputs[i].strides is not None for i in backward.heads_of]
            slots = len(inputs) + len(self.outputs)
            for i, (value, flag) in enumerate(zip(backward.inputs, self.heads), slots):
                builder[value] = Term.of(external(i, value, flag))
            gradients = _lower(builder, backward, slots + len(self.heads), set())
            self.new_gradients = [memory.maker(*recipe) for recipe in gradients]
            stages[2] = stages_of(builder.take_calls())
        placement = Placement(stages)
        self.passes = [Pass(part, placement, which) for which, part in enumerate(stages)]
        self.prepares = bool(prepare)
        self.new_outputs = [memory.maker(*recipe) for recipe in self.outputs]
        self.prepared_size, self.saved_size = (
            placement.sizes[x, 0, False] for x in (PREPARED, SAVED)
        )

    def prepare(self, arrays: Sequence[np.ndarray]) -> np.ndarray | None:
        prepared = arena(self.prepared_size)
        return prepared if self.passes[0].run(prepared, NOTHING, arrays) else None

    def forward(
        self,
        arrays: list[np.ndarray],
        prepared: np.ndarray | None = NOTHING,
        outputs: list[np.ndarray] | None = None,
    ) -> tuple[list[np.ndarray] | None, Kept]:
        """The outputs, or None if a value was refused; and what `backward` needs."""
        outputs = outputs or [new() for new in self.new_outputs]
        saved, arrays = arena(self.saved_size), arrays + outputs
        done = prepared is not None and self.passes[1].run(prepared, saved, arrays)
        return outputs if done else None, (saved, arrays)

    def backward(self, kept: Kept, heads: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        """`heads` must be in the orders that `self.heads` gives."""
        saved, arrays = kept
        gradients = [new() for new in self.new_gradients]
        return (
            gradients if self.passes[2].run(NOTHING, saved, [*arrays, *heads, *gradients]) else None
        )


def _lower(builder: Builder, graph: Graph, first_slot: int, later: set[Value]) -> list[Recipe]:
    """Have each output computed straight into the caller's array. Returns how to allocate those."""
    recipes: dict[int, Recipe] = {}

    def room(i: int, order: Sequence[int] | None) -> View:
        y = graph.outputs[i]
        last = order is not None and len(order) > 2 and order[-1] == 1
        recipes[i] = Recipe(y.shape, y.dtype, strides_of(y, last))
        return external(first_slot + i, y, last)

    builder.rooms = {y: functools.partial(room, i) for i, y in enumerate(graph.outputs)}
    lower(builder, graph, later)
    for i, y in enumerate(graph.outputs):
        if i not in recipes:  # an input, or a value that is asked for twice
            builder.rooms[y] = functools.partial(room, i)
            builder.deliver(y)
    return [recipes[i] for i in range(len(recipes))]


def _split_off_steady(calls: list[Call], steady: set[Buffer]) -> tuple[list[Call], list[Call]]:
    if not steady:
        return [], calls
    changing: set[Buffer] = set()
    count = -1
    while count < len(changing):  # again, since a buffer may have another writer later on
        count = len(changing)
        for call in calls:
            buffers = [view.buffer for view in call.arguments.views]
            if any([x in changing or (x.slot is not None and x not in steady) for x in buffers]):
                changing.update(call.arguments.writes)
    late = [
        not call.arguments.writes or not changing.isdisjoint(call.arguments.writes)
        for call in calls
    ]
    return [x for x, flag in zip(calls, late) if not flag], [
        x for x, flag in zip(calls, late) if flag
    ]
