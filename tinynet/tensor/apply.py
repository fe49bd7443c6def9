"""The doorway that every op passes: compute or trace it, then put it on the tape."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinynet import kernels
from tinynet.core import ops
from tinynet.core.op import FLOAT32, INT64, Op, Spec, common_dtype
from tinynet.core.tape import Link, Node, Storage, state

if TYPE_CHECKING:
    from tinynet.tensor.core import Tensor

NUMBERS = (int, float, np.floating)
COMPARISONS = {ops.equal, ops.not_equal, ops.less, ops.less_equal, ops.greater, ops.greater_equal}
KEEP_MASKS = {*ops.FORMULAS, ops.reshape, ops.transpose, ops.index, ops.stop_gradient, ops.concat}
KEEP_MASKS = {*KEEP_MASKS, ops.broadcast_to, ops.reduce_max, ops.reduce_min} - {ops.where}


def apply(self: Tensor, op: Op, operands: Sequence[Any], settings: dict[str, Any]) -> Tensor:
    """Run `op` on `operands`, of which `self` is the first Tensor."""
    inputs = operands
    for x in operands:
        if not hasattr(x, "_link"):
            inputs = _tensors(self, operands)
            break
    recorded = state.recording and any([x._link for x in inputs])  # noqa: C419 (quicker)
    if recorded and op.composite:
        return op.reference(*inputs, **settings)

    if state.trace:
        output = self.wrap(state.trace.add(op, inputs, settings, recorded))
    elif op.views:
        output = _view(op, inputs, settings)
    else:
        output = self.wrap(compute(op, [x._data for x in inputs], settings))

    if recorded and op.rules and output._data.dtype.kind == "f":
        output._link = (OpNode(op, inputs, settings, output), 0)
    # Gluon's comparisons give floats, so only this mark keeps x[x > 0] from reading positions.
    if op in COMPARISONS:
        output._is_mask = True
    elif self._is_mask and (
        op in KEEP_MASKS or (op is ops.cast and settings["dtype"].kind in "fb")
    ):
        output._is_mask = op is ops.index or all(x._is_mask or not x.shape for x in inputs)
    return output


def compute(op: Op, arrays: list[np.ndarray], settings: dict[str, Any]) -> np.ndarray:
    spec, result = kernels.run_op(op, arrays, settings)
    return _by_reference(op, arrays, settings, spec.dtype) if result is None else result


@np.errstate(all="ignore")  # infinities and NaNs are results here, as in any framework
def _by_reference(op: Op, arrays: list[Any], settings: dict[str, Any], dtype: Any) -> np.ndarray:
    return np.asarray(op.reference(*arrays, **settings), dtype)


def apply_in_place(self: Tensor, op: Op, other: Any) -> bool:
    """`self = op(self, other)` straight into its own memory, if a kernel can do that."""
    operand = _tensors(self, (self, other))[1]
    if operand._storage is self._storage:
        return False
    if kernels.run_op(op, [self._data, operand._data], {}, out=self._data)[1] is None:
        return False
    self._storage.version += 1
    return True


def _tensors(self: Tensor, operands: Sequence[Any]) -> list[Tensor]:
    """Wrap the numbers and arrays among the operands, without letting them widen a float."""
    arrays = [x._data for x in operands if hasattr(x, "_link")]
    dtype = common_dtype(*arrays) if arrays[1:] else arrays[0].dtype
    return [
        self.wrap(_number(x, dtype)) if isinstance(x, NUMBERS) else self._operand(x)
        for x in operands
    ]


def _number(x: Any, like: np.dtype) -> np.ndarray:
    if like.kind == "f":
        return np.array(x, like)
    if like.kind == "b" or not isinstance(x, int):
        return np.array(x, FLOAT32)
    return np.array(x, like if np.iinfo(like).min <= x <= np.iinfo(like).max else np.int64)


def _view(op: Op, inputs: Sequence[Tensor], settings: dict[str, Any]) -> Tensor:
    """Share memory only between C-ordered arrays, so that sharing never depends on layout."""
    source = inputs[0]
    if len(inputs) > 1:  # picked by arrays, so it is a copy. Only whole rows have a kernel.
        arrays = [source._contiguous(), *[x._data for x in inputs[1:]]]
        rows = len(arrays) == 2 and arrays[1].dtype == INT64
        if rows and kernels.choice.wanted(arrays[0].size * arrays[1].size):
            return source.wrap(compute(op, arrays, settings))
        return source.wrap(op.reference(*arrays, **settings))
    if op.infer:
        op.infer(source._data, **settings)
    result = op.reference(source._contiguous(), **settings)
    if not result.flags.c_contiguous:
        return source.wrap(kernels.c_ordered(result))
    source._storage.has_views = True
    return source.wrap(result, source._storage)


class OpNode(Node):
    """An op on the tape, with the arrays that its rules will read."""

    __slots__ = ("op", "settings", "wrap")
    owns_gradients = True

    def __init__(
        self, op: Op, inputs: Sequence[Tensor], settings: dict[str, Any], output: Tensor
    ) -> None:
        first = 0 if "inputs" in op.reads else 1 if "indices" in op.reads else len(inputs)
        kept = [*inputs[first:], output] if "output" in op.reads else inputs[first:]
        specs = [Spec(x._data.shape, x._data.dtype) for x in inputs[:first]]
        saved = specs, [(x._data, x._storage) for x in kept]
        spec = Spec(output._data.shape, output._data.dtype)
        super().__init__(inputs, (spec,), saved, [x._storage for x in kept])
        self.op, self.settings, self.wrap = op, settings, output.wrap

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.op.name

    def backward(self, grads: list[Any], wanted: list[bool]) -> Sequence[Any]:
        specs, kept = self.saved
        links = [*self.parents[len(specs) :], (self, 0)]
        inputs = [*specs, *revive(self.wrap, kept, links)]
        output = inputs.pop() if "output" in self.op.reads else self.outputs[0]
        rules, arguments = self.op.rules, (grads[0], output, *inputs)
        if callable(rules):
            return rules(*arguments, **self.settings)
        return [
            rule(*arguments, **self.settings) if rule and want else None
            for rule, want in zip(rules, wanted)
        ]


def revive(
    wrap: Any, saved: Sequence[tuple[Any, Storage]], links: Sequence[Link | None]
) -> list[Tensor]:
    """Make Tensors of saved arrays, in their old places in the graph, for higher derivatives."""
    tensors = [wrap(data, storage) for data, storage in saved]
    for tensor, link in zip(tensors, links):
        tensor._link = link
    return tensors
