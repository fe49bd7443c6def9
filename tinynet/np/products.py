"""Sums of products. All of them come down to the one matrix product."""

import math
import re
import string
from collections.abc import Sequence

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.np.creation import together
from tinynet.np.shaping import diagonal, moveaxis
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Operand, ShapeLike, axis_of, shape_of
from tinynet.tensor.numpy_style import ndarray

__all__ = ["dot", "einsum", "inner", "kron", "matmul", "outer", "tensordot", "trace", "vdot"]

type Term = tuple[Tensor, str]  # an array, and a letter for each of its axes


def matmul(x1: Operand, x2: Operand) -> Tensor:
    """`x1 @ x2`: matrix products on the last two axes, broadcast over the others."""
    left, right = together("matmul", (x1, x2))
    return left @ right


def dot(a: Operand, b: Operand) -> Tensor:
    """Contract the last axis of `a` with the one before the last of `b`, or with its only one."""
    left, right = together("dot", (a, b))
    return left.dot(right)


def vdot(a: Operand, b: Operand) -> Tensor:
    """The sum of the products of all the elements, taken in order."""
    left, right = together("vdot", (a, b))
    return left.ravel() @ right.ravel()


def inner(a: Operand, b: Operand) -> Tensor:
    """Contract the last axes of both."""
    left, right = together("inner", (a, b))
    return tensordot(left, right, (-1, -1)) if left.ndim and right.ndim else left * right


def outer(a: Operand, b: Operand) -> Tensor:
    """The matrix of each element of `a` times each of `b`."""
    left, right = together("outer", (a, b))
    return left.reshape(left.size, 1) * right.ravel()


def kron(a: Operand, b: Operand) -> Tensor:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    left, right = together("kron", (a, b))
    ndim = max(left.ndim, right.ndim)
    blocks, cells = ((1,) * (ndim - x.ndim) + x.shape for x in (left, right))
    spread = left.reshape([n for size in blocks for n in (size, 1)])
    product = spread * right.reshape([n for size in cells for n in (1, size)])
    return product.reshape([m * n for m, n in zip(blocks, cells)])


