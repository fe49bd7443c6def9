"""When a loss is not finite, undo the forward pass and find where the trouble began."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinynet import autograd
from tinynet.core import rng
from tinynet.gluon import Block, Constant, Parameter, Trainer, probe
from tinynet.plans import tensors_in

OVERSHOT = "Lower the learning rate, or pass clip_norm=1"


class Guard:
    """Remembers what a forward pass changes: the random state and the running statistics."""

    def __init__(self, net: Block, trainer: Trainer) -> None:
        self.net, self.optimizer = net, trainer.optimizer
        self.statistics = [p for p in net.collect_params().values() if _may_move(p)]

    def mark(self) -> None:
        self.random = rng.generator().bit_generator.state
        self.before = {p: p._tensor.asnumpy() for p in self.statistics if p._tensor is not None}

    def _rewind(self) -> None:
        for param in self.statistics:
            if param in self.before:
                param.set_data(self.before[param])
            elif param._tensor is not None:  # it got its shape in that very pass
                param.initialize(force_reinit=True)
        rng.generator().bit_generator.state = self.random

    def failure(self, inputs: Sequence[Any], label: Any, loss: float) -> FloatingPointError:
        self._rewind()
        step = self.optimizer.num_update + 1
        if np.isfinite(loss):
            return FloatingPointError(f"the loss is not finite at step {step} on another rank")
        with autograd.pause(train_mode=True):
            calls = probe.watch(self.net, inputs)
        self._rewind()
        cause = (
            self._cause(inputs, label, calls, np.isnan, "NaN")
            or self._cause(inputs, label, calls, np.isinf, "an infinity")
            or "the net's output is finite, so the loss function produced it"
        )
        return FloatingPointError(f"the loss is {loss} at step {step}: {cause}")

    def _cause(
        self, inputs: Any, label: Any, calls: list[probe.Call], test: Callable[..., Any], what: str
    ) -> str | None:
        def bad(arrays: Sequence[Any]) -> bool:
            return any(test(np.asarray(x)).any() for x in arrays)

        if bad(inputs) or bad([label]):
            return f"the batch's {'inputs' if bad(inputs) else 'labels'} already hold {what}"
        parts = probe.parts(self.net)
        for block, args, output in calls:
            if bad(tensors_in(output)):
                layer = f"{parts[block].label} ({block.name})"
                if bad(tensors_in(args)):
                    return f"{what} first appeared in the code that feeds layer {layer}"
                return f"the first layer to produce {what} is {layer}" + _weights_of(parts[block])
        return None

    def require_finite_weights(self) -> None:
        """The last update of an epoch has no loss after it, and is about to be saved."""
        for block, part in probe.parts(self.net).items():
            if problem := _weights_of(part):
                step, layer = self.optimizer.num_update, f"{part.label} ({block.name})"
                raise FloatingPointError(f"step {step} spoilt layer {layer}{problem}")


def _may_move(param: Parameter) -> bool:
    """Whether a forward pass may write to it, as to a running mean."""
    return not param._differentiable and not isinstance(param, Constant)


def _weights_of(part: probe.Part) -> str:
    for name, param in part.params:
        trained = param.grad_req != "null" and param._tensor is not None
        if trained and not np.isfinite(param.data().asnumpy()).all():
            return f", whose {name} is not finite. {OVERSHOT}"
    return ""
