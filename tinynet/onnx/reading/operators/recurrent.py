"""RNN, GRU and LSTM, unrolled. Sequences are (time, batch, features), unless `layout` is 1."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np

from tinynet.core import ops
from tinynet.onnx.reading.operators.arrays import shaped, split
from tinynet.onnx.reading.operators.layers import gemm
from tinynet.onnx.reading.operators.table import operator
from tinynet.tensor import Tensor

Direction = Literal["forward", "reverse", "bidirectional"]
type Names = tuple[str, ...]
type Cell = Callable[..., tuple[Tensor, ...]]  # from (input terms, recurrence, its bias, *states)
GRU_CURVES, LSTM_CURVES = ("Sigmoid", "Tanh"), ("Sigmoid", "Tanh", "Tanh")


def _unrolled(
    cell: Cell,
    x: Tensor,
    weights: tuple[Tensor, Tensor, Tensor | None],
    lengths: Tensor | None,
    initial: tuple[Tensor | None, ...],
    direction: Direction,
    layout: int,
) -> list[Tensor]:
    """The first state at every time, and then each last state. All have an axis of directions."""
    x, (weight, recurrence, bias) = x.swapaxes(0, 1) if layout else x, weights
    (times, batch, _), size = x.shape, recurrence.shape[2]
    ways = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}[direction]
    zeros, found = Tensor(np.zeros((batch, size)), x.dtype), []
    for side, way in enumerate(ways):
        biases = [None, None] if bias is None else split(bias[side], outputs=2)
        terms, outputs = gemm(x, weight[side], biases[0], transB=1), []
        states = [zeros if s is None else s[:, side] if layout else s[side] for s in initial]
        for time in range(times)[::way]:
            new = cell(terms[time], recurrence[side], biases[1], *states)
            if lengths is None:
                states, output = list(new), new[0]
            else:
                going = shaped(lengths, batch, 1) > time
                states = [ops.where(going, a, b) for a, b in zip(new, states)]
                output = ops.where(going, new[0], 0)
            outputs.append(shaped(output, 1, 1, batch, size))
        found.append(
            [ops.concat(*outputs[::way], axis=0), *[shaped(s, 1, batch, size) for s in states]]
        )
    y, *last = (ops.concat(*sides, axis=sides[0].ndim - 3) for sides in zip(*found))
    return [y.transpose(2, 0, 1, 3), *[s.swapaxes(0, 1) for s in last]] if layout else [y, *last]


@operator("RNN")
def rnn(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activations: Annotated[Names, ("Tanh",), ("Relu",), ("Tanh", "Tanh"), ("Relu", "Relu")] = (),
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> tuple[Tensor, Tensor]:
    def cell(terms: Tensor, r: Tensor, b: Tensor | None, h: Tensor) -> tuple[Tensor]:
        total = terms + gemm(h, r, b, transB=1)
        return (total.relu() if "Relu" in activations else total.tanh(),)

    y, h = _unrolled(cell, x, (weight, recurrence, bias), lengths, (initial_h,), direction, layout)
    return y, h


@operator("GRU")
def gru(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activations: Annotated[Names, GRU_CURVES, 2 * GRU_CURVES] = (),
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Tensor, Tensor]:
    def cell(terms: Tensor, r: Tensor, b: Tensor | None, h: Tensor) -> tuple[Tensor]:
        given, hidden = (split(t, axis=1, outputs=3) for t in (terms, gemm(h, r, b, transB=1)))
        update, reset = ((given[n] + hidden[n]).sigmoid() for n in (0, 1))
        if linear_before_reset:
            recalled = reset * hidden[2]
        else:
            recalled = split(gemm(reset * h, r, b, transB=1), axis=1, outputs=3)[2]
        return ((1 - update) * (given[2] + recalled).tanh() + update * h,)

    y, h = _unrolled(cell, x, (weight, recurrence, bias), lengths, (initial_h,), direction, layout)
    return y, h


@operator("LSTM")
def lstm(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: None = None,
    *,
    activations: Annotated[Names, LSTM_CURVES, 2 * LSTM_CURVES] = (),
    direction: Direction = "forward",
    hidden_size: int = 0,
    input_forget: Literal[0] = 0,
    layout: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    def cell(
        terms: Tensor, r: Tensor, b: Tensor | None, h: Tensor, c: Tensor
    ) -> tuple[Tensor, Tensor]:
        keep_new, show, keep_old, new = split(terms + gemm(h, r, b, transB=1), axis=1, outputs=4)
        c = keep_old.sigmoid() * c + keep_new.sigmoid() * new.tanh()
        return show.sigmoid() * c.tanh(), c

    initial = initial_h, initial_c
    y, h, c = _unrolled(cell, x, (weight, recurrence, bias), lengths, initial, direction, layout)
    return y, h, c
