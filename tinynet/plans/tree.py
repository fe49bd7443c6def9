"""The sequences of ops seen before, as a tree. The path to a node names a whole graph.

Noting an op is one dict lookup from the last node, so a graph that comes back is never built,
hashed or compared. The tree holds only the paths to the plans that were used most recently.
"""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np

from tinynet.core.graph import Value
from tinynet.core.op import Op, Settings, Shape
from tinynet.core.tape import NOTED, Link
from tinynet.plans.plan import Plan
from tinynet.tensor import Tensor

MOST_OPS = 1024  # in one plan
STEPS_KEPT = 8192  # over all plans, since a plan's memory grows with its steps
STEPS_PER_PLAN = 32  # what a plan takes besides, in that measure


class Noted(Value):
    """The result of an op, or with no op a graph's input, after one sequence of earlier ones."""

    __slots__ = (
        "before", "inputs", "key", "length", "link", "needs_care", "next", "op", "plans",
        "recorded", "settings",
    )  # fmt: skip
    op: Op | None
    inputs: tuple[Noted, ...]
    settings: Settings
    recorded: bool
    needs_care: bool  # whether it updates an input, or fills a plan

    def __init__(self, shape: Shape, dtype: np.dtype, before: Noted | None, key: Hashable) -> None:
        self.shape, self.dtype, self.before, self.key = shape, dtype, before, key
        self.op = None
        self.link: Link | None = None
        self.next: dict[Hashable, Noted] = {}
        self.plans: dict[Hashable, Plan] = {}
        self.length: int = before.length if before else 0  # of the path, in ops

    def add_input(self, key: Hashable, x: Tensor) -> Noted:
        node = Noted(x.shape, x._data.dtype, self, key)
        node.link = x._link and NOTED
        return self.next.setdefault(key, node)

    def add_op(self, call: tuple[Any, ...], count: int, settings: Settings) -> Noted:
        """`call` is the op, whether the tape is running, `count` inputs, and then the settings.

        The shape rule runs here, so a wrong shape raises at its own line.
        """
        op, recording, inputs = call[0], call[1], call[2 : 2 + count]
        shape, dtype = op.spec(*inputs, **settings)
        node = Noted(shape, dtype, self, call)
        node.op, node.inputs, node.settings = op, inputs, settings
        node.length += 1
        node.needs_care = bool(op.updates) or node.length >= MOST_OPS
        node.recorded = recording and any(x.link for x in inputs)
        if node.recorded and (op.rules or op.composite or op.expands) and dtype.kind == "f":
            node.link = NOTED
        return self.next.setdefault(call, node)  # last, so that no thread finds it half made

    def path(self) -> list[Noted]:
        """The nodes that lead here, without the root."""
        nodes, node = [], self
        while node.before:
            nodes.append(node)
            node = node.before
        return nodes[::-1]

    def prune(self) -> None:
        """Cut off the end of the path, as far back as it leads to no plan."""
        node = self
        while node.before and not node.next and not node.plans:
            if node.before.next.get(node.key) is node:
                node.before.next.pop(node.key, None)
            node = node.before


root = Noted((), np.dtype(bool), None, None)
clock = itertools.count()
_kept: dict[Plan, tuple[Noted, Hashable]] = {}


def keep(plan: Plan, end: Noted, key: Hashable) -> None:
    """File a new plan at the end of its path, and drop the longest unused to make room.

    Threads may race here. At worst one drops a plan that another is about to need again.
    """
    end.plans[key], plan.used = plan, next(clock)
    others, _kept[plan] = list(_kept), (end, key)
    excess = sum(len(one.steps) + STEPS_PER_PLAN for one in (plan, *others)) - STEPS_KEPT
    for old in sorted(others, key=lambda one: one.used) if excess > 0 else ():
        if excess > 0 and (place := _kept.pop(old, None)):
            excess -= len(old.steps) + STEPS_PER_PLAN
            place[0].plans.pop(place[1], None)
            place[0].prune()
