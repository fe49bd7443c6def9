"""A compiled plan as one entry on the tape, which behaves as its ops would have, one by one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinynet import kernels
from tinynet.core.graph import Graph, Step, Value, needed_steps, view_bases
from tinynet.core.op import Array, Spec
from tinynet.core.tape import Link, Node, state, walk
from tinynet.plans.tracing import backward_graph, replay
from tinynet.tensor import Tensor

if TYPE_CHECKING:
    from tinynet.plans.plan import Plan

ROUTES_KEPT = 8


class Route(NamedTuple):
    """The part of a graph that one backward pass goes through."""

    results: frozenset[Value]  # of the steps on the way
    keeps: frozenset[int]  # the positions, among inputs and then outputs, that their rules read
    reached: list[int | None]  # for each of the backward graph's outputs, its input's position
    covers_all: bool  # whether every head lies on the way


class Gradients:
    """What all runs of a plan share: its backward graph, and the routes through that."""

    def __init__(
        self, forward: Graph, taped: list[Step], heads: list[int], linked: list[Value]
    ) -> None:
        self.forward, self.taped, self.heads = forward, taped, heads
        graph, self.reached = backward_graph(taped, [forward.outputs[i] for i in heads], linked)
        forward.constants |= graph.constants
        self.graph = replace(graph, constants=forward.constants, heads_of=heads)
        read = {value for step in taped for value in step.inputs}
        self.inner = [i for i in heads if forward.outputs[i] in read]
        self.bases = view_bases(forward.steps)
        steps = needed_steps(forward.steps, forward.outputs)
        used = {value for step in steps for value in step.inputs}
        self.watched = [i for i, value in enumerate(forward.inputs) if value in used]
        # The tape would let some inputs be overwritten, from which a plan may compute again. With
        # several heads that is any, since one head's route may go round what the others keep.
        kept = () if heads[1:] else self._kept_by(taped)
        self.borrowed = [i for i in self.watched if i not in kept]
        self.routes: dict[tuple[bool, ...], Route] = {}

    def _kept_by(self, steps: list[Step]) -> frozenset[int]:
        kept = [x for step in steps for x in step.inputs[step.op.first_read(len(step.inputs)) :]]
        kept += [step.output for step in steps if "output" in step.op.reads]
        bases = {self.bases.get(value, value) for value in kept}
        ends = [*self.forward.inputs, *self.forward.outputs]
        return frozenset([i for i, x in enumerate(ends) if self.bases.get(x, x) in bases])

    def route(self, given: list[bool], wanted: list[bool]) -> Route:
        """From the heads that are `given` a gradient to the `wanted` inputs and inner outputs."""
        key = (*given, *wanted)
        if found := self.routes.get(key):
            return found
        inputs, outputs = self.forward.inputs, self.forward.outputs
        sources = [*inputs, *[outputs[i] for i in self.inner]]
        useful, steps = set(compress(sources, wanted)), []
        starts = [outputs[i] for i in compress(self.heads, given)]
        for step in needed_steps(self.taped, starts):
            if not useful.isdisjoint(step.inputs):
                useful.add(step.output)
                steps.append(step)
        results = frozenset([step.output for step in steps])
        read, place = (
            {x for step in steps for x in step.inputs},
            {x: i for i, x in enumerate(inputs)},
        )
        reached = [place[x] if x in read else None for x in self.reached]
        covers_all = results.issuperset([outputs[i] for i in self.heads])
        found = Route(results, self._kept_by(steps), reached, covers_all)
        self.routes = dict([*self.routes.items(), (key, found)][-ROUTES_KEPT:])
        return found


class PlanNode(Node):
    """One run of a plan. Kernels do the usual backward pass, and ops any other, one by one."""

    __slots__ = ("block", "freed", "inner", "kept", "owns_gradients", "plan", "taken")

    def __init__(
        self, plan: Plan, inputs: list[Tensor], arrays: list[np.ndarray], block: Sequence[Any]
    ) -> None:
        """Make it before the run, which may update some of the inputs."""
        self.plan, self.block, gradients = plan, block, plan.gradients
        storages = [x._storage for x in inputs]
        loans = {i: storages[i].lend(arrays[i]) for i in gradients.borrowed}
        watched = [storages[i] for i in gradients.watched]
        super().__init__(inputs, gradients.forward.outputs, (arrays, storages, loans), watched)
        self.inner, self.freed = gradients.inner, frozenset()

    def finish(self, outputs: list[Tensor], memory: object) -> None:
        self.kept = [y._data for y in outputs], memory
        for y in outputs:
            self.watched.append(y._storage)
            self.versions.append(y._storage.version)
        for i in self.plan.gradients.heads:
            outputs[i]._link = (self, i)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.block[0].name if self.block else "a plan"

    def check(self) -> None:
        """The rest depends on the route."""
        if self.saved is None:
            self.refuse_freed()

    def backward(self, grads: list[Tensor | None], wanted: list[bool]) -> Sequence[Tensor | None]:
        gradients, count = self.plan.gradients, len(self.parents)
        heads = [grads[i] for i in gradients.heads]
        self.taken = route = gradients.route([head is not None for head in heads], wanted)
        if self.freed and not self.freed.isdisjoint(route.results):
            self.refuse_freed()
        versions = [storage.version for storage in self.watched]
        if versions != self.versions:
            self._check_changes(versions, route)
        elif self.kept and not state.recording and True not in wanted[count:]:
            found = self._by_kernels(heads, route)
            if found is not None:
                return found
        return self._op_by_op(grads, wanted)

    def _check_changes(self, versions: list[int], route: Route) -> None:
        count, loans = len(self.parents), self.saved[2]
        positions = [*self.plan.gradients.watched, *range(count, count + len(self.outputs))]
        for i, now, then in zip(positions, versions, self.versions):
            if now != then and (i in route.keeps or (i < count and i not in loans)):
                self.refuse_changed()

    def _by_kernels(self, heads: list[Tensor | None], route: Route) -> list[Tensor | None] | None:
        program, (outputs, memory) = self.plan.program, self.kept
        given = [
            np.zeros_like(outputs[i]) if head is None else kernels.in_order(head._data, last)
            for i, head, last in zip(self.plan.gradients.heads, heads, program.heads)
        ]
        arrays = program.backward(memory, given)
        # The zeros for a head that is off the route may have met an infinity, as in sqrt(0).
        if arrays is None or (not route.covers_all and any(np.isnan(x).any() for x in arrays)):
            return None
        found: list[Tensor | None] = [None] * len(self.parents)
        for i, array in zip(route.reached, arrays):
            if i is not None:
                found[i] = Tensor.wrap(array)
        self.owns_gradients = True
        return found

    def _op_by_op(self, grads: list[Tensor | None], wanted: list[bool]) -> list[Tensor | None]:
        """Run the steps again on a tape of their own, walk that, and join it to the real one."""
        plan, (arrays, storages, loans) = self.plan, self.saved
        tensors: dict[Value, Tensor] = {}
        for i, (value, array, parent) in enumerate(zip(plan.inputs, arrays, self.parents)):
            tensors[value] = Tensor.wrap(loans[i][id(array)] if i in loans else array, storages[i])
            tensors[value]._link = parent and (Passage(tensors[value]), 0)
        passages = [tensors[value]._link for value in plan.inputs]
        starts = {plan.outputs[i]: grad for i, grad in enumerate(grads) if grad is not None}
        inner = {plan.outputs[i]: i for i in self.inner}
        heads, entries = {}, {}
        for step in needed_steps(plan.steps, starts):
            replay([step], tensors, step.inputs)
            y = tensors[step.output]
            heads[step.output] = y._link
            if step.output in inner:  # a passage tells what comes from inside from what is given
                tensors[step.output] = y = Tensor.wrap(y._data, y._storage)
                y._link = entries[step.output] = (Passage(y, heads[step.output]), 0)
        del tensors
        passages += [entries.get(value) for value in inner]
        targets = set(compress(passages, wanted))
        links = [heads[value] for value in starts]
        found, _ = walk(links, list(starts.values()), targets.__contains__, state.recording)
        sources = [*self.parents, *[(self, i) for i in self.inner]]
        for passage, source in zip(passages, sources):
            if passage:
                passage[0].parents = [source]
        self.owns_gradients = False
        return [found.get(passage) for passage in passages]

    def release(self) -> None:
        """A head that shares no step with the routes taken so far can still have its turn."""
        self.freed = self.freed | self.taken.results if self.freed else self.taken.results
        self.kept = None
        if self.freed.issuperset([self.outputs[i] for i in self.plan.gradients.heads]):
            super().release()


class Passage(Node):
    """Hands a gradient on as it is."""

    __slots__ = ()
    name = "passage"

    def __init__(self, x: Tensor, parent: Link | None = None) -> None:
        super().__init__((), (Spec(x.shape, x._data.dtype),), (), ())
        self.parents = [parent]

    def backward(self, grads: list[Array | None], wanted: list[bool]) -> Sequence[Array | None]:
        return grads
