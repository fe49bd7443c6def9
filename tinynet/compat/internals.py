"""MXNet's inner helpers, which published models, losses and metrics use all the same."""

from collections.abc import Sequence

import numpy as np

from tinynet.context import Contexts
from tinynet.core.errors import ShapeError
from tinynet.gluon.nn import Activation, Conv2D, Dense
from tinynet.gluon.parameter import Parameter
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import reshape_labels

type Batches = Tensor | Sequence[Tensor]


def load_init(param: Parameter, data: Tensor, ctx: Contexts = None) -> None:
    """Give a parameter values from a file."""
    param.reset_ctx(ctx)
    param.set_data(data)


def activation_block(layer: Conv2D | Dense) -> Activation | None:
    """A layer's `act`: its activation, as a block."""
    return Activation(layer.activation, prefix="") if layer.activation else None


def apply_weighting(
    F: object, loss: Tensor, weight: float | None = None, sample_weight: Tensor | None = None
) -> Tensor:
    """A custom loss, times whichever of its weights are given."""
    loss = loss if sample_weight is None else loss * sample_weight
    return loss if weight is None else loss * weight


def reshape_like(F: object, x: Tensor, y: Tensor) -> Tensor:
    """A custom loss's labels, in the shape of its predictions."""
    return reshape_labels(x, y.shape)


def check_label_shapes(
    labels: Batches, preds: Batches, wrap: bool = False, shape: bool = False
) -> tuple[Batches, Batches]:
    """A custom metric's arguments, if their lengths or `shape`s agree. `wrap` makes them lists."""
    given, wanted = (np.shape(x) if shape else len(x) for x in (labels, preds))
    if given != wanted:
        raise ShapeError(f"the labels do not match the predictions: {given} against {wanted}")
    labels, preds = ([x] if wrap and isinstance(x, Tensor) else x for x in (labels, preds))
    return labels, preds
