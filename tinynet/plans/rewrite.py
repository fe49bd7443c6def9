"""Changes to a graph that save work and keep its results. Each returns a new graph."""

from dataclasses import replace

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Graph, Step, Value, needed_steps
from tinynet.plans.batch import follows_batch

# How each op with a constant on its right changes scale * x + shift.
AFFINE = {
    ops.add: lambda scale, shift, c: (scale, shift + c),
    ops.subtract: lambda scale, shift, c: (scale, shift - c),
    ops.multiply: lambda scale, shift, c: (scale * c, shift * c),
    ops.divide: lambda scale, shift, c: (scale / c, shift / c),
}


def pool_before_activation(graph: Graph) -> Graph:
    """max(f(x)) is f(max(x)) for an increasing f, and there are fewer values after pooling."""
    if all(step.op is not ops.max_pool for step in graph.steps):
        return graph
    readers = graph.readers()
    steps: dict[Value, Step] = {}
    for step in graph.steps:
        before = steps.get(step.inputs[0]) if step.op is ops.max_pool else None
        alone = before and readers[before.output] == [step] and before.recorded == step.recorded
        if before and alone and before.op.increasing and len(before.inputs) == 1:
            del steps[before.output]
            pooled = Value(step.output.shape, before.inputs[0].dtype)
            steps[pooled] = replace(step, inputs=before.inputs, output=pooled)
            step = replace(before, inputs=(pooled,), output=step.output)
        steps[step.output] = step
    return replace(graph, steps=list(steps.values()))


def fold_constants(graph: Graph) -> Graph:
    """Take now the steps that read constants alone, unless they follow a free batch size."""
    known, left = dict(graph.constants), []
    for step in graph.steps:
        if all(x in known for x in step.inputs) and not follows_batch(step):
            arrays = [known[x] for x in step.inputs]
            known[step.output] = step.op.evaluate(arrays, step.settings, step.output.dtype)
        else:
            left.append(step)
    return _tidied(replace(graph, steps=left, constants=known))


def fold_into_weights(graph: Graph) -> Graph:
    """Move each channel's scale and shift, as BatchNorm predicts with, into the product before."""
    readers, known, steps = graph.readers(), dict(graph.constants), {}
    for step in graph.steps:
        if step.output in steps:
            continue
        steps[step.output] = step
        if not _has_known_weights(step, known):
            continue
        y, channel = step.output, len(step.output.shape) - 1 if step.op is ops.matmul else 1
        along = [n if a == channel else 1 for a, n in enumerate(y.shape)][channel:]
        scale, shift = np.ones(along), np.zeros(along)
        while (after := _affine_reader(y, readers, known, along)) is not None:
            with np.errstate(all="ignore"):
                scale, shift = AFFINE[after.op](scale, shift, known[after.inputs[1]])
            y = after.output
        if y is not step.output and np.isfinite(scale + shift).all():
            for new in _scaled(step, scale.reshape(along), shift.reshape(along), y, known):
                steps[new.output] = new
    return _tidied(replace(graph, steps=list(steps.values()), constants=known))


def _has_known_weights(step: Step, known: dict[Value, np.ndarray]) -> bool:
    matrix = step.op is ops.matmul and len(step.inputs[1].shape) == 2
    product = matrix or step.op in (ops.conv, ops.conv_dx)
    return product and all(x in known and x.dtype == step.output.dtype for x in step.inputs[1:])


def _affine_reader(
    y: Value,
    readers: dict[Value, list[Step | None]],
    known: dict[Value, np.ndarray],
    along: list[int],
) -> Step | None:
    """The step that alone reads `y`, if it applies one constant to each channel."""
    step = readers[y][0] if len(readers[y]) == 1 else None
    if step is None or step.op not in AFFINE or step.inputs[1] not in known:
        return None
    sizes = zip(step.inputs[1].shape[::-1], [*along[::-1], *[1] * len(y.shape)])
    same = (step.output.shape, step.output.dtype) == (y.shape, y.dtype)
    return step if same and all(n in (1, allowed) for n, allowed in sizes) else None


def _scaled(
    step: Step, scale: np.ndarray, shift: np.ndarray, y: Value, known: dict[Value, np.ndarray]
) -> list[Step]:
    """Steps that compute `y`, which is the product's result times `scale` plus `shift`."""

    def constant(array: np.ndarray) -> Value:
        known[value := Value(array.shape, y.dtype)] = array.astype(y.dtype)
        return value

    x, (weight, *bias) = step.inputs[0], [known[value] for value in step.inputs[1:]]
    if step.op is ops.conv_dx:  # its weight is (group, input, output, ...), and it has no bias
        groups = step.settings["groups"]
        grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
        scaled = (grouped * scale.reshape(groups, 1, -1, 1)).reshape(weight.shape)
        product = replace(step, inputs=(x, constant(scaled)), output=Value(y.shape, y.dtype))
        return [product, Step(ops.add, (product.output, constant(shift)), {}, y)]
    scale, shift = scale.ravel(), shift.ravel()
    by_row = step.op is ops.conv or step.settings["flip_b"]
    scaled = (weight.T * scale).T if by_row else weight * scale
    inputs = x, constant(scaled), constant(sum(bias) * scale + shift)
    return [replace(step, inputs=inputs, output=y)]


def _tidied(graph: Graph) -> Graph:
    """Without the steps and constants that no output depends on."""
    steps = needed_steps(graph.steps, graph.outputs)
    read = {*graph.outputs, *[value for step in steps for value in step.inputs]}
    constants = {value: array for value, array in graph.constants.items() if value in read}
    return replace(graph, steps=steps, constants=constants)
