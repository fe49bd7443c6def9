"""Blocks in a row."""

import copy
import operator
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from tinynet.gluon.block import Block, HybridBlock
from tinynet.gluon.parameter import ParameterDict


class Sequential(HybridBlock):
    """Passes its input through its blocks in order. Index, slice and iterate it like a list.

    >>> from tinynet.gluon import nn
    >>> net = Sequential(nn.Dense(8, "relu"), nn.Dense(2))
    >>> net.add(nn.Activation("sigmoid"))
    >>> len(net), len(net[1:])
    (3, 2)
    """

    _takes_options = False

    def __init__(
        self, *blocks: Block, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        given: list[Any] = list(blocks)
        if given and isinstance(given[0], str | None):  # Gluon's Sequential(prefix, params)
            prefix = given.pop(0)
            params = given.pop(0) if given and not isinstance(given[0], Block) else params
        super().__init__(prefix, params)
        self.add(*given)

    def add(self, *blocks: Block) -> None:
        """Put these at the end."""
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children.values())

    def __getitem__(self, key: int | slice) -> Any:
        """A block, or for a slice a net of the same class and settings that shares those blocks."""
        if not isinstance(key, slice):
            return list(self)[key]
        part, names = copy.copy(self), list(self._children)
        for name in set(names).difference(names[key]).intersection(vars(self)):
            delattr(part, name)
        part._children.clear()
        part._hooks.clear()
        part._pre_hooks.clear()
        for name in names[key]:
            part.register_child(self._children[name], name if name in vars(self) else None)
        return part

    def __setitem__(self, key: int, block: Block) -> None:
        name = list(self._children)[operator.index(key)]
        self.register_child(block, name)
        if name in vars(self):
            setattr(self, name, block)

    def hybrid_forward(self, F: ModuleType, x: Any, **_: Any) -> Any:
        for block in self._children.values():
            x = block(x)
        return x


class HybridSequential(Sequential):
    """Gluon's other name for Sequential."""
