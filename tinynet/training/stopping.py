"""Early stopping."""

import math
from dataclasses import dataclass

from tinynet import distributed
from tinynet.gluon import Block
from tinynet.gluon.data.sampler import check_count
from tinynet.metric import EvalMetric
from tinynet.training.average import Weights, copy_of
from tinynet.training.measures import Figures, names_of


@dataclass(frozen=True)
class EarlyStopping:
    """Stop once `monitor` has not improved by over `min_delta` for `patience` epochs in a row.

    `monitor` is a name in the history. `higher_is_better` is needed only for a metric of your own.
    However the run ends, the net gets the weights of the best epoch. A NaN is never the best.
    """

    patience: int
    monitor: str = "val_loss"
    min_delta: float = 0.0
    higher_is_better: bool | None = None

    def __post_init__(self) -> None:
        if isinstance(self.patience, bool) or not hasattr(self.patience, "__index__"):
            raise TypeError(
                "early_stopping takes the number of epochs to wait for a better one, such as 3, "
                f"or an EarlyStopping, got {self.patience!r}"
            )
        check_count("patience", self.patience, 1)
        if not self.min_delta >= 0:
            raise ValueError(f"min_delta must be at least 0, got {self.min_delta!r}")


class Best:
    """The best epoch so far, with its weights, and how long a better one has been waited for."""

    def __init__(
        self, rule: EarlyStopping, metrics: list[EvalMetric], validated: bool, together: bool
    ) -> None:
        self.rule, self.together = rule, together
        self.sign = 1 if _higher_is_better(rule, metrics, validated) else -1
        self.epoch, self.score, self.waited = 0, math.nan, 0
        self.weights: Weights = {}

    @property
    def exhausted(self) -> bool:
        return self.waited >= self.rule.patience

    def consider(self, net: Block, epoch: int, figures: Figures) -> None:
        if self.rule.monitor not in figures:
            raise ValueError(f"cannot monitor {self.rule.monitor}: there are {', '.join(figures)}")
        score = figures[self.rule.monitor]
        if self.together:  # ranks with validation batches of their own must still stop as one
            score = float(distributed.sum_over_ranks([score])[0]) / distributed.size()
        gain = self.sign * (score - self.score) if self.epoch else math.inf
        self.waited = 0 if gain > self.rule.min_delta and not math.isnan(score) else self.waited + 1
        if gain > 0 and not math.isnan(score):
            self.epoch, self.score, self.weights = epoch, score, copy_of(net)


def _higher_is_better(rule: EarlyStopping, metrics: list[EvalMetric], validated: bool) -> bool:
    known: dict[str, bool | None] = {"loss": False, "accuracy": True}
    known |= {name: each.higher_is_better for each in metrics for name in names_of(each)}
    if validated:
        known |= {f"val_{name}": way for name, way in known.items()}
    elif rule.monitor.startswith("val_"):
        raise ValueError(
            f"early stopping watches {rule.monitor}, so it needs validation, as in validation=0.2"
        )
    if rule.monitor not in known:
        raise ValueError(
            f"cannot monitor {rule.monitor!r}: there are {', '.join(known)}. "
            "Name any other measure in metrics=[...]"
        )
    way = known[rule.monitor] if rule.higher_is_better is None else rule.higher_is_better
    if way is None:
        raise ValueError(
            f"say which way {rule.monitor} improves: EarlyStopping(..., higher_is_better=True)"
        )
    return way
