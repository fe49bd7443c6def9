"""Matrix products, and the sum of many arrays."""

import functools
import math

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.nd.options import gluon_options, tensors_of
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Operand

__all__ = ["add_n", "batch_dot", "dot", "matmul"]


@gluon_options
def add_n(*data: Operand) -> Tensor:
    """The sum of any number of arrays of one shape."""
    first, *rest = tensors_of("add_n", data, same_shape=True)
    return functools.reduce(ops.add, rest, first) if rest else first.copy()


@gluon_options
def dot(lhs: Operand, rhs: Operand, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """Contract the last axis of `lhs` with the first of `rhs`: (n, k) by (k, m) gives (n, m).

    >>> dot([[1.0, 2.0]], [[3.0], [4.0]]).tolist()
    [[11.0]]
    """
    a, b = tensors_of("dot", (lhs, rhs))
    if a.ndim == b.ndim == 2:
        return ops.matmul(a, b, flip_a=bool(transpose_a), flip_b=bool(transpose_b))
    a, b = a.T if transpose_a else a, b.T if transpose_b else b
    if not a.shape or a.shape[-1:] != b.shape[:1]:
        raise ShapeError(f"dot needs the last size of {a.shape} to equal the first of {b.shape}")
    left = ops.reshape(a, shape=(math.prod(a.shape[:-1]), a.shape[-1]))
    right = ops.reshape(b, shape=(b.shape[0], math.prod(b.shape[1:])))
    return ops.reshape(left @ right, shape=a.shape[:-1] + b.shape[1:] or (1,))


@gluon_options
def batch_dot(
    lhs: Operand, rhs: Operand, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    """A matrix product for each entry of the batch: (b, n, k) by (b, k, m) gives (b, n, m)."""
    a, b = tensors_of("batch_dot", (lhs, rhs))
    if a.ndim < 3 or a.shape[:-2] != b.shape[:-2]:
        raise ShapeError(f"batch_dot needs equal stacks of matrices, got {a.shape} and {b.shape}")
    return ops.matmul(a, b, flip_a=bool(transpose_a), flip_b=bool(transpose_b))


@gluon_options
def matmul(lhs: Operand, rhs: Operand) -> Tensor:
    """`lhs @ rhs`: the product over the last two axes. The axes before them broadcast."""
    a, b = tensors_of("matmul", (lhs, rhs))
    return Tensor.__matmul__(a, b)
