"""The Block that runs an imported graph."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import DTypeLike

from tinynet import plans
from tinynet.core import ops
from tinynet.core.errors import ShapeError
from tinynet.gluon.block import Block
from tinynet.onnx.reading.batch import Growth, find_growth, grown
from tinynet.onnx.reading.operators.arrays import shaped
from tinynet.onnx.reading.steps import Port, Step, Values, needed, working
from tinynet.tensor import Tensor, as_tensor


class OnnxNet(Block):
    """A net from an ONNX file. It takes the file's inputs in order, and gives a tensor or a tuple.

    Each node is a layer, named by its operator and a count: `net.conv0`, `net.gemm0`. `summary`
    lists them. Assign another block to such a name to replace the layer.
    """

    def __init__(
        self,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        steps: Sequence[Step],
        layers: Mapping[str, Block],
        constants: dict[str, Tensor],
    ) -> None:
        super().__init__()
        self._inputs, self._outputs, self._constants = tuple(inputs), tuple(outputs), constants
        self._program = needed(steps, outputs)
        for step, _ in self._program:
            if not step.is_arithmetic:
                setattr(self, step.name, layers[step.name])
        firsts = [x.shape[0] if x.shape else None for x in inputs]
        self._fixed = firsts[0] if firsts else None  # the file's batch size, if it has one
        self._batched = [x.name for x, n in zip(inputs, firsts) if n and n == self._fixed]
        self._growth: list[dict[Step, Growth] | None] = []  # found when it is first needed

    def up_to(self, layer: str) -> OnnxNet:
        """The part of the net that ends with the layer of this name. The two share their layers."""
        steps, layers = [step for step, _ in self._program], dict(self._child_blocks())
        for step in steps:
            if step.name == layer and layer in layers:
                return OnnxNet(
                    self._inputs, [Port(step.outputs[0])], steps, layers, self._constants
                )
        last = ", ".join(list(layers)[-5:])
        raise ValueError(f"{self.name} has no layer {layer!r}. Its last are {last}: see summary()")

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(
            "an imported net's layers go by the names that summary() shows. "
            'Write net.gemm0 for one, or net.up_to("relu3") for the part that ends there'
        )

    def cast(self, dtype: DTypeLike) -> None:
        super().cast(dtype)
        self._inputs, self._outputs = (
            tuple(x._replace(dtype=np.dtype(dtype)) if x.is_float else x for x in ports)
            for ports in (self._inputs, self._outputs)
        )
        self._constants = {
            name: x.astype(dtype) if np.issubdtype(x.dtype, np.floating) else x
            for name, x in self._constants.items()
        }

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        if len(inputs) != len(self._inputs):
            count, names = len(self._inputs), ", ".join(x.name for x in self._inputs)
            wanted = f"{count} input{'s' * (count != 1)} ({names})"
            raise TypeError(f"{self.name} takes {wanted}, got {len(inputs)}")
        given = {port.name: self._accepted(port, x) for port, x in zip(self._inputs, inputs)}
        sizes = {len(given[name]) for name in self._batched}
        if len(sizes) > 1:
            raise ShapeError(f"expected one batch size, got shapes {[x.shape for x in inputs]}")
        # A trace takes the same ops at every batch size, so that export can compare them.
        if self._fixed and (sizes != {self._fixed} or plans.is_tracing()):
            outputs = self._run_freed(given, self._fixed, sizes.pop())
        else:
            outputs = self._run_steps(given, {})
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _accepted(self, port: Port, x: Tensor) -> Tensor:
        x = as_tensor(x)
        if port.shape is not None:
            wanted = (None, *port.shape[1:]) if port.name in self._batched else port.shape
            if len(wanted) != x.ndim or any(n not in (None, m) for n, m in zip(wanted, x.shape)):
                raise ShapeError(_shape_advice(port.name, wanted, x.shape))
        if port.dtype is None:
            return x
        if x.dtype is np.uint8 and port.is_float:
            raise ShapeError(
                f"expected floats, got uint8 pixels of shape {x.shape}. Scale them as in the "
                "net's training, for example with transforms.ToTensor() and Normalize"
            )
        if port.dtype.kind in "iu" and np.issubdtype(x.dtype, np.floating):
            low, high = (
                max(np.iinfo(port.dtype).min, -(2**31)),
                min(np.iinfo(port.dtype).max, 2**31),
            )
            x = ops.as_index(
                x, low=low, high=high + 1, what=f"the {port.dtype} input {port.name!r}"
            )
        return x.astype(working(port.dtype), copy=False)

    def _run_steps(self, given: dict[str, Tensor], growth: Mapping[Step, Growth]) -> list[Tensor]:
        values = Values(self._constants)
        values.update(given)
        for step, finished in self._program:
            if not step.guards or step.is_reached(values):
                arguments = step.arguments(values)
                if self._fixed and step in growth:
                    batch = len(given[self._batched[0]])
                    arguments = grown(arguments, growth[step], self._fixed, batch)
                layer = step.layer.forward if step.is_arithmetic else getattr(self, step.name)
                step.run(layer, arguments, values)
            values.forget(finished)
        return [_as_output(port, values) for port in self._outputs]

    def _run_freed(self, given: dict[str, Tensor], fixed: int, batch: int) -> list[Tensor]:
        """Run any batch size: all at once, or else one batch after another."""
        if not self._growth:
            found = find_growth(self._program, self._constants, given, self._batched, fixed)
            self._growth.append(found)
        if self._growth[0] is not None or batch == fixed:
            return self._run_steps(given, self._growth[0] or {})
        parts = []
        for start in range(0, 0 if batch % fixed else batch, fixed):
            part = {name: given[name][start : start + fixed] for name in self._batched}
            outputs = self._run_steps(given | part, {})
            parts.append(
                [shaped(y, 1, *y.shape) if y.shape[:1] != (fixed,) else y for y in outputs]
            )
        if not parts or any(len(y) != fixed for y in parts[0]):
            raise ShapeError(
                f"the file is fixed at a batch size of {fixed}, and cannot take {batch}. "
                "Export it with a dynamic batch axis"
            )
        return [ops.concat(*same, axis=0) for same in zip(*parts)]


def _as_output(port: Port, values: Values) -> Tensor:
    y = values[port.name]
    if port.dtype is not None and port.dtype in (np.bool_, np.float16):
        return y.astype(port.dtype)
    return y.copy() if port.name in values.settled else y  # or a write would change a constant


def _shape_advice(name: str, wanted: tuple[int | None, ...], got: tuple[int, ...]) -> str:
    sizes = [str(n or ("any" if axis else "batch")) for axis, n in enumerate(wanted)]
    message = f"expected the input {name!r} in shape ({', '.join(sizes)}), got {got}. "
    if len(got) == len(wanted) - 1:
        return message + "For one example, add a batch axis: x.expand_dims(0)"
    if len(got) == len(wanted) == 4 and wanted[1] == got[3] != got[1]:
        return message + "Put the channels first: x.transpose((0, 3, 1, 2))"
    if len(got) == len(wanted) == 4 and wanted[3] == got[1] != got[3]:
        return message + "Put the channels last: x.transpose((0, 2, 3, 1))"
    return message + "Only the batch size is free: export the file with other or dynamic sizes"
