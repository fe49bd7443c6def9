"""The loop that you would write by hand, with a progress bar, validation and checkpoints."""

import copy
import math
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from numbers import Number
from typing import Any

import numpy as np

from tinynet import autograd, distributed, formats, nd
from tinynet.core import hints, rng
from tinynet.core.errors import ShapeError
from tinynet.gluon import Block, Trainer
from tinynet.gluon.data import ArrayDataset, DataLoader, Dataset
from tinynet.gluon.data.sampler import check_count
from tinynet.gluon.loss import SigmoidBinaryCrossEntropyLoss, SoftmaxCrossEntropyLoss
from tinynet.metric import Accuracy
from tinynet.tensor import Tensor
from tinynet.training.checkpoint import Checkpoint, History
from tinynet.training.divergence import Guard

Loss = Callable[[Any, Any], Tensor]
DEFAULT_LOSS = SoftmaxCrossEntropyLoss(prefix="loss_")  # shared, so that calls share its plans
BAR = "{desc} |{bar}| {elapsed}{postfix}"


def fit(
    net: Block,
    data: Any,
    loss: Loss | None = None,
    optimizer: Any = "adam",
    optimizer_params: dict[str, Any] | None = None,
    *,
    epochs: int = 1,
    batch_size: int = 128,
    validation: Any = None,
    checkpoint: formats.PathLike | None = None,
    progress: bool = True,
    **unknown: Any,
) -> History:
    """Train an initialized net, and return a dict with a list of each measure, by epoch.

    data, validation: a pair of arrays `(x, y)` or a Dataset, which are cut into batches of
        `batch_size`; or a DataLoader or other iterable of `(x, y)` batches.
    loss: gives one value per example. The default is softmax cross-entropy.
    optimizer: what `gluon.Trainer` takes, with its options in `optimizer_params`; or a Trainer.
    checkpoint: a file to write after each epoch. If it exists, training goes on from it.

    A loss that is not finite raises FloatingPointError, which names the layer at fault.

    >>> from tinynet import nn
    >>> x = np.linspace(-1, 1, 100).reshape(100, 1)
    >>> net = nn.Dense(2)
    >>> net.initialize("zeros")
    >>> history = fit(net, (x, x[:, 0] > 0), epochs=2, progress=False)
    >>> history["accuracy"]
    [0.5, 1.0]
    """
    if unknown.keys() & {"lr", "learning_rate", "momentum", "wd"}:
        raise TypeError(
            "fit takes the optimizer's options as optimizer_params={'learning_rate': ...}"
        )
    hints.refuse_options("fit", unknown, fit)
    check_count("epochs", epochs, 0)
    loss, trainer = _loss(loss), _trainer(net, optimizer, optimizer_params)
    together = trainer.kvstore == "dist_sync" and distributed.size() > 1
    batches = _batches(net, data, batch_size, shuffle=True, shard=together)
    if validation is not None:
        validation = _batches(net, validation, batch_size, shard=together)
    progress = progress and distributed.rank() == 0
    saved = None if checkpoint is None else Checkpoint(checkpoint, net, trainer, batches)
    history = saved.resume() if saved else {}
    done = len(history.get("loss", ()))
    if done and progress:
        print(f"resuming from {checkpoint}, after epoch {done}", file=sys.stderr)
    guard = Guard(net, trainer)
    for epoch in range(done + 1, epochs + 1):
        with _bar(f"epoch {epoch}/{epochs}", batches) if progress else nullcontext() as bar:
            measures = _train(net, batches, loss, trainer, guard, together, bar)
            guard.require_finite_weights()
            if validation is not None:
                with rng.using(np.random.default_rng(0)):  # so that it cannot change the training
                    scores = evaluate(net, validation, loss)
                measures |= {f"val_{name}": value for name, value in scores.items()}
            if bar is not None:
                bar.ncols = None  # the last line may wrap, rather than lose its end
                bar.set_postfix_str(_describe(measures), refresh=False)
        for name in history | measures:  # a resumed run may have gained or lost its validation
            history.setdefault(name, [math.nan] * (epoch - 1)).append(measures.get(name, math.nan))
        if saved:
            saved.save(history)
    return history


