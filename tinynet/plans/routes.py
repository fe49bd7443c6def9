"""What the tape would know about a plan's ops: which a gradient passes, and what they keep."""

from itertools import compress
from typing import NamedTuple

from tinynet.core.graph import Graph, Step, Value, needed_steps, view_bases

ROUTES_KEPT = 8


class Route(NamedTuple):
    """The part of a graph that one backward pass goes through."""

    results: frozenset[Value]  # of the steps on the way
    keeps: frozenset[int]  # the positions, among inputs and then outputs, that their rules read
    reached: list[int | None]  # for each of the backward graph's outputs, its input's position
    covers_all: bool  # whether every head lies on the way


class Routes:
    """The ways back through one graph.

    `taped` are its recorded steps, `heads` the positions of its recorded outputs, and `reached`
    the inputs that its backward graph gives gradients for.
    """

    def __init__(
        self, forward: Graph, taped: list[Step], heads: list[int], reached: list[Value]
    ) -> None:
        self.inputs, self.outputs, self.bases = (
            forward.inputs,
            forward.outputs,
            view_bases(forward.steps),
        )
        self.taped = taped = needed_steps(taped, [self.outputs[i] for i in heads])
        self.heads, self.reached = heads, reached
        read = _read_by(taped)
        self.inner = [i for i in heads if self.outputs[i] in read]
        used = _read_by(needed_steps(forward.steps, forward.outputs))
        self.used = [i for i, value in enumerate(self.inputs) if value in used]
        self.known: dict[tuple[bool, ...], Route] = {}

    def find(self, given: list[bool], wanted: list[bool]) -> Route:
        """From the heads that are `given` a gradient to the `wanted` inputs and inner outputs."""
        key = (*given, *wanted)
        if route := self.known.get(key):
            return route
        heads = [self.outputs[i] for i in self.heads]
        sources = [*self.inputs, *[self.outputs[i] for i in self.inner]]
        useful, steps = set(compress(sources, wanted)), []
        for step in needed_steps(self.taped, compress(heads, given)):
            if not useful.isdisjoint(step.inputs):
                useful.add(step.output)
                steps.append(step)
        results, read = frozenset([step.output for step in steps]), _read_by(steps)
        place = {value: i for i, value in enumerate(self.inputs) if value in read}
        reached = list(map(place.get, self.reached))
        route = Route(results, self._kept_by(steps), reached, results.issuperset(heads))
        self.known = dict([*self.known.items(), (key, route)][-ROUTES_KEPT:])
        return route

    def _kept_by(self, steps: list[Step]) -> frozenset[int]:
        kept = [x for step in steps for x in step.inputs[step.op.first_read(len(step.inputs)) :]]
        kept += [step.output for step in steps if "output" in step.op.reads]
        bases = {self.bases.get(value, value) for value in kept}
        ends = [*self.inputs, *self.outputs]
        return frozenset([i for i, x in enumerate(ends) if self.bases.get(x, x) in bases])


def _read_by(steps: list[Step]) -> set[Value]:
    return {value for step in steps for value in step.inputs}
