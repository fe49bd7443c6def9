"""Ops that move values. Most only change a view, and cost nothing."""

import itertools
import math
import operator

from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.op import FLOAT32, Shape
from tinynet.kernels.ops import take
from tinynet.kernels.ops.builder import Builder
from tinynet.kernels.ops.fusion import Expr, Term, layout
from tinynet.kernels.schedule.views import View


def lower_same(builder: Builder, step: Step) -> None:
    """`copy` and `stop_gradient`. Nothing within a program is ever overwritten."""
    builder[step.output] = builder[step.inputs[0]]


def _factors(old: Shape, new: Shape) -> Shape | None:
    """A shape that both are mergings of, if there is one."""
    cuts = sorted(
        {*itertools.accumulate((1, *old), operator.mul), *itertools.accumulate(new, operator.mul)}
    )
    pairs = list(itertools.pairwise(cuts))
    return None if any(b % a for a, b in pairs) else tuple([b // a for a, b in pairs])


def lower_reshape(builder: Builder, step: Step) -> None:
    term, shape = builder[step.inputs[0]], step.output.shape
    if not term.expr.parts and [n for n in term.shape if n > 1] == [n for n in shape if n > 1]:
        builder[step.output] = term
        return
    known = term.expr.view or term.like
    if not known or known.fitted(term.shape).reshaped(shape):
        view = builder.view(term).reshaped(shape)
        if view:
            builder[step.output] = Term.of(view)
            return
    # A copy is needed. If cells that were adjacent can stay so, it need not transpose.
    like, factors = term.like or layout(term.shape), _factors(term.shape, shape)
    order, inner = list(range(len(shape))), like.inner_axis
    if factors and inner is not None and step.output not in builder.rooms:
        ends = list(itertools.accumulate(shape, operator.mul))
        end = math.prod(term.shape[: inner + 1])
        if end in ends[1:]:
            order.append(order.pop(ends.index(end) or ends.index(end, 1)))
    target = builder.room(step.output, order)
    if direct := target.reshaped(term.shape):
        builder.store(term, direct)
    else:
        assert factors  # or else the order would be C's, which any shape can view
        builder.store(Term.of(builder.view(term).in_shape(factors)), target.in_shape(factors))


def lower_transpose(builder: Builder, step: Step) -> None:
    view = builder.view(builder[step.inputs[0]])
    builder[step.output] = Term.of(view.permuted(step.settings["axes"]))


def lower_broadcast_to(builder: Builder, step: Step) -> None:
    view = builder.view(builder[step.inputs[0]])
    builder[step.output] = Term.of(view.broadcast(step.output.shape))


def _home(builder: Builder, value: Value, order: list[int]) -> View:
    """Memory for a concat, within that of the concat that it is a part of, if there is one."""
    if value not in builder.joins:
        return builder.memo.setdefault(("home", value), View.new(value.shape, order))
    whole, axis, start = builder.joins[value]
    return _home(builder, whole, order).sliced(axis, start, value.shape[axis])


def lower_concat(builder: Builder, step: Step) -> None:
    """Each part will be written straight to its place, once it is known where the whole goes."""
    parts, y = [builder[x] for x in step.inputs], step.output
    likes = [like for part in parts if (like := part.like) and like.inner_axis is not None]
    best = max(likes, key=lambda like: like.inner_axis == 1, default=None)
    order = best.order if best else list(range(len(y.shape)))
    whole = Expr(layout(y.shape, order))
    whole.parts, whole.axis = parts, step.settings["axis"]
    if y in builder.joins or ("home", y) in builder.memo:
        whole.home = _home(builder, y, order)
    builder[y] = Term(whole, y.shape)


def _indexed(view: View, key: ops.Key) -> View:
    """What a key of ints, slices, None and Ellipsis picks. Axes of size 1 are left as they fall."""
    named = sum(part is not None and part is not ... for part in key)
    axis = 0
    for part in key:
        if part is ...:
            axis += len(view.shape) - named
        elif part is not None:
            size = view.shape[axis]
            cells = (
                range(size)[slice(*part)] if type(part) is tuple else range(part % size, size)[:1]
            )
            view, axis = view.sliced(axis, cells.start, len(cells), cells.step), axis + 1
    return view


def lower_index(builder: Builder, step: Step) -> bool:
    term, key = builder[step.inputs[0]], step.settings["key"]
    if step.inputs[1:]:
        return take.lower_take(builder, step)
    parts = term.expr.parts
    stacked = len(parts) == term.shape[0] and not term.expr.axis
    if stacked and len(key) == 1 and type(key[0]) is int and not parts[key[0]].expr.parts:
        builder[step.output] = parts[key[0]]
        return True
    builder[step.output] = Term.of(_indexed(builder.view(term), key).fitted(step.output.shape))
    return True


def lower_scatter(builder: Builder, step: Step) -> bool:
    if step.output.dtype != FLOAT32:
        return False
    if step.inputs[1:]:
        return take.lower_add_rows(builder, step)
    g, shape = builder[step.inputs[0]], step.output.shape
    like = g.like if len(g.shape) == len(shape) else None
    total = builder.room(step.output, like and like.order)
    builder.store(builder.number(0, shape), total)
    cells = _indexed(total, step.settings["key"]).fitted(g.shape)
    builder.store(builder.apply(operator.add, g, Term.of(cells), shape=g.shape), cells)
    return True
