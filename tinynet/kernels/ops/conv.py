"""Convolution and its two gradients, as matrix products whose rows are windows."""

import itertools
import math
import operator
from typing import NamedTuple

from tinynet.core.graph import Step, Value
from tinynet.core.op import Shape
from tinynet.kernels.ops import winograd
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.epilogue import Epilogue, Formula
from tinynet.kernels.ops.fusion import Frame, Host, Term
from tinynet.kernels.ops.geometry import Convolution, windows
from tinynet.kernels.ops.matmul import BY_ROWS, Lanes, Tile, choose_tile
from tinynet.kernels.ops.products import Panels, Product, multiply_deep, packed
from tinynet.kernels.schedule.calls import Call, Timing, divided
from tinynet.kernels.schedule.views import View, channels_last

FEW_CHANNELS = 4  # images with so few are read in the order that they come in
ADD_TO_TARGET = Formula(instructions=(None, (operator.add, (0, 1))), stored=(2,))


def _host(
    builder: Builder, conv: Convolution, result: Value, pieces: list[tuple[Product, Frame]]
) -> Term:
    """The kernel whose calls are these products, each for its own part of the images."""
    order = channels_last(len(result.shape))

    def framed(part: Frame) -> Frame:
        def frame(view: View) -> View:
            view = part(view)
            if conv.groups == 1 or conv.depthwise:
                return view.permuted(order)
            view = view.split(1, conv.groups)
            view = view.permuted((1, 0, *range(3, len(view.shape)), 2))
            return view.fitted((1, *view.shape))

        return frame

    def emit(host: Host) -> list[Call]:
        return [product.hosted(host, framed(part)) for product, part in pieces]

    host = builder.host(result.shape, order, emit)
    host.batch = builder.samples(result.shape)
    together = len(pieces) == 1 or all(x.divide(host.batch)[0] is host.batch for x, _ in pieces)
    host.folds_down = (conv.groups == 1 or conv.depthwise) and together
    return host.results[0]


def _tile(
    conv: Convolution, images: View, pixels: int, taps: int, columns: int
) -> tuple[float, Tile]:
    if conv.depthwise:
        return choose_tile(max(pixels, 1024), taps, conv.groups, Lanes.CHANNELS)
    channels = images.shape[1] // conv.groups
    adjacent = channels if images.strides[1] == 1 else 1
    return choose_tile(pixels, taps * channels, columns, adjacent=adjacent)


def _filters(builder: Builder, conv: Convolution, tile: Tile, transposed: bool) -> Panels:
    """As (1, group, *taps, channel), whose columns are the other side's channels."""
    w = builder.view(builder[conv.w]).split(0, conv.groups)
    taps = range(3, len(w.shape))
    if conv.depthwise:
        w = w.permuted((1, *taps, 2, 0))
    else:
        w = w.permuted((0, *taps, 1, 2) if transposed else (0, *taps, 2, 1))
    return packed(builder, w.fitted((1, *w.shape)), tile)


def lower_conv(builder: Builder, step: Step) -> None:
    """By Winograd's method where that pays. A third input is a bias."""
    conv = Convolution.of(step, step.inputs[0], step.inputs[1], step.output)
    result = winograd.forward(builder, conv, step.settings.get("ties"))
    if result is None:
        few = conv.x.shape[1] <= FEW_CHANNELS and not conv.depthwise
        x = builder.padded(builder[conv.x], conv.margins, any_order=few)
        cycles, tile = _tile(conv, x, conv.pixels, conv.taps, conv.outs)
        if not conv.depthwise and x.strides[-1] == conv.window.strides[-1] == 1:
            depth, side = conv.taps * conv.ins, conv.y.shape[-1]
            packing = choose_tile(conv.pixels, depth, conv.outs, Lanes.PIXELS, side)
            cycles, tile = packing if packing[0] < 0.9 * cycles else (cycles, tile)
        product = Product(conv.windows_of(x), _filters(builder, conv, tile, False), cycles)
        result = _host(builder, conv, conv.y, [(product, lambda view: view)])
    if step.inputs[2:]:
        bias = Term(builder[step.inputs[2]].expr, (conv.y.shape[1], *[1] * len(conv.window.kernel)))
        result = builder.apply(operator.add, result, bias, shape=conv.y.shape)
    builder[conv.y] = result


