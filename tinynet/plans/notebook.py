"""Note the ops of one outermost block call, and run them when it ends or values are needed."""

import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tinynet import kernels
from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.op import Op, Settings, Spec
from tinynet.core.storage import Storage, all_pending
from tinynet.core.tape import state
from tinynet.plans import tree
from tinynet.plans.plan import Input, Plan, WrongValue
from tinynet.plans.tree import Noted
from tinynet.tensor import Tensor, writing
from tinynet.tensor.apply import run

# A loop is cut where it reads a weight once more than this, so its stretches repeat and share
# plans, however long it is. Like all cuts, these depend on the graph alone.
MOST_READS = 8
MOST_OPS = 1024


def deferring(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call `function`, and run the ops that it asks for as few plans. None outlives the call."""
    notebook = Notebook()
    try:
        state.trace = notebook
        all_pending.add(notebook)
        try:
            return function(*args, **options)
        finally:
            state.trace = None
            notebook.flush(is_last=True)
    except Exception as error:
        if error is notebook.wrong_value:
            notebook.undo_updates()
        raise
    finally:
        all_pending.discard(notebook)
        notebook.storage.writer = notebook.wrong_value = None  # both are reference cycles


def split() -> None:
    """End the plan here, so that what follows may share one with other calls."""
    if state.trace and state.trace.deferred:
        state.trace.flush()


class Notebook:
    """The ops that were asked for since the last flush, as a place in the tree of all such.

    A noted result is a Tensor that has `storage` as its own, and a node of the tree as its data.
    Any thread that needs its values may flush.
    """

    deferred, dry = True, False

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.storage = Storage()
        self.storage.writer = self
        self.scope: tuple[Any, ...] = ()  # the blocks that are being called, outermost first
        self.overwritten: list[tuple[Tensor, np.ndarray]] = []  # by plans before the last
        self.wrong_value: Exception | None = None
        self._turn_page()

    def _turn_page(self) -> None:
        self.last = tree.root
        self.inputs: dict[Tensor, Noted] = {}
        self.arrays: list[np.ndarray] = []  # the inputs', each in an order that kernels read
        self.rereads: dict[Tensor, int] = {}
        self.updated: list[Tensor] = []
        self.results: list[weakref.ref[Tensor]] = []
        self.scopes: list[tuple[Any, ...]] = []

    def note(self, op: Op, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        if op is ops.index and self._picks_at_once(inputs):
            return run(op, inputs, settings)
        with self.lock:
            storage, parts = self.storage, [op, state.recording]
            for x in inputs:
                value = x._data if x._storage is storage else self._input(x)
                if value is None:
                    break
                parts.append(value)
            else:
                key = (*parts, *settings.items())
                self.last = node = self.last.next.get(key) or self.last.add_op(
                    key, op, key[2 : len(parts)], settings, state.recording
                )
                output = Tensor.wrap(node, storage)
                output._link = node.link
                self.results.append(weakref.ref(output))
                self.scopes.append(self.scope)
                for position in op.updates:
                    self.updated.append(inputs[position])
                    inputs[position]._storage.writer = self
                if len(self.results) >= MOST_OPS:
                    self.flush()
                return output
        (x._storage.writer or self).flush()  # outside the lock, as it may be another thread's
        return self.note(op, inputs, settings)

    def _picks_at_once(self, inputs: Sequence[Tensor]) -> bool:
        """A view of known values is free, and only its values tell how much a mask picks."""
        if len(inputs) == 1:
            return inputs[0]._storage is not self.storage
        return any(x._data.dtype == bool for x in inputs[1:])

    def _input(self, x: Tensor) -> Noted | None:
        """The graph's input that `x` is, or None if a flush has to come first."""
        if x._storage.writer:
            return None
        node = self.inputs.get(x)
        if node:
            if x._is_steady and self.results:
                self.rereads[x] = count = self.rereads.get(x, 0) + 1
                return node if count < MOST_READS else None
            return node
        array, last = x._data, False
        if type(array) is not np.ndarray or not array.flags.c_contiguous:
            array = x._values()
            last = kernels.is_channels_last(array)
            array = array if last else kernels.c_ordered(array)
        key = array.shape, array.dtype, last, x._link is None, x._is_steady
        node = self.last.next.get(key) or self.last.add_input(key, array, x._link is not None)
        self.last = self.inputs[x] = node
        self.arrays.append(array)
        return node

    def draw(self, sample: Callable[[], np.ndarray], spec: Spec) -> np.ndarray:
        """Random numbers are drawn at once, and so in the program's order."""
        return sample()

    @property
    def steps(self) -> list[Step]:
        """The ops that are waiting."""
        return [
            Step(node.op, node.inputs, node.settings, node, node.recorded)
            for node in self.last.path()
            if node.op
        ]

    def reads(self, storages: Collection[Storage]) -> bool:
        return any(x._storage in storages for x in tuple(self.inputs))

    def flush(self, is_last: bool = False) -> None:
        """Give values to each result that anything still holds, wherever it was kept."""
        with self.lock:
            alive = [y for ref in self.results if (y := ref()) is not None]
            updated = self.updated
            try:
                for x in updated:
                    x._storage.writer = None
                if updated and not is_last:
                    self.overwritten += [(x, x._data.copy()) for x in updated]
                if self.results:
                    self._run(alive)
            except BaseException:
                for y in alive:
                    if y._storage is self.storage:
                        y._data, y._link = Value(y.shape, y._data.dtype), None
                        y._storage = Storage()
                raise
            finally:
                self.last.prune()
                self._turn_page()

    def _run(self, alive: list[Tensor]) -> None:
        wanted = [y._data for y in alive]
        key = kernels.choice.path, *wanted
        plan = self.last.plans.get(key)
        if plan is None:
            inputs = [
                Input(node, node.link is not None, x._is_steady, not array.flags.c_contiguous)
                for (x, node), array in zip(self.inputs.items(), self.arrays)
            ]
            plan = Plan(inputs, self.steps, wanted)
            tree.keep(plan, self.last, key)
        plan.used = next(tree.clock)
        try:
            plan.run(list(self.inputs), self.arrays, alive, self.scopes[0][:1])
        except WrongValue as stop:
            error = stop.error
            scope = self.scopes[[step.output for step in self.steps].index(stop.step.output)]
        else:
            return
        if scope:
            error.args = (f"{scope[-1].name} ({type(scope[-1]).__name__}): {error}",)
        self.wrong_value = error
        raise error

    def undo_updates(self) -> None:
        for x, before in reversed(self.overwritten):
            with writing((x,)) as (memory,):
                memory[...] = before
