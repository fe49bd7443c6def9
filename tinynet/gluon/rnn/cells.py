"""Recurrent cells, which take one step: `output, states = cell(x, states)`."""

from collections.abc import Sequence
from typing import Any

from tinynet import nd, plans
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.tape import state as modes
from tinynet.core.window import whole_numbers
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.nn.layer import Init, as_input
from tinynet.gluon.rnn.base import (
    Recurrent,
    StateInfo,
    States,
    input_part,
    steps_first,
    time_axis,
    valid_steps,
)
from tinynet.nd.neural import activation as activation_of
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Operand


class RecurrentCell(Recurrent):
    """Subclass this with `state_info`, and a `forward(x, states)` that gives (output, states)."""

    def reset(self) -> None:
        """Forget anything that this cell, or one inside it, keeps between steps."""
        for _, child in self._child_blocks():
            if isinstance(child, RecurrentCell):
                child.reset()

    def unroll(
        self,
        length: int,
        inputs: Tensor | Sequence[Tensor],
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Operand | None = None,
    ) -> tuple[Any, States]:
        """Take `length` steps, and return their outputs and the last states.

        `inputs` is a list of steps, or one tensor in `layout`. So are the outputs: one tensor with
        `merge_outputs`, which is the default only with `valid_length`. Beyond that length, a
        sequence is not read, its outputs are 0 and its states stay as they are.
        """
        if not modes.trace:
            arguments = length, inputs, begin_state, layout, merge_outputs, valid_length
            return plans.deferring(RecurrentCell.unroll, (self, *arguments), {})
        time_axis(layout)
        listed = isinstance(inputs, list | tuple)
        x = nd.stack(*inputs) if listed else as_tensor(inputs)
        if x.ndim < 3 or length != x.shape[0 if listed else time_axis(layout)]:
            raise ShapeError(
                f"expected {length} steps of (batch, features), in a list or in the layout "
                f"{layout}; got shape {x.shape}"
            )
        x = x if listed else steps_first(x, layout)
        self.reset()
        states = self.begin_state(x.shape[1]) if begin_state is None else begin_state
        keep = None if valid_length is None else valid_steps(valid_length, *x.shape[:2])
        y, states = self._sweep(kept(keep, x), states, keep)
        y = kept(keep, y)
        merged = keep is not None if merge_outputs is None else merge_outputs
        return steps_first(y, layout) if merged else each_step(y), states

    def _sweep(self, x: Tensor, states: States, keep: Tensor | None) -> tuple[Tensor, States]:
        """All the steps of `x`, which is (steps, batch, ...)."""
        outputs = []
        for t, step in enumerate(each_step(x)):
            output, new = self(step, states)
            states = new if keep is None else [kept(keep[t], *pair) for pair in zip(new, states)]
            outputs.append(output)
        return nd.stack(*outputs), states


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A RecurrentCell in Gluon's other style: `hybrid_forward(F, x, states, **own parameters)`."""


def kept(keep: Tensor | None, values: Tensor, otherwise: Operand = 0) -> Tensor:
    """`values` within the sequences, and `otherwise` in their padding."""
    if keep is None:
        return values
    mask = ops.reshape(keep, shape=keep.shape + (1,) * (values.ndim - keep.ndim))
    chosen = ops.where(mask, values, otherwise)
    chosen.__class__ = type(values)
    return chosen


def each_step(x: Tensor) -> list[Tensor]:
    """`list(x)`, cut in halves. Taken one by one, every step would give a gradient of x's size."""
    middle = len(x) // 2
    return each_step(x[:middle]) + each_step(x[middle:]) if len(x) > 4 else list(x)


class WeightedCell(HybridRecurrentCell):
    """A cell whose gates are sums of a product with the input and one with the hidden state."""

    kind: str

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        (self.units,) = whole_numbers("hidden_size", hidden_size)
        (inputs,) = whole_numbers("input_size", input_size, least=0)
        weights = i2h_weight_initializer, h2h_weight_initializer
        inits = *weights, i2h_bias_initializer, h2h_bias_initializer
        self._declare("", ops.CELLS[self.kind].gates, self.units, inputs, inits, "float32")

    def _alias(self) -> str:
        return self.kind

    def state_info(self, batch_size: int = 0) -> StateInfo:
        count = ops.CELLS[self.kind].states
        return [{"shape": (batch_size, self.units), "__layout__": "NC"} for _ in range(count)]

    def forward(self, inputs: Tensor, states: States) -> tuple[Tensor, States]:
        """From (batch, features) and the states, the output and the new states."""
        weights = self._weights()
        x = as_input(inputs, weights.i2h_weight)
        if x.ndim != 2:
            raise ShapeError(
                f"a cell takes one step of (batch, features), got shape {x.shape}. For a sequence, "
                "call unroll(), or use a layer such as rnn.LSTM"
            )
        old, gates = self._checked(states, len(x), x.dtype), ops.CELLS[self.kind].gates
        hidden = nd.FullyConnected(old[0], weights.h2h_weight.data(), weights.h2h_bias.data())
        new = self._step(ops.cut(input_part(x, weights), 1, gates), ops.cut(hidden, 1, gates), old)
        return new[0], list(new)

    def _step(self, x: Sequence[Tensor], h: Sequence[Tensor], states: States) -> Sequence[Tensor]:
        return ops.CELLS[self.kind].step(x, h, states)

    def _settings(self) -> str:
        return f"{self._weights().i2h_weight.shape[1] or None} -> {self.units}"


class RNNCell(WeightedCell):
    """One step of `RNN`, with any activation. After that come `GRUCell`'s options."""

    kind = "tanh"

    def __init__(
        self, hidden_size: int, activation: str = "tanh", *args: Any, **options: Any
    ) -> None:
        super().__init__(hidden_size, *args, **options)
        activation_of(activation)
        self.activation = activation

    def _alias(self) -> str:
        return "rnn"

    def _step(self, x: Sequence[Tensor], h: Sequence[Tensor], states: States) -> Sequence[Tensor]:
        return [nd.Activation(x[0] + h[0], self.activation)]


class GRUCell(WeightedCell):
    """One step of `GRU`. The parameters are `i2h_weight`, `h2h_weight` and their biases."""

    kind = "gru"


class LSTMCell(WeightedCell):
    """One step of `LSTM`, with `GRUCell`'s options. The gates get `recurrent_activation`.

    >>> cell = LSTMCell(4)
    >>> cell.initialize()
    >>> output, (hidden, memory) = cell(nd.ones((3, 2)), cell.begin_state(3))
    >>> output.shape
    (3, 4)
    """

    kind = "lstm"

    def __init__(
        self,
        hidden_size: int,
        *args: Any,
        activation: str = "tanh",
        recurrent_activation: str = "sigmoid",
        **options: Any,
    ) -> None:
        super().__init__(hidden_size, *args, **options)
        self.activations = activation, recurrent_activation
        for name in self.activations:
            activation_of(name)

    def _step(self, x: Sequence[Tensor], h: Sequence[Tensor], states: States) -> Sequence[Tensor]:
        return ops.lstm_step(x, h, states, *map(activation_of, self.activations))
