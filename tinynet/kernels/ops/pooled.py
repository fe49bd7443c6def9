"""A convolution's weight gradient, when max pooling follows it.

Only the winners have a gradient, so each adds its own window of the input to its filter.
"""

import math

import numpy as np

from tinynet.core.graph import Step, Value
from tinynet.core.op import INT32
from tinynet.kernels.codegen import LANES, REGISTERS, Int, Vector, loop, variable, when
from tinynet.kernels.ops import winograd
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.epilogue import vectors, vectors_of
from tinynet.kernels.ops.fusion import Term
from tinynet.kernels.ops.geometry import Convolution
from tinynet.kernels.ops.pool import alike
from tinynet.kernels.ops.products import CACHED_CELLS, added, per_task
from tinynet.kernels.schedule.calls import Call, Hints, Timing, divided
from tinynet.kernels.schedule.kernel import Input, Kernel, Nest, Output, Work
from tinynet.kernels.schedule.views import View

BLOCK = 128  # pooled pixels, whose windows stay in cache while the filters go by
MOST_LINES = 7


@Kernel
def pooled_dw(
    work: Work, pixels: Int, filters: Int, g: Input, winners: Input, corners: Input,
    x: Input, image: Int, window: Nest, line_count: Int, total: Output, *, lines: int, run: int,
) -> None:  # fmt: skip
    """A window is `line_count` runs of cells from `corners[winner]`. `lines` go at a time."""
    pieces, table = vectors_of(run), Nest.table(lines)
    pitch = len(pieces) * LANES
    for n in loop(work.lo, work.hi):
        for block in loop(n * pixels, (n + 1) * pixels, BLOCK):
            for first in loop(0, line_count, lines):
                window.fill(table, first, lines)
                starts = [x + (n * image + table[i]) for i in range(lines)]
                for k in loop(0, filters):
                    kept = total + (k * line_count + first) * pitch
                    sums = [
                        (i, at, count, variable(Vector.of(0)))
                        for i in range(lines)
                        for at, count in pieces
                    ]
                    stop = (block + BLOCK).at_most((n + 1) * pixels)
                    for cell in loop(block * filters + k, stop * filters, filters):
                        corner, share = corners[winners[cell]], g.splat(cell)
                        for i, at, count, vector in sums:
                            vector += (starts[i] + corner).load(at, count) * share
                    for _ in when(work.continuing | (block > work.lo * pixels)):
                        for i, at, _, vector in sums:
                            vector += kept.load(i * pitch + at)
                    for i, at, _, vector in sums:
                        kept.store(i * pitch + at, vector)


def _lines_at_once(conv: Convolution) -> int:
    count, each = conv.taps // conv.window.kernel[-1], vectors(conv.window.kernel[-1] * conv.ins)
    return max(
        [n for n in range(1, MOST_LINES + 1) if count % n == 0 and n * each <= REGISTERS - 4],
        default=0,
    )


def pays(conv: Convolution, g: Value) -> bool:
    """Whether this beats unpooling `g` and taking the usual gradient."""
    lines, width = _lines_at_once(conv), conv.window.kernel[-1]
    if not lines or conv.groups > 1 or conv.window.dilation[-1] > 1 or conv.batch < 2:
        return False
    loads = lines * vectors(width * conv.ins) * (0.6 if conv.ins % LANES == 0 else 0.9)
    cycles = g.size * (conv.taps // width // lines) * max(loads, 4.5)
    dense = min(winograd.weight_cost(conv)) + 4 * conv.pixels * vectors(conv.outs)
    return cycles < 0.8 * dense and conv.w.size <= CACHED_CELLS


def lower_pooled_dw(builder: Builder, step: Step) -> None:
    """The step is a `conv_dw` of x, the pooled gradient, and the winners."""
    x_value, g_value, _ = step.inputs
    window = step.settings["window"]
    y = Value((*g_value.shape[:2], *window.output(x_value.shape[2:])), g_value.dtype)
    conv, rank = Convolution.of(step, x_value, step.output, y), len(window.kernel)
    g, winners = alike(builder, *[builder[value] for value in step.inputs[1:]])
    x = builder.padded(builder[conv.x], conv.margins, gapless=True)
    dims = conv.windows_of(x).dims
    corners = np.zeros((), INT32)
    for size, stride in dims[3 : 3 + rank]:
        corners = np.add.outer(corners, np.arange(size, dtype=INT32) * stride)
    count, run = conv.taps // window.kernel[-1], window.kernel[-1] * conv.ins
    pitch = vectors(run) * LANES
    axis = builder.samples(y.shape) or divided(conv.batch, g.size * count * vectors(run), most=16)
    parts = per_task(axis, conv.outs * count * pitch)
    call = Call(
        pooled_dw, axis, conv.batch, Hints(flops=2 * g.size * count * run),
        pixels=math.prod(g.shape[2:]), filters=conv.outs,
        g=axis.mine(g), winners=axis.mine(winners),
        corners=View.table(corners), x=axis.mine(conv.windows_of(x), 2), image=x.strides[0],
        window=dims[3 + rank : -2], line_count=count, total=parts,
        lines=_lines_at_once(conv), run=run,
    )  # fmt: skip
    builder.add(call)
    shape = conv.outs, conv.ins, count, window.kernel[-1]
    total = added(builder, axis, parts).strided(shape, (count * pitch, 1, pitch, conv.ins))
    builder.store(Term.of(total), builder.room(conv.w).in_shape(shape), Timing.EARLY)
