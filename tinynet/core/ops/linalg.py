"""Matrix products."""

from typing import Any

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import Array, Op, Spec, common_dtype


def _product(a: Any, b: Any, *bias: Any, flip_a: bool, flip_b: bool) -> Spec:
    rows, inner = a.shape[:-3:-1] if flip_a else a.shape[-2:]
    other, columns = b.shape[:-3:-1] if flip_b else b.shape[-2:]
    if inner != other:
        raise ShapeError(
            f"cannot multiply matrices of shapes {a.shape} and {b.shape}: "
            f"the left has {inner} columns to match the right's {other} rows"
        )
    if bias and bias[0].shape != (columns,):
        raise ShapeError(f"expected a bias of shape {(columns,)}, got {bias[0].shape}")
    stack = a.shape[:-2]
    if stack != b.shape[:-2]:
        stack = np.broadcast_shapes(stack, b.shape[:-2])
    return Spec((*stack, rows, columns), common_dtype(a, b, *bias))


def _matmul(a: np.ndarray, b: np.ndarray, *bias: Any, flip_a: bool, flip_b: bool) -> np.ndarray:
    product = (a.mT if flip_a else a) @ (b.mT if flip_b else b)
    return product + bias[0] if bias else product


def _left(g: Array, y: Any, a: Array, b: Array, *_: Any, flip_a: bool, flip_b: bool) -> Array:
    if flip_a:
        return matmul(b, g, flip_a=flip_b, flip_b=True)
    return matmul(g, b, flip_a=False, flip_b=not flip_b)


def _right(g: Array, y: Any, a: Array, b: Array, *_: Any, flip_a: bool, flip_b: bool) -> Array:
    if flip_b:
        return matmul(g, a, flip_a=True, flip_b=flip_a)
    return matmul(a, g, flip_a=not flip_a, flip_b=False)


# matmul(a, b) or matmul(a, b, bias), on the last two axes. `flip` transposes an operand.
matmul = Op("matmul", _matmul, _product, (_left, _right, lambda g, *_, **flips: g))
