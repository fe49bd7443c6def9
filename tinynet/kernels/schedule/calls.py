"""Kernel calls, and how their work is dealt out. Costs are rough counts of CPU cycles."""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from tinynet.kernels.schedule.kernel import Arguments, Kernel
from tinynet.kernels.schedule.views import View

TASK_COST = 4_000  # the least that is worth handing to another thread
BATCH_TASK_COST = 60_000
MOST_TASKS, MOST_BATCH_TASKS = 32, 16  # each of the latter keeps weight gradients of its own


class Axis:
    """Items, such as samples, dealt out to tasks. The count of tasks never depends on the threads.

    Calls that follow each other on one axis form a chain, and each chunk of items goes through all
    of them while it is in cache. A task gets a multiple of `grain` items.
    """

    __slots__ = ("grain", "items", "tasks")

    def __init__(self, items: int, tasks: int, grain: int = 1) -> None:
        self.items, self.tasks, self.grain = items, tasks, grain

    def mine(self, view: View, axis: int = 0) -> View:
        """The view, marked `own` if the items are runs of that axis of it."""
        return view.by_item(self.items, axis) if self is not ALONE else view


ALONE = Axis(1, 1)  # for work that one thread does


def divided(units: int, cost: float, grain: int = 1, most: int = MOST_TASKS) -> Axis:
    """An axis of its own for that much work. A power of two divides evenly among most CPUs."""
    tasks = min(cost / TASK_COST, -(-units // grain), most, MOST_TASKS)
    return Axis(units, 2 ** int(math.log2(tasks)), grain) if tasks >= 2 else ALONE


def batch_axis(samples: int, cost: float) -> Axis | None:
    """The axis for a whole net, if its batch divides well. Otherwise each call is divided."""
    most = min(cost / BATCH_TASK_COST, MOST_BATCH_TASKS)
    if samples < 8 or most < 2:
        return None
    return Axis(samples, samples if samples <= most else 2 ** int(math.log2(min(most, samples))))


class Timing(Enum):
    IN_TURN = "after the calls before it, so that what they wrote is still in cache"
    ASIDE = "the same, but the calls after it need not wait"
    EARLY = "as soon as its inputs allow"


class Hints(NamedTuple):
    """What the schedule and the profile would like to know about a call."""

    least_chunk: int = 1  # items that it needs at once to run well
    timing: Timing = Timing.IN_TURN
    flops: float = 0
    label: str = ""
    multiply_adds: int = 0  # of vectors, if it fetches ahead meanwhile


PLAIN, EARLY = Hints(), Hints(timing=Timing.EARLY)


class Call:
    """A kernel over `units` pieces of work. With no axis, a Python function of arrays."""

    __slots__ = ("address", "arguments", "axis", "function", "hints", "name")
    function: Callable[..., None]

    def __init__(
        self, kernel: Kernel, axis: Axis, units: int, hints: Hints = PLAIN, **values: object
    ) -> None:
        self.name, self.axis, self.hints, self.arguments = kernel.name, axis, hints, Arguments()
        self.arguments.words.append(units // axis.items)
        self.address = kernel.bind(values, self.arguments)

    @property
    def cells(self) -> int:
        """Roughly how many it reads and writes."""
        return sum([min(view.size, view.buffer.size) for view in self.arguments.views])

    @staticmethod
    def in_numpy(
        name: str, function: Callable[..., np.ndarray], target: View, *sources: View
    ) -> Call:
        """`target[...] = function(*sources)`, for what has no kernel."""

        @np.errstate(all="ignore")
        def run(result: np.ndarray, *arrays: np.ndarray) -> None:
            result[...] = function(*arrays)

        call = object.__new__(Call)
        call.name, call.axis, call.hints, call.arguments = name, ALONE, PLAIN, Arguments()
        call.address, call.function = 0, run
        for view in target, *sources:
            call.arguments.address(view, view is not target, view is target)
        return call
