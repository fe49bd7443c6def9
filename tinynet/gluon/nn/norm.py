"""Layers that normalise."""

from types import ModuleType
from typing import Any

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.tape import state
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.nn.layer import Init, as_input
from tinynet.gluon.parameter import Parameter
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import axis_of


class Normalization(HybridBlock):
    """A layer whose parameters hold one value for each position along `axis`."""

    axis: int
    gamma: Parameter
    _takes_options = False

    def _vector(self, name: str, init: Init, size: int, trained: bool) -> Parameter:
        return self.params.get(
            name, shape=size, init=init, allow_deferred_init=True, differentiable=trained
        )

    def infer_shape(self, x: Tensor) -> None:
        x = as_input(x, self.gamma)
        channels = x.shape[self._axis_in(x)]
        for param in self._own_params.values():
            param.sized((channels,))

    def _axis_in(self, x: Tensor) -> int:
        ndim = x.ndim
        if self.axis >= ndim:
            raise ShapeError(
                f"shape {x.shape} has no axis {self.axis}. The first argument is the axis; "
                "the number of channels is read from the input, or given as in_channels"
            )
        return self.axis if self.axis >= 0 else axis_of(self.axis, ndim)


class BatchNorm(Normalization):
    """Gives each channel mean `beta` and deviation `gamma`.

    In training mode it uses the batch's own mean and biased variance, and moves the running ones:
    running = momentum * running + (1 - momentum) * batch. Otherwise it uses the running ones.
    """

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        running_mean_initializer: Init = "zeros",
        running_variance_initializer: Init = "ones",
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        if not 0 <= momentum <= 1 or not epsilon >= 0:
            raise ValueError(
                f"momentum must be 0 to 1 and epsilon at least 0, got {momentum} and {epsilon}"
            )
        self.axis, self.momentum, self.epsilon = axis, momentum, epsilon
        self.scale, self.use_global_stats = scale, use_global_stats
        self.gamma = self._vector("gamma", gamma_initializer, in_channels, scale)
        self.beta = self._vector("beta", beta_initializer, in_channels, center)
        self.running_mean = self._vector(
            "running_mean", running_mean_initializer, in_channels, False
        )
        self.running_var = self._vector(
            "running_var", running_variance_initializer, in_channels, False
        )

    def hybrid_forward(
        self,
        F: ModuleType,
        x: Tensor,
        gamma: Tensor,
        beta: Tensor,
        running_mean: Tensor,
        running_var: Tensor,
        **_: Tensor,
    ) -> Tensor:
        x = as_input(x, gamma)
        inputs = x, gamma if self.scale else gamma.ones_like(), beta, running_mean, running_var
        axis = self._axis_in(x)
        if not state.training or self.use_global_stats or 0 in x.shape:
            return ops.batch_norm(*inputs, axis=axis, epsilon=self.epsilon)
        return ops.batch_norm_training(
            *inputs, axis=axis, epsilon=self.epsilon, momentum=self.momentum
        )

    def _settings(self) -> str:
        return f"axis={self.axis}, momentum={self.momentum}, epsilon={self.epsilon}"


class LayerNorm(Normalization):
    """Normalises each example along `axis`, then scales by `gamma` and shifts by `beta`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        self.axis, self.epsilon = axis, epsilon
        self.gamma = self._vector("gamma", gamma_initializer, in_channels, scale)
        self.beta = self._vector("beta", beta_initializer, in_channels, center)

    def hybrid_forward(
        self, F: ModuleType, x: Tensor, gamma: Tensor, beta: Tensor, **_: Tensor
    ) -> Tensor:
        x = as_input(x, gamma)
        return ops.layer_norm(x, gamma, beta, axis=self._axis_in(x), epsilon=self.epsilon)
