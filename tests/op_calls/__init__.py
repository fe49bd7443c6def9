"""Strategies that draw a call of each op. Every module here registers some."""

import importlib
import pkgutil

from hypothesis import strategies as st

from tinynet.testing import strategies

# A strategy gives (inputs, settings), or (inputs, settings, the function that applies the op).
CALLS = {}
SHAPES = strategies.shapes(axes=(1, 3), size=(1, 3))


def calls(*names, **bound):
    def register(function):
        CALLS.update({name: st.composite(function)(name, **bound) for name in names})
        return function

    return register


def floats(shape=SHAPES, **values):
    return strategies.tensors(shape, "float64", **values)


def integers(shape, high):
    return strategies.tensors(shape, "int32", low=0, high=high - 1, whole=True)


def some_axes(shape):
    return st.sets(st.integers(0, len(shape) - 1), min_size=1).map(lambda s: tuple(sorted(s)))


def broadcasting_to(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) :]
    return tuple(draw(st.sampled_from([n, n, 1])) for n in kept)


for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
