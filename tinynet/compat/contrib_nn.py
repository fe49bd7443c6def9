"""`gluon.contrib.nn`: the blocks that published Gluon models take from there."""

from typing import Any

from tinynet.gluon.nn import BatchNorm, Concatenate, Identity, PixelShuffle2D
from tinynet.gluon.parameter import ParameterDict

__all__ = ["Concurrent", "HybridConcurrent", "Identity", "PixelShuffle2D", "SyncBatchNorm"]


class Concurrent(Concatenate):
    """`nn.Concatenate`, by default along the last axis."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(axis, prefix=prefix, params=params)


class HybridConcurrent(Concurrent):
    """The same, under the name that gives its blocks Gluon's prefix."""


class SyncBatchNorm(BatchNorm):
    """`nn.BatchNorm`. It shares statistics among one process's devices, and there is only one."""

    def __init__(
        self, in_channels: int = 0, num_devices: int | None = None, *args: Any, **options: Any
    ) -> None:
        options["in_channels"] = in_channels
        super().__init__(1, *args, **options)
