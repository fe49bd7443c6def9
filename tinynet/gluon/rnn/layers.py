"""Recurrent layers, which take whole sequences."""

import re
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from tinynet import nd, plans
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.window import whole_numbers
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.nn.layer import Init, as_input
from tinynet.gluon.rnn.base import (
    Recurrent,
    StateInfo,
    States,
    Weights,
    input_part,
    steps_first,
    time_axis,
    valid_steps,
)
from tinynet.nd.neural import require_rate
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Operand

MOST_STEPS = 64  # a longer sequence is cut into stretches, which share one plan


class RecurrentLayer(Recurrent, HybridBlock):
    """Stacked loops over time, in one or both directions."""

    def __init__(
        self,
        cell: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        inits: Sequence[Init],
        dtype: DTypeLike,
        use_sequence_length: bool = False,
        **block: Any,
    ) -> None:
        if "batch_first" in block or isinstance(layout, int):
            raise TypeError(
                f"{type(self).__name__} infers its input size, and takes (hidden_size, num_layers, "
                "layout). In place of batch_first, write layout='NTC'"
            )
        super().__init__(**block)
        (self.units,) = whole_numbers("hidden_size", hidden_size)
        (self.layers,) = whole_numbers("num_layers", num_layers)
        (inputs,) = whole_numbers("input_size", input_size, least=0)
        time_axis(layout)
        require_rate(dropout)
        self.cell, self.layout, self.dropout = cell, layout, dropout
        self.directions, self.needs_lengths = "lr" if bidirectional else "l", use_sequence_length
        for layer in range(self.layers):
            for direction in self.directions:
                self._declare(
                    f"{direction}{layer}_", ops.CELLS[cell].gates, self.units, inputs, inits, dtype
                )
            inputs = self.units * len(self.directions)

    def state_info(self, batch_size: int = 0) -> StateInfo:
        shape = (self.layers * len(self.directions), batch_size, self.units)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(ops.CELLS[self.cell].states)]

    def forward(
        self, inputs: Tensor, states: States | None = None, sequence_length: Operand | None = None
    ) -> Any:
        """The last layer's outputs at all steps, or with `states` the pair (outputs, new states).

        `inputs` is (steps, batch, features), or (batch, steps, features) in the layout "NTC". The
        outputs have `hidden_size` features for each direction. `states` is as `begin_state` makes
        it, and zeros by default. Beyond its `sequence_length`, a sequence is not read, its outputs
        are 0 and its states stay as they are.
        """
        x = steps_first(self._sequences(inputs), self.layout)
        steps, batch = x.shape[:2]
        if self.needs_lengths and sequence_length is None:
            raise ValueError(f"{self.name} has use_sequence_length set, so give sequence_length=")
        keep = [] if sequence_length is None else [valid_steps(sequence_length, steps, batch)]
        x = ops.where(*keep, x, 0) if keep else x
        given = None if states is None else self._checked(states, batch, x.dtype)
        finals: list[Tensor] = []
        for layer in range(self.layers):
            x, outputs = nd.Dropout(x, self.dropout) if layer else x, []
            for direction in self.directions:
                first = self._first_state(given, len(finals), x)
                weights = self._weights(f"{direction}{layer}_")
                y, last = self._sweep(x, keep, first, weights, reverse=direction == "r")
                outputs.append(y)
                finals.append(last)
            x = ops.concat(*outputs, axis=2)
        x = steps_first(ops.where(*keep, x, 0) if keep else x, self.layout)
        if given is None:
            return x
        by_kind = [[ops.narrow(last, 0, i, i + 1) for last in finals] for i in range(len(given))]
        return x, [ops.concat(*parts, axis=0) for parts in by_kind]

    def _sequences(self, inputs: Tensor) -> Tensor:
        x = as_input(inputs, self._weights("l0_").i2h_weight)
        if x.ndim != 3 or not x.shape[time_axis(self.layout)]:
            axes = "batch, steps" if time_axis(self.layout) else "steps, batch"
            raise ShapeError(
                f"expected ({axes}, features) with at least one step, got shape {x.shape}. Tokens "
                "need an Embedding or one_hot first, and single numbers x.expand_dims(-1)"
            )
        return x

    def _first_state(self, given: States | None, index: int, x: Tensor) -> Tensor:
        if given is None:
            return nd.zeros((ops.CELLS[self.cell].states, x.shape[1], self.units), dtype=x.dtype)
        return ops.concat(*[ops.narrow(state, 0, index, index + 1) for state in given], axis=0)

    def _sweep(
        self, x: Tensor, keep: list[Tensor], state: Tensor, weights: Weights, reverse: bool
    ) -> tuple[Tensor, Tensor]:
        """One direction of one layer: its outputs, and its last state as (states, batch, units)."""
        if len(x) <= MOST_STEPS:
            hidden = weights.h2h_weight.data(), weights.h2h_bias.data()
            y = ops.recur(
                input_part(x, weights), *hidden, state, *keep, cell=self.cell, reverse=reverse
            )
            return y[0], y[:, 0 if reverse else -1]
        # Each cut gives a gradient of the size of what is cut, so cut in halves.
        middle, order = -(-len(x) // (2 * MOST_STEPS)) * MOST_STEPS, -1 if reverse else 1
        outputs = []
        for half in (slice(None, middle), slice(middle, None))[::order]:
            part, *kept = (whole[half] for whole in (x, *keep))
            plans.split()
            y, state = self._sweep(part, kept, state, weights, reverse)
            plans.split()
            outputs.append(y)
        return ops.concat(*outputs[::order], axis=0), state

    def _members(self, kind: type) -> list[tuple[str, Any]]:
        """MXNet's files name these parameters after cells that its layers once held."""

        def as_in_files(found: re.Match[str]) -> str:
            return f"_unfused.{found[2]}." + f"{found[1]}_cell." * (len(self.directions) > 1)

        members = super()._members(kind)
        return [(re.sub(r"^([lr])(\d+)_(?=[ih]2h_)", as_in_files, key), x) for key, x in members]

    def _hint(self) -> str:
        return ". If the batch is the first axis, give the layer layout='NTC'" * (
            self.layout == "TNC"
        )

    def _settings(self) -> str:
        inputs = self._weights("l0_").i2h_weight.shape[1]
        extras = {
            f"num_layers={self.layers}": self.layers > 1,
            f"dropout={self.dropout}": self.dropout,
            "bidirectional": len(self.directions) > 1,
        }
        shown = [text for text, is_set in extras.items() if is_set]
        return ", ".join([f"{inputs or None} -> {self.units}", self.layout, *shown])


class RNN(RecurrentLayer):
    """`h = activation(W_i x + b_i + W_h h + b_h)` at each step, with "relu" or "tanh".

    `dropout` acts between the stacked layers. The parameters are `l0_i2h_weight`, `l0_h2h_weight`,
    `l0_i2h_bias` and `l0_h2h_bias`, and so on by layer, with `r` for the reverse direction.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        dtype: DTypeLike = "float32",
        **block: Any,
    ) -> None:
        if activation not in ("relu", "tanh"):
            raise ValueError(f"activation must be 'relu' or 'tanh', got {activation!r}")
        weights = i2h_weight_initializer, h2h_weight_initializer
        inits = *weights, i2h_bias_initializer, h2h_bias_initializer
        stack = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__(activation, *stack, inits, dtype, **block)


class GatedLayer(RecurrentLayer):
    """What LSTM and GRU share, which is their options."""

    kind: str

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        *,
        dtype: DTypeLike = "float32",
        **block: Any,
    ) -> None:
        weights = i2h_weight_initializer, h2h_weight_initializer
        inits = *weights, i2h_bias_initializer, h2h_bias_initializer
        stack = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__(self.kind, *stack, inits, dtype, **block)


class LSTM(GatedLayer):
    """Long short-term memory, with `RNN`'s options. The states are [hidden, memory].

    The gates lie in the weights in the order input, forget, candidate, output, as in PyTorch.

    >>> layer = LSTM(8, num_layers=2, bidirectional=True)
    >>> layer.initialize()
    >>> outputs, (hidden, memory) = layer(nd.ones((5, 3, 2)), layer.begin_state(3))
    >>> outputs.shape, hidden.shape
    ((5, 3, 16), (4, 3, 8))
    """

    kind = "lstm"


class GRU(GatedLayer):
    """Gated recurrent units, with `RNN`'s options.

    The gates lie in the weights in the order reset, update, candidate. The reset gate multiplies
    the hidden product after its bias is added, as in PyTorch.
    """

    kind = "gru"
