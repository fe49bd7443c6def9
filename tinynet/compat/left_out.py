"""The parts of MXNet that tinynet leaves out. Each can be imported, and says so when it is used."""

from types import ModuleType
from typing import Any, NoReturn

_SYMBOLS = "write an ordinary forward() and call hybridize(); export_onnx() saves the graph"
_TRAINING = "train with gluon.Trainer or tinynet.fit"
_LOADER = "use gluon.data.DataLoader"
_RECORDS = "keep the pictures in folders, and use gluon.data.vision.ImageFolderDataset"
_CUSTOM_OP = "subclass autograd.Function"
_REST = "use tinynet.nd and gluon.nn, or PyTorch for what they lack"

# What to do instead of each module, and of each name in a module that tinynet has.
MODULES = {
    "sym": _SYMBOLS,
    "sym.contrib": _SYMBOLS,
    "symbol": _SYMBOLS,
    "symbol.contrib": _SYMBOLS,
    "mod": _TRAINING,
    "module": _TRAINING,
    "model": _TRAINING,
    "callback": _TRAINING,
    "viz": "print net.summary(x), or see tinynet.explain",
    "kvstore": "see tinynet.distributed",
    "io": _LOADER,
    "recordio": _RECORDS,
    "operator": _CUSTOM_OP,
    "contrib": _REST,
    "contrib.text": "keep the vocabulary in a dict and its vectors in gluon.nn.Embedding",
    "gluon.contrib": _REST,
}
NAMES = {
    "nd.Custom": _CUSTOM_OP,
    "gluon.SymbolBlock": _SYMBOLS,
    "gluon.data.RecordFileDataset": _RECORDS,
    "gluon.data.vision.ImageRecordDataset": _RECORDS,
    "gluon.data.dataloader._MultiWorkerIter": _LOADER,
}


class _Missing(type):
    """A left-out name. Packages subclass these and test for them on import, so only calls raise."""

    _message: str

    def __call__(cls, *args: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(cls._message)

    def __getattr__(cls, attribute: str) -> _Missing:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return cls


def missing(path: str, alternative: str) -> _Missing:
    """What stands for MXNet's `path`, and for any name inside it."""
    message = f"tinynet leaves out MXNet's `{path}`: {alternative}"
    return _Missing(path.rpartition(".")[2], (), {"_message": message})


def module(path: str, alternative: str) -> ModuleType:
    """A module in which every name is missing. It is no subclass, which pickle would refuse."""
    stand_in, absent = ModuleType(f"tinynet.{path}"), missing(path, alternative)
    vars(stand_in).update(__path__=[], __getattr__=absent.__getattr__)
    return stand_in
