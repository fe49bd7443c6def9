"""Free the batch size of a file that was exported with a fixed one.

Such a file has its batch size among its constants, where a 1 may mean anything. So the net is run
on one batch and on two, side by side. Wherever a constant stops the larger run from growing, it is
made to follow the batch, and every value is checked: the second half must equal the smaller run.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import NamedTuple

import numpy as np

from tinynet import kernels
from tinynet.core import ops
from tinynet.core.op import Shape
from tinynet.core.tape import Mode
from tinynet.onnx.reading.steps import Argument, Program, Step, Values
from tinynet.tensor import Tensor

type Growth = dict[int, int]  # the arguments of a step that must grow, each with its batch axis

FORKS = 4  # how many guesses back the search may go
PATIENCE = 16  # and how many times it may take each step, on average
TOLERANCE = 1e-3  # of a value's largest cell: sums may be ordered differently in the two runs


class Place(NamedTuple):
    """Where the batch lies: along `axis`, once in each of `outer` equal stretches."""

    axis: int
    outer: int = 1


def grown(arguments: list[Argument], growth: Growth, fixed: int, batch: int) -> list[Argument]:
    """The arguments for `batch` examples, from those for `fixed`."""
    arguments = list(arguments)
    for slot, axis in growth.items():
        x = arguments[slot]
        if isinstance(x, list):
            arguments[slot] = [*x[:axis], x[axis] * batch // fixed, *x[axis + 1 :]]
        elif isinstance(x, Tensor):
            shape = (*x.shape[:axis], x.shape[axis] * batch // fixed, *x.shape[axis + 1 :])
            arguments[slot] = ops.broadcast_to(ops.narrow(x, axis, 0, 1), shape=shape)
    return arguments


def find_growth(
    program: Program,
    constants: Mapping[str, Tensor],
    inputs: Mapping[str, Tensor],
    batched: Sequence[str],
    fixed: int,
) -> dict[Step, Growth] | None:
    """What must grow in each step, or None if that does not give the file's results."""
    trial, source = Trial(constants, fixed), np.random.default_rng(0)
    with Mode(trace=None, recording=False, training=False), kernels.force("reference"):
        for name, x in inputs.items():
            shape = (2 * fixed, *x.shape[1:]) if name in batched else x.shape
            cells = source.uniform(0, 2, shape)  # so that whole numbers are 0 and 1
            trial.large[name] = trial.small[name] = Tensor(cells, x.dtype)
            if name in batched:
                trial.small[name], trial.places[name] = Tensor(cells[fixed:], x.dtype), Place(0)
        return _search(trial, program)


def _search(trial: Trial, program: Program) -> dict[Step, Growth] | None:
    """Take the steps in order. After a failure, go back and guess otherwise at a recent Reshape."""
    forks: deque[tuple[int, int, Trial]] = deque(maxlen=FORKS)
    position = guess = 0
    for _ in range(PATIENCE * (len(program) + 1)):
        if position == len(program):
            return trial.growth
        step, finished = program[position]
        try:
            if step.is_reached(trial.small):
                axes = trial.lead(step)
                if len(axes) > guess + 1:
                    forks.append((position, guess + 1, trial.copy()))
                trial.follow(step, axes[guess])
        except ValueError, IndexError, KeyError:
            if not forks:
                break
            position, guess, trial = forks.pop()
        else:
            trial.small.forget(finished)
            trial.large.forget(finished)
            position, guess = position + 1, 0
    return None


