"""Turn a function of tensors into a graph, run a graph again, and extend it with its gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinynet.core.graph import Graph, Step, Value, needed_steps
from tinynet.core.op import Op, Spec
from tinynet.core.tape import Leaf, Mode, state, walk
from tinynet.tensor import Tensor


class Trace:
    """What one run without values did.

    The graph's inputs are the arguments, then `captured`, then `draws`. Its outputs are the
    tensors in `result`, then the new values for `updates`. A dry trace is only for looking at:
    parameters that have no values yet get stand-ins, and stay as they were.
    """

    graph: Graph
    result: Any

    def __init__(self, dry: bool = False) -> None:
        self.dry = dry
        self.steps: list[Step] = []
        self.captured: dict[Tensor, Value] = {}  # parameters and constants, read anew on each run
        self.draws: dict[Value, Callable[[], np.ndarray]] = {}
        self.updates: dict[Tensor, Value] = {}
        self.scope: tuple[Any, ...] = ()
        self.calls: list[tuple[Any, ...]] = []  # (scope, arguments, result) as each block returns
        self.stand_ins: dict[Any, Tensor] = {}

    def value(self, x: Tensor) -> Value:
        if type(x._data) is Value:
            return x._data
        if x in self.updates:
            return self.updates[x]
        if x not in self.captured:
            self.captured[x] = Value(x.shape, x._data.dtype)
        return self.captured[x]

    def add(self, op: Op, inputs: Sequence[Tensor], settings: dict[str, Any], taped: bool) -> Value:
        values = tuple(map(self.value, inputs))
        output = Value(*op.spec(*values, **settings))
        self.steps.append(Step(op, values, settings, output, taped, self.scope))
        return output

    def draw(self, sample: Callable[[], np.ndarray], spec: Spec) -> Value:
        value = Value(*spec)
        self.draws[value] = sample
        return value


def stand_in(spec: Any, requires_grad: bool = False) -> Tensor:
    """A tensor with the shape and dtype of `spec`, and no values."""
    tensor = Tensor.wrap(Value(tuple(spec.shape), np.dtype(spec.dtype)))
    if requires_grad:
        tensor._link = (Leaf(Spec(tensor.shape, tensor._data.dtype), None, "write"), 0)
    return tensor


def tensors_in(nested: Any) -> list[Tensor]:
    if isinstance(nested, list | tuple | dict):
        parts = nested.values() if isinstance(nested, dict) else nested
        return [x for part in parts for x in tensors_in(part)]
    return [nested] if isinstance(nested, Tensor) else []


def trace(function: Callable[..., Any], inputs: Sequence[Tensor], dry: bool = False) -> Trace:
    """Call `function` on stand-ins for `inputs`. It raises NeedsValuesError if it needs more."""
    arguments = [stand_in(x, x.requires_grad) for x in inputs]
    found = Trace(dry)
    with Mode(trace=found):
        found.result = function(*arguments)
    outputs = [*map(found.value, tensors_in(found.result)), *found.updates.values()]
    values = [*[x._data for x in arguments], *found.captured.values(), *found.draws]
    values += [x._data for x in found.stand_ins.values()]
    found.graph = Graph(values, needed_steps(found.steps, outputs), outputs)
    return found


def assign(target: Tensor, value: Tensor) -> None:
    """Overwrite state such as a running mean. In a traced block, every later call does so."""
    if state.trace:
        state.trace.value(target)
        state.trace.updates[target] = state.trace.value(value)
    else:
        target._data[...] = value._data
        target._storage.version += 1


def replay(graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Run the graph op by op, recording the steps that were recorded when it was traced."""
    tensors = dict(zip(graph.inputs, inputs))
    last_reader = {value: step for step in graph.steps for value in step.inputs}
    with Mode(recording=False):
        for step in graph.steps:
            state.recording = step.recorded
            tensors[step.output] = step.op(*[tensors[x] for x in step.inputs], **step.settings)
            for value in step.inputs:
                if last_reader[value] is step and value not in graph.outputs:
                    tensors.pop(value, None)
    return [tensors[value] for value in graph.outputs]


def gradients(
    outputs: Sequence[Tensor], grads: Sequence[Tensor | None], inputs: Sequence[Tensor]
) -> list[Tensor | None]:
    """Each input's gradient, or None where the outputs do not depend on it."""
    pairs = [(y._link, grad) for y, grad in zip(outputs, grads) if y._link and grad is not None]
    targets = {x._link for x in inputs}
    links, heads = [link for link, _ in pairs], [grad for _, grad in pairs]
    found, _ = walk(links, heads, targets.__contains__, retain_graph=True)
    return [found.get(x._link) if x._link else None for x in inputs]


def with_backward(graph: Graph, needs_grad: Sequence[bool]) -> tuple[Graph, Graph, list[int]]:
    """Trace the graph and then the walk back through it.

    Returns the forward graph; the backward one, which starts from a gradient for each recorded
    output and may read any forward value; and which inputs its outputs are the gradients of.
    """
    inputs = [stand_in(value, needs) for value, needs in zip(graph.inputs, needs_grad)]
    found = Trace()
    with Mode(trace=found, recording=False):
        outputs = replay(graph, inputs)
        forward_steps, found.steps = found.steps, []
        heads = [stand_in(y) if y._link else None for y in outputs]
        grads = gradients(outputs, heads, inputs)
    reached = [i for i, grad in enumerate(grads) if grad is not None]
    results = [found.value(grad) for grad in grads if grad is not None]
    steps = needed_steps(found.steps, results)
    taped = [i for i, head in enumerate(heads) if head is not None]
    constants = {value: x._data for x, value in found.captured.items()}
    return (
        Graph([x._data for x in inputs], forward_steps, [y._data for y in outputs], constants),
        Graph([g._data for g in heads if g is not None], steps, results, constants, heads_of=taped),
        reached,
    )
