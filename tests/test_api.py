"""The API page is made from the docstrings, so every public name needs one."""

import importlib
import inspect
from functools import cached_property

import pytest

import tinynet


def is_ours(value):
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return isinstance(name, str) and name.partition(".")[0] == "tinynet"


def exported(module):
    """What `__all__` lists or, without one, what the module and its submodules define."""
    if "__all__" in vars(module):
        return {name: getattr(module, name) for name in module.__all__}
    return {
        name: value
        for name, value in vars(module).items()
        if name[0] != "_"
        and f"{getattr(value, '__module__', '')}.".startswith(f"{module.__name__}.")
    }


def public_modules(module=tinynet):
    found = {module.__name__: module}
    for value in exported(module).values():
        if inspect.ismodule(value) and is_ours(value) and value is not module:
            found |= public_modules(value)
    return found


def members(kind):
    """The public methods and properties that tinynet defines for a class, inherited ones too."""
    for base in filter(is_ours, kind.__mro__):
        for name, member in vars(base).items():
            documentable = isinstance(member, property | cached_property) or inspect.isroutine(
                member
            )
            if name[0] != "_" and documentable:
                yield base, name


def undocumented(module):
    for name, value in exported(module).items():
        if inspect.isclass(value):
            if not value.__doc__:
                yield name
            for base, member in members(value):
                # An override may lean on the docstring of what it overrides.
                owners = [vars(owner)[member] for owner in base.__mro__ if member in vars(owner)]
                if not any(each.__doc__ for each in owners):
                    yield f"{base.__name__}.{member}"
        elif (inspect.isroutine(value) or inspect.ismodule(value)) and not value.__doc__:
            yield name


MODULES = public_modules() | public_modules(importlib.import_module("tinynet.testing.strategies"))


@pytest.mark.parametrize("name", MODULES)
def test_every_public_name_has_a_docstring(name):
    assert not (missing := sorted(set(undocumented(MODULES[name])))), " ".join(missing)
