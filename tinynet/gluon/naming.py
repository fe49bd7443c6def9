"""Gluon's names: dense0, dense1, conv0, with the parent's prefix inside its `name_scope()`."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from tinynet.gluon.parameter import ParameterDict


class Scope:
    """Hands out the prefixes of blocks and of their parameters."""

    def __init__(self, prefix: str, params: ParameterDict) -> None:
        self.prefix, self.params = prefix, params
        self.counts: Counter[str] = Counter()

    def child(self, kind: str, prefix: str | None, shared: ParameterDict | None) -> Scope:
        if prefix is None:
            prefix = f"{kind}{self.counts[kind]}_"
            self.counts[kind] += 1
        if shared is None:
            params = ParameterDict(self.params.prefix + prefix, self.params._shared)
        else:
            params = ParameterDict(shared.prefix, shared)
        return Scope(self.prefix + prefix, params)

    @contextmanager
    def entered(self) -> Iterator[None]:
        before = current.scope
        current.scope = self if self.prefix else before
        try:
            yield
        finally:
            current.scope = before


class Current(threading.local):
    scope = Scope("", ParameterDict())


current = Current()
