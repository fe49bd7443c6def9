"""Update rules. Each is one formula, which runs on NumPy arrays and inside the kernels alike.

A rule takes the weight, the gradient, its state arrays and its settings, and returns the new weight
and state. The settings always begin: learning rate, weight decay, gradient scale, clipping bound.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from tinynet import kernels
from tinynet.core import hints

Update = Callable[..., tuple[Any, ...]]


def clipped(g: Any, bound: Any) -> Any:
    return np.minimum(np.maximum(g, -bound), bound)


def average(old: Any, new: Any, rate: Any) -> Any:
    return old + rate * (new - old)


def sgd(w: Any, g: Any, lr: Any, wd: Any, scale: Any, bound: Any) -> tuple[Any, ...]:
    return (w - lr * (clipped(g * scale, bound) + wd * w),)


def sgd_momentum(w: Any, g: Any, m: Any, *settings: Any) -> tuple[Any, ...]:
    lr, wd, scale, bound, momentum = settings
    m = momentum * m - lr * (clipped(g * scale, bound) + wd * w)
    return w + m, m


def nag(w: Any, g: Any, m: Any, *settings: Any) -> tuple[Any, ...]:
    lr, wd, scale, bound, momentum = settings
    step = lr * (clipped(g * scale, bound) + wd * w)
    m = momentum * m - step
    return w + momentum * m - step, m


def adam(w: Any, g: Any, m: Any, v: Any, *settings: Any) -> tuple[Any, ...]:
    lr, wd, scale, bound, rate1, rate2, epsilon, correction = settings
    h = clipped(g * scale + wd * w, bound)
    m, v = average(m, h, rate1), average(v, h * h, rate2)
    return w - lr * correction * m / (np.sqrt(v) + epsilon), m, v


def adamw(w: Any, g: Any, m: Any, v: Any, lr: Any, wd: Any, *rest: Any) -> tuple[Any, ...]:
    return adam(w - lr * wd * w, g, m, v, lr, 0, *rest)


def rmsprop(w: Any, g: Any, v: Any, *settings: Any) -> tuple[Any, ...]:
    lr, wd, scale, bound, rate, epsilon = settings
    h = clipped(g * scale + wd * w, bound)
    v = average(v, h * h, rate)
    return w - lr * h / np.sqrt(v + epsilon), v


def centred_rmsprop(w: Any, g: Any, v: Any, m: Any, d: Any, *settings: Any) -> tuple[Any, ...]:
    lr, wd, scale, bound, rate, epsilon, momentum = settings
    h = clipped(g * scale + wd * w, bound)
    v, m = average(v, h * h, rate), average(m, h, rate)
    d = momentum * d - lr * h / np.sqrt(np.maximum(v - m * m, 0) + epsilon)
    return w + d, v, m, d


def adagrad(w: Any, g: Any, v: Any, *settings: Any) -> tuple[Any, ...]:
    lr, wd, scale, bound, epsilon = settings
    h = clipped(g * scale, bound)
    v = v + h * h
    return w - lr * (h / np.sqrt(v + epsilon) + wd * w), v


def adadelta(w: Any, g: Any, v: Any, d: Any, *settings: Any) -> tuple[Any, ...]:
    _, wd, scale, bound, rate, epsilon = settings
    h = clipped(g * scale, bound)
    v = average(v, h * h, rate)
    step = h * np.sqrt((d + epsilon) / (v + epsilon))
    return w - step - wd * w, v, average(d, step * step, rate)


class Optimizer:
    """An update rule with its settings. `defaults` lists the options of each kind."""

    defaults: ClassVar[dict[str, Any]] = {}
    learning_rate: float
    wd: float
    rescale_grad: float
    clip_gradient: float | None

    def __init__(self, lr_scheduler: Callable[[int], float] | None = None, **options: Any) -> None:
        known = {"learning_rate": 0.01, "wd": 0.0, "rescale_grad": 1.0, "clip_gradient": None}
        known |= self.defaults
        for name, value in options.items():
            if name not in known:
                kind = type(self).__name__
                raise TypeError(f"{kind} has no option {name!r}. {hints.advice(name, known)}")
            limit = 1 if name in ("beta1", "beta2", "gamma1", "rho") else math.inf
            optional = value is None and name == "clip_gradient"
            if not optional and not (isinstance(value, Real) and 0 <= float(value) < limit):
                raise ValueError(f"{name} must be at least 0 and below {limit}, got {value!r}")
        if lr_scheduler is not None and not callable(lr_scheduler):
            raise TypeError(
                f"lr_scheduler must be a schedule, got {lr_scheduler!r}. Give a rate by name, "
                "as in learning_rate=0.1"
            )
        vars(self).update(known | options)
        self.option_names, self.lr_scheduler, self.num_update = list(known), lr_scheduler, 0
        if "learning_rate" in options and hasattr(lr_scheduler, "base_lr"):
            lr_scheduler.base_lr = self.learning_rate  # type: ignore[union-attr]

    def __getattr__(self, name: str) -> Any:  # tells type checkers that options are attributes
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def rule(self, updates: int) -> tuple[Update, int, tuple[float, ...]]:
        """The formula, its number of state arrays, and its own settings at this update."""
        raise NotImplementedError(f"{type(self).__name__} must define rule(updates)")

    @property
    def current_rate(self) -> float:
        return self.lr_scheduler(self.num_update) if self.lr_scheduler else self.learning_rate

    def settings(
        self, batch_size: float, lr_mult: float, wd_mult: float, updates: int
    ) -> list[float]:
        shared = [self.current_rate * lr_mult, self.wd * wd_mult, self.rescale_grad / batch_size]
        return [*shared, self.clip_gradient or math.inf, *self.rule(updates)[2]]


def apply_update(formula: Update, groups: Sequence[Sequence[np.ndarray]]) -> None:
    """Update in place. Each group is a weight, its gradient, its state arrays and its settings."""
    if not kernels.update(formula, groups):
        with np.errstate(all="ignore"):
            for weight, grad, *state, settings in groups:
                results = formula(weight, grad, *state, *settings.tolist())
                for target, result in zip([weight, *state], results):
                    target[...] = result


class SGD(Optimizer):
    defaults: ClassVar = {"momentum": 0.0}

    def rule(self, updates: int) -> tuple[Update, int, tuple[float, ...]]:
        return (sgd_momentum, 1, (self.momentum,)) if self.momentum else (sgd, 0, ())


class NAG(SGD):
    """SGD with Nesterov momentum."""

    def rule(self, updates: int) -> tuple[Update, int, tuple[float, ...]]:
        return nag, 1, (self.momentum,)


class Adam(Optimizer):
    defaults: ClassVar = {"learning_rate": 0.001, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}

    def rule(self, updates: int) -> tuple[Update, int, tuple[float, ...]]:
        correction = math.sqrt(1 - self.beta2**updates) / (1 - self.beta1**updates)
        return adam, 2, (1 - self.beta1, 1 - self.beta2, self.epsilon, correction)


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, by lr * wd."""

    def rule(self, updates: int) -> tuple[Update, int, tuple[float, ...]]:
        return adamw, *super().rule(updates)[1:]


