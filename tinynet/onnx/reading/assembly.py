"""Make a net of a file's graph: fold constants, find the weights, and give each node a layer."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tinynet.gluon import nn
from tinynet.gluon.block import Block
from tinynet.gluon.parameter import Parameter
from tinynet.onnx.reading.graph import Graph, Node
from tinynet.onnx.reading.net import OnnxNet
from tinynet.onnx.reading.operators import OPERATORS
from tinynet.onnx.reading.rewrites import rewritten
from tinynet.onnx.reading.steps import OnnxLayer, Step, Values
from tinynet.tensor import Tensor

MEASURED = {"Shape": 0, "Size": 0, "CastLike": 1}  # the input whose values each does not read
WEIGHTS = {"weight", "recurrence", "bias", "gamma", "beta", "slope"}  # as the operators call them
STATISTICS = "running_mean", "running_var", "moving_mean", "moving_variance"
SCALINGS, MOST_COLOURS = {"Add", "Sub", "Mul", "Div"}, 4


class Assembly:
    """The net so far. `add` takes the nodes in order."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.stored = graph.constants | graph.initializers
        self.origins = {name: name for name in graph.initializers}
        if not any(array.dtype.kind == "f" for array in graph.initializers.values()):
            self.origins |= _weights_among_constants(graph)
        self.settings = _settings(graph.nodes)
        self.varying = {x.name for x in graph.inputs}  # with the inputs' values, or with weights
        self.learnt: set[str] = set()  # the part of those that a weight reaches
        self.defined = {"", *self.stored, *self.varying}
        self.tied: dict[str, Parameter] = {}
        self.steps: list[Step] = []
        self.counts: Counter[str] = Counter()

    def add(self, node: Node) -> None:
        self._require_defined(node.inputs)
        self.defined.update(node.outputs)
        if node.kind == "Identity" and node.inputs[0] in self.origins and not node.guards:
            self.stored[node.outputs[0]] = self.stored[node.inputs[0]]
            self.origins[node.outputs[0]] = self.origins[node.inputs[0]]
            return
        self._add_step(self._with_weights_apart(node))

    def _add_step(self, node: Node) -> None:
        name = f"{node.kind.lower()}{self.counts[node.kind]}"
        self.counts[node.kind] += 1
        layer, slots = self._layer(node, name)
        inputs = tuple(node.inputs[slot] for slot in slots)
        known = frozenset(n for n, slot in enumerate(slots) if slot in OPERATORS[node.kind].known)
        reads, has_weights = {*inputs, *dict(node.guards)} - {""}, len(slots) < len(node.inputs)
        varies = has_weights or not self.varying.isdisjoint(_sources(node))
        step = Step(name, node.kind, inputs, node.outputs, known, node.guards, layer, not varies)
        if varies:
            self.varying.update(node.outputs)
            self.learnt.update(node.outputs if has_weights or reads & self.learnt else ())
        if varies or node.guards or not reads <= self.stored.keys():
            self.steps.append(step)
        else:
            values = Values(self._tensors(reads))
            step.run(layer.forward, step.arguments(values), values)
            self.stored |= {y: values[y].asnumpy() for y in node.outputs if y in values}

    def _with_weights_apart(self, node: Node) -> Node:
        """A weight that is joined to a batch, as a class token is, must be able to grow with it."""
        inputs = list(node.inputs)
        for slot, name in enumerate(node.inputs):
            if node.kind == "Concat" and self._is_weight(node, slot):
                inputs[slot] = f"{node.outputs[0]} part {slot}"
                self._add_step(Node("Identity", (name,), (inputs[slot],), {}, node.guards))
        return node._replace(inputs=tuple(inputs))

    def _require_defined(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.defined:
                raise ValueError(f"it is damaged: it reads {name!r} before anything makes it")

    def _layer(self, node: Node, name: str) -> tuple[Block, list[int]]:
        """The node's layer, and the inputs that it must be called with."""
        operator = OPERATORS[node.kind]
        if node.kind == "BatchNormalization" and set(node.inputs[1:]) <= self.stored.keys():
            return _batch_norm(node, [self.stored[x] for x in node.inputs[1:]], name), [0]
        told = {"opset": self.graph.opset, "outputs": len(node.outputs)}
        attributes = node.attributes | {
            key: told[key] for key in told if key in operator.parameters
        }
        try:
            operator.signature.bind(*node.inputs, **attributes)
        except TypeError as error:
            raise ValueError(f"it is damaged: in a {node.kind} node, {error}") from error
        weights = {
            slot: self._parameter(x, f"{name}_{operator.input_name(slot)}")
            for slot, x in enumerate(node.inputs)
            if self._is_weight(node, slot)
        }
        others = [slot for slot in range(len(node.inputs)) if slot not in weights]
        return OnnxLayer(node.kind, attributes, weights, f"{name}_"), others

    def _is_weight(self, node: Node, slot: int) -> bool:
        """ONNX does not say which arrays are learnt, so this goes by how each is used."""
        name, operator = node.inputs[slot], OPERATORS[node.kind]
        if name not in self.origins or slot in (*operator.known, MEASURED.get(node.kind)):
            return False
        array, role = self.stored[name], operator.input_name(slot)
        if array.dtype.kind != "f" or not array.size or not np.isfinite(array).all():
            return False
        if role in WEIGHTS:
            # Keras's LayerNormalization has a BatchNormalization that neither scales nor shifts.
            return node.kind != "BatchNormalization" or array.min() < array.max()
        is_setting = name in self.settings or role.startswith("initial")
        is_statistic = (node.kind, slot) == ("Div", 1) or any(s in name for s in STATISTICS)
        scales_input = node.kind in SCALINGS and self.learnt.isdisjoint(node.inputs)
        if is_setting or is_statistic or (scales_input and array.size <= MOST_COLOURS):
            return False
        return array.size > 1 or (node.kind == "Add" and array.shape == (1,))

    def _parameter(self, stored_as: str, name: str) -> Parameter:
        array, origin = self.stored[stored_as], self.origins[stored_as]
        # Exporters store equal arrays once, so a row of ones or zeros is not a tied weight.
        if origin not in self.tied or array.min() == array.max():
            self.tied[origin] = Parameter(name, dtype=array.dtype)
            self.tied[origin].set_data(array)
        return self.tied[origin]

    def _tensors(self, names: set[str]) -> dict[str, Tensor]:
        return {x: Tensor(self.stored[x], self.stored[x].dtype) for x in names if x in self.stored}

    def net(self) -> OnnxNet:
        outputs = [y.name for y in self.graph.outputs]
        self._require_defined(outputs)
        constants = self._tensors({name for step in self.steps for name in step.reads} | {*outputs})
        layers = {step.name: step.layer for step in self.steps}
        return OnnxNet(self.graph.inputs, self.graph.outputs, self.steps, layers, constants)


def assemble(graph: Graph) -> OnnxNet:
    graph.nodes = rewritten(graph)
    assembly = Assembly(graph)
    for node in graph.nodes:
        assembly.add(node)
    return assembly.net()


def _sources(node: Node) -> list[str]:
    """The names of the values on which the node's own depend."""
    inputs = [x for slot, x in enumerate(node.inputs) if slot != MEASURED.get(node.kind)]
    return [*inputs, *dict(node.guards)]


def _settings(nodes: Sequence[Node]) -> set[str]:
    """The values from which sizes, scales and other Python numbers are computed."""
    found: set[str] = set()
    for node in reversed(nodes):
        found.update(x for slot, x in enumerate(node.inputs) if slot in OPERATORS[node.kind].known)
        if not found.isdisjoint(filter(None, node.outputs)):
            found.update(_sources(node))
    return found


def _weights_among_constants(graph: Graph) -> dict[str, str]:
    """Some exporters write all their weights as Constant nodes."""
    return {
        name: name
        for node in graph.nodes
        for slot, name in zip(OPERATORS[node.kind].inputs, node.inputs)
        if name in graph.constants and slot.name in WEIGHTS
    }


def _batch_norm(node: Node, arrays: list[np.ndarray], name: str) -> nn.BatchNorm:
    how = {key: value for key, value in node.attributes.items() if key in ("epsilon", "momentum")}
    layer = nn.BatchNorm(**how, prefix=f"{name}_")
    layer.cast(arrays[0].dtype)
    params = layer.gamma, layer.beta, layer.running_mean, layer.running_var
    for param, array in zip(params, arrays):
        param.set_data(array)
    return layer
