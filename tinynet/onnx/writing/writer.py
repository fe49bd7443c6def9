"""Collect ONNX nodes and weights into a model. Arrays in ONNX are known by their names."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinynet.core.graph import Graph, Value
from tinynet.core.op import INT64, Op
from tinynet.plans.batch import Filled, Linear
from tinynet.plans.rewrite import fold_constants

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, ValueInfoProto

OPSET, IR_VERSION = 18, 8


class Writer:
    """The file so far. `names` says what each value of the graph is called in it."""

    def __init__(self, onnx: ModuleType, graph: Graph, filled: dict[Value, Filled]) -> None:
        self.onnx, self.graph = onnx, graph
        self.nodes: list[NodeProto] = []
        self.weights: dict[str, np.ndarray] = {}
        self.names = dict(zip(graph.inputs, _numbered("input", len(graph.inputs))))
        self.truths: dict[Value, str] = {}  # comparisons, from before they became 0 and 1
        self.makers = {step.output: step for step in graph.steps}
        # With every value as an output, the parts of a folded result stay at hand for the mappings.
        folded = fold_constants(replace(graph, outputs=[*graph.constants, *self.makers]))
        graph.steps, graph.constants = folded.steps, folded.constants
        self.names |= {value: self.constant(array) for value, array in graph.constants.items()}
        at = graph.inputs[0].shape.index(Linear(1, 0))
        self.batch = self.node("Squeeze", self.node("Shape", graph.inputs[0], start=at, end=at + 1))
        self.names |= {value: self._fill(value, how.number) for value, how in filled.items()}

    def _fill(self, value: Value, number: float | Linear | None) -> str:
        shape = self.integers(value.shape)
        if number is not None:
            return self.node("Expand", self.number(number, value.dtype), shape)
        count = self.node("ReduceProd", shape, keepdims=0)
        counting = self.node("Range", self.number(0), count, self.number(1))
        return self.cast(self.reshape(counting, value), value.dtype)

    def operands(self, value: Value | None, op: Op) -> tuple[Value | None, ...]:
        """What `op` made `value` from, or two Nones if it did not."""
        step = self.makers.get(value) if value else None
        return step.inputs if step and step.op is op else (None, None)

    def node(self, kind: str, *inputs: str | Value, output: int = 0, **attributes: Any) -> str:
        """Add a node, and return the name of its `output`: by default, the first."""
        name = f"{kind.lower()}{len(self.nodes)}"
        names = [x if isinstance(x, str) else self.names[x] for x in inputs]
        outputs = [f"{name}_unused{n}" for n in range(output)] + [name]
        self.nodes.append(self.onnx.helper.make_node(kind, names, outputs, name, **attributes))
        return name

    def typed(self, kind: str, like: Value, *inputs: Value, **attributes: Any) -> str:
        """A node whose inputs are cast to the dtype of `like`, since ONNX never mixes dtypes."""
        return self.node(kind, *[self.cast(x, like.dtype) for x in inputs], **attributes)

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name = f"constant{len(self.weights)}"
        self.weights[name] = np.asarray(values, dtype, order="C")
        return name

    def cast(self, x: str | Value, dtype: DTypeLike) -> str:
        if isinstance(x, Value) and x.dtype == dtype:
            return self.names[x]
        return self.node("Cast", x, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def number(self, value: float | Linear | None, dtype: DTypeLike = INT64) -> str:
        if value is None:
            raise ValueError("a size depends on the batch size, and not as a * size + b")
        if not isinstance(value, Linear):
            return self.constant(value, dtype)
        scaled = self.node("Mul", self.cast(self.batch, float), self.constant(value.slope, float))
        return self.cast(self.node("Add", scaled, self.constant(value.offset, float)), dtype)

    def integers(self, values: Sequence[int | Linear | None]) -> str:
        """A list of sizes or positions, some of which may follow the batch size."""
        if all(isinstance(n, int) for n in values):
            return self.constant(np.array(values, INT64))
        parts = [self.node("Unsqueeze", self.number(n), self.integers([0])) for n in values]
        return self.node("Concat", *parts, axis=0)

    def reshape(self, x: str | Value, like: Value) -> str:
        if 0 not in like.shape and sum(type(n) is not int for n in like.shape) <= 1:
            sizes = [n if type(n) is int else -1 for n in like.shape]
            return self.node("Reshape", x, self.integers(sizes))
        return self.node("Reshape", x, self.integers(like.shape), allowzero=1)

    def _declare(self, name: str, value: Value) -> ValueInfoProto:
        sizes = [
            n if type(n) is int else "batch" if n == Linear(1, 0) else None for n in value.shape
        ]
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        return self.onnx.helper.make_tensor_value_info(name, kind, sizes)

    def model(self, name: str) -> tuple[ModelProto, dict[str, np.ndarray]]:
        """The nodes that the outputs need, as a model, and apart from it their weights."""
        helper, graph = self.onnx.helper, self.graph
        outputs = dict(zip(_numbered("output", len(graph.outputs)), graph.outputs))
        ends = [helper.make_node("Identity", [self.names[y]], [n], n) for n, y in outputs.items()]
        wanted, nodes = set(outputs), []
        for node in reversed(self.nodes + ends):
            if node.output[-1] in wanted:
                wanted.update(node.input)
                nodes.append(node)
        body = helper.make_graph(
            nodes[::-1],
            name or "net",
            [self._declare(self.names[x], x) for x in graph.inputs],
            [self._declare(*output) for output in outputs.items()],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(
            body, opset_imports=opsets, ir_version=IR_VERSION, producer_name="tinynet"
        )
        return model, {name: array for name, array in self.weights.items() if name in wanted}


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}{i}" for i in range(count)]
