"""Switch recording on and off, ask for gradients, and define ops of your own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynet.core.errors import MXNetError, NeedsValuesError, ShapeError
from tinynet.core.op import FLOAT32, Spec
from tinynet.core.tape import Mode, Node, state, walk
from tinynet.tensor import Tensor, as_tensor
from tinynet.tensor import backward as from_heads

__all__ = [
    "Function", "backward", "grad", "is_recording", "is_training", "mark_variables", "pause",
    "predict_mode", "record", "train_mode",
]  # fmt: skip

type Tensors = Tensor | Sequence[Tensor]


def record(train_mode: bool = True) -> Mode:
    """Inside `with record():`, ops go on the tape, and Dropout and BatchNorm train."""
    return Mode(recording=True, training=train_mode)


def pause(train_mode: bool = False) -> Mode:
    """Stop recording for a while."""
    return Mode(recording=False, training=train_mode)


def train_mode() -> Mode:
    """Make Dropout and BatchNorm train, whether or not ops are recorded."""
    return Mode(training=True)


def predict_mode() -> Mode:
    """Make Dropout and BatchNorm predict, whether or not ops are recorded."""
    return Mode(training=False)


def is_recording() -> bool:
    """Whether ops in this thread go on the tape."""
    return state.recording


def is_training() -> bool:
    """Whether Dropout and BatchNorm train in this thread."""
    return state.training


def _listed(values: Any, length: int = 1) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values] * length


def mark_variables(
    variables: Tensors, gradients: Tensors, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """`attach_grad`, with tensors of your own for the gradients to be written to.

    >>> x, slope = Tensor([3]), Tensor([0])
    >>> mark_variables(x, slope)
    >>> with record():
    ...     y = x * x
    >>> y.backward()
    >>> slope.item()
    6.0
    """
    variables, gradients = _listed(variables), _listed(gradients)
    grad_reqs = _listed(grad_reqs, len(variables))
    given, wanted = list(map(_spec, gradients)), list(map(_spec, variables))
    if given != wanted or len(grad_reqs) != len(wanted):
        raise ShapeError(
            f"expected a grad_req and a gradient for each of {wanted}, got {grad_reqs} and {given}"
        )
    for x, gradient, grad_req in zip(variables, gradients, grad_reqs):
        x._attach(gradient, grad_req)


def backward(
    heads: Tensors, head_grads: Any = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """`Tensor.backward` for several results at once."""
    heads = _listed(heads)
    from_heads.backward(heads, _listed(head_grads, len(heads)), retain_graph)


def grad(
    heads: Tensors,
    variables: Tensors,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> Any:
    """The gradients of `heads` for `variables`, in a list. No `.grad` is touched.

    With `create_graph` the gradients are recorded, and can be differentiated in turn.

    >>> x = Tensor([2], requires_grad=True)
    >>> with record():
    ...     (slope,) = grad(x**3, [x], create_graph=True)
    >>> slope.item(), grad(slope, [x])[0].item()
    (12.0, 12.0)
    """
    heads, variables = _listed(heads), _listed(variables)
    for x in variables:
        x.wait_to_read()
    targets = [x._link for x in variables]
    if None in targets:
        raise MXNetError(f"variable {targets.index(None)} needs attach_grad() before it is used")
    links, grads = from_heads.starting_points(heads, _listed(head_grads, len(heads)))
    retain = create_graph if retain_graph is None else retain_graph
    with Mode(recording=create_graph, trace=None):
        found, _ = walk(links, grads, set(targets).__contains__, retain)
        results = [found[x._link].copy() if x._link in found else x.zeros_like() for x in variables]
    for result, x in zip(results, variables):
        result.__class__ = type(x)
    return _linked(results) if create_graph else results


def _linked(grads: list[Tensor]) -> list[Tensor]:
    """A gradient that is constant still has a derivative: zero."""
    for x in grads:
        x._link = x._link or (Constant((), [_spec(x)], (), ()), 0)
    return grads


def _spec(x: Tensor) -> Spec:
    return Spec(x.shape, x._data.dtype)


class Constant(Node):
    name = "constant"


class Function:
    """An op with a gradient written by hand. Subclass it, and make an instance for each call.

    `forward` is not recorded. `backward` takes a gradient per output and returns one per input.
    Under `create_graph=True` it is recorded, so it must use ops on `saved_tensors`, and those
    must be inputs or outputs of `forward`.

    >>> class Cube(Function):
    ...     def forward(self, x):
    ...         self.save_for_backward(x)
    ...         return x * x * x
    ...     def backward(self, dy):
    ...         (x,) = self.saved_tensors
    ...         return 3 * x * x * dy
    >>> x = Tensor([2], requires_grad=True)
    >>> with record():
    ...     y = Cube()(x)
    >>> grad(y, [x])[0].item()
    12.0
    """

    saved_tensors: tuple[Any, ...] = ()

    def forward(self, *inputs: Any) -> Any:
        """The result, or a tuple of them, from tensors. It may go through NumPy."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def backward(self, *output_grads: Any) -> Any:
        """A gradient for each input, or None, from one for each output."""
        raise NotImplementedError(f"{type(self).__name__} must define backward")

    def save_for_backward(self, *tensors: Tensor) -> None:
        """Keep these as `saved_tensors`. Writing to one before `backward` is then an error."""
        self.saved_tensors = tensors

    def __call__(self, *operands: Any) -> Any:
        inputs = [as_tensor(x) for x in operands]
        if state.trace and not state.trace.deferred:
            raise NeedsValuesError(f"{type(self).__name__} is a Function, which cannot be traced")
        if state.trace:
            state.trace.flush()
        for x in inputs:
            x.wait_to_read()
        with Mode(recording=False, trace=None):
            result = self.forward(*inputs)
            made = [as_tensor(y, getattr(y, "dtype", FLOAT32)) for y in _listed(result)]
            outputs = [y.detach() for y in made]
        if state.recording and any(x._link for x in inputs):
            node = FunctionNode(self, inputs, made)
            if state.function_calls is not None:
                wrt = [i for i, x in enumerate(inputs) if x._link]
                state.function_calls.append((self, [Tensor(x) for x in inputs], wrt))
            for i, output in enumerate(outputs):
                output._link = (node, i)
        return type(result)(outputs) if isinstance(result, list | tuple) else outputs[0]


