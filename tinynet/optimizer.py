"""Update rules. Each is one formula, which runs on NumPy arrays and inside the kernels alike.

A rule takes the weight, the gradient, its state arrays and its settings, and returns the new weight
and state. The settings always begin: learning rate, weight decay, gradient scale, clipping bound.
"""

import copy
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from tinynet import kernels
from tinynet.core import hints

__all__ = ["NAG", "SGD", "AdaDelta", "AdaGrad", "Adam", "AdamW", "Optimizer", "RMSProp", "create"]

type Numbers = Any  # a number, a NumPy array or a kernel's vector: whatever has arithmetic
type Updated = tuple[Numbers, ...]
type Update = Callable[..., Updated]
type Rule = tuple[Update, int, tuple[float, ...]]


def clipped(g: Numbers, bound: Numbers) -> Numbers:
    return np.minimum(np.maximum(g, -bound), bound)


def average(old: Numbers, new: Numbers, rate: Numbers) -> Numbers:
    return old + rate * (new - old)


def sgd(
    w: Numbers, g: Numbers, lr: Numbers, wd: Numbers, scale: Numbers, bound: Numbers
) -> Updated:
    return (w - lr * (clipped(g * scale, bound) + wd * w),)


def sgd_momentum(w: Numbers, g: Numbers, m: Numbers, *settings: Numbers) -> Updated:
    lr, wd, scale, bound, momentum = settings
    m = momentum * m - lr * (clipped(g * scale, bound) + wd * w)
    return w + m, m


def nag(w: Numbers, g: Numbers, m: Numbers, *settings: Numbers) -> Updated:
    lr, wd, scale, bound, momentum = settings
    step = lr * (clipped(g * scale, bound) + wd * w)
    m = momentum * m - step
    return w + momentum * m - step, m


def adam(w: Numbers, g: Numbers, m: Numbers, v: Numbers, *settings: Numbers) -> Updated:
    lr, wd, scale, bound, rate1, rate2, epsilon, correction = settings
    h = clipped(g * scale + wd * w, bound)
    m, v = average(m, h, rate1), average(v, h * h, rate2)
    return w - lr * correction * m / (np.sqrt(v) + epsilon), m, v


def adamw(
    w: Numbers, g: Numbers, m: Numbers, v: Numbers, lr: Numbers, wd: Numbers, *rest: Numbers
) -> Updated:
    return adam(w - lr * wd * w, g, m, v, lr, 0, *rest)


def rmsprop(w: Numbers, g: Numbers, v: Numbers, *settings: Numbers) -> Updated:
    lr, wd, scale, bound, rate, epsilon = settings
    h = clipped(g * scale + wd * w, bound)
    v = average(v, h * h, rate)
    return w - lr * h / np.sqrt(v + epsilon), v


def centred_rmsprop(
    w: Numbers, g: Numbers, v: Numbers, m: Numbers, d: Numbers, *settings: Numbers
) -> Updated:
    lr, wd, scale, bound, rate, epsilon, momentum = settings
    h = clipped(g * scale + wd * w, bound)
    v, m = average(v, h * h, rate), average(m, h, rate)
    d = momentum * d - lr * h / np.sqrt(np.maximum(v - m * m, 0) + epsilon)
    return w + d, v, m, d


def adagrad(w: Numbers, g: Numbers, v: Numbers, *settings: Numbers) -> Updated:
    lr, wd, scale, bound, epsilon = settings
    h = clipped(g * scale, bound)
    v = v + h * h
    return w - lr * (h / np.sqrt(v + epsilon) + wd * w), v


def adadelta(w: Numbers, g: Numbers, v: Numbers, d: Numbers, *settings: Numbers) -> Updated:
    lr, wd, scale, bound, rate, epsilon = settings
    h = clipped(g * scale, bound)
    v = average(v, h * h, rate)
    step = h * np.sqrt((d + epsilon) / (v + epsilon))
    return w - lr * step - lr * wd * w, v, average(d, step * step, rate)