def lower_conv_dw(builder: Builder, step: Step) -> None:
    conv = Convolution.of(step, step.inputs[0], step.output, step.inputs[1])
    gradient = winograd.weight_gradient(builder, conv) or _direct_weight_gradient(builder, conv)
    target = builder.room(conv.w).in_shape(gradient.shape)
    builder.store(Term.of(gradient), target, Timing.EARLY)


def _direct_weight_gradient(builder: Builder, conv: Convolution) -> View:
    """The rows are a window's cells, and the depth is the pixels of the whole batch."""
    rank, nothing = len(conv.window.kernel), [(0, 0)] * len(conv.window.kernel)
    dy = builder.padded(builder[conv.y], nothing)
    few = conv.x.shape[1] <= FEW_CHANNELS and not conv.depthwise
    x = builder.padded(builder[conv.x], conv.margins, any_order=few)
    if conv.depthwise:
        cycles, tile = choose_tile(conv.taps, conv.pixels, conv.groups, Lanes.CHANNELS)
    else:
        adjacent = conv.ins if x.strides[1] == 1 else 1
        cycles, tile = choose_tile(
            conv.taps * conv.ins, conv.pixels, conv.outs, Lanes.ROWS, adjacent
        )
        if x.strides[-1] == conv.window.strides[-1] == 1 and dy.strides[-1] == conv.outs:
            depth, side = conv.pixels, conv.y.shape[-1]
            runs = choose_tile(conv.taps * conv.ins, depth, conv.outs, Lanes.RUNS, side)
            cycles, tile = runs if runs[0] < 0.85 * cycles else (cycles, tile)
    pixels, cells = range(2, 3 + rank), range(3 + rank, 4 + 2 * rank)
    lhs = conv.windows_of(x).permuted((0, 1, *cells, *pixels))
    groups, columns = (1, conv.groups) if conv.depthwise else (conv.groups, conv.outs)
    rhs = dy.strided(
        (1, groups, conv.batch, *dy.shape[2:]),
        (0, columns * dy.strides[1], dy.strides[0], *dy.strides[2:]),
    )
    rhs = rhs.sliced(2 + rank, 0, rhs.shape[-1] // tile.depth_packed, tile.depth_packed)
    product = Product(lhs, Panels(rhs, tile.width, columns, tile), cycles)
    total = multiply_deep(builder, product, builder.samples(conv.y.shape))
    _, group, row, column, _ = total.strides
    ins = conv.ins // tile.rows_packed
    return total.strided(
        (groups, columns, ins, tile.rows_packed, conv.taps), (group, column, row, 1, row * ins)
    )


def lower_conv_dx(builder: Builder, step: Step) -> None:
    """By the cheapest of gathering, scattering and Winograd's method."""
    conv = Convolution.of(step, step.output, step.inputs[1], step.inputs[0])
    window, pixels = conv.window, conv.x.size // conv.x.shape[1]
    taps = -(-conv.taps // math.prod(window.strides))
    gathering, _ = choose_tile(pixels, taps * conv.outs, conv.ins, adjacent=conv.outs)
    run, scattering = window.kernel[-1] * conv.ins, math.inf
    if conv.groups == 1 and window.dilation[-1] == 1 and conv.batch > 1:
        rows = conv.pixels * conv.taps // window.kernel[-1]
        scattering = choose_tile(max(rows, 65), conv.outs + 4, run)[0] + pixels * conv.ins / 4
    directly = _scatter if scattering < 0.85 * gathering else _gather
    ties = step.settings.get("ties")
    result = winograd.input_gradient(builder, conv, min(gathering, scattering), ties)
    builder[conv.x] = result or directly(builder, conv)


def _scatter(builder: Builder, conv: Convolution) -> Term:
    """Each output pixel adds to its window, whose rows fill the lanes even with few channels."""
    window, rank = conv.window, len(conv.window.kernel)
    run, groups = window.kernel[-1] * conv.ins, (1, 1, *window.kernel[:-1])[-2:]
    cycles, tile = choose_tile(max(conv.pixels, 65), conv.outs, run)
    w = builder.view(builder[conv.w]).permuted((*range(2, 1 + rank), 0, 1 + rank, 1))
    weights = View.new((*groups, conv.outs, run))
    builder.store(Term.of(w), weights.in_shape(w.shape), Timing.EARLY)
    dy = builder.view(builder[conv.y])

    sizes = [size + sum(ends) for size, ends in zip(conv.x.shape[2:], conv.margins)]
    canvas = View.new((*conv.x.shape[:2], *sizes), channels_last(2 + rank))
    builder.store(builder.number(0, canvas.shape), canvas)
    # Going down the columns keeps the rows of a tile from adding to the same cells.
    rows = (0, *range(1 + rank, 1, -1))
    shape = (*groups, *[dy.shape[axis] for axis in rows])
    lhs = dy.strided((*shape, conv.outs), (0, 0, *[dy.strides[a] for a in rows], dy.strides[1]))
    taps = (0, 0, *map(operator.mul, canvas.strides[2:-1], window.dilation))[-2:]
    steps = map(operator.mul, canvas.strides, (1, 1, *window.strides))
    target = canvas.strided((*shape, run), (*taps, *operator.itemgetter(*rows)(list(steps)), 1))
    product = Product(lhs, packed(builder, weights, tile), cycles)
    axis = builder.samples(conv.y.shape) or divided(conv.batch, cycles * math.prod(groups))
    target = axis.mine(target, 2)
    adding = Epilogue(ADD_TO_TARGET, [target], [target], target.shape, 2)
    builder.add(product.call(axis, BY_ROWS, adding, own=(axis.mine(dy).own, False)))
    corner = sum([before * stride for (before, _), stride in zip(conv.margins, canvas.strides[2:])])
    return Term.of(canvas.strided(conv.x.shape, canvas.strides, corner))


class Phase(NamedTuple):
    """With a stride, each input row meets only some of the taps, and the pattern repeats."""

    rows: range  # of one kind
    taps: range  # that they meet
    outputs: range  # that the first of them meets by those


def _phases(conv: Convolution, axis: int) -> list[Phase]:
    window, size, (pad, _) = conv.window, conv.x.shape[2 + axis], conv.margins[axis]
    stride, dilation, count = window.strides[axis], window.dilation[axis], window.kernel[axis]
    common, found = math.gcd(stride, dilation), []
    for first in range(min(stride, size)):
        tap = next((t for t in range(count) if (first + pad - t * dilation) % stride == 0), count)
        taps, step = range(tap, count, stride // common), -dilation // common
        start = (first + pad - tap * dilation) // stride if taps else 0
        found.append(
            Phase(range(first, size, stride), taps, range(start, start + step * len(taps), step))
        )
    return found


def _gather(builder: Builder, conv: Convolution) -> Term:
    """Each input pixel collects from the outputs that read it: a convolution for each phase."""
    phases = [_phases(conv, axis) for axis in range(len(conv.window.kernel))]
    margins = [
        (
            max([0] + [-x.outputs[-1] for x in kinds if x.taps]),
            max([0] + [x.outputs[0] + len(x.rows) - size for x in kinds if x.taps]),
        )
        for kinds, size in zip(phases, conv.y.shape[2:])
    ]
    few = conv.y.shape[1] <= FEW_CHANNELS and not conv.depthwise
    dy = builder.padded(builder[conv.y], margins, any_order=few)
    count = math.prod(map(len, phases))
    pixels, taps = conv.x.size // conv.x.shape[1] // count, -(-conv.taps // count)
    cycles, tile = _tile(conv, dy, pixels, taps, conv.ins)
    filters = _filters(builder, conv, tile, transposed=True)
    pieces: list[tuple[Product, Frame]] = []
    for phase in itertools.product(*phases):
        rows, met, outputs = zip(*phase)
        weights, rank = filters.view, len(phase)
        for axis, some in enumerate(met, 2):
            weights = weights.sliced(axis, some.start if some else 0, len(some), some.step)
        counts: Shape = tuple(map(len, rows))
        lhs = windows(dy, conv, counts, (1,) * rank, outputs)

        def part(view: View, rows: tuple[range, ...] = rows) -> View:
            for axis, some in enumerate(rows, 2):
                view = view.sliced(axis, some.start, len(some), some.step)
            return view

        pieces.append((Product(lhs, filters._replace(view=weights), cycles), part))
    return _host(builder, conv, conv.x, pieces)
