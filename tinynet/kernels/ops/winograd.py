"""Stride-1 convolution with fewer multiplications, after Lavin and Gray (2016).

A 6x6 patch of the input and a filter are each transformed to 6x6, multiplied cell by cell (a matrix
product over channels for each of the 36 cells), and transformed back to a patch of the output.
`tiles` has the transforms, and says how each output's error is kept to its own window.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from tinynet.core.graph import Value
from tinynet.core.op import INT32
from tinynet.kernels.codegen import LANES, REGISTERS
from tinynet.kernels.ops import tiles as kernels
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.epilogue import Strips, vectors
from tinynet.kernels.ops.fusion import Host, Term
from tinynet.kernels.ops.geometry import Convolution
from tinynet.kernels.ops.matmul import BY_DEPTH, BY_ROWS, Lanes, Tile, choose_tile
from tinynet.kernels.ops.products import (
    CACHED_CELLS,
    Panels,
    Product,
    added,
    empty_panels,
    into,
    per_task,
    shaped,
)
from tinynet.kernels.ops.tiles import SIDE, Guard, Matrix, Ties
from tinynet.kernels.schedule.calls import ALONE, Axis, Call, Hints, Timing, divided
from tinynet.kernels.schedule.views import Dims, View, channels_last

# Where the polynomials are evaluated, besides infinity. These round 2.5 times less than 0, 1 and 2.
POINTS = (0, 0.625, -0.625, 1.5, -1.5)
CELLS = SIDE * SIDE
SAMPLE_CELLS = 160_000  # the most that one sample's tiles may take, to go through a chain whole
TRANSFORM_COST = 170 if REGISTERS == 32 else 230  # cycles for one tile of one vector
NO_VERDICTS = View.table(np.zeros(1, INT32))


class Matrices(NamedTuple):
    data: Matrix
    filter: Matrix
    output: Matrix


def _transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix))


@functools.cache
def matrices(kernel: int) -> Matrices:
    """Toom-Cook multiplication: evaluate at the points, and interpolate by Lagrange's basis."""

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])

    others = [[q for q in POINTS if q != p] for p in POINTS]
    data = np.array([[*polyfromroots(roots), 0] for roots in others] + [polyfromroots(POINTS)])
    scales = [np.prod([p - q for q in roots]) for p, roots in zip(POINTS, others)] + [1]
    found = data, powers(kernel) / np.array(scales)[:, None], powers(SIDE + 1 - kernel).T
    return Matrices(*[tuple(map(tuple, matrix.tolist())) for matrix in found])


