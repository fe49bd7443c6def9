"""Look inside a net: list its blocks, and keep what each was given and gave back."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tinynet.gluon.parameter import Parameter


class Part(NamedTuple):
    """A block, as one of a net's."""

    label: str  # its attribute path and class, as in "2.body.0 Conv2D"
    is_layer: bool  # whether it has no blocks inside it
    params: list[tuple[str, Parameter]]  # its own, by attribute


class Call(NamedTuple):
    block: Any
    inputs: tuple[Any, ...]
    output: Any


def parts(net: Any) -> dict[Any, Part]:
    """The net and every block in it, parents first. A shared block goes by its first path."""
    found: dict[Any, Part] = {}

    def visit(path: str, block: Any) -> None:
        if block not in found:
            label, children = f"{path[:-1]} {type(block).__name__}".strip(), block._child_blocks()
            found[block] = Part(label, not children, block._members(Parameter))
            for key, child in children:
                visit(f"{path}{key}.", child)

    visit("", net)
    return found


def watch(net: Any, inputs: Sequence[Any]) -> list[Call]:
    """The calls that `net(*inputs)` makes, in the order in which they return."""
    calls: list[Call] = []
    hooks = [b.register_forward_hook(lambda *call: calls.append(Call(*call))) for b in parts(net)]
    try:
        net(*inputs)
    finally:
        for hook in hooks:
            hook.detach()
    return calls


@contextmanager
def attributes_kept(net: Any) -> Iterator[None]:
    """Undo what a traced `forward` does to its blocks' attributes, and to lists and dicts there.

    Otherwise the net would be left holding tensors that have no values.
    """
    holders = [vars(block) for block in parts(net)]
    holders += [x for own in holders for x in own.values() if isinstance(x, list | dict)]
    before = list(map(copy.copy, holders))
    try:
        yield
    finally:
        for holder, old in zip(holders, before):
            if _identities(holder) != _identities(old):
                holder.clear()
                holder.update(old) if isinstance(holder, dict) else holder.extend(old)


def _identities(holder: list[Any] | dict[Any, Any]) -> list[int]:
    return [*map(id, [*holder, *holder.values()] if isinstance(holder, dict) else holder)]