class Optimizer:
    """An update rule with its settings. A subclass lists its own in `defaults`, and has a `rule`.

    All take these options, which are attributes from then on:

    - `learning_rate`, and `lr_scheduler`: a function from the count of updates to the rate. If
      both are given, the optimizer follows a copy of the schedule, with that rate as `base_lr`.
    - `wd`: weight decay. `rescale_grad`: a factor on the gradients.
    - `clip_gradient`: a bound on each cell of a gradient.

    A float16 weight is always updated through a float32 copy, as Gluon's `multi_precision` asks.
    `num_update` counts the steps. Trainers that share an Optimizer have a count each.
    """

    __slots__ = ("__dict__", "__weakref__", "num_update")  # twins share the dict, but not the count
    defaults: ClassVar[dict[str, Any]] = {}
    learning_rate: float
    wd: float
    rescale_grad: float
    clip_gradient: float | None
    _taken = False  # by a Trainer

    def __init__(
        self,
        lr_scheduler: Callable[[int], float] | None = None,
        *,
        multi_precision: bool = True,
        **options: Any,
    ) -> None:
        known = {"learning_rate": 0.01, "wd": 0.0, "rescale_grad": 1.0, "clip_gradient": None}
        known |= self.defaults
        for name, value in options.items():
            if name not in known:
                short = name == "epsilon" and "eps" in known
                advice = "Use 'eps'" if short else hints.advice(name, known)
                raise TypeError(f"{type(self).__name__} has no option {name!r}. {advice}")
            _check(name, value)
        if isinstance(lr_scheduler, str):
            raise TypeError(
                "lr_scheduler takes a schedule, such as lr_scheduler.CosineScheduler(steps). Only "
                "fit knows the number of steps, and takes a name: fit(..., schedule='cosine')"
            )
        if lr_scheduler is not None and not callable(lr_scheduler):
            raise TypeError(
                f"lr_scheduler must be a schedule, got {lr_scheduler!r}. Give a rate by name, "
                "as in learning_rate=0.1"
            )
        vars(self).update(known | options)
        self.option_names, self.lr_scheduler, self.num_update = list(known), lr_scheduler, 0
        self._rate_given = "learning_rate" in options
        if self._rate_given:
            self._rebase(self.learning_rate)

    def __getattr__(self, name: str) -> Any:  # tells type checkers that options are attributes
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def rule(self, updates: int) -> Rule:
        """The formula, its number of state arrays, and its own settings at a weight's nth update.

        The formula takes the weight, its gradient, the state arrays, then the rate, the decay,
        the gradient's factor and bound, and then those settings. It returns the weight and state.
        """
        raise NotImplementedError(f"{type(self).__name__} must define rule(updates)")

    @property
    def current_rate(self) -> float:
        """The learning rate of the latest step, or before any, that of the first."""
        if self.lr_scheduler is None:
            return self.learning_rate
        return self.lr_scheduler(max(self.num_update, 1))

    def set_learning_rate(self, lr: float) -> None:
        """Change the rate. With a schedule this raises UserWarning, as in Gluon."""
        if self.lr_scheduler is not None:
            raise UserWarning(
                "the lr_scheduler sets the learning rate, so it cannot be set by hand"
            )
        _check("learning_rate", float(lr))
        self._replace(learning_rate=float(lr))

    def _step_size(self) -> float:
        return self.current_rate

    def _for_trainer(self) -> Self:
        """Itself, for the first Trainer. A later one gets a twin with a count of its own."""
        if not self._taken:
            self._taken = True
            return self
        twin = object.__new__(type(self))
        twin.__dict__, twin.num_update = self.__dict__, 0
        return twin

    def _replace(self, **options: Any) -> None:
        """Change options, and leave those of any twin as they are."""
        self.__dict__ = self.__dict__ | options

    def _rebase(self, rate: float) -> None:
        """Start the schedule from this rate. Others may hold it, so it is never changed."""
        if getattr(self.lr_scheduler, "base_lr", rate) != rate:
            schedule: Any = copy.copy(self.lr_scheduler)
            schedule.base_lr = rate
            self._replace(lr_scheduler=schedule)


