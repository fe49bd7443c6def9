"""A graph compiled to kernel calls, ready to run on arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from tinynet.core.graph import Graph
from tinynet.core.op import INT32
from tinynet.kernels import choice, memory
from tinynet.kernels.calls import Buffer, Call, Ref
from tinynet.kernels.layouts import strides_of
from tinynet.kernels.lower import Builder, lower
from tinynet.kernels.lower.builder import FLAG
from tinynet.kernels.lower.recompute import with_recomputation
from tinynet.kernels.native import moves, runner
from tinynet.kernels.placement import LINE, Placement, aligned
from tinynet.kernels.schedule import encode
from tinynet.kernels.stages import Stage, stages_of
from tinynet.kernels.threads import pool

NOTHING = np.empty(0, INT32)


def arena(size: int) -> np.ndarray:
    return memory.empty((size + LINE,), INT32) if size else NOTHING


class Pass:
    """Stages to run in order: stretches of kernels, and between them any ops that have none."""

    def __init__(self, stages: Sequence[Stage], placement: Placement, which: int) -> None:
        self.placement, self.which = placement, which
        self.workspace = placement.sizes[runner.WORKSPACE, which]
        self.scratch = placement.sizes[runner.SCRATCH, which]
        self.tasks = max([stage.axis.tasks for stage in stages if stage.axis], default=1)
        self.names = {call.kernel.name for stage in stages if stage.axis for call in stage.calls}
        self.pieces: list[tuple[int, Any]] = []
        for native, group in groupby(stages, lambda stage: stage.axis is not None):
            if native:
                words = encode(list(group), placement, which)
                self.pieces.append((words.ctypes.data, words))
            else:
                self.pieces += [(0, stage.calls[0]) for stage in group]
        self.native = all(address for address, _ in self.pieces)

    def run(self, prepared: np.ndarray, saved: np.ndarray, arrays: Sequence[np.ndarray]) -> bool:
        """Returns False if a kernel met something that only the references handle."""
        threads = min(choice.threads, self.tasks)
        workspace = arena(self.workspace + threads * self.scratch)
        everything = (self.placement.tables, prepared, saved, workspace, *arrays)
        for watcher in choice.watchers:
            watcher.update(self.names)
        for address, piece in self.pieces:
            if not address:
                piece.kernel(*[self._bytes(ref, everything) for ref in piece.refs])
            elif pool.run(address, everything, threads):
                return False
        return True

    def _bytes(self, ref: Ref, arrays: Sequence[np.ndarray]) -> np.ndarray:
        source, offset, _ = self.placement.places[ref.buffer]
        cells = aligned(arrays[source]) if source < runner.ARENAS else arrays[source].ravel("K")
        return cells.view(np.uint8)[4 * (offset + ref.offset) :]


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
        backward = backward and with_recomputation(forward, backward)
        builder = Builder(forward, backward, predicting=bool(steady))
        inputs = [
            builder.add_input(value, flag) for value, flag in zip(forward.inputs, last, strict=True)
        ]
        self.outputs, results = self._lower(builder, forward)
        for value in forward.updates.values():
            builder.get(value)
        constant = {inputs[i] for i in steady}
        prepare, calls = _split_off_steady(builder.take_calls(), constant, results)

        for index, value in forward.updates.items():  # last of all, and only if no flag went up
            new, old = builder.get(value), builder.get(forward.inputs[index])
            builder.call(moves.commit, builder.alone, new.size, new, old, FLAG)
        commits = builder.take_calls()

        self.heads: list[bool] = []
        later: list[Call] = []
        if backward:
            self.heads = [self.outputs[i][2] is not None for i in backward.heads_of]
            for value, flag in zip(backward.inputs, self.heads):
                builder.add_input(value, flag)
            self.gradients, _ = self._lower(builder, backward)
            later = builder.take_calls()
        read = {ref.buffer for call in later for ref in call.refs}
        self.inputs_read = [i for i, buffer in enumerate(inputs) if buffer in read]
        self.outputs_read = [i for i, buffer in enumerate(results) if buffer in read]

        stages = [stages_of(part) for part in (prepare, calls, _without_unread(later))]
        stages[1] += stages_of(commits)
        self.placement = Placement(stages)
        self.passes = [Pass(part, self.placement, which) for which, part in enumerate(stages)]
        self.prepares, self.saved_size = bool(prepare), self.placement.sizes[runner.SAVED,]

    @staticmethod
    def _lower(builder: Builder, graph: Graph) -> tuple[list[Any], list[Buffer]]:
        """Returns how to allocate each output, and its buffer."""
        lower(builder, graph)
        placed = [builder.add_output(value) for value in graph.outputs]
        recipes = [
            (value.shape, value.dtype, strides_of(value, last))
            for value, (_, last) in zip(graph.outputs, placed)
        ]
        return recipes, [buffer for buffer, _ in placed]

    def prepare(self, arrays: Sequence[np.ndarray]) -> np.ndarray | None:
        prepared = arena(self.placement.sizes[runner.PREPARED,])
        return prepared if self.passes[0].run(prepared, NOTHING, arrays) else None

    def forward(
        self, arrays: list[np.ndarray], prepared: Any = NOTHING, outputs: Any = None
    ) -> tuple[Any, Any]:
        """The outputs, or None if the references must take over; and what `backward` needs."""
        outputs = outputs or [memory.empty(*recipe) for recipe in self.outputs]
        saved, arrays = arena(self.saved_size), arrays + outputs
        done = prepared is not None and self.passes[1].run(prepared, saved, arrays)
        return outputs if done else None, (saved, arrays)

    def backward(self, kept: Any, heads: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        """`heads` must be in the orders that `self.heads` gives."""
        saved, arrays = kept
        gradients = [memory.empty(*recipe) for recipe in self.gradients]
        arrays = [*arrays, *heads, *gradients]
        return gradients if self.passes[2].run(NOTHING, saved, arrays) else None


def build(*arguments: Any) -> Program | None:
    """A Program, or None if it would need a buffer that the kernels cannot address."""
    try:
        return Program(*arguments)
    except OverflowError:
        return None


def _without_unread(calls: list[Call]) -> list[Call]:
    """Drop calls whose readers all found a way to do without them."""
    read: set[Buffer] = set()
    kept = []
    for call in reversed(calls):
        if any(buffer in read or buffer.slot is not None for buffer in call.writes):
            read.update(ref.buffer for ref in call.refs)
            kept.append(call)
    return kept[::-1]


def _split_off_steady(
    calls: list[Call], steady: set[Buffer], outputs: list[Buffer]
) -> tuple[list[Call], list[Call]]:
    if not steady:
        return [], calls
    changing = set(outputs)
    for call in calls:
        if any(
            ref.buffer in changing or (ref.buffer.slot is not None and ref.buffer not in steady)
            for ref in call.refs
        ):
            changing |= call.writes
    early = [call for call in calls if not call.writes & changing]
    return early, [call for call in calls if call.writes & changing]
