"""Ops that move values. Most only give a buffer another name."""

import math

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.op import FLOAT32, INT32, INT64, Spec
from tinynet.kernels import layouts
from tinynet.kernels.calls import Ref
from tinynet.kernels.lower.builder import FLAG, Builder, grid, vectors
from tinynet.kernels.native import moves
from tinynet.kernels.native.cpu import LANES

WHOLE_AXIS = (None, None, None)
MOST_POSITIONS = 2**24  # bounds the time and memory that planning a move takes


def lower_reshape(builder: Builder, step: Step) -> None:
    builder.reshape(step.inputs[0], step.output)


def lower_transpose(builder: Builder, step: Step) -> bool:
    (x,), axes, y = step.inputs, step.settings["axes"], step.output
    ndim = len(axes)
    if ndim > 2 and axes == layouts.in_memory_order(range(ndim), True):
        builder.settle(y, builder.get(x, True))
    elif ndim > 2 and layouts.in_memory_order(axes, True) == tuple(range(ndim)):
        builder.settle(y, builder.get(x), True)
    elif axes == (*range(ndim - 2), ndim - 1, ndim - 2):
        builder.transpose(builder.get(x), builder.result(y), math.prod(x.shape[:-2]), *x.shape[-2:])
    else:
        return _lower_rearrangement(builder, step)
    return True


def _around(shape: tuple[int, ...], axis: int, last: bool) -> tuple[int, int]:
    """How many cells come before `axis` in memory, and how many after."""
    order = layouts.in_memory_order(range(len(shape)), last)
    sizes, at = layouts.in_memory_order(shape, last), order.index(axis)
    return math.prod(sizes[:at]), math.prod(sizes[at + 1 :])


def lower_concat(builder: Builder, step: Step) -> None:
    y, axis = step.output, step.settings["axis"]
    last = any(map(builder.is_last, step.inputs))
    rows, inner = _around(y.shape, axis, last)
    sources = [builder.get(x, last) for x in step.inputs]
    target, offset = builder.result(y, last), 0
    for x, source in zip(step.inputs, sources):
        size = 1, x.shape[axis] * inner
        samples = builder.samples(y) if axis else -1
        builder.place(
            source, target, rows, size, size, (0, 0), y.shape[axis] * inner, offset, samples
        )
        offset += size[1]


def gather_rows(builder: Builder, view: np.ndarray, source: Ref, y: Value) -> bool:
    """Copy a slice of an array, if its last axes are still whole runs of cells."""
    lead, width = view.ndim, 1
    while lead and (view.strides[lead - 1] == 4 * width or view.shape[lead - 1] == 1):
        lead, width = lead - 1, width * view.shape[lead - 1]
    axes = [(n, stride // 4) for n, stride in zip(view.shape[:lead], view.strides)]
    span = sum(n * step for n, step in axes)
    if width < LANES or min(view.strides) < 0 or span >= 2**31:
        return False
    rows = y.size // width
    axis = builder.split(rows, rows * (10 + 3 * vectors(width)))
    starts = builder.table(grid(*axes))
    builder.call(moves.copy_rows, axis, rows, width, starts, source, builder.result(y))
    return True


def _lower_picks(builder: Builder, step: Step) -> bool:
    """One array of indices along one axis, as in Embedding."""
    (x, picks, *_), y, taking = step.inputs, step.output, step.op is ops.index
    *before, key = step.settings["key"]
    if key is not ops.ARRAY or any(part != WHOLE_AXIS for part in before) or picks.dtype != INT64:
        return False
    axis, table = len(before), x if taking else y
    last = builder.is_last(x) and len(picks.shape) == 1
    (matrices, width), rows = _around(table.shape, axis, last), table.shape[axis]
    samples, lines = builder.samples(y) if axis else 0, y.size // width
    cost = 4 * vectors(width) * matrices * (picks.size + (picks.size if taking else rows))
    # Each task of `add_rows` reads all the picks of its matrix, so few may share one.
    over = builder.split(lines, cost, samples, grain=1 if taking else -(-rows // 4))
    arrays = builder.get(x, last), builder.result(y, last)
    arrays = (arrays[0].own, arrays[1].own) if over is builder.batch else arrays
    kernel, flag = (moves.take_rows, [FLAG]) if taking else (moves.add_rows, [])
    builder.call(kernel, over, lines, rows, width, builder.get(picks), picks.size, *arrays, *flag)
    return True


def lower_index(builder: Builder, step: Step) -> bool:
    """Also `scatter`, which pads with zeros what `index` crops."""
    x, y, cropping = step.inputs[0], step.output, step.op is ops.index
    if x.dtype != FLOAT32:
        return False
    if step.inputs[1:]:
        return _lower_picks(builder, step)
    *before, key = step.settings["key"] or [None]
    axis, plain = len(before), all(part == WHOLE_AXIS for part in before)
    if isinstance(key, int) and axis == 0 and cropping:
        builder.settle(y, builder.get(x).part(key % x.shape[0] * y.size, y.size))
    elif plain and isinstance(key, tuple) and key[2] in (None, 1):
        last = builder.is_last(x)
        rows, inner = _around(x.shape, axis, last)
        start = slice(*key).indices((x if cropping else y).shape[axis])[0] * inner
        old, new = (1, x.shape[axis] * inner), (1, y.shape[axis] * inner)
        corner, samples = (0, -start if cropping else start), builder.samples(y) if axis else -1
        source = builder.get(x, last)
        builder.place(source, builder.result(y, last), rows, old, new, corner, samples=samples)
    else:
        return _lower_rearrangement(builder, step)
    return True


def _lower_rearrangement(builder: Builder, step: Step) -> bool:
    """Any fixed move. The op's reference, run on the cells' own positions, says where each goes."""
    (x,), y = step.inputs, step.output
    if len(builder.makers) == 1 or max(x.size, y.size) > MOST_POSITIONS:
        return False  # for a lone op, NumPy is about as quick
    was_last = builder.is_last(x)
    last = was_last and layouts.has_two_orders(y.shape) and y.shape[:2] == x.shape[:2]
    positions = layouts.view(np.arange(1, x.size + 1, dtype=INT32), Spec(x.shape, INT32), was_last)
    moved = step.op.reference(positions, **step.settings) - 1  # so `scatter`'s zeros become -1
    sources = moved.transpose(layouts.in_memory_order(range(moved.ndim), last)).reshape(-1)
    samples = builder.samples(y) if _keeps_samples(moved, x) else 0
    width = math.gcd(_run_length(sources), y.size // (samples or 1))
    rows, arrays = y.size // width, [builder.get(x, was_last), builder.result(y, last)]
    axis = builder.split(rows, rows * (3 + 3 * vectors(width)), samples)
    arrays = [ref.own for ref in arrays] if axis is builder.batch else arrays
    builder.call(moves.copy_rows, axis, rows, width, builder.table(sources[::width]), *arrays)
    return True


def _keeps_samples(moved: np.ndarray, x: Value) -> bool:
    if moved.shape[:1] != x.shape[:1] or not x.shape:
        return False
    owners = moved.reshape(len(moved), -1) // (x.size // len(moved))
    return bool(((owners == np.arange(len(moved))[:, None]) | (owners < 0)).all())


def _run_length(sources: np.ndarray) -> int:
    """The widest rows such that each is all zeros, or one stretch of the source."""
    before, after = sources[:-1], sources[1:]
    goes_on = np.where(before < 0, after < 0, after == before + 1)
    return int(np.gcd.reduce(np.flatnonzero(~goes_on) + 1, initial=len(sources)))
