"""Trainer: applies an optimizer to parameters, and keeps its state."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from tinynet import distributed, formats, kernels
from tinynet import optimizer as optimizers
from tinynet.core import hints, rng
from tinynet.gluon.parameter import Parameter, ParameterDict
from tinynet.gluon.replicas import Replicas

STORES = (None, "device", "local", "dist_sync")


class Trainer:
    """Updates parameters from the gradients that `backward` left in them.

    `optimizer` is "sgd", "nag", "adam", "adamw", "rmsprop", "adagrad" or "adadelta", with its
    options in `optimizer_params`; or an `Optimizer`.

    With `kvstore="dist_sync"`, the processes that `mpiexec` started train one net together: their
    gradients are summed, so `step` takes the size of the whole batch. See docs/distributed.md.
    """

    zero_grad = hints.Foreign()

    def __init__(
        self,
        params: ParameterDict | dict[str, Parameter] | Iterable[Parameter],
        optimizer: str | optimizers.Optimizer,
        optimizer_params: dict[str, Any] | None = None,
        kvstore: str | None = "device",
        **misplaced: Any,
    ) -> None:
        given = params.values() if isinstance(params, ParameterDict | dict) else params
        found = list(given) if isinstance(given, Iterable) else []
        if not found or not all(isinstance(param, Parameter) for param in found):
            raise TypeError(f"Trainer needs parameters, as in net.collect_params(), got {params!r}")
        if misplaced or not isinstance(optimizer_params, Mapping | None):
            raise TypeError(
                f"got {misplaced or optimizer_params!r}, but the optimizer's options go in a dict: "
                "Trainer(params, 'sgd', {'learning_rate': 0.1})"
            )
        if kvstore not in STORES:
            raise ValueError(f"kvstore must be one of {STORES}, got {kvstore!r}")
        if not isinstance(optimizer, optimizers.Optimizer):
            optimizer = optimizers.create(optimizer, **optimizer_params or {})
        elif optimizer_params:
            raise TypeError("optimizer_params goes with an optimizer's name, not with an Optimizer")
        self.optimizer = optimizer
        self._params: list[Parameter] = list(dict.fromkeys(found))
        self._states: list[list[np.ndarray]] = [[] for _ in self._params]
        self._counts = [0] * len(self._params)
        self._suited: list[Any] = [None] * len(self._params)  # the weights that the states match
        self.kvstore, self._replicas = kvstore, None
        if kvstore == "dist_sync" and distributed.size() > 1:
            self._replicas = Replicas(self._params, optimizer)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("lr", "learning_rate"):
            raise AttributeError(f"to change the rate, call set_learning_rate({value!r})")
        super().__setattr__(name, value)

    @property
    def learning_rate(self) -> float:
        return self.optimizer.current_rate

    def set_learning_rate(self, lr: float) -> None:
        if self.optimizer.lr_scheduler:
            raise UserWarning(
                "the lr_scheduler sets the learning rate, so it cannot be set by hand"
            )
        self.optimizer.learning_rate = float(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update the parameters once, from their gradients divided by `batch_size`."""
        self.allreduce_grads()
        self.update(batch_size, ignore_stale_grad)

    def allreduce_grads(self) -> None:
        """The first half of `step`: sum the gradients over ranks, say to clip them next."""
        if self._replicas:
            self._replicas.sum_gradients()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`, for use after `allreduce_grads`."""
        if not batch_size > 0:
            raise ValueError(f"batch_size must be above 0, got {batch_size!r}")
        if self._replicas:
            self._replicas.require_summed()
        self._update(self._fresh(ignore_stale_grad), float(batch_size))
        if self._replicas:
            self._replicas.updated()

    def _fresh(self, ignore_stale_grad: bool) -> list[tuple[int, Any, Any]]:
        """The position, tensor and tape leaf of each parameter that has a new gradient."""
        found = []
        for i, param in enumerate(self._params):
            if param._grad_req == "null":
                continue
            tensor: Any = param._tensor
            if tensor is not None and tensor._link[0].fresh:
                found.append((i, tensor, tensor._link[0]))
            elif not ignore_stale_grad:
                raise UserWarning(
                    f"{param.name} has had no backward pass since the last step. Compute the loss "
                    "inside `with autograd.record():` and call loss.backward() before step(). "
                    "If the net never uses it, set its grad_req to 'null'; if only in some passes, "
                    "give step ignore_stale_grad=True"
                )
        return found

    def _update(self, fresh: list[tuple[int, Any, Any]], batch_size: float) -> None:
        optimizer, groups = self.optimizer, []
        optimizer.num_update += 1
        formula, slots, _ = optimizer.rule(1)
        settings: dict[Any, np.ndarray] = {}  # most parameters have the same ones
        for i, tensor, leaf in fresh:
            param, weight, state = self._params[i], tensor._data, self._states[i]
            if len(state) != slots or self._suited[i] is not weight:
                self._suit(i, weight, slots)
            self._counts[i] += 1
            key = param.lr_mult, param.wd_mult, self._counts[i], weight.dtype
            if key not in settings:
                settings[key] = np.array(optimizer.settings(batch_size, *key[:3]), weight.dtype)
            groups.append((weight, kernels.c_ordered(leaf.grad._data), *state, settings[key]))
            tensor._storage.version += 1
            leaf.fresh = False
        optimizers.apply_update(formula, groups)

    def _suit(self, i: int, weight: np.ndarray, slots: int) -> None:
        """Give a weight the state arrays that the rule needs, in its own shape and dtype."""
        state = self._states[i]
        if any(array.shape != weight.shape for array in state):
            raise ValueError(
                f"the loaded state for {self._params[i].name} has shape {state[0].shape}, "
                f"not {weight.shape}"
            )
        state += [np.zeros_like(weight) for _ in range(slots - len(state))]
        state[:] = [kernels.memory.copy(array, weight.dtype) for array in state[:slots]]
        self._suited[i] = weight

    def save_states(self, fname: str | PathLike[str]) -> None:
        """Write all that resuming needs besides the weights, the random generator included."""
        optimizer = self.optimizer
        options = {name: getattr(optimizer, name) for name in optimizer.option_names}
        meta = {
            "optimizer": type(optimizer).__name__,
            "options": {name: None if x is None else float(x) for name, x in options.items()},
            "scheduled": optimizer.lr_scheduler is not None,
            "num_update": optimizer.num_update,
            "counts": self._counts,
            "random": rng.generator().bit_generator.state,
        }
        arrays = {
            f"{i}.{j}": x for i, state in enumerate(self._states) for j, x in enumerate(state)
        }
        formats.save_state(fname, meta, arrays)

    def load_states(self, fname: str | PathLike[str]) -> None:
        """Read what `save_states` wrote. If anything does not fit, nothing is changed."""
        meta, arrays = formats.load_state(fname)
        try:
            self._restore(meta, arrays)
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise ValueError(f"{fname} does not match this Trainer: {error}") from None
        if self._replicas:  # the file holds rank 0's generator
            self._replicas.branch_off(self.optimizer.num_update)

    def _restore(self, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        optimizer = self.optimizer

        def describe(name: str, scheduled: bool, params: int) -> str:
            having = "with" if scheduled else "without"
            return f"{name} {having} an lr_scheduler on {params} parameters"

        saved = describe(meta["optimizer"], meta["scheduled"], len(meta["counts"]))
        own = describe(type(optimizer).__name__, bool(optimizer.lr_scheduler), len(self._params))
        if saved != own:
            raise ValueError(f"it is for {saved}, not {own}")
        checked = type(optimizer)(**meta["options"])
        states: list[list[np.ndarray]] = [[] for _ in self._params]
        for name in sorted(arrays):
            position, array = int(name.partition(".")[0]), arrays[name]
            param = self._params[position]
            if not param.fits(array.shape):
                raise ValueError(
                    f"its state for {param.name} has shape {array.shape}, not {param.shape}"
                )
            states[position].append(array)
        counts, num_update = [int(n) for n in meta["counts"]], int(meta["num_update"])
        rng.generator().bit_generator.state = meta["random"]  # the last thing that can fail
        vars(optimizer).update({name: getattr(checked, name) for name in checked.option_names})
        self._states, self._counts, optimizer.num_update = states, counts, num_update
        self._suited = [None] * len(states)
