"""What a Trainer keeps for each parameter, and the file that holds it. See docs/formats.md."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynet import formats, kernels
from tinynet.core import rng
from tinynet.gluon.parameter import Parameter
from tinynet.optimizer import Optimizer

COUNTER = re.compile(r"(?<=[a-z])\d+(?=_)")  # the 7 of dense7_weight


class Slot:
    """One parameter's part of an optimizer's state."""

    __slots__ = ("count", "master", "param", "path", "state", "weight")

    def __init__(self, param: Parameter, path: str | None) -> None:
        self.param, self.path = param, path  # such as "0.weight", if it came from a net
        self.count = 0  # of its updates
        self.state: list[np.ndarray] = []
        self.weight: Any = None  # the array that `state` suits
        self.master: np.ndarray | None = None  # a float16 weight, in float32

    def suit(self, weight: np.ndarray, arrays: int) -> None:
        """Make the state that many arrays, of the weight's shape and at least float32."""
        for array in self.state:
            if array.shape != weight.shape:
                raise ValueError(
                    f"the loaded state for {self.param.name} has shape {array.shape}, "
                    f"not {weight.shape}"
                )
        dtype = np.promote_types(weight.dtype, np.float32)
        state = self.state + [np.zeros_like(weight) for _ in range(arrays - len(self.state))]
        self.state = [kernels.memory.copy(array, dtype) for array in state[:arrays]]
        if dtype == weight.dtype:
            self.master = None
        elif self.master is None:
            self.master = weight.astype(dtype)
        self.weight = weight

    def widened(self, grad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The master and the gradient in float32. Cells that were written since take over."""
        master: Any = self.master
        np.copyto(master, self.weight, where=master.astype(self.weight.dtype) != self.weight)
        return master, grad.astype(master.dtype, order="C")


def save(path: formats.PathLike, optimizer: Optimizer, slots: Sequence[Slot]) -> None:
    options = {name: getattr(optimizer, name) for name in optimizer.option_names}
    options["base_lr"] = getattr(optimizer.lr_scheduler, "base_lr", None)
    numbers = {name: None if x is None else float(x) for name, x in options.items()}
    meta = {
        "optimizer": type(optimizer).__name__,
        "base_lr": numbers.pop("base_lr"),
        "options": numbers,
        "scheduled": optimizer.lr_scheduler is not None,
        "num_update": optimizer.num_update,
        "counts": [slot.count for slot in slots],
        "paths": [slot.path for slot in slots],
        "names": [slot.param.name for slot in slots],
        "random": rng.generator().bit_generator.state,
    }
    arrays = {f"{i}.{j}": x for i, slot in enumerate(slots) for j, x in enumerate(slot.state)}
    arrays |= {f"{i}.master": s.master for i, s in enumerate(slots) if s.master is not None}
    formats.save_state(path, meta, arrays)


def load(path: formats.PathLike, optimizer: Optimizer, slots: Sequence[Slot]) -> None:
    meta, arrays = formats.load_state(path)
    try:
        _restore(meta, arrays, optimizer, slots)
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise ValueError(f"{path} does not match this Trainer: {error}") from None


def _restore(
    meta: dict[str, Any], arrays: dict[str, np.ndarray], optimizer: Optimizer, slots: Sequence[Slot]
) -> None:
    def describe(name: str, scheduled: bool, params: int) -> str:
        having = "with" if scheduled else "without"
        return f"{name} {having} an lr_scheduler on {params} parameters"

    saved = describe(meta["optimizer"], meta["scheduled"], len(meta["counts"]))
    own = describe(type(optimizer).__name__, optimizer.lr_scheduler is not None, len(slots))
    if saved != own:
        raise ValueError(f"it is for {saved}, not {own}")
    checked, slots = type(optimizer)(**meta["options"]), _in_saved_order(meta, slots)
    parts: list[dict[str, np.ndarray]] = [{} for _ in slots]
    for name, array in sorted(arrays.items()):
        position, part = name.split(".")
        param = slots[int(position)].param
        if not param.fits(array.shape):
            raise ValueError(
                f"its state for {param.name} has shape {array.shape}, not {param.shape}"
            )
        parts[int(position)][part] = array
    counts, num_update = [int(n) for n in meta["counts"]], int(meta["num_update"])
    base_lr = _base_rate(meta, optimizer)
    rng.generator().bit_generator.state = meta["random"]  # the last thing that can fail
    optimizer._replace(**{name: getattr(checked, name) for name in checked.option_names})
    optimizer.num_update = num_update
    if base_lr is not None:
        optimizer._rebase(base_lr)
    for slot, count, found in zip(slots, counts, parts):
        slot.count, slot.weight, slot.master = count, None, found.pop("master", None)
        slot.state = list(found.values())


def _base_rate(meta: dict[str, Any], optimizer: Optimizer) -> float | None:
    if "base_lr" in meta:
        return None if meta["base_lr"] is None else float(meta["base_lr"])
    # Version 1 has only the option, which stayed at its default where the schedule had the rate.
    rate = meta["options"]["learning_rate"]
    return rate if optimizer._rate_given or rate != type(optimizer)().learning_rate else None


def _in_saved_order(meta: dict[str, Any], slots: Sequence[Slot]) -> Sequence[Slot]:
    """Match by path where both sides have all their paths, and otherwise by name."""
    if "names" not in meta:  # version 1 has only the order
        return slots
    saved, own = meta["paths"], [slot.path or "" for slot in slots]
    if any(not all(paths) or len(set(paths)) < len(paths) for paths in (saved, own)):
        saved, own = _renumbered(meta["names"]), _renumbered([slot.param.name for slot in slots])
    if set(saved) != set(own):
        theirs, ours = min(set(saved) - set(own)), min(set(own) - set(saved))
        raise ValueError(f"it has state for {theirs}, and none for {ours}")
    by_key = dict(zip(own, slots))
    return [by_key[key] for key in saved]


def _renumbered(names: Sequence[str]) -> list[str]:
    """Names that a second build of the net would share: dense7 and dense9 become dense0 and dense1.

    Parameters with one and the same name are told apart by their order.
    """
    numbers = defaultdict(set)
    for name in names:
        for counter in COUNTER.finditer(name):
            numbers[name[: counter.start()]].add(int(counter[0]))
    ranks = {stem: {n: i for i, n in enumerate(sorted(used))} for stem, used in numbers.items()}

    def rank(counter: re.Match[str]) -> str:
        return str(ranks[counter.string[: counter.start()]][int(counter[0])])

    seen: Counter[str] = Counter()
    keys = []
    for name in names:
        key = COUNTER.sub(rank, name)
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key} (number {seen[key]})")
    return keys
