"""Learning-rate schedules: pure functions of the update count, which is 1 at the first step."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

__all__ = [
    "CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler",
]  # fmt: skip


class LRScheduler:
    """Rises to `base_lr` during the warm-up, then follows `after_warmup`.

    Every schedule takes these arguments after its own. The warm-up starts at `warmup_begin_lr`,
    and is "linear", or stays there if "constant".
    """

    def __init__(
        self,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        if warmup_steps < 0 or warmup_mode not in ("linear", "constant"):
            raise ValueError(
                "warmup_steps must be at least 0, and warmup_mode 'linear' or 'constant'; "
                f"got {warmup_steps!r} and {warmup_mode!r}"
            )
        self.base_lr, self.warmup_steps = base_lr, warmup_steps
        self.warmup_begin_lr, self.warmup_mode = warmup_begin_lr, warmup_mode

    def __call__(self, num_update: int) -> float:
        if num_update >= self.warmup_steps:
            return self.after_warmup(num_update)
        progress = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + (self.base_lr - self.warmup_begin_lr) * progress

    def after_warmup(self, num_update: int) -> float:
        """The rate at an update from `warmup_steps` on."""
        raise NotImplementedError(f"{type(self).__name__} must define after_warmup or __call__")


class FactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self, step: int, factor: float = 1, stop_factor_lr: float = 1e-8, *args: Any, **warmup: Any
    ) -> None:
        super().__init__(*args, **warmup)
        if step < 1 or not 0 <= factor <= 1:
            raise ValueError(f"step must be at least 1 and factor 0 to 1, got {step} and {factor}")
        self.step, self.factor, self.stop_factor_lr = step, factor, stop_factor_lr

    def after_warmup(self, num_update: int) -> float:
        drops = max(num_update - 1, 0) // self.step
        return max(self.base_lr * self.factor**drops, self.stop_factor_lr if drops else 0)


class MultiFactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after each update count in `step`.

    >>> schedule = MultiFactorScheduler((10 * epoch for epoch in (1, 2)), 0.5, base_lr=1)
    >>> schedule(10), schedule(11), schedule(21)
    (1.0, 0.5, 0.25)
    """

    def __init__(self, step: Iterable[int], factor: float = 1, *args: Any, **warmup: Any) -> None:
        super().__init__(*args, **warmup)
        step = list(step)
        if any(a >= b for a, b in pairwise([0, *step])) or not 0 <= factor <= 1:
            raise ValueError(f"step must rise from 1 and factor be 0 to 1, got {step} and {factor}")
        self.step, self.factor = step, factor

    def after_warmup(self, num_update: int) -> float:
        return self.base_lr * self.factor ** sum(num_update > step for step in self.step)


class CosineScheduler(LRScheduler):
    """Falls from `base_lr` to `final_lr` along half a cosine, ending at `max_update`."""

    def __init__(
        self, max_update: int, base_lr: float = 0.01, final_lr: float = 0, *args: Any, **warmup: Any
    ) -> None:
        super().__init__(base_lr, *args, **warmup)
        if max_update <= self.warmup_steps:
            raise ValueError(f"max_update must exceed warmup_steps, got {max_update}")
        self.max_update, self.final_lr = max_update, final_lr

    def after_warmup(self, num_update: int) -> float:
        progress = min((num_update - self.warmup_steps) / (self.max_update - self.warmup_steps), 1)
        return self.final_lr + (self.base_lr - self.final_lr) * self._remaining(progress)

    def _remaining(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


class PolyScheduler(CosineScheduler):
    """Falls from `base_lr` to `final_lr` as (1 - progress) ** pwr."""

    def __init__(
        self, max_update: int, base_lr: float = 0.01, pwr: float = 2, *args: Any, **rest: Any
    ) -> None:
        super().__init__(max_update, base_lr, *args, **rest)
        self.pwr = pwr

    def _remaining(self, progress: float) -> float:
        return (1 - progress) ** self.pwr
