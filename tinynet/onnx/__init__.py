"""Export to ONNX, from traced graphs. docs/onnx.md says what is covered."""

from collections.abc import Callable, Sequence
from typing import Any

from tinynet.core import extras
from tinynet.formats.files import PathLike, atomic_write
from tinynet.onnx.batch import free_graph
from tinynet.onnx.mappings import MAPPINGS
from tinynet.onnx.writer import Writer
from tinynet.tensor import Tensor


def export(path: PathLike, net: Callable[..., Any], inputs: Sequence[Tensor], name: str) -> None:
    """Write what `net` predicts for inputs like these, at any batch size."""
    onnx = extras.require("onnx", "export_onnx")
    try:
        graph, filled = free_graph(net, inputs)
        writer = Writer(onnx, graph, filled)
        for step in graph.steps:
            if step.op not in MAPPINGS:
                raise ValueError(f"the op {step.op} has no ONNX mapping")
            mapping = MAPPINGS[step.op]
            writer.names[step.output] = mapping(writer, step.output, *step.inputs, **step.settings)
        content = writer.model(name).SerializeToString()
        onnx.checker.check_model(content, full_check=True)
    except (ValueError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"cannot export {name} to ONNX: {error}") from error
    with atomic_write(path) as file:
        file.write(content)
