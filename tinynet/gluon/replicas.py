"""What keeps the copies of a net on several ranks equal, with one all-reduce per step."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from tinynet import distributed, init
from tinynet.core import rng
from tinynet.gluon.parameter import Parameter
from tinynet.optimizer import Optimizer
from tinynet.tensor import Tensor, writing

STATE_BYTES = 32  # PCG64 is two 128-bit numbers
FAR = 0x9E3779B97F4A7C15F39CC0605CEDC835  # 2**128 over the golden ratio: multiples lie far apart
SUMMED = "summed"  # in place of True, marks a fresh gradient that holds the total already
UNEQUAL = (
    "have different parameters. Every rank must build, load and freeze the same net. "
    "A layer that only some ranks reach needs its in_units or in_channels"
)


class FromRankZero(init.Initializer):
    """Runs a deferred initializer, and gives every rank the values that rank 0 drew."""

    def __init__(self, inner: init.Initializer, position: int) -> None:
        self.inner, self.position = inner, position

    def __call__(self, name: str, values: Tensor) -> None:
        self.inner(name, values)
        distributed.require_agreement((self.position, values.shape), UNEQUAL)
        values[...] = distributed.from_rank_zero(values.asnumpy())


class Replicas:
    """The flat buffer holds rank 0's random state, two flags for each parameter, and then the
    gradients and the running statistics."""

    def __init__(self, params: list[Parameter], optimizer: Optimizer) -> None:
        self.params, self.optimizer = params, optimizer
        self.layout: Sequence[object] = []
        self._lay_out()
        for position, param in enumerate(params):
            if param._tensor is not None:
                self._copy_rank_zero(param)
            elif param._pending:
                param._pending = FromRankZero(param._pending, position)
        self.versions = self._versions()
        self._follow(distributed.sum_over_ranks(_random_state()), optimizer.num_update)

    def _versions(self) -> list[int | None]:
        return [None if p._tensor is None else p._tensor._version for p in self.params]

    def _copy_rank_zero(self, param: Parameter) -> None:
        param.set_data(distributed.from_rank_zero(param.data().asnumpy()))

    def _lay_out(self) -> None:
        layout = [p._tensor is not None and (p.shape, p.dtype, p.grad_req) for p in self.params]
        if layout != self.layout or not all(layout):
            distributed.require_agreement(layout, UNEQUAL)
        if layout == self.layout:
            return
        sent = [
            (i, p)
            for i, p in enumerate(self.params)
            if layout[i] and (p.grad_req != "null" or _is_statistic(p))
        ]
        ends = list(accumulate([STATE_BYTES, 2 * len(layout), *[p.data().size for _, p in sent]]))
        self.buffer = np.zeros(ends[-1], np.result_type(np.float32, *[p.dtype for _, p in sent]))
        self.random, flags, *slots = np.split(self.buffer, ends[:-1])
        self.flags, self.layout = flags.reshape(2, -1), layout
        self.slots: list[Any] = [
            (i, p.data(), a.reshape(p.shape)) for (i, p), a in zip(sent, slots)
        ]

    def sum_gradients(self) -> None:
        """Also average the statistics, and undo any write that made the weights differ."""
        self._lay_out()
        written, contributed = self.flags
        written[:] = [new != old for new, old in zip(self._versions(), self.versions)]
        self.random[:], contributed[:] = _random_state(), 0
        for i, tensor, slot in self.slots:
            if leaf := tensor._leaf:
                contributed[i] = bool(leaf.fresh)
                counts = leaf.fresh and (leaf.fresh is not SUMMED or distributed.rank() == 0)
                slot[...] = leaf.grad._values() if counts else 0
            else:  # an empty batch leaves the statistics alone, and so has no say in their mean
                contributed[i], written[i] = written[i], 0
                slot[...] = tensor._values() if contributed[i] else 0
        distributed.sum_in_place(self.buffer)
        summed = [entry for entry in self.slots if contributed[entry[0]]]
        with writing([x.grad if x._leaf else x for _, x, _ in summed]) as targets:
            for (i, tensor, slot), target in zip(summed, targets):
                if leaf := tensor._leaf:
                    target[...], leaf.fresh = slot, SUMMED
                else:
                    np.divide(slot, contributed[i], target)
        for i in np.flatnonzero(written):
            self._copy_rank_zero(self.params[i])
        self._follow(self.random, self.optimizer.num_update + 1)

    def require_summed(self) -> None:
        leaves = [p._tensor._leaf for p in self.params if p._tensor is not None]
        if any(leaf and leaf.fresh is True for leaf in leaves):
            raise RuntimeError("call allreduce_grads() before update(), or step() in place of both")

    def updated(self) -> None:
        self.versions = self._versions()
        for param in self.params:
            if param._grad_req == "add" and distributed.rank():
                param.zero_grad()  # the total so far must enter the next sum only once

    def _follow(self, state_bytes: np.ndarray, updates: int) -> None:
        if distributed.rank():
            raw, source = state_bytes.astype(np.uint8).tobytes(), rng.generator().bit_generator
            inc, state = divmod(int.from_bytes(raw, "little"), 2**128)
            source.state = {**source.state, "state": {"state": state, "inc": inc}}
            self.branch_off(updates)

    def branch_off(self, updates: int) -> None:
        """Go from rank 0's random state to this rank's own.

        Advancing changes the draws, so dropout differs, and keeps the increment, from which
        DataLoader shuffles. Doing so at every step lets rank 0's saved state resume all ranks.
        """
        if rank := distributed.rank():
            source: Any = rng.generator().bit_generator
            source.advance(FAR * (updates * distributed.size() + rank) % 2**128)


def _is_statistic(param: Parameter) -> bool:
    return not param._differentiable and np.dtype(param.dtype).kind == "f"


def _random_state() -> np.ndarray:
    """Rank 0's as bytes, and zeros elsewhere, so that summing them is a broadcast."""
    if distributed.rank():
        return np.zeros(STATE_BYTES, np.uint8)
    state = rng.generator().bit_generator.state["state"]
    raw = (state["inc"] * 2**128 + state["state"]).to_bytes(STATE_BYTES, "little")
    return np.frombuffer(raw, np.uint8)
