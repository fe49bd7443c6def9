"""Activation functions as layers."""

from typing import Any

from tinynet import nd
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.nn.layer import as_input
from tinynet.gluon.planning import static
from tinynet.init import Constant
from tinynet.tensor import Tensor, as_tensor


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


class Named(HybridBlock):
    """An activation with a class of its own, and no settings."""

    _kind: str

    @static
    def forward(self, x: Tensor) -> Tensor:
        return nd.Activation(x, self._kind)


class ReLU(Named):
    """max(x, 0)."""

    _kind = "relu"


class ReLU6(Named):
    """min(max(x, 0), 6)."""

    _kind = "relu6"


class SiLU(Named):
    """x * sigmoid(x)."""

    _kind = "silu"


class GELU(Named):
    """x times the normal distribution function of x, in its exact form."""

    _kind = "gelu"


class HardSigmoid(Named):
    """relu6(x + 3) / 6, as in PyTorch. MXNet's `hard_sigmoid` has the slope 1/5."""

    _kind = "hard_sigmoid"


class HardSwish(Named):
    """x * relu6(x + 3) / 6."""

    _kind = "hard_swish"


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


class ELU(HybridBlock):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, **block: Any) -> None:
        super().__init__(**block)
        self.alpha = alpha

    @static
    def forward(self, x: Tensor) -> Tensor:
        return ops.elu(as_tensor(x), self.alpha)


class SELU(HybridBlock):
    """The ELU scaled so that it keeps a mean of 0 and a variance of 1."""

    @static
    def forward(self, x: Tensor) -> Tensor:
        return 1.0507009873554805 * ops.elu(as_tensor(x), 1.6732632423543772)


class Swish(HybridBlock):
    """x * sigmoid(beta * x)."""

    def __init__(self, beta: float = 1.0, **block: Any) -> None:
        super().__init__(**block)
        self.beta = beta

    @static
    def forward(self, x: Tensor) -> Tensor:
        x = as_tensor(x)
        return ops.silu(x) if self.beta == 1 else x * ops.sigmoid(self.beta * x)
