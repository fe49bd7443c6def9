"""Compile a kernel on first use, and keep it in Numba's cache on disk."""

import functools
import hashlib
import inspect
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

from tinynet.kernels.native import cpu
from tinynet.kernels.native.simd import PARAMETERS

PATIENCE = 1.0  # seconds of compiling, after which the user is told
_spent = threading.local()


@functools.cache
def fingerprint() -> str:
    """A hash of all that goes into any kernel. Numba itself watches only the kernel's own file."""
    package = Path(__file__).parents[2]
    sources = [*sorted(Path(__file__).parent.glob("*.py")), package / "optimizer.py"]
    sources += [package / "core/ops" / name for name in ("elementwise.py", "norm.py")]
    settings = cpu.FEATURES, cpu.CONFIG.CPU_NAME, cpu.CONFIG.BOUNDSCHECK, numba.__version__
    return hashlib.sha256(
        b"".join(map(Path.read_bytes, sources)) + repr(settings).encode()
    ).hexdigest()


class Kernel:
    """One compiled variant. Every parameter is an integer or a pointer, named by its annotation."""

    def __init__(self, source: Callable[..., Any], constants: tuple[Any, ...]) -> None:
        function = source(*constants) if constants else source
        self.name = source.__name__
        self.kinds = [p.annotation for p in inspect.signature(function).parameters.values()]
        # A name of its own gives each variant its own cache file, which no other process rewrites
        # with anything else, and which goes out of use when any source changes.
        label = hashlib.sha256(f"{fingerprint()}{constants}".encode()).hexdigest()[:16]
        variant = FunctionType(
            function.__code__, function.__globals__, closure=function.__closure__
        )
        variant.__qualname__ = f"{self.name}_{label}"
        returns = numba.int64 if function.__annotations__["return"] == "int" else numba.void
        signature = returns(*[PARAMETERS[kind] for kind in self.kinds])

        start = time.perf_counter()
        try:
            self.compiled = numba.cfunc(signature, cache=True, error_model="numpy")(variant)
        except RuntimeError, OSError:  # there is no folder to write the cache in, or it is full
            self.compiled = numba.cfunc(signature, error_model="numpy")(variant)
        self.address: Any = self.compiled.address
        if not self.compiled.cache_hits:
            _report(time.perf_counter() - start)


def _report(seconds: float) -> None:
    before = getattr(_spent, "seconds", 0.0)
    _spent.seconds = before + seconds
    if before < PATIENCE <= before + seconds:
        print("tinynet: compiling kernels for this CPU; later runs reuse them", file=sys.stderr)


@functools.cache
def compiled(source: Callable[..., Any], *constants: Any) -> Kernel:
    return Kernel(source, constants)
