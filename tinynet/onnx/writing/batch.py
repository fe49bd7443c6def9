"""A net's graph with a free batch axis, in the form that the mappings take."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tinynet.core import ops
from tinynet.core.graph import Graph, Step, Value
from tinynet.gluon.block import Block
from tinynet.gluon.rnn.base import Recurrent
from tinynet.plans.batch import Filled, Net, fit_setting, graphs_by_batch, merge, trace_prediction
from tinynet.tensor import Tensor

type Freed = tuple[Graph, dict[Value, Filled]]


def free_graph(net: Block, inputs: Sequence[Tensor]) -> Freed:
    """One graph for all batch sizes. A size in it is an int, a Linear, or None if it is neither.

    The batch is each input's first axis, or the second in a recurrent net's steps and states.
    """
    try:
        return _batch_first(net, inputs)
    except ValueError:
        if any(isinstance(block, Recurrent) for _, block in net._descendants()):
            for start in 0, 1:
                with suppress(ValueError):
                    return _batch_second(net, inputs, start)
        raise


def _batch_second(net: Net, inputs: Sequence[Tensor], start: int) -> Freed:
    """Trace the inputs from `start` on batch first, behind a swap that is then cut off."""

    def swapped(xs: Sequence[Tensor]) -> list[Tensor]:
        return [*xs[:start], *[x.swapaxes(0, 1) for x in xs[start:]]]

    graph, filled = _batch_first(lambda *xs: net(*swapped(xs)), swapped(inputs))
    swaps = {s.inputs[0]: s for s in graph.steps if s.inputs[0] in graph.inputs[start:]}
    graph.inputs = [swaps[x].output if x in swaps else x for x in graph.inputs]
    graph.steps = [step for step in graph.steps if step not in swaps.values()]
    return graph, filled


def _batch_first(net: Net, inputs: Sequence[Tensor]) -> Freed:
    graphs = graphs_by_batch(net, inputs, trace_prediction(net, inputs).graph)
    try:
        return merge({**graphs, 1: trace_prediction(net, inputs, 1).graph}, _setting)
    except Exception as error:
        problem = error
    merged = merge(graphs, _setting)  # only 1 is special, as with squeeze(): no reason to refuse
    message = f"the ONNX file treats a batch of 1 like any other, but the net does not: {problem}"
    warnings.warn(message, stacklevel=5)
    return merged


def _setting(seen: Sequence[Any], batches: list[int], step: Step, name: str) -> Any:
    if step.op in (ops.reshape, ops.broadcast_to, ops.as_index):
        return seen[0]  # their mappings read the output's shape, and check no bounds
    if name != "key" and any(x != seen[0] for x in seen):
        raise ValueError(f"the {name} of {step.op} depends on the batch size")
    return fit_setting(seen, batches, step, name)
