"""Import this first, and `import mxnet` gives tinynet, in your code and in the packages it uses.

Packages check MXNet's version on import, so `__version__` then names the one that tinynet follows.
"""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

import tinynet


def _counterpart(name: str) -> ModuleType:
    """The module that `mxnet.a.b` stands for. The import system has resolved `mxnet.a` already."""
    if name == "mxnet":
        return tinynet
    parent, _, child = name.rpartition(".")
    found = getattr(sys.modules[parent], child, None)  # aliases, such as ndarray for nd
    if isinstance(found, ModuleType):
        return found
    return importlib.import_module(f"{sys.modules[parent].__name__}.{child}")


class _Alias(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.partition(".")[0] == "mxnet" else None

    def exec_module(self, module: ModuleType) -> None:
        # The very same module, not a second copy: classes and global state must be shared.
        sys.modules[module.__name__] = _counterpart(module.__name__)


if sys.modules.get("mxnet", tinynet) is not tinynet:
    raise ImportError("MXNet itself is loaded already; import tinynet.as_mxnet before it")
sys.meta_path.insert(0, _Alias())
tinynet.__version__ = "1.9.1"
