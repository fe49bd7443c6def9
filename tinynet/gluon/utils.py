"""Helpers for training loops."""

import math
import warnings
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from tinynet.context import Context, require_cpu
from tinynet.core.tape import Mode
from tinynet.core.window import whole_numbers
from tinynet.gluon.download import check_sha1, download
from tinynet.tensor import Tensor
from tinynet.tensor.numpy_style import preferred

__all__ = ["check_sha1", "clip_global_norm", "download", "split_and_load", "split_data"]

MAX_EMPTY_SLICES = 1024  # a last batch may be smaller than the number of contexts


def split_data(
    data: Tensor, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[Tensor]:
    """Cut `data` in `num_slice` along `batch_axis`. Unless `even_split`, sizes may differ by 1.

    >>> [part.tolist() for part in split_data(Tensor([1, 2, 3]), 2, even_split=False)]
    [[1.0, 2.0], [3.0]]
    """
    size = data.shape[batch_axis]
    whole_numbers("num_slice", num_slice)
    if num_slice > size + MAX_EMPTY_SLICES:
        raise ValueError(f"cannot split {size} examples in {num_slice} slices. Ask for fewer")
    if even_split and size % num_slice:
        raise ValueError(
            f"cannot split {size} examples evenly in {num_slice}. Pass even_split=False"
        )
    each, extra = divmod(size, num_slice)
    bounds = [each * i + min(i, extra) for i in range(num_slice + 1)]
    return [data.slice_axis(batch_axis, *ends) for ends in pairwise(bounds)]


def split_and_load(
    data: Tensor | ArrayLike,
    ctx_list: Sequence[Context],
    batch_axis: int = 0,
    even_split: bool = True,
) -> list[Tensor]:
    """One slice of the batch for each context."""
    require_cpu(ctx_list)
    data = data if isinstance(data, Tensor) else preferred(Tensor(data))
    return [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)


def clip_global_norm(
    arrays: Sequence[Tensor], max_norm: float, check_isfinite: bool = True
) -> float:
    """Scale the arrays in place to a joint norm of at most `max_norm`. Returns the old norm."""
    if not max_norm >= 0:
        raise ValueError(f"max_norm must be at least 0, got {max_norm!r}")
    arrays = list({id(array): array for array in arrays}.values())  # a shared one counts once
    with Mode(recording=False):
        norm = math.hypot(*[float(_widened(array).norm()) for array in arrays])
        if not math.isfinite(norm):
            if check_isfinite:
                warnings.warn(f"the arrays' norm is {norm}, so they were not scaled", stacklevel=2)
        elif norm > max_norm:
            for array in arrays:
                if array.dtype == np.float16:
                    array[...] = _widened(array) * (max_norm / norm)
                else:
                    array *= max_norm / norm
    return norm


def _widened(array: Tensor) -> Tensor:
    """float16 ends at 65504, and a factor of 1e-8 is zero in it."""
    return array.astype("float32") if array.dtype == np.float16 else array
