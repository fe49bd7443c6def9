"""Keep a plan for each kind of input that a block has met, and put a plan's run on the tape."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tinynet import kernels
from tinynet.core import ops
from tinynet.core.errors import NeedsValuesError
from tinynet.core.graph import Value
from tinynet.core.op import Spec
from tinynet.core.tape import Mode, Node, state
from tinynet.plans.rewrite import pool_before_activation
from tinynet.plans.tracing import assign, gradients, replay, tensors_in, trace, with_backward
from tinynet.tensor import Tensor
from tinynet.tensor.apply import revive

PLANS_KEPT = 16
PLANS_KEPT_READY = 3  # these also keep their rearranged copies of the weights
_epoch = 0


def invalidate_plans() -> None:
    """Call when a tensor that some plan may have captured changes its dtype."""
    global _epoch
    _epoch += 1


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Planning makes many objects and little garbage, which Python would scan again and again."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def _refill(nested: Any, tensors: Iterator[Tensor]) -> Any:
    """`nested`, with its tensors replaced in order."""
    if isinstance(nested, dict):
        return {key: _refill(part, tensors) for key, part in nested.items()}
    if isinstance(nested, list | tuple):
        parts = [_refill(part, tensors) for part in nested]
        return getattr(type(nested), "_make", type(nested))(parts)
    return next(tensors) if isinstance(nested, Tensor) else nested


class Planner:
    """Calls a function through plans. One that cannot be traced is simply called."""

    def __init__(self) -> None:
        self.plans: dict[Any, Plan | None] = {}
        self.latest: Plan | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, ()

    def __call__(self, function: Callable[..., Any], args: tuple[Any, ...], owner: Any) -> Any:
        key: list[Any] = [state.recording, state.training, kernels.choice.path, _epoch]
        tensors = []
        for x in args:
            if type(x) is Tensor:
                data = x._data
                key += data.shape, data.dtype, data.strides, x._link is None, x._is_mask
                tensors.append(x)
            elif x is None or type(x) in (int, float, bool, str):
                key += type(x), x
            else:
                return function(*args)
        plan = self.plans.get(tuple(key), self)
        if plan is not self.latest or (plan and not plan.fits()):
            plan = self._switch(tuple(key), function, args, owner.name)
        return plan.run(tensors) if plan else function(*args)

    def _switch(self, key: Any, function: Callable[..., Any], args: Any, name: str) -> Plan | None:
        plans = dict(self.plans)  # a copy, since other threads may be reading
        plan = plans.pop(key, None)
        if key not in self.plans or (plan and not plan.fits()):
            try:
                with _collector_paused():
                    plan = Plan(function, args, name)
            except NeedsValuesError:
                plan = None
        recent = [*plans.items(), (key, plan)][-PLANS_KEPT:]
        for _, older in recent[:-PLANS_KEPT_READY]:
            if older:
                older.prepared = None
        self.plans, self.latest = dict(recent), plan
        return plan


class Plan:
    """A traced graph, and if it is worth kernels, its compiled forward and backward passes."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], name: str) -> None:
        tensors = tensors_in(args)

        def call(*stand_ins: Tensor) -> Any:
            result = function(*_refill(args, iter(stand_ins)))
            # Copied, or a constant that it returns would be one array shared by all calls.
            made = [y if type(y._data) is Value else ops.copy(y) for y in tensors_in(result)]
            return _refill(result, iter(made))

        found = trace(call, tensors)
        results = tensors_in(found.result)
        if any(x._is_mask for x in tensors + results):
            raise NeedsValuesError("a plan would forget that a tensor is a mask")
        self.name, self.graph = name, pool_before_activation(found.graph)
        self.template = _refill(found.result, iter([Tensor(0)] * len(results)))
        self.captured, self.updated = list(found.captured), list(found.updates)
        self.draws, self.count = list(found.draws.values()), len(results)
        self.recorded = [i for i, y in enumerate(results) if state.recording and y._link]
        self.frozen = [x._link is None for x in self.captured] if state.recording else None
        self.prepared: tuple[list[int], Any] | None = None
        self.program = None
        if kernels.worthwhile(self.graph.steps):
            self._compile(tensors)

    def _compile(self, tensors: list[Tensor]) -> None:
        for x in self.captured:  # pin their memory, which the program is about to rely on
            x._contiguous()
            x._storage.has_views = True
        self.held = [(x._data, x._storage) for x in self.captured]
        self.arrays, self.storages = [x for x, _ in self.held], [x for _, x in self.held]
        forward, backward = self.graph, None
        if self.recorded:
            needs = [x._link is not None for x in tensors + self.captured]
            forward, backward, self.reached = with_backward(
                forward, needs + [False] * len(self.draws)
            )
            self.recorded = backward.heads_of
        position = {x: len(tensors) + i for i, x in enumerate(self.captured)}
        updates = dict(zip([position[x] for x in self.updated], forward.outputs[self.count :]))
        forward = replace(forward, outputs=forward.outputs[: self.count], updates=updates)
        self.specs = [Spec(value.shape, value.dtype) for value in forward.outputs]
        self.orders = [kernels.is_channels_last(x._data) for x in tensors]
        last = self.orders + [False] * (len(forward.inputs) - len(tensors))
        steady = () if state.training or backward or updates else list(position.values())
        program = kernels.compile_graph(forward, backward, last, steady)
        if program and not updates.keys() & set(program.inputs_read):
            self.program = program
            self.watched = [x._storage for x in self.captured if position[x] not in updates]

    def fits(self) -> bool:
        """Whether the same captured tensors want gradients as when the plan was made."""
        return self.frozen is None or self.frozen == [x._link is None for x in self.captured]

    def run(self, arguments: list[Tensor]) -> Any:
        drawn = [Tensor.wrap(draw()) for draw in self.draws] if self.draws else []
        outputs = self._run_program(arguments, drawn) if self.program else None
        if outputs is None:
            outputs = replay(self.graph, arguments + self.captured + drawn)
            for target, value in zip(self.updated, outputs[self.count :]):
                assign(target, value)
        if type(self.template) is Tensor:
            return outputs[0]
        return _refill(self.template, iter(outputs))

    def _run_program(self, arguments: list[Tensor], drawn: list[Tensor]) -> list[Tensor] | None:
        """None means that the kernels met something that only the references handle."""
        program: Any = self.program
        arrays = [
            x._data if last else kernels.c_ordered(x._data)
            for x, last in zip(arguments, self.orders)
        ]
        arrays += self.arrays
        for x in drawn:
            arrays.append(x._data)
        if program.prepares:
            versions, kept = [storage.version for storage in self.storages], self.prepared
            if kept is None or kept[0] != versions:
                self.prepared = kept = versions, program.prepare(arrays)
            results, memory = program.forward(arrays, kept[1])
        else:
            results, memory = program.forward(arrays)
        if results is None:
            return None
        for x in self.updated:
            x._storage.version += 1
        outputs = list(map(Tensor.wrap, results))
        if self.recorded:
            node = PlanNode(self, arguments, drawn, outputs, memory)
            for i in self.recorded:
                outputs[i]._link = (node, i)
        return outputs


