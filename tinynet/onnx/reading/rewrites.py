"""Put back together what exporters take apart, so that a net runs as if it were built by hand.

A rewrite replaces one node. The nodes that it no longer reads are dropped if nothing else does.
"""

import math
from collections.abc import Callable

import numpy as np

from tinynet.onnx.reading.graph import Graph, Node
from tinynet.onnx.reading.operators import OPERATORS

TRUTHS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"}
TRUTHS |= {"And", "Or", "Xor", "Not"}
NOTHING = Node("", (), (), {})


class Context:
    """What a rewrite may ask about a node's inputs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.makers = {name: node for node in graph.nodes for name in node.outputs}

    def maker(self, name: str) -> Node:
        return self.makers.get(name, NOTHING)

    def stored(self, name: str) -> np.ndarray:
        """The array of this name, or a NaN, which equals nothing, if it is computed."""
        return self.graph.constants.get(name, self.graph.initializers.get(name, np.array(math.nan)))


def _gather_of_every_cell(node: Node, context: Context) -> Node | None:
    """PyTorch writes some reshapes so, with indices that would fix the batch size."""
    x, cells = node.inputs[0], context.stored(node.inputs[1])
    if [cells.size] != context.graph.shapes.get(x) or (
        cells.ravel() != np.arange(cells.size)
    ).any():
        return None
    context.graph.constants[shape := f"{node.outputs[0]} shape"] = np.array(cells.shape, np.int64)
    return node._replace(kind="Reshape", inputs=(x, shape), attributes={})


def _gated_by_itself(node: Node, context: Context) -> Node | None:
    """x * sigmoid(x) is SiLU, and x * hard_sigmoid(x) is HardSwish."""
    for x, gate in node.inputs, node.inputs[::-1]:
        kind, inputs, _, how, _ = context.maker(gate)
        if inputs == (x,) and kind == "Sigmoid":
            return node._replace(kind="Swish", inputs=inputs)
        is_pytorchs = how.get("alpha") == np.float32(1 / 6) and how.get("beta", 0.5) == 0.5
        if inputs == (x,) and kind == "HardSigmoid" and is_pytorchs:
            return node._replace(kind="HardSwish", inputs=inputs)
    return None


def _padded_conv(node: Node, context: Context) -> Node | None:
    """Zeros put round an image just before a convolution become its own padding."""
    pad, how = context.maker(node.inputs[0]), node.attributes
    if pad.kind != "Pad" or pad.attributes.get("mode", "constant") != "constant":
        return None
    x, widths, value, axes = (*pad.inputs, "", "", "")[:4]
    if not widths or axes or (value and context.stored(value).any()):
        return None
    ends = context.stored(widths)
    if not (ends >= 0).all() or ends.reshape(2, -1)[:, :2].any():
        return None
    pads = ends.reshape(2, -1)[:, 2:].ravel() + (how.get("pads") or 0)
    how = how | {"pads": tuple(pads.tolist())}
    is_explicit = how.pop("auto_pad", "NOTSET") in ("NOTSET", "VALID")
    return node._replace(inputs=(x, *node.inputs[1:]), attributes=how) if is_explicit else None


def _group_norm(node: Node, context: Context) -> Node | None:
    """PyTorch's GroupNorm: reshape to (batch, groups, -1), InstanceNormalization, and back."""
    norm = context.maker(node.inputs[0])
    if norm.kind != "InstanceNormalization" or context.maker(norm.inputs[0]).kind != "Reshape":
        return None
    x, grouping = context.maker(norm.inputs[0]).inputs
    gamma, beta = map(context.stored, norm.inputs[1:])
    is_plain = (gamma == 1).all() and (beta == 0).all()
    if not is_plain or context.stored(grouping).tolist() != [0, gamma.size, -1]:
        return None
    back, shapes = context.maker(node.inputs[1]), context.graph.shapes
    is_measured = back[:2] == ("Shape", (x,)) and back.attributes in ({}, {"start": 0})
    is_stated = x in shapes and shapes[x] == shapes.get(node.outputs[0]) and all(shapes[x][1:])
    if not (is_measured or is_stated):
        return None
    how = norm.attributes | {"num_groups": gamma.size}
    return node._replace(kind="GroupNormalization", inputs=(x,), attributes=how)


def _with_numbers(node: Node, context: Context) -> Node | None:
    """Stored bounds and exponents become attributes, by which the operator can pick its op."""
    operator = OPERATORS[node.kind]
    given = {
        operator.input_name(n): context.stored(x) for n, x in enumerate(node.inputs) if n and x
    }
    if any(array.ndim or np.isnan(array) for array in given.values()):
        return None
    numbers = {name: array.item() for name, array in given.items()}
    return node._replace(inputs=node.inputs[:1], attributes=node.attributes | numbers)


def _cast_like_a_truth(node: Node, context: Context) -> Node | None:
    """Truth values are held as numbers, so their dtype would not tell."""
    like = context.maker(node.inputs[1])
    if like.kind not in TRUTHS and like.attributes.get("to") != np.dtype(bool):
        return None
    return node._replace(kind="Cast", inputs=node.inputs[:1], attributes={"to": np.dtype(bool)})


REWRITES: dict[str, Callable[[Node, Context], Node | None]] = {
    "Gather": _gather_of_every_cell,
    "Mul": _gated_by_itself,
    "Conv": _padded_conv,
    "Reshape": _group_norm,
    "Clip": _with_numbers,
    "Pow": _with_numbers,
    "CastLike": _cast_like_a_truth,
}


def rewritten(graph: Graph) -> list[Node]:
    """The graph's nodes, with each rewrite made where it fits."""
    context = Context(graph)
    return [
        (REWRITES[node.kind](node, context) or node) if node.kind in REWRITES else node
        for node in graph.nodes
    ]
