"""What an op is: a NumPy reference, a shape rule and gradient rules, declared once."""

from collections.abc import Callable, Sequence
from contextvars import Context
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

Shape = tuple[int, ...]
Array = Any  # a NumPy array or a Tensor: ops take both, and return what they were given
Rule = Callable[..., Any]
Settings = dict[str, Any]

OPS: dict[str, Op] = {}
# Infinities and NaNs are results here, as in any framework. NumPy keeps its error handling in a
# context variable, and running in a ready context is several times quicker than `np.errstate`.
QUIET = Context()
QUIET.run(np.seterr, all="ignore")


class Spec(NamedTuple):
    """An array without its values."""

    shape: Shape
    dtype: np.dtype


class Shaped(Protocol):
    """An array, a Spec or a graph's Value: all that a shape rule may look at."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype: ...


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """One operation. Arrays are passed by position, and settings, which must hash, by keyword.

    reference: computes the result from NumPy arrays.
    infer: validates the inputs and returns the result's Spec. Without it, the reference does both.
    rules: per input, `rule(grad, output, *inputs, **settings)` written in other ops, or None where
        no gradient flows. A single function in place of the tuple returns all gradients at once.
    reads: the values that the rules use, which the tape must keep: "inputs", "indices" (all inputs
        but the first) or "output". For the rest, the rules get a Spec. With "parts", they repeat
        ops that it `expands` to, and a plan keeps those results from the forward pass instead.
    composite: the reference is itself written in ops, so running it on Tensors differentiates it.
    views: the reference may return a view of its first input.
    formula: for a pointwise op, its arithmetic, which kernels run on vectors in place of arrays.
    increasing: a larger input never gives a smaller result, so it may follow max pooling.
    cost: the multiply-adds that NumPy could do in the time that it takes for one cell of this; or
        `cost(output, *inputs, **settings)` for the whole op. Kernels take the ops that cost enough.
    expands: it is short for the ops that its reference calls. It is noted as one op, which is
        quick, and always runs as those. Without `rules`, those are differentiated too.
    updates: the inputs that it overwrites. Its reference returns the result, then their new values.
    compares: the result is a mask. Gluon's are floats, and only this keeps `x[x > 0]` right.
    keeps_masks: if the inputs are masks, so is the result.
    chooses: it picks among its input's cells, so it matters which of them are equal.
    can_fail: it raises on some values, so it runs even if nothing reads the result.
    conditions: how many of the first inputs only choose, and so give a Python number no dtype.
    """

    name: str
    reference: Callable[..., Any]
    infer: Callable[..., Spec] | None
    rules: tuple[Rule | None, ...] | Rule = ()
    reads: tuple[str, ...] = ("inputs",)
    composite: bool = False
    views: bool = False
    formula: Callable[..., Any] | None = None
    increasing: bool = False
    cost: int | Callable[..., int] = 4
    expands: bool = False
    updates: tuple[int, ...] = ()
    compares: bool = False
    keeps_masks: bool = False
    chooses: bool = False
    can_fail: bool = False
    conditions: int = 0

    def __post_init__(self) -> None:
        OPS[self.name] = self

    def __call__(self, *inputs: Array, **settings: Any) -> Array:
        for x in inputs:
            if apply := getattr(x, "_apply", None):
                return apply(self, inputs, settings)
        return self.reference(*inputs, **settings)

    def __repr__(self) -> str:
        return self.name

    def spec(self, *inputs: Shaped, **settings: Any) -> Spec:
        """The result's shape and dtype, from those of the inputs alone."""
        if self.infer:
            return self.infer(*inputs, **settings)
        blanks = [np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in inputs]
        result = self.reference(*blanks, **settings)
        return Spec(result.shape, result.dtype)

    def __reduce__(self) -> tuple[Callable[[str], Op], tuple[str]]:
        return _named, (self.name,)

    def evaluate(
        self, arrays: Sequence[np.ndarray], settings: Settings, dtype: np.dtype
    ) -> np.ndarray:
        """Compute it by the reference."""
        return np.asarray(QUIET.copy().run(self.reference, *arrays, **settings), dtype)

    def runs_expanded(self, recorded: bool) -> bool:
        return self.expands or (recorded and self.composite and not self.rules)

    def first_read(self, count: int) -> int:
        """Of `count` inputs, the rules use the values of this one and of those after it."""
        return 0 if "inputs" in self.reads else 1 if "indices" in self.reads else count

    def gradients(
        self, arguments: Sequence[Array], settings: Settings, wanted: Sequence[bool]
    ) -> Sequence[Array | None]:
        """The wanted inputs' gradients, from the arguments that a rule takes."""
        if callable(self.rules):
            return self.rules(*arguments, **settings)
        return [
            rule(*arguments, **settings) if rule and want else None
            for rule, want in zip(self.rules, wanted)
        ]


def _named(name: str) -> Op:
    return OPS[name]


FLOAT32, INT32, INT64 = np.dtype("float32"), np.dtype("int32"), np.dtype("int64")


def common_dtype(*inputs: Shaped) -> np.dtype:
    """NumPy's promotion, except that integers never widen a float."""
    first = inputs[0].dtype
    for x in inputs:
        if x.dtype != first:
            floats = [x.dtype for x in inputs if x.dtype.kind == "f"]
            return np.result_type(*(floats or [x.dtype for x in inputs]))
    return first


def float_dtype(*inputs: Shaped) -> np.dtype:
    dtype = common_dtype(*inputs)
    return dtype if dtype.kind == "f" else FLOAT32
