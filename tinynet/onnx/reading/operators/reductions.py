"""Operators that collapse axes, or run along one."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from tinynet.core import ops
from tinynet.core.op import INT64, Op, Shape
from tinynet.onnx.reading.operators.arrays import flatten, gather_elements, shaped
from tinynet.onnx.reading.operators.table import Ints, Known, operator, single
from tinynet.tensor import Tensor
from tinynet.tensor.arguments import axis_of

type Collapse = Callable[[Tensor, Shape], Tensor]  # keeps the axes, with size 1


def _kept(op: Op, x: Tensor, axes: Shape) -> Tensor:
    return op(x, axes=axes, keepdims=True) if axes else x


def _extreme(op: Op, x: Tensor, axes: Shape) -> Tensor:
    if all(x.shape[axis] for axis in axes):
        return _kept(op, x, axes)
    ends = (-math.inf, math.inf) if np.issubdtype(x.dtype, np.floating) else (False, True)
    if np.issubdtype(x.dtype, np.integer):
        ends = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    shape = ops.reduced_shape(x.shape, axes, True)
    return Tensor.wrap(np.full(shape, ends[op is ops.reduce_min], x.dtype))


def _product(x: Tensor, axes: Shape) -> Tensor:
    """Multiplies halves until one entry is left, which unlike exp(sum(log)) is right at 0."""
    for axis in axes:
        while (n := x.shape[axis]) != 1:
            if n % 2 or not n:
                ones: np.ndarray = np.ones(ops.reduced_shape(x.shape, (axis,), True), x.dtype)
                x = ops.concat(x, Tensor.wrap(ones), axis=axis)
            else:
                x = ops.narrow(x, axis, 0, n // 2) * ops.narrow(x, axis, n // 2, n)
    return x


def _log_sum_exp(x: Tensor, axes: Shape) -> Tensor:
    top = _extreme(ops.reduce_max, x, axes).detach()
    top = ops.where(abs(top) < math.inf, top, 0)
    return _sum((x - top).exp(), axes).log() + top


def _reduction(kind: str, collapse: Collapse) -> None:
    @operator(kind)
    def reduction(
        x: Tensor,
        axes: Known[Ints | None] = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        axes = np.ravel(() if axes is None else axes).tolist()
        axes = axes or (() if noop_with_empty_axes else range(x.ndim))
        gone = tuple(sorted(axis_of(axis, x.ndim) for axis in axes))
        return _dropped(collapse(x, gone).astype(x.dtype, copy=False), gone, keepdims)


def _dropped(y: Tensor, axes: Shape, keepdims: int) -> Tensor:
    return y if keepdims else shaped(y, *[n for axis, n in enumerate(y.shape) if axis not in axes])


_sum = partial(_kept, ops.reduce_sum)
_reduction("ReduceSum", _sum)
_reduction("ReduceMean", partial(_kept, ops.reduce_mean))
_reduction("ReduceMax", partial(_extreme, ops.reduce_max))
_reduction("ReduceMin", partial(_extreme, ops.reduce_min))
_reduction("ReduceProd", _product)
_reduction("ReduceL1", lambda x, axes: _sum(abs(x), axes))
_reduction("ReduceL2", lambda x, axes: _kept(ops.reduce_norm, x, axes) if axes else abs(x))
_reduction("ReduceSumSquare", lambda x, axes: _sum(x.square(), axes))
_reduction("ReduceLogSum", lambda x, axes: _sum(x, axes).log())
_reduction("ReduceLogSumExp", _log_sum_exp)


def _position(kind: str, op: Op) -> None:
    @operator(kind)
    def position(
        x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        axes = (axis_of(axis, x.ndim),)
        found = _kept(op, x.flip(axes) if select_last_index else x, axes).astype(INT64)
        return _dropped(x.shape[axis] - 1 - found if select_last_index else found, axes, keepdims)


def _softmax(kind: str, op: Op) -> None:
    @operator(kind)
    def softmax(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
        axis = axis_of((-1 if opset >= 13 else 1) if axis is None else axis, x.ndim)
        if opset >= 13 or axis == x.ndim - 1:
            return op(x, axis=axis)
        return shaped(op(flatten(x, axis=axis), axis=1), *x.shape)  # over all the later axes too


_position("ArgMax", ops.argmax)
_position("ArgMin", ops.argmin)
_softmax("Softmax", ops.softmax)
_softmax("LogSoftmax", ops.log_softmax)


@operator("CumSum")
def cumsum(x: Tensor, axis: Known[int], *, exclusive: Literal[0] = 0, reverse: int = 0) -> Tensor:
    at = axis_of(single(axis), x.ndim)
    return ops.cumsum(x, axis=at, reverse=bool(reverse)).astype(x.dtype, copy=False)


@operator("TopK")
def top_k(
    x: Tensor, k: Known[Ints | int], *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    axis = axis_of(axis, x.ndim)
    order = ops.argsort(x, axis=axis, descending=bool(largest))
    indices = ops.narrow(order, axis, 0, single(k))
    return gather_elements(x, indices, axis=axis), indices
