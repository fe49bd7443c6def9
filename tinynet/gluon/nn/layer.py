"""What the built-in layers share."""

import numpy as np
from numpy.typing import DTypeLike

from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.parameter import Parameter
from tinynet.init import Initializer
from tinynet.nd import neural
from tinynet.tensor import Tensor, as_tensor

type Init = Initializer | str | None


def as_input(x: Tensor, like: Parameter | Tensor) -> Tensor:
    """The input in a parameter's dtype, so that float64 data never widens a float32 net."""
    if isinstance(x, Tensor) and x._data.dtype.type is like.dtype:
        return x
    if isinstance(x, list | tuple) and any(isinstance(part, Tensor) for part in x):
        raise TypeError(
            f"the layer expected one tensor, got a {type(x).__name__} of {len(x)}. "
            "A DataLoader gives pairs: for x, y in loader: net(x)"
        )
    x = as_tensor(x, like.dtype)
    if x.dtype == np.uint8:
        raise ShapeError(
            f"expected floats, got uint8 pixels of shape {x.shape}. Use transforms.ToTensor(), "
            "which also moves the channels first, or x.astype('float32') / 255"
        )
    return x.astype(like.dtype, copy=False)


class Layer(HybridBlock):
    """A built-in layer. The `**_` of its `hybrid_forward` is for parameters that subclasses add."""

    _takes_options = False


class Weighted(Layer):
    """A layer with a weight, perhaps a bias, and perhaps an activation."""

    def _declare(
        self,
        shape: Shape,
        outputs: int,
        use_bias: bool,
        activation: str | None,
        initializers: tuple[Init, Init],
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.activation = activation
        if activation is not None:
            neural.activation(activation)
        self.weight = self.params.get(
            "weight", shape=shape, dtype=dtype, init=initializers[0], allow_deferred_init=True
        )
        self.bias: Parameter | None = None
        if use_bias:
            self.bias = self.params.get("bias", shape=outputs, dtype=dtype, init=initializers[1])

    def _activate(self, y: Tensor) -> Tensor:
        return neural.activation(self.activation)(y) if self.activation else y
