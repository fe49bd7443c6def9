"""Stride-1 convolution with fewer multiplications, after Lavin and Gray (2016).

A 6x6 patch of the input and a filter are each transformed to 6x6, multiplied cell by cell (a matrix
product over channels for each of the 36 cells), and transformed back to a patch of the output.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.kernels.calls import Axis, Ref
from tinynet.kernels.lower import geometry, matmul
from tinynet.kernels.lower.builder import CONTINUING, FLAG, Builder, grid, vectors
from tinynet.kernels.lower.geometry import Convolution
from tinynet.kernels.lower.matmul import Left, Right, Target
from tinynet.kernels.lower.reduce import add_parts
from tinynet.kernels.lower.ties import Ties, ties_that_matter
from tinynet.kernels.native import winograd as native
from tinynet.kernels.native.cpu import LANES, REGISTERS
from tinynet.kernels.native.matmul import BY_DEPTH, BY_ROWS
from tinynet.kernels.native.simd import Constant

# Where the polynomials are evaluated, besides infinity. These round 2.5 times less than 0, 1 and 2.
POINTS = (0, 0.625, -0.625, 1.5, -1.5)
CELLS = 36
SAMPLE_CELLS = 160_000  # the most that one sample's tiles may take, to go through a stage whole
TRANSFORM_COST = 180 if REGISTERS == 32 else 230  # cycles for one tile of one vector


class Matrices(NamedTuple):
    data: np.ndarray
    filter: np.ndarray
    output: np.ndarray


@functools.cache
def matrices(kernel: int) -> Matrices:
    """Toom-Cook multiplication: evaluate at the points, and interpolate by Lagrange's basis."""

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])

    others = [[q for q in POINTS if q != p] for p in POINTS]
    data = np.array([[*polyfromroots(roots), 0] for roots in others] + [polyfromroots(POINTS)])
    scales = [np.prod([p - q for q in roots]) for p, roots in zip(POINTS, others)] + [1]
    return Matrices(data, powers(kernel) / np.array(scales)[:, None], powers(7 - kernel).T)


def _constant(matrix: np.ndarray) -> Constant:
    return Constant(str(matrix.tolist()), matrix.tolist())


class Tiles(NamedTuple):
    ref: Ref
    stride: int  # from tile to tile
    cell: int  # from cell to cell within a tile


