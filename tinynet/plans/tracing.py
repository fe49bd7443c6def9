"""Turn a function of tensors into a graph, run a graph again, and work out its gradient."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import NeedsValuesError
from tinynet.core.graph import Graph, Step, Value, needed_steps
from tinynet.core.op import Op, Settings, Shaped, Spec
from tinynet.core.tape import NOTED, Mode, state
from tinynet.tensor import Tensor
from tinynet.tensor.apply import expand


class Trace:
    """Notes ops as a Notebook does, in their primitive form, and never runs them.

    The graph's inputs are the arguments, then `captured`, then `draws`. Its outputs are the
    tensors in `result`, then the new values for `updates`. A dry trace is only for looking at:
    parameters that have no values yet get stand-ins, and stay as they were.
    """

    deferred = False
    graph: Graph
    result: Any

    def __init__(self, dry: bool = False) -> None:
        self.dry = dry
        self.steps: list[Step] = []
        self.taped: list[Step] = []  # what the tape would hold
        self.captured: dict[Tensor, Value] = {}  # parameters and constants
        self.draws: dict[Value, Callable[[], np.ndarray]] = {}
        self.updates: dict[Tensor, Value] = {}
        self.scope: tuple[Any, ...] = ()  # the blocks that are being called, outermost first
        self.calls: list[tuple[Any, ...]] = []  # (scope, arguments, result) as each block returns
        self.stand_ins: dict[Any, Tensor] = {}  # by parameter
        self.known: dict[Hashable, Value] = {}  # results that are read, and not computed again

    def value(self, x: Tensor) -> Value:
        if self.updates and x in self.updates:
            return self.updates[x]
        if type(x._data) is Value:
            return x._data
        if x not in self.captured:
            self.captured[x] = Value(x.shape, x._values().dtype)
        return self.captured[x]

    def note(self, op: Op, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        recorded = state.recording and any([x._link for x in inputs])
        values = tuple(map(self.value, inputs))
        if self.known and (value := self.known.get(_call(op, values, settings))):
            return Tensor.wrap(value)
        if op.runs_expanded(recorded):
            start = len(self.steps)
            output = expand(op, inputs, settings, self._assign)
            step = Step(
                op, values, settings, output._data, recorded, self.scope, self.steps[start:]
            )
        else:
            if op is ops.index and any(value.dtype == bool for value in values[1:]):
                raise NeedsValuesError("a traced block picked cells by a mask")
            output = Tensor.wrap(Value(*op.spec(*values, **settings)))
            step = Step(op, values, settings, output._data, recorded, self.scope)
            self.steps.append(step)
        if recorded and op.rules and step.output.dtype.kind == "f":
            output._link = NOTED
            self.taped.append(step)
        return output

    def _assign(self, target: Tensor, value: Tensor) -> None:
        self.updates[target] = self.value(value)

    def draw(self, sample: Callable[[], np.ndarray], spec: Spec) -> Value:
        value = Value(*spec)
        self.draws[value] = sample
        return value


def _call(op: Op, inputs: tuple[Value, ...], settings: Settings) -> Hashable:
    return op, inputs, *settings.items()


def is_tracing() -> bool:
    """Whether this thread is running code for its graph alone, with no values."""
    return state.trace is not None and not state.trace.deferred


def stand_in(spec: Shaped | Tensor, requires_grad: bool = False) -> Tensor:
    """A tensor with the shape and dtype of `spec`, and no values."""
    tensor = Tensor.wrap(Value(tuple(spec.shape), np.dtype(spec.dtype)))
    tensor._link = NOTED if requires_grad else None
    return tensor


def tensors_in(nested: object) -> list[Tensor]:
    """The tensors in lists, tuples and dicts, in order."""
    if isinstance(nested, list | tuple | dict):
        parts = nested.values() if isinstance(nested, dict) else nested
        return [x for part in parts for x in tensors_in(part)]
    return [nested] if isinstance(nested, Tensor) else []


def trace(function: Callable[..., Any], inputs: Sequence[Tensor], dry: bool = False) -> Trace:
    """Call `function` on stand-ins for `inputs`. It raises NeedsValuesError if it needs more."""
    arguments = [stand_in(x, x.requires_grad) for x in inputs]
    for argument, x in zip(arguments, inputs):
        argument.__class__, argument._is_mask = type(x), x._is_mask
    found = Trace(dry)
    with Mode(trace=found):
        found.result = function(*arguments)
    outputs = [*map(found.value, tensors_in(found.result)), *found.updates.values()]
    values = [*[x._data for x in arguments], *found.captured.values(), *found.draws]
    values += [x._data for x in found.stand_ins.values()]
    steps = needed_steps(found.steps, outputs)
    known = {*values, *[step.output for step in steps]}
    if not known.issuperset([*outputs, *[x for step in steps for x in step.inputs]]):
        raise NeedsValuesError("a traced block read a tensor that it had kept from an earlier call")
    found.graph = Graph(values, steps, outputs)
    return found


def replay(
    steps: Sequence[Step], tensors: dict[Value, Tensor], keep: Iterable[Value]
) -> list[Tensor]:
    """Ask for the steps again, adding their results to `tensors` and dropping those used up.

    No input is overwritten. The values that the steps would update them to are returned.
    """
    last_reader: dict[Value, Step | None] = {x: step for step in steps for x in step.inputs}
    last_reader |= dict.fromkeys(keep)
    updates = []
    with Mode(recording=False):
        for step in steps:
            inputs = [tensors[value] for value in step.inputs]
            for i in step.op.updates:
                inputs[i] = Tensor.wrap(inputs[i]._data) if state.trace else Tensor(inputs[i])
                updates.append(inputs[i])
            state.recording = step.recorded
            tensors[step.output] = inputs[0]._apply(step.op, inputs, step.settings)
            for value in step.inputs:
                if last_reader[value] is step:
                    tensors.pop(value, None)
    return updates


def backward_graph(
    taped: Sequence[Step], heads: Sequence[Value], inputs: Sequence[Value]
) -> tuple[Graph, list[Value]]:
    """The walk back through `taped`, from a gradient for each head, and the `inputs` it reaches.

    The graph may read any value of the forward one. Its outputs are those inputs' gradients.
    """
    linked = {*inputs, *[step.output for step in taped]}
    totals = {head: stand_in(head) for head in heads}
    given, found = [grad._data for grad in totals.values()], Trace()
    with Mode(trace=found, recording=False):
        for step in reversed(taped):
            if step.output not in totals:
                continue
            arguments = totals[step.output], *map(Tensor.wrap, (step.output, *step.inputs))
            wanted = [value in linked for value in step.inputs]
            parts = step.parts if "parts" in step.op.reads else ()
            found.known = {_call(s.op, s.inputs, s.settings): s.output for s in parts}
            grads = step.op.gradients(arguments, step.settings, wanted)
            for value, want, grad in zip(step.inputs, wanted, grads):
                if want and grad is not None:
                    grad = ops.unbroadcast(grad, value)
                    totals[value] = totals[value] + grad if value in totals else grad
    reached = [value for value in inputs if value in totals]
    outputs = [found.value(totals[value]) for value in reached]
    constants = {value: x._data for x, value in found.captured.items()}
    return Graph(given, needed_steps(found.steps, outputs), outputs, constants), reached
