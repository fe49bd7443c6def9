"""What to write in place of a name from PyTorch, or a misspelt one."""

import difflib
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

_MODES = "autograd.record(): the net trains inside it, and predicts outside"
INSTEAD = {
    "view": "reshape",
    "permute": "transpose",
    "unsqueeze": "expand_dims",
    "to": "astype, or cast for a net. Everything runs on the CPU",
    "train": _MODES,
    "eval": _MODES,
    "parameters": "collect_params()",
    "state_dict": "save_parameters(file) or collect_params()",
    "zero_grad": "nothing: backward overwrites the gradients",
    "requires_grad": "a Parameter's grad_req, or net.collect_params().setattr('grad_req', 'null')",
    "lr": "learning_rate",
    "weight_decay": "wd",
    "kernel_size": "pool_size",
    "drop_last": "last_batch='discard'",
    "Linear": "Dense(units)",
    "Module": "Block",
    "Sigmoid": "Activation('sigmoid')",
    "Tanh": "Activation('tanh')",
    "CrossEntropyLoss": "gluon.loss.SoftmaxCrossEntropyLoss",
    "MSELoss": "gluon.loss.L2Loss, which is half of it",
}


def advice(name: str, known: Iterable[str] = ()) -> str:
    known = list(known)
    close = difflib.get_close_matches(name, known, 1, 0.55)
    instead = INSTEAD.get(name) or "".join(close)
    if not instead:
        return f"It takes {', '.join(known)}"
    return f"Use {instead!r}" if instead.isidentifier() else f"Use {instead}"


def refuse_options(owner: str, given: Iterable[str], *takers: Callable[..., Any]) -> None:
    """Raise for the first of the `given` options, which none of the `takers` knows."""
    for name in given:
        found = [p for taker in takers for p in inspect.signature(taker).parameters.values()]
        known = [p.name for p in found if p.name != "self" and "*" not in str(p)]
        raise TypeError(f"{owner} has no option {name!r}. {advice(name, dict.fromkeys(known))}")


class Foreign:
    """An attribute that only PyTorch has. Reading it says what to use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no {self.name!r}. {advice(self.name)}")