class RMSProp(Optimizer):
    defaults: ClassVar = {
        "learning_rate": 0.001,
        "gamma1": 0.9,
        "gamma2": 0.9,
        "epsilon": 1e-8,
        "centered": False,
    }

    def rule(self, updates: int) -> tuple[Update, int, tuple[float, ...]]:
        if self.centered:
            return centred_rmsprop, 3, (1 - self.gamma1, self.epsilon, self.gamma2)
        return rmsprop, 1, (1 - self.gamma1, self.epsilon)


class AdaGrad(Optimizer):
    defaults: ClassVar = {"eps": 1e-7}

    def rule(self, updates: int) -> tuple[Update, int, tuple[float, ...]]:
        return adagrad, 1, (self.eps,)


class AdaDelta(Optimizer):
    """It finds its own step size, and ignores the learning rate."""

    defaults: ClassVar = {"rho": 0.9, "epsilon": 1e-5}

    def rule(self, updates: int) -> tuple[Update, int, tuple[float, ...]]:
        return adadelta, 2, (1 - self.rho, self.epsilon)


BY_NAME = {
    kind.__name__.lower(): kind for kind in (SGD, NAG, Adam, AdamW, RMSProp, AdaGrad, AdaDelta)
}


def create(name: str, **options: Any) -> Optimizer:
    if not isinstance(name, str) or name.lower() not in BY_NAME:
        raise ValueError(f"the optimizer must be one of {', '.join(BY_NAME)}, got {name!r}")
    return BY_NAME[name.lower()](**options)
