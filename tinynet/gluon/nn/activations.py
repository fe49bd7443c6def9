"""Activation functions as layers."""

from types import ModuleType
from typing import Any

from tinynet import nd
from tinynet.core import ops
from tinynet.gluon.nn.layer import Init, Layer, as_input
from tinynet.init import Constant
from tinynet.nd import neural
from tinynet.tensor import Tensor, as_tensor


class Named(Layer):
    """An activation that has no settings."""

    _kind: str

    def __init__(self, **block: Any) -> None:  # so that ReLU(True) is not taken for a prefix
        super().__init__(**block)

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return neural.ACTIVATIONS[self._kind](as_tensor(x))


class Activation(Layer):
    """An activation by name, as the `activation=` of Dense and the convolutions takes it.

    The names are "relu", "relu6", "sigmoid", "tanh", "softrelu", "softsign", "silu", "gelu",
    "hard_swish" and "hard_sigmoid".

    >>> Activation("relu6")(nd.array([-1, 2, 7])).tolist()
    [0.0, 2.0, 6.0]
    """

    def __init__(self, activation: str, **block: Any) -> None:
        neural.activation(activation)
        self.activation = activation
        super().__init__(**block)

    def _alias(self) -> str:
        return self.activation

    _settings = _alias

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return neural.activation(self.activation)(as_tensor(x))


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
    """relu6(x + 3) / 6, as in PyTorch. Its slope is 1/6, where MXNet's and ONNX's is 1/5."""

    _kind = "hard_sigmoid"


class HardSwish(Named):
    """x * relu6(x + 3) / 6."""

    _kind = "hard_swish"


class LeakyReLU(Layer):
    """x where it is positive, and alpha * x elsewhere."""

    def __init__(self, alpha: float, **block: Any) -> None:
        super().__init__(**block)
        self.alpha = alpha

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return ops.leaky_relu(as_tensor(x), self.alpha)


class PReLU(Layer):
    """A LeakyReLU that learns its slope: one, or one for each of `in_channels`."""

    def __init__(self, alpha_initializer: Init = None, in_channels: int = 1, **block: Any) -> None:
        super().__init__(**block)
        init = alpha_initializer or Constant(0.25)
        self.alpha = self.params.get("alpha", shape=in_channels, init=init)

    def hybrid_forward(self, F: ModuleType, x: Tensor, alpha: Tensor, **_: Tensor) -> Tensor:
        return nd.LeakyReLU(as_input(x, alpha), act_type="prelu", gamma=alpha)


class ELU(Layer):
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, **block: Any) -> None:
        super().__init__(**block)
        self.alpha = alpha

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return ops.elu(as_tensor(x), self.alpha)


class SELU(Layer):
    """The ELU scaled so that it keeps a mean of 0 and a variance of 1."""

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        return nd.LeakyReLU(x, act_type="selu")


class Swish(Layer):
    """x * sigmoid(beta * x)."""

    def __init__(self, beta: float = 1.0, **block: Any) -> None:
        super().__init__(**block)
        self.beta = beta

    def hybrid_forward(self, F: ModuleType, x: Tensor, **_: Tensor) -> Tensor:
        x = as_tensor(x)
        return ops.silu(x) if self.beta == 1 else x * ops.sigmoid(self.beta * x)
