"""Cells that stack, reverse or change other cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinynet import autograd, nd
from tinynet.core import ops
from tinynet.gluon.rnn.base import StateInfo, States
from tinynet.gluon.rnn.cells import HybridRecurrentCell, RecurrentCell
from tinynet.nd.neural import require_rate
from tinynet.tensor import Tensor


class Holder(HybridRecurrentCell):
    """A cell whose states are those of the cells inside it, in one list."""

    def _cells(self) -> list[RecurrentCell]:
        return [cell for _, cell in self._child_blocks() if isinstance(cell, RecurrentCell)]

    def _hold(self, cell: RecurrentCell, name: str | None = None) -> None:
        if not isinstance(cell, RecurrentCell):
            raise TypeError(f"{self.name} holds cells, such as rnn.LSTMCell(10), but got {cell!r}")
        if name:
            setattr(self, name, cell)
        else:
            self.register_child(cell)

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [info for cell in self._cells() for info in cell.state_info(batch_size)]

    def _shares(self, states: States) -> Iterator[tuple[RecurrentCell, States]]:
        """Each cell with its own states."""
        if len(states) != len(self.state_info()):
            raise ValueError(
                f"{self.name} expected one flat list of {len(self.state_info())} states, as "
                f"begin_state() makes it, but got {len(states)}"
            )
        waiting = iter(states)
        for cell in self._cells():
            yield cell, [next(waiting) for _ in cell.state_info()]


def _unrolled(
    cell: RecurrentCell, x: Tensor, states: States, keep: Tensor | None
) -> tuple[Tensor, States]:
    lengths = None if keep is None else keep.sum((0, 2))
    return cell.unroll(len(x), x, states, "TNC", True, lengths)


class SequentialRNNCell(Holder):
    """A stack of cells, each of which takes the output of the one before."""

    def add(self, *cells: RecurrentCell) -> None:
        """Put cells on top of the stack."""
        for cell in cells:
            self._hold(cell)

    def __getitem__(self, index: int) -> RecurrentCell:
        return self._cells()[index]

    def __len__(self) -> int:
        return len(self._cells())

    def forward(self, inputs: Tensor, states: States) -> tuple[Tensor, States]:
        new: States = []
        for cell, own in self._shares(states):
            inputs, own = cell(inputs, own)
            new += own
        return inputs, new

    def _sweep(self, x: Tensor, states: States, keep: Tensor | None) -> tuple[Tensor, States]:
        new: States = []
        for cell, own in self._shares(states):
            x, own = _unrolled(cell, x, own, keep)
            new += own
        return x, new


class HybridSequentialRNNCell(SequentialRNNCell):
    """The same as `SequentialRNNCell`."""


class BidirectionalCell(Holder):
    """`l_cell` forwards and `r_cell` backwards, with their outputs side by side. Use `unroll`."""

    def __init__(
        self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(prefix=output_prefix)
        self._hold(l_cell, "l_cell")
        self._hold(r_cell, "r_cell")

    def forward(self, *args: Any) -> Any:
        raise NotImplementedError("a two-way cell needs the whole sequence. Call unroll()")

    def _sweep(self, x: Tensor, states: States, keep: Tensor | None) -> tuple[Tensor, States]:
        (l_cell, l_states), (r_cell, r_states) = self._shares(states)
        forwards, l_states = _unrolled(l_cell, x, l_states, keep)
        backwards, r_states = _unrolled(r_cell, _reversed(x, keep), r_states, keep)
        return ops.concat(forwards, _reversed(backwards, keep), axis=2), [*l_states, *r_states]


def _reversed(x: Tensor, keep: Tensor | None) -> Tensor:
    """Each sequence from its end to its start. Its padding stays behind it."""
    if keep is None:
        return x.flip(0)
    # A position below 0 counts from the end, and so falls in the padding.
    positions = keep.sum((0, 2)).astype("int64") - 1 - np.arange(len(x))[:, None]
    return x[positions, np.arange(x.shape[1])]


class DropoutCell(HybridRecurrentCell):
    """`nn.Dropout` as a cell with no state, to put between others."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **block: Any) -> None:
        super().__init__(**block)
        require_rate(rate)
        self.rate, self.axes = rate, axes

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return []

    def forward(self, inputs: Tensor, states: States) -> tuple[Tensor, States]:
        return nd.Dropout(inputs, self.rate, self.axes), states

    def _settings(self) -> str:
        return f"p = {self.rate}"


class ModifierCell(Holder):
    """Subclass this to change what `self.base_cell` does. It has that cell's states."""

    base_cell: RecurrentCell

    def __init__(self, base_cell: RecurrentCell) -> None:
        super().__init__()
        self._hold(base_cell, "base_cell")


class ResidualCell(ModifierCell):
    """Adds its input to the output of `base_cell`."""

    def forward(self, inputs: Tensor, states: States) -> tuple[Tensor, States]:
        output, states = self.base_cell(inputs, states)
        return nd.elemwise_add(output, inputs), states

    def _sweep(self, x: Tensor, states: States, keep: Tensor | None) -> tuple[Tensor, States]:
        outputs, states = _unrolled(self.base_cell, x, states, keep)
        return nd.elemwise_add(outputs, x), states


class ZoneoutCell(ModifierCell):
    """In training mode, these shares of the outputs and states keep their last step's values.

    Call `reset()` before each sequence, unless you use `unroll`.
    """

    def __init__(
        self, base_cell: RecurrentCell, zoneout_outputs: float = 0, zoneout_states: float = 0
    ) -> None:
        super().__init__(base_cell)
        require_rate(zoneout_outputs)
        require_rate(zoneout_states)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states
        self.last_output: Tensor | float = 0

    def reset(self) -> None:
        super().reset()
        self.last_output = 0

    def forward(self, inputs: Tensor, states: States) -> tuple[Tensor, States]:
        output, new = self.base_cell(inputs, states)
        self.last_output = output = _zoned_out(output, self.last_output, self.zoneout_outputs)
        return output, [_zoned_out(*pair, self.zoneout_states) for pair in zip(new, states)]


def _zoned_out(new: Tensor, old: Tensor | float, rate: float) -> Tensor:
    if not rate or not autograd.is_training():
        return new
    return ops.where(nd.Dropout(new.ones_like(), rate), new, old)
