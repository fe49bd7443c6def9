"""Fast CPU code on raw float32 arrays. Numba is imported when the first kernel is needed.

choice     whether kernels are worth it
lower/     from a graph's ops to kernel calls
stages     calls grouped for threads and cache; `placement` gives their buffers memory
schedule   all that, written down for native code
program    running those on arrays, with `threads` and `memory`; `single` does it for one op
native/    the kernels, and the loop that threads run
"""

import functools
import importlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tinynet.core.graph import Graph, Value
from tinynet.core.op import FLOAT32, Op, Spec
from tinynet.kernels import choice, memory
from tinynet.kernels.choice import available, force, get_num_threads, set_num_threads, worthwhile
from tinynet.kernels.layouts import has_two_orders, is_channels_last, strides_of

__all__ = [
    "available", "choice", "compile_graph", "force", "get_num_threads", "in_order",
    "is_channels_last", "memory", "run_op", "set_num_threads", "update", "worthwhile",
]  # fmt: skip


@functools.cache
def _loaded(module: str) -> Any:
    return importlib.import_module(f"{__name__}.{module}")


def _in_range(arrays: Iterable[Any]) -> bool:
    return all(0 < math.prod(x.shape) <= choice.MOST_CELLS for x in arrays)


def run_op(
    op: Op, arrays: list[Any], settings: dict[str, Any], out: Any = None
) -> tuple[Spec, np.ndarray | None]:
    """Check the inputs. Return the result's Spec, and the result unless it is for the reference."""
    forms = tuple([(x.shape, x.dtype, x.strides) for x in arrays])
    named = tuple(settings.items()) if settings else ()
    spec, by_kernel = _verdict(op, forms, named, choice.path)
    if not by_kernel:
        return spec, None
    return spec, _loaded("single").run_op(op, forms, named, spec, arrays, out)


@functools.lru_cache(1024)
def _verdict(op: Op, forms: Any, named: Any, path: str) -> tuple[Spec, bool]:
    """For a small array, working this out takes longer than the op. `path` only keys the cache."""
    inputs, settings = [Value(shape, dtype) for shape, dtype, _ in forms], dict(named)
    spec = op.spec(*inputs, **settings)
    amount = choice.work(op, inputs, settings, spec)
    return spec, choice.wanted(amount) and _in_range([*inputs, spec])


def compile_graph(
    forward: Graph, backward: Graph | None, last: Sequence[bool], steady: Iterable[int]
) -> Any:
    """A `program.Program`, or None if some array is empty or too large for one."""
    steps = forward.steps + (backward.steps if backward else [])
    if not _in_range([*forward.inputs, *[step.output for step in steps]]):
        return None
    return _loaded("program").build(forward, backward, last, steady)


def in_order(array: np.ndarray, last: bool) -> np.ndarray:
    """The array in C order, or channels-last. It is copied only if need be."""
    last = last and has_two_orders(array.shape)
    if is_channels_last(array) if last else array.flags.c_contiguous:
        return array
    if array.dtype == FLOAT32 and choice.wanted(4 * array.size) and _in_range([array]):
        copy = _loaded("single").copied(array, last)
        if copy is not None:
            return copy
    copy = memory.empty(array.shape, array.dtype, strides_of(array, last))
    copy[...] = array
    return copy


def c_ordered(array: np.ndarray) -> np.ndarray:
    return array if array.flags.c_contiguous else in_order(array, False)


def update(formula: Callable[..., Any], groups: Sequence[Sequence[np.ndarray]]) -> bool:
    """Do an optimizer's step, if that is worth it. A group's arrays are alike, and in C order."""
    weights = [group[0] for group in groups]
    sizes = tuple([weight.size for weight in weights if weight.dtype == FLOAT32])
    amount = 20 * sum(sizes) + 20_000 * len(sizes)  # each NumPy call has a cost of its own
    # The cache of kernels would not notice a change to a formula of the user's own.
    if (
        len(sizes) < len(groups)
        or formula.__module__ != "tinynet.optimizer"
        or not choice.wanted(amount)
    ):
        return False
    _loaded("single").update(formula, groups, sizes)
    return True
