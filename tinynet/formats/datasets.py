"""The files of the classic image sets: IDX (MNIST and its relatives) and CIFAR's binary batches."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np

from tinynet.formats.files import PathLike, Reader, expand, reading

IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
# A gzipped file may unpack to this many times its size, or to this many bytes. MNIST's ratio is 5.
MAX_GZIP_RATIO, ANY_RATIO_BYTES = 50, 2**24
DEFLATE_BEST_RATIO = 1032
CIFAR_PIXELS = 3 * 32 * 32
CIFAR_CHUNK = 100  # records read at a time, which stay in cache while their planes are interleaved


def read_idx(path: PathLike) -> np.ndarray:
    """The array in an IDX file, gzipped or not, whatever its name says."""
    with reading(path, "an IDX file", EOFError, gzip.BadGzipFile, zlib.error) as file:
        size, zipped = os.fstat(file.fileno()).st_size, file.peek(2)[:2] == b"\x1f\x8b"
        if zipped:
            size = min(size * DEFLATE_BEST_RATIO, max(size * MAX_GZIP_RATIO, ANY_RATIO_BYTES))
        reader = Reader(gzip.GzipFile(fileobj=file) if zipped else file, size)
        zero, code, axes = reader.fields(">HBB")
        if zero or code not in IDX_DTYPES or not axes:
            raise ValueError("it does not start as one does")
        shape, dtype = reader.fields(f">{axes}I"), np.dtype(IDX_DTYPES[code])
        if zipped and math.prod(shape) * dtype.itemsize > reader.left:
            raise ValueError(
                f"its shape {shape} is over {MAX_GZIP_RATIO} times the size of the gzipped file; "
                "if that is right, unzip it first"
            )
        array = reader.array(shape, dtype)
        reader.finish()
        return array


def read_cifar(
    paths: PathLike | list[Path], classes: tuple[int, ...] = (10,)
) -> tuple[np.ndarray, np.ndarray]:
    """Images (n, 32, 32, 3) and labels (n, len(classes)), from one file or several.

    CIFAR-100's `classes` are (20, 100).
    """
    files, width = paths if isinstance(paths, list) else [paths], len(classes) + CIFAR_PIXELS
    sizes = [expand(path).stat().st_size for path in files]
    images = np.empty((sum(sizes) // width, 32, 32, 3), np.uint8)
    labels, done = np.empty((len(images), len(classes)), np.int32), 0
    for path, size in zip(files, sizes):
        with reading(path, "a binary CIFAR batch") as file:
            if not size or size % width:
                raise ValueError(
                    f"its {size} bytes are not a whole number of {width}-byte records (the "
                    "'python' version of CIFAR is a pickle, which is unsafe: get the binary one)"
                )
            reader = Reader(file, size)
            while count := min(reader.left // width, CIFAR_CHUNK):
                records, some = (
                    reader.array((count, width), images.dtype),
                    slice(done, done + count),
                )
                labels[some], done = records[:, : len(classes)], done + count
                planes = records[:, len(classes) :].reshape(count, 3, 32, 32)
                np.stack(list(planes.swapaxes(0, 1)), axis=-1, out=images[some])
            if (labels[:done] >= classes).any():
                most = labels[:done].max(0)
                raise ValueError(f"it has labels up to {most} for {list(classes)} classes")
    return images, labels
