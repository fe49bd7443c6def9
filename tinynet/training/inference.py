"""Running a net over data, in prediction mode."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tinynet import autograd, nd
from tinynet.gluon import Block
from tinynet.metric.base import EvalMetric, MetricLike
from tinynet.tensor import Tensor
from tinynet.training.batches import Batches, Data, inputs_in_order, is_array
from tinynet.training.measures import Figures, Loss, Measures, chosen_loss, chosen_metrics

TRAINED_ON: WeakKeyDictionary[Block, Sequence[str] | None] = WeakKeyDictionary()  # class names


def evaluate(
    net: Block,
    data: Data,
    loss: Loss | None = None,
    batch_size: int = 256,
    *,
    metrics: MetricLike | None = None,
) -> Figures:
    """The mean "loss", a classifier's "accuracy" and any `metrics`, in prediction mode.

    The arguments are those of `fit`. Named classes are matched to those that `fit` trained on.
    """
    require_net(net)
    batches, known = Batches(net, data, batch_size), TRAINED_ON.get(net)
    batches.follow(known)
    return measure(net, batches, chosen_loss(loss), chosen_metrics(metrics), known is not None)


def require_net(net: object) -> None:
    if not callable(net) or isinstance(net, type):
        raise TypeError(f"the net comes first, and then the data, but got {net!r:.60}")


def measure(
    net: Block, batches: Batches, loss: Loss, metrics: list[EvalMetric], matched: bool = True
) -> Figures:
    measures = Measures(loss, metrics, batches.sharded)
    with autograd.pause():
        for inputs, label in batches:
            output = net(*inputs)
            if batches.classes and not matched and isinstance(output, Tensor):
                require_every_class(batches.classes, output.shape, label.shape)
            measures.add(loss(output, label), output, label)
    return measures.result()


def require_every_class(
    classes: Sequence[str], scores: tuple[int, ...], labels: tuple[int, ...]
) -> None:
    """A class with no folder would shift the numbers of those after it."""
    if len(scores) == 2 and len(labels) == 1 and scores[1] > len(classes):
        raise ValueError(
            f"the net scores {scores[1]} classes, but the data names only {len(classes)}, so their "
            "numbers may differ. Open it with ImageFolderDataset(folder, classes=train.synsets)"
        )


def predict(net: Block, data: Any, batch_size: int = 256) -> Any:
    """The net's output for every example, in the data's own order, in prediction mode.

    `data` is one array, a list of batches, or as for `fit`, and then its labels are ignored. A
    DataLoader neither shuffles here nor drops its last batch. Several outputs come as a tuple.

    >>> import numpy as np
    >>> from tinynet import nn
    >>> predict(nn.Activation("relu"), np.array([[-1.0], [2.0], [3.0]]), batch_size=2).tolist()
    [[0.0], [2.0], [3.0]]
    """
    require_net(net)
    _refuse_two_batches(data)
    with autograd.pause():
        outputs = [net(*inputs) for inputs in inputs_in_order(net, data, batch_size)]
        if not outputs:
            raise ValueError("the data has no examples")
        if isinstance(outputs[0], Tensor):
            return nd.concat(*outputs, dim=0)
        return tuple(nd.concat(*parts, dim=0) for parts in zip(*outputs))


def _refuse_two_batches(data: object) -> None:
    """A "label" that looks like the input may have been meant as more input."""
    if isinstance(data, tuple) and len(data) == 2 and all(map(is_array, data)):
        x, y = data
        if x.shape == y.shape and len(x) < x.size and _is_float(x) == _is_float(y):
            raise ValueError(
                f"a tuple is (inputs, labels), but both have shape {x.shape}. Pass the inputs "
                "alone, or several batches of them as a list"
            )


def _is_float(array: object) -> bool:
    return np.dtype(getattr(array, "dtype", float)).kind == "f"  # a DataFrame has no dtype
