"""ONNX files, out and in. docs/onnx.md says what is covered."""

from tinynet.onnx.reading import OnnxNet, load_onnx
from tinynet.onnx.writing import export

__all__ = ["OnnxNet", "export", "load_onnx"]
