"""`fit`: the loop that you would write by hand, and what its arguments mean."""

import copy
import inspect
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal

import numpy as np

from tinynet import distributed, formats
from tinynet.core import hints
from tinynet.gluon import Block, Trainer
from tinynet.gluon.data.sampler import check_count
from tinynet.lr_scheduler import CosineScheduler
from tinynet.metric.base import MetricLike
from tinynet.optimizer import AdaDelta, Optimizer
from tinynet.training.average import Average
from tinynet.training.batches import Batches, Data
from tinynet.training.checkpoint import Checkpoint
from tinynet.training.holdout import split_for_fit
from tinynet.training.inference import TRAINED_ON, require_net
from tinynet.training.measures import Figures, Loss, chosen_loss, chosen_metrics
from tinynet.training.progress import Progress
from tinynet.training.run import History, Run
from tinynet.training.stopping import Best, EarlyStopping

RATE = "optimizer_params={'learning_rate': ...}"
INSTEAD = {  # what other libraries call fit's options
    **dict.fromkeys(("lr", "learning_rate"), RATE),
    **dict.fromkeys(("wd", "weight_decay"), "optimizer_params={'wd': ...}"),
    **dict.fromkeys(("validation_split", "validation_data", "val_data"), "validation="),
    **dict.fromkeys(("callback", "callbacks"), "on_epoch=function, or early_stopping=3"),
    **dict.fromkeys(("patience", "monitor"), "early_stopping=EarlyStopping(patience, monitor)"),
    **dict.fromkeys(("clip", "clip_grad", "clip_gradient", "max_norm"), "clip_norm="),
    **dict.fromkeys(("scheduler", "lr_scheduler"), "schedule='cosine'"),
    "momentum": "optimizer_params={'momentum': ...}",
    "verbose": "progress=",
}


def fit(
    net: Block,
    data: Data,
    loss: Loss | None = None,
    optimizer: str | Optimizer | Trainer = "adam",
    optimizer_params: dict[str, Any] | None = None,
    *,
    epochs: int = 1,
    batch_size: int = 128,
    validation: Data | float | None = None,
    metrics: MetricLike | None = None,
    schedule: Literal["cosine"] | None = None,
    clip_norm: float | None = None,
    ema: float | None = None,
    early_stopping: int | EarlyStopping | None = None,
    on_epoch: Callable[[int, Figures], object] | None = None,
    checkpoint: formats.PathLike | None = None,
    progress: bool = True,
    **unknown: Any,
) -> History:
    """Train an initialized net, and return a dict with a list of each measure, by epoch.

    - `data`: arrays `(x, y)` or a Dataset, which are shuffled and cut into batches of
      `batch_size`; or a DataLoader or other iterable of `(x, y)` batches.
    - `loss`: gives one value per example. The default is softmax cross-entropy.
    - `optimizer`: what `gluon.Trainer` takes, with its options in `optimizer_params`; or a Trainer.
    - `validation`: data to evaluate after each epoch, or the share of `data` to `split` off.
    - `metrics`: measures besides loss and accuracy, as `metric.create` takes them.
    - `schedule`: "cosine" lowers the learning rate to 0 over all the epochs.
    - `clip_norm`: a bound on the joint norm of the gradients of a batch's mean loss.
    - `ema`: the decay of a moving average of the weights. That average is what is validated, and
      what the net ends with.
    - `early_stopping`: how many epochs to wait for a lower validation loss, or an `EarlyStopping`.
      The net ends with the weights of the best epoch.
    - `on_epoch`: called as `on_epoch(epoch, figures)`, from epoch 1. Returning True ends the run.
    - `checkpoint`: a file to write after each epoch. If it exists, training goes on from it.

    A loss that is not finite raises FloatingPointError, which names the layer at fault.

    >>> from tinynet import nn
    >>> x = np.linspace(-1, 1, 100).reshape(100, 1)
    >>> net = nn.Dense(2)
    >>> net.initialize("zeros")
    >>> history = fit(net, (x, x[:, 0] > 0), epochs=2, progress=False)
    >>> history["accuracy"]
    [0.5, 1.0]
    """
    require_net(net)
    _check_options(unknown, epochs, clip_norm, on_epoch)
    loss, measures = chosen_loss(loss), chosen_metrics(metrics)
    trainer = _trainer(net, optimizer, optimizer_params)
    together, held_out = trainer.kvstore == "dist_sync" and distributed.size() > 1, None
    if isinstance(validation, Real):
        data, validation, held_out = split_for_fit(net, data, validation)
    batches, checks = Batches(net, data, batch_size, shuffle=True, shard=together), None
    if validation is not None:
        checks = Batches(net, validation, batch_size, shard=together)  # type: ignore[arg-type]
        checks.follow(batches.classes)
    if schedule is not None:
        _follow(schedule, trainer, optimizer is trainer, epochs, batches.count())
    if not isinstance(early_stopping, EarlyStopping | None):
        early_stopping = EarlyStopping(early_stopping)
    run = Run(
        net,
        trainer,
        loss,
        measures,
        batches,
        checks,
        held_out,
        clip_norm,
        average=None if ema is None else Average(net, ema),
        best=Best(early_stopping, measures, bool(checks), together) if early_stopping else None,
        together=together,
        progress=Progress(progress),
    )
    saved = None if checkpoint is None else Checkpoint(checkpoint, run)
    if saved and saved.resume():
        run.progress.say(f"resuming from {checkpoint}, after epoch {run.epochs_done}")
    TRAINED_ON[net] = batches.classes
    stop = False
    while run.epochs_done < epochs and not stop and not (run.best and run.best.exhausted):
        figures = run.epoch(epochs)
        try:
            if on_epoch is not None:
                stop = _says_stop(on_epoch(run.epochs_done, figures), together)
        finally:  # an error in that function must not cost the epoch
            if saved:
                saved.save()
    run.finish()
    return run.history


