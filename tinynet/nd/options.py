"""What the array functions share in how they are called."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from tinynet.core.errors import ShapeError
from tinynet.core.op import Shape
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Operand, ShapeLike, shape_of


def gluon_options[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Add `out`, a tensor to write the result into, and `name`, a label that nothing reads."""

    @functools.wraps(function)
    def call(*args: Any, out: Any = None, name: str | None = None, **options: Any) -> Any:
        result: Any = function(*args, **options)
        if out is None:
            return result
        if isinstance(result, list):
            return [part.copyto(target) for part, target in zip(result, out, strict=True)]
        return result.copyto(out)

    return cast("Callable[P, R]", call)


def tensors_of(function: str, data: Sequence[Operand], same_shape: bool = False) -> list[Tensor]:
    """The arrays, whether they came one by one as Gluon has it, or in a list as NumPy has."""
    given = data[0] if len(data) == 1 and isinstance(data[0], list | tuple) else data
    like = next((x.dtype for x in given if isinstance(x, Tensor)), "float32")
    arrays = [as_tensor(x, like) for x in given]
    if not arrays:
        raise ValueError(f"{function} needs at least one array")
    for x in arrays:
        if same_shape and x.shape != arrays[0].shape:
            raise ShapeError(f"{function} needs equal shapes, got {arrays[0].shape} and {x.shape}")
    return arrays


def new_shape(shape: ShapeLike) -> Shape:
    """The shape of an array that is about to be made."""
    sizes = shape_of(shape)
    if min(sizes, default=0) < 0:
        raise ShapeError(f"a new array's sizes cannot be negative, got {sizes}")
    return sizes


def whole_range(dtype: np.dtype) -> tuple[int, int]:
    """The ends of the run of whole numbers that `dtype` holds exactly."""
    if dtype.kind == "f":
        return -(most := 2 ** (np.finfo(dtype).nmant + 1)), most
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
