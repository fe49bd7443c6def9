"""Layers that normalise each example's channels alone, and so predict as they train."""

import math
from types import ModuleType
from typing import Any

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.window import whole_numbers
from tinynet.gluon.nn.layer import Init, Layer, as_input
from tinynet.tensor import Tensor


class GroupedNorm(Layer):
    """Normalises groups of the channels along `axis`. Subclasses say how many groups."""

    axis = 1

    def _declare(
        self, epsilon: float, channels: int, gamma: tuple[Init, bool], beta: tuple[Init, bool]
    ) -> None:
        """Each parameter comes with its initializer, and whether it is trained."""
        if not 0 <= epsilon < 1:
            raise ValueError(
                f"epsilon, the second argument, must be at least 0 and below 1, got {epsilon}. "
                "The number of channels is read from the input, or given as in_channels"
            )
        self.epsilon = epsilon
        self.gamma, self.beta = (
            self.params.get(
                name, shape=channels, init=init, allow_deferred_init=True, differentiable=trained
            )
            for name, (init, trained) in (("gamma", gamma), ("beta", beta))
        )

    def _groups(self, x: Tensor) -> int:
        raise NotImplementedError

    def infer_shape(self, x: Tensor) -> None:
        x = as_input(x, self.gamma)
        self._groups(x)  # before the parameters take their shape from an input that is wrong
        for param in self.gamma, self.beta:
            param.sized((x.shape[self.axis],))

    def hybrid_forward(
        self, F: ModuleType, x: Tensor, gamma: Tensor, beta: Tensor, **_: Tensor
    ) -> Tensor:
        x = as_input(x, gamma)
        groups, axis = self._groups(x), self.axis % x.ndim
        return ops.group_norm(x, gamma, beta, axis=axis, groups=groups, epsilon=self.epsilon)


class GroupNorm(GroupedNorm):
    """Normalises each example in `num_groups` groups of adjacent channels.

    The input is (batch, channels, ...). The variance is the biased one. As in PyTorch, and unlike
    in MXNet 1, `gamma` and `beta` hold a value per channel. `scale` and `center` say whether
    they are trained.

    >>> from tinynet import nd
    >>> layer = GroupNorm(2)
    >>> layer.initialize()
    >>> layer(nd.array([[0, 2, 10, 30]])).round().tolist()
    [[-1.0, 1.0, -1.0, 1.0]]
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        (self.num_groups,) = whole_numbers("num_groups", num_groups)
        if in_channels % num_groups:
            raise ValueError(f"{num_groups} groups must divide the {in_channels} channels")
        self._declare(epsilon, in_channels, (gamma_initializer, scale), (beta_initializer, center))

    def _groups(self, x: Tensor) -> int:
        if x.ndim < 2 or x.shape[1] % self.num_groups:
            raise ShapeError(
                f"{self.num_groups} groups must divide the channels, axis 1 of shape {x.shape}. "
                "The first argument is the number of groups"
            )
        if math.prod(x.shape[1:]) == self.num_groups:
            raise ShapeError(
                f"{self.num_groups} groups of shape {x.shape} hold one value each, so the output "
                "would not depend on the input. Use fewer groups"
            )
        return self.num_groups

    def _settings(self) -> str:
        return f"{self.num_groups} groups, epsilon={self.epsilon}"


class InstanceNorm(GroupedNorm):
    """Normalises each channel of each example over its cells. Channels lie along `axis`.

    As in MXNet, `beta` is trained, and `gamma` only if `scale=True`.
    """

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        self._declare(epsilon, in_channels, (gamma_initializer, scale), (beta_initializer, center))
        self.axis = axis

    def _groups(self, x: Tensor) -> int:
        is_axis = -x.ndim < self.axis < x.ndim and self.axis != 0
        unsized = not all(self.gamma.shape)
        if not is_axis or (unsized and x.shape[1] == self.axis != x.shape[self.axis]):
            raise ShapeError(
                f"shape {x.shape} does not seem to have its channels on axis {self.axis}. The "
                "first argument is the axis; the number of channels is read from the input, or "
                "given as in_channels"
            )
        if math.prod(x.shape[1:]) == x.shape[self.axis]:
            raise ShapeError(
                f"each channel of shape {x.shape} holds one value, so the output would not depend "
                "on the input. Normalise while the image is larger, or use LayerNorm"
            )
        return x.shape[self.axis]

    def _settings(self) -> str:
        return f"axis={self.axis}, epsilon={self.epsilon}"