def _check(name: str, value: object) -> None:
    limit = 1 if name in ("beta1", "beta2", "gamma1", "rho") else math.inf
    optional = value is None and name == "clip_gradient"
    if not optional and not (isinstance(value, Real) and 0 <= float(value) < limit):
        raise ValueError(f"{name} must be at least 0 and below {limit}, got {value!r}")


def apply_update(formula: Update, groups: Sequence[Sequence[np.ndarray]]) -> None:
    """Update in place. Each group is a weight, its gradient, its state arrays and its settings."""
    if not kernels.update(formula, groups):
        with np.errstate(all="ignore"):
            for weight, grad, *state, settings in groups:
                results = formula(weight, grad, *state, *settings.tolist())
                for target, result in zip([weight, *state], results):
                    target[...] = result


class SGD(Optimizer):
    """Gradient descent. Defaults: `learning_rate=0.01, momentum=0`."""

    defaults: ClassVar = {"momentum": 0.0}

    def rule(self, updates: int) -> Rule:
        return (sgd_momentum, 1, (self.momentum,)) if self.momentum else (sgd, 0, ())


class NAG(SGD):
    """SGD with Nesterov momentum."""

    def rule(self, updates: int) -> Rule:
        return nag, 1, (self.momentum,)


class Adam(Optimizer):
    """Defaults: `learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8`."""

    defaults: ClassVar = {"learning_rate": 0.001, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}

    def rule(self, updates: int) -> Rule:
        correction = math.sqrt(1 - self.beta2**updates) / (1 - self.beta1**updates)
        return adam, 2, (1 - self.beta1, 1 - self.beta2, self.epsilon, correction)


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, by lr * wd."""

    def rule(self, updates: int) -> Rule:
        return adamw, *super().rule(updates)[1:]


class RMSProp(Optimizer):
    """Defaults: `learning_rate=0.001, gamma1=0.9, epsilon=1e-8, centered=False`.

    The centred kind also has a momentum, `gamma2=0.9`.
    """

    defaults: ClassVar = {
        "learning_rate": 0.001,
        "gamma1": 0.9,
        "gamma2": 0.9,
        "epsilon": 1e-8,
        "centered": False,
    }

    def rule(self, updates: int) -> Rule:
        if self.centered:
            return centred_rmsprop, 3, (1 - self.gamma1, self.epsilon, self.gamma2)
        return rmsprop, 1, (1 - self.gamma1, self.epsilon)


class AdaGrad(Optimizer):
    """Defaults: `learning_rate=0.01, eps=1e-7`."""

    defaults: ClassVar = {"eps": 1e-7}

    def rule(self, updates: int) -> Rule:
        return adagrad, 1, (self.eps,)


class AdaDelta(Optimizer):
    """It finds its own step size, which `lr_mult` scales, and ignores the learning rate.

    Defaults: `rho=0.9, epsilon=1e-5`.
    """

    defaults: ClassVar = {"rho": 0.9, "epsilon": 1e-5}

    def rule(self, updates: int) -> Rule:
        return adadelta, 2, (1 - self.rho, self.epsilon)

    def _step_size(self) -> float:
        return 1.0


BY_NAME = {
    kind.__name__.lower(): kind for kind in (SGD, NAG, Adam, AdamW, RMSProp, AdaGrad, AdaDelta)
}


def create(name: str, **options: Any) -> Optimizer:
    """An optimizer by the name of its class, in any case."""
    if not isinstance(name, str) or name.lower() not in BY_NAME:
        raise ValueError(f"the optimizer must be one of {', '.join(BY_NAME)}, got {name!r}")
    return BY_NAME[name.lower()](**options)
