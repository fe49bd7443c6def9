"""A traced computation, as plain data."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from tinynet.core.errors import NeedsValuesError
from tinynet.core.op import Op, Settings, Shape


class Value:
    """An array in a graph. It has a shape and a dtype, and no values yet."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Shape, dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise NeedsValuesError(
            f"a tensor of shape {self.shape} has no values to read: it was traced for its shape "
            "alone, or the call that was to compute it raised"
        )

    def __repr__(self) -> str:
        return f"Value({self.shape}, {self.dtype})"


@dataclass(eq=False, slots=True)
class Step:
    """One op applied."""

    op: Op
    inputs: tuple[Value, ...]
    settings: Settings
    output: Value
    recorded: bool = False  # whether the tape was running
    scope: tuple[Any, ...] = ()  # the blocks that were being called, outermost first
    parts: Sequence[Step] = ()  # the steps that it was expanded to

    @property
    def is_view(self) -> bool:
        return self.op.views and len(self.inputs) == 1


@dataclass(eq=False)
class Graph:
    inputs: list[Value]
    steps: list[Step]
    outputs: list[Value]
    constants: dict[Value, np.ndarray] = field(default_factory=dict)
    updates: dict[int, Value] = field(default_factory=dict)  # new contents for these inputs
    heads_of: list[int] = field(default_factory=list)  # backward: each input's forward output

    def readers(self) -> dict[Value, list[Step | None]]:
        """The steps that read each value. None stands for the graph's caller."""
        found: dict[Value, list[Step | None]] = defaultdict(list)
        for step in self.steps:
            for value in step.inputs:
                found[value].append(step)
        for value in self.outputs:
            found[value].append(None)
        return found


def needed_steps(steps: Sequence[Step], outputs: Iterable[Value]) -> list[Step]:
    """Drop the steps that no output depends on."""
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if step.output in wanted:
            wanted.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def view_bases(steps: Iterable[Step]) -> dict[Value, Value]:
    """For each view, the value whose memory it shows."""
    bases: dict[Value, Value] = {}
    for step in steps:
        if step.is_view:
            bases[step.output] = bases.get(step.inputs[0], step.inputs[0])
    return bases
