"""Convolution and its two gradients, as matrix products whose rows are windows."""

from __future__ import annotations

from itertools import product

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step
from tinynet.kernels.calls import Ref
from tinynet.kernels.lower import geometry, matmul, winograd
from tinynet.kernels.lower.builder import CONTINUING, Builder, grid, vectors
from tinynet.kernels.lower.geometry import Canvas, Convolution
from tinynet.kernels.lower.matmul import Left, Right, Target
from tinynet.kernels.lower.reduce import add_parts
from tinynet.kernels.native import depthwise, moves, pool
from tinynet.kernels.native.cpu import LANES
from tinynet.kernels.native.matmul import BY_ROWS

MOST_PIECES = 10  # of a window, that `pooled_dw` holds in registers


def _with_channels(taps: np.ndarray, channels: int) -> np.ndarray:
    return np.add.outer(taps, np.arange(channels)).reshape(-1)


def _call_depthwise(
    builder: Builder, conv: Convolution, a: Left, w: Ref, c: Target, bias: Ref | None
) -> None:
    pixels, taps = len(a.rows), len(a.steps)
    axis = builder.split(
        pixels, pixels * (taps + 2) * vectors(conv.groups), conv.batch, depthwise.PIXELS
    )
    builder.call(
        depthwise.depthwise, axis, pixels, taps, conv.groups,
        a.ref.own, builder.table(a.rows), builder.table(a.steps), w,
        c.ref.own, builder.table(c.rows), bias or builder.table(0), int(bias is not None),
    )  # fmt: skip


def lower_conv(builder: Builder, step: Step) -> None:
    conv = Convolution.of(step, step.inputs[0], step.inputs[1], step.output)
    bias = builder.get(step.inputs[2]) if step.inputs[2:] else None
    if winograd.lower_conv(builder, step, conv, bias):
        return
    canvas = Canvas.of(builder, conv.x, conv.margins)
    corners, taps = canvas.corners(conv.y.shape[2:], conv.window.strides), canvas.taps(conv.window)
    y = Target(builder.result(conv.y, True), grid((conv.pixels, conv.y.shape[1])), conv.outs)
    if conv.depthwise:
        weights = geometry.depthwise_weights(builder, conv, np.arange(conv.taps))
        _call_depthwise(builder, conv, Left(canvas.ref, corners, taps), weights, y, bias)
    else:
        windows = Left(canvas.ref, corners, _with_channels(taps, conv.ins), conv.ins)
        panels = geometry.forward_weights(builder, conv, channel_step=1, tap_step=conv.ins)
        matmul.multiply(builder, windows, panels, y, conv.outs, conv.groups, bias, conv.batch)


def lower_conv_dw(builder: Builder, step: Step) -> None:
    conv = Convolution.of(step, step.inputs[0], step.output, step.inputs[1])
    if _through_pooling(builder, conv) or winograd.lower_conv_dw(builder, conv):
        return
    dy, canvas = builder.get(conv.y, True), Canvas.of(builder, conv.x, conv.margins)
    corners, taps = canvas.corners(conv.y.shape[2:], conv.window.strides), canvas.taps(conv.window)
    if conv.depthwise:
        channels = conv.groups
        axis = builder.split(
            conv.pixels, conv.pixels * conv.taps * vectors(channels), conv.batch, 32
        )
        parts = builder.parts(axis, conv.w.size)
        builder.call(
            depthwise.depthwise_dw, axis, conv.pixels, conv.taps, channels,
            canvas.ref.own, builder.table(corners), builder.table(taps), dy.own,
            parts, builder.table(grid((conv.taps, channels))), CONTINUING,
        )  # fmt: skip
        total = add_parts(builder, axis, parts, conv.w.size)
        builder.transpose(total, builder.result(conv.w), 1, conv.taps, channels, channels)
        return
    cells = Left(canvas.ref, _with_channels(taps, conv.ins), corners, conv.ins)
    order, stride = grid((conv.taps, 1), (conv.ins, conv.taps)), vectors(conv.outs) * LANES
    b = Right(dy, conv.y.shape[1], 0, conv.outs)
    total = matmul.multiply_deep(
        builder, cells, b, order, stride, conv.outs, conv.groups, conv.batch
    )
    builder.transpose(total, builder.result(conv.w), conv.groups, len(order), conv.outs, stride)


