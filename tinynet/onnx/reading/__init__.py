"""Import: read the file as a graph, and assemble a Block that runs it on tinynet's ops."""

from tinynet.core import extras
from tinynet.formats.files import PathLike
from tinynet.onnx.reading.net import OnnxNet


def load_onnx(path: PathLike) -> OnnxNet:
    """The net in an ONNX file, as a Block that predicts and trains at any batch size.

    Operators and attributes that tinynet lacks raise a ValueError that names them all. External
    data must lie in the file's folder. docs/onnx.md says what is covered.
    """
    extras.require("onnx", "load_onnx")
    from tinynet.onnx.reading import assembly, graph

    try:
        return assembly.assemble(graph.read(path))
    except (ValueError, IndexError) as error:
        raise ValueError(f"cannot load {path}: {error}") from error
