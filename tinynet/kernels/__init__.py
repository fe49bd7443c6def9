"""Fast CPU code on raw float32 arrays. LLVM is loaded when the first kernel is needed.

codegen/    the kernel language, and compiling it
schedule/   calls, the stages that they run in, and their memory
ops/        the kernels, each beside the rule that turns an op into calls of it
runtime/    programs, the threads that run them, and the choice between kernels and NumPy
"""

import functools
import importlib
import math
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tinynet.core.graph import Graph, Value
from tinynet.core.op import FLOAT32, Op, Shaped, Spec
from tinynet.kernels.layouts import Form, has_two_orders, is_channels_last, strides_of
from tinynet.kernels.runtime import choice, memory
from tinynet.kernels.runtime.choice import (
    available,
    force,
    get_num_threads,
    profile,
    set_num_threads,
    worthwhile,
)

if TYPE_CHECKING:
    from tinynet.kernels.runtime.program import Program

__all__ = [
    "available", "choice", "compile_graph", "force", "get_num_threads", "in_order",
    "is_channels_last", "memory", "profile", "run_op", "set_num_threads", "update", "worthwhile",
]  # fmt: skip


@functools.cache
def _loaded(module: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.runtime.{module}")


def _in_range(arrays: Iterable[Shaped]) -> bool:
    return all([0 < math.prod(x.shape) <= choice.MOST_CELLS for x in arrays])


def run_op(
    op: Op, arrays: list[np.ndarray], settings: dict[str, Any], out: np.ndarray | None = None
) -> tuple[Spec, np.ndarray | None]:
    """Check the inputs. Return the result's Spec, and the result unless it is for the reference."""
    forms = tuple([(x.shape, x.dtype, x.strides) for x in arrays])
    named = tuple(settings.items()) if settings else ()
    spec, by_kernel = _verdict(op, forms, named, choice.path)
    if not by_kernel:
        return spec, None
    return spec, _loaded("single").run_op(op, forms, named, spec, arrays, out)


@functools.lru_cache(1024)
def _verdict(
    op: Op, forms: tuple[Form, ...], named: tuple[tuple[str, Any], ...], path: str
) -> tuple[Spec, bool]:
    """For a small array, working this out takes longer than the op. `path` only keys the cache."""
    inputs, settings = [Value(shape, dtype) for shape, dtype, _ in forms], dict(named)
    spec = op.spec(*inputs, **settings)
    amount = choice.work(op, inputs, settings, spec)
    return spec, choice.wanted(amount) and _in_range([*inputs, spec])


def compile_graph(
    forward: Graph, backward: Graph | None, last: Sequence[bool], steady: Iterable[int]
) -> Program | None:
    """None if some array is empty, or too large for kernels to address."""
    steps = forward.steps + (backward.steps if backward else [])
    if not _in_range([*forward.inputs, *[step.output for step in steps]]):
        return None
    try:
        return _loaded("program").Program(forward, backward, last, steady)
    except OverflowError:
        return None


def in_order(array: np.ndarray, last: bool) -> np.ndarray:
    """The array in C order, or channels-last. It is copied only if need be."""
    last = last and has_two_orders(array.shape)
    if is_channels_last(array) if last else array.flags.c_contiguous:
        return array
    if array.dtype == FLOAT32 and choice.wanted(4 * array.size) and _in_range([array]):
        return _loaded("single").in_order(array, last)
    copy = memory.empty(array.shape, array.dtype, strides_of(array, last))
    copy[...] = array
    return copy


def c_ordered(array: np.ndarray) -> np.ndarray:
    return array if array.flags.c_contiguous else in_order(array, False)


def update(formula: Callable[..., Any], groups: Sequence[Sequence[np.ndarray]]) -> bool:
    """Do an optimizer's step, if that is worth it. A group's arrays are alike, and in C order."""
    sizes = tuple([group[0].size for group in groups if group[0].dtype == FLOAT32])
    amount = 20 * sum(sizes) + 20_000 * len(sizes)  # each NumPy call has a cost of its own
    if len(sizes) < len(groups) or not choice.wanted(amount) or max(sizes) > choice.MOST_CELLS:
        return False
    return _loaded("updates").update(formula, groups, sizes)