class FunctionNode(Node):
    def __init__(self, function: Function, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        # A snapshot, so that calling the same instance again cannot spoil this call's gradient.
        memory = dict(vars(function))
        vars(function).pop("saved_tensors", None)
        kept = [x for value in memory.values() for x in _listed(value)]
        held = [x for x in kept if isinstance(x, Tensor | np.ndarray)]
        storages = [x._storage for x in held if isinstance(x, Tensor)]
        super().__init__(inputs, [_spec(y) for y in outputs], (function, memory, outputs), storages)
        self.name, self.shapes = type(function).__name__, [x.shape for x in inputs]
        self.has_constants = any(all(x is not y for y in inputs + outputs) for x in held)

    def backward(self, grads: list[Any], wanted: list[bool]) -> Sequence[Any]:
        function, memory, outputs = self.saved
        if state.recording and self.has_constants:
            raise MXNetError(
                f"{self.name} keeps an array that is neither an input nor an output, so its second "
                "derivative would be wrong. Save the inputs, and compute the rest in backward"
            )

        def relinked(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(relinked, value))
            for i, output in enumerate(outputs):
                if value is output and not output._link:
                    value = Tensor.wrap(output._data, output._storage)
                    value._link = (self, i)
            return value

        vars(function).update({name: relinked(value) for name, value in memory.items()})
        # Copies, since other branches may hold the same gradient and `backward` may write to it.
        grads = [y.zeros_like() if g is None else g.copy() for g, y in zip(grads, outputs)]
        grads = _linked(grads) if state.recording else grads
        found = _listed(function.backward(*grads))
        vars(function).pop("saved_tensors", None)
        shapes = [want if g is None else tuple(g.shape) for g, want in zip(found, self.shapes)]
        if len(found) != len(wanted) or shapes != self.shapes:
            raise ShapeError(
                f"{self.name}.backward must return a gradient per input, of shapes {self.shapes}; "
                f"got {[getattr(g, 'shape', g) for g in found]}"
            )
        found = [g if g is None else as_tensor(g, g.dtype) for g in found]
        unrecorded = [g for g, want in zip(found, wanted) if want and g is not None and not g._link]
        if state.recording and any(g.any() for g in unrecorded):
            raise MXNetError(
                f"{self.name}.backward leaves tinynet's ops, as with asnumpy(), so its second "
                "derivative would be wrong. Write it with tensors"
            )
        return found