def cost(conv: Convolution, covered: Value, passes_over_weights: int) -> float:
    """The cycles that it would take to compute `covered`, or a gradient from it."""
    window = conv.window
    plain = conv.groups == 1 and window.strides == window.dilation == (1, 1)
    if not plain or window.kernel not in ((3, 3), (5, 5)) or min(conv.ins, conv.outs) < 8:
        return float("inf")
    step, weights = SIDE + 1 - window.kernel[0], CELLS * conv.ins * conv.outs
    count = conv.batch * -(-covered.shape[2] // step) * -(-covered.shape[3] // step)
    total = CELLS * choose_tile(count, conv.ins, conv.outs, adjacent=conv.ins)[0]
    total += count * TRANSFORM_COST * (vectors(conv.ins) + vectors(conv.outs))
    return total + passes_over_weights * vectors(weights) * (12 if weights > 2**20 else 4)


def pays(conv: Convolution, predicting: bool = False) -> bool:
    """Whether the forward pass is quicker this way."""
    direct, _ = choose_tile(conv.pixels, conv.taps * conv.ins, conv.outs, adjacent=conv.ins)
    return cost(conv, conv.y, 2 if predicting else 4) < 0.85 * direct


class Tiling:
    """The tiles that cover `covered`, which is the convolution's output or its input."""

    def __init__(self, builder: Builder, conv: Convolution, covered: Value, least: int) -> None:
        """A task should have `least` tiles."""
        self.builder, self.conv, self.size = builder, conv, covered.shape[2:]
        self.kernel = conv.window.kernel[0]
        self.matrices, self.step = matrices(self.kernel), SIDE + 1 - self.kernel
        self.grid = conv.batch, *[-(-n // self.step) for n in self.size]
        self.count = count = self.grid[0] * self.grid[1] * self.grid[2]
        self.verdicts = View.new((count,), dtype=INT32)
        # With few tiles and many weights, threads divide the cells. Otherwise, the tiles.
        many = CELLS * conv.ins * conv.outs > 4 * CACHED_CELLS and count < 4 * conv.outs
        self.by_cells = many or count < 4 * least
        batch, work = builder.samples(covered.shape), cost(conv, covered, 0)
        small = count // conv.batch * CELLS * (conv.ins + conv.outs) <= SAMPLE_CELLS
        if batch and small and (self.by_cells or count >= batch.tasks * least):
            self.axis = batch
        elif self.by_cells:
            self.axis = divided(count, count * TRANSFORM_COST * vectors(conv.ins))
        else:
            self.axis = divided(count, work, 8, count // least)
        # Enough tiles at a time to make each trip through the weights worth it.
        self.least_chunk = (
            1 if self.by_cells else -(-max(32, conv.outs // 2) * self.axis.items // count)
        )

    def padded(self, x: Value, before: Sequence[int], reach: int) -> View:
        """`x` with zeros as far as the patches go, from the first patch's corner."""
        margins = [
            (start, max((tiles - 1) * self.step + reach - start - size, 0))
            for start, tiles, size in zip(before, self.grid[1:], x.shape[2:])
        ]
        images = self.builder.padded(
            self.builder[x], [(max(a, 0), b) for a, b in margins], gapless=True
        )
        shift = -before[0] * images.strides[2] - before[1] * images.strides[3]
        own = self.axis is self.builder.batch and self.axis.mine(images).own
        return images._replace(offset=images.offset + shift, own=own, swept=True)

    def patches(self, images: View) -> Dims:
        """From one tile's patch to the next."""
        sample, _, row, pixel = images.strides
        return list(zip(self.grid, (sample, self.step * row, self.step * pixel)))

    @property
    def edges(self) -> dict[str, object]:
        """The arguments that tell a kernel where tiles hang over the images."""
        return {
            "rows_left": list(zip(self.grid, (0, -self.step, 0))),
            "columns_left": list(zip(self.grid, (0, 0, -self.step))),
            "height": self.size[0],
            "width": self.size[1],
        }

    def new_tiles(self, channels: int) -> View:
        """As (tile, cell, channel). An odd count of lines apart, or they would fight for cache."""
        cell = vectors(channels) * LANES if channels > LANES // 2 else channels
        stride = (vectors(CELLS * cell) | 1) * LANES
        room = View.new((self.count, stride))
        return self.axis.mine(room.strided((self.count, CELLS, channels), (stride, cell, 1)))

    def to_tiles(self, images: View, matrix: Matrix, guard: Guard, timing: Timing) -> View:
        channels, tiles = images.shape[1], self.new_tiles(images.shape[1])
        call = Call(
            kernels.to_tiles, self.axis, self.count, Hints(self.least_chunk, timing),
            source=images, patches=self.patches(images), row_step=images.strides[2],
            target=tiles, tiles=tiles.dims[:1], verdicts=self.axis.mine(self.verdicts),
            **self.edges, matrix=matrix, channels=channels, pixel=channels, cell=tiles.strides[1],
            guard=guard, outputs=self.step,
        )  # fmt: skip
        self.builder.add(call)
        return tiles

    def convolve(
        self,
        x: Value,
        filters: View,
        y: Value,
        before: Sequence[int],
        ties: Ties,
        turn: bool = False,
    ) -> Term:
        """`filters` is (row, column, channel of x, channel of y). `turn` flips the first two."""
        builder, (_, _, ins, outs) = self.builder, filters.shape
        rows = self.count if self.by_cells else min(self.count, 64)
        cycles, tile = choose_tile(rows, ins, outs, adjacent=ins)
        plain, weights = _transformed_filters(builder, filters, tile, self.matrices.filter, turn)
        images = self.padded(x, before, SIDE)
        tiles = self.to_tiles(images, self.matrices.data, Guard.JUDGE, Timing.IN_TURN)
        results = self.new_tiles(outs)
        product = Product(_by_cell(tiles), weights, cycles * self.count / rows)
        if self.by_cells:
            builder.add(product.call(*product.divide(None)[:2], into(_by_cell(results))))
        else:
            target = into(_by_cell(results)._replace(own=results.own))
            builder.add(
                product.call(self.axis, BY_ROWS, target, self.least_chunk, own=(tiles.own, False))
            )

        def frame(view: View) -> View:
            sample, channel, row, column = view.strides
            shape = self.step, self.step, *self.grid, outs
            return view.strided(
                shape, (row, column, sample, self.step * row, self.step * column, channel)
            )

        def emit(host: Host) -> list[Call]:
            call = Call(
                kernels.from_tiles, self.axis, self.count, Hints(self.least_chunk),
                source=results, tile_step=results.strides[0],
                verdicts=self.axis.mine(self.verdicts), **self.edges,
                images=images, patches=self.patches(images), row_step=images.strides[2],
                channels=ins, filters=plain,
                cells=host.epilogue(frame, self.axis, 0 if host.batch else None, 2),
                matrix=self.matrices.output, cell=results.strides[1],
                strips=Strips.of(outs, LANES), ties=ties,
            )  # fmt: skip
            return [call]

        host = builder.host(y.shape, channels_last(4), emit)
        host.batch, host.folds_down = self.axis if self.axis is builder.batch else None, True
        return host.results[0]


def _by_cell(tiles: View) -> View:
    """As the groups of a product."""
    return tiles.permuted((1, 0, 2)).fitted((1, CELLS, tiles.shape[0], tiles.shape[2]))


def _transform_weights(
    builder: Builder, matrix: Matrix, source: View, target: View, timing: Timing
) -> None:
    """Each has the axes (cell, *lines, column), with a square number of cells."""
    lines, channels = source.size // source.shape[0] // source.shape[-1], source.shape[-1]
    axis = divided(lines, lines * vectors(channels) * TRANSFORM_COST)
    call = Call(
        kernels.to_tiles, axis, lines, Hints(timing=timing),
        source=source, patches=source.dims[1:-1], row_step=len(matrix[0]) * source.strides[0],
        target=target, tiles=target.dims[1:-1], verdicts=NO_VERDICTS,
        rows_left=[], columns_left=[], height=0, width=0, matrix=matrix, channels=channels,
        pixel=source.strides[0], cell=target.strides[0], guard=Guard.NONE, outputs=0,
    )  # fmt: skip
    call.arguments.writes.remove(NO_VERDICTS.buffer)
    builder.add(call)


def _transformed_filters(
    builder: Builder, filters: View, tile: Tile, matrix: Matrix, turn: bool
) -> tuple[View, Panels]:
    """The filters in C order, and transformed."""
    side, _, ins, outs = filters.shape
    timing = Timing.EARLY if filters.size <= CACHED_CELLS else Timing.ASIDE
    plain = View.new(filters.shape)
    turned = plain.sliced(0, side - 1, side, -1).sliced(1, side - 1, side, -1)
    builder.store(Term.of(filters), turned if turn else plain, timing)
    panels, target = empty_panels((1, CELLS, ins, outs), tile, apart=LANES)
    _, _, lines, pack, count, width = target.shape
    source = plain.strided((side * side, lines, count, width), (ins * outs, outs, width, 1))
    if pack > 1:  # first in the product's order, in which each line is a run of cells
        _, mixed = empty_panels((1, side * side, ins, outs), tile)
        builder.store(Term.of(plain.in_shape(mixed.shape)), mixed, timing)
        source = _lines(mixed)
    _transform_weights(builder, matrix, source, _lines(target), timing)
    return plain, panels


def _lines(packed: View) -> View:
    """From (1, cell, line, pack, panel, column) to (cell, line, panel, run)."""
    (_, cells, lines, pack, count, width), (_, cell, line, _, panel, _) = packed[2:4]
    return packed.strided((cells, lines, count, width * pack), (cell, line, panel, 1))


def forward(builder: Builder, conv: Convolution, ties: Ties | None) -> Term | None:
    """`ties` is None if the graph has not been looked at."""
    ties = Ties.ANYWHERE if ties is None else ties
    if ties is Ties.ANYWHERE or not pays(conv, builder.predicting):
        return None
    filters = builder.view(builder[conv.w]).permuted((2, 3, 1, 0))
    before = [start for start, _ in conv.margins]
    return Tiling(builder, conv, conv.y, 16).convolve(conv.x, filters, conv.y, before, ties)


def input_gradient(
    builder: Builder, conv: Convolution, direct: float, ties: Ties | None
) -> Term | None:
    """A convolution with the filters turned half round."""
    ties = ties or Ties.NOWHERE
    if ties > Ties.AT_ZERO or cost(conv, conv.x, 4) >= 0.85 * direct:
        return None
    side = conv.window.kernel[0]
    filters = builder.view(builder[conv.w]).permuted((2, 3, 0, 1))
    before = [side - 1 - start for start, _ in conv.margins]
    tiling = Tiling(builder, conv, conv.x, 16)
    return tiling.convolve(conv.y, filters, conv.x, before, ties, turn=True)


def weight_cost(conv: Convolution) -> tuple[float, float]:
    """The cycles for a weight gradient: directly, and this way."""
    direct, _ = choose_tile(conv.taps * conv.ins, conv.pixels, conv.outs, Lanes.ROWS, conv.ins)
    tiles, channels = conv.pixels // 16, conv.ins + conv.outs
    # With few tiles, they all go out to memory before the product begins.
    spilt = 4 * CELLS * tiles * vectors(channels) if tiles < 8 * max(conv.ins, conv.outs) else 0
    return direct, (cost(conv, conv.y, 8) + spilt) / 0.85


def weight_gradient(builder: Builder, conv: Convolution) -> View | None:
    """The same three steps, each transposed. The result has the weight's axes, with flat taps."""
    if operator.le(*weight_cost(conv)):
        return None
    ins, outs = conv.ins, conv.outs
    # A task's own sums should be small beside its work.
    tiling = Tiling(builder, conv, conv.y, 2 * max(ins, outs))
    axis, (data, spread, gather) = tiling.axis, tiling.matrices
    timing = Timing.IN_TURN if axis is builder.batch else Timing.ASIDE
    gradient = tiling.padded(conv.y, (0, 0), tiling.step)
    images = tiling.padded(conv.x, [start for start, _ in conv.margins], SIDE)
    x = tiling.to_tiles(images, data, Guard.JUDGE_WHOLE, timing)
    dy = tiling.to_tiles(gradient, _transposed(gather), Guard.OBEY, timing)
    cycles, tile = choose_tile(ins, tiling.count, outs, Lanes.ROWS, ins)
    rhs = dy.strided((1, CELLS, tiling.count), (0, dy.strides[1], dy.strides[0]))
    product = Product(
        _by_cell(x).permuted((0, 1, 3, 2)), Panels(rhs, tile.width, outs, tile), cycles
    )
    pack, size = tile.pack, ins * outs
    shape, cell = (1, CELLS, ins // pack, outs * pack), (vectors(size) | 1) * LANES
    strides = 0, cell, outs * pack, 1

    def add_left_out(axis: Axis, total: View, fresh: int, hints: Hints) -> None:
        shared = axis is not tiling.axis
        call = Call(
            kernels.add_left_out, axis, tiling.count, hints, verdicts=axis.mine(tiling.verdicts),
            images=images._replace(own=images.own and not shared), patches=tiling.patches(images),
            row_step=images.strides[2], channels=ins,
            gradient=gradient._replace(own=gradient.own and not shared),
            places=tiling.patches(gradient), gradient_row=gradient.strides[2], columns=outs,
            total=total, fresh=fresh, outputs=tiling.step,
        )  # fmt: skip
        builder.add(call)

    if tiling.by_cells:
        sums = View.new((CELLS * cell,))
        call = product.call(
            *product.divide(None)[:2], into(sums.strided(shape, strides)), 1, Timing.ASIDE
        )
        builder.add(call)
    else:
        parts = per_task(axis, CELLS * cell + conv.w.size)
        target = into(parts._replace(shape=shape, strides=strides), accumulates=True)
        builder.add(
            product.call(axis, BY_DEPTH, target, tiling.least_chunk, timing, (x.own, dy.own))
        )
        add_left_out(
            axis, shaped(parts, (conv.w.size,), CELLS * cell), conv.w.size, Hints(timing=timing)
        )
        sums = added(builder, axis, parts)
    turned, lines = View.new((conv.taps, *shape[2:])), sums.strided(shape[1:], strides[1:])
    _transform_weights(builder, _transposed(spread), lines, turned, Timing.EARLY)
    result = turned.split(2, outs).permuted((0, 1, 3, 2))  # as (tap, line, pack, column)
    if pack > 1:
        builder.store(Term.of(result), result := View.new(result.shape), Timing.EARLY)
    if tiling.by_cells:
        add_left_out(ALONE, result, 0, Hints(timing=Timing.EARLY))
    else:
        left_out = Term.of(shaped(sums, result.shape, CELLS * cell))
        total = builder.apply(operator.add, Term.of(result), left_out, shape=result.shape)
        builder.store(total, result := View.new(result.shape), Timing.EARLY)
    return result.permuted((3, 1, 2, 0))
