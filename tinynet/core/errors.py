"""The errors that tinynet raises, besides Python's own."""


class MXNetError(RuntimeError):
    """A shape, a device or the autograd tape was misused. Gluon programs catch it by this name."""


class ShapeError(MXNetError, ValueError):
    """An input does not fit an op. The innermost block that it passes adds its name."""

    block: str | None = None

    def __str__(self) -> str:
        return f"{self.block}: {super().__str__()}" if self.block else super().__str__()


class OutOfRangeError(MXNetError, IndexError):
    """A label or a position lies outside its axis."""


class DeferredInitializationError(MXNetError):
    """A parameter was read before the first forward pass settled its shape."""


class NeedsValuesError(MXNetError):
    """Traced code did something that needs real values, such as branching on a tensor."""
