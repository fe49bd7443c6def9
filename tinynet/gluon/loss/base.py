"""What the losses share: reading their inputs, and weighing and averaging their terms."""

import math
from types import ModuleType
from typing import Any, Self

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.gluon.block import HybridBlock
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import axes_of, reshape_labels


class Loss(HybridBlock):
    """Subclass this and write `hybrid_forward`, as for any block."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **block: Any) -> None:
        super().__init__(**block)
        self._weight, self._batch_axis = weight, batch_axis


class BuiltInLoss(Loss):
    """Weighs the result of `_terms`, and averages it over all axes but the batch's."""

    _reduce = ops.reduce_mean

    def __new__(cls, *args: Any, **options: Any) -> Self:
        if len(args) > 1 and all(isinstance(x, Tensor) for x in args):
            raise TypeError(f"make the loss first: loss = {cls.__name__}(); loss(pred, label)")
        return super().__new__(cls)

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **block: Any) -> None:
        if weight is not None and np.size(weight) != 1:
            raise TypeError(
                "weight is one number, which scales the whole loss. For a weight per class, use "
                "SoftmaxCrossEntropyLoss(class_weights=...); per example, loss(pred, y, weights)"
            )
        super().__init__(weight, batch_axis, **block)

    def hybrid_forward(
        self, F: ModuleType, pred: Tensor, label: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        return self._per_example(self._terms(*self._prepared(pred, label)), sample_weight)

    def _prepared(self, pred: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        pred = widened(pred)
        return pred, shaped_like(pred, label)

    def _terms(self, pred: Tensor, label: Tensor) -> Tensor:
        raise NotImplementedError

    def _per_example(self, terms: Tensor, sample_weight: Tensor | None) -> Tensor:
        if sample_weight is not None:
            terms = terms * self._aligned(as_tensor(sample_weight, terms.dtype), terms)
        if self._weight not in (None, 1):
            terms = terms * self._weight
        if terms.ndim == 1 and self._batch_axis == 0:
            return terms
        others = axes_of(self._batch_axis, terms.ndim, exclude=True)
        return self._reduce(terms, axes=others, keepdims=False) if others else terms

    def _aligned(self, weight: Tensor, terms: Tensor) -> Tensor:
        """A vector holds a weight per example. Anything else must broadcast without growing."""
        shape = (1,) * (terms.ndim - weight.ndim) + weight.shape
        if weight.size == 1:
            shape = (1,)
        elif weight.ndim == 1:
            others = axes_of(self._batch_axis, terms.ndim, exclude=True)
            shape = ops.reduced_shape(weight.shape * terms.ndim, others, True)
        elif weight.size == terms.size and weight.ndim > terms.ndim:
            shape = terms.shape
        if len(shape) > terms.ndim or any(n not in (1, m) for n, m in zip(shape, terms.shape)):
            raise ShapeError(
                f"sample_weight of shape {weight.shape} does not fit losses of shape {terms.shape}"
            )
        return ops.reshape(weight, shape=shape).astype(terms.dtype, copy=False)


def widened(pred: Tensor) -> Tensor:
    """In float32 or float64. float16 cannot hold the square of 256."""
    pred = as_tensor(pred)
    return pred if pred.dtype in (np.float32, np.float64) else pred.astype(np.float32)


def shaped_like(pred: Tensor, label: Tensor) -> Tensor:
    label = reshape_labels(as_tensor(label, pred.dtype), pred.shape)
    return label.astype(pred.dtype, copy=False)


def signed(label: Tensor) -> Tensor:
    expected = "labels of -1 and 1 (2 * y - 1, for 0 and 1)"
    return ops.refuse(label, ops.equal(label, 0), expected=expected)


def binary(label: Tensor) -> Tensor:
    """There is some slack, as resizing a mask can overshoot."""
    wrong = ops.greater(ops.absolute(label - 0.5), 0.7)
    return ops.refuse(label, wrong, expected="labels from 0 to 1")


def weighted(share: Tensor, cost: Tensor) -> Tensor:
    """share * cost, where a share of zero cancels even an infinite cost."""
    return share * ops.where(ops.equal(share, 0) * ops.equal(ops.absolute(cost), math.inf), 0, cost)
