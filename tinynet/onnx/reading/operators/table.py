"""An operator is a function, and its signature says all that it accepts.

Inputs come by position, and attributes by their ONNX names, with ONNX's defaults. Where a later
opset made an attribute an input, one parameter takes either. An attribute that the signature lacks,
or whose value is not among those that its `Literal` or `Annotated` lists, is refused at load.
Parameters called `opset` and `outputs` get the file's opset and the node's number of outputs.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from tinynet.tensor import Tensor

type Known[T] = T  # marks an input that arrives as Python numbers, since a shape may depend on it
type Ints = Sequence[int]
type Function = Callable[..., Tensor | Sequence[Tensor]]


class Operator:
    """A function, and what its signature tells."""

    def __init__(self, function: Function, not_together: Sequence[str]) -> None:
        self.not_together = not_together
        self.signature = signature = inspect.signature(function)
        self.function, self.parameters = function, signature.parameters
        self.inputs = [p for p in self.parameters.values() if p.kind != p.KEYWORD_ONLY]
        self.known = [i for i, p in enumerate(self.inputs) if get_origin(p.annotation) is Known]
        result = signature.return_annotation
        self.outputs = len(get_args(result)) if get_origin(result) is tuple else 1

    def input_name(self, slot: int) -> str:
        """What the function calls its input at this position."""
        last = self.inputs[-1]
        return f"{last.name}{slot}" if last.kind == last.VAR_POSITIONAL else self.inputs[slot].name

    def lacks(
        self, inputs: Sequence[str], attributes: Mapping[str, object], used_outputs: Ints
    ) -> Iterator[str]:
        """Describe each input, attribute and output of a node that the function does not have."""
        yield from (p.name for p, name in zip(self.inputs, inputs) if name and p.annotation is None)
        for name, value in attributes.items():
            wanted = self.parameters[name].annotation if name in self.parameters else Literal[()]
            choices = get_args(wanted)[get_origin(wanted) is Annotated :]
            if get_origin(wanted) in (Literal, Annotated) and value not in choices:
                yield f"{name}={value!r}"
        if self.not_together and all(_is_set(attributes.get(name)) for name in self.not_together):
            yield " and ".join(self.not_together)
        if "outputs" not in self.parameters:
            yield from (f"output {n + 1}" for n in used_outputs if n >= self.outputs)


def _is_set(value: object) -> bool:
    """Whether a flag is on, or some step in a list of them is above 1."""
    return max(value) > 1 if isinstance(value, tuple) else bool(value)


def single(value: float | Sequence[float]) -> Any:
    """A known input that is one number, which some exporters put in a list."""
    return value[0] if isinstance(value, Sequence) else value


OPERATORS: dict[str, Operator] = {}


def operator[F: Function](kind: str, not_together: Sequence[str] = ()) -> Callable[[F], F]:
    """Register a function. A node that sets all the attributes `not_together` is refused."""

    def register(function: F) -> F:
        OPERATORS[kind] = Operator(function, not_together)
        return function

    return register
