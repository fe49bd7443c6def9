"""Judge a gradient by finite differences, on plain float64 vectors.

Many elements are moved at once, each by its own random amount. Only a group that disagrees is
halved, so a right gradient costs a few calls, and one wrong element among a million is still found.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

STEPS = (1e-5, 1e-6, 1e-7, 1e-8)  # smaller ones are tried where the function bends sharply
ROUNDING = 16 * np.finfo(np.float64).eps
KINKS_SEARCHED = 256


def random_weights(source: np.random.Generator, shape: int | tuple[int, ...]) -> np.ndarray:
    """Unequal, so that errors cannot cancel, and never small, so that none is muted."""
    return source.uniform(0.5, 1.5, shape) * source.choice([-1, 1], shape)


class Mismatch(NamedTuple):
    elements: np.ndarray
    claimed: float
    left: float
    right: float


@dataclass
class Judge:
    """Compares `gradient` with the slopes of `function(point).sum()`.

    `at_kinks` says what to demand where the slopes to the left and right differ: "nothing", that
    the gradient lies "between" them, or "no kinks", for a point that was chosen to have none.
    """

    function: Callable[[np.ndarray], np.ndarray]
    point: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    at_kinks: str
    rtol: float
    atol: float

    @cached_property
    def _rounding(self) -> float:
        return float(ROUNDING * np.linalg.norm(self.value))

    @cached_property
    def _noise(self) -> float:
        # Rounding can grow inside the function, as in a BatchNorm of nearly equal values. Over
        # steps too short for it to bend, whatever strays from a straight line is rounding.
        step = 1e-12 * self.point * random_weights(np.random.default_rng(0), self.point.shape)
        a, b, c = (self.function(self.point + n * step) for n in (1, 2, 3))
        return self._rounding + np.fmin(4 * np.linalg.norm(a - 2 * b + c), 1000 * self._rounding)

    def _allowed(self, terms: np.ndarray) -> float:
        """The error that one typical element may have, and so all that its group may."""
        return self.atol + self.rtol * np.abs(terms[np.isfinite(terms)]).sum() / max(len(terms), 1)

    @np.errstate(all="ignore")
    def agrees_at_once(self, parts: list[slice]) -> bool:
        """Whether all elements, moved together, meet the strictest part's tolerance."""
        weights = random_weights(np.random.default_rng(0), self.point.shape)
        moves = weights * np.maximum(np.abs(self.point), 1)
        terms, slopes = self.gradient * moves, self._slopes(slice(None), moves, STEPS[1])
        allowed = min(self._allowed(terms[part]) for part in parts)
        return abs(terms.sum() - slopes.sum()) <= allowed + self._rounding / STEPS[0]

    def search(self, elements: np.ndarray, units: np.ndarray) -> Mismatch | None:
        """Find a wrong unit. `units` numbers the `elements`; those of one unit move together."""
        weights = random_weights(np.random.default_rng(0), units.max(initial=0) + 1)
        sizes: np.ndarray = np.abs(self.point[elements]).clip(min=1)
        moves = weights[units] * sizes
        waiting, kinks = [np.arange(len(elements))] if len(elements) else [], 0
        while waiting:
            group = waiting.pop()
            low, high = units[group].min(), units[group].max()
            moved = np.abs(moves[group]) if low == high else moves[group]
            verdict, *slopes = self._verdict(elements[group], moved)
            wrong = verdict == "wrong" or (verdict == "kink" and self.at_kinks == "no kinks")
            kinks += verdict == "kink" and self.at_kinks == "nothing"
            if low == high and wrong:
                return Mismatch(elements[group], *np.divide(slopes, moved[0]))
            if low < high and (wrong or (verdict == "kink" and kinks < KINKS_SEARCHED)):
                first = units[group] <= (low + high) // 2
                waiting += [group[~first], group[first]]
        return None

    def _slopes(self, elements: np.ndarray | slice, moves: np.ndarray, step: float) -> np.ndarray:
        """Each output's slope on one side, exact for a parabola."""
        changes = []
        for distance in (step, 2 * step):
            moved = self.point.copy()
            moved[elements] += distance * moves
            changes.append(self.function(moved) - self.value)
        return (4 * changes[0] - changes[1]) / (2 * step)

    @np.errstate(all="ignore")
    def _verdict(self, elements: np.ndarray, moves: np.ndarray) -> tuple[str, float, float, float]:
        """The word "right", "wrong" or "kink"; the claimed slope; and those on either side."""
        terms = self.gradient[elements] * moves
        claimed, allowed, before = terms.sum(), self._allowed(terms), (np.nan, np.nan)
        for step in STEPS:
            lefts = self._slopes(elements, moves, -step)
            left = lefts.sum()
            if abs(claimed - left) <= allowed + self._rounding / step:
                return "right", claimed, left, left  # with no calls for the noise or the right
            rights = self._slopes(elements, moves, step)
            right, tolerance = rights.sum(), allowed + self._noise / step
            if abs(claimed - left) <= tolerance or abs(claimed - right) <= tolerance:
                return "right", claimed, left, right
            error = abs(claimed - (left + right) / 2) if np.isfinite(claimed) else np.inf
            # Believe the slopes only once they have stopped changing with the step.
            drift = abs(left - before[0]) + abs(right - before[1])
            if drift <= min(error / 100, 1e-3 * (abs(left) + abs(right)) + tolerance):
                gap = np.abs(rights - lefts).sum()
                judged = self.at_kinks != "nothing" or gap <= tolerance
                wrong = judged and error > gap / 2 + tolerance
                return "wrong" if wrong else "kink", claimed, left, right
            before = left, right
        return "kink", claimed, left, right
