"""Decide whether a block's calls go through plans, and notice the edits that make those stale."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

from tinynet.core.tape import state
from tinynet.plans import Planner

Forward = TypeVar("Forward", bound=Callable[..., Any])
_edits = 0  # counts the changes to all blocks, so that a call sees at a glance if there were none


def static[Forward: Callable[..., Any]](forward: Forward) -> Forward:
    """Mark a `forward` that does the same on every call, and so is planned without being asked."""
    forward.is_static = True  # type: ignore[attr-defined]
    return forward


def next_edit() -> int:
    global _edits
    _edits += 1
    return _edits


def _editing(method: Callable[..., Any]) -> Any:
    def edit(self: Watched, *args: Any, **options: Any) -> Any:
        self.edited = next_edit()
        return method(self, *args, **options)

    return edit


class Watched(OrderedDict[Any, Any]):
    """A dict that remembers when it was last changed. Gluon programs write to `_children`."""

    edited = 0
    __setitem__, __delitem__ = _editing(OrderedDict.__setitem__), _editing(OrderedDict.__delitem__)
    pop, popitem = _editing(OrderedDict.pop), _editing(OrderedDict.popitem)
    clear, move_to_end = _editing(OrderedDict.clear), _editing(OrderedDict.move_to_end)

    def __reduce__(self) -> tuple[Any, ...]:  # without `edited`: other processes count their own
        return Watched, (), None, None, iter(self.items())


def _items(holder: list[Any] | dict[Any, Any]) -> Any:
    return holder.values() if isinstance(holder, dict) else holder


class Planning:
    """Whether a block's calls go through plans, and whether those plans are still good."""

    def __init__(self) -> None:
        self.hybridized = self.traced = self.stateful = self.planned = self.traceable = False
        self.edited, self.checked, self.newest = next_edit(), -1, -1
        self.planner, self.made_in = Planner(), state.trace  # a forward may build its own blocks
        self.runs: Any = None  # a Sequential's children, grouped into plans
        self.holders: list[tuple[Any, list[int]]] = []  # plain lists of blocks, which say nothing

    def __reduce__(self) -> tuple[Any, ...]:
        return Planning, (), {"hybridized": self.hybridized}

    def review(self, block: Any) -> Planning:
        """If some block somewhere has changed, drop the plans if it was one in this tree."""
        for holder, ids in self.holders:
            if ids != [*map(id, _items(holder))]:
                self.edited = next_edit()
        checked = _edits
        if self.checked == checked:
            return self
        blocks = [child for _, child in block._child_blocks()]
        children = [child._planning.review(child) for child in blocks]
        own = self.edited, block._children.edited, block._hooks.edited
        newest = max(*own, *[child.newest for child in children])
        if newest != self.newest:
            self.planner, self.runs, self.newest = Planner(), None, newest
        fixed = getattr(block.forward, "is_static", False) and all(c.planned for c in children)
        watched = block._hooks or self.stateful
        self.traceable = not watched and all(child.traceable for child in children)
        self.planned = self.traceable and (self.hybridized or fixed)
        lists = [
            (x, [*map(id, _items(x))]) for x in vars(block).values() if type(x) in (list, dict)
        ]
        self.holders = [(x, ids) for x, ids in lists if set(ids) & set(map(id, blocks))]
        self.holders += [holder for child in children for holder in child.holders]
        self.checked = checked
        return self