def trace(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of a diagonal."""
    return diagonal(a, offset, axis1, axis2).sum(-1)


def tensordot(a: Operand, b: Operand, axes: int | Sequence[ShapeLike] = 2) -> Tensor:
    """Contract the last `axes` axes of `a` with the first of `b`, or two lists of their axes."""
    left, right = together("tensordot", (a, b))
    pair = ([*range(-axes, 0)], [*range(axes)]) if isinstance(axes, int) else axes
    ours, theirs = (
        [axis_of(at, x.ndim) for at in shape_of(p)] for x, p in zip((left, right), pair)
    )
    shared = [left.shape[at] for at in ours]
    if shared != [right.shape[at] for at in theirs]:
        raise ShapeError(
            f"cannot contract axes {ours} of {left.shape} with {theirs} of {right.shape}"
        )
    first = moveaxis(left, ours, [*range(-len(ours), 0)])
    second = moveaxis(right, theirs, [*range(len(ours))])
    rows, columns = first.shape[: first.ndim - len(ours)], second.shape[len(ours) :]
    first = first.reshape(math.prod(rows), math.prod(shared))
    return (first @ second.reshape(math.prod(shared), math.prod(columns))).reshape(rows + columns)


def einsum(subscripts: str, *operands: Operand, optimize: bool | str = True) -> Tensor:
    """Multiply arrays whose axes are named by letters, and sum over those that the result lacks.

    Three or more are multiplied in a cheap order, or with `optimize=False` from left to right.

    >>> einsum("ij,kj->ik", [[1, 2]], [[3, 4], [5, 6]])
    array([[11., 17.]])
    """
    arrays = together("einsum", operands)
    inputs, output = _parse(subscripts, arrays)
    sizes: dict[str, int] = {}
    for x, letters in zip(arrays, inputs):
        for letter, size in zip(letters, x.shape):
            if size != 1 and sizes.setdefault(letter, size) != size:
                shapes = ", ".join(str(x.shape) for x in arrays)
                raise ShapeError(f"{subscripts!r} gives one name to unequal axes of {shapes}")
    terms = [_simplified(x, letters, sizes) for x, letters in zip(arrays, inputs)]
    path: list[tuple[int, ...]] = [tuple(range(len(terms)))]
    if optimize and len(terms) > 2:
        blanks = [np.broadcast_to(0, x.shape) for x, _ in terms]
        formula = f"{','.join(letters for _, letters in terms)}->{output}"
        path = np.einsum_path(formula, *blanks, optimize=optimize)[0][1:]
    for chosen in path:
        product, *waiting = [terms[i] for i in chosen]
        terms = [term for i, term in enumerate(terms) if i not in chosen]
        while waiting:
            factor = waiting.pop(0)
            needed = output + "".join(letters for _, letters in terms + waiting)
            product = _contract(product, factor, needed)
        terms.append(product)
    result = _arranged(_summed(terms[0], output), output)
    return result.copy() if result is arrays[0] else result


def _parse(subscripts: str, arrays: list[ndarray]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with spare ones in place of "..."."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = left.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", part) for part in [*inputs, output]):
        raise ValueError(f"expected subscripts such as 'ij,jk->ik', got {subscripts!r}")
    if len(inputs) != len(arrays):
        raise ValueError(f"{subscripts!r} names {len(inputs)} arrays, but got {len(arrays)}")
    spare, most = "".join(sorted(set(string.ascii_letters) - set(left + output))), 0
    for i, (part, x) in enumerate(zip(inputs, arrays)):
        unnamed = x.ndim - len(part.replace("...", ""))
        if unnamed < 0 or (unnamed and "..." not in part):
            raise ShapeError(f"{part!r} needs one letter for each axis of shape {x.shape}")
        inputs[i], most = part.replace("...", spare[:unnamed][::-1]), max(most, unnamed)
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    elif most and "..." not in output:
        raise ValueError(f"the result in {subscripts!r} needs '...' too")
    output = output.replace("...", spare[:most][::-1])
    if len(set(output)) < len(output) or set(output) - set("".join(inputs)):
        raise ValueError(f"the result in {subscripts!r} may only name inputs' axes, once each")
    return inputs, output


def _simplified(x: ndarray, letters: str, sizes: dict[str, int]) -> Term:
    """The term with its axes of size 1 stretched, and diagonals taken where a letter repeats."""
    shape = tuple([sizes.get(letter, 1) for letter in letters])
    x = x if shape == x.shape else ops.broadcast_to(x, shape=shape)
    while twice := next((c for c in letters if letters.count(c) > 1), None):
        first = letters.index(twice)
        x = diagonal(x, 0, first, letters.index(twice, first + 1))
        letters = letters.replace(twice, "", 2) + twice
    return x, letters


def _summed(term: Term, needed: str) -> Term:
    x, letters = term
    axes = tuple([at for at, letter in enumerate(letters) if letter not in needed])
    return (x.sum(axes) if axes else x), "".join(c for c in letters if c in needed)


def _arranged(term: Term, order: str) -> Tensor:
    x, letters = term
    return x if letters == order else x.transpose([letters.index(c) for c in order])


def _contract(left: Term, right: Term, needed: str) -> Term:
    """Multiply two terms as stacks of matrices, keeping the `needed` letters."""
    left, right = _summed(left, needed + right[1]), _summed(right, needed + left[1])
    sizes = dict(zip(left[1] + right[1], left[0].shape + right[0].shape))
    stack = "".join(c for c in left[1] if c in right[1] and c in needed)
    inner = "".join(c for c in left[1] if c not in needed)
    rows = "".join(c for c in left[1] if c not in right[1])
    columns = "".join(c for c in right[1] if c not in left[1])

    def matrices(term: Term, *groups: str) -> Tensor:
        counts = [math.prod(sizes[c] for c in group) for group in groups]
        return _arranged(term, "".join(groups)).reshape(counts if stack else counts[1:])

    product = matrices(left, stack, rows, inner) @ matrices(right, stack, inner, columns)
    letters = stack + rows + columns
    return product.reshape([sizes[c] for c in letters]), letters
