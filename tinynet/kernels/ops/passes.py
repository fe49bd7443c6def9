"""Rewrites of a forward and a backward graph that suit the kernels. None changes a result.

Each edits its graphs in place.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Graph, Step, Value, needed_steps
from tinynet.core.op import FLOAT32
from tinynet.core.window import Window
from tinynet.kernels.ops import pooled, winograd
from tinynet.kernels.ops.geometry import Convolution
from tinynet.kernels.ops.tiles import Ties

LONGEST_CHAIN, DEAREST_OP = 4, 50
HALVING = Window.of(2, 2)


def _makers(graph: Graph) -> dict[Value, Step]:
    return {step.output: step for step in graph.steps}


def winners_with_maxima(forward: Graph, backward: Graph) -> None:
    """Pooling finds its winners as it finds the maxima, and then its input need not be kept."""
    found = {
        (x.inputs[0], x.settings["window"]): x for x in backward.steps if x.op is ops.pool_winners
    }
    steps = []
    for step in forward.steps:
        steps.append(step)
        if step.op is ops.max_pool and (
            winners := found.pop((step.inputs[0], step.settings["window"]), None)
        ):
            steps.append(winners)
            backward.steps.remove(winners)
    forward.steps = steps


def gradients_through_pooling(forward: Graph, backward: Graph) -> None:
    """Max pooling's gradient is mostly zeros. Sums of it visit the winners alone."""
    makers = _makers(backward)
    for i, step in enumerate(backward.steps):
        unpool = makers.get(step.inputs[-1]) if step.op in (ops.reduce_sum, ops.conv_dw) else None
        if not unpool or unpool.op is not ops.max_unpool:
            continue
        if step.op is ops.conv_dw:
            conv = Convolution.of(step, step.inputs[0], step.output, unpool.output)
            if pooled.pays(conv, unpool.inputs[0]):
                backward.steps[i] = replace(step, inputs=(step.inputs[0], *unpool.inputs))
        elif set(range(2, len(unpool.output.shape))) <= set(step.settings["axes"]):
            backward.steps[i] = replace(step, inputs=unpool.inputs[:1])


def zero_bias_gradients(forward: Graph, backward: Graph) -> None:
    """BatchNorm takes away a bias before it, so that gets its exact gradient, and not rounding."""
    makers = _makers(backward)
    for i, step in enumerate(backward.steps):
        dx = makers.get(step.inputs[0]) if step.op is ops.reduce_sum else None
        if dx and dx.op is ops.normalize_dx:
            mean, scale, axes = dx.inputs[2], dx.inputs[5], step.settings["axes"]
            same = {axis for axis, n in enumerate(mean.shape) if n == 1 < dx.output.shape[axis]}
            if same <= set(axes) and scale.shape == mean.shape:
                zero = Value((), FLOAT32)
                backward.constants[zero] = np.zeros((), FLOAT32)
                backward.steps[i] = Step(ops.broadcast_to, (zero,), {}, step.output)


def _slice_of(step: Step) -> tuple[int, range] | None:
    """The axis and the range that a scatter fills, if it is all of a run of whole slices."""
    key, shape = step.settings["key"], step.output.shape
    if len(step.inputs) > 1 or not all(type(part) is tuple for part in key):
        return None
    cut = [
        (a, cells)
        for a, part in enumerate(key)
        if (cells := range(shape[a])[slice(*part)]) != range(shape[a])
    ]
    return cut[0] if len(cut) == 1 and cut[0][1].step == 1 else None


def slices_as_concat(forward: Graph, backward: Graph) -> None:
    """The gradient of splitting is a sum of scatters. If they cover an axis, it is a concat."""
    pieces: dict[Value, list[tuple[int, range, Value]]] = {}
    for i, step in enumerate(backward.steps):
        if step.op is ops.scatter and (place := _slice_of(step)):
            pieces[step.output] = [(*place, step.inputs[0])]
        elif step.op is ops.add and all(
            x in pieces and x.shape == step.output.shape for x in step.inputs
        ):
            both = pieces[step.inputs[0]] + pieces[step.inputs[1]]
            pieces[step.output] = both = sorted(both, key=lambda piece: piece[1].start)
            axes, cells, parts = zip(*both)
            ends = [0, *[x.stop for x in cells]]
            if len(set(axes)) == 1 and ends == [
                *[x.start for x in cells],
                step.output.shape[axes[0]],
            ]:
                backward.steps[i] = Step(ops.concat, parts, {"axis": axes[0]}, step.output)


