"""Read a file into plain data, refusing at once all that `OPERATORS` does not implement."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, inliner, numpy_helper

from tinynet.formats.files import PathLike, expand
from tinynet.onnx.reading.operators import OPERATORS
from tinynet.onnx.reading.steps import Guards, Port, working

NEWEST_OPSET = 29  # the last whose changes the operators follow
DTYPES = "BOOL DOUBLE FLOAT FLOAT16 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"


class Node(NamedTuple):
    """One use of an operator. An input or output that is left out is called ""."""

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    guards: Guards = ()


@dataclass
class Graph:
    """A file's contents. The branches of an If are in line, each node with its conditions."""

    opset: int
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    initializers: dict[str, np.ndarray] = field(default_factory=dict)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    shapes: dict[str, list[int]] = field(default_factory=dict)  # where known; an open size is 0
    lacking: list[str] = field(default_factory=list)


def read(path: PathLike) -> Graph:
    """The graph in `path`. A ValueError says what is wrong with it, or what tinynet lacks."""
    from google.protobuf.message import DecodeError

    try:
        # This refuses external data that lies outside the file's folder, by a link or otherwise.
        model = onnx.load(expand(path), format="protobuf")
        model = inliner.inline_local_functions(model) if model.functions else model
    except DecodeError as error:
        raise ValueError(f"it is not an ONNX model, or it is cut short ({error})") from error
    except onnx.checker.ValidationError as error:
        raise ValueError(f"its external data must be files in its own folder. {error}") from error
    if not model.graph.output:
        raise ValueError("it is not an ONNX model: it has no outputs")
    versions = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    graph = Graph(max(versions, default=1))
    if graph.opset > NEWEST_OPSET:
        graph.lacking.append(f"opset {graph.opset} (the newest that it knows is {NEWEST_OPSET})")
    _add_nodes(graph, model.graph, {}, ())
    given = [x for x in model.graph.input if x.name not in graph.initializers]
    graph.inputs = [_port(graph, x) for x in given]
    graph.outputs = [_port(graph, y) for y in model.graph.output]
    for info in model.graph.value_info:
        graph.shapes[info.name] = [n.dim_value for n in info.type.tensor_type.shape.dim]
    graph.lacking += _lacking(graph)
    if graph.lacking:
        raise ValueError(f"tinynet lacks {'; '.join(dict.fromkeys(graph.lacking))}")
    return graph


def _dtype(graph: Graph, code: int) -> np.dtype | None:
    if (name := TensorProto.DataType.Name(code)) in DTYPES.split():
        return helper.tensor_dtype_to_np_dtype(code)
    if code:
        graph.lacking.append(f"the type {name.lower()}")
    return None


def _array(graph: Graph, tensor: TensorProto) -> np.ndarray:
    dtype = _dtype(graph, tensor.data_type)
    return (
        np.empty(0)
        if dtype is None
        else numpy_helper.to_array(tensor).astype(working(dtype), copy=False)
    )


def _port(graph: Graph, info: onnx.ValueInfoProto) -> Port:
    if (kind := info.type.WhichOneof("value")) not in ("tensor_type", None):
        graph.lacking.append(f"the type {kind.removesuffix('_type')}")
    tensor = info.type.tensor_type
    sizes = [n.dim_value if n.dim_value > 0 else None for n in tensor.shape.dim]
    shape = tuple(sizes) if tensor.HasField("shape") else None
    return Port(info.name, shape, _dtype(graph, tensor.elem_type))


def _attribute(graph: Graph, attribute: AttributeProto) -> object:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.TENSOR:
        return _array(graph, value)
    if attribute.name == "to" and attribute.type == AttributeProto.INT:
        dtype = _dtype(graph, value)
        return None if dtype is None else working(dtype)
    if isinstance(value, list):
        return tuple(x.decode(errors="replace") if isinstance(x, bytes) else x for x in value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _add_nodes(
    graph: Graph, body: onnx.GraphProto, outer: Mapping[str, str], guards: Guards
) -> list[str]:
    """Add a graph, or a branch with its own names made unique. Returns its outputs' names."""
    own = [x.name for x in body.initializer] + [name for n in body.node for name in n.output]
    names = {**outer, **{name: f"{name} {guards}" for name in own if name and guards}}
    for tensor in body.initializer:
        graph.initializers[names.get(tensor.name, tensor.name)] = _array(graph, tensor)
    if body.sparse_initializer:
        graph.lacking.append("sparse weights")
    for node in body.node:
        kind = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        inputs, outputs = (tuple(names.get(x, x) for x in xs) for xs in (node.input, node.output))
        attributes: dict[str, Any] = {a.name: _attribute(graph, a) for a in node.attribute}
        if kind == "Constant":
            graph.constants[outputs[0]] = _constant(graph, *attributes.popitem())
        elif kind == "If":
            for branch, taken in ("then_branch", True), ("else_branch", False):
                inner = (*guards, (inputs[0], taken))
                results = _add_nodes(graph, attributes[branch], names, inner)
                pairs = zip(results, outputs)
                graph.nodes += [Node("Identity", (x,), (y,), {}, inner) for x, y in pairs]
        else:
            graph.nodes.append(Node(kind, inputs, outputs, attributes, guards))
    return [names.get(y.name, y.name) for y in body.output]


def _constant(graph: Graph, name: str, value: Any) -> np.ndarray:
    if name == "value":
        return value
    if name.startswith(("value_float", "value_int")):
        return np.array(value, np.float32 if "float" in name else np.int64)
    graph.lacking.append(f"Constant with {name}")
    return np.empty(0)


def _lacking(graph: Graph) -> Iterator[str]:
    used = {name for node in graph.nodes for name in node.inputs} | {y.name for y in graph.outputs}
    for node in graph.nodes:
        if node.kind not in OPERATORS:
            yield node.kind
            continue
        outputs = [n for n, name in enumerate(node.outputs) if name and name in used]
        for what in OPERATORS[node.kind].lacks(node.inputs, node.attributes, outputs):
            yield f"{node.kind} with {what}"
