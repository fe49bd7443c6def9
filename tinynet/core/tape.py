"""The record of what was computed, and the walk back through it."""

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tinynet.core.errors import MXNetError
from tinynet.core.op import Array, Spec
from tinynet.core.ops import unbroadcast


class State(threading.local):
    """Each thread's own modes. All are off in a new thread."""

    recording = False
    training = False
    trace: Any = None
    function_calls: Any = None  # a list, while check_grad looks for hand-written gradients


state = State()


class Mode:
    """A `with` block that sets some of this thread's modes, and restores them however it ends."""

    def __init__(self, **modes: Any) -> None:
        self.modes = modes
        self.before: list[dict[str, Any]] = []

    def __enter__(self) -> None:
        self.before.append({name: getattr(state, name) for name in self.modes})
        vars(state).update(self.modes)

    def __exit__(self, *_: object) -> None:
        vars(state).update(self.before.pop())


class Storage:
    """What the views of one array share: a count of the writes to it."""

    __slots__ = ("has_views", "version")

    def __init__(self) -> None:
        self.version, self.has_views = 0, False


_clock = itertools.count()


class Node:
    """One recorded call. It keeps arrays and never Tensors, so it is in no reference cycle."""

    __slots__ = ("outputs", "parents", "saved", "time", "versions", "watched")
    name = "input"
    owns_gradients = False  # whether `backward` returns new arrays, if not what it was given

    def __init__(
        self, inputs: Sequence[Any], outputs: Sequence[Spec], saved: Any, watched: Sequence[Storage]
    ) -> None:
        self.parents: list[Link | None] = [x._link for x in inputs]
        self.outputs, self.saved, self.time = outputs, saved, next(_clock)
        self.watched, self.versions = watched, [storage.version for storage in watched]

    def backward(self, grads: list[Array | None], wanted: list[bool]) -> Sequence[Array | None]:
        """From each output's gradient, give the gradient of each wanted input."""
        raise NotImplementedError

    def check(self) -> None:
        if self.saved is None:
            raise MXNetError(
                f"backward has already freed this graph (at {self.name}). Pass retain_graph=True "
                "to the first backward, or detach() values carried over from an earlier step"
            )
        if self.versions != [storage.version for storage in self.watched]:
            raise MXNetError(
                f"an array that {self.name} needs for its gradient was changed after the "
                "forward pass. Call backward before writing to it or stepping the optimizer"
            )

    def release(self) -> None:
        self.saved, self.parents, self.watched = None, [], []


class Leaf(Node):
    """Where a gradient ends up: the start of the graph for a tensor with `attach_grad()`."""

    __slots__ = ("fresh", "grad", "grad_req")

    def __init__(self, spec: Spec, grad: Array, grad_req: str) -> None:
        super().__init__((), (spec,), (), ())
        self.grad, self.grad_req = grad, grad_req
        self.fresh = False  # whether backward has run since the optimizer last did


Link = tuple[Node, int]  # a node, and which of its outputs


def history(heads: Sequence[Link]) -> list[Node]:
    """Every call that the heads came from, once each, oldest first."""
    seen = {node for node, _ in heads}
    waiting = list(seen)
    while waiting:
        for parent in waiting.pop().parents:
            if parent and type(parent[0]) is not Leaf and parent[0] not in seen:
                seen.add(parent[0])
                waiting.append(parent[0])
    return sorted(seen, key=lambda node: node.time)


def walk(
    heads: Sequence[Link],
    head_grads: Sequence[Array],
    is_target: Callable[[Link], bool],
    retain_graph: bool,
) -> tuple[dict[Link, Array], set[Link]]:
    """Backpropagate. Return each target's gradient, and the links whose gradient is unshared."""
    useful: dict[Node, list[bool]] = {}  # the nodes on the way to a target, and by which inputs
    for node in history(heads):
        wanted = [p is not None and (p[0] in useful or is_target(p)) for p in node.parents]
        if True in wanted or node.saved is None:
            node.check()
            useful[node] = wanted

    totals: dict[Link, Array] = {}
    unshared: set[Link] = set()

    def send(link: Link, grad: Array, owned: bool) -> None:
        spec, data = link[0].outputs[link[1]], grad._data
        if data.shape != spec.shape or data.dtype != spec.dtype:
            grad = unbroadcast(grad, spec)
        if link in totals:
            grad, owned = totals[link] + grad, True
        totals[link] = grad
        if owned:
            unshared.add(link)

    for link, grad in zip(heads, head_grads):
        if link[0] in useful or is_target(link):
            send(link, grad, False)
    for node, wanted in reversed(useful.items()):
        links = [(node, i) for i in range(len(node.outputs))]
        grads = [totals.get(link) if is_target(link) else totals.pop(link, None) for link in links]
        if grads[0] is not None or any(grad is not None for grad in grads):
            for parent, want, grad in zip(node.parents, wanted, node.backward(grads, wanted)):
                if parent and want and grad is not None:
                    passed_on = grad is grads[0] or grad._storage.has_views
                    send(parent, grad, node.owns_gradients and not passed_on)
        if not retain_graph:
            node.release()
    return totals, unshared
