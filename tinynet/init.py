"""Ways to give parameters their first values."""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tinynet.core.errors import ShapeError
from tinynet.nd import random
from tinynet.tensor import Tensor

__all__ = [
    "Bilinear", "Constant", "Initializer", "MSRAPrelu", "Mixed", "Normal", "One", "Orthogonal",
    "Uniform", "Xavier", "Zero", "create", "register",
]  # fmt: skip

type InitializerLike = Initializer | str

BY_NAME: dict[str, type[Initializer]] = {}


class Initializer:
    """Subclass this, and in `_init_weight(name, data)` fill `data`, which arrives zeroed.

    >>> class Ramp(Initializer):
    ...     def _init_weight(self, name, data):
    ...         data[:] = np.arange(data.size).reshape(data.shape)
    """

    def __init__(self, **settings: Any) -> None:
        self._kwargs = settings  # Gluon's subclasses hand their arguments up, and read them here

    def __call__(self, name: str, data: Tensor) -> None:
        self._init_weight(name, data)

    def _init_weight(self, name: str, data: Tensor) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight(name, data)")


def register[T: type[Initializer]](kind: T) -> T:
    """A class decorator, after which the class's name in lower case stands for an instance."""
    BY_NAME[kind.__name__.lower()] = kind
    return kind


def create(init: InitializerLike, **options: Any) -> Initializer:
    """An initializer, from itself, or from its name and options: `create("normal", sigma=1)`."""
    if isinstance(init, str) and init.lower() in BY_NAME:
        return BY_NAME[init.lower()](**options)
    if not isinstance(init, Initializer) or options:
        raise TypeError(
            f"expected an initializer such as init.Xavier(), or one of {', '.join(BY_NAME)}; "
            f"got {init!r}"
        )
    return init


def _require_axes(initializer: Initializer, name: str, data: Tensor, least: int) -> None:
    if data.ndim < least:
        raise ShapeError(
            f"{type(initializer).__name__} needs at least {least} axes, but {name} has shape "
            f"{data.shape}. Give that parameter an init of its own"
        )


class Constant(Initializer):
    """A number, or an array that broadcasts to the parameter's shape."""

    def __init__(self, value: ArrayLike) -> None:
        self.value = np.array(value)

    def _init_weight(self, name: str, data: Tensor) -> None:
        data[...] = self.value


@register
class Zero(Constant):
    """All zeros. Its name is also "zeros"."""

    def __init__(self) -> None:
        super().__init__(0)


@register
class One(Constant):
    """All ones. Its name is also "ones"."""

    def __init__(self) -> None:
        super().__init__(1)


BY_NAME |= {"zeros": Zero, "ones": One}


@register
class Uniform(Initializer):
    """Uniform from `-scale` to `scale`. This is the default."""

    def __init__(self, scale: float = 0.07) -> None:
        self.scale = scale

    def _init_weight(self, name: str, data: Tensor) -> None:
        # A float64 net starts as its float32 twin does. float16 must round inside the bounds.
        dtype = np.float16 if data.dtype == np.float16 else np.float32
        data[...] = random.uniform(-self.scale, self.scale, data.shape, dtype)


@register
class Normal(Initializer):
    """Gaussian, with mean 0 and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        self.sigma = sigma

    def _init_weight(self, name: str, data: Tensor) -> None:
        data[...] = random.normal(0, self.sigma, data.shape)


@register
class Xavier(Initializer):
    """Scaled to the layer: sqrt(magnitude / fan) is the uniform bound, or the Gaussian's deviation.

    For a weight of shape (outputs, inputs, *kernel), the fan "in" is inputs times the kernel's
    cells, the fan "out" is outputs times them, and "avg" is the mean of the two.
    """

    def __init__(
        self,
        rnd_type: Literal["uniform", "gaussian"] = "uniform",
        factor_type: Literal["avg", "in", "out"] = "avg",
        magnitude: float = 3,
    ) -> None:
        if rnd_type not in ("uniform", "gaussian") or factor_type not in ("avg", "in", "out"):
            raise ValueError(
                "rnd_type must be 'uniform' or 'gaussian', and factor_type 'avg', 'in' or 'out'; "
                f"got {rnd_type!r} and {factor_type!r}"
            )
        self.rnd_type, self.factor_type, self.magnitude = rnd_type, factor_type, magnitude

    def _init_weight(self, name: str, data: Tensor) -> None:
        _require_axes(self, name, data, 2)
        fan_out, fan_in = (n * math.prod(data.shape[2:]) for n in data.shape[:2])
        fan = {"avg": (fan_in + fan_out) / 2, "in": fan_in, "out": fan_out}[self.factor_type]
        kind = Uniform if self.rnd_type == "uniform" else Normal
        kind(math.sqrt(self.magnitude / fan))(name, data)


@register
class MSRAPrelu(Xavier):
    """He initialisation, for a leaky ReLU of this slope."""

    def __init__(
        self, factor_type: Literal["avg", "in", "out"] = "avg", slope: float = 0.25
    ) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))


@register
class Orthogonal(Initializer):
    """`scale` times a random matrix with orthonormal rows, or columns if those are fewer.

    A weight counts as a matrix with a row per output. `rand_type` is the noise that it starts from.
    """

    def __init__(
        self, scale: float = 1.414, rand_type: Literal["uniform", "normal"] = "uniform"
    ) -> None:
        if rand_type not in ("uniform", "normal"):
            raise ValueError(f"rand_type must be 'uniform' or 'normal', got {rand_type!r}")
        self.scale, self.rand_type = scale, rand_type

    def _init_weight(self, name: str, data: Tensor) -> None:
        _require_axes(self, name, data, 2)
        noise = Tensor(np.zeros((len(data), data.size // len(data))))
        (Uniform if self.rand_type == "uniform" else Normal)(1)(name, noise)
        left, _, right = np.linalg.svd(noise.asnumpy().astype(float), full_matrices=False)
        data[...] = self.scale * (left @ right).reshape(data.shape)


@register
class Bilinear(Initializer):
    """Makes a transposed convolution enlarge its input by linear interpolation.

    Every kernel gets the same centred tent, so give the layer a group for each channel. To
    enlarge by s, take a kernel of 2s - s % 2 cells, strides of s and a padding of s // 2.

    >>> weight = Tensor(np.zeros((1, 1, 4)))
    >>> Bilinear()("weight", weight)
    >>> weight.tolist()
    [[[0.25, 0.75, 0.75, 0.25]]]
    """

    def __init__(self) -> None:
        pass

    def _init_weight(self, name: str, data: Tensor) -> None:
        _require_axes(self, name, data, 3)
        sizes = data.shape[2:]
        cells = zip(np.indices(sizes, sparse=True), sizes)
        data[...] = math.prod(1 - abs(at - (n - 1) / 2) / math.ceil(n / 2) for at, n in cells)


class Mixed(Initializer):
    """Each parameter gets the initializer of the first pattern that matches its name's start."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[InitializerLike]) -> None:
        self.choices = list(zip(patterns, map(create, initializers), strict=True))

    def _init_weight(self, name: str, data: Tensor) -> None:
        for pattern, initializer in self.choices:
            if re.match(pattern, name):
                return initializer(name, data)
        raise ValueError(f"no pattern matches {name}. Add '.*' at the end, for all the rest")
