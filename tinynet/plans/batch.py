"""Free the batch axis. A trace knows only numbers, so we compare traces at several batch sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import NeedsValuesError
from tinynet.core.graph import Graph, Step, Value
from tinynet.core.op import Spec
from tinynet.core.tape import Mode
from tinynet.plans.tracing import Trace, stand_in, trace
from tinynet.tensor import Tensor

BATCHES = (2, 3, 8, 257)  # the first two fix each formula, and the rest check it
DIFFERENT_OPS = "forward runs different ops for different batch sizes"

type Net = Callable[..., Any]


@dataclass(frozen=True)
class Linear:
    """slope * batch size + offset."""

    slope: float
    offset: float


@dataclass(frozen=True)
class Filled:
    """A constant that follows the batch size: one number throughout, or else 0, 1, 2, ..."""

    number: float | Linear | None


def trace_prediction(net: Net, inputs: Sequence[Tensor], batch: int | None = None) -> Trace:
    """Its graph has only the arguments as inputs, and all else that it reads as constants."""
    shapes = [x.shape if batch is None else (batch, *x.shape[1:]) for x in inputs]
    blanks = [stand_in(Spec(shape, np.dtype(x.dtype))) for x, shape in zip(inputs, shapes)]
    for blank, x in zip(blanks, inputs):
        blank.__class__, blank._is_mask = type(x), x._is_mask
    try:
        with Mode(recording=False, training=False):
            found = trace(net, blanks)
    except NeedsValuesError as error:
        raise ValueError(f"its forward must work on shapes alone, but {error}") from error
    graph = found.graph
    read = {value for step in graph.steps for value in step.inputs} | {*graph.outputs}
    if found.updates or read & found.draws.keys():
        raise ValueError("even in prediction mode it draws random numbers or updates statistics")
    if not graph.outputs:
        raise ValueError(f"its forward must return tensors, got {found.result!r}")
    constants = {value: x._values() for x, value in found.captured.items() if value in read}
    found.graph = replace(graph, inputs=graph.inputs[: len(inputs)], constants=constants)
    return found


def graphs_by_batch(net: Net, inputs: Sequence[Tensor], example: Graph) -> dict[int, Graph]:
    """The graph at enough batch sizes above 1 to tell how it follows them."""
    if len({x.shape[:1] for x in inputs}) != 1 or not inputs[0].shape:
        shapes = [x.shape for x in inputs]
        raise ValueError(f"it needs example inputs whose first axis is the batch, got {shapes}")
    given = len(inputs[0])
    graphs = {given: example} if given > 1 else {}
    for batch in [batch for batch in BATCHES if batch != given]:
        try:
            graphs[batch] = trace_prediction(net, inputs, batch).graph
        except (ValueError, IndexError, AssertionError) as error:
            raise ValueError(f"its batch size is not free. With {batch}: {error}") from error
        # As we go, so that a loop over the batch is refused before it is traced 257 times over.
        if len({len(graph.steps) for graph in graphs.values()}) > 1:
            raise ValueError(DIFFERENT_OPS)
    return graphs


def are_alike(first: Graph, second: Graph) -> bool:
    """Whether two traces have the same ops, settings and constants."""
    constants = zip(first.constants.values(), second.constants.values())
    return (
        _outline(first)[1] == _outline(second)[1]
        and all(a.settings == b.settings for a, b in zip(first.steps, second.steps))
        and all(a is b or np.array_equal(a, b, equal_nan=True) for a, b in constants)
    )


def fit(numbers: Sequence[Any], batches: list[int]) -> Any:
    """The one value that all have, or else the Linear that they follow, or else None."""
    if numbers.count(numbers[0]) == len(numbers):
        return numbers[0]
    if not all(isinstance(number, int | float) for number in numbers):
        return None
    slope = (numbers[1] - numbers[0]) / (batches[1] - batches[0])
    offset = numbers[0] - slope * batches[0]
    fits = all(number == slope * batch + offset for number, batch in zip(numbers, batches))
    return Linear(slope, offset) if fits else None


def fit_setting(seen: Sequence[Any], batches: list[int], step: Step, name: str) -> Any:
    """One setting for all batch sizes, with a Linear for each number in it that follows them."""
    if all(x == seen[0] for x in seen):
        return seen[0]
    if all(type(x) is tuple and len(x) == len(seen[0]) for x in seen):
        return tuple(fit_setting(parts, batches, step, name) for parts in zip(*seen))
    if step.op is ops.as_index and name == "what":  # only the wording of its error
        return "an index"
    if found := fit(seen, batches):
        return found
    raise ValueError(f"the {name} of {step.op} depends on the batch size, not as a * size + b")


def merge(
    graphs: dict[int, Graph],
    setting: Callable[[Sequence[Any], list[int], Step, str], Any] = fit_setting,
) -> tuple[Graph, dict[Value, Filled]]:
    """One graph for all batch sizes. A size in it is an int, a Linear, or None if it is neither."""
    batches, (first, *_) = list(graphs), graphs.values()
    values, outlines = zip(*map(_outline, graphs.values()))
    if any(outline != outlines[0] for outline in outlines):
        raise ValueError(DIFFERENT_OPS)
    new: dict[Value, Value] = {}
    for same in zip(*values):
        sizes = tuple(fit(n, batches) for n in zip(*[value.shape for value in same]))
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
            name: setting([other.settings[name] for other in same_steps], batches, step, name)
            for name in step.settings
        }
        steps.append(Step(step.op, tuple(new[x] for x in step.inputs), settings, new[step.output]))
    inputs, outputs = [new[x] for x in first.inputs], [new[y] for y in first.outputs]
    return Graph(inputs, steps, outputs, constants), filled


def follows_batch(step: Step) -> bool:
    """Whether a step of what `merge` made depends on the batch size, its inputs aside."""

    def varies(x: object) -> bool:
        return any(map(varies, x)) if type(x) is tuple else isinstance(x, Linear)

    return None in step.output.shape or varies((step.output.shape, *step.settings.values()))


def at_batch(graph: Graph, filled: dict[Value, Filled], batch: int) -> Graph:
    """What `merge` made, for one batch size. Each op's shape rule checks it again."""

    def settle(x: Any) -> Any:
        if isinstance(x, Linear):
            number = x.slope * batch + x.offset
            return int(number) if number.is_integer() else number
        return tuple(map(settle, x)) if type(x) is tuple else x

    new = {x: Value(settle(x.shape), x.dtype) for x in [*graph.inputs, *graph.constants, *filled]}
    constants = {new[value]: array for value, array in graph.constants.items()}
    for value, how in filled.items():
        cells = np.arange(new[value].size) if how.number is None else settle(how.number)
        constants[new[value]] = np.resize(cells, new[value].shape).astype(value.dtype)
    steps = []
    for step in graph.steps:
        inputs = tuple([new[x] for x in step.inputs])
        settings = {name: settle(x) for name, x in step.settings.items()}
        new[step.output] = Value(*step.op.spec(*inputs, **settings))
        steps.append(Step(step.op, inputs, settings, new[step.output]))
    return Graph([new[x] for x in graph.inputs], steps, [new[y] for y in graph.outputs], constants)


def _outline(graph: Graph) -> tuple[list[Value], object]:
    """The graph's values in order, and all about it that may not vary."""
    values = [*graph.inputs, *graph.constants, *[step.output for step in graph.steps]]
    place = {value: i for i, value in enumerate(values)}
    wiring = [(step.op, [place[x] for x in step.inputs]) for step in graph.steps]
    return values, (wiring, [place[y] for y in graph.outputs], [len(v.shape) for v in values])


def _filling(arrays: list[np.ndarray], batches: list[int], value: Value) -> Filled:
    if None not in value.shape:
        if all(a.size and (a == a.flat[0]).all() for a in arrays):
            number = fit([a.flat[0].item() for a in arrays], batches)
            if number is not None:
                return Filled(number)
        elif all((a.ravel() == np.arange(a.size)).all() for a in arrays):
            return Filled(None)
    raise ValueError(
        f"forward computes a constant of shape {arrays[0].shape} from the batch size. Only "
        "a * size + b, arrays of one such number, and arange can follow a free batch axis"
    )
