"""Helpers for training loops."""

import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from tinynet.context import Context, require_cpu
from tinynet.core.tape import Mode
from tinynet.core.window import whole_numbers
from tinynet.gluon.download import download as download
from tinynet.tensor import Tensor


def split_data(
    data: Tensor, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[Tensor]:
    size = data.shape[batch_axis]
    whole_numbers("num_slice", num_slice)
    if even_split and size % num_slice:
        raise ValueError(
            f"cannot split {size} examples evenly in {num_slice}. Pass even_split=False"
        )
    each, extra = divmod(size, num_slice)
    bounds = [each * i + min(i, extra) for i in range(num_slice + 1)]
    return [data.slice_axis(batch_axis, *ends) for ends in pairwise(bounds)]


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[Tensor]:
    """One slice of the batch for each context."""
    require_cpu(ctx_list)
    data = data if isinstance(data, Tensor) else Tensor(data)
    return [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)


def clip_global_norm(
    arrays: Sequence[Tensor], max_norm: float, check_isfinite: bool = True
) -> float:
    """Scale the arrays in place to a joint norm of at most `max_norm`. Returns the old norm."""
    if not max_norm >= 0:
        raise ValueError(f"max_norm must be at least 0, got {max_norm!r}")
    arrays = list(arrays)
    with Mode(recording=False):
        norm = math.hypot(*[float(array.norm()) for array in arrays])
        if not math.isfinite(norm):
            if check_isfinite:
                warnings.warn(f"the arrays' norm is {norm}, so they were not scaled", stacklevel=2)
        elif norm > max_norm:
            for array in arrays:
                array *= max_norm / norm
    return norm
