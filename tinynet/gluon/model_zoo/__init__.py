"""Well-known nets, some with pretrained weights."""

from tinynet.gluon.model_zoo import vision

__all__ = ["vision"]
