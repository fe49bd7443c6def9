"""Losses that pull the embeddings of like things together, and push others apart."""

from types import ModuleType
from typing import Any

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.gluon.loss.base import BuiltInLoss, shaped_like, widened
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import axes_of


def _partner(x: Tensor, other: Tensor, name: str) -> Tensor:
    other = as_tensor(other, x.dtype)
    if other.size != x.size:
        raise ShapeError(f"expected {name} of shape {x.shape}, got shape {other.shape}")
    return shaped_like(x, other)


class TripletLoss(BuiltInLoss):
    """max(0, |anchor - positive|² - |anchor - negative|² + margin).

    Call it as `loss(anchor, positive, negative)`. The distances are squared, as in MXNet and
    FaceNet. PyTorch's TripletMarginLoss does not square them.

    >>> from tinynet import nd
    >>> TripletLoss()(nd.array([[0, 0]]), nd.array([[2, 0]]), nd.array([[1, 1]])).tolist()
    [3.0]
    """

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **block: Any
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self.margin = margin

    def hybrid_forward(  # type: ignore[override]
        self,
        F: ModuleType,
        pred: Tensor,
        positive: Tensor,
        negative: Tensor,
        sample_weight: Tensor | None = None,
    ) -> Tensor:
        pred = widened(pred)
        near = ops.square(_partner(pred, positive, "positives") - pred)
        gap = near - ops.square(_partner(pred, negative, "negatives") - pred)
        if features := axes_of(self._batch_axis, pred.ndim, exclude=True):
            gap = ops.reduce_sum(gap, axes=features, keepdims=True)
        return self._per_example(ops.relu(gap + self.margin), sample_weight)


class CosineEmbeddingLoss(BuiltInLoss):
    """1 - cos(a, b) where the label is 1, and max(0, cos(a, b) - margin) where it is -1.

    Call it as `loss(a, b, label)`. The vectors lie along the last axis, with a label for each.

    >>> from tinynet import nd
    >>> a, b = nd.array([[1, 0], [1, 0]]), nd.array([[0, 2], [3, 0]])
    >>> CosineEmbeddingLoss(margin=0.25)(a, b, nd.array([1, -1])).tolist()
    [1.0, 0.75]
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **block: Any
    ) -> None:
        super().__init__(weight, batch_axis, **block)
        self.margin = margin

    def hybrid_forward(  # type: ignore[override]
        self,
        F: ModuleType,
        input1: Tensor,
        input2: Tensor,
        label: Tensor,
        sample_weight: Tensor | None = None,
    ) -> Tensor:
        a = widened(input1)
        b, last = _partner(a, input2, "second vectors"), {"axes": (a.ndim - 1,), "keepdims": True}
        lengths = ops.reduce_norm(a, **last) * ops.reduce_norm(b, **last)
        cosine = ops.reduce_sum(a * b, **last) / ops.maximum(lengths, 1e-12)
        label = shaped_like(cosine, label)
        wrong = ops.not_equal(ops.absolute(label), 1)
        alike = ops.greater(ops.refuse(label, wrong, expected="labels of -1 and 1"), 0)
        terms = ops.where(alike, 1 - cosine, ops.relu(cosine - self.margin))
        return self._per_example(terms, sample_weight)
