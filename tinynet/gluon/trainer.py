"""Trainer: applies an optimizer to parameters, and keeps its state."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tinynet import distributed, formats, kernels
from tinynet import optimizer as optimizers
from tinynet.core import hints
from tinynet.core.tape import Leaf
from tinynet.gluon import states
from tinynet.gluon.parameter import Parameter, ParameterDict
from tinynet.gluon.replicas import Replicas
from tinynet.gluon.states import Slot
from tinynet.tensor import Tensor, writing

STORES = (None, "device", "local", "dist_sync")


class Trainer:
    """Updates parameters from the gradients that `backward` left in them.

    `optimizer` is "sgd", "nag", "adam", "adamw", "rmsprop", "adagrad" or "adadelta", with its
    options in `optimizer_params`; or an `Optimizer`. A parameter whose `lr_mult` is 0 stays as
    it is.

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
        self.optimizer = optimizer._for_trainer()
        self._params: list[Parameter] = list(dict.fromkeys(found))
        paths = getattr(params, "paths", {})
        self._slots = [Slot(param, paths.get(param)) for param in self._params]
        self.kvstore, self._replicas = kvstore, None
        if kvstore == "dist_sync" and distributed.size() > 1:
            self._replicas = Replicas(self._params, self.optimizer)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("lr", "learning_rate"):
            raise AttributeError(f"to change the rate, call set_learning_rate({value!r})")
        super().__setattr__(name, value)

    @property
    def learning_rate(self) -> float:
        """The rate of the latest step, or before any, that of the first."""
        return self.optimizer.current_rate

    def set_learning_rate(self, lr: float) -> None:
        """Change the rate. With a schedule this raises UserWarning, as in Gluon."""
        self.optimizer.set_learning_rate(lr)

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
        self._update(float(batch_size), *self._fresh(ignore_stale_grad))
        if self._replicas:
            self._replicas.updated()

    def _fresh(self, ignore_stale_grad: bool) -> tuple[list[Slot], list[Tensor], list[Leaf]]:
        """The slot, the tensor and the tape's leaf of each parameter that has a new gradient."""
        slots, tensors, leaves = [], [], []
        for slot in self._slots:
            tensor = slot.param._tensor
            leaf = tensor._link[0] if tensor is not None and tensor._link else None
            if tensor is not None and type(leaf) is Leaf and leaf.fresh:
                slots.append(slot)
                tensors.append(tensor)
                leaves.append(leaf)
            elif slot.param._grad_req != "null" and not ignore_stale_grad:
                raise UserWarning(
                    f"{slot.param.name} has had no backward pass since the last step. Compute the "
                    "loss inside `with autograd.record():` and call loss.backward() before step(). "
                    "If the net never uses it, set its grad_req to 'null'; if only in some passes, "
                    "give step ignore_stale_grad=True"
                )
        return slots, tensors, leaves

    def _update(
        self, batch_size: float, slots: list[Slot], tensors: list[Tensor], leaves: list[Leaf]
    ) -> None:
        """This loop runs for every parameter at every step, so it does no more than it must."""
        optimizer = self.optimizer
        optimizer.num_update += 1
        formula, arrays, _ = optimizer.rule(1)
        rate, decay = optimizer._step_size(), optimizer.wd
        shared = optimizer.rescale_grad / batch_size, optimizer.clip_gradient or math.inf
        groups, narrow = [], []
        known: dict[object, np.ndarray] = {}
        latest = None  # most parameters have the same settings as the one before
        with writing(tensors) as weights:
            for slot, leaf, weight in zip(slots, leaves, weights):
                param, grad, leaf.fresh = slot.param, leaf.grad._data, False
                if not param.lr_mult:  # not even its momentum may move it
                    continue
                if weight is not slot.weight or len(slot.state) != arrays:
                    slot.suit(weight, arrays)
                if slot.master is not None:
                    weight, grad = slot.widened(grad)
                    narrow.append(slot)
                elif not grad.flags.c_contiguous:
                    grad = kernels.c_ordered(grad)
                slot.count += 1
                key = param.lr_mult, param.wd_mult, slot.count, weight.itemsize
                if key != latest:
                    if key not in known:
                        own = optimizer.rule(slot.count)[2]
                        numbers = rate * param.lr_mult, decay * param.wd_mult, *shared, *own
                        known[key] = np.array(numbers, weight.dtype)
                    latest, settings = key, known[key]
                groups.append((weight, grad, *slot.state, settings))
            optimizers.apply_update(formula, groups)
            for slot in narrow:
                slot.weight[...] = slot.master

    def save_states(self, fname: formats.PathLike) -> None:
        """Write all that resuming needs besides the weights, the random generator included."""
        states.save(fname, self.optimizer, self._slots)

    def load_states(self, fname: formats.PathLike) -> None:
        """Read what `save_states` wrote. If anything does not fit, nothing is changed.

        Each parameter finds its state by name. The saved options, the learning rate included,
        replace the optimizer's own.
        """
        states.load(fname, self.optimizer, self._slots)
        if self._replicas:  # the file holds rank 0's generator
            self._replicas.branch_off(self.optimizer.num_update)
