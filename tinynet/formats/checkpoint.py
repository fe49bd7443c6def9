"""Saving and loading arrays (.params or .safetensors) and a Trainer's state."""

import io
import json
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinynet.formats import params
from tinynet.formats.files import PathLike, Reader, atomic_write, reading
from tinynet.formats.params import Arrays

STATE_MAGIC, STATE_VERSION = b"TNSTATE\n", 2
METADATA_KEY = "tinynet"
SAFETENSORS_DTYPES = {
    "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}": dtype
    for dtype in params.DTYPES
}


def save_arrays(path: PathLike, arrays: Arrays, metadata: Mapping[str, Any] | None = None) -> None:
    """Write a list or dict of arrays, as safetensors if the name ends so, else as MXNet does.

    Only safetensors has room for `metadata`: settings that JSON can hold, such as class names.
    """
    if metadata is not None and not _is_safetensors(path):
        raise ValueError(f"{path} has no room for metadata. Use a name that ends in .safetensors")
    arrays = _storable(arrays)
    notes = None if metadata is None else {METADATA_KEY: json.dumps(dict(metadata))}
    with atomic_write(path) as file:
        if _is_safetensors(path):
            import safetensors.numpy

            named = arrays if isinstance(arrays, dict) else dict(zip(_positions(arrays), arrays))
            file.write(safetensors.numpy.save(named, notes))
        else:
            file.writelines(params.encode(arrays))


def load_arrays(path: PathLike) -> Arrays:
    """Read what `save_arrays`, MXNet or safetensors wrote. A damaged file raises ValueError."""
    if not _is_safetensors(path):
        with reading(path, "an MXNet array file") as file:
            return params.decode(Reader(file, os.fstat(file.fileno()).st_size))
    import safetensors

    with _reading_safetensors(path) as (file, _):
        entries = dict(safetensors.deserialize(file.read()))
        named = {name: _from_safetensors(name, **entries[name]) for name in sorted(entries)}
    positions = _positions(named)
    return [named[name] for name in positions] if set(positions) == set(named) else named


def load_metadata(path: PathLike) -> dict[str, Any]:
    """The `metadata` that was saved with the arrays of a safetensors file. It may be empty."""
    with _reading_safetensors(path) as (_, notes):
        metadata = json.loads(notes.get(METADATA_KEY, "{}"))
        if not isinstance(metadata, dict):
            raise ValueError("its metadata has no names")
        return metadata


@contextmanager
def _reading_safetensors(path: PathLike) -> Iterator[tuple[io.BufferedReader, dict[str, str]]]:
    """The file and its notes, once its header has been checked against its size."""
    import safetensors

    with reading(path, "safetensors", safetensors.SafetensorError, RecursionError) as file:
        with safetensors.safe_open(file.name, "np") as checked:
            notes = checked.metadata() or {}
        yield file, notes


def save_state(path: PathLike, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write settings that JSON can hold and named arrays, with a version and a checksum."""
    text = json.dumps(meta).encode()
    head = STATE_MAGIC + struct.pack("<IQ", STATE_VERSION, len(text)) + text
    checksum = 0
    with atomic_write(path) as file:
        for piece in (head, *params.encode(_storable(arrays))):
            file.write(piece)
            checksum = zlib.crc32(piece, checksum)
        file.write(struct.pack("<I", checksum))


def load_state(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Read what `save_state` wrote, in any version. A damaged file raises ValueError."""
    with reading(path, "a Trainer's state", RecursionError) as file:
        if file.read(len(STATE_MAGIC)) != STATE_MAGIC:
            raise ValueError(
                "it does not start as one does (MXNet's are pickles, which are unsafe)"
            )
        body = file.read(max(0, os.fstat(file.fileno()).st_size - len(STATE_MAGIC) - 4))
        reader = Reader(io.BytesIO(body), len(body))
        version, length = reader.fields("<IQ")
        if not 1 <= version <= STATE_VERSION:
            raise ValueError(
                f"it has format version {version}; this tinynet reads 1 to {STATE_VERSION}"
            )
        if struct.pack("<I", zlib.crc32(body, zlib.crc32(STATE_MAGIC))) != file.read():
            raise ValueError("it is cut short or damaged: its checksum does not match")
        meta, arrays = json.loads(reader.raw(length)), params.decode(reader) or {}
        if not (isinstance(meta, dict) and isinstance(arrays, dict)):
            raise ValueError("its settings or arrays have no names")
        return meta, arrays


def _is_safetensors(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".safetensors")


def _positions(arrays: Arrays) -> list[str]:
    """The names under which safetensors, which has no lists, holds the items of one."""
    return [f"[{index}]" for index in range(len(arrays))]


def _storable(arrays: Arrays) -> Arrays:
    """The arrays as plain little-endian memory, which is what both writers copy."""

    def plain(name: object, array: np.ndarray) -> np.ndarray:
        dtype = array.dtype.newbyteorder("<")
        if dtype not in params.DTYPES:
            raise TypeError(f"cannot save array {name!r}: files cannot hold its dtype, {dtype}")
        return np.asarray(array, dtype, order="C")

    if not isinstance(arrays, dict):
        return [plain(index, array) for index, array in enumerate(arrays)]
    for name in arrays:
        if not isinstance(name, str) or name == "__metadata__":
            raise TypeError(f"cannot save under the name {name!r}: use another string")
    return {name: plain(name, array) for name, array in arrays.items()}


def _from_safetensors(name: str, dtype: str, shape: list[int], data: bytearray) -> np.ndarray:
    if dtype == "BF16":  # NumPy lacks it, but it is the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if dtype not in SAFETENSORS_DTYPES:
        raise ValueError(f"array {name!r} has the unsupported dtype {dtype}")
    return np.frombuffer(data, SAFETENSORS_DTYPES[dtype]).reshape(shape).copy()
