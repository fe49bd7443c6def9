"""The one source of randomness: initialisation, dropout, augmentation and shuffling."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_shared = np.random.default_rng()
_thread = threading.local()


def seed(seed_state: int, ctx: object = "all") -> None:
    """Make everything random in tinynet repeatable from here on."""
    _shared.bit_generator.state = np.random.default_rng(seed_state).bit_generator.state


def generator() -> np.random.Generator:
    """The generator that this thread draws from."""
    return getattr(_thread, "generator", _shared)


@contextmanager
def using(private: np.random.Generator) -> Iterator[None]:
    """Draw from `private` in this thread, so that other threads cannot disturb the sequence."""
    before, _thread.generator = generator(), private
    try:
        yield
    finally:
        _thread.generator = before
