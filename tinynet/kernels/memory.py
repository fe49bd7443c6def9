"""Recycle large blocks, because fresh ones cost a page fault for every 4 KB."""

import math
import os
import threading
from collections import deque
from typing import Any

import numpy as np

from tinynet.core.op import Shape

SMALL = 1 << 15  # bytes; below this, malloc recycles well enough
ALIGNMENT = 64

Block = tuple[np.ndarray, int]  # bytes, and the first aligned address in them
_returned: deque[Block] = deque()  # a finalizer may run at any moment, so it takes no lock
_idle: list[Block] = []  # the longest unused first
_lock = threading.Lock()
_in_use = _most_in_use = 0


class Lease:
    """The owner of an array's memory. When the last view of it dies, the block comes back."""

    __slots__ = ("__array_interface__", "block")

    def __init__(self, block: Block, shape: Shape, dtype: np.dtype, strides: Any) -> None:
        self.block = block
        self.__array_interface__ = {
            "data": (block[1], False), "shape": shape, "strides": strides,
            "typestr": dtype.str, "version": 3,
        }  # fmt: skip

    def __del__(self, give_back: Any = _returned.append) -> None:
        give_back(self.block)


def _take(size: int) -> Block:
    """An idle block that fits well, or a new one. Idle blocks never outweigh the peak in use."""
    global _in_use, _most_in_use
    with _lock:
        while _returned:
            _idle.append(_returned.popleft())
            _in_use -= len(_idle[-1][0])
        best, best_size = -1, size + size // 2
        for i in range(len(_idle) - 1, -1, -1):  # the latest may still be in cache
            if size <= len(_idle[i][0]) < best_size:
                best, best_size = i, len(_idle[i][0])
                if best_size == size:
                    break
        _in_use += best_size if best >= 0 else size
        if best >= 0:
            return _idle.pop(best)
        _most_in_use = max(_most_in_use, _in_use)
        excess = sum(len(memory) for memory, _ in _idle) + _in_use - 1.5 * _most_in_use
        while excess > 0:
            excess -= len(_idle.pop(0)[0])
    memory = np.empty(size, np.uint8)
    return memory, memory.ctypes.data + -memory.ctypes.data % ALIGNMENT


def empty(shape: Shape, dtype: np.dtype, strides: Shape | None = None) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    if size < SMALL:
        return np.ndarray(shape, dtype, strides=strides)
    return np.asarray(Lease(_take(size + ALIGNMENT), shape, dtype, strides))


def copy(data: Any, dtype: np.dtype) -> np.ndarray:
    """`data` in C order. A large array gets aligned, so that no vector straddles a cache line."""
    if type(data) is not np.ndarray or data.nbytes < SMALL:
        return np.array(data, dtype, order="C")
    result = empty(data.shape, dtype)
    result[...] = data
    return result


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
