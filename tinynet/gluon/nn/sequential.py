"""Blocks in a row."""

import operator
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from tinynet.core.tape import state
from tinynet.gluon.block import Block, HybridBlock
from tinynet.gluon.planning import static


class Sequential(Block):
    """Passes its input through its blocks in order. Index, slice and iterate it like a list."""

    def __init__(self, prefix: str | None = None, params: Any = None) -> None:
        if not isinstance(prefix, str | None):
            raise TypeError("Sequential starts empty. Write net = nn.Sequential(); net.add(...)")
        super().__init__(prefix, params)

    def add(self, *blocks: Block) -> None:
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children.values())

    def __getitem__(self, key: int | slice) -> Any:
        found = list(self)[key]
        return self._part(found) if isinstance(found, list) else found

    def __setitem__(self, key: int, block: Block) -> None:
        name = list(self._children)[operator.index(key)]
        self.register_child(block, name)
        if name in vars(self):
            setattr(self, name, block)

    def _part(self, blocks: list[Block]) -> Sequential:
        part = (HybridSequential if isinstance(self, HybridBlock) else Sequential)(self.prefix)
        part.add(*blocks)
        return part

    @static
    def forward(self, x: Any) -> Any:
        for block in self if state.trace else self._runs():
            x = block(x)
        return x

    def _runs(self) -> list[Block]:
        """The children, with each stretch of built-in layers joined so that it gets one plan."""
        planning = self._planning.review(self)
        if planning.runs is None:
            groups = [list(run) for _, run in groupby(self, lambda b: b._planning.planned or id(b))]
            joined = [
                [self._part(run)] if run[0]._planning.planned and 1 < len(run) < len(self) else run
                for run in groups
            ]
            planning.runs = [block for run in joined for block in run]
        return planning.runs


class HybridSequential(Sequential, HybridBlock):
    """The same as Sequential: in tinynet, every block can be hybridized."""
