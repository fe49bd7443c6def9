"""check_grad: compare what autograd says with finite differences, in float64."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from tinynet import autograd, kernels
from tinynet.core import rng
from tinynet.core.tape import Mode
from tinynet.core.window import whole_numbers
from tinynet.gluon import Block, Parameter, probe
from tinynet.plans import tensors_in
from tinynet.tensor import Tensor, writing
from tinynet.testing.check import NUDGE, Check


def check_grad(
    fn: Any,
    *inputs: Any,
    order: int = 1,
    wrt: Sequence[int] | None = None,
    train_mode: bool = True,
    rtol: float = 1e-5,
    atol: float = 1e-9,
) -> None:
    """Raise AssertionError unless the derivatives of `fn(*inputs)`, up to `order`, are right.

    `fn` is a function, a Block or an `autograd.Function`. Every float array among the inputs is
    checked (or those at the positions in `wrt`), and every trained parameter of the blocks that
    `fn` is or names. All are left as they were. Dropout repeats one mask throughout.

    >>> check_grad(lambda x: x.tanh().relu(), np.array([0.0, 2.0]), order=2)
    >>> check_grad(lambda x: x * x.detach(), np.array([3.0]))
    Traceback (most recent call last):
    AssertionError: wrong gradient for input 0 at index (0,): autograd gives 3, finite differences 6
    """
    whole_numbers("order", order)
    if not callable(fn):
        raise TypeError(f"check_grad takes a function, a Block or a Function first, got {fn!r}")
    fn = fn() if inspect.isclass(fn) and issubclass(fn, autograd.Function) else fn
    arguments = [_copied(x) for x in inputs]
    if not all(getattr(arguments[i], "requires_grad", False) for i in wrt or ()):
        raise ValueError(f"wrt must hold the positions of float arrays, got {wrt}")
    alone = isinstance(fn, autograd.Function)

    def run() -> list[Tensor]:
        with rng.using(np.random.default_rng(0)), autograd.record(train_mode):
            result = (copy.copy(fn) if alone else fn)(*arguments)
        outputs = [y for y in tensors_in(result) if np.dtype(y.dtype).kind == "f"]
        if not outputs:
            raise TypeError(f"fn must return Tensors of floats, got {type(result).__name__}")
        return outputs

    calls: list[tuple[autograd.Function, list[Tensor], list[int]]] = []
    with kernels.force("reference"), _in_float64(_named_by(fn)) as params:  # a node for each op
        with Mode(function_calls=calls):
            run()  # this also settles deferred shapes
        varied = [i for i, x in enumerate(arguments) if _varies(x, run)] if wrt is None else wrt
        named = {f"input {i}": arguments[i] for i in varied}
        check = Check(run, named, [(p.name, p._tensor) for p in params if p._tensor is not None])
        check.judge("gradient", rtol, atol)
        for level in range(2, order + 1):
            check = check.of_gradient()
            check.judge(f"derivative of order {level}", rtol, atol)
    # Deep in a net, kinks overlap and allow almost any slope. Alone, a Function shows its own.
    for function, operands, varied in [] if alone else calls:
        try:
            check_grad(function, *operands, wrt=varied, train_mode=train_mode, rtol=rtol, atol=atol)
        except AssertionError as error:
            raise AssertionError(f"in {type(function).__name__}: {error}") from None


def _copied(x: Any) -> Any:
    """Arrays become Tensors, with floats in float64. Anything else is a setting."""
    if not isinstance(x, Tensor | np.ndarray):
        return x
    if np.dtype(x.dtype).kind != "f" or getattr(x, "_is_mask", False):
        return Tensor(x, x.dtype) if isinstance(x, np.ndarray) else copy.copy(x.detach())
    values = x._values() if isinstance(x, Tensor) else x
    tensor = Tensor.wrap(values.astype(np.float64, order="K"))  # the layout may be the fault
    tensor.__class__ = type(x) if isinstance(x, Tensor) else Tensor
    tensor.attach_grad()
    return tensor


def _varies(x: Any, run: Callable[[], Any]) -> bool:
    """Gluon keeps labels and indices in floats. They are the inputs that refuse fractions."""
    if not isinstance(x, Tensor) or not x.requires_grad:
        return False
    values = x.asnumpy()
    if (values != values.round()).any():
        return True
    with writing([x]) as (memory,):
        memory += NUDGE
    try:
        return bool(run())
    except IndexError:
        return False
    finally:
        with writing([x]) as (memory,):
            memory[...] = values


def _named_by(fn: Any, seen: tuple[Any, ...] = ()) -> list[Block | Parameter]:
    """The blocks and parameters that `fn` is, is bound to, or refers to by name."""
    if isinstance(fn, Block | Parameter):
        return [fn]
    found: list[Any] = []
    if isinstance(fn, partial):
        found = [fn.func, *fn.args, *fn.keywords.values()]
    elif inspect.ismethod(fn):
        found = [fn.__self__]
    elif inspect.isfunction(fn) and fn not in seen:
        if seen and fn.__module__ != seen[0].__module__:
            return []  # helpers are followed, but not into other modules
        seen = (*seen, fn)
        with suppress(ValueError):  # a name that has no value yet
            names = inspect.getclosurevars(fn)
            found = [*names.nonlocals.values(), *names.globals.values(), *(fn.__defaults__ or ())]
    return [owner for value in found for owner in _named_by(value, seen)]


@contextmanager
def _in_float64(owners: list[Block | Parameter]) -> Iterator[list[Parameter]]:
    """Lend the parameters float64 tensors, and afterwards put everything back as it was."""
    blocks = {b: part for x in owners if isinstance(x, Block) for b, part in probe.parts(x).items()}
    found = [x for x in owners if isinstance(x, Parameter)]
    found += [param for part in blocks.values() for _, param in part.params]
    params = list(dict.fromkeys(found))
    before = [(vars(x), dict(vars(x))) for x in (*blocks, *params)]
    try:
        source = np.random.default_rng(0)
        for param in params:
            values, param._tensor = param._tensor, None
            param.dtype = np.float64 if np.dtype(param.dtype).kind == "f" else param.dtype
            if values is not None:
                param.set_data(values)
            elif not param._pending:
                with rng.using(source):
                    param.initialize()
        yield params
    finally:
        for attributes, saved in before:
            attributes.clear()
            attributes.update(saved)
