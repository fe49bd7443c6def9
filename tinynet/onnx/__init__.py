"""ONNX files, out and in. docs/onnx.md says what is covered."""

from tinynet.onnx.writing import export

__all__ = ["export"]