def evaluate(
    net: Block, data: Any, loss: Loss | None = None, batch_size: int = 256
) -> dict[str, float]:
    """The mean "loss", and a classifier's "accuracy", in prediction mode. See `fit` for `data`."""
    loss, batches, totals = _loss(loss), _batches(net, data, batch_size), np.zeros(4)
    with autograd.pause():
        for batch in batches:
            *inputs, label = _fields(batch)
            output = net(*inputs)
            totals += _tally(loss, loss(output, label), output, label)
    sharded = getattr(batches, "num_parts", 1) > 1
    return _means(distributed.sum_over_ranks(totals) if sharded else totals)


def predict(net: Block, data: Any, batch_size: int = 256) -> Any:
    """The net's output for every example, in order, in prediction mode. Labels are ignored."""
    outputs = []
    with autograd.pause():
        for batch in _batches(net, [data] if _is_array(data) else data, batch_size):
            fields = batch if isinstance(batch, list | tuple) else [batch]
            outputs.append(net(*(fields[:-1] or fields)))  # a lone field is no label
        if not outputs:
            raise ValueError("the data has no examples")
        if isinstance(outputs[0], Tensor):
            return nd.concat(*outputs, dim=0)
        return tuple(nd.concat(*parts, dim=0) for parts in zip(*outputs))


def _train(
    net: Block, batches: Any, loss: Loss, trainer: Trainer, guard: Guard, together: bool, bar: Any
) -> dict[str, float]:
    """One epoch."""
    totals, start = np.zeros(4), time.perf_counter()

    def measures() -> dict[str, float]:
        speed = float(totals[0]) / (time.perf_counter() - start)
        return _means(totals) | {"images_per_second": speed}

    for batch in batches:
        *inputs, label = _fields(batch)
        guard.mark()
        with autograd.record():
            output = net(*inputs)
            losses = loss(output, label)
        own = _tally(loss, losses, output, label)
        tally: Any = distributed.sum_over_ranks(own) if together else own
        if not math.isfinite(tally[1]):
            raise guard.failure(inputs, label, own[1])
        losses.backward()
        trainer.step(tally[0])
        totals += tally
        if bar is not None and bar.update():  # true only when it has just been redrawn
            bar.set_postfix_str(_describe(measures()), refresh=False)
    return measures()


def _tally(loss: Loss, losses: Tensor, output: Any, label: Any) -> tuple[float, ...]:
    """A batch's examples, total loss, predictions judged, and predictions that were right."""
    truth = np.asarray(label)
    if not isinstance(losses, Tensor) or losses.shape[:1] != truth.shape[:1]:
        raise ShapeError(
            f"the loss must be a Tensor with one value for each of the {len(truth)} examples, got "
            f"{getattr(losses, 'shape', type(losses).__name__)}. Leave out any mean over the batch"
        )
    if losses.shape == truth.shape * 2 and getattr(output, "size", 0) == len(truth) > 1:
        raise ShapeError(
            f"the loss has shape {losses.shape}: it broadcast outputs {output.shape} against "
            f"labels {truth.shape}. Use label.reshape_like(output)"
        )
    accuracy = Accuracy(getattr(loss, "axis", -1))
    if isinstance(output, Tensor) and truth.size:
        has_classes = output.shape[:-1] == truth.shape and output.size > truth.size
        if isinstance(loss, SoftmaxCrossEntropyLoss):
            accuracy.update(truth if loss.sparse_label else truth.argmax(loss.axis), output)
        elif isinstance(loss, SigmoidBinaryCrossEntropyLoss) and output.size == len(truth):
            threshold = 0.5 if loss.from_sigmoid else 0
            accuracy.update(truth > 0.5, np.heaviside(output.asnumpy() - threshold, 0))  # keeps NaN
        elif has_classes and truth.dtype.kind in "iu":
            accuracy.update(truth, output)
    total = float(losses.asnumpy().sum(dtype=float))
    if isinstance(loss, SoftmaxCrossEntropyLoss) and loss.from_logits and output.max() > 1e-3:
        raise ValueError(
            "from_logits=True means that the net ends in log_softmax, but it has outputs above 0. "
            "For raw scores, leave it out"
        )
    return len(truth), total, accuracy.num_inst, accuracy.sum_metric


