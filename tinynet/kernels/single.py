"""Kernels for one op at a time: the same programs that plans use, for a graph of one step."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinynet.core.graph import Graph, Step, Value
from tinynet.core.op import FLOAT32, Op, Shape, Spec
from tinynet.kernels import memory
from tinynet.kernels.layouts import is_channels_last, strides_of
from tinynet.kernels.lower import Builder, pointwise, shape
from tinynet.kernels.placement import Placement
from tinynet.kernels.program import NOTHING, Pass, build
from tinynet.kernels.stages import stages_of

PROGRAMS_KEPT = 128


def run_op(op: Op, forms: Any, named: Any, spec: Spec, arrays: list[Any], out: Any) -> Any:
    """`forms` has each array's shape, dtype and strides. `out` may be the first array."""
    program, orders, scattered = _program(op, forms, named, spec)
    if program is None:
        return None
    if scattered:
        arrays = [x.copy() if i in scattered else x for i, x in enumerate(arrays)]
    if out is not None:
        same_order = arrays[0] is out and orders[0] == bool(program.outputs[0][2])
        if not same_order or spec != (out.shape, out.dtype):
            return None
    outputs, _ = program.forward(arrays, NOTHING, None if out is None else [out])
    return outputs and outputs[0]


def _like(shape: Shape, dtype: np.dtype, strides: Shape) -> np.ndarray:
    """An array with no memory behind it, to ask about its order."""
    return np.lib.stride_tricks.as_strided(np.empty(1, dtype), shape, strides)


@functools.lru_cache(PROGRAMS_KEPT)
def _program(op: Op, forms: Any, named: Any, spec: Spec) -> tuple[Any, list[bool], list[int]]:
    """Also returns which inputs are channels-last, and the positions of those in neither order."""
    arrays = [_like(*form) for form in forms]
    orders = [is_channels_last(x) for x in arrays]
    scattered = [i for i, x in enumerate(arrays) if not (orders[i] or x.flags.c_contiguous)]
    inputs, output = [Value(x.shape, x.dtype) for x in arrays], Value(*spec)
    program = build(
        Graph(inputs, [Step(op, tuple(inputs), dict(named), output)], [output]), None, orders
    )
    return program if program and program.passes[1].native else None, orders, scattered


def _empty_builder() -> Builder:
    return Builder(Graph([], [], []), None)


def _pass_of(builder: Builder) -> Pass:
    stages = stages_of(builder.take_calls())
    return Pass(stages, Placement([stages]), 0)


def copied(array: np.ndarray, last: bool) -> np.ndarray | None:
    """A copy in C order or channels-last, or None if no kernel reads this array's strides."""
    found = _copying(array.shape, array.strides, last)
    if found is None:
        return None
    copy = memory.empty(array.shape, FLOAT32, found[1])
    found[0].run(NOTHING, NOTHING, (array, copy))
    return copy


@functools.lru_cache(PROGRAMS_KEPT)
def _copying(sizes: Shape, strides: Shape, last: bool) -> tuple[Pass, Shape | None] | None:
    builder, array, x = _empty_builder(), _like(sizes, FLOAT32, strides), Value(sizes, FLOAT32)
    source = builder.external(x.size)
    if array.flags.c_contiguous or is_channels_last(array):
        builder.settle(x, source, not last)
    elif last or not shape.gather_rows(builder, array, source, x):
        return None
    builder.expose(builder.get(x, last))
    return _pass_of(builder), strides_of(x, last)


def update(formula: Callable[..., Any], groups: Sequence[Sequence[Any]], sizes: Shape) -> None:
    step = _update(formula, len(groups[0]), groups[0][-1].size, sizes)
    step.run(NOTHING, NOTHING, [array for group in groups for array in group])


@functools.lru_cache(16)
def _update(formula: Callable[..., Any], arrays: int, settings: int, sizes: Shape) -> Pass:
    builder = _empty_builder()
    for size in sizes:
        refs = [builder.external(size) for _ in range(arrays - 1)]
        numbers = builder.external(settings)
        pointwise.update(builder, formula, refs, [numbers.part(i, 1) for i in range(settings)])
    return _pass_of(builder)
