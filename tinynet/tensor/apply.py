"""The doorway that every op passes: note it for later, or compute it and put it on the tape."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinynet import kernels
from tinynet.core import ops
from tinynet.core.graph import Value
from tinynet.core.op import FLOAT32, INT64, Op, Settings, common_dtype
from tinynet.core.tape import Mode, Node, state

if TYPE_CHECKING:
    from tinynet.tensor.core import Tensor

NUMBERS = (int, float, np.floating)


def apply(self: Tensor, op: Op, operands: Sequence[Any], settings: Settings) -> Tensor:
    """Ask for `op` on `operands`, of which `self` is the first Tensor."""
    inputs, kind = operands, type(self)
    for x in operands:
        if type(x) is not kind and not hasattr(x, "_link"):
            inputs = as_operands(self, operands, op.conditions)
            break
    trace = state.trace
    output = run(op, inputs, settings) if trace is None else trace.note(op, inputs, settings)
    if op.compares:
        output._is_mask = True
    elif self._is_mask and op.keeps_masks:
        all_masks = op.views or all(x._is_mask or not x.shape for x in inputs)
        output._is_mask = all_masks and (op is not ops.cast or settings["dtype"].kind in "fb")
    return output


def run(op: Op, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
    """Compute `op` now."""
    arrays, recorded = [], False
    for x in inputs:
        arrays.append(x._data if type(x._data) is np.ndarray else x._values())
        if x._link:
            recorded = state.recording
    if op.views:
        output = view(op, inputs, settings)
    elif op.runs_expanded(recorded):
        output = expand(op, inputs, settings, _overwrite)
    else:
        output = inputs[0].wrap(compute(op, arrays, settings))
    if recorded and op.rules and output._data.dtype.kind == "f":
        output._link = (OpNode(op, inputs, settings, output), 0)
    return output


def expand(
    op: Op, inputs: Sequence[Tensor], settings: Settings, assign: Callable[[Tensor, Tensor], None]
) -> Tensor:
    """Ask for the ops that `op` is written in."""
    plain = [x._twin() for x in inputs]  # a subclass may spell its operators otherwise
    if op.expands:
        op.spec(*[x._data for x in inputs], **settings)
    if op.rules:
        with Mode(recording=False):
            result = op.reference(*plain, **settings)
    else:
        result = op.reference(*plain, **settings)
    if not op.updates:
        return result
    for position, value in zip(op.updates, result[1:], strict=True):
        assign(inputs[position], value)
    return result[0]


def _overwrite(target: Tensor, value: Tensor) -> None:
    with Mode(recording=False):
        target[...] = value


def compute(op: Op, arrays: list[np.ndarray], settings: Settings) -> np.ndarray:
    spec, result = kernels.run_op(op, arrays, settings)
    return op.evaluate(arrays, settings, spec.dtype) if result is None else result


def as_operands(self: Tensor, operands: Sequence[Any], conditions: int = 0) -> list[Tensor]:
    """Wrap the numbers and arrays among the operands, without letting them widen a float."""
    dtype = self._data.dtype
    if len(operands) > 2:
        arrays = [x._data for x in operands[conditions:] if hasattr(x, "_link")]
        dtype = common_dtype(*arrays) if arrays else dtype
    inputs = list(operands)
    for i, x in enumerate(operands):
        if x is not self:
            inputs[i] = self.wrap(_number(x, dtype)) if isinstance(x, NUMBERS) else self._operand(x)
    return inputs


def _number(x: float | np.floating, like: np.dtype) -> np.ndarray:
    if like.kind == "f":
        return np.array(x, like)
    if like.kind == "b" or not isinstance(x, int):
        return np.array(x, FLOAT32)
    return np.array(x, like if np.iinfo(like).min <= x <= np.iinfo(like).max else np.int64)


def view(op: Op, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
    """Share memory where NumPy would for an array in C order, whatever order kernels left it in."""
    source = inputs[0]
    if len(inputs) > 1:  # picked by arrays, so it is a copy. Only whole rows have a kernel.
        arrays = [source._contiguous(), *[x._data for x in inputs[1:]]]
        rows = len(arrays) == 2 and arrays[1].dtype == INT64
        if rows and kernels.choice.wanted(arrays[0].size * arrays[1].size):
            return source.wrap(compute(op, arrays, settings))
        return source.wrap(op.reference(*arrays, **settings))
    data = source._data if source._is_view else source._contiguous()
    if op.infer:
        op.infer(data, **settings)
    result = op.reference(data, **settings)
    if not data.flags.c_contiguous and not np.may_share_memory(result, data):
        return source.wrap(result)
    output = source.wrap(result, source._storage)
    output._is_view = source._storage.has_views = True
    return output


class OpNode(Node):
    """An op on the tape, with the arrays that its rules will read."""

    __slots__ = ("op", "settings", "wrap")
    owns_gradients = True

    def __init__(
        self, op: Op, inputs: Sequence[Tensor], settings: Settings, output: Tensor
    ) -> None:
        first, specs, arrays, storages = op.first_read(len(inputs)), [], [], []
        for x in inputs[:first]:
            specs.append(Value(x._data.shape, x._data.dtype))
        for x in [*inputs[first:], output] if "output" in op.reads else inputs[first:]:
            arrays.append(x._data)
            storages.append(x._storage)
        spec = Value(output._data.shape, output._data.dtype)
        Node.__init__(self, inputs, (spec,), (specs, arrays), storages)
        self.op, self.settings, self.wrap = op, settings, output.wrap

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.op.name

    def backward(self, grads: list[Tensor | None], wanted: list[bool]) -> Sequence[Tensor | None]:
        specs, arrays = self.saved
        kept = list(map(self.wrap, arrays, self.watched))
        if state.recording:  # put them back in their old places, for higher derivatives
            for x, link in zip(kept, [*self.parents[len(specs) :], (self, 0)]):
                x._link = link
        output = kept.pop() if "output" in self.op.reads else self.outputs[0]
        return self.op.gradients((grads[0], output, *specs, *kept), self.settings, wanted)
