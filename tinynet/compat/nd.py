"""MXNet's other names for the array functions, and those that tinynet writes as plain Python."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np

from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.core.op import Op
from tinynet.nd import elementwise, products, random, shapes
from tinynet.nd.options import gluon_options, tensors_of
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Axes, Operand, ShapeLike, axis_of, shape_of

__all__ = [
    "BlockGrad", "Cast", "Concat", "ElementWiseSum", "Flatten", "NDArray", "Pad", "Reshape",
    "SliceChannel", "SwapAxis", "arccos", "arcsin", "arctan", "broadcast_add", "broadcast_axes",
    "broadcast_axis", "broadcast_div", "broadcast_equal", "broadcast_greater",
    "broadcast_greater_equal", "broadcast_lesser", "broadcast_lesser_equal", "broadcast_like",
    "broadcast_maximum", "broadcast_minimum", "broadcast_minus", "broadcast_mod", "broadcast_mul",
    "broadcast_not_equal", "broadcast_plus", "broadcast_power", "broadcast_sub", "cosh", "cumsum",
    "elemwise_add", "elemwise_div", "elemwise_mul", "elemwise_sub", "gather_nd", "linalg_gemm2",
    "log2", "log10", "logical_and", "logical_not", "logical_or", "mod", "modulo", "moveaxis",
    "prod", "random_normal", "random_uniform", "reciprocal", "reverse", "rsqrt", "shape_array",
    "shuffle", "sinh", "slice", "slice_like", "tan", "true_divide", "trunc", "waitall",
]  # fmt: skip

type Bounds = int | Sequence[int | None] | None

NDArray = Tensor
BlockGrad, Cast, ElementWiseSum = elementwise.stop_gradient, elementwise.cast, products.add_n
Concat, Flatten, Pad, Reshape = shapes.concat, shapes.flatten, shapes.pad, shapes.reshape
SliceChannel, SwapAxis, reverse = shapes.split, shapes.swapaxes, shapes.flip
random_normal, random_uniform, shuffle = random.normal, random.uniform, random.shuffle

# Every operator of tinynet's broadcasts.
broadcast_add = broadcast_plus = elementwise.add
broadcast_sub = broadcast_minus = elementwise.subtract
broadcast_mul, broadcast_div = elementwise.multiply, elementwise.divide
true_divide = elementwise.divide
broadcast_power = elementwise.power
broadcast_maximum, broadcast_minimum = elementwise.maximum, elementwise.minimum
broadcast_equal, broadcast_not_equal = elementwise.equal, elementwise.not_equal
broadcast_greater, broadcast_greater_equal = elementwise.greater, elementwise.greater_equal
broadcast_lesser, broadcast_lesser_equal = elementwise.lesser, elementwise.lesser_equal


def _without_broadcasting(name: str, op: Op) -> Callable[[Operand, Operand], Tensor]:
    def function(lhs: Operand, rhs: Operand) -> Tensor:
        """The operator, for two arrays of one shape."""
        return op(*tensors_of(name, (lhs, rhs), same_shape=True))

    function.__name__ = function.__qualname__ = name
    return gluon_options(function)


def _pointwise(op: Op) -> Callable[[Operand], Tensor]:
    def function(data: Operand) -> Tensor:
        """The function of this name in `tinynet.np`."""
        return op(as_tensor(data))

    function.__name__ = function.__qualname__ = op.name
    return gluon_options(function)


tan, sinh, cosh = _pointwise(ops.tan), _pointwise(ops.sinh), _pointwise(ops.cosh)
arcsin, arccos, arctan = _pointwise(ops.arcsin), _pointwise(ops.arccos), _pointwise(ops.arctan)
log2, log10, trunc = _pointwise(ops.log2), _pointwise(ops.log10), _pointwise(ops.trunc)
elemwise_add = _without_broadcasting("elemwise_add", ops.add)
elemwise_sub = _without_broadcasting("elemwise_sub", ops.subtract)
elemwise_mul = _without_broadcasting("elemwise_mul", ops.multiply)
elemwise_div = _without_broadcasting("elemwise_div", ops.divide)


@gluon_options
def modulo(lhs: Operand, rhs: Operand) -> Tensor:
    """`lhs % rhs`."""
    return elementwise.pairwise(ops.remainder, lhs, rhs)


broadcast_mod = mod = modulo


@gluon_options
def reciprocal(data: Operand) -> Tensor:
    """`1 / data`."""
    return 1 / as_tensor(data)


@gluon_options
def rsqrt(data: Operand) -> Tensor:
    """`1 / sqrt(data)`."""
    return 1 / elementwise.sqrt(data)


@gluon_options
def logical_not(data: Operand) -> Tensor:
    """1 for each zero, and 0 elsewhere."""
    return elementwise.equal(data, 0)


@gluon_options
def logical_and(lhs: Operand, rhs: Operand) -> Tensor:
    """1 where neither is zero, and 0 elsewhere."""
    return ops.minimum(elementwise.not_equal(lhs, 0), elementwise.not_equal(rhs, 0))


@gluon_options
def logical_or(lhs: Operand, rhs: Operand) -> Tensor:
    """0 where both are zero, and 1 elsewhere."""
    return ops.maximum(elementwise.not_equal(lhs, 0), elementwise.not_equal(rhs, 0))


@gluon_options
def prod(data: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The product along `axis`, or with `exclude` along all the others."""
    return as_tensor(data).prod(axis, keepdims, exclude)


