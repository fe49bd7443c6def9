"""The record of what was computed, and the walk back through it."""

import itertools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from tinynet.core.errors import MXNetError
from tinynet.core.op import Array, Shaped
from tinynet.core.ops import unbroadcast
from tinynet.core.storage import Storage


class State(threading.local):
    """Each thread's own modes. All are off in a new thread."""

    def __init__(self) -> None:
        self.recording = self.training = False
        self.trace: Any = None  # from plans/: what notes the ops, in place of their running at once
        self.spare: Any = None  # the last such, which takes less time to use again than to make
        self.function_calls: list | None = None  # while check_grad looks for hand-written rules


state = State()


class Mode:
    """A `with` block that sets some of this thread's modes, and restores them however it ends."""

    __slots__ = ("before", "modes")

    def __init__(self, **modes: Any) -> None:
        self.modes = modes
        self.before: list[dict[str, Any]] = []

    def __enter__(self) -> None:
        now = state.__dict__
        self.before.append({name: now[name] for name in self.modes})
        now.update(self.modes)

    def __exit__(self, *_: object) -> None:
        state.__dict__.update(self.before.pop())


_clock = itertools.count()
NO_TAPS: Mapping[int, Leaf] = {}


class Node:
    """One recorded call. It keeps arrays and never Tensors, so it is in no reference cycle."""

    __slots__ = ("outputs", "parents", "saved", "taps", "time", "versions", "watched")
    name = "input"
    owns_gradients = False  # whether `backward` returns new arrays, if not what it was given
    finishes_gradients = False  # whether all are new, and have their inputs' shapes and dtypes
    inner: Sequence[int] = ()  # the outputs that other outputs were computed from

    def __init__(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Shaped],
        saved: Any,
        watched: Sequence[Storage],
    ) -> None:
        self.parents: list[Link | None] = [x._link for x in inputs]
        self.outputs, self.saved, self.time = outputs, saved, next(_clock)
        self.watched, self.versions = watched, [storage.version for storage in watched]
        self.taps = NO_TAPS  # the outputs that were given a `grad` of their own

    def backward(self, grads: list[Array | None], wanted: list[bool]) -> Sequence[Array | None]:
        """From each output's gradient, give that of each wanted input, and then `inner` output."""
        raise NotImplementedError

    def check(self) -> None:
        if self.saved is None:
            self.refuse_freed()
        if self.versions != [storage.version for storage in self.watched]:
            self.refuse_changed()

    def refuse_freed(self) -> NoReturn:
        raise MXNetError(
            f"backward has already freed this graph (at {self.name}). Pass retain_graph=True "
            "to the first backward, or detach() values carried over from an earlier step"
        )

    def refuse_changed(self) -> NoReturn:
        raise MXNetError(
            f"an array that {self.name} needs for its gradient was changed after the "
            "forward pass. Call backward before writing to it or stepping the optimizer"
        )

    def release(self) -> None:
        self.saved, self.parents, self.watched = None, [], []


class Leaf(Node):
    """Where a gradient ends up: the start of the graph for a tensor with `attach_grad()`."""

    __slots__ = ("fresh", "grad", "grad_req", "one_pass")

    def __init__(self, spec: Shaped, grad: Array, grad_req: str) -> None:
        super().__init__((), (spec,), (), ())
        self.grad, self.grad_req = grad, grad_req
        self.fresh = False  # whether backward has run since the optimizer last did
        self.one_pass = False  # whether it is an error to overwrite a fresh gradient


type Link = tuple[Node, int]  # a node, and which of its outputs

NOTED: Link = (Node((), (), (), ()), 0)  # for a recorded result that has not been computed yet


def history(heads: Sequence[Link]) -> list[Node]:
    """Every call that the heads came from, once each, oldest first."""
    seen = {node for node, _ in heads}
    waiting = list(seen)
    while waiting:
        for parent in waiting.pop().parents:
            if parent and type(node := parent[0]) is not Leaf and node not in seen:
                seen.add(node)
                waiting.append(node)
    return sorted(seen, key=operator.attrgetter("time"))


def walk(
    heads: Sequence[Link],
    head_grads: Sequence[Array],
    is_target: Callable[[Link], bool],
    retain_graph: bool,
) -> tuple[dict[Link, Array], set[Link]]:
    """Backpropagate. Return each target's gradient, and the links whose gradient may be shared."""
    useful = {}  # the nodes on the way to a target, and by which of their sources
    for node in history(heads):
        sources = node.parents + [(node, i) for i in node.inner] if node.inner else node.parents
        wanted = [p is not None and (p[0] in useful or is_target(p)) for p in sources]
        if True in wanted or node.saved is None:
            useful[node] = sources, wanted

    totals: dict[Link, Array] = {}
    shared: set[Link] = set()

    def send(link: Link, grad: Array, owned: bool) -> None:
        spec, data = link[0].outputs[link[1]], grad._data
        if data.shape != spec.shape or data.dtype != spec.dtype:
            grad = unbroadcast(grad, spec)
        if link in totals:
            grad = totals[link] + grad
            shared.discard(link)
        elif not owned:
            shared.add(link)
        totals[link] = grad

    for link, grad in zip(heads, head_grads):
        if link[0] in useful or is_target(link):
            send(link, grad, False)
    for node, (sources, wanted) in reversed(useful.items()):
        grads = []
        for i in range(len(node.outputs)):
            link = node, i
            grads.append(totals.get(link) if is_target(link) else totals.pop(link, None))
        if grads[0] is None and all(grad is None for grad in grads):
            continue
        node.check()
        found, finished = node.backward(grads, wanted), node.finishes_gradients
        for source, grad in itertools.compress(zip(sources, found), wanted):
            if grad is None or source is None:
                continue
            if finished and source not in totals:
                totals[source] = grad
            else:
                passed_on = grad is grads[0] or grad._storage.has_views
                send(source, grad, node.owns_gradients and not passed_on)
        if not retain_graph:
            node.release()
    return totals, shared
