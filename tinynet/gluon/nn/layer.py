"""What the built-in layers share."""

from typing import Any

import numpy as np

from tinynet import nd
from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.parameter import Parameter
from tinynet.tensor import Tensor, as_tensor


def as_input(x: Any, param: Parameter) -> Tensor:
    """The input in the parameter's dtype, so that float64 data never widens a float32 net."""
    if isinstance(x, list | tuple) and any(isinstance(part, Tensor) for part in x):
        raise TypeError(
            f"the layer of {param.name} expected one tensor, got a {type(x).__name__} of {len(x)}. "
            "A DataLoader gives pairs: for x, y in loader: net(x)"
        )
    x = as_tensor(x, param.dtype)
    if x.dtype is np.uint8:
        raise ShapeError(
            f"expected floats, got uint8 pixels of shape {x.shape}. Use transforms.ToTensor(), "
            "which also moves the channels first, or x.astype('float32') / 255"
        )
    return x.astype(param.dtype, copy=False)


class Weighted(HybridBlock):
    """A layer with a weight, perhaps a bias, and perhaps an activation."""

    def _declare(
        self,
        shape: Shape,
        outputs: int,
        use_bias: bool,
        activation: str | None,
        initializers: tuple[Any, Any],
        dtype: Any = np.float32,
    ) -> None:
        self.activation = activation
        if activation is not None:
            nd.activation(activation)
        self.weight = self.params.get(
            "weight", shape=shape, dtype=dtype, init=initializers[0], allow_deferred_init=True
        )
        self.bias: Any = None
        if use_bias:
            self.bias = self.params.get("bias", shape=outputs, dtype=dtype, init=initializers[1])

    def _activate(self, y: Tensor) -> Tensor:
        return nd.Activation(y, self.activation) if self.activation else y


def require_layout(layout: str | None, axes: int) -> None:
    expected = "NC" + "DHW"[-axes:]
    if layout not in (None, expected):
        raise ValueError(f"the only layout is {expected!r}, got {layout!r}. Transpose the data")