class Trial:
    """The two runs, so far."""

    def __init__(self, constants: Mapping[str, Tensor], fixed: int) -> None:
        self.fixed = fixed
        self.small, self.large = Values(constants), Values(constants)
        self.places: dict[str, Place] = {}
        self.growth: dict[Step, Growth] = {}

    def copy(self) -> Trial:
        twin = copy(self)
        twin.small, twin.large = copy(self.small), copy(self.large)
        twin.places, twin.growth = copy(self.places), copy(self.growth)
        return twin

    def _source(self, step: Step) -> str | None:
        """The step's first input that holds the batch."""
        return next((name for name in step.inputs if name in self.places), None)

    def lead(self, step: Step) -> list[int]:
        """Take the step in the smaller run. Returns the axes that may now hold the batch."""
        step.run(step.layer.forward, step.arguments(self.small), self.small)
        if not (source := self._source(step)):
            return [0]
        place, before, after = self.places[source], self.small[source], self.small[step.outputs[0]]
        if step.kind == "Reshape":
            return _axes_after_reshape(before.shape, place, after.shape, self.fixed)
        return [place.axis + after.ndim - before.ndim]

    def follow(self, step: Step, axis: int) -> None:
        """Take the step in the larger run. It raises if that cannot keep up."""
        if not step.is_reached(self.large):
            raise ValueError("the file branches on the batch size")
        if step.kind not in ("Reshape", "Resize"):
            with suppress(ValueError):
                return self._try(step, {})
        self.growth[step] = growth = self._stuck(step, axis)
        return self._try(step, growth)

    def _stuck(self, step: Step, axis: int) -> Growth:
        """The arguments that have the batch size where the batch lies, and have not grown."""
        growth: Growth = {}
        if not (source := self._source(step)):
            return growth
        place, before, after = self.places[source], self.small[source], self.small[step.outputs[0]]
        for slot, (a, b) in enumerate(zip(step.arguments(self.small), step.arguments(self.large))):
            if isinstance(a, Tensor) and isinstance(b, Tensor) and a.shape == b.shape:
                at = 0 if a.ndim == 1 else place.axis + a.ndim - before.ndim
                if at >= 0 and a.shape[at] == before.shape[place.axis]:
                    growth[slot] = at
            elif isinstance(a, list) and isinstance(b, list) and len(a) == after.ndim:
                is_size = step.kind in ("Reshape", "Expand", "Resize") and type(a[axis]) is int
                if is_size and a[axis] == b[axis] == after.shape[axis]:
                    growth[slot] = axis
        return growth

    def _try(self, step: Step, growth: Growth) -> None:
        arguments = grown(step.arguments(self.large), growth, self.fixed, 2 * self.fixed)
        step.run(step.layer.forward, arguments, self.large)
        inputs = step.inputs[:1] if step.kind == "CastLike" else step.inputs
        inherited = [self.places[name].outer for name in inputs if name in self.places]
        for name in step.outputs:
            if inherited and not step.is_arithmetic and name in self.small:
                small, large = self.small[name].asnumpy(), self.large[name].asnumpy()
                self.places[name] = _place(small, large, inherited)


def _axes_after_reshape(before: Shape, place: Place, after: Shape, fixed: int) -> list[int]:
    """The axes that may hold the batch, likeliest first. Only a batch of 1 has several."""
    outer = math.prod(before[: place.axis]) * place.outer
    possible = [
        axis
        for axis in range(len(after))
        if outer % math.prod(after[:axis]) == 0 == math.prod(after[: axis + 1]) % (outer * fixed)
    ]
    # It is most often an axis of its own. Else it leads one, as in (time, batch * heads, features).
    alone = [axis for axis in possible if after[axis] == fixed]
    leading = [axis for axis in possible[::-1] if axis < len(after) - 1]
    return list(dict.fromkeys(alone + leading + possible))


def _place(small: np.ndarray, large: np.ndarray, likely: Sequence[int]) -> Place:
    """Where `small` is the second half of `large`."""
    axes = [axis for axis, (n, m) in enumerate(zip(small.shape, large.shape)) if n != m]
    if len(axes) == 1 and (small.ndim, 2 * small.size) == (large.ndim, large.size):
        (axis,), small = axes, small.astype(np.float32, copy=False)
        slack = TOLERANCE * np.abs(small).max(initial=0, where=np.isfinite(small))
        for outer in *likely, *range(1, small.shape[axis] + 1):
            if small.shape[axis] % outer == 0:
                half = large.reshape(math.prod(small.shape[:axis]) * outer, 2, -1)[:, 1]
                if np.allclose(half.reshape(small.shape), small, 0, slack, equal_nan=True):
                    return Place(axis, outer)
    raise ValueError("the examples of a batch are not kept apart")
