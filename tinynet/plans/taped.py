"""A plan's run as one entry on the tape, which behaves as its ops would have, one by one."""

import operator
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from tinynet import kernels
from tinynet.core.graph import Value, needed_steps
from tinynet.core.op import Array, Spec
from tinynet.core.storage import Storage
from tinynet.core.tape import Link, Node, state, walk
from tinynet.plans.routes import Route, Routes
from tinynet.plans.tracing import replay
from tinynet.tensor import Tensor

if TYPE_CHECKING:
    from tinynet.plans.plan import Plan

NOTHING_FREED: frozenset[Value] = frozenset()


class PlanNode(Node):
    """One run of a plan. Its program does the usual backward pass, and ops any other."""

    __slots__ = ("block", "finishes_gradients", "freed", "inner", "kept", "plan", "routes", "taken")
    watched: list[Storage]  # those of the inputs that are used, and then of the outputs

    def __init__(
        self,
        plan: Plan,
        routes: Routes,
        inputs: list[Tensor],
        arrays: list[np.ndarray],
        block: Sequence[Any],
    ) -> None:
        """Make it before the run, which may update some of the inputs."""
        self.plan, self.routes, self.block = plan, routes, block
        watched = [inputs[i]._storage for i in routes.used]
        # The tape would let many inputs be overwritten from which a plan may have to compute again.
        loans = [storage.lend(arrays[i]) for i, storage in zip(routes.used, watched)]
        Node.__init__(self, inputs, routes.outputs, (arrays, loans), watched)
        self.inner, self.freed = routes.inner, NOTHING_FREED

    def finish(self, outputs: list[Tensor], results: list[np.ndarray], memory: object) -> None:
        self.kept: Any = results, memory
        for y in outputs:
            self.watched.append(y._storage)
            self.versions.append(y._storage.version)
        for i in self.routes.heads:
            outputs[i]._link = (self, i)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.block[0].name if self.block else "a plan"

    def check(self) -> None:
        """The rest depends on the route."""
        if self.saved is None:
            self.refuse_freed()

    def backward(self, grads: list[Tensor | None], wanted: list[bool]) -> Sequence[Tensor | None]:
        heads, count = [grads[i] for i in self.routes.heads], len(self.parents)
        self.taken = route = self.routes.find([head is not None for head in heads], wanted)
        if self.freed and not self.freed.isdisjoint(route.results):
            self.refuse_freed()
        versions = [storage.version for storage in self.watched]
        if versions != self.versions:
            self._check_changes(versions, route)
        elif self.kept and not state.recording and True not in wanted[count:]:
            found = self._by_program(heads, route)
            if found is not None:
                return found
        return self._op_by_op(grads, wanted)

    def _check_changes(self, versions: list[int], route: Route) -> None:
        count = len(self.parents)
        positions = [*self.routes.used, *range(count, count + len(self.outputs))]
        changed = compress(positions, map(operator.ne, versions, self.versions))
        if not route.keeps.isdisjoint(changed):
            self.refuse_changed()

    def _by_program(self, heads: list[Tensor | None], route: Route) -> list[Tensor | None] | None:
        program, (outputs, memory) = self.plan.program, self.kept
        given = [
            np.zeros_like(outputs[i]) if head is None else kernels.in_order(head._data, last)
            for i, head, last in zip(self.routes.heads, heads, program.heads)
        ]
        arrays = program.backward(memory, given)
        # The zeros for a head that is off the route may have met an infinity, as in sqrt(0).
        if arrays is None or (not route.covers_all and any(np.isnan(x).any() for x in arrays)):
            return None
        found: list[Tensor | None] = [None] * len(self.parents)
        storage = Storage()  # one will do, since only their values leave the walk
        for i, array in zip(route.reached, arrays):
            if i is not None:
                found[i] = Tensor.wrap(array, storage)
        self.finishes_gradients = True
        return found

    def _op_by_op(self, grads: list[Tensor | None], wanted: list[bool]) -> list[Tensor | None]:
        """Run the steps again on a tape of their own, walk that, and join it to the real one."""
        plan, (arrays, loans) = self.plan, self.saved
        tensors: dict[Value, Tensor] = dict(zip(plan.inputs, map(Tensor.wrap, arrays)))
        for i, loan, storage in zip(self.routes.used, loans, self.watched):
            tensors[plan.inputs[i]] = Tensor.wrap(loan[id(arrays[i])], storage)
        for value, parent in zip(plan.inputs, self.parents):
            tensors[value]._link = parent and (Passage(tensors[value]), 0)
        passages = [tensors[value]._link for value in plan.inputs]
        starts = {plan.outputs[i]: grad for i, grad in enumerate(grads) if grad is not None}
        inner = {plan.outputs[i]: i for i in self.inner}
        heads: dict[Value, Any] = {}
        entries: dict[Value, Link] = {}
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
        self.finishes_gradients = False
        return [passage and found.get(passage) for passage in passages]

    def release(self) -> None:
        """A head that shares no step with the routes taken so far can still have its turn."""
        self.freed = self.freed | self.taken.results if self.freed else self.taken.results
        self.kept = None
        if self.freed.issuperset([self.outputs[i] for i in self.routes.heads]):
            Node.release(self)


class Passage(Node):
    """Hands a gradient on as it is."""

    __slots__ = ()
    name = "passage"

    def __init__(self, x: Tensor, parent: Link | None = None) -> None:
        super().__init__((), (Spec(x.shape, x._data.dtype),), (), ())
        self.parents = [parent]

    def backward(self, grads: list[Array | None], wanted: list[bool]) -> Sequence[Array | None]:
        return grads
