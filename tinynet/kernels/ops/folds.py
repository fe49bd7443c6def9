"""The ways to fold many cells into one. Partial results are float64, so no long sum drifts."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from tinynet.kernels.codegen import Mask, Vector, Wide, variable
from tinynet.kernels.codegen.elementary import maximum, minimum
from tinynet.kernels.codegen.pointers import Count
from tinynet.kernels.codegen.values import Real


class Combine(Protocol):
    """Two partial results as one, in either precision."""

    def __call__[R: Real](self, a: R, b: R, /) -> R: ...


@dataclass(frozen=True, eq=False)
class Fold:
    """Combines these `powers` of the cells. `finish(count, *totals)` gives the results."""

    powers: tuple[int, ...]
    finish: Callable[..., Sequence[Wide]]
    combine: Combine = operator.add
    start: float = 0.0


def _mean_and_variance(count: Wide, total: Wide, squares: Wide) -> tuple[Wide, Wide]:
    mean = total / count
    variance = squares / count - mean * mean
    return mean, (variance < mean * mean * 2.0**-50).select(0, variance)  # that is only rounding


SUM = Fold((1,), lambda count, total: [total])
MEAN = Fold((1,), lambda count, total: [total / count])
NORM = Fold((2,), lambda count, squares: [squares.intrinsic("sqrt")])
MOMENTS = Fold((1, 2), _mean_and_variance)
MAX = Fold((1,), lambda count, most: [most], maximum, -math.inf)
MIN = Fold((1,), lambda count, least: [least], minimum, math.inf)


class Tally:
    """A fold under way, lane by lane, in registers."""

    def __init__(self, fold: Fold, wide: bool) -> None:
        self.fold, self.wide = fold, wide
        self.totals = [variable((Wide if wide else Vector).of(fold.start)) for _ in fold.powers]

    def add(self, x: Vector, count: Count | None = None) -> None:
        """Take in `count` lanes, or all."""
        x = x if count is None else Mask.first(count).select(x, self.fold.start)
        cell = x.widened() if self.wide else x
        for power, total in zip(self.fold.powers, self.totals):
            total.set(self.fold.combine(total, cell * cell if power == 2 else cell))

    def results(self, seen: Wide) -> list[Wide]:
        return [x.widened() if isinstance(x, Vector) else x.now() for x in self.totals]


class CentredTally(Tally):
    """Sums in float32 about the first cell. About zero, means drift and variances cancel."""

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold, wide=False)
        self.pivot = variable(Vector.of(0))

    def centre_on(self, first: Vector) -> None:
        self.pivot.set((abs(first) < math.inf).select(first, 0))

    def add(self, x: Vector, count: Count | None = None) -> None:
        super().add(x - self.pivot)

    def results(self, seen: Wide) -> list[Wide]:
        pivot, (total, *squares) = self.pivot.widened(), super().results(seen)
        return [total + seen * pivot, *[x + pivot * (2 * total + seen * pivot) for x in squares]]


def short_tally(fold: Fold) -> Tally:
    """For a few hundred cells in each lane, which float32 adds up well enough."""
    return CentredTally(fold) if fold in (MEAN, MOMENTS) else Tally(fold, wide=fold is NORM)


def long_tally(fold: Fold) -> Tally:
    """For any number of cells: sums are in float64."""
    return Tally(fold, wide=fold.combine is operator.add)
