"""Functions that combine the values along axes.

`axis` is one axis, several, or None for all; with `exclude` it names the axes to keep. A collapsed
axis is dropped, or with `keepdims` stays with size 1. Collapsing all of them gives shape (1,).
"""

from tinynet.nd.options import gluon_options
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor.arguments import Axes, Operand

__all__ = [
    "argmax", "argmin", "log_softmax", "max", "mean", "min", "norm", "softmax", "sum",
]  # fmt: skip


@gluon_options
def sum(data: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The sum along `axis`, or with `exclude` along all the others. Integers add up in int64.

    >>> sum([[1, 2], [3, 4]], axis=0).tolist()
    [4, 6]
    """
    return Tensor.sum(as_tensor(data), axis, keepdims, exclude)


@gluon_options
def mean(data: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The mean along `axis`, or with `exclude` along all the others. It is always a float."""
    return Tensor.mean(as_tensor(data), axis, keepdims, exclude)


@gluon_options
def max(data: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The largest value along `axis`. Equal winners share the gradient."""
    return Tensor.max(as_tensor(data), axis, keepdims, exclude)


@gluon_options
def min(data: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The smallest value along `axis`. Equal winners share the gradient."""
    return Tensor.min(as_tensor(data), axis, keepdims, exclude)


@gluon_options
def norm(data: Operand, ord: int = 2, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The Euclidean length along `axis`, or with `ord=1` the sum of the absolute values."""
    return Tensor.norm(as_tensor(data), ord, axis, keepdims)


@gluon_options
def argmax(data: Operand, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first largest value along `axis`, as a float."""
    return Tensor.argmax(as_tensor(data), axis, keepdims)


@gluon_options
def argmin(data: Operand, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first smallest value along `axis`, as a float."""
    return Tensor.argmin(as_tensor(data), axis, keepdims)


@gluon_options
def softmax(data: Operand, axis: int = -1, temperature: float | None = None) -> Tensor:
    """Turn scores into probabilities along `axis`. A higher `temperature` evens them out."""
    return _tempered(data, temperature).softmax(axis)


@gluon_options
def log_softmax(data: Operand, axis: int = -1, temperature: float | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where the probabilities round to 0."""
    return _tempered(data, temperature).log_softmax(axis)


def _tempered(data: Operand, temperature: float | None) -> Tensor:
    if temperature is None:
        return as_tensor(data)
    if not temperature > 0:
        raise ValueError(f"the temperature must be above 0, got {temperature!r}")
    return as_tensor(data) / temperature