@gluon_options
def cumsum(a: Operand, axis: int | None = None) -> Tensor:
    """The running totals along `axis`, or of all the values in one line."""
    return as_tensor(a).cumsum(axis)


@gluon_options
def linalg_gemm2(
    A: Operand, B: Operand, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1
) -> Tensor:
    """`alpha` times the product of two matrices, or of two stacks of them."""
    a, b = tensors_of("linalg_gemm2", (A, B))
    product = products.dot if a.ndim == b.ndim == 2 else products.batch_dot
    y = product(a, b, transpose_a, transpose_b)
    return y if alpha == 1 else alpha * y


@gluon_options
def moveaxis(tensor: Operand, source: int, destination: int) -> Tensor:
    """A copy with one axis in another place."""
    x = as_tensor(tensor)
    order = list(range(x.ndim))
    order.insert(axis_of(destination, x.ndim), order.pop(axis_of(source, x.ndim)))
    return shapes.transpose(x, order)


@gluon_options
def slice(data: Operand, begin: Bounds, end: Bounds, step: Bounds = ()) -> Tensor:
    """A copy of `data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`."""
    x = as_tensor(data)
    starts, stops, steps = (b if isinstance(b, Sequence) else [b] for b in (begin, end, step or ()))
    if not len(starts) == len(stops) <= x.ndim or len(steps) not in (0, len(starts)):
        raise ShapeError(
            f"begin, end and step need one entry for each leading axis of {x.shape}, "
            f"got {begin}, {end} and {step}"
        )
    return x[tuple(np.s_[a:b:c] for a, b, c in zip_longest(starts, stops, steps))].copy()


@gluon_options
def slice_like(data: Operand, shape_like: Tensor, axes: Axes = ()) -> Tensor:
    """The first cells of `data`, as many along `axes` (or all axes) as `shape_like` has."""
    x = as_tensor(data)
    chosen = () if axes is None else shape_of(axes)
    if not chosen and x.ndim != shape_like.ndim:
        raise ShapeError(f"to cut shape {x.shape} like {shape_like.shape}, say along which axes")
    ends = list(x.shape)
    for axis in chosen or range(x.ndim):
        at = axis_of(axis, x.ndim)
        ends[at] = shape_like.shape[axis_of(at, shape_like.ndim)]
        if ends[at] > x.shape[at]:
            raise ShapeError(f"cannot cut shape {x.shape} to the larger {shape_like.shape}")
    return slice(x, [0] * x.ndim, ends)


@gluon_options
def broadcast_axis(data: Operand, axis: ShapeLike = (), size: ShapeLike = ()) -> Tensor:
    """A copy with each `axis`, which has size 1, stretched to its `size`."""
    x, axes, sizes = as_tensor(data), shape_of(axis), shape_of(size)
    if len(axes) != len(sizes):
        raise ShapeError(f"expected a size for each of the axes {axes}, got {sizes}")
    stretched = {axis_of(at, x.ndim): n for at, n in zip(axes, sizes)}
    return ops.broadcast_to(x, shape=tuple(stretched.get(at, n) for at, n in enumerate(x.shape)))


broadcast_axes = broadcast_axis


@gluon_options
def broadcast_like(
    lhs: Operand, rhs: Tensor, lhs_axes: Axes = None, rhs_axes: Axes = None
) -> Tensor:
    """`lhs` stretched to the shape of `rhs`, or its `lhs_axes` to the sizes of `rhs_axes`."""
    if lhs_axes is None and rhs_axes is None:
        return ops.broadcast_to(as_tensor(lhs), shape=rhs.shape)
    if lhs_axes is None or rhs_axes is None:
        raise ValueError(f"lhs_axes and rhs_axes go together, got {lhs_axes} and {rhs_axes}")
    sizes = [rhs.shape[axis_of(axis, rhs.ndim)] for axis in shape_of(rhs_axes)]
    return broadcast_axis(lhs, lhs_axes, sizes)


@gluon_options
def gather_nd(data: Operand, indices: Operand) -> Tensor:
    """`data[indices[0], indices[1], ...]`."""
    return as_tensor(data)[tuple(as_tensor(indices))]


@gluon_options
def shape_array(data: Tensor) -> Tensor:
    """`data.shape`, as an int64 array."""
    return Tensor(data.shape, "int64")


def waitall() -> None:
    """Nothing is pending: every op has finished by the time that its values are read."""
