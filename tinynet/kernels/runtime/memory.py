"""Recycle large blocks, because fresh ones cost a page fault for every 4 KB.

There is no lock and no finalizer written in Python. Each step is one call of a list or a dict, so
threads may share the pool, and Ctrl-C or a MemoryError at any line at worst drops a block.
"""

import ctypes
import math
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from tinynet.core.op import Shape

SMALL = 1 << 15  # bytes; below this, malloc recycles well enough
ALIGNMENT = 64

type Block = ctypes.Array[ctypes.c_char]


class Lease(weakref.ref[np.ndarray]):
    """Watches an array. When it and its views have died, the lease joins `_returned`."""

    __slots__ = ("block",)
    block: Block


_leases: dict[int, Lease] = {}  # a weak reference calls back only while it lives
_returned: deque[Lease] = deque()
_idle: dict[int, list[Block]] = defaultdict(list)  # by size; the last may still be in cache
_held = _most_in_use = 0


def _take(size: int) -> Block:
    """An idle block of that size, or a new one. The pool stays within 1.5 times the peak in use."""
    global _held, _most_in_use
    try:
        while _returned:
            lease = _returned.popleft()
            del _leases[id(lease)]
            _idle[len(lease.block)].append(lease.block)
        return _idle[size].pop()
    except IndexError:  # there is none, or another thread got there first
        pass
    for candidate in size, _rounded(size + 1), _rounded(size + size // 4):
        if _idle.get(candidate):
            with suppress(IndexError):
                return _idle[candidate].pop()
    lists = list(_idle.items())
    in_use = _held + size - sum([each * len(blocks) for each, blocks in lists])
    for each, blocks in lists:
        while blocks and _held + size > 1.5 * max(in_use, _most_in_use):
            del blocks[:1]
            _held -= each
    memory = np.empty(size + ALIGNMENT, np.uint8)
    _held, _most_in_use = _held + size, max(_most_in_use, in_use)
    # Not itself an array, so that views keep alive the array that is made on it.
    return (ctypes.c_char * size).from_buffer(memory, -memory.ctypes.data % ALIGNMENT)


def _rounded(size: int) -> int:
    """Up to one of eight sizes in each doubling."""
    step = 1 << (size.bit_length() - 4)
    return -(-size // step) * step


def empty(shape: Shape, dtype: np.dtype, strides: Shape | None = None) -> np.ndarray:
    """An array with no values yet. A large one is aligned, so no vector straddles a cache line."""
    size = math.prod(shape) * dtype.itemsize
    if size < SMALL:
        return np.ndarray(shape, dtype, None, 0, strides) if strides else np.empty(shape, dtype)
    return _leased(_rounded(size), shape, dtype, strides)


def maker(shape: Shape, dtype: np.dtype, strides: Shape | None = None) -> Callable[[], np.ndarray]:
    """`empty` for one form of array, with all that can be worked out beforehand."""
    size = math.prod(shape) * dtype.itemsize
    if size >= SMALL:
        return partial(_leased, _rounded(size), shape, dtype, strides)
    return partial(empty, shape, dtype, strides) if strides else partial(np.empty, shape, dtype)


def _leased(size: int, shape: Shape, dtype: np.dtype, strides: Shape | None) -> np.ndarray:
    block = _take(size)
    array: np.ndarray = np.ndarray(shape, dtype, block, 0, strides)
    lease = Lease(array, _returned.append)
    lease.block = block
    _leases[id(lease)] = lease
    return array


def copy(data: ArrayLike, dtype: np.dtype) -> np.ndarray:
    """`data` in C order."""
    if type(data) is not np.ndarray or data.nbytes < SMALL:
        return np.array(data, dtype, order="C")
    result = empty(data.shape, dtype)
    result[...] = data
    return result
