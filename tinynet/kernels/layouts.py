"""The two orders in which kernels store arrays: C order, and channels-last.

Channels-last is C order with axis 1 moved to the end. NumPy sees it as a strided view, so shapes
stay (batch, channels, height, width) throughout.
"""

import math
from collections.abc import Sequence

import numpy as np

from tinynet.core.op import Shape, Shaped

type Form = tuple[Shape, np.dtype, Shape]  # an array's shape, dtype and strides


def has_two_orders(shape: Shape) -> bool:
    """Whether the two orders differ for that shape."""
    return len(shape) > 2 and shape[1] > 1 and math.prod(shape[2:]) > 1


def in_memory_order[T](per_axis: Sequence[T], last: bool) -> tuple[T, ...]:
    """One item for each axis, outermost first. `last` means channels-last."""
    return (per_axis[0], *per_axis[2:], per_axis[1]) if last else tuple(per_axis)


def is_channels_last(array: np.ndarray) -> bool:
    """Whether it is channels-last with no gaps, and not also in C order."""
    if array.flags.c_contiguous or array.ndim < 3:
        return False
    return array.transpose(in_memory_order(range(array.ndim), True)).flags.c_contiguous


def strides_of(spec: Shaped, last: bool) -> Shape | None:
    """In bytes, or None for C order."""
    if not (last and has_two_orders(spec.shape)):
        return None
    sizes = in_memory_order(spec.shape, True)
    first, *middle, channel = (
        spec.dtype.itemsize * math.prod(sizes[i + 1 :]) for i in range(len(sizes))
    )
    return first, channel, *middle
