"""Keeping decoded files in memory. Decoding a JPEG costs more than all that is then done to it."""

import os
import threading
from collections.abc import Callable

import numpy as np

SLAB_BYTES = 2**25  # NumPy asks for huge pages for these, which spares most page faults


class Cache:
    """Arrays by file name, up to `megabytes`. A file that has changed is decoded again.

    Nothing is ever evicted: an epoch reads every file once, so a newcomer is worth no more.
    """

    def __init__(self, megabytes: float) -> None:
        self._megabytes, self._room = megabytes, megabytes * 2**20
        self._kept: dict[str, tuple[tuple[int, int], np.ndarray]] = {}
        self._slab, self._lock = np.empty(0, np.uint8), threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Cache, (self._megabytes,)

    def read(self, path: str, decode: Callable[[str], np.ndarray]) -> np.ndarray:
        """`decode(path)`, for reading only."""
        status = os.stat(path)
        version, kept = (status.st_mtime_ns, status.st_size), self._kept.get(path)
        if kept and kept[0] == version:
            return kept[1]
        array = decode(path)
        if (memory := self._reserve(array.nbytes)) is not None:
            copy = np.ndarray(array.shape, array.dtype, memory)
            copy[...] = array
            self._kept[path] = version, copy
        return array

    def _reserve(self, size: int) -> np.ndarray | None:
        size += -size % 64
        with self._lock:
            if size > len(self._slab):
                if size > self._room:
                    return None
                wanted = min(self._room, max(size, SLAB_BYTES - SLAB_BYTES % size))
                self._slab, self._room = np.empty(int(wanted), np.uint8), self._room - wanted
            memory, self._slab = self._slab[:size], self._slab[size:]
            return memory
