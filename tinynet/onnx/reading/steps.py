"""What an imported net is made of: a layer for each node, and the wiring between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinynet.core.op import FLOAT32
from tinynet.core.tape import Mode
from tinynet.gluon.block import Block
from tinynet.gluon.parameter import Parameter
from tinynet.onnx.reading.operators import OPERATORS
from tinynet.tensor import Tensor

type Argument = Tensor | list[int] | float | None
type Layer = Callable[..., Tensor | Sequence[Tensor]]
type Program = list[tuple[Step, set[str]]]
type Guards = tuple[tuple[str, bool], ...]  # the conditions of the Ifs round a node, and each side


class Port(NamedTuple):
    """One of the file's inputs or outputs. None is what the file leaves open."""

    name: str
    shape: tuple[int | None, ...] | None = None
    dtype: np.dtype | None = None

    @property
    def is_float(self) -> bool:
        return self.dtype is not None and self.dtype.kind == "f"


def working(dtype: np.dtype) -> np.dtype:
    """float16 becomes float32, which has kernels, and in which small updates are not lost."""
    return FLOAT32 if dtype == np.float16 else dtype


class OnnxLayer(Block):
    """One node. It holds the inputs that are weights, and is called with the others."""

    def __init__(
        self,
        kind: str,
        attributes: dict[str, object],
        weights: Mapping[int, Parameter],
        prefix: str,
    ) -> None:
        super().__init__(prefix)
        self.kind, self.attributes = kind, attributes
        self.weight_names = {slot: OPERATORS[kind].input_name(slot) for slot in sorted(weights)}
        for slot, name in self.weight_names.items():
            setattr(self, name, weights[slot])

    def forward(self, *arguments: Argument) -> Tensor | Sequence[Tensor]:
        inputs = list(arguments)
        for slot, name in self.weight_names.items():
            inputs.insert(slot, getattr(self, name).data())
        return OPERATORS[self.kind].function(*inputs, **self.attributes)

    def _settings(self) -> str:
        return ", ".join([self.kind, *[f"{key}={value}" for key, value in self.attributes.items()]])


@dataclass(frozen=True, eq=False)
class Step:
    """Where a layer's inputs come from, and what its outputs are called."""

    name: str
    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    known: frozenset[int]  # the inputs that the layer takes as Python numbers
    guards: Guards
    layer: Block  # the file's own, even once the net has another in its place
    is_arithmetic: bool  # on shapes: no part of the net's tree, and run even in a trace

    @property
    def reads(self) -> list[str]:
        return [*self.inputs, *[condition for condition, _ in self.guards]]

    def is_reached(self, values: Values) -> bool:
        return all(bool(np.all(values.numbers(name))) == taken for name, taken in self.guards)

    def arguments(self, values: Values) -> list[Argument]:
        return [
            None if not name else values.numbers(name) if n in self.known else values[name]
            for n, name in enumerate(self.inputs)
        ]

    def run(self, layer: Layer, arguments: Sequence[Argument], values: Values) -> None:
        """Add this step's outputs to `values`."""
        if self.is_arithmetic:
            with Mode(trace=None, recording=False):
                result = layer(*arguments)
            values.settled.update(self.outputs)
        else:
            result = layer(*arguments)
        values.update(zip(self.outputs, [result] if isinstance(result, Tensor) else result))


class Values(dict[str, Tensor]):
    """The tensors of one call, by name. Those in `settled` follow from shapes alone."""

    def __init__(self, constants: Mapping[str, Tensor]) -> None:
        super().__init__(constants)
        self.settled = set(constants)

    def forget(self, names: set[str]) -> None:
        for name in names:
            self.pop(name, None)

    def numbers(self, name: str) -> list[int] | float:
        if name not in self.settled:
            return self[name].tolist()
        with Mode(trace=None):
            return self[name].tolist()


def needed(steps: Sequence[Step], outputs: Sequence[Port]) -> Program:
    """The steps that the outputs depend on, each with the values that no later one reads."""
    wanted, kept = {y.name for y in outputs}, []
    for step in reversed(steps):
        if not wanted.isdisjoint(step.outputs):
            kept.append((step, set(step.reads) - wanted))
            wanted.update(step.reads)
    return kept[::-1]
