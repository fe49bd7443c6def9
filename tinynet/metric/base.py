"""What all metrics share, metrics of one's own, and finding one by name."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinynet.core.errors import ShapeError
from tinynet.tensor import Tensor

type Batches = ArrayLike | Sequence[ArrayLike]
type MetricLike = str | EvalMetric | Callable[[np.ndarray, np.ndarray], Any] | Sequence[MetricLike]
BY_NAME: dict[str, Callable[..., EvalMetric]] = {}


def as_array(data: object) -> np.ndarray:
    """The values of a tensor or an array-like, for reading only."""
    return data._values() if isinstance(data, Tensor) else np.asarray(data)


def listed(data: Batches) -> list[np.ndarray]:
    """One batch, or a list of batches, as a list of arrays."""
    if isinstance(data, list | tuple) and all(getattr(batch, "ndim", 0) for batch in data):
        return list(map(as_array, data))
    return [as_array(data)]


class EvalMetric:
    """A running mean. A subclass's `update` adds to `sum_metric` and `num_inst`.

    `higher_is_better` tells early stopping which way to go. It is None where that is not known.
    """

    higher_is_better: bool | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.reset()

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {dict(self.get_name_value())}"

    def reset(self) -> None:
        """Forget all batches."""
        self.sum_metric, self.num_inst = 0.0, 0

    def update(self, labels: Batches, preds: Batches) -> None:
        """Count one batch, or a list of batches. The labels come first."""
        predictions = listed(preds)
        truths = listed(labels)
        if len(truths) != len(predictions):
            raise ShapeError(
                f"{self.name} got {len(truths)} arrays of labels for {len(predictions)} of "
                "predictions"
            )
        for truth, prediction in zip(truths, predictions):
            self._add(truth, prediction)

    def _add(self, label: np.ndarray, pred: np.ndarray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define update(labels, preds)")

    def _value(self) -> float:
        return self.sum_metric / self.num_inst

    def get(self) -> tuple[Any, Any]:
        """The name and the figure, which is NaN before any example. Composites give two lists."""
        return self.name, self._value() if self.num_inst else math.nan

    def get_name_value(self) -> list[tuple[str, float]]:
        """What `get` gives, as a list of (name, figure) pairs."""
        name, value = self.get()
        return list(zip(name, value)) if isinstance(name, list | tuple) else [(name, value)]


class CustomMetric(EvalMetric):
    """The mean of `feval(label, pred)`, which gets a batch as NumPy arrays.

    It returns the batch's mean, a value for each example, or a pair (sum, count).

    >>> bias = CustomMetric(lambda label, pred: pred - label, "bias")
    >>> bias.update(np.array([1, 2]), np.array([2, 5]))
    >>> bias.get()
    ('bias', 2.0)
    """

    def __init__(
        self,
        feval: Callable[[np.ndarray, np.ndarray], Any],
        name: str | None = None,
        *,
        higher_is_better: bool | None = None,
    ) -> None:
        own = getattr(feval, "__name__", "")
        super().__init__(name or (own if own.isidentifier() else "custom"))
        self.feval, self.higher_is_better = feval, higher_is_better

    def _add(self, label: np.ndarray, pred: np.ndarray) -> None:
        if not label.size:
            return
        try:
            result = self.feval(label.copy(), pred.copy())
        except Exception as error:
            error.add_note(
                f"The metric {self.name} is called with two NumPy arrays: labels {label.shape}, "
                f"then the net's outputs {pred.shape}"
            )
            raise
        if result is None:
            raise TypeError(f"the metric {self.name} must return a number, but returned None")
        if not isinstance(result, tuple):
            examples = len(np.atleast_1d(label))
            result = as_array(result).mean(dtype=float) * examples, examples
        self.sum_metric += float(result[0])
        self.num_inst += result[1]


class CompositeEvalMetric(EvalMetric):
    """Several metrics, updated together."""

    def __init__(
        self, metrics: Iterable[MetricLike] | None = None, name: str = "composite"
    ) -> None:
        self.name, self.metrics = name, [create(metric) for metric in metrics or ()]

    def add(self, metric: MetricLike) -> None:
        """Take in one more: anything that `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """The metric that was added at this position."""
        return self.metrics[index]

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def update(self, labels: Batches, preds: Batches) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def get(self) -> tuple[list[str], list[float]]:
        pairs = [pair for metric in self.metrics for pair in metric.get_name_value()]
        return [name for name, _ in pairs], [value for _, value in pairs]


def register[Kind: type[EvalMetric]](kind: Kind) -> Kind:
    """A class decorator, after which `create` knows the metric by its name in lower case."""
    BY_NAME[kind.__name__.lower()] = kind
    return kind


def known_as[Kind: type[EvalMetric]](*names: str) -> Callable[[Kind], Kind]:
    def decorate(kind: Kind) -> Kind:
        BY_NAME.update(dict.fromkeys(names, kind))
        return register(kind)

    return decorate


def create(metric: MetricLike, *args: Any, **options: Any) -> EvalMetric:
    """A metric from its name, from a function `(label, pred)`, or from a list of those.

    A name is a class's in lower case, one of Gluon's short ones ("acc", "ce"), or such as "top5".

    >>> create(["acc", "top5", "f1"]).get()[0]
    ['accuracy', 'top5', 'f1']
    """
    if isinstance(metric, EvalMetric):
        return metric
    if isinstance(metric, str):
        if top := re.fullmatch(r"top[-_]?(\d+)", metric.lower()):
            return BY_NAME["topkaccuracy"](int(top[1]), *args, **{"name": metric} | options)
        if metric.lower() not in BY_NAME:
            raise ValueError(f"there is no metric {metric!r}. There are top5, {', '.join(BY_NAME)}")
        return BY_NAME[metric.lower()](*args, **options)
    if isinstance(metric, list | tuple):
        return CompositeEvalMetric([create(each, *args, **options) for each in metric])
    if isinstance(metric, type):
        raise TypeError(f"pass a metric, not its class: write {metric.__name__}()")
    if not callable(metric):
        raise TypeError(f"a metric is a name, an EvalMetric or a function, got {metric!r}")
    return CustomMetric(metric, *args, **options)
