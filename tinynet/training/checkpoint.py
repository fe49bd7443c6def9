"""All that `fit` needs to go on, in one file, so that a kill cannot leave its parts mismatched."""

import tempfile
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from tinynet import distributed, formats, kernels
from tinynet.core.window import Window
from tinynet.gluon import Block
from tinynet.training.average import Weights
from tinynet.training.run import Run

PARTS = WEIGHTS, STATES = "net.params", "trainer.states"


class Checkpoint:
    """A state file that holds the files of `save_parameters` and `save_states`, and the rest."""

    def __init__(self, path: formats.PathLike, run: Run) -> None:
        self.path, self.run = formats.expand(path), run
        self.sampler = getattr(run.batches.source, "_batch_sampler", None)  # for its "rollover"
        self.params = run.net._params_by_path()
        self.paths = {param: path for path, param in reversed(self.params.items())}
        if all(param in self.paths for param in run.trainer._params):  # even from a plain list
            for slot in run.trainer._slots:
                slot.path = self.paths[slot.param]
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: there is no folder {self.path.parent}")

    def save(self) -> None:
        if distributed.rank() == 0:
            formats.save_state(self.path, self._settings(), self._arrays())
        if self.run.together:
            distributed.sum_over_ranks([0])  # no rank goes on until the file is there

    def _settings(self) -> dict[str, Any]:
        run, best = self.run, self.run.best
        return {
            "history": run.history,
            "left_over": list(map(int, getattr(self.sampler, "_left_over", ()))),
            "layers": _layers(run.net),
            "classes": _names(run),
            "held_out": run.held_out,
            "average": run.average and {"steps": run.average.steps},
            "best": best
            and {"monitor": best.rule.monitor}
            | {"epoch": best.epoch, "score": best.score, "waited": best.waited},
        }

    def _arrays(self) -> dict[str, np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            self.run.net.save_parameters(Path(folder, WEIGHTS))
            self.run.trainer.save_states(Path(folder, STATES))
            arrays = {name: np.fromfile(Path(folder, name), np.uint8) for name in PARTS}
        for kind, keeper in ("average", self.run.average), ("best", self.run.best):
            for param, values in keeper.weights.items() if keeper else ():
                arrays[f"{kind}/{self.paths[param]}"] = values
        return arrays

    def resume(self) -> bool:
        """Load the file if there is one. If any of it does not fit, nothing is changed."""
        run, found = self.run, self.path.exists()
        if run.together:
            distributed.require_agreement(
                found, f"do not both see {self.path}. Use a shared folder"
            )
        if not found:
            return False
        meta, arrays = formats.load_state(self.path)
        if not (arrays.keys() >= set(PARTS) and meta.keys() >= {"history", "left_over", "layers"}):
            raise ValueError(f"{self.path} is not a checkpoint that fit wrote")
        self._check_layers(meta["layers"])
        self._check_options(meta)
        self._load_parts(arrays)
        if hasattr(self.sampler, "_left_over"):
            vars(self.sampler)["_left_over"] = meta["left_over"]
        if run.average and (average := meta.get("average")):
            run.average.steps, run.average.weights = average["steps"], self._kept("average", arrays)
        if run.best and (best := meta.get("best")):
            run.best.epoch, run.best.score = best["epoch"], best["score"]
            run.best.waited, run.best.weights = best["waited"], self._kept("best", arrays)
        run.history = meta["history"]
        return True

    def _check_layers(self, saved: dict[str, str] | list[str]) -> None:
        own = _layers(self.run.net)
        pairs: Any
        if isinstance(saved, list):  # version 1
            pairs = zip_longest(saved, own.values(), fillvalue="nothing")
        else:
            pairs = [(saved.get(path, "nothing"), own.get(path, "nothing")) for path in saved | own]
        for theirs, ours in pairs:
            if theirs != ours:
                raise self._mismatch(f"its net has {theirs} where this one has {ours}")

    def _check_options(self, meta: dict[str, Any]) -> None:
        run, classes = self.run, _names(self.run)
        if classes and meta.get("classes") not in (None, classes):
            raise self._mismatch(f"its classes are {meta['classes']!r:.200}, not {classes!r:.200}")
        if run.held_out is not None and run.held_out != meta.get("held_out"):
            raise self._mismatch(
                "it held out other examples, or none, so it has been trained on these. "
                "Keep the data and the validation share as they were"
            )
        if meta.get("average") and not run.average:
            raise self._mismatch("its run averages the weights. Pass ema again")
        if (best := meta.get("best")) and best["monitor"] != (run.best and run.best.rule.monitor):
            raise self._mismatch(
                f"its run keeps the best weights by {best['monitor']}. Pass early_stopping again"
            )

    def _load_parts(self, arrays: dict[str, np.ndarray]) -> None:
        net, trainer = self.run.net, self.run.trainer
        with tempfile.TemporaryDirectory() as folder:
            for name in PARTS:
                arrays[name].tofile(Path(folder, name))
            trainer.save_states(Path(folder, "before"))
            try:
                self._name_states(Path(folder))
                trainer.load_states(Path(folder, STATES))
                net.load_parameters(Path(folder, WEIGHTS))
            except ValueError as error:
                trainer.load_states(Path(folder, "before"))
                raise self._mismatch("its " + str(error).removeprefix(folder)[1:]) from None

    def _name_states(self, folder: Path) -> None:
        """Version 1's states have no names. A whole net's are in the order of its weights' file."""
        if self.run.trainer._params == list(dict.fromkeys(self.params.values())):
            meta, arrays = formats.load_state(folder / STATES)
            paths = [] if "names" in meta else list(formats.load_arrays(folder / WEIGHTS))
            if len(paths) == len(meta.get("counts", ())) == len(self.paths):
                formats.save_state(folder / STATES, meta | {"paths": paths, "names": paths}, arrays)

    def _kept(self, kind: str, arrays: dict[str, np.ndarray]) -> Weights:
        found = {param: arrays.get(f"{kind}/{path}") for path, param in self.params.items()}
        return {p: kernels.memory.copy(x, x.dtype) for p, x in found.items() if x is not None}

    def _mismatch(self, problem: str) -> ValueError:
        return ValueError(
            f"cannot resume from {self.path}: {problem}. To start afresh, delete the file"
        )


def _names(run: Run) -> list[str] | None:
    return None if run.batches.classes is None else list(map(str, run.batches.classes))


def _layers(net: Block) -> dict[str, str]:
    """The built-in layers, with what their weights' shapes do not tell. Files keep these words."""
    found = {}
    for path, block in net._descendants():
        if type(block).__module__.startswith("tinynet.") and not block._child_blocks():
            window = getattr(block, "window", None)
            parts = type(block).__name__, getattr(block, "activation", None)
            words = [str(part) for part in (*parts, window and _moves(window)) if part]
            found[path[:-1]] = " ".join(words)
    return found


def _moves(window: Window) -> tuple[Any, ...]:
    """A 1-D window is written as one of height 1."""
    lead = len(window.kernel) == 1
    kernel, strides, dilation = (
        (1,) * lead + sizes for sizes in (window.kernel, window.strides, window.dilation)
    )
    padding: Any = window.padding_argument
    return kernel, strides, window.padding and (0,) * lead + padding, dilation
