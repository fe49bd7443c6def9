"""Layers with no window and no statistics."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tinynet import nd
from tinynet.core.window import whole_numbers
from tinynet.gluon.block import Block, HybridBlock
from tinynet.gluon.nn.layer import Weighted, as_input
from tinynet.gluon.planning import static
from tinynet.tensor import Tensor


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
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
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

    @static
    def forward(self, x: Tensor) -> Tensor:
        x = as_input(x, self.weight)
        weight = self.weight.sized((0, math.prod(x.shape[1 if self.flatten else -1 :])))
        bias = self.bias and self.bias.data()
        return self._activate(nd.FullyConnected(x, weight, bias, flatten=self.flatten))

    def _settings(self) -> str:
        units, in_units = self.weight.shape
        return f"{in_units or None} -> {units}, {self.activation or 'linear'}"


class Embedding(HybridBlock):
    """Looks up a row of `output_dim` values for each index below `input_dim`."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        shape = whole_numbers("input_dim and output_dim", (input_dim, output_dim), 2)
        self.weight = self.params.get("weight", shape=shape, dtype=dtype, init=weight_initializer)

    @static
    def forward(self, x: Tensor) -> Tensor:
        return self.weight.data().take(x)

    def _settings(self) -> str:
        return "{} -> {}".format(*self.weight.shape)


class Dropout(HybridBlock):
    """In training mode, zeroes a share `rate` of the values and scales up the rest."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **block: Any) -> None:
        super().__init__(**block)
        nd.require_rate(rate)
        self.rate, self.axes = rate, axes

    @static
    def forward(self, x: Tensor) -> Tensor:
        return nd.Dropout(x, self.rate, self.axes)

    def _settings(self) -> str:
        return f"p = {self.rate}"


class Flatten(HybridBlock):
    """One row per example."""

    @static
    def forward(self, x: Tensor) -> Tensor:
        return nd.flatten(x)


class Identity(HybridBlock):
    @static
    def forward(self, x: Tensor) -> Tensor:
        return x


class Lambda(Block):
    """A function of tensors, or the name of one in `nd`, as a layer."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self.function = getattr(nd, function) if isinstance(function, str) else function

    def forward(self, *args: Any) -> Any:
        return self.function(*args)


class HybridLambda(Lambda):
    """A Lambda whose function takes `F` first."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(function if isinstance(function, str) else partial(function, nd), prefix)
