"""Layers with no window and no statistics."""

import math
from collections.abc import Callable
from numbers import Integral
from types import ModuleType
from typing import Any

from numpy.typing import DTypeLike

from tinynet import nd
from tinynet.core.window import whole_numbers
from tinynet.gluon.block import Block
from tinynet.gluon.nn.layer import Init, Layer, Weighted, as_input
from tinynet.gluon.nn.sequential import Sequential
from tinynet.nd import neural
from tinynet.tensor import Tensor, as_tensor


class Dense(Weighted):
    """`activation(x @ weight.T + bias)`, with weight (units, in_units).

    All axes but the first are flattened, unless `flatten=False`, which maps the last axis alone.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: DTypeLike = "float32",
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_units: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        if isinstance(activation, int):
            raise TypeError(f"Dense infers its input size. Write Dense({activation}) alone")
        shape = whole_numbers("units", units) + whole_numbers("in_units", in_units, least=0)
        self.flatten = flatten
        self._declare(
            shape, units, use_bias, activation, (weight_initializer, bias_initializer), dtype
        )

    def infer_shape(self, x: Tensor) -> None:
        shape = as_input(x, self.weight).shape
        self.weight.sized((0, math.prod(shape[1 if self.flatten else -1 :])))

    def hybrid_forward(
        self, F: ModuleType, x: Tensor, weight: Tensor, bias: Tensor | None = None, **_: Tensor
    ) -> Tensor:
        return self._activate(neural.dense(as_input(x, weight), weight, bias, self.flatten))

    def _settings(self) -> str:
        units, in_units = self.weight.shape
        return f"{in_units or None} -> {units}, {self.activation or 'linear'}"


class Embedding(Layer):
    """Looks up a row of `output_dim` values for each index below `input_dim`."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: DTypeLike = "float32",
        weight_initializer: Init = None,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        shape = whole_numbers("input_dim and output_dim", (input_dim, output_dim), 2)
        self.weight = self.params.get("weight", shape=shape, dtype=dtype, init=weight_initializer)

    def hybrid_forward(self, F: ModuleType, x: Tensor, weight: Tensor, **_: Tensor) -> Tensor:
        return nd.take(weight, x)

    def _settings(self) -> str:
        return "{} -> {}".format(*self.weight.shape)


class Dropout(Layer):
    """In training mode, zeroes a share `rate` of the values and scales up the rest."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **block: Any) -> None:
        super().__init__(**block)
        neural.require_rate(rate)
        self.rate, self.axes = rate, axes

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return nd.Dropout(x, self.rate, self.axes)

    def _settings(self) -> str:
        return f"p = {self.rate}"


class StochasticDepth(Dropout):
    """In training mode, zeroes a share `rate` of the examples and scales up the rest.

    Put it at the end of a residual branch: `x + drop(branch(x))`.
    """

    def __init__(self, rate: float, **block: Any) -> None:
        super().__init__(rate, **block)

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        x = as_tensor(x)
        return nd.Dropout(x, self.rate, tuple(range(1, x.ndim)))


class Flatten(Layer):
    """One row per example."""

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return nd.flatten(x)


class Identity(Layer):
    """Returns its input: a stand-in for a layer, or the plain branch of a Concatenate."""

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return x


class Concatenate(Sequential):
    """Gives its input to each of its blocks, and joins their outputs along `axis`.

    Channels are axis 1. More branches can be added with `add`, as in a Sequential.

    >>> Concatenate(1, Identity(), Identity())(nd.ones((4, 3))).shape
    (4, 6)
    """

    def __init__(self, axis: int, *branches: Block, **block: Any) -> None:
        if not isinstance(axis, Integral):
            raise TypeError("the axis comes first. To join channels, write Concatenate(1, a, b)")
        super().__init__(**block)
        self.axis: int = int(axis)
        self.add(*branches)

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        if not len(self):
            raise ValueError(f"{self.name} has no branches to join. Give it some with add()")
        return nd.concat(*[branch(x) for branch in self], dim=self.axis)


class Lambda(Block):
    """A function of tensors, or the name of one in `nd`, as a layer."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        if not callable(getattr(nd, function) if isinstance(function, str) else function):
            raise TypeError(f"expected a function, or the name of one in nd, got {function!r}")
        self.function = function  # a name stays a name, which pickles

    def forward(self, *args: Any, **options: Any) -> Any:
        function = getattr(nd, self.function) if isinstance(self.function, str) else self.function
        return function(*args, **options)


class HybridLambda(Lambda):
    """A Lambda whose function takes `F` first."""

    def forward(self, *args: Any, **options: Any) -> Any:
        if isinstance(self.function, str):
            return super().forward(*args, **options)
        return self.function(nd, *args, **options)
