"""Recompute in the backward pass what is cheaper to recompute than to keep."""

from dataclasses import replace

from tinynet.core import ops
from tinynet.core.graph import Graph, Step, Value
from tinynet.kernels.lower.pointwise import SLOW, SUPPORTED

CHEAP = SUPPORTED - SLOW
LONGEST_CHAIN = 3


def with_recomputation(forward: Graph, backward: Graph) -> Graph:
    """The backward graph, with its own copy of chains such as relu(normalize(x)).

    It reads x anyway, so the chain costs a pass in cache, where keeping its result would cost a
    write to memory and a read. Pooling's winners are no such reader: the forward pass finds them.
    """
    makers = {step.output: step for step in forward.steps}
    kept = {x for step in backward.steps if step.op is not ops.pool_winners for x in step.inputs}
    copies: dict[Value, Value] = {}
    steps: list[Step] = []

    def chain_to(value: Value) -> list[Step]:
        chain: list[Step] = []
        while len(chain) < LONGEST_CHAIN and value in makers and value not in forward.outputs:
            step = makers[value]
            large = [x for x in step.inputs if x.size == value.size]
            if step.op not in CHEAP or len(large) != 1 or len(value.shape) < 3:
                break
            chain.insert(0, step)
            (value,) = large
            if value in kept:
                return chain
        return []

    def add(step: Step, output: Value) -> None:
        for x in step.inputs if step.op is not ops.pool_winners else ():
            for link in chain_to(x) if x not in copies and x in kept else ():
                if link.output not in copies:
                    copies[link.output] = Value(link.output.shape, link.output.dtype)
                    add(link, copies[link.output])
        inputs = (
            step.inputs if step.op is ops.pool_winners else [copies.get(x, x) for x in step.inputs]
        )
        steps.append(replace(step, inputs=tuple(inputs), output=output))

    for step in backward.steps:
        add(step, step.output)
    return replace(backward, steps=steps)
