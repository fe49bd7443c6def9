"""Calls of the matrix-product kernel, and the rearranging of weights into its panels."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.op import FLOAT32
from tinynet.kernels.calls import Axis, Ref
from tinynet.kernels.lower.builder import CONTINUING, LATER_ARGUMENTS, Builder, grid, vectors
from tinynet.kernels.lower.pointwise import Expression
from tinynet.kernels.lower.reduce import add_parts
from tinynet.kernels.native import matmul as native
from tinynet.kernels.native import moves
from tinynet.kernels.native.cpu import FREE_MASKS, LANES, REGISTERS

# A tile's height for each width in vectors. It must fit the registers, with room for the operands.
TILE_ROWS = {1: 8, 2: 8, 3: 8} if REGISTERS == 32 else {1: 8, 2: 6, 3: 4}
ROW_BLOCK = 192  # rows of `a` that stay in cache while the panels of `b` go by
NARROW_PENALTY = 1.2  # a tile one vector wide waits for its loads
CACHED_CELLS = 64_000  # weights of up to this size stay in a core's cache


def _row_cost(width: int, n: int) -> float:
    """Vector multiply-adds for a row of `width` cells, in tiles that are `n` vectors wide."""
    return -(-vectors(width) // n) * n * (NARROW_PENALTY if n == 1 else 1)


def tile_vectors(width: int) -> int:
    return min((3, 2, 1), key=lambda n: _row_cost(width, n))


def panel_width(width: int) -> int:
    return tile_vectors(width) * LANES


def cost(rows: int, depth: int, width: int) -> float:
    """Two vector multiply-adds a cycle, and a little for starting and storing each tile."""
    return rows * (depth + 4) * _row_cost(width, tile_vectors(width)) / 2


class Left(NamedTuple):
    """A matrix read through tables: cell (m, k) is at rows[m] + steps[k]."""

    ref: Ref
    rows: np.ndarray
    steps: np.ndarray
    group: int = 0


class Right(NamedTuple):
    """A matrix with contiguous rows, `step` apart. With a `panel` stride, it is in panels."""

    ref: Ref
    step: int
    panel: int = 0
    group: int = 0


class Target(NamedTuple):
    ref: Ref
    rows: np.ndarray
    group: int = 0


def call(
    builder: Builder, axis: Axis, split: int, a: Left, b: Right, c: Target, width: int,
    groups: int = 1, bias: Ref | None = None, adding: Any = 0, **hints: Any,
) -> None:  # fmt: skip
    rows, depth, n = len(a.rows), len(a.steps), tile_vectors(width)
    units = (rows, depth, groups * -(-width // (n * LANES)))[split]
    height = TILE_ROWS[n]
    if split == native.BY_DEPTH and (height + 2) * n + 2 <= REGISTERS - 2:
        height += (
            -(-rows // (height + 1)) * (height + 1) < -(-rows // height) * height
        )  # less waste
    row_block = ROW_BLOCK // height * height
    depth_block = 1024 if b.panel else 128  # if `b` is not in panels, a block must fit in L1
    if width >= 512 and not b.panel:  # with little to reuse, sweep along the rows of `c` or `b`
        row_block = height if depth <= 64 else row_block
        depth_block = 16 if rows < 3 * height else depth_block
    blocks = -(-depth // depth_block)
    hints["tiles"] = groups * -(-width // (n * LANES)) * -(-rows // height) * blocks
    hints["cycles"] = groups * cost(rows, depth, width)
    kernel = native.matmul, height, n, n if FREE_MASKS else vectors(-width % (n * LANES))
    builder.call(
        kernel, axis, units, split, rows, depth, width, groups,
        a.ref, builder.table(a.rows), builder.table(a.steps), a.group,
        b.ref, b.step, b.panel or n * LANES, b.group, c.ref, builder.table(c.rows), c.group,
        bias or builder.table(0), int(bias is not None), adding,
        row_block, -(-depth // blocks), LATER_ARGUMENTS, **hints,
    )  # fmt: skip


def multiply(
    builder: Builder, a: Left, b: Right, c: Target, width: int,
    groups: int = 1, bias: Ref | None = None, samples: int = 0,
) -> None:  # fmt: skip
    """c = a @ b + bias, divided among threads by rows, or if `b` is the larger, by its panels."""
    rows, depth = len(a.rows), len(a.steps)
    work, panels = groups * cost(rows, depth, width), groups * -(-width // panel_width(width))
    height, large = TILE_ROWS[tile_vectors(width)], groups * depth * width > CACHED_CELLS
    if panels > 1 and (
        rows < 2 * height or ((large or groups > 8) and rows < min(32 * panels, 1024))
    ):
        call(builder, builder.split(panels, work), native.BY_PANELS, a, b, c, width, groups, bias)
        return
    least = 96 if large else 32  # rows that share each trip through `b`
    enough = builder.batch and rows >= builder.batch.tasks * least // 2
    axis = builder.split(
        rows, min(work, rows * 200 if large else work), samples if enough else 0, height
    )
    hints = {}
    if axis is builder.batch:
        a, c = a._replace(ref=a.ref.own), c._replace(ref=c.ref.own)
        hints["least_chunk"] = -(-least * samples // rows)
    call(builder, axis, native.BY_ROWS, a, b, c, width, groups, bias, **hints)


def multiply_deep(
    builder: Builder,
    a: Left,
    b: Right,
    rows: np.ndarray,
    stride: int,
    width: int,
    groups: int,
    samples: int,
) -> Ref:
    """A product of great depth, as for a weight gradient. Result row m starts at rows[m] * stride.

    Each task adds up its own share of the depth, unless the result is too large to repeat.
    """
    depth, group = len(a.steps), len(rows) * stride
    tasks = builder.batch.tasks if builder.batch and samples == builder.batch.items else 0
    if depth < 128 * max(tasks, 2) or groups * group > 2 * CACHED_CELLS:
        result = builder.buffer(groups * group)
        multiply(builder, a, b, Target(result, rows * stride, group), width, groups)
        return result
    axis = builder.split(depth, groups * cost(len(rows), depth, width), samples, grain=128)
    hints = {}
    if axis is builder.batch:
        a, b = a._replace(ref=a.ref.own), b._replace(ref=b.ref.own)
        hints["least_chunk"] = -(-64 * samples // depth)
    parts = builder.parts(axis, groups * group)
    c = Target(parts, rows * stride, group)
    call(builder, axis, native.BY_DEPTH, a, b, c, width, groups, None, CONTINUING, **hints)
    return add_parts(builder, axis, parts, groups * group)


def panels_for(builder: Builder, groups: int, depth: int, width: int) -> tuple[Right, np.ndarray]:
    """Room for matrices in panels, and where in a row each vector goes."""
    panel, n = panel_width(width), tile_vectors(width)
    group = -(-width // panel) * depth * panel
    places = grid((-(-width // panel), depth * panel), (n, LANES))[: vectors(width)]
    return Right(builder.buffer(groups * group), panel, depth * panel, group), places


def transposed_panels(
    builder: Builder, source: Ref, groups: int, width: int, order: np.ndarray
) -> Right:
    """From (groups, width, depth) to panels, in which the source's column j is row order[j]."""
    b, places = panels_for(builder, groups, len(order), width)
    tables = order * b.step, places, grid((groups, b.group))
    builder.transpose(source, b.ref, groups, width, len(order), places=tables)
    return b


