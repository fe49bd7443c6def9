"""A net's predictions as a function that no longer runs its Python. See docs/serving.md."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from tinynet import kernels
from tinynet.core.errors import MXNetError, ShapeError
from tinynet.core.op import Shape, Spec
from tinynet.core.tape import state
from tinynet.gluon import Block, probe
from tinynet.plans import batch, tensors_in
from tinynet.plans.frozen import runs_of
from tinynet.tensor import Tensor, as_tensor

__all__ = ["Frozen", "freeze"]


def freeze(net: Block | Callable[..., Any], *inputs: Tensor | np.ndarray) -> Frozen:
    """What `net` predicts for inputs like these, at any batch size, as a function for serving.

    The function has its own copy of the weights, with BatchNorm folded in, and later changes to the
    net do not reach it. It raises ValueError if `forward` needs values, as to branch on them.

    >>> from tinynet import nn
    >>> net = nn.Sequential(nn.Dense(8, "relu"), nn.Dense(2))
    >>> net.initialize()
    >>> predict = freeze(net, np.zeros((1, 5), "float32"))
    >>> predict(np.ones((3, 5), "float32")).shape
    (3, 2)
    """
    if not inputs or not all(isinstance(x, Tensor | np.ndarray) for x in inputs):
        kinds = [type(x).__name__ for x in inputs]
        raise TypeError(f"freeze takes a net and an example array for each input, got {kinds}")
    unchanged: AbstractContextManager[None]
    if isinstance(net, Block):
        examples, unchanged = net._as_tensors(inputs), probe.attributes_kept(net)
    else:
        examples, unchanged = tuple(map(as_tensor, inputs)), nullcontext()
    with unchanged:
        try:
            return Frozen(net, examples)
        except ShapeError:
            raise
        except ValueError as error:
            name = getattr(net, "name", "the function")
            raise ValueError(f"cannot freeze {name}: {error}") from error


class Frozen:
    """What `freeze` returns. Many threads may call it at once, and it can be pickled."""

    def __init__(self, net: Callable[..., Any], examples: Sequence[Tensor]) -> None:
        found = batch.trace_prediction(net, examples)
        self._specs = [Spec(x.shape, np.dtype(x.dtype)) for x in examples]
        self._kinds = [(type(y), y._is_mask) for y in tensors_in(found.result)]
        self._template = _refill(found.result, iter([Tensor(0)] * len(self._kinds)))
        self._size = _batch_size(examples[0].shape)
        self._runs = runs_of(net, examples, found.graph, self._size)
        self._runs.at(self._size)

    def __call__(self, *inputs: Tensor | np.ndarray) -> Any:
        """The net's result: in tensors if any input is one, and otherwise in NumPy arrays."""
        if len(inputs) != len(self._specs):
            raise TypeError(f"the net was frozen with {len(self._specs)} inputs, got {len(inputs)}")
        arrays = list(map(_as_array, inputs, self._specs))
        size = _batch_size(arrays[0].shape)
        for array, (shape, _) in zip(arrays, self._specs):
            if array.shape != shape or size != self._size:
                self._require_fit(array, shape, size)
        outputs: list[Any] = (self._runs.ready.get(size) or self._runs.at(size))(arrays)
        for x in inputs:
            if isinstance(x, Tensor):
                outputs = list(map(_as_traced, outputs, self._kinds))
                break
        else:
            outputs = list(map(kernels.c_ordered, outputs))
        if type(self._template) is Tensor:
            return outputs[0]
        return _refill(self._template, iter(outputs))

    def _require_fit(self, array: np.ndarray, example: Shape, size: int) -> None:
        batched = example[:1] == (self._size,)
        if array.shape != ((size, *example[1:]) if batched else example):
            sizes = ["batch", *example[1:]] if batched else example
            raise ShapeError(
                f"the net was frozen for shape ({', '.join(map(str, sizes))}), with one batch size "
                f"for all inputs, but got {array.shape}. For another shape, freeze it again"
            )


def _batch_size(shape: Shape) -> int:
    return shape[0] if shape else 1


def _as_array(x: Tensor | np.ndarray, spec: Spec) -> np.ndarray:
    if type(x) is np.ndarray and x.dtype == spec.dtype and x.flags.carray:
        return x
    if isinstance(x, Tensor) and state.recording and x.requires_grad:
        raise MXNetError(
            "no gradient flows through a frozen net. Give it x.detach(), if that is meant"
        )
    array = x._values() if isinstance(x, Tensor) else np.array(x)
    if array.dtype != spec.dtype:
        if array.dtype.kind not in "fiub" or (array.dtype == np.uint8 and spec.dtype.kind == "f"):
            raise TypeError(f"the net was frozen for {spec.dtype} inputs, got {array.dtype}")
        given, array = array, array.astype(spec.dtype)
        if spec.dtype.kind != "f" and (array != given).any():
            raise ValueError(f"the net was frozen for {spec.dtype}, which cannot hold these values")
    return kernels.c_ordered(array)


def _as_traced(array: np.ndarray, kind: tuple[type[Tensor], bool]) -> Tensor:
    tensor = Tensor.wrap(array)
    tensor.__class__, tensor._is_mask = kind
    return tensor


def _refill(nested: Any, leaves: Iterator[object]) -> Any:
    """`nested`, with its tensors replaced in order."""
    if isinstance(nested, dict):
        return {key: _refill(part, leaves) for key, part in nested.items()}
    if isinstance(nested, list | tuple):
        parts = [_refill(part, leaves) for part in nested]
        return getattr(type(nested), "_make", type(nested))(parts)
    return next(leaves) if isinstance(nested, Tensor) else nested
