"""Note the ops of one outermost block call, and run them when it ends or values are needed."""

import os
import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any
from weakref import ref

import numpy as np

from tinynet import kernels
from tinynet.core import ops
from tinynet.core.graph import Step, Value
from tinynet.core.op import Op, Settings, Spec
from tinynet.core.storage import Storage, all_pending
from tinynet.core.tape import Mode, state
from tinynet.plans import collector, tree
from tinynet.plans.plan import Input, Plan, WrongValue
from tinynet.plans.tree import Noted
from tinynet.tensor import Tensor, writing
from tinynet.tensor.apply import run

# A loop is cut where it reads a weight more often than this, so its stretches repeat and share
# plans, however long it is. Like all cuts, these depend on the graph alone.
MOST_READS = 8

if hasattr(os, "register_at_fork"):  # a thread that does not live on may have held its lock
    os.register_at_fork(after_in_child=lambda: setattr(state, "spare", None))


def deferring(function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> Any:
    """Call `function`, and run the ops that it asks for as few plans. None outlives the call."""
    notebook, state.spare = state.spare or Notebook(), None
    try:
        state.trace = notebook.storage.writer = notebook
        all_pending.add(notebook)
        try:
            result = function(*args, **options)
        finally:
            state.trace = None
            notebook.flush(is_last=True)
    except Exception:
        if notebook.met_wrong_value:
            notebook.undo_updates()
        raise
    finally:
        state.trace = None  # again, in case an interrupt left a plan half made
        all_pending.discard(notebook)
        notebook.storage.writer = None  # a reference cycle
    if not (notebook.overwritten or notebook.met_wrong_value):  # it is as good as new
        state.spare = notebook
    return result


def split() -> None:
    """End the plan here, so that what follows may share one with other calls."""
    if state.trace and state.trace.deferred:
        state.trace.flush()


class Notebook:
    """The ops that were asked for since the last flush, as a place in the tree of all such.

    A noted result is a Tensor that has `storage` as its own, and a node of the tree as its data.
    Any thread that needs its values may flush.
    """

    def __init__(self) -> None:
        self.deferred, self.dry = True, False
        self.lock = threading.RLock()
        self.storage = Storage()
        self.scope: tuple[Any, ...] = ()  # the blocks that are being called, outermost first
        self.overwritten: list[tuple[Tensor, np.ndarray]] = []  # by plans before the last
        self.met_wrong_value = False
        self._turn_page()

    def _turn_page(self) -> None:
        self.last = tree.root
        self.inputs: dict[Tensor, Noted] = {}
        self.reordered: dict[Tensor, np.ndarray] = {}  # for those that are not in C order
        self.rereads: dict[Tensor, int] = {}
        self.updated: list[Tensor] = []
        self.results: list[ref[Tensor]] = []
        self.scopes: list[tuple[Any, ...]] = []

    def note(self, op: Op, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        if op.views:
            if op is ops.index and self._picks_at_once(inputs):
                return run(op, inputs, settings)
        elif op.updates:
            for position in op.updates:
                if not inputs[position]._steady:  # a plan overwrites only whole inputs in C order
                    self.flush()
                    with Mode(trace=None):
                        return run(op, inputs, settings)
        with self.lock:
            storage, known, key = self.storage, self.inputs, [op, state.recording]
            for x in inputs:
                if x._storage is storage:
                    key.append(x._data)
                elif x._storage.writer:
                    break
                elif x not in known:
                    form, last = x._steady or self._form(x), self.last
                    self.last = known[x] = last.next.get(form) or last.add_input(form, x)
                    key.append(self.last)
                elif self._ends_stretch(x):
                    break
                else:
                    key.append(known[x])
            else:
                if settings:
                    key += settings.items()
                call = tuple(key)
                node = self.last.next.get(call) or self.last.add_op(call, len(inputs), settings)
                output = Tensor.wrap(node, storage)
                self.last, output._link = node, node.link
                self.results.append(ref(output))
                self.scopes.append(self.scope)
                if node.needs_care:
                    self._after(op, inputs)
                return output
        (x._storage.writer or self).flush()  # outside the lock, as it may be another thread's
        return self.note(op, inputs, settings)

    def _picks_at_once(self, inputs: Sequence[Tensor]) -> bool:
        """A view of known values is free, and only its values tell how much a mask picks."""
        if len(inputs) == 1:
            return inputs[0]._storage is not self.storage
        return any(x._data.dtype == bool for x in inputs[1:])

    def _ends_stretch(self, x: Tensor) -> bool:
        """Count another read of an input."""
        self.rereads[x] = count = self.rereads.get(x, 0) + 1
        return count >= MOST_READS and bool(x._steady and self.results)

    def _form(self, x: Tensor) -> Hashable:
        """All that a plan assumes of an input. Kernels take C order or channels-last."""
        array, last = x._data, False
        if type(array) is not np.ndarray or not array.flags.c_contiguous:
            array = x._values()
            last = kernels.is_channels_last(array)
            self.reordered[x] = array if last else kernels.c_ordered(array)
        return array.shape, array.dtype, last, x._link is None

    def _after(self, op: Op, inputs: Sequence[Tensor]) -> None:
        for position in op.updates:
            self.updated.append(inputs[position])
            inputs[position]._storage.writer = self
        if len(self.results) >= tree.MOST_OPS:
            self.flush()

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
            alive = [y for result in self.results if (y := result()) is not None]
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
                if not self.last.plans:
                    self.last.prune()
                self._turn_page()

    def _run(self, alive: list[Tensor]) -> None:
        inputs, wanted = list(self.inputs), [y._data for y in alive]
        arrays = [x._data for x in inputs]
        if self.reordered:
            arrays = list(map(self.reordered.get, inputs, arrays))
        key = kernels.choice.path, *wanted
        plan = self.last.plans.get(key)
        if plan is None:
            forms = [
                Input(node, bool(node.link), bool(x._steady), not array.flags.c_contiguous)
                for (x, node), array in zip(self.inputs.items(), arrays)
            ]
            with collector.paused():
                plan = Plan(forms, self.steps, wanted)
            tree.keep(plan, self.last, key)
        plan.used = next(tree.clock)
        try:
            plan.run(inputs, arrays, alive, self.scopes[0][:1])
        except WrongValue as stop:
            error = stop.error
            scope = self.scopes[[step.output for step in self.steps].index(stop.step.output)]
        else:
            return
        if scope:
            error.args = (f"{scope[-1].name} ({type(scope[-1]).__name__}): {error}",)
        self.met_wrong_value = True
        raise error

    def undo_updates(self) -> None:
        """Put back the statistics that earlier plans of this call moved."""
        for x, before in reversed(self.overwritten):
            with writing((x,)) as (memory,):
                memory[...] = before
