"""What recurrent layers and cells share: their weights, their states, and padded sequences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tinynet import nd
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.gluon.block import Block
from tinynet.gluon.nn.layer import Init
from tinynet.gluon.parameter import Parameter
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Operand
from tinynet.tensor.numpy_style import preferred

type States = list[Tensor]
type StateInfo = list[dict[str, Any]]


class Weights(NamedTuple):
    """From the input and from the hidden state to all the gates, which lie along the first axis."""

    i2h_weight: Parameter
    h2h_weight: Parameter
    i2h_bias: Parameter
    h2h_bias: Parameter


class Recurrent(Block):
    """A block that carries states from step to step."""

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """For each state, a dict with its "shape"."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info")

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Tensor] = nd.zeros, **options: Any
    ) -> States:
        """The states to start a sequence from, each made by `func(shape=..., **options)`."""
        dtype = next((param.dtype for param in self.collect_params().values()), np.float32)
        shapes = [info["shape"] for info in self.state_info(batch_size)]
        return preferred([func(shape=shape, **{"dtype": dtype} | options) for shape in shapes])

    def _declare(
        self,
        prefix: str,
        gates: int,
        units: int,
        inputs: int,
        inits: Sequence[Init],
        dtype: DTypeLike,
    ) -> None:
        rows = gates * units
        shapes = [(rows, inputs), (rows, units), (rows,), (rows,)]
        for name, shape, init in zip(Weights._fields, shapes, inits):
            param = self.params.get(
                prefix + name, shape=shape, init=init, dtype=dtype, allow_deferred_init=True
            )
            setattr(self, prefix + name, param)

    def _weights(self, prefix: str = "") -> Weights:
        return Weights(*[getattr(self, prefix + name) for name in Weights._fields])

    def _checked(self, states: Operand | States, batch: int, dtype: DTypeLike) -> States:
        given = states if isinstance(states, list | tuple) else [states]
        found = [as_tensor(state, dtype).astype(dtype, copy=False) for state in given]
        expected = [info["shape"] for info in self.state_info(batch)]
        if [state.shape for state in found] != expected:
            raise ShapeError(
                f"expected a list of states of shapes {expected} for a batch of {batch}, got "
                f"{[state.shape for state in found]}. begin_state({batch}) makes them{self._hint()}"
            )
        return found

    def _hint(self) -> str:
        return ""


def input_part(x: Tensor, weights: Weights) -> Tensor:
    """What the input adds to each gate, along its last axis."""
    weight = weights.i2h_weight.sized((0, x.shape[-1]))
    if weight.shape[1] != x.shape[-1]:
        raise ShapeError(
            f"expected {weight.shape[1]} features on the last axis, got shape {x.shape}"
        )
    return nd.FullyConnected(x, weight, weights.i2h_bias.data(), flatten=False)


def time_axis(layout: str) -> int:
    if layout not in ("TNC", "NTC"):
        raise ValueError(
            f"layout must be 'TNC' for (steps, batch, features) or 'NTC', got {layout!r}"
        )
    return layout.index("T")


def steps_first(x: Tensor, layout: str) -> Tensor:
    """Sequences in `layout` as (steps, batch, ...), or the other way round."""
    return x.swapaxes(0, 1) if time_axis(layout) else x


def valid_steps(lengths: Operand, steps: int, batch: int) -> Tensor:
    """(steps, batch, 1), with 1 within each sequence and 0 in its padding."""
    given = as_tensor(lengths)
    if given.shape != (batch,):
        raise ShapeError(
            f"expected a length for each of {batch} sequences, got shape {given.shape}"
        )
    whole = ops.as_index(given, low=0, high=steps + 1, what="a sequence's length")
    ends = ops.reshape(whole.astype("float32"), shape=(batch, 1))
    return ops.greater(ends, np.arange(steps, dtype="float32").reshape(steps, 1, 1))
