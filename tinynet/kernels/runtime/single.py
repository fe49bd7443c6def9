"""Kernels for one op at a time: the same programs that plans use, for a graph of one step."""

import functools
from typing import Any

import numpy as np

from tinynet.core.graph import Graph, Step, Value
from tinynet.core.op import FLOAT32, Op, Shape, Spec
from tinynet.kernels.layouts import Form, is_channels_last, strides_of
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.fusion import Term
from tinynet.kernels.runtime import memory
from tinynet.kernels.runtime.program import NOTHING, Pass, Program, external
from tinynet.kernels.schedule.placement import Placement
from tinynet.kernels.schedule.stages import stages_of
from tinynet.kernels.schedule.views import Buffer, View

PROGRAMS_KEPT = 256
type Settings = tuple[tuple[str, Any], ...]


def run_op(
    op: Op,
    forms: tuple[Form, ...],
    named: Settings,
    spec: Spec,
    arrays: list[np.ndarray],
    out: np.ndarray | None,
) -> np.ndarray | None:
    """The result, or None if it is for the reference. `out` may be the first array."""
    program, orders, scattered = _program(op, forms, named, spec)
    if program is None:
        return None
    if scattered:
        arrays = [in_order(x, False) if i in scattered else x for i, x in enumerate(arrays)]
    if out is not None:
        same_order = arrays[0] is out and orders[0] == bool(program.outputs[0].strides)
        if not same_order or spec != (out.shape, out.dtype):
            return None
    outputs, _ = program.forward(arrays, NOTHING, None if out is None else [out])
    return outputs[0] if outputs else None


@functools.lru_cache(PROGRAMS_KEPT)
def _program(
    op: Op, forms: tuple[Form, ...], named: Settings, spec: Spec
) -> tuple[Program | None, list[bool], list[int]]:
    """Also returns which inputs are channels-last, and the positions of those in neither order."""
    arrays = [
        np.lib.stride_tricks.as_strided(np.empty(1, dtype), shape, strides)
        for shape, dtype, strides in forms
    ]
    orders = [is_channels_last(x) for x in arrays]
    scattered = [i for i, x in enumerate(arrays) if not (orders[i] or x.flags.c_contiguous)]
    inputs, output = [Value(x.shape, x.dtype) for x in arrays], Value(*spec)
    graph = Graph(inputs, [Step(op, tuple(inputs), dict(named), output)], [output])
    try:
        program = Program(graph, None, orders)
    except OverflowError:
        return None, orders, scattered
    return program if program.passes[1].native else None, orders, scattered


def pass_of(builder: Builder) -> Pass:
    stages = stages_of(builder.take_calls())
    return Pass(stages, Placement([[], stages]), 1)


def in_order(array: np.ndarray, last: bool) -> np.ndarray:
    """A copy in C order or channels-last."""
    copy = memory.empty(array.shape, array.dtype, strides_of(array, last))
    reach = sum([abs(step) * size for step, size in zip(array.strides, array.shape)])
    if array.dtype == FLOAT32 and array.flags.aligned and reach < 2**32:
        _copying(array.shape, array.strides, last).run(NOTHING, NOTHING, (array, copy))
    else:
        copy[...] = array
    return copy


@functools.lru_cache(PROGRAMS_KEPT)
def _copying(shape: Shape, strides: Shape, last: bool) -> Pass:
    builder, source = Builder(), View(Buffer(0, slot=0), 0, shape, tuple([n // 4 for n in strides]))
    builder.store(Term.of(source), external(1, Value(shape, FLOAT32), last))
    return pass_of(builder)