def _check_options(unknown: dict[str, Any], epochs: int, clip_norm: Any, on_epoch: Any) -> None:
    for name in unknown.keys() & INSTEAD:
        raise TypeError(f"fit has no option {name!r}. Use {INSTEAD[name]}")
    hints.refuse_options("fit", unknown, fit)
    check_count("epochs", epochs, 0)
    if clip_norm is not None and not (
        isinstance(clip_norm, Real) and 0 < float(clip_norm) < math.inf
    ):
        raise ValueError(f"clip_norm must be a number above 0, such as 1.0, got {clip_norm!r}")
    if on_epoch is not None:
        try:
            inspect.signature(on_epoch).bind(1, {})
        except TypeError:
            raise TypeError(
                f"on_epoch must be a function of (epoch, figures), got {on_epoch!r}"
            ) from None


def _trainer(
    net: Block, optimizer: str | Optimizer | Trainer, options: dict[str, Any] | None
) -> Trainer:
    if not isinstance(optimizer, Trainer):
        optimizer = copy.copy(optimizer)  # so that every run starts its schedule afresh
        return Trainer(net.collect_params(), optimizer, options, kvstore="dist_sync")
    if options:
        raise TypeError("optimizer_params goes with an optimizer's name, not with a Trainer")
    if set(optimizer._params).isdisjoint(net.collect_params().values()):
        raise ValueError(
            "this Trainer has none of the net's parameters. After making a new net, make a new "
            "Trainer from net.collect_params()"
        )
    return optimizer


def _follow(schedule: str, trainer: Trainer, given: bool, epochs: int, steps: int | None) -> None:
    """Give the optimizer the schedule of this name."""
    optimizer = trainer.optimizer
    by_hand = "optimizer_params={'lr_scheduler': ...}"
    if schedule != "cosine":
        raise ValueError(f"schedule must be 'cosine', got {schedule!r}. Others go in {by_hand}")
    if given or optimizer.lr_scheduler is not None:
        raise TypeError("schedule goes neither with a Trainer nor with an lr_scheduler. Drop one")
    if isinstance(optimizer, AdaDelta):
        raise ValueError("adadelta has no learning rate to schedule")
    if steps is None:
        raise TypeError(f"schedule needs data with a length. Or pass a CosineScheduler: {by_hand}")
    total = max(epochs * steps, 2)  # the last update has a rate of 0, and must not be the only one
    optimizer._replace(lr_scheduler=CosineScheduler(total, optimizer.learning_rate))


def _says_stop(answer: object, together: bool) -> bool:
    """Only True counts, since a function that logs may return anything. One rank stops all."""
    stop = answer is True or answer is np.True_
    return bool(distributed.sum_over_ranks([stop])[0]) if together else stop
