"""Devices. tinynet computes on the CPU alone, as a CPU build of MXNet does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tinynet.core.errors import MXNetError

__all__ = ["Context", "cpu", "current_context", "gpu", "num_gpus"]


@dataclass(frozen=True, repr=False)
class Context:
    """A device, as `cpu` and `gpu` make it. Every tensor is on `cpu(0)`, which has all cores."""

    device_type: str
    device_id: int = 0

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> Self:
        require_cpu(self)
        return self

    def __exit__(self, *_: object) -> None:
        pass


type Contexts = Context | Sequence[Context] | None


def cpu(device_id: int = 0) -> Context:
    """The CPU. It is the same device whatever its number."""
    return Context("cpu", device_id)


def gpu(device_id: int = 0) -> Context:
    """A context that raises MXNetError on first use, which is how programs probe for a GPU."""
    return Context("gpu", device_id)


def num_gpus() -> int:
    """0: tinynet uses no GPU."""
    return 0


def current_context() -> Context:
    """Where new arrays go, which is always `cpu(0)`."""
    return cpu()


def require_cpu(ctx: Contexts) -> None:
    for one in ctx if isinstance(ctx, list | tuple) else [ctx]:
        if one is not None and not isinstance(one, Context):
            hint = ". A shape is one tuple: nd.zeros((2, 3))" if isinstance(one, int) else ""
            raise TypeError(f"ctx must be a context such as tinynet.cpu(), got {one!r}{hint}")
        if one is not None and one.device_type != "cpu":
            raise MXNetError(f"cannot use {one}: tinynet runs on the CPU only. Use tinynet.cpu()")
