"""Loops, branches and variables that exist when a kernel runs."""

from collections.abc import Callable, Iterator

from tinynet.kernels.codegen.code import StagingError, current
from tinynet.kernels.codegen.values import Bool, Int, Value


def variable[V: Value](start: V) -> V:
    """A value that `+=` and `set` can change. It lives in a register if there is one to spare."""
    code, result = current.get(), type(start)("")
    result.slot = code.fresh("%slot")
    code.entry.append(f"{result.slot} = alloca {start.type}")
    return result.set(start)


def _branch(condition: Bool) -> str:
    """Go on if the condition holds. Returns the label to go to otherwise."""
    code = current.get()
    if not isinstance(condition, Bool):
        raise StagingError(f"expected a run-time condition, got {condition!r}. Use Python's if")
    yes, no = code.fresh("yes"), code.fresh("no")
    code.lines += f"br {condition}, label %{yes}, label %{no}", f"{yes}:"
    return no


def when(condition: Bool) -> Iterator[None]:
    """A run-time `if`, written `for _ in when(x < 0):`. Unlike `with`, `for` notices a `return`."""
    code, after = current.get(), _branch(condition)
    with code.scope():
        yield
    code.lines += f"br label %{after}", f"{after}:"


def _label() -> str:
    code = current.get()
    label = code.fresh("loop")
    code.lines += f"br label %{label}", f"{label}:"
    return label


def repeat_while(condition: Callable[[], Bool]) -> Iterator[None]:
    """A run-time `while`."""
    code, top = current.get(), _label()
    after = _branch(condition())
    with code.scope():
        yield
    code.lines += f"br label %{top}", f"{after}:"


def loop(start: Int | int, stop: Int | int, step: Int | int = 1) -> Iterator[Int]:
    """A run-time `range` that counts up. Its body is written once, so it cannot `break`."""
    code, counter, stop = current.get(), variable(Int.of(start)), Int.of(stop).now()
    after = _branch(counter < stop)
    top = _label()
    with code.scope():
        yield counter.now()
        counter += step
        code.lines += f"br {counter < stop}, label %{top}, label %{after}", f"{after}:"
