"""Free the batch axis. A trace knows only numbers, so we compare traces at several batch sizes."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinynet import plans
from tinynet.core import ops
from tinynet.core.errors import NeedsValuesError
from tinynet.core.graph import Graph, Step, Value
from tinynet.core.op import Spec
from tinynet.core.tape import Mode
from tinynet.tensor import Tensor

BATCHES = (2, 3, 8, 257)  # the first two fix each formula, and the rest check it
DIFFERENT_OPS = "forward runs different ops for different batch sizes"


@dataclass(frozen=True)
class Linear:
    """slope * batch size + offset."""

    slope: float
    offset: float


@dataclass(frozen=True)
class Filled:
    """A constant that follows the batch size: one number throughout, or else 0, 1, 2, ..."""

    number: float | Linear | None


def free_graph(
    net: Callable[..., Any], inputs: Sequence[Tensor]
) -> tuple[Graph, dict[Value, Filled]]:
    """One graph for all batch sizes. A size in it is an int, a Linear, or None if it is neither."""
    if len({x.shape[:1] for x in inputs}) != 1 or not inputs[0].shape:
        shapes = [x.shape for x in inputs]
        raise ValueError(f"it needs example inputs whose first axis is the batch, got {shapes}")
    given = len(inputs[0])
    example = _trace(net, inputs, given)
    graphs = {given: example} if given > 1 else {}
    for batch in [batch for batch in BATCHES if batch != given]:
        try:
            graphs[batch] = _trace(net, inputs, batch)
        except (ValueError, IndexError, AssertionError) as error:
            raise ValueError(f"its batch size is not free. With {batch}: {error}") from error
        # As we go, so that a loop over the batch is refused before it is traced 257 times over.
        if len({len(graph.steps) for graph in graphs.values()}) > 1:
            raise ValueError(DIFFERENT_OPS)
    try:
        return _merge({**graphs, 1: example if given == 1 else _trace(net, inputs, 1)})
    except Exception as error:
        problem = error
    merged = _merge(graphs)  # only 1 may be special, as with squeeze(): no reason to refuse the net
    message = f"the ONNX file treats a batch of 1 like any other, but the net does not: {problem}"
    warnings.warn(message, stacklevel=4)
    return merged


def _trace(net: Callable[..., Any], inputs: Sequence[Tensor], batch: int) -> Graph:
    """The prediction graph, with all that does not depend on the inputs left as constants."""
    blanks = [plans.stand_in(Spec((batch, *x.shape[1:]), np.dtype(x.dtype))) for x in inputs]
    try:
        with Mode(recording=False, training=False):
            found = plans.trace(net, blanks)
    except NeedsValuesError as error:
        raise ValueError(f"its forward must work on shapes alone, but {error}") from error
    read = {value for step in found.graph.steps for value in step.inputs} | {*found.graph.outputs}
    if found.updates or read & found.draws.keys():
        raise ValueError("even in prediction mode it draws random numbers or updates statistics")
    if not found.graph.outputs:
        raise ValueError(f"its forward must return tensors, got {found.result!r}")
    constants = {value: x._data for x, value in found.captured.items() if value in read}
    return replace(found.graph, inputs=found.graph.inputs[: len(inputs)], constants=constants)


def _outline(graph: Graph) -> tuple[list[Value], Any]:
    """The graph's values in order, and all about it that may not vary."""
    values = [*graph.inputs, *graph.constants, *[step.output for step in graph.steps]]
    place = {value: i for i, value in enumerate(values)}
    wiring = [(step.op, [place[x] for x in step.inputs]) for step in graph.steps]
    return values, (wiring, [place[y] for y in graph.outputs], [len(v.shape) for v in values])


def _merge(graphs: dict[int, Graph]) -> tuple[Graph, dict[Value, Filled]]:
    batches, (first, *_) = list(graphs), graphs.values()
    values, outlines = zip(*map(_outline, graphs.values()))
    if any(outline != outlines[0] for outline in outlines):
        raise ValueError(DIFFERENT_OPS)
    new: dict[Value, Value] = {}
    for same in zip(*values):
        sizes: Any = tuple(_fit(n, batches) for n in zip(*[value.shape for value in same]))
        new[same[0]] = Value(sizes, same[0].dtype)

    constants, filled = {}, {}
    for value, *arrays in zip(first.constants, *[g.constants.values() for g in graphs.values()]):
        if all(a is arrays[0] or np.array_equal(a, arrays[0], equal_nan=True) for a in arrays):
            constants[new[value]] = arrays[0]
        else:
            filled[new[value]] = _filling(arrays, batches, new[value])
    steps = []
    for step, *same_steps in zip(first.steps, *[graph.steps for graph in graphs.values()]):
        settings = {
            name: _setting([other.settings[name] for other in same_steps], batches, step, name)
            for name in step.settings
        }
        steps.append(Step(step.op, tuple(new[x] for x in step.inputs), settings, new[step.output]))
    inputs, outputs = [new[x] for x in first.inputs], [new[y] for y in first.outputs]
    return Graph(inputs, steps, outputs, constants), filled


def _fit(numbers: Sequence[Any], batches: list[int]) -> Any:
    if numbers.count(numbers[0]) == len(numbers):
        return numbers[0]
    if not all(isinstance(number, int | float) for number in numbers):
        return None
    slope = (numbers[1] - numbers[0]) / (batches[1] - batches[0])
    offset = numbers[0] - slope * batches[0]
    fits = all(number == slope * batch + offset for number, batch in zip(numbers, batches))
    return Linear(slope, offset) if fits else None


def _setting(seen: Sequence[Any], batches: list[int], step: Step, name: str) -> Any:
    if step.op in (ops.reshape, ops.broadcast_to, ops.as_index):
        return seen[0]  # their mappings read the output's shape, and check no bounds
    if all(x == seen[0] for x in seen):
        return seen[0]
    if name == "key" and all(type(x) is tuple and len(x) == len(seen[0]) for x in seen):
        return tuple(_setting(parts, batches, step, name) for parts in zip(*seen))
    if name == "key" and (found := _fit(seen, batches)):
        return found
    raise ValueError(f"the {name} of {step.op} depends on the batch size, not as a * size + b")


def _filling(arrays: list[np.ndarray], batches: list[int], value: Value) -> Filled:
    if None not in value.shape:
        if all(a.size and (a == a.flat[0]).all() for a in arrays):
            number = _fit([a.flat[0].item() for a in arrays], batches)
            if number is not None:
                return Filled(number)
        elif all(a.size in a.shape and (a.ravel() == np.arange(a.size)).all() for a in arrays):
            return Filled(None)
    raise ValueError(
        f"forward computes a constant of shape {arrays[0].shape} from the batch size. Only "
        "a * size + b, arrays of one such number, and arange can follow a free batch axis"
    )
