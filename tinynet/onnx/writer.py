"""Collect ONNX nodes and weights into a model. Arrays in ONNX are known by their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynet.core.graph import Graph, Value
from tinynet.core.op import INT64
from tinynet.onnx.batch import Filled, Linear

OPSET, IR_VERSION = 18, 8


class Writer:
    def __init__(self, onnx: Any, graph: Graph, filled: dict[Value, Filled]) -> None:
        self.onnx, self.graph = onnx, graph
        self.nodes: list[Any] = []
        self.weights: dict[str, np.ndarray] = {}
        self.names = dict(zip(graph.inputs, _numbered("input", len(graph.inputs))))
        self.truths: dict[Value, str] = {}  # comparisons, from before they became 0 and 1
        self._fold_constants()
        self.makers = {step.output: step for step in graph.steps}
        self.names |= {value: self.constant(array) for value, array in graph.constants.items()}
        self.batch = self.node("Squeeze", self.node("Shape", graph.inputs[0], end=1))
        self.names |= {value: self._fill(value, how.number) for value, how in filled.items()}

    def _fold_constants(self) -> None:
        known, left = self.graph.constants, []
        for step in self.graph.steps:
            fixed = all(type(n) is int for n in step.output.shape)
            fixed = fixed and _is_fixed(step.settings.get("key"))
            if fixed and all(x in known for x in step.inputs):
                with np.errstate(all="ignore"):
                    result = step.op.reference(*[known[x] for x in step.inputs], **step.settings)
                known[step.output] = np.asarray(result, step.output.dtype)
            else:
                left.append(step)
        self.graph.steps = left

    def _fill(self, value: Value, number: float | Linear | None) -> str:
        shape = self.integers(value.shape)
        if number is not None:
            return self.node("Expand", self.number(number, value.dtype), shape)
        count = self.node("ReduceProd", shape, keepdims=0)
        counting = self.node("Range", self.number(0), count, self.number(1))
        return self.cast(self.reshape(counting, value), value.dtype)

    def node(self, kind: str, *inputs: str | Value, **attributes: Any) -> str:
        name = f"{kind.lower()}{len(self.nodes)}"
        names = [x if isinstance(x, str) else self.names[x] for x in inputs]
        self.nodes.append(self.onnx.helper.make_node(kind, names, [name], name, **attributes))
        return name

    def constant(self, values: Any, dtype: Any = None) -> str:
        name = f"constant{len(self.weights)}"
        self.weights[name] = np.asarray(values, dtype, order="C")
        return name

    def cast(self, x: str | Value, dtype: Any) -> str:
        if isinstance(x, Value) and x.dtype == dtype:
            return self.names[x]
        return self.node("Cast", x, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def number(self, value: float | Linear | None, dtype: Any = INT64) -> str:
        if value is None:
            raise ValueError("a size depends on the batch size, and not as a * size + b")
        if not isinstance(value, Linear):
            return self.constant(value, dtype)
        scaled = self.node("Mul", self.cast(self.batch, float), self.constant(value.slope, float))
        return self.cast(self.node("Add", scaled, self.constant(value.offset, float)), dtype)

    def integers(self, values: Sequence[Any]) -> str:
        """A list of sizes or positions, some of which may follow the batch size."""
        if all(isinstance(n, int) for n in values):
            return self.constant(values, INT64)
        parts = [self.node("Unsqueeze", self.number(n), self.integers([0])) for n in values]
        return self.node("Concat", *parts, axis=0)

    def reshape(self, x: str | Value, like: Value) -> str:
        if 0 not in like.shape and sum(type(n) is not int for n in like.shape) <= 1:
            sizes = [n if type(n) is int else -1 for n in like.shape]
            return self.node("Reshape", x, self.integers(sizes))
        return self.node("Reshape", x, self.integers(like.shape), allowzero=1)

    def _declare(self, name: str, value: Value) -> Any:
        sizes = [
            n if type(n) is int else "batch" if n == Linear(1, 0) else None for n in value.shape
        ]
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        return self.onnx.helper.make_tensor_value_info(name, kind, sizes)

    def model(self, name: str) -> Any:
        """The nodes and weights that the outputs need, as a model."""
        helper, graph = self.onnx.helper, self.graph
        outputs = dict(zip(_numbered("output", len(graph.outputs)), graph.outputs))
        ends = [helper.make_node("Identity", [self.names[y]], [n], n) for n, y in outputs.items()]
        wanted, nodes = set(outputs), []
        for node in reversed(self.nodes + ends):
            if node.output[0] in wanted:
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
        for key, array in self.weights.items():  # added last, as each helper copies what it takes
            if key in wanted:
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                raw = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
                model.graph.initializer.add(
                    name=key, dims=array.shape, data_type=kind, raw_data=raw
                )
        return model


def _is_fixed(key: Any) -> bool:
    return all(map(_is_fixed, key)) if type(key) is tuple else not isinstance(key, Linear)


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}{i}" for i in range(count)]
