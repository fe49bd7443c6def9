"""Activation functions as layers."""

import math
from typing import Any

from tinynet import nd
from tinynet.core.errors import ShapeError
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.nn.layer import as_input
from tinynet.gluon.planning import static
from tinynet.init import Constant
from tinynet.tensor import Tensor


class Activation(HybridBlock):
    """One of "relu", "sigmoid", "tanh", "softrelu" and "softsign"."""

    def __init__(self, activation: str, **block: Any) -> None:
        nd.activation(activation)
        self.activation = activation
        super().__init__(**block)

    def _alias(self) -> str:
        return self.activation

    _settings = _alias

    @static
    def forward(self, x: Tensor) -> Tensor:
        return nd.Activation(x, self.activation)


class LeakyReLU(HybridBlock):
    """x where it is positive, and alpha * x elsewhere."""

    def __init__(self, alpha: float, **block: Any) -> None:
        super().__init__(**block)
        self.alpha = alpha

    @static
    def forward(self, x: Tensor) -> Tensor:
        return nd.LeakyReLU(x, self.alpha)


class PReLU(HybridBlock):
    """A LeakyReLU that learns its slope: one, or one for each of `in_channels`."""

    def __init__(self, alpha_initializer: Any = None, in_channels: int = 1, **block: Any) -> None:
        super().__init__(**block)
        init = alpha_initializer or Constant(0.25)
        self.alpha = self.params.get("alpha", shape=in_channels, init=init)

    @static
    def forward(self, x: Tensor) -> Tensor:
        x = as_input(x, self.alpha)
        slopes = self.alpha.data()
        if len(slopes) > 1 and x.shape[1:2] != slopes.shape:
            raise ShapeError(f"expected {len(slopes)} channels on axis 1, got shape {x.shape}")
        return nd.LeakyReLU(x, slopes.reshape((-1,) + (1,) * (x.ndim - 2)))


def _elu(x: Tensor, alpha: float) -> Tensor:
    return nd.where(x > 0, x, alpha * nd.minimum(x, 0).expm1())  # exp never sees a large x


class ELU(HybridBlock):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, **block: Any) -> None:
        super().__init__(**block)
        self.alpha = alpha

    @static
    def forward(self, x: Tensor) -> Tensor:
        return _elu(x, self.alpha)


class SELU(HybridBlock):
    """The ELU scaled so that it keeps a mean of 0 and a variance of 1."""

    @static
    def forward(self, x: Tensor) -> Tensor:
        return 1.0507009873554805 * _elu(x, 1.6732632423543772)


class GELU(HybridBlock):
    """x times the normal distribution function of x, in its exact form."""

    @static
    def forward(self, x: Tensor) -> Tensor:
        return x * (0.5 + 0.5 * (x * math.sqrt(0.5)).erf())


class Swish(HybridBlock):
    """x * sigmoid(beta * x)."""

    def __init__(self, beta: float = 1.0, **block: Any) -> None:
        super().__init__(**block)
        self.beta = beta

    @static
    def forward(self, x: Tensor) -> Tensor:
        return x * (self.beta * x).sigmoid()