def recompute_cheap_values(forward: Graph, backward: Graph) -> None:
    """Give each backward step its own copy of chains such as relu(normalize(x)).

    The pass reads x anyway, so the chain costs a few instructions, where keeping its result would
    cost a write to memory and a read.
    """
    makers, outputs = _makers(forward), set(forward.outputs)
    kept = {x for step in backward.steps for x in step.inputs}
    steps: list[Step] = []

    def chain_to(value: Value) -> list[Step]:
        """The longest that starts from a value that is kept."""
        chain: list[Step] = []
        length = 0
        while len(chain) < LONGEST_CHAIN and value in makers and value not in outputs:
            step, size = makers[value], value.size
            large = [x for x in step.inputs if x.size == size]
            dear = callable(step.op.cost) or step.op.cost > DEAREST_OP
            if not step.op.formula or dear or len(large) != 1 or len(value.shape) < 3:
                break
            chain.append(step)
            (value,) = large
            length = len(chain) if value in kept else length
        return chain[:length][::-1]

    chains = {x: chain for x in kept if x in makers and x.size > 4096 and (chain := chain_to(x))}
    for step in backward.steps if chains else ():
        copies: dict[Value, Value] = {}
        for link in [link for x in step.inputs for link in chains.get(x, ())]:
            if link.output not in copies:
                inputs = tuple([copies.get(x, x) for x in link.inputs])
                copies[link.output] = Value(link.output.shape, link.output.dtype)
                steps.append(Step(link.op, inputs, link.settings, copies[link.output]))
        steps.append(
            replace(step, inputs=tuple([copies.get(x, x) for x in step.inputs])) if copies else step
        )
    backward.steps = steps or backward.steps


def mark_ties(forward: Graph, predicting: bool) -> None:
    """Tell each convolution where its equal outputs must stay equal.

    Flat regions of an image give equal outputs, and max pooling gives a tie's gradient to the
    first. Winograd's rounding would pick another. It can even out the cells of a 2x2 block, which
    is enough for the usual pooling; elsewhere it must stand aside. A sum that cancels must also
    stay zero, unless a normalisation moves it anyway.
    """
    needs: dict[Value, Ties] = defaultdict(lambda: Ties.NOWHERE)
    for value in [] if predicting else forward.outputs:  # the caller might pool any image
        needs[value] = (
            Ties.ANYWHERE if len(value.shape) > 2 and value.shape[-1] > 1 else Ties.NOWHERE
        )
    normalized = {step.inputs[0] for step in forward.steps if step.op is ops.moments}
    for i in reversed(range(len(forward.steps))):
        step = forward.steps[i]
        need = needs[step.output]
        if step.op in (ops.conv, ops.conv_dx):
            least = Ties.NOWHERE if predicting or step.output in normalized else Ties.AT_ZERO
            forward.steps[i] = replace(step, settings={**step.settings, "ties": max(need, least)})
        if step.op.chooses and not predicting:
            halves = step.settings.get("window") == HALVING and need is Ties.NOWHERE
            need = Ties.IN_BLOCKS if halves else Ties.ANYWHERE
        elif step.op is ops.moments or (need is Ties.IN_BLOCKS and _evens_out(step)):
            need = Ties.NOWHERE
        elif need and not step.op.formula:
            need = Ties.ANYWHERE
        for value in step.inputs if need else ():
            needs[value] = max(needs[value], need)


def _evens_out(step: Step) -> bool:
    if step.op is not ops.conv:
        return False
    x, w, *_ = step.inputs
    return winograd.pays(Convolution.of(step, x, w, step.output))


BACKWARD_PASSES = (
    winners_with_maxima, gradients_through_pooling, zero_bias_gradients, slices_as_concat,
)  # fmt: skip


def rewritten(
    forward: Graph, backward: Graph | None, predicting: bool
) -> tuple[Graph, Graph | None]:
    """Copies of the graphs, after all the passes."""
    forward = replace(forward, steps=list(forward.steps))
    mark_ties(forward, predicting)
    if backward:
        backward = replace(backward, steps=list(backward.steps), constants=dict(backward.constants))
        for rewrite in BACKWARD_PASSES:
            rewrite(forward, backward)
        backward.steps = needed_steps(backward.steps, backward.outputs)
        recompute_cheap_values(forward, backward)
    read = (
        [x for step in backward.steps for x in step.inputs] + backward.outputs if backward else []
    )
    forward.steps = needed_steps(
        forward.steps, [*forward.outputs, *forward.updates.values(), *read]
    )
    return forward, backward
