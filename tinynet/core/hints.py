"""What to write in place of a name from PyTorch, or a misspelt one."""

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
    "Linear": "Dense(units)",
    "Sigmoid": "Activation('sigmoid')",
    "Tanh": "Activation('tanh')",
    "Softplus": "Activation('softrelu')",
    "Softmax": "Lambda('softmax'), though not before a loss, which takes raw scores",
    "Dropout2d": "Dropout(rate, axes=(2, 3))",
    "ModuleList": "a plain list",
    "Parameter": "gluon.Parameter",
    "CrossEntropyLoss": "gluon.loss.SoftmaxCrossEntropyLoss",
    "BCEWithLogitsLoss": "gluon.loss.SigmoidBinaryCrossEntropyLoss",
    "MSELoss": "gluon.loss.L2Loss, which is half of it",
    "drop_last": "last_batch='discard'",
    "reduction": "the result's mean() or sum(): a loss gives one value per example",
    "inplace": "nothing: plans reuse memory by themselves",
    "batch_first": "nothing: the batch comes first",
}
# These are right only where the new name is among those that are known.
RENAMED = {
    "lr": "learning_rate",
    "weight_decay": "wd",
    "eps": "epsilon",
    "dim": "axis",
    "bias": "use_bias",
    "kernel_size": "pool_size",
    "num_channels": "in_channels",
    "num_features": "in_channels",
    "in_features": "in_units",
    "scale_factor": "scale",
    "is_causal": "causal",
    "Module": "Block",
    "DropPath": "StochasticDepth",
    "PixelShuffle": "PixelShuffle2D",
    **{f"ConvTranspose{n}d": f"Conv{n}DTranspose" for n in (1, 2, 3)},
    **{f"{kind}{n}d": kind for kind in ("BatchNorm", "InstanceNorm") for n in (1, 2, 3)},
}
SHORTEST_TYPO = 6  # shorter names that differ by a letter are other things: SiLU, SELU and GELU


def _misspells(name: str, right: str) -> bool:
    """Whether they differ only in case and underscores, or by one slip among the letters."""
    a, b = (word.lower().replace("_", "") for word in (name, right))
    if a == b or max(len(a), len(b)) < SHORTEST_TYPO:
        return a == b
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    while a and b and a[-1] == b[-1]:
        a, b = a[:-1], b[:-1]
    return (a + b).isalpha() and (max(len(a), len(b)) == 1 or (len(a) == 2 and a == b[::-1]))


def advice(name: str, known: Iterable[str] = ()) -> str:
    """What to use in place of `name`, if that is certain; otherwise the `known` names."""
    known = list(known)
    meant = [right for right in known if right == RENAMED.get(name) or _misspells(name, right)]
    instead = meant[0] if len(meant) == 1 else INSTEAD.get(name)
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

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no {self.name!r}. {advice(self.name)}")
