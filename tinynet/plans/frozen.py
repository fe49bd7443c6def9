"""A graph with its weights as constants, ready to run on arrays."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from tinynet import kernels
from tinynet.core.graph import Graph, Value
from tinynet.plans import batch
from tinynet.plans.interpreter import Pass
from tinynet.plans.rewrite import fold_constants, fold_into_weights, pool_before_activation
from tinynet.tensor import Tensor

SIZES_KEPT = 8  # each has its own packed copy of the weights

type Run = Callable[[list[np.ndarray]], list[np.ndarray]]


def runs_of(net: batch.Net, examples: Sequence[Tensor], graph: Graph, size: int) -> Runs:
    """`graph` is what the net does with the examples, whose batch has this size."""
    try:
        graphs = batch.graphs_by_batch(net, examples, graph)
        general, filled = batch.merge(graphs)
    except ValueError as error:
        if not batch.are_alike(graph, batch.trace_prediction(net, examples).graph):
            raise ValueError("its forward does something else on each call") from None
        return Runs({size: _detached(graph)}, str(error))
    exact = {}
    with suppress(ValueError, IndexError, AssertionError):  # 1 may be special, as with squeeze()
        exact[1] = graph if size == 1 else batch.trace_prediction(net, examples, 1).graph
        (general, filled), exact = batch.merge(graphs | exact), {}
    return Runs({n: _detached(one) for n, one in exact.items()}, (_detached(general), filled))


def _detached(graph: Graph) -> Graph:
    """Simplified, and with copies of its constants, so that nothing else can change it."""
    graph = pool_before_activation(fold_into_weights(fold_constants(graph)))
    steps = [replace(step, scope=()) for step in graph.steps]
    copies = {value: kernels.memory.copy(x, x.dtype) for value, x in graph.constants.items()}
    return replace(graph, steps=steps, constants=copies)


class Runs:
    """How to run a graph at each batch size, worked out when that size is first met.

    `exact` has the graphs of sizes that are special. For all others there is `general`, or the
    reason why there is none.
    """

    def __init__(
        self, exact: dict[int, Graph], general: tuple[Graph, dict[Value, batch.Filled]] | str
    ) -> None:
        self.exact, self.general = exact, general
        self.ready: dict[int, Run] = {}
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type[Runs], tuple[object, ...]]:
        return Runs, (self.exact, self.general)

    def at(self, size: int) -> Run:
        with self.lock:
            if size not in self.ready:
                run = _compiled(self.exact.get(size) or self._general_at(size))
                self.ready = dict([*self.ready.items(), (size, run)][-SIZES_KEPT:])
            return self.ready[size]

    def _general_at(self, size: int) -> Graph:
        if isinstance(self.general, str):
            raise ValueError(
                f"this net was frozen for a batch of {next(iter(self.exact))} alone, not of "
                f"{size}: {self.general}"
            )
        return batch.at_batch(*self.general, size)


def _compiled(graph: Graph) -> Run:
    """The weights go in as steady inputs, which the program packs once."""
    by_reference = partial(_interpret, Pass(graph))
    if not kernels.worthwhile(graph.steps):
        return by_reference
    inputs, weights = [*graph.inputs, *graph.constants], list(graph.constants.values())
    steady = range(len(graph.inputs), len(inputs))
    whole = replace(graph, inputs=inputs, constants={})
    program = kernels.compile_graph(whole, None, [False] * len(inputs), steady)
    if program is None:
        return by_reference
    prepared = program.prepare([np.zeros(x.shape, x.dtype) for x in graph.inputs] + weights)

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        return program.forward(arrays + weights, prepared)[0] or by_reference(arrays)

    return run


def _interpret(steps: Pass, arrays: list[np.ndarray]) -> list[np.ndarray]:
    return steps.run({}, arrays)
