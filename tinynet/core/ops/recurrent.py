"""The loop over time of a recurrent layer, written in other ops.

Its gradient is a loop too. It leaves out all that need not wait for the next step, so the weight's
gradient is one large product, where the tape would add up a small one for each step.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tinynet.core.op import Array, Op, Spec, float_dtype
from tinynet.core.ops.elementwise import gate, relu, sigmoid, sigmoid_dx, tanh, tanh_dx, where
from tinynet.core.ops.linalg import matmul
from tinynet.core.ops.reduce import reduce_sum
from tinynet.core.ops.shape import concat, narrow, reshape, transpose

__all__ = ["CELLS", "cut", "lstm_step", "recur"]

# Each is (batch, units). `x` and `h` hold the input's and the hidden state's part of every gate.
type Parts = Sequence[Array]
type Function = Callable[[Array], Array]


def lstm_step(
    x: Parts, h: Parts, state: Parts, act: Function = tanh, squash: Function = sigmoid
) -> Parts:
    """The gates are input, forget, candidate and output. The state is (hidden, memory)."""
    i, f, g, o = (a + b for a, b in zip(x, h))
    memory = squash(f) * state[1] + squash(i) * act(g)
    return squash(o) * act(memory), memory


def _lstm_back(x: Parts, h: Parts, old: Parts, new: Parts, grads: Parts) -> Slopes:
    i, f, g, o = (act(a + b) for act, a, b in zip((sigmoid, sigmoid, tanh, sigmoid), x, h))
    shown = tanh(new[1])
    d_memory = grads[1] + tanh_dx(grads[0] * o, shown)
    d_gates = (
        sigmoid_dx(d_memory * g, i),
        sigmoid_dx(d_memory * old[1], f),
        tanh_dx(d_memory * i, g),
        sigmoid_dx(grads[0] * shown, o),
    )
    return Slopes(d_gates, d_gates, (None, d_memory * f))


def _gru_gates(x: Parts, h: Parts) -> Parts:
    reset = sigmoid(x[0] + h[0])
    return reset, sigmoid(x[1] + h[1]), tanh(x[2] + reset * h[2])


def _gru_step(x: Parts, h: Parts, state: Parts) -> Parts:
    """The gates are reset, update and candidate. The reset comes after the product and its bias."""
    _, update, candidate = _gru_gates(x, h)
    return (candidate + update * (state[0] - candidate),)


def _gru_back(x: Parts, h: Parts, old: Parts, new: Parts, grads: Parts) -> Slopes:
    reset, update, candidate = _gru_gates(x, h)
    d_candidate = tanh_dx(grads[0] * (1 - update), candidate)
    d_gates = (
        sigmoid_dx(d_candidate * h[2], reset),
        sigmoid_dx(grads[0] * (old[0] - candidate), update),
    )
    return Slopes((*d_gates, d_candidate), (*d_gates, d_candidate * reset), (grads[0] * update,))


class Slopes(NamedTuple):
    """A step's gradients for its arguments. None is for a state that only the product reads."""

    x: Parts
    h: Parts
    state: Parts


class Cell(NamedTuple):
    gates: int
    states: int
    step: Callable[[Parts, Parts, Parts], Parts]
    back: Callable[[Parts, Parts, Parts, Parts, Parts], Slopes]


def _plain(act: Function, act_dx: Callable[[Array, Array], Array]) -> Cell:
    def back(x: Parts, h: Parts, old: Parts, new: Parts, grads: Parts) -> Slopes:
        d_gates = (act_dx(grads[0], new[0]),)
        return Slopes(d_gates, d_gates, (None,))

    return Cell(1, 1, lambda x, h, state: (act(x[0] + h[0]),), back)


CELLS = {
    "relu": _plain(relu, gate),
    "tanh": _plain(tanh, tanh_dx),
    "gru": Cell(3, 1, _gru_step, _gru_back),
    "lstm": Cell(4, 2, lstm_step, _lstm_back),
}


def cut(x: Array, axis: int, count: int) -> list[Array]:
    """`count` equal parts along `axis`."""
    size = x.shape[axis] // count
    return [narrow(x, axis, i * size, (i + 1) * size) for i in range(count)] if count > 1 else [x]


