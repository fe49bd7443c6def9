"""Export: trace the net, put each op in ONNX's terms, and save the result."""

from collections.abc import Sequence

from tinynet.core import extras
from tinynet.formats.files import PathLike
from tinynet.gluon.block import Block
from tinynet.onnx.writing.batch import free_graph
from tinynet.onnx.writing.files import check, save
from tinynet.onnx.writing.mappings import mapping_of
from tinynet.onnx.writing.writer import Writer
from tinynet.tensor import Tensor


def export(path: PathLike, net: Block, inputs: Sequence[Tensor], name: str) -> None:
    """Write what `net` predicts for inputs like these, at any batch size."""
    onnx = extras.require("onnx", "export_onnx")
    try:
        graph, filled = free_graph(net, inputs)
        writer = Writer(onnx, graph, filled)
        for step in graph.steps:
            if not (mapping := mapping_of(step.op)):
                raise ValueError(f"the op {step.op} has no ONNX mapping")
            writer.names[step.output] = mapping(writer, step.output, *step.inputs, **step.settings)
        model, weights = writer.model(name)
        check(model, weights)
    except (ValueError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"cannot export {name} to ONNX: {error}") from error
    save(path, model, weights)
