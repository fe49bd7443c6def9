"""What the views of one array share, and what must happen before anything writes to it."""

import itertools
import os
import weakref
from collections.abc import Collection, Iterable
from typing import Protocol

import numpy as np


class Pending(Protocol):
    """Ops that have been asked for, and have not run yet."""

    def reads(self, storages: Collection[Storage]) -> bool: ...

    def flush(self) -> None: ...


class Loan(dict[int, np.ndarray]):
    """Arrays as they were when they were lent, by id. A write replaces them with copies."""

    __slots__ = ("__weakref__",)


all_pending: set[Pending] = set()  # one for each outermost block call that is under way
_versions = itertools.count()

if hasattr(os, "register_at_fork"):  # the other threads do not live on in the child
    os.register_at_fork(after_in_child=all_pending.clear)


class Storage:
    """No two contents have the same `version`, whether of one storage or of two."""

    __slots__ = ("has_views", "loan", "prepared", "version", "writer")

    def __init__(self) -> None:
        self.version, self.has_views = next(_versions), False
        self.writer: Pending | None = None  # what has yet to give it its values
        self.loan: weakref.ref[Loan] | None = None
        self.prepared: dict | None = None  # plans keep packed weights here, to die with the net

    def lend(self, array: np.ndarray) -> Loan:
        """While the result is held, its `[id(array)]` has the values that `array` has now."""
        loan = self.loan() if self.loan else None
        if loan is None:
            self.loan = weakref.ref(loan := Loan())
        loan[id(array)] = array
        return loan


def touch(storages: Iterable[Storage]) -> None:
    """Call before a write, and again after it, so that no reader takes half for the whole."""
    for storage in storages:
        if storage.loan:
            if loan := storage.loan():
                loan.update({key: array.copy("K") for key, array in loan.items()})
            storage.loan = None
        storage.version = next(_versions)


def finish_with(storages: Collection[Storage]) -> None:
    """Run all pending ops that read or write any of these."""
    for pending in tuple(all_pending):
        if any(storage.writer is pending for storage in storages) or pending.reads(storages):
            pending.flush()
