"""File formats, on raw NumPy arrays. docs/formats.md gives their layouts."""

from tinynet.formats.checkpoint import (
    load_arrays,
    load_metadata,
    load_state,
    save_arrays,
    save_state,
)
from tinynet.formats.datasets import read_cifar, read_idx
from tinynet.formats.files import PathLike, atomic_write, expand
from tinynet.formats.pictures import PICTURE_SUFFIXES, decode_picture, read_mask, read_picture

__all__ = [
    "PICTURE_SUFFIXES",
    "PathLike",
    "atomic_write",
    "decode_picture",
    "expand",
    "load_arrays",
    "load_metadata",
    "load_state",
    "read_cifar",
    "read_idx",
    "read_mask",
    "read_picture",
    "save_arrays",
    "save_state",
]