def lower_matmul(builder: Builder, step: Step) -> bool:
    (x, w, *bias), y = step.inputs, step.output
    flip_a, flip_b = step.settings["flip_a"], step.settings["flip_b"]
    *stack, rows, width = y.shape
    groups, depth = math.prod(stack), x.shape[-2 if flip_a else -1]
    if x.shape[:-2] != w.shape[:-2]:
        return False
    shift = builder.get(bias[0]) if bias and not stack else None
    plain = Value(y.shape, FLOAT32) if bias and stack else y

    if flip_b and not flip_a and not stack and rows < width and w.size > CACHED_CELLS:
        # Large weights are best read where they are, so compute y.T = w @ x.T.
        plain = Value(y.shape, FLOAT32) if bias else y
        a = Left(builder.get(w), grid((width, depth)), grid((depth, 1)))
        b = transposed_panels(builder, builder.get(x), 1, rows, np.arange(depth))
        turned = builder.buffer(y.size)
        multiply(builder, a, b, Target(turned, grid((width, rows))), rows)
        builder.transpose(turned, builder.result(plain), 1, width, rows)
    else:
        across, along = (1, rows) if flip_a else (depth, 1)
        a = Left(builder.get(x), grid((rows, across)), grid((depth, along)), rows * depth)
        source = builder.get(w)
        c = Target(builder.result(plain), grid((rows, width)), rows * width)
        if flip_b:
            b = transposed_panels(builder, source, groups, width, np.arange(depth))
            multiply(builder, a, b, c, width, groups, shift)
        elif not stack and width >= 512 and rows >= 24 and depth >= 128:
            _copying_panels(builder, a, source, c, width, shift)
        elif not stack and depth > 8 * max(rows, width) and shift is None:
            b = Right(source, width)
            builder.settle(plain, multiply_deep(builder, a, b, np.arange(rows), width, width, 1, 0))
        else:
            multiply(builder, a, Right(source, width, 0, depth * width), c, width, groups, shift)
    if plain is not y:
        Expression(ops.add, [plain, bias[0]]).compute(builder, y)
    return True


def _copying_panels(
    builder: Builder, a: Left, b: Ref, c: Target, width: int, bias: Ref | None
) -> None:
    """Long rows would fight for a few cache sets, so each panel is copied just before use."""
    depth, panel = len(a.steps), panel_width(width)
    count = -(-width // panel)
    axis = builder.split(count, cost(len(a.rows), depth, width))
    copies = builder.buffer(count * depth * panel).own
    builder.call(moves.copy_panels, axis, count, b, depth, width, panel, copies)
    call(builder, axis, native.BY_PANELS, a, Right(copies, panel, depth * panel), c, width, 1, bias)
