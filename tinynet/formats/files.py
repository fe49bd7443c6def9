"""What all formats share: writes that finish or leave no trace, and reads that trust no length."""

import io
import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

type PathLike = str | os.PathLike[str]
HELD_SECONDS = 3  # how long to wait for another program to let go of a file


def expand(path: PathLike) -> Path:
    """`path` with a leading ~ spelled out."""
    return Path(os.path.expanduser(path))


@contextmanager
def atomic_write(path: PathLike) -> Iterator[io.BufferedRandom]:
    """A binary file that takes the place of `path` only when the block ends without an error."""
    target = Path(os.path.realpath(expand(path)))  # write through a link, do not replace it
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it exists and is not an ordinary file")
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "x+b") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        try:
            os.replace(draft, target)
        except PermissionError:
            _replace_when_free(draft, target)
    finally:
        with suppress(OSError):  # it has gone, or else the first error is the one to show
            draft.unlink()


def _replace_when_free(draft: Path, target: Path) -> None:
    """Windows refuses while a virus scanner or a reader has either file open."""
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PermissionError),
        wait=tenacity.wait_exponential(0.01, max=0.25),
        stop=tenacity.stop_after_delay(HELD_SECONDS),
    )
    try:
        retrying(os.replace, draft, target)
    except tenacity.RetryError as error:
        raise PermissionError(
            f"cannot replace {target}: it is read-only, or open in another program. "
            "Close it there, or save under another name"
        ) from error.last_attempt.exception()


@contextmanager
def reading(path: PathLike, kind: str, *others: type[Exception]) -> Iterator[io.BufferedReader]:
    """Open `path`. A ValueError in the block, or one of `others`, comes out naming the file."""
    expected: tuple[type[Exception], ...] = (ValueError, *others)
    with open(os.path.expanduser(path), "rb") as file:
        try:
            yield file
        except expected as error:
            raise ValueError(f"cannot read {path} as {kind}: {error}") from error


class Reader:
    """Takes fields from a stream of at most `size` bytes, checking each length before use."""

    def __init__(self, stream: io.BufferedIOBase, size: int) -> None:
        self.stream, self.left = stream, size

    def array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """The next array, writable and in native byte order."""
        size = math.prod(shape) * dtype.itemsize
        if min(shape, default=0) < 0 or size > self.left:
            raise ValueError(
                f"it is cut short or damaged: {dtype.name} values of shape {shape} "
                f"cannot fit in the {self.left} bytes that are left"
            )
        raw = np.empty(size, np.uint8)
        if self.stream.readinto(raw.data) != size:
            raise ValueError(f"it is cut short: values of shape {shape} are incomplete")
        self.left -= size
        return raw.view(dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)

    def raw(self, size: int) -> bytes:
        """The next `size` bytes."""
        if size > self.left or len(content := self.stream.read(size)) != size:
            raise ValueError(f"it is cut short or damaged: a field of {size} bytes is incomplete")
        self.left -= size
        return content

    def fields(self, layout: str) -> tuple[Any, ...]:
        """The next numbers, in the notation of `struct`."""
        return struct.unpack(layout, self.raw(struct.calcsize(layout)))

    def finish(self) -> None:
        """Refuse anything after the last field."""
        if self.stream.read(1):
            raise ValueError("it is damaged: it holds more data than its header says")
