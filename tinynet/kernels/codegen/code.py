"""The function being staged, as lines of LLVM's text form."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'

type Name = tuple[FrameType, str]  # a Python variable


class StagingError(TypeError):
    """A kernel's Python says something that its machine code could not mean."""


class Scope:
    """The body of a `loop` or a `when`. What is computed in it cannot be read after it."""

    __slots__ = ("open",)

    def __init__(self) -> None:
        self.open = True


class Code:
    def __init__(self, root: FrameType) -> None:
        self.root = root  # the frame that called the kernel's Python
        self.entry: list[str] = []  # stack slots, which LLVM turns into registers only if first
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.scopes = [Scope()]
        self.count = 0
        self.expired: dict[Name, object] = {}  # names that were bound in a scope now closed

    def fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def emit(self, instruction: str) -> str:
        """Write an instruction that has a result, and return the result's name."""
        name = self.fresh("%v")
        self.lines.append(f"{name} = {instruction}")
        return name

    def call(self, result: str, intrinsic: str, *arguments: tuple[str, str]) -> str:
        """Call one of LLVM's own functions. Each argument is a type and a value."""
        kinds = ", ".join([kind for kind, _ in arguments])
        self.declarations[f"declare {result} @llvm.{intrinsic}({kinds})"] = None
        text = f"call {result} @llvm.{intrinsic}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self.emit(text)
        self.lines.append(text)
        return ""

    def _names(self) -> dict[Name, object]:
        names: dict[Name, object] = {}
        frame: FrameType | None = sys._getframe(4)  # above this, `scope`, `with`, and `loop`
        while frame and frame is not self.root:
            names.update({(frame, name): value for name, value in frame.f_locals.items()})
            frame = frame.f_back
        return names

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Refuse `t = t + 1` in it: the Python runs once, so no later turn would see the new t."""
        before = self._names()
        live = {name for name, old in before.items() if self.expired.get(name, self) is not old}
        self.scopes.append(Scope())
        yield
        self.scopes.pop().open = False
        for name, value in self._names().items():
            if before.get(name, self) is value or name[1] == "_":
                continue
            if name in live:
                raise StagingError(
                    f"{name[0].f_code.co_name} rebinds `{name[1]}` inside a loop() or when(). "
                    "Make it a variable(), and change it by += or set()"
                )
            self.expired[name] = value


current: ContextVar[Code] = ContextVar("code")  # not a global, so that threads can stage at once


def stage(body: Callable[[], object], parameters: int = 0) -> str:
    """Run `body`, and return the LLVM module that it wrote: `i64 @kernel(i64 %p0, ...)`."""
    code = Code(sys._getframe())
    with current.set(code):
        try:
            result = body()
        finally:  # these frames would keep all their callers' arrays alive
            del code.root, code.expired
        if len(code.scopes) > 1:
            raise StagingError("a kernel left a loop() or when() by break or return")
        code.lines.append(f"ret i64 {getattr(result, 'name', 0)}")
    signature = ", ".join(f"i64 %p{i}" for i in range(parameters))
    head = f"define i64 @kernel({signature}) {ATTRIBUTES} {{"
    return "\n".join([*code.declarations, head, *code.entry, *code.lines, "}"])
