"""A run of training: all that lasts from one epoch to the next, and one epoch of it."""

import math
import time
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from tinynet import autograd
from tinynet.core import rng
from tinynet.gluon import Block, Trainer
from tinynet.gluon.utils import clip_global_norm
from tinynet.metric import EvalMetric
from tinynet.tensor import Tensor
from tinynet.training.average import Average, restore
from tinynet.training.batches import Batches
from tinynet.training.divergence import Guard
from tinynet.training.inference import measure
from tinynet.training.measures import SPEED, Figures, Loss, Measures
from tinynet.training.progress import Progress
from tinynet.training.squashed import warn_if_squashed
from tinynet.training.stopping import Best

type History = dict[str, list[float]]


@dataclass
class Run:
    net: Block
    trainer: Trainer
    loss: Loss
    metrics: list[EvalMetric]
    batches: Batches
    validation: Batches | None
    held_out: int | None  # a checksum of the examples that were split off
    clip_norm: float | None
    average: Average | None
    best: Best | None
    together: bool  # whether other ranks train the same net
    progress: Progress
    history: History = field(default_factory=dict)
    checked: bool = False  # whether the net's last layer has been looked at

    @property
    def epochs_done(self) -> int:
        return len(self.history.get("loss", ()))

    def epoch(self, epochs: int) -> Figures:
        """Train once on all the data, validate, and add the figures to the history."""
        done = self.epochs_done
        with self.progress.epoch(f"epoch {done + 1}/{epochs}", self.batches.count()):
            figures = self._train()
            judged = self.validation or self.best
            with self.average.applied() if self.average and judged else nullcontext():
                figures |= self._validate()
                if self.best:
                    self.best.consider(self.net, done + 1, figures)
            self.progress.finish(figures)
        for name in self.history | figures:  # a resumed run may have gained or lost a measure
            self.history.setdefault(name, [math.nan] * done).append(figures.get(name, math.nan))
        return figures

    def _train(self) -> Figures:
        net, loss, guard = self.net, self.loss, Guard(self.net, self.trainer)
        measures, start = Measures(loss, self.metrics, self.together), time.perf_counter()
        if all(param.grad_req == "null" for param in self.trainer._params):
            raise ValueError(
                "every parameter is frozen. Call freeze_parameters(False) on some part"
            )
        adding = [param for param in self.trainer._params if param.grad_req == "add"]

        def speed() -> Figures:
            return {SPEED: measures.examples / (time.perf_counter() - start)}

        for inputs, label in self.batches:
            guard.mark()
            with autograd.record():
                output = net(*inputs)
                losses = loss(output, label)
            examples, total = measures.add(losses, output, label)
            if not math.isfinite(total):
                raise guard.failure(inputs, label, float(losses.asnumpy().sum(dtype=float)))
            for param in adding:
                param.zero_grad()
            losses.backward()
            if not self.checked:
                self.checked = True
                warn_if_squashed(net, loss, inputs, output)
            self._step(examples)
            self.progress.advance(lambda: measures.so_far() | speed())
        figures = measures.result() | speed()
        guard.require_finite_weights()
        return figures

    def _step(self, examples: int) -> None:
        trainer, divisor = self.trainer, float(examples)
        trainer.allreduce_grads()
        if self.clip_norm is not None:  # a larger divisor clips without a pass over the gradients
            params = [p for p in trainer._params if p.grad_req != "null" and p._tensor is not None]
            norm = _joint_norm([p.grad() for p in params if p.lr_mult])
            if math.isfinite(norm):
                divisor = max(divisor, norm * trainer.optimizer.rescale_grad / self.clip_norm)
        trainer.update(divisor)
        if self.average:
            self.average.update()

    def _validate(self) -> Figures:
        if self.validation is None:
            return {}
        with rng.using(np.random.default_rng(0)):  # so that it cannot change the training
            figures = measure(self.net, self.validation, self.loss, self.metrics)
        return {f"val_{name}": value for name, value in figures.items()}

    def finish(self) -> None:
        """Leave the net with the best weights, or else with the averaged ones."""
        if (best := self.best) and best.epoch:
            restore(best.weights)
            self.progress.say(
                f"keeping the weights of epoch {best.epoch}, "
                f"where {best.rule.monitor} was {best.score:.4g}"
            )
        elif self.average:
            restore(self.average.weights)


def _joint_norm(grads: list[Tensor]) -> float:
    """One NumPy call a gradient. Only squares that overflow need the slower, safe way."""
    rows = [grad._values().ravel("K") for grad in grads]
    squares = [np.einsum("i,i", x, x, dtype=np.promote_types(x.dtype, np.float32)) for x in rows]
    norm = math.sqrt(sum(map(float, squares)))
    return norm if math.isfinite(norm) else clip_global_norm(grads, math.inf, False)