class PlanNode(Node):
    """A whole plan as one entry on the tape."""

    __slots__ = ("name", "owns_gradients")

    def __init__(
        self,
        plan: Plan,
        arguments: list[Tensor],
        drawn: list[Tensor],
        outputs: list[Tensor],
        memory: Any,
    ) -> None:
        program: Any = plan.program
        watched = [x._storage for x in arguments] + plan.watched
        watched += [outputs[i]._storage for i in program.outputs_read]
        saved = plan, memory, [(x._data, x._storage) for x in arguments + drawn]
        super().__init__(arguments + plan.captured + drawn, plan.specs, saved, watched)
        self.name, self.owns_gradients = plan.name, True

    def backward(self, grads: list[Any], wanted: list[bool]) -> Sequence[Any]:
        plan, memory, given = self.saved
        heads = [grads[i] for i in plan.recorded]
        if not state.recording and all(head is not None for head in heads):
            arrays = plan.program.backward(
                memory,
                list(
                    map(
                        kernels.in_order,
                        [head._data for head in heads],
                        plan.program.heads,
                    )
                ),
            )
            if arrays is not None:
                found: list[Any] = [None] * len(wanted)
                for i, array in zip(plan.reached, arrays):
                    found[i] = Tensor.wrap(array)
                return found
        # Op by op, from fresh copies of the inputs so that each has its own place in the graph.
        self.owns_gradients, count = False, len(plan.orders)
        inputs = given[:count] + plan.held + given[count:]
        with Mode(recording=True):
            tensors = [ops.copy(x) for x in revive(Tensor.wrap, inputs, self.parents)]
        return gradients(replay(plan.graph, tensors), grads, tensors)