def _rows(x: Array) -> Array:
    """All but the last axis as one."""
    return reshape(x, shape=(x.size // x.shape[-1], x.shape[-1]))


class Moment(NamedTuple):
    """A step's arguments, and the state after it."""

    x: Parts
    h: Parts
    old: Parts
    new: Parts


def _unrolled(
    x: Array, weight: Array, bias: Array, first: Array, *keep: Array, cell: str, reverse: bool
) -> list[Moment]:
    """Every step, in the order of `x`."""
    kind, order = CELLS[cell], -1 if reverse else 1
    inputs, columns = cut(_rows(x), 0, x.shape[0]), transpose(weight, axes=(1, 0))
    state: Parts = cut(_rows(first), 0, kind.states)
    moments = []
    for t in range(len(inputs))[::order]:
        hidden = matmul(state[0], columns, bias, flip_a=False, flip_b=False)
        given = cut(inputs[t], 1, kind.gates), cut(hidden, 1, kind.gates), state
        new = kind.step(*given)
        state = [where(keep[0][t], *pair) for pair in zip(new, state)] if keep else new
        moments.append(Moment(*given, state))
    return moments[::order]


def _recur(
    x: Array, weight: Array, bias: Array, first: Array, *keep: Array, cell: str, reverse: bool
) -> Array:
    moments = _unrolled(x, weight, bias, first, *keep, cell=cell, reverse=reverse)
    stacked = concat(*[each.new[i] for i in range(first.shape[0]) for each in moments], axis=0)
    return reshape(stacked, shape=(first.shape[0], len(moments), *first.shape[1:]))


def _recur_back(
    g: Array,
    y: Spec,
    x: Array,
    weight: Array,
    bias: Array,
    first: Array,
    *keep: Array,
    cell: str,
    reverse: bool,
) -> list[Array | None]:
    kind, steps = CELLS[cell], x.shape[0]
    moments = _unrolled(x, weight, bias, first, *keep, cell=cell, reverse=reverse)
    # A plan does not compute those again: it keeps them from the forward pass.
    givens = [cut(each, 0, steps) for each in cut(_rows(g), 0, kind.states)]
    previous, carried = concat(*[each.old[0] for each in moments], axis=0), [None] * kind.states
    d_inputs, d_hidden = {}, {}
    for t in range(steps) if reverse else reversed(range(steps)):
        arrived = [_total(given[t], later) for given, later in zip(givens, carried)]
        grads = [where(keep[0][t], grad, 0) for grad in arrived] if keep else arrived
        slopes = kind.back(*moments[t], grads)
        d_hidden[t] = _joined(slopes.h, 1)
        d_inputs[t] = d_hidden[t] if slopes.x is slopes.h else _joined(slopes.x, 1)
        by_product = matmul(d_hidden[t], weight, flip_a=False, flip_b=False)
        carried = [_total(by_product, slopes.state[0]), *slopes.state[1:]]
        if keep:
            carried = [where(keep[0][t], *pair) for pair in zip(carried, arrived)]
    d_h = _joined([d_hidden[t] for t in range(steps)], 0)
    d_x = d_h if slopes.x is slopes.h else _joined([d_inputs[t] for t in range(steps)], 0)
    return [
        reshape(d_x, shape=x.shape),
        matmul(d_h, previous, flip_a=True, flip_b=False),
        reduce_sum(d_h, axes=(0,), keepdims=False),
        reshape(_joined(carried, 0), shape=first.shape),
        *[None] * len(keep),
    ]


def _total(a: Array, b: Array | None) -> Array:
    return a if b is None else a + b


def _joined(parts: Parts, axis: int) -> Array:
    return concat(*parts, axis=axis) if len(parts) > 1 else parts[0]


def _every_state(
    x: Spec, weight: Spec, bias: Spec, first: Spec, *_: Spec, cell: str, reverse: bool
) -> Spec:
    return Spec((first.shape[0], x.shape[0], *first.shape[1:]), float_dtype(x, weight, bias, first))


# recur(x, weight, bias, first) gives (states, steps, batch, units): the state after each step.
# x is the input's part of the gates, (steps, batch, gates * units), and `first` the state to start
# from, (states, batch, units). Where a fifth input, (steps, batch, 1), is 0, the state stays.
recur = Op("recur", _recur, _every_state, _recur_back, reads=("inputs", "parts"), expands=True)
