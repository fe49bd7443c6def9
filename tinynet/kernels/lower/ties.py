"""Where rounding may not part values that are equal.

Flat regions of an image give equal outputs, and max pooling gives a tie's gradient to the first.
Winograd rounds each cell of a tile differently, so it would pick another. It can make the cells of
a 2x2 block equal again, which is enough for the usual pooling; elsewhere it must stand aside.
"""

from collections import defaultdict
from enum import IntEnum

from tinynet.core import ops
from tinynet.core.graph import Graph, Value
from tinynet.core.window import Window

HALVING = Window((2, 2), (2, 2))
CHOOSERS = (ops.max_pool, ops.reduce_max, ops.reduce_min, ops.argmax, ops.argmin)


class Ties(IntEnum):
    UNUSED = 0
    IN_BLOCKS = 1
    ANYWHERE = 2


def ties_that_matter(graph: Graph, evened_out: set[Value]) -> dict[Value, Ties]:
    """Walk back from the outputs. `evened_out` holds the values that Winograd could compute."""
    needs: dict[Value, Ties] = defaultdict(lambda: Ties.UNUSED)
    for value in graph.outputs:  # the caller might pool any image that it gets
        needs[value] = (
            Ties.ANYWHERE if len(value.shape) > 2 and value.shape[-1] > 1 else Ties.UNUSED
        )
    for step in reversed(graph.steps):
        need = needs[step.output]
        if step.op in CHOOSERS:
            halves = step.settings.get("window") == HALVING and need == Ties.UNUSED
            need = Ties.IN_BLOCKS if halves else Ties.ANYWHERE
        elif need == Ties.IN_BLOCKS and step.output in evened_out:
            need = Ties.UNUSED
        elif need and step.op not in ops.FORMULAS:
            need = Ties.ANYWHERE if step.op is not ops.moments else Ties.UNUSED
        for value in step.inputs:
            needs[value] = max(needs[value], need)
    return needs
