"""The parts of MXNet that tinynet leaves out. Each can be imported, and says so when it is used."""

import sys
from types import ModuleType
from typing import Any, NoReturn

_SYMBOLS = "write an ordinary forward() and call hybridize(); export_onnx() saves the graph"
_TRAINING = "train with gluon.Trainer or tinynet.fit"
ALTERNATIVES = {
    "sym": _SYMBOLS,
    "symbol": _SYMBOLS,
    "mod": _TRAINING,
    "module": _TRAINING,
    "io": "use gluon.data.DataLoader",
    "contrib": "use tinynet.nd and gluon.nn, or PyTorch for what they lack",
    "contrib.text": "keep the vocabulary in a dict and its vectors in gluon.nn.Embedding",
    "gluon.rnn": "write the loop over time with gluon.nn.Dense, or use PyTorch",
}


class _Missing:
    """A name in a left-out module. Looking it up passes, since tools probe every loaded module."""

    def __init__(self, module: str) -> None:
        self._message = f"tinynet leaves out MXNet's `{module}`: {ALTERNATIVES[module]}"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(self._message)

    __mro_entries__ = __call__  # subclassing it

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        self()


class _LeftOut(ModuleType):
    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        name = self.__name__.removeprefix("tinynet.")
        return _MODULES.get(f"{name}.{attribute}") or _Missing(name)


_MODULES = {name: _LeftOut(f"tinynet.{name}") for name in ALTERNATIVES}
for _module in _MODULES.values():
    _module.__path__ = []
    sys.modules[_module.__name__] = _module


def within(package: str) -> dict[str, ModuleType]:
    """The left-out modules directly under `package`, by their short names."""
    paths = {module: module.__name__.rpartition(".") for module in _MODULES.values()}
    return {name: module for module, (parent, _, name) in paths.items() if parent == package}
