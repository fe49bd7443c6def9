"""A change to a traced graph that saves work and keeps its results."""

from dataclasses import replace

from tinynet.core import ops
from tinynet.core.graph import Graph, Step, Value


def pool_before_activation(graph: Graph) -> Graph:
    """max(f(x)) is f(max(x)) for an increasing f, and there are fewer values after pooling."""
    readers, makers = graph.readers(), {step.output: step for step in graph.steps}
    steps: list[Step] = []
    for step in graph.steps:
        before = makers.get(step.inputs[0]) if step.op is ops.max_pool else None
        alone = before and readers[before.output] == [step] and before.recorded == step.recorded
        if before and alone and before.op.increasing:
            pooled = Value(step.output.shape, before.inputs[0].dtype)
            steps.remove(before)
            steps.append(replace(step, inputs=before.inputs, output=pooled))
            step = replace(before, inputs=(pooled,), output=step.output)
        steps.append(step)
    return replace(graph, steps=steps)
