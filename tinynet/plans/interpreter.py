"""A graph run by its ops' references, for work too small for kernels or in another dtype."""

from collections.abc import Iterable, Sequence

import numpy as np

from tinynet.core.graph import Graph, Value

type Known = dict[Value, np.ndarray]


class Pass:
    """A graph's steps, each with the values that nothing needs after it."""

    def __init__(self, graph: Graph, keep: Iterable[Value] = ()) -> None:
        self.graph, self.steps = graph, []
        needed = {*keep, *graph.outputs, *graph.updates.values()}
        for step in reversed(graph.steps):
            self.steps.append((step, set(step.inputs) - needed))
            needed.update(step.inputs)
        self.steps.reverse()

    @np.errstate(all="ignore")
    def run(self, known: Known, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Add the results to `known`, and return copies of the outputs. A wrong value raises."""
        known |= self.graph.constants
        known.update(zip(self.graph.inputs, arrays))
        for step, used_up in self.steps:
            result = step.op.reference(*[known[x] for x in step.inputs], **step.settings)
            known[step.output] = np.asarray(result, step.output.dtype)
            for value in used_up:
                del known[value]
        for i, value in self.graph.updates.items():
            arrays[i][...] = known[value]
        return [known[value].copy() for value in self.graph.outputs]


class Interpreter:
    """Takes the place of a compiled Program."""

    prepares = False

    def __init__(self, forward: Graph, backward: Graph | None) -> None:
        later = backward or Graph([], [], [])
        read = [*later.outputs, *[value for step in later.steps for value in step.inputs]]
        self.passes, self.heads = (Pass(forward, read), Pass(later)), [False] * len(later.inputs)

    def forward(self, arrays: Sequence[np.ndarray]) -> tuple[list[np.ndarray] | None, Known]:
        known: Known = {}
        try:
            return self.passes[0].run(known, arrays), known
        except ValueError, IndexError:
            return None, known

    def backward(self, known: Known, heads: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self.passes[1].run(dict(known), heads)
