"""Attention."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from tinynet import nd
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.core.window import whole_numbers
from tinynet.gluon.block import HybridBlock
from tinynet.gluon.nn.basic import Dense
from tinynet.gluon.nn.layer import Init
from tinynet.nd import neural
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.numpy_style import preferred


class MultiHeadAttention(HybridBlock):
    """Scaled dot-product attention in `num_heads` heads, between four Dense layers of `units`.

    Call it as `layer(query, key=query, value=key, mask=None)`, on (batch, length, features). The
    result is (batch, queries, units). The Dense layers are `query`, `key`, `value` and `output`.

    In `mask`, **1 keeps a key and 0 hides it**. It is (batch, keys), (batch, queries, keys) or
    (batch, heads, queries, keys), and any axis may have size 1. With `causal=True`, query i also
    sees no key after key i, counting both from the start. A query that sees no keys attends to
    nothing: its result is the bias of `output`. `dropout` applies to the attention weights.

    >>> layer = MultiHeadAttention(8, num_heads=2)
    >>> layer.initialize()
    >>> layer(nd.ones((1, 3, 5)), mask=nd.array([[1, 1, 0]])).shape
    (1, 3, 8)
    """

    def __init__(
        self,
        units: int,
        num_heads: int,
        dropout: float = 0.0,
        use_bias: bool = True,
        causal: bool = False,
        weight_initializer: Init = None,
        **block: Any,
    ) -> None:
        super().__init__(**block)
        units, self.num_heads = whole_numbers("units and num_heads", (units, num_heads), 2)
        if units % num_heads:
            raise ValueError(f"num_heads ({num_heads}) must divide units ({units}), which is first")
        neural.require_rate(dropout)
        self.dropout, self.causal = dropout, causal

        def dense(name: str, in_units: int = 0) -> Dense:
            return Dense(
                units,
                use_bias=use_bias,
                flatten=False,
                weight_initializer=weight_initializer,
                in_units=in_units,
                prefix=f"{name}_",
            )

        with self.name_scope():
            self.query, self.key, self.value = dense("query"), dense("key"), dense("value")
            self.output = dense("output", units)

    def hybrid_forward(
        self,
        F: ModuleType,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        query = as_tensor(query)
        key = query if key is None else as_tensor(key)
        value = key if value is None else as_tensor(value)
        _require_sequences(query, key, value)
        q = self._heads(self.query(query))
        k, v = self._heads(self.key(key)), self._heads(self.value(value))
        scores = ops.matmul(q * q.shape[-1] ** -0.5, k, flip_a=False, flip_b=True)
        seen = self._seen(mask, scores)
        if seen is not None:
            # A row of nothing but -inf has no softmax, so it is given zeros, and later cancelled.
            sees_any = ops.reduce_max(seen, axes=(3,), keepdims=True)
            scores = ops.where(seen, scores, ops.where(sees_any, -math.inf, 0))
        weights = nd.Dropout(ops.softmax(scores, axis=3), self.dropout)
        mixed = ops.matmul(weights, v, flip_a=False, flip_b=False)
        mixed = ops.transpose(mixed if seen is None else mixed * sees_any, axes=(0, 2, 1, 3))
        return self.output(ops.reshape(mixed, shape=(*query.shape[:2], q.shape[1] * q.shape[3])))

    def _heads(self, x: Tensor) -> Tensor:
        """(batch, length, units) to (batch, heads, length, units / heads)."""
        split = ops.reshape(x, shape=(*x.shape[:2], self.num_heads, x.shape[2] // self.num_heads))
        return ops.transpose(split, axes=(0, 2, 1, 3))

    def _seen(self, mask: Tensor | None, scores: Tensor) -> Tensor | None:
        """1 where a query sees a key, on four axes that broadcast against the scores."""
        seen = None
        if mask is not None:
            seen = as_tensor(mask).astype(scores.dtype, copy=False)
            seen = ops.reshape(seen, shape=_mask_shape(seen.shape, scores.shape))
            wrong = ops.not_equal(seen, 0) * ops.not_equal(seen, 1)
            seen = ops.refuse(seen, wrong, expected="a mask of 1 to keep a key and 0 to hide it")
        if self.causal:
            earlier = Tensor.wrap(np.tri(*scores.shape[2:], dtype=scores.dtype)[None, None])
            seen = earlier if seen is None else seen * earlier
        return preferred(seen)  # the result takes its kind, nd or np, from this


def _require_sequences(query: Tensor, key: Tensor, value: Tensor) -> None:
    if query.ndim == 4:
        raise ShapeError(
            f"expected (batch, length, features), got shape {query.shape}. To attend over the "
            "pixels of images, use x.reshape(0, 0, -1).transpose((0, 2, 1))"
        )
    ranks = query.ndim == key.ndim == value.ndim == 3
    if not ranks or key.shape[0] != query.shape[0] or key.shape[:2] != value.shape[:2]:
        raise ShapeError(
            "expected a query, key and value of (batch, length, features), with a value for each "
            f"key, got shapes {query.shape}, {key.shape} and {value.shape}"
            + ". A mask is passed as mask="
            * (query.ndim == 3 and key.ndim == 2)
        )


def _mask_shape(given: Shape, scores: Shape) -> Shape:
    shape = (*given[:1], *[1] * (4 - len(given)), *given[1:])
    if not 2 <= len(given) <= 4 or any(n not in (1, m) for n, m in zip(shape, scores)):
        batch, _, queries, keys = scores
        raise ShapeError(
            f"expected a mask of (batch, keys) = {batch, keys}, (batch, queries, keys) or "
            f"(batch, heads, queries, keys) = {scores}, got shape {given}"
            + ". For one mask that all examples share, use mask[None]"
            * (given == (queries, keys))
        )
    return shape
