"""Norms, inverses and determinants, with gradients. Matrices may come in stacks."""

import math

from tinynet.core import ops
from tinynet.core.op import float_dtype
from tinynet.np.creation import asarray, together
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import Axes, Operand, axis_of, shape_of
from tinynet.tensor.numpy_style import ndarray

__all__ = ["det", "inv", "norm", "solve"]


def norm(
    x: Operand, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    """The length of vectors along one axis, or the norm of matrices along two.

    By default it is the root of the sum of squares. For vectors, `ord` is any power or an infinity.
    For matrices it is "fro", 1, -1 or an infinity.
    """
    values = asarray(x)
    a = values.astype(float_dtype(values._data), copy=False)
    axes = (
        tuple(range(a.ndim)) if axis is None else tuple(axis_of(i, a.ndim) for i in shape_of(axis))
    )
    if ord is None or (len(axes), ord) in ((1, 2), (2, "fro")):
        return a.norm(2, axes, keepdims)
    sizes = a.abs()
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        sizes = sizes.sum(axes[0] if ord in (1, -1) else axes[1], keepdims=True)
    elif len(axes) != 1 or isinstance(ord, str):
        raise ValueError(
            f"ord={ord!r} is not available for axes {axes} of {a.shape}. Vectors take any power, "
            "and matrices 'fro', 1, -1 or an infinity. For the others, use NumPy on x.asnumpy()"
        )
    elif ord == 0:
        return (a != 0).sum(axes, keepdims, dtype=a.dtype)
    elif math.isfinite(ord):
        return _power_norm(sizes, ord, axes, keepdims)
    return sizes.max(axes, keepdims) if float(ord) > 0 else sizes.min(axes, keepdims)


def _power_norm(sizes: Tensor, power: float, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    if power == 1 or not sizes.size:
        return sizes.sum(axes, keepdims)
    unit = (sizes.max(axes, True) if power > 0 else sizes.min(axes, True)).detach()
    usable = (unit > 0) & (unit < math.inf)  # in its units no power overflows
    ratios = ops.where(usable, sizes / ops.where(usable, unit, 1), 1)
    return ((ratios**power).sum(axes, True) ** (1 / power) * unit).sum(axes, keepdims)


def inv(a: Operand) -> ndarray:
    """The inverse. A singular matrix raises `numpy.linalg.LinAlgError`."""
    return ops.inverse(asarray(a))


def det(a: Operand) -> ndarray:
    """The determinant. Its gradient needs a matrix that is not singular."""
    return ops.determinant(asarray(a))


def solve(a: Operand, b: Operand) -> Tensor:
    """The `x` for which `a @ x` is `b`, a vector or matrices. It is worked in float64."""
    matrix, target = together("solve", (a, b))
    x = inv(matrix.astype("float64")) @ target
    return x.astype(float_dtype(matrix._data, target._data), copy=False)
