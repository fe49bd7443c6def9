"""A moving average of a net's weights, and copies of them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tinynet import kernels
from tinynet.gluon import Block, Parameter
from tinynet.optimizer import Numbers, Updated, apply_update, average

type Weights = dict[Parameter, np.ndarray]


def copy_of(net: Block) -> Weights:
    """The values of all parameters that have some, running statistics included."""
    params = net.collect_params().values()
    return {param: param.data().asnumpy() for param in params if param._tensor is not None}


def restore(weights: Weights) -> None:
    for param, values in weights.items():
        param.set_data(values)


def _blend(mean: Numbers, weight: Numbers, rate: Numbers) -> Updated:
    return (average(mean, weight, rate),)


class Average:
    """An exponential moving average of the weights and the running statistics.

    It begins at the weights after the first step, and its decay rises from there, as
    (steps - 1) / (steps + 8), to `decay`. So a short run is not held back by its start.
    """

    def __init__(self, net: Block, decay: float) -> None:
        if not isinstance(decay, float | np.floating) or not 0 < decay < 1:
            raise ValueError(f"ema is a decay between 0 and 1, such as 0.999, got {decay!r}")
        self.net, self.decay, self.steps = net, float(decay), 0
        self.weights: Weights = {}
        self._unseen = list(net.collect_params().values())

    def update(self) -> None:
        if self._unseen:
            self._take_in()
        self.steps += 1
        rate = 1 - min(self.decay, (self.steps - 1) / (self.steps + 8))
        rates = {np.dtype(kind): np.array([rate], kind) for kind in (np.float32, np.float64)}
        groups = [
            (mean, param.data()._values().astype(mean.dtype, "C", copy=False), rates[mean.dtype])
            for param, mean in self.weights.items()
        ]
        apply_update(_blend, groups)

    def _take_in(self) -> None:
        """Begin for each parameter that has just got its values."""
        for param in self._unseen:
            if param._tensor is not None and param not in self.weights:
                values = param.data()._values()
                if values.dtype.kind == "f" and np.isfinite(values).all():  # not a mask of -inf
                    wide = np.promote_types(values.dtype, np.float32)
                    self.weights[param] = kernels.memory.copy(values, wide)
        self._unseen = [param for param in self._unseen if param._tensor is None]

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Let the net have the averages for a while."""
        own = copy_of(self.net)
        try:
            restore(self.weights)
            yield
        finally:
            restore(own)