class Tiling:
    """The tiles that cover `covered`, which is the convolution's output or its input."""

    def __init__(self, builder: Builder, conv: Convolution, covered: Value) -> None:
        self.builder, self.conv, self.kernel = builder, conv, conv.window.kernel[0]
        self.step = max(7 - self.kernel, 1)
        self.down, self.across = (-(-n // self.step) for n in covered.shape[2:])
        self.count = conv.batch * self.down * self.across
        self.weights = CELLS * conv.ins * conv.outs
        self.cost = CELLS * matmul.cost(self.count, conv.ins, conv.outs)
        self.cost += self.count * TRANSFORM_COST * (vectors(conv.ins) + vectors(conv.outs))
        # With few tiles and many weights, threads divide the cells. Otherwise, the tiles.
        self.by_cells = self.weights > 4 * matmul.CACHED_CELLS and self.count < 4 * conv.outs

    def pays(self, direct_cost: float, passes_over_weights: int) -> bool:
        window = self.conv.window
        plain = self.conv.groups == 1 and window.strides == window.dilation == (1, 1)
        total = self.cost + passes_over_weights * vectors(self.weights) * (
            12 if self.weights > 2**20 else 4
        )
        return plain and window.kernel in ((3, 3), (5, 5)) and total < 0.8 * direct_cost

    def axis(self, least_per_task: int) -> Axis:
        builder, per_image = self.builder, self.down * self.across
        if self.by_cells:
            return builder.split(self.count, self.cost)
        batch = builder.batch
        small = (
            per_image * CELLS * LANES * (vectors(self.conv.ins) + vectors(self.conv.outs))
            <= SAMPLE_CELLS
        )
        if (
            batch
            and batch.items == self.conv.batch
            and small
            and self.count >= batch.tasks * least_per_task
        ):
            return batch
        return builder.split(
            self.count, min(self.cost, self.count / least_per_task * 5_000), grain=8
        )

    def hints(self, axis: Axis) -> dict[str, Any]:
        """Enough tiles at a time to make each trip through the weights worth it."""
        return {"least_chunk": -(-max(32, self.conv.outs // 2) * axis.items // self.count)}

    def to_tiles(self, axis: Axis, matrix: np.ndarray, x: Value, corner: Any, tiles: Tiles) -> None:
        _, channels, height, width = x.shape
        source = self.builder.get(x, True)
        self.builder.call(
            (native.to_tiles, _constant(matrix), int(channels % LANES > 0)), axis, self.count,
            height, width, channels, self.down, self.across, self.step, *corner,
            self.image(axis, source), *tiles, **self.hints(axis),
        )  # fmt: skip

    def image(self, axis: Axis, ref: Ref) -> Ref:
        """Patches overlap, so only a whole sample is one item's own."""
        return ref.own if axis is self.builder.batch else ref._replace(swept=True)

    def tiles(self, channels: int) -> Tiles:
        cell = vectors(channels) * LANES
        stride = CELLS * cell + LANES
        return Tiles(self.builder.buffer(self.count * stride).own, stride, cell)

    def overlapping_tiles(self, ins: int, outs: int) -> tuple[Tiles, Tiles]:
        """Each cell's products go over inputs that are finished with, and still in cache."""
        cell_in, cell_out = vectors(ins) * LANES, vectors(outs) * LANES
        lead = max(cell_out, CELLS * cell_out - (CELLS - 1) * cell_in)
        stride = (vectors(lead + CELLS * cell_in) | 1) * LANES
        both = self.builder.buffer(self.count * stride).own
        return Tiles(both._replace(offset=lead), stride, cell_in), Tiles(both, stride, cell_out)

    def convolve(
        self, x: Value, filters: Right, y: Value, corner: Any, bias: Ref | None, settle: bool
    ) -> None:
        builder, ins, outs = self.builder, x.shape[1], y.shape[1]
        data, spread, gather = matrices(self.kernel)
        lines = filters.ref.size // (self.conv.taps * filters.step)
        cell = lines * filters.step + LANES
        weights = Right(builder.buffer(CELLS * cell), filters.step, ins * filters.step, cell)
        builder.call(
            (native.to_tiles, _constant(spread), 0),
            builder.split(lines, vectors(cell) * TRANSFORM_COST), lines,
            self.kernel, self.kernel, filters.step, 1, 1, 0, 0, 0,
            filters.ref, weights.ref, filters.step, cell, movable=True,
        )  # fmt: skip

        builder.get(x, True)
        axis = self.axis(least_per_task=16)
        tiles, products = (
            (self.tiles(ins), self.tiles(outs))
            if self.by_cells
            else self.overlapping_tiles(ins, outs)
        )
        self.to_tiles(axis, data, x, corner, tiles)
        a = Left(tiles.ref, grid((self.count, tiles.stride)), np.arange(ins), tiles.cell)
        c = Target(products.ref, grid((self.count, products.stride)), products.cell)
        if self.by_cells:
            a, c = a._replace(ref=a.ref.shared), c._replace(ref=c.ref.shared)
            matmul.multiply(builder, a, weights, c, outs, CELLS)
        else:
            matmul.call(builder, axis, BY_ROWS, a, weights, c, outs, CELLS, **self.hints(axis))
        result = builder.result(y, True)
        builder.call(
            (native.from_tiles, _constant(gather), int(outs % LANES > 0), int(settle)),
            axis, self.count, *y.shape[2:], outs, self.down, self.across, self.step, *products,
            self.image(axis, result), bias or builder.table(0), int(bias is not None), FLAG,
        )  # fmt: skip


def _forward_tiling(builder: Builder, conv: Convolution) -> Tiling | None:
    tiling = Tiling(builder, conv, conv.y)
    direct = matmul.cost(conv.pixels, conv.taps * conv.ins, conv.outs)
    return tiling if tiling.pays(direct, 2 if builder.predicting else 4) else None


def _ties(builder: Builder, step: Step) -> Ties:
    if builder.predicting or step in builder.later_steps:
        return Ties.UNUSED
    if "ties" not in builder.memo:
        steps = [s for s in builder.forward.steps if s.op is ops.conv]
        able = {
            s.output
            for s in steps
            if _forward_tiling(builder, Convolution.of(s, s.inputs[0], s.inputs[1], s.output))
        }
        builder.memo["ties"] = ties_that_matter(builder.forward, able)
    return builder.memo["ties"][step.output]


def lower_conv(builder: Builder, step: Step, conv: Convolution, bias: Ref | None) -> bool:
    tiling = _forward_tiling(builder, conv)
    if tiling is None or _ties(builder, step) == Ties.ANYWHERE:
        return False
    filters = geometry.forward_weights(builder, conv, channel_step=conv.taps, tap_step=1)
    corner = [before for before, _ in conv.margins]
    tiling.convolve(conv.x, filters, conv.y, corner, bias, settle=not builder.predicting)
    return True


def lower_conv_dx(builder: Builder, step: Step, conv: Convolution, direct_cost: float) -> bool:
    """The input's gradient is a convolution with the filters turned half round."""
    tiling = Tiling(builder, conv, conv.x)
    seen = builder.backward is None or step not in builder.later_steps
    if not tiling.pays(direct_cost, 4) or (builder.backward and _ties(builder, step)):
        return False
    filters = geometry.backward_weights(builder, conv, conv.taps, np.arange(conv.taps)[::-1])
    corner = [tiling.kernel - 1 - before for before, _ in conv.margins]
    # A gradient that the caller sees must be exactly zero outside the receptive field.
    seen = seen or any(x.shape == builder.forward.inputs[0].shape for x in builder.backward.outputs)  # type: ignore[union-attr]
    tiling.convolve(conv.y, filters, conv.x, corner, None, settle=seen)
    return True


def dw_cost(builder: Builder, conv: Convolution, direct_cost: float) -> float:
    tiling = Tiling(builder, conv, conv.y)
    return tiling.cost if tiling.pays(direct_cost, 6) else direct_cost


def lower_conv_dw(builder: Builder, conv: Convolution) -> bool:
    """The same three steps, each transposed."""
    tiling = Tiling(builder, conv, conv.y)
    if not tiling.pays(matmul.cost(conv.taps * conv.ins, conv.pixels, conv.outs), 6):
        return False
    data, spread, gather = matrices(tiling.kernel)
    builder.get(conv.x, True), builder.get(conv.y, True)
    least = 2 * max(conv.ins, conv.outs)  # so that a task's own sums are small beside its work
    tiling.by_cells |= tiling.count < 4 * least
    axis = tiling.axis(least)
    x, dy = tiling.tiles(conv.ins), tiling.tiles(conv.outs)
    tiling.to_tiles(axis, data, conv.x, [before for before, _ in conv.margins], x)
    tiling.to_tiles(axis, gather.T, conv.y, (0, 0), dy)
    a = Left(x.ref, np.arange(conv.ins), grid((tiling.count, x.stride)), x.cell)
    b = Right(dy.ref, dy.stride, 0, dy.cell)
    rows, cell = grid((conv.ins, dy.cell)), conv.ins * dy.cell + LANES
    if tiling.by_cells:
        total = builder.buffer(CELLS * cell)
        a, b = a._replace(ref=a.ref.shared), b._replace(ref=b.ref.shared)
        matmul.multiply(builder, a, b, Target(total, rows, cell), conv.outs, CELLS)
    else:
        parts = builder.parts(axis, CELLS * cell)
        c = Target(parts, rows, cell)
        matmul.call(
            builder,
            axis,
            BY_DEPTH,
            a,
            b,
            c,
            conv.outs,
            CELLS,
            None,
            CONTINUING,
            **tiling.hints(axis),
        )
        total = add_parts(builder, axis, parts, CELLS * cell)
    turned = builder.buffer(conv.w.size)
    builder.call(
        (native.from_tiles, _constant(spread.T), int(conv.outs % LANES > 0), 0),
        builder.split(conv.ins, vectors(cell) * TRANSFORM_COST), conv.ins,
        tiling.kernel, tiling.kernel, conv.outs, 1, 1, 0, total, dy.cell, cell,
        turned, builder.table(0), 0, FLAG, movable=True,
    )  # fmt: skip
    builder.transpose(turned, builder.result(conv.w), 1, conv.ins * conv.taps, conv.outs, conv.outs)
    return True