def _means(totals: np.ndarray) -> dict[str, float]:
    examples, loss, judged, right = totals.tolist()
    if not examples:
        raise ValueError("the data has no examples. If it is a generator, it lasts only one epoch")
    return {"loss": loss / examples} | ({"accuracy": right / judged} if judged else {})


def _describe(measures: dict[str, float]) -> str:
    def words(name: str, value: float) -> str:
        if name == "images_per_second":
            return f"{value:,.0f} images/s"
        return f"{name} {value:.4g}" if name.endswith("loss") else f"{name} {value:.3f}"

    return ", ".join(map(words, measures, measures.values()))


def _bar(title: str, batches: Any) -> Any:
    from tqdm import tqdm

    return tqdm(batches, title, bar_format=BAR, mininterval=0.1 if sys.stderr.isatty() else 1)


def _is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray | Tensor)


def _is_column(x: Any) -> bool:
    """An array or a list of numbers. A batch is neither: it is a list of arrays."""
    return _is_array(x) or (isinstance(x, list) and bool(x) and isinstance(x[0], Number))


def _loss(loss: Loss | None) -> Loss:
    if loss is not None and (not callable(loss) or isinstance(loss, type)):
        hint = "Pass the data as one pair, (x, y)" if _is_array(loss) else f"Got {loss!r}"
        raise TypeError(f"the loss is a function, or an object like gluon.loss.L2Loss(). {hint}")
    return DEFAULT_LOSS if loss is None else loss


def _trainer(net: Block, optimizer: Any, options: dict[str, Any] | None) -> Trainer:
    if not isinstance(optimizer, Trainer):
        optimizer = copy.copy(optimizer)  # so that every run starts its schedule afresh
        return Trainer(net.collect_params(), optimizer, options, kvstore="dist_sync")
    if options:
        raise TypeError("optimizer_params goes with an optimizer's name, not with a Trainer")
    return optimizer


def _batches(net: Block, data: Any, size: int, shuffle: bool = False, shard: bool = False) -> Any:
    """Arrays or a Dataset as a DataLoader. Anything else is taken to give batches already."""
    if _is_array(data):
        raise TypeError(f"the data needs labels, as in (x, y), but is one array, {data.shape}")
    if not hasattr(data, "__iter__") and not hasattr(data, "__getitem__"):
        raise TypeError(f"expected data: arrays (x, y), a Dataset or a DataLoader, got {data!r}")
    if isinstance(data, list | tuple) and any(map(_is_column, data)):
        data = ArrayDataset(*[_column(net, column) for column in data])
    if not isinstance(data, Dataset):
        return data
    parts, index = (distributed.size(), distributed.rank()) if shard else (1, 0)
    return DataLoader(data, size, shuffle, num_parts=parts, part_index=index)


def _column(net: Block, values: Any) -> Any:
    """An array or a tensor. NumPy's float64 takes the net's dtype here, once for all epochs."""
    values = values if _is_array(values) else np.asarray(values)
    wide = isinstance(values, np.ndarray) and values.dtype == np.float64
    return net._as_tensors((values,))[0] if wide else values


def _fields(batch: Any) -> Any:
    if not isinstance(batch, list | tuple) or len(batch) < 2:
        raise TypeError(f"each batch must be a pair (x, y), got a lone {type(batch).__name__}")
    return batch
