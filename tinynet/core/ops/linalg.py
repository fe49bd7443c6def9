"""Matrix products, inverses and determinants."""

import math

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import Array, Op, Spec, common_dtype, float_dtype
from tinynet.core.ops.elementwise import widened
from tinynet.core.ops.shape import reshape, transpose


def _product(a: Spec, b: Spec, *bias: Spec, flip_a: bool, flip_b: bool) -> Spec:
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
        try:
            stack = np.broadcast_shapes(stack, b.shape[:-2])
        except ValueError:
            raise ShapeError(
                f"cannot multiply stacks of matrices of shapes {a.shape} and {b.shape}: "
                "the sizes before the last two must be equal or 1"
            ) from None
    return Spec((*stack, rows, columns), common_dtype(a, b, *bias))


def _matmul(a: Array, b: Array, *bias: Array, flip_a: bool, flip_b: bool) -> Array:
    a, b = widened(a), widened(b)
    product = (a.mT if flip_a else a) @ (b.mT if flip_b else b)
    return product + bias[0] if bias else product


def _left(g: Array, y: Spec, a: Array, b: Array, *_: Array, flip_a: bool, flip_b: bool) -> Array:
    if flip_a:
        return matmul(b, g, flip_a=flip_b, flip_b=True)
    return matmul(g, b, flip_a=False, flip_b=not flip_b)


def _right(g: Array, y: Spec, a: Array, b: Array, *_: Array, flip_a: bool, flip_b: bool) -> Array:
    if flip_b:
        return matmul(g, a, flip_a=True, flip_b=flip_a)
    return matmul(a, g, flip_a=not flip_a, flip_b=False)


def _products(output: Spec, a: Spec, *_: Spec, flip_a: bool, flip_b: bool) -> int:
    return math.prod(output.shape) * a.shape[-2 if flip_a else -1]


def _square(x: Spec) -> Spec:
    if len(x.shape) < 2 or x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"expected a square matrix or a stack of them, got shape {x.shape}")
    return Spec(x.shape, float_dtype(x))


def _inverse_dx(g: Array, y: Array, x: Spec) -> Array:
    return -matmul(matmul(y, g, flip_a=True, flip_b=False), y, flip_a=False, flip_b=True)


def _determinant_dx(g: Array, y: Array, x: Array) -> Array:
    *stack, rows, columns = range(len(x.shape))
    flipped = transpose(inverse(x), axes=(*stack, columns, rows))
    return reshape(g * y, shape=(*y.shape, 1, 1)) * flipped


# matmul(a, b) or matmul(a, b, bias), on the last two axes. `flip` transposes an operand.
matmul = Op("matmul", _matmul, _product, (_left, _right, lambda g, *_, **flips: g), cost=_products)
inverse = Op(
    "inverse", lambda x: np.linalg.inv(widened(x)), _square, (_inverse_dx,), reads=("output",)
)
determinant = Op(
    "determinant",
    lambda x: np.linalg.det(widened(x)),
    lambda x: Spec(x.shape[:-2], _square(x).dtype),
    (_determinant_dx,),
    reads=("inputs", "output"),
)
