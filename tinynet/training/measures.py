"""The loss and the metrics of one pass over the data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinynet import distributed, metric
from tinynet.core.errors import ShapeError
from tinynet.gluon.loss import DiceLoss, SigmoidBinaryCrossEntropyLoss, SoftmaxCrossEntropyLoss
from tinynet.metric.base import MetricLike, as_array
from tinynet.metric.classes import ClassMetric
from tinynet.metric.reading import Coding
from tinynet.tensor import Tensor
from tinynet.training.batches import is_array

type Loss = Callable[[Any, Any], Tensor]
type Figures = dict[str, float]
DEFAULT_LOSS = SoftmaxCrossEntropyLoss(prefix="loss_")
SPEED = "images_per_second"


def chosen_loss(loss: Loss | None) -> Loss:
    if loss is not None and (not callable(loss) or isinstance(loss, type)):
        hint = "Pass the data as one pair, (x, y)" if is_array(loss) else f"Got {loss!r:.60}"
        raise TypeError(f"the loss is a function, or an object like gluon.loss.L2Loss(). {hint}")
    return DEFAULT_LOSS if loss is None else loss


def chosen_metrics(metrics: MetricLike | None) -> list[metric.EvalMetric]:
    """Each metric on its own, with a name of its own."""

    def parts(whole: metric.EvalMetric) -> list[metric.EvalMetric]:
        if type(whole) is not metric.CompositeEvalMetric:
            return [whole]
        return [part for each in whole.metrics for part in parts(each)]

    found, taken = parts(metric.create(metrics or ())), {"loss", SPEED}
    for each in found:
        if isinstance(each, metric.Loss):
            raise ValueError("the loss is always measured. Leave it out of the metrics")
        for name in names_of(each):
            if name in taken:
                raise ValueError(
                    f"two measures are called {name!r}. Give one another name, as in "
                    "metric.create(function, name='other')"
                )
            taken.add(name)
    return found


def names_of(each: metric.EvalMetric) -> list[str]:
    return list(each.name) if isinstance(each.name, list | tuple) else [each.name]


class Measures:
    """With `together`, these cover the batches of all ranks, each of which must call `add`."""

    def __init__(self, loss: Loss, metrics: list[metric.EvalMetric], together: bool) -> None:
        self.loss, self.metrics, self.together = loss, metrics, together
        self.examples, self.total = 0, 0.0
        self.accuracy: metric.Accuracy | None = None  # unasked, for a classifier
        self.begun = False
        for each in metrics:
            each.reset()

    def add(self, losses: Tensor, output: Any, label: Any) -> tuple[int, float]:
        """Count a batch, and return its size and its summed loss."""
        truth = as_array(label)
        _check(self.loss, losses, output, truth)
        if not self.begun:
            self._begin(output, truth)
        count, total = len(truth), float(as_array(losses).sum(dtype=float))
        if self.accuracy:
            self.accuracy._add(truth, as_array(output))
        if self.together:
            sums = distributed.sum_over_ranks([float(count), total])
            count, total = int(sums[0]), float(sums[1])
        if self.metrics:
            outputs = list(output) if isinstance(output, list | tuple) else [output]
            arrays = [label if isinstance(label, Tensor) else Tensor(truth, truth.dtype), *outputs]
            labels, *preds = map(_gathered, arrays) if self.together else arrays
            for each in self.metrics:
                each.update([labels], preds)
        self.examples, self.total = self.examples + count, self.total + total
        return count, total

    def _begin(self, output: Any, truth: np.ndarray) -> None:
        self.begun = True
        asked = [each for each in self.metrics if isinstance(each, ClassMetric)]
        if isinstance(output, Tensor):
            coding, classifies = _coding(self.loss, output.shape, truth, asked)
            if classifies and not any("accuracy" in names_of(each) for each in self.metrics):
                self.accuracy = metric.Accuracy()
                asked.append(self.accuracy)
            for each in asked:
                each._assumed = coding

    def so_far(self) -> Figures:
        """The loss and this rank's accuracy, which is all that is quick to tell."""
        accuracy = self.accuracy.get_name_value() if self.accuracy else []
        return {"loss": self.total / max(self.examples, 1), **dict(accuracy)}

    def result(self) -> Figures:
        if not self.examples:
            raise ValueError(
                "the data has no examples. If it is a generator, it lasts only one epoch"
            )
        if self.together and (accuracy := self.accuracy):
            own = accuracy.sum_metric, accuracy.num_inst
            accuracy.sum_metric, accuracy.num_inst = distributed.sum_over_ranks(own).tolist()
        pairs = [pair for each in self.metrics for pair in each.get_name_value()]
        return self.so_far() | {name: float(value) for name, value in pairs}


def _gathered(part: Tensor) -> Tensor:
    """The whole batch, from each rank's part. So any metric is right, whatever it keeps."""
    sizes = np.zeros(distributed.size(), np.int64)
    sizes[distributed.rank()] = len(part)
    sizes = distributed.sum_over_ranks(sizes)
    start = sizes[: distributed.rank()].sum()
    whole: np.ndarray = np.zeros((sizes.sum(), *part.shape[1:]), part.dtype)
    whole[start : start + len(part)] = as_array(part)
    return Tensor(distributed.sum_over_ranks(whole), part.dtype)


def _check(loss: Loss, losses: object, output: Any, truth: np.ndarray) -> None:
    if getattr(loss, "per_example", True) is False:
        raise ValueError(f"{type(loss).__name__} gives one value a batch. Pass it per_example=True")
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
    takes_logs = isinstance(loss, SoftmaxCrossEntropyLoss) and loss.from_logits
    if takes_logs and as_array(output).max(initial=0) > 1e-3:
        raise ValueError(
            "from_logits=True means that the net ends in log_softmax, but it has outputs above 0. "
            "For raw scores, leave it out"
        )


def _coding(
    loss: Loss, shape: tuple[int, ...], truth: np.ndarray, asked: list[ClassMetric]
) -> tuple[Coding, bool]:
    """How the loss reads outputs of this shape, and whether it takes them for classes' scores."""
    ignored = getattr(loss, "ignore_index", None)
    if isinstance(loss, SoftmaxCrossEntropyLoss):
        return Coding(loss.axis, ignored, one_hot=not loss.sparse_label), True
    if isinstance(loss, SigmoidBinaryCrossEntropyLoss):
        lone = shape[1:2] in ((), (1,))
        return Coding(1, ignored, threshold=0.5 if loss.from_sigmoid else 0), lone
    if isinstance(loss, DiceLoss):
        lone = shape[loss.axis] == 1
        threshold = None if loss.sparse_label and not lone else 0.5 * loss.from_probabilities
        return Coding(loss.axis, ignored, threshold), loss.sparse_label or lone
    told = [named for x in (loss, *asked) if (named := getattr(x, "axis", None)) is not None]
    axes = {axis % max(len(shape), 1) for axis in told[:1] or (1, -1)}
    fitting = [a for a in axes if a and shape[a] > 1 and shape[:a] + shape[a + 1 :] == truth.shape]
    classifies = bool(fitting) and truth.dtype.kind in "iu"
    if len(fitting) > 1 and (classifies or asked):
        raise ShapeError(
            f"scores {shape} for labels {truth.shape} could have their classes on axis 1 or on the "
            "last. Say which, as in metrics=[tinynet.metric.Accuracy(axis=1)]"
        )
    # A label that is no class can only be one that this loss leaves out.
    return Coding((fitting or told or [1])[0], ignored, ignore_unknown=True), classifies
