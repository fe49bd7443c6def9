"""Ops that work cell by cell. An op's own formula is its kernel."""

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step
from tinynet.core.op import FLOAT32, INT32, INT64
from tinynet.kernels.codegen import Bits, Count, Int, Vector
from tinynet.kernels.codegen.pointers import CELLS
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.epilogue import Cells, Results, length_of, vectors_of
from tinynet.kernels.ops.fusion import FLOAT64, Host, Term, layout
from tinynet.kernels.ops.sweeps import Source, Sweep, hints_for, swept
from tinynet.kernels.schedule.calls import Call
from tinynet.kernels.schedule.kernel import Input, Kernel, Work
from tinynet.kernels.schedule.views import channels_last

LOADABLE = CELLS.keys() - {FLOAT64}  # kernels read these as float32


def lower_pointwise(builder: Builder, step: Step) -> bool:
    """The rule for any op that has no other."""
    formula, inputs = step.op.formula, step.inputs
    if step.output.dtype != FLOAT32 or any([x.dtype not in LOADABLE for x in inputs]):
        return False
    if not formula or length_of(formula, len(inputs)) is None:
        return False
    terms = [builder[x] for x in inputs]
    builder[step.output] = builder.apply(formula, *terms, shape=step.output.shape)
    return True


def _is_set(x: Vector) -> Vector:
    return Vector.of(x != 0)


def _converted(builder: Builder, step: Step, term: Term) -> None:
    like = term.like
    builder.store(builder.apply(np.copy, term), builder.room(step.output, like and like.order))


def lower_cast(builder: Builder, step: Step) -> bool:
    (x,), new = step.inputs, step.output.dtype
    if x.dtype in LOADABLE and new == FLOAT32:
        builder[step.output] = builder.apply(np.copy, builder[x])
    elif x.dtype == FLOAT32 and new in (INT32, INT64, np.bool_):
        term = builder.apply(_is_set, builder[x]) if new.kind == "b" else builder[x]
        _converted(builder, step, term)
    else:
        return False
    return True


def _outside(x: Vector, low: Vector, high: Vector) -> Vector:
    return Vector.of(~((x >= low) & (x < high) & (x == x.intrinsic("floor"))))


def check_range(builder: Builder, term: Term, low: int, high: int) -> None:
    """Refuse all but the whole numbers from `low` up to `high`."""
    bounds = builder.number(low), builder.number(high)
    builder.check(builder.apply(_outside, term, *bounds, shape=term.shape))


def lower_as_index(builder: Builder, step: Step) -> bool:
    (x,), low, high = step.inputs, step.settings["low"], step.settings["high"]
    if x.dtype != FLOAT32 and (x.dtype not in LOADABLE or max(-low, high) >= 2**24):
        return False  # float32 would round it
    check_range(builder, builder[x], low, high)
    _converted(builder, step, builder[x])
    return True


def lower_refuse(builder: Builder, step: Step) -> bool:
    x, wrong = step.inputs
    if wrong.dtype not in LOADABLE:
        return False
    builder.check(builder[wrong])
    builder[step.output] = builder[x]
    return True


@Kernel
def dropout_mask(
    work: Work, rows: Int, key: Input, least: Int, factor: Input, cells: Cells, *, sweep: Sweep
) -> None:
    """A hash of each cell's position decides whether it is kept."""
    seed, kept = Bits.of(key[0]), factor.splat()

    def begin(first: Int, count: Int) -> Source:
        def source(row: Int, column: Int, width: Count) -> list[Results]:
            start = Bits.ramp() + ((first + row) * cells.columns + column)
            hashes = [ops.scramble(start + at, seed) for at, _ in vectors_of(width)]
            return [[(x >= least).select(kept, 0) for x in hashes]]

        return source

    sweep.run(work, cells, rows, begin)


def lower_dropout_mask(builder: Builder, step: Step) -> bool:
    shape, (least, factor) = step.output.shape, ops.keep_rule(step.settings["rate"])
    if step.output.dtype != FLOAT32 or not shape:
        return False
    key, scale = builder.view(builder[step.inputs[0]]), builder.view(builder.number(factor))

    def emit(host: Host) -> list[Call]:
        _, axis, units, sweep, cells = swept(host, host.batch, [layout(shape, host.order)], 6)
        rows = int(np.prod(cells.shape[:-1]))
        arguments = {"key": key, "least": least, "factor": scale, "cells": cells, "sweep": sweep}
        return [Call(dropout_mask, axis, units, hints_for(host), rows=rows, **arguments)]

    host = builder.host(shape, channels_last(4) if len(shape) == 4 else range(len(shape)), emit)
    host.batch = builder.samples(shape)
    builder[step.output] = host.results[0]
    return True
