"""Layers that normalise."""

from typing import Any

from tinynet import plans
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.tape import Mode, state
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.nn.layer import as_input
from tinynet.gluon.parameter import Parameter
from tinynet.gluon.planning import static
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import axes_of, axis_of


class Normalization(HybridBlock):
    """A layer whose parameters hold one value for each position along `axis`."""

    axis: int

    def _vector(self, name: str, init: Any, size: int, trained: bool) -> Parameter:
        return self.params.get(
            name, shape=size, init=init, allow_deferred_init=True, differentiable=trained
        )

    def _along_axis(self, param: Parameter, x: Tensor) -> Tensor:
        """The parameter, shaped to broadcast against `x`."""
        if self.axis >= x.ndim:
            raise ShapeError(
                f"shape {x.shape} has no axis {self.axis}. The first argument is the axis; "
                "the number of channels is read from the input, or given as in_channels"
            )
        axis = axis_of(self.axis, x.ndim)
        values = param.sized(x.shape[axis : axis + 1])
        if len(values) != x.shape[axis]:
            raise ShapeError(f"expected {len(values)} channels on axis {axis}, got shape {x.shape}")
        return values.reshape([n if a == axis else 1 for a, n in enumerate(x.shape)])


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
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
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

    @static
    def forward(self, x: Tensor) -> Tensor:
        x = as_input(x, self.gamma)
        vectors = self.gamma, self.beta, self.running_mean, self.running_var
        gamma, beta, mean, variance = (self._along_axis(param, x) for param in vectors)
        gamma = gamma if self.scale else gamma.ones_like()
        if not state.training or self.use_global_stats or not x.size:
            return (x - mean) * (gamma / (variance + self.epsilon).sqrt()) + beta
        mean, variance = ops.moments(x, axes=axes_of(self.axis, x.ndim, exclude=True))
        with Mode(recording=False):
            for param, batch in (self.running_mean, mean), (self.running_var, variance):
                moved = self.momentum * param.data() + (1 - self.momentum) * batch.reshape(-1)
                plans.assign(param.data(), moved)
        return ops.normalize(x, mean, 1 / (variance + self.epsilon).sqrt(), gamma, beta)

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
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        self.axis, self.epsilon = axis, epsilon
        self.gamma = self._vector("gamma", gamma_initializer, in_channels, scale)
        self.beta = self._vector("beta", beta_initializer, in_channels, center)

    @static
    def forward(self, x: Tensor) -> Tensor:
        x = as_input(x, self.gamma)
        gamma, beta = self._along_axis(self.gamma, x), self._along_axis(self.beta, x)
        mean, variance = ops.moments(x, axes=axes_of(self.axis, x.ndim))
        return ops.normalize(x, mean, 1 / (variance + self.epsilon).sqrt(), 1, 0) * gamma + beta
