"""One graph of noted ops: compiled if that is worth it, and otherwise interpreted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinynet import kernels
from tinynet.core import ops
from tinynet.core.graph import Graph, Step, Value, needed_steps, view_bases
from tinynet.core.storage import touch
from tinynet.core.tape import Mode
from tinynet.plans.interpreter import Interpreter
from tinynet.plans.rewrite import pool_before_activation
from tinynet.plans.routes import Routes
from tinynet.plans.taped import PlanNode
from tinynet.plans.tracing import Trace, backward_graph, replay, stand_in
from tinynet.tensor import Tensor
from tinynet.tensor.apply import view

PREPARED_KEPT = 3  # how many plans keep a packed copy of the same weights


class Input(NamedTuple):
    value: Value
    requires_grad: bool
    is_steady: bool
    is_channels_last: bool


@dataclass
class WrongValue(Exception):
    """A step raised `error`."""

    step: Step
    error: Exception


class Plan:
    """Computes the `wanted` values. It holds no tensors, so nothing in it can be stale.

    The outputs are those, then any others that they are views of, then the results of unread
    steps that may raise.
    """

    used: int  # when it last ran

    def __init__(self, inputs: list[Input], steps: list[Step], wanted: list[Value]) -> None:
        self.inputs = [x.value for x in inputs]
        self.views, bases = _shared_views(steps, wanted)
        effects = [step.output for step in steps if step.op.updates]
        read = {step.output for step in needed_steps(steps, [*wanted, *effects])}
        checks = [step.output for step in steps if _can_fail(step) and step.output not in read]
        self.outputs = list(dict.fromkeys([*wanted, *bases, *checks]))
        self.steps = needed_steps(steps, [*self.outputs, *effects])
        place = {value: i for i, value in enumerate(self.inputs)}
        self.updated = [place[step.inputs[i]] for step in self.steps for i in step.op.updates]
        self.program: Any = None
        self.routes: Routes | None = None
        self.steady: list[int] = []
        if kernels.choice.path != "reference":  # which takes each op through the doorway
            self._compile(inputs, len(wanted))

    def _compile(self, inputs: list[Input], wanted: int) -> None:
        given = [stand_in(x.value, x.requires_grad) for x in inputs]
        tensors, found = dict(zip(self.inputs, given)), Trace()
        steps = pool_before_activation(Graph(self.inputs, self.steps, self.outputs)).steps
        with Mode(trace=found):
            moved = replay(steps, tensors, self.outputs)
        outputs = [found.value(tensors[value]) for value in self.outputs]
        updates = {i: found.value(x) for i, x in zip(self.updated, moved, strict=True)}
        constants = {value: x._data for x, value in found.captured.items()}
        forward = Graph([x._data for x in given], found.steps, outputs, constants, updates)
        heads = [i for i in range(wanted) if tensors[self.outputs[i]]._link]
        backward = None
        if heads:
            linked = [x._data for x in given if x._link]
            backward, reached = backward_graph(found.taped, [outputs[i] for i in heads], linked)
            constants |= backward.constants
            backward.constants, backward.heads_of = constants, heads
            self.routes = Routes(forward, found.taped, heads, reached)
        elif not updates:
            self.steady = [i for i, x in enumerate(inputs) if x.is_steady]
        if kernels.worthwhile(forward.steps):
            last = [x.is_channels_last for x in inputs]
            self.program = kernels.compile_graph(forward, backward, last, self.steady)
        self.program = self.program or Interpreter(forward, backward)

    def run(
        self,
        inputs: list[Tensor],
        arrays: list[np.ndarray],
        wanted: list[Tensor],
        block: Sequence[Any],
    ) -> None:
        """Fill in the `wanted` tensors. `arrays` are the inputs' values, in the planned orders."""
        outputs = self._run_program(inputs, arrays, block) if self.program else None
        if outputs is None:
            outputs = self._run_steps(inputs, arrays, wanted)
        for y, output in zip(wanted, outputs):
            _fill(y, output)
        if self.views:
            tensors = dict(zip(self.inputs, inputs))
            tensors.update(zip(self.outputs, [*wanted, *outputs[len(wanted) :]]))
            for step in self.views:
                shared = view(step.op, [tensors[step.inputs[0]]], step.settings)
                y = tensors.setdefault(step.output, shared)
                shared._link = y._link
                _fill(y, shared)

    def _run_program(
        self, inputs: list[Tensor], arrays: list[np.ndarray], block: Sequence[Any]
    ) -> list[Tensor] | None:
        """None means that a value was wrong."""
        program = self.program
        node = self.routes and PlanNode(self, self.routes, inputs, arrays, block)
        if program.prepares:  # only a plan that updates nothing does
            results, memory = program.forward(arrays, self._prepared(inputs, arrays))
        elif not self.updated:
            results, memory = program.forward(arrays)
        else:
            updated = [inputs[i]._storage for i in self.updated]
            try:
                touch(updated)
                results, memory = program.forward(arrays)
            finally:
                touch(updated)
        if results is None:
            return None
        outputs = list(map(Tensor.wrap, results))
        if node:
            node.finish(outputs, results, memory)
        return outputs

    def _prepared(self, inputs: list[Tensor], arrays: list[np.ndarray]) -> Any:
        """The work that depends on the weights alone, kept until one of them is written."""
        versions = [inputs[i]._storage.version for i in self.steady]
        holder = inputs[self.steady[0]]._storage
        kept = holder.prepared or {}
        found = kept.get(self)
        if found is None or found[0] != versions:
            found = versions, self.program.prepare(arrays)
            others = [item for item in kept.items() if item[0] is not self]
            holder.prepared = dict([*others, (self, found)][-PREPARED_KEPT:])
        return found[1]

    def _run_steps(
        self, inputs: list[Tensor], arrays: list[np.ndarray], wanted: list[Tensor]
    ) -> list[Tensor]:
        """Op by op, on the ordinary tape. If a step raises, no update is made."""
        tensors = {}
        for value, x, array in zip(self.inputs, inputs, arrays):
            tensors[value] = twin = Tensor.wrap(array, x._storage)
            twin._link = x._link
        try:
            with Mode(trace=None):
                updates = replay(self.steps, tensors, self.outputs)
        except (ValueError, IndexError) as error:
            for y in wanted:
                if y._data in tensors:
                    _fill(y, tensors[y._data])
            raise WrongValue(self._failed_step(tensors), error) from None
        updated = [inputs[i]._storage for i in self.updated]
        touch(updated)
        for i, update in zip(self.updated, updates):
            inputs[i]._data[...] = update._data
        touch(updated)
        return [tensors[value] for value in self.outputs]

    def _failed_step(self, tensors: dict[Value, Tensor]) -> Step:
        done = [i for i, step in enumerate(self.steps) if step.output in tensors]
        return self.steps[done[-1] + 1 if done else 0]


def _fill(target: Tensor, source: Tensor) -> None:
    """The storage goes last, since it tells other threads that the rest is there."""
    target._data, target._link, target._is_view = source._data, source._link, source._is_view
    target._storage = source._storage


def _can_fail(step: Step) -> bool:
    return step.op.can_fail or (step.op is ops.index and len(step.inputs) > 1)


def _shared_views(steps: list[Step], wanted: list[Value]) -> tuple[list[Step], list[Value]]:
    """The steps to take again so that wanted views share memory, and the results they start from.

    A mere reshape of a result that nothing else holds can do with memory of its own.
    """
    views = [step for step in steps if step.is_view]
    bases = view_bases(views)
    made, held = {step.output for step in steps}, [bases.get(value, value) for value in wanted]
    shared = [
        value
        for value, base in zip(wanted, held)
        if value is not base
        and (
            base not in made
            or held.count(base) > 1
            or any(step.op is ops.index for step in needed_steps(views, [value]))
        )
    ]
    return needed_steps(views, shared), [bases[value] for value in shared if bases[value] in made]
