"""ONNX's operators as functions of tensors. Importing a family adds it to `OPERATORS`."""

from tinynet.onnx.reading.operators import arrays, layers, pointwise, recurrent, reductions, windows
from tinynet.onnx.reading.operators.table import OPERATORS, Operator

__all__ = [
    "OPERATORS",
    "Operator",
    "arrays",
    "layers",
    "pointwise",
    "recurrent",
    "reductions",
    "windows",
]
