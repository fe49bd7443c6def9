"""What neural nets need beside `np`: activations, masks, files, and the switch `set_np`."""

from os import PathLike
from typing import Any

from tinynet import nd
from tinynet.context import Context, cpu, current_context, gpu, num_gpus
from tinynet.nd import save, waitall
from tinynet.np import random
from tinynet.npx import neural
from tinynet.npx.detection import multibox_prior, roi_pooling
from tinynet.npx.neural import *  # noqa: F403
from tinynet.tensor.numpy_style import Preference, adopt

__all__ = [
    "Context", "cpu", "current_context", "gpu", "is_np_array", "load", "multibox_prior", "num_gpus",
    "reset_np", "roi_pooling", "save", "seed", "set_np", "waitall",
]  # fmt: skip
__all__ += neural.__all__

seed = random.seed


def set_np(shape: bool = True, array: bool = True) -> None:
    """From now on, new parameters, data loaders and `image.imread` give `np` arrays.

    `np`'s own functions always do, and `nd`'s never. `array=False` undoes it. Arrays may always
    have no axes or no elements, so `shape` cannot be off while `array` is on.
    """
    if array and not shape:
        raise ValueError("np arrays need NumPy's shapes. Call set_np() with no arguments")
    Preference.numpy = bool(array)


def reset_np() -> None:
    """Undo `set_np`. Arrays that exist already keep their kind."""
    set_np(array=False)


def is_np_array() -> bool:
    """Whether `set_np` is in force."""
    return Preference.numpy


is_np_shape = is_np_array


def load(file: str | PathLike[str]) -> Any:
    """Read what `save` wrote: a dict if the arrays have names, and otherwise a list."""
    arrays = nd.load(file)
    if isinstance(arrays, dict):
        return {name: adopt(x) for name, x in arrays.items()}
    return [adopt(x) for x in arrays]
