"""Keep Python's garbage collector from scanning, time and again, what planning is about to drop."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: set[object] = set()  # those under way that found the collector on


@contextmanager
def paused() -> Iterator[None]:
    """Only a pause that turned it off turns it on, so threads that overlap never leave it off."""
    mine = object()
    try:
        if gc.isenabled():
            _pauses.add(mine)
            gc.disable()
        yield
    finally:
        if mine in _pauses:
            gc.enable()
            _pauses.discard(mine)


def _resume() -> None:
    """In a child process, where the thread that paused it does not live on."""
    if _pauses:
        gc.enable()
        _pauses.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume)