def _through_pooling(builder: Builder, conv: Convolution) -> bool:
    """If max pooling made dy, most of it is zero. See `native.pool.pooled_dw`."""
    unpool = builder.makers.get(conv.y)
    if (
        not unpool
        or unpool.op is not ops.max_unpool
        or conv.groups > 1
        or conv.window.dilation[1] > 1
    ):
        return False
    (g, winners), (rows, columns) = unpool.inputs, conv.window.kernel
    run = columns * conv.ins
    starts = np.minimum(np.arange(0, run, LANES), max(run - LANES, 0))  # the last one overlaps
    rounds = -(-rows * len(starts) // MOST_PIECES)
    pieces = -(-rows * len(starts) // rounds)
    work = g.size * rounds * max(pieces * (0.6 if conv.ins % LANES == 0 else 1.1), 4.5)
    dense = matmul.cost(conv.taps * conv.ins, conv.pixels, conv.outs) + 4 * conv.pixels * vectors(
        conv.outs
    )
    if (
        work > 0.8 * winograd.dw_cost(builder, conv, dense)
        or conv.batch < 2
        or conv.w.size > matmul.CACHED_CELLS
    ):
        return False
    canvas, count = Canvas.of(builder, conv.x, conv.margins), rounds * pieces
    offsets = np.add.outer(grid((rows, conv.window.dilation[0] * canvas.row)), starts)
    corners = canvas.corners(conv.y.shape[2:], conv.window.strides)[: conv.pixels // conv.batch]
    sources = builder.get(g, True).own, builder.get(winners, True).own
    axis, size = builder.split(conv.batch, work, conv.batch), conv.outs * count * LANES
    parts = builder.parts(axis, size)
    builder.call(
        (pool.pooled_dw, pieces, int(run < LANES)), axis, conv.batch,
        g.shape[2] * g.shape[3], conv.outs, *sources, builder.table(corners),
        canvas.ref.own, canvas.image,
        builder.table(np.resize(offsets, count)), count, run, parts, CONTINUING,
    )  # fmt: skip
    cell = grid((conv.ins, 1), (columns, conv.ins)).reshape(conv.ins, 1, columns)  # within its run
    piece = cell // LANES + len(starts) * np.arange(rows)[:, None]
    places = np.add.outer(
        grid((conv.outs, count * LANES)), piece * LANES + cell - starts[cell // LANES]
    )
    arguments = builder.table(places), add_parts(builder, axis, parts, size), builder.result(conv.w)
    cells = conv.w.size
    builder.call(moves.copy_rows, builder.split(cells, cells), cells, 1, *arguments, movable=True)
    return True


def lower_conv_dx(builder: Builder, step: Step) -> None:
    conv = Convolution.of(step, step.output, step.inputs[1], step.inputs[0])
    (rows, columns), (down, across) = conv.window.kernel, conv.window.strides
    pixels = conv.x.size // conv.x.shape[1]
    gathering = matmul.cost(pixels, -(-conv.taps * conv.outs // (down * across)), conv.ins)
    scattering = matmul.cost(conv.pixels * rows, conv.outs + 8, columns * conv.ins)
    scattering *= 1 if conv.batch > 1 else 2  # it can be divided only by sample
    can_scatter = conv.groups == 1 and conv.window.dilation[1] == 1
    if winograd.lower_conv_dx(builder, step, conv, min(gathering, scattering)):
        return
    (_scatter if can_scatter and scattering < 0.9 * gathering else _gather)(builder, conv)


def _scatter(builder: Builder, conv: Convolution) -> None:
    """Each output pixel adds to its window, whose rows fill the lanes even with few channels."""
    (rows, columns), (top, _), (left, _) = conv.window.kernel, *conv.margins
    run = columns * conv.ins
    stride = vectors(run) * LANES
    weights = builder.buffer(rows * conv.outs * stride)
    taps = grid((rows, conv.outs * stride), (columns, conv.ins))
    tables = taps, grid((vectors(conv.ins), LANES)), grid((conv.outs, stride))
    builder.transpose(builder.get(conv.w), weights, conv.outs, conv.ins, conv.taps, places=tables)

    dy, dx = builder.get(conv.y, True), builder.result(conv.x, True)
    canvas = Canvas.around(builder, conv.x, conv.margins, dx)
    builder.place(dy, canvas.ref, conv.batch, (0, 0), (1, canvas.image))
    # Going down the columns keeps the rows of a tile from adding to the same cells.
    order = np.arange(conv.pixels).reshape(conv.batch, *conv.y.shape[2:]).swapaxes(1, 2).reshape(-1)
    corners = canvas.corners(conv.y.shape[2:], conv.window.strides)[order]
    work = matmul.cost(conv.pixels * rows, conv.outs, run)
    matmul.call(
        builder, builder.split(conv.batch, work, conv.batch), BY_ROWS,
        Left(dy.own, order * conv.outs, np.arange(conv.outs)),
        Right(weights, stride, 0, conv.outs * stride),
        Target(canvas.ref.own, corners, conv.window.dilation[0] * canvas.row),
        run, groups=rows, adding=1,
    )  # fmt: skip
    if canvas.ref is not dx:
        size = conv.x.shape[2], conv.x.shape[3] * conv.ins
        builder.place(canvas.ref, dx, conv.batch, canvas.size, size, (-top, -left * conv.ins))


def _phases(conv: Convolution, axis: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """With a stride, each input row meets only some taps, and the pattern repeats.

    For each kind of row: those rows, their taps, and the output row that the first meets by each.
    """
    stride, size, pad = conv.window.strides[axis], conv.x.shape[2 + axis], conv.margins[axis][0]
    found = []
    for first in range(min(stride, size)):
        reach = first + pad - np.arange(conv.window.kernel[axis]) * conv.window.dilation[axis]
        taps = np.flatnonzero(reach % stride == 0)
        found.append((np.arange(first, size, stride), taps, reach[taps] // stride))
    return found


def _gather(builder: Builder, conv: Convolution) -> None:
    """Each input pixel collects from the outputs that read it: a convolution for each phase."""
    down, across = _phases(conv, 0), _phases(conv, 1)
    (top, bottom), (left, right) = [
        (
            max(-met.min(initial=0) for _, _, met in phases),
            max([0] + [met.max() + len(cells) - size for cells, _, met in phases if len(met)]),
        )
        for phases, size in zip((down, across), conv.y.shape[2:])
    ]
    canvas = Canvas.of(builder, conv.y, ((top, bottom), (left, right)))
    phases = [(a, b) for a, b in product(down, across) if len(a[1]) and len(b[1])]
    used = [int(i * conv.window.kernel[1] + j) for a, b in phases for i in a[1] for j in b[1]]
    tap_rows = np.argsort(used + sorted(set(range(conv.taps)) - set(used)))
    if conv.depthwise:
        weights = geometry.depthwise_weights(builder, conv, tap_rows)
    else:
        panels = geometry.backward_weights(builder, conv, 1, tap_rows * conv.outs)
    dx = Canvas.around(builder, conv.x, ((0, 0), (0, 0)), builder.result(conv.x, True))
    if len(phases) < len(down) * len(across):  # some pixels are never read
        builder.place(canvas.ref, dx.ref, conv.batch, (0, 0), (1, dx.image))

    done = 0
    for (rows, _, met_rows), (columns, _, met_columns) in phases:
        counts = len(rows), len(columns)
        taps = np.add.outer(
            (met_rows + top) * canvas.row, (met_columns + left) * canvas.pixel
        ).reshape(-1)
        places = dx.corners(counts, conv.window.strides) + rows[0] * dx.row + columns[0] * dx.pixel
        corners, target = canvas.corners(counts, (1, 1)), Target(dx.ref, places, conv.ins)
        if conv.depthwise:
            part = weights.part(done * conv.groups, len(taps) * conv.groups)
            _call_depthwise(builder, conv, Left(canvas.ref, corners, taps), part, target, None)
        else:
            windows = Left(canvas.ref, corners, _with_channels(taps, conv.outs), conv.outs)
            b = panels._replace(ref=panels.ref.part(done * conv.outs * panels.step, 0))
            matmul.multiply(builder, windows, b, target, conv.ins, conv.groups, None, conv.batch)
        done += len(taps)
