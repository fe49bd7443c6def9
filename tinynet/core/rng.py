"""The one source of randomness: initialisation, dropout, augmentation and shuffling."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

__all__ = ["generator", "seed"]

_shared = np.random.default_rng()
_was_seeded = False


class _Thread(threading.local):
    generator = _shared
    seedings = 0


_thread = _Thread()


def seed(seed_state: int, ctx: object = "all") -> None:
    """Make everything random in tinynet repeatable from here on.

    While a DataLoader reads a batch, this seeds that batch's draws and no others.
    """
    global _was_seeded
    generator().bit_generator.state = np.random.default_rng(seed_state).bit_generator.state
    _thread.seedings += 1
    _was_seeded |= generator() is _shared


def generator() -> np.random.Generator:
    """The generator that this thread draws from."""
    return _thread.generator


def seedings() -> int:
    """How often this thread has called `seed`."""
    return _thread.seedings


@contextmanager
def using(private: np.random.Generator) -> Iterator[None]:
    """Draw from `private` in this thread, so that other threads cannot disturb the sequence."""
    before, _thread.generator = generator(), private
    try:
        yield
    finally:
        _thread.generator = before


def _part_from_parent() -> None:
    """Else all the children of an unseeded program, or of a fork server, would draw alike."""
    if not _was_seeded:
        _shared.bit_generator.state = np.random.default_rng().bit_generator.state


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)
