"""Decide between the kernels and the references. Nothing here imports LLVM."""

import functools
import math
import os
import platform
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from tinynet.core.graph import Step
from tinynet.core.op import FLOAT32, Op, Shaped
from tinynet.kernels.runtime.report import Profile, Ran

# Work is counted in multiply-adds. Below this NumPy takes microseconds, so nothing is compiled.
ENOUGH_WORK = 200_000
MOST_CELLS = 2**29  # kernels find cells by int32 offsets, and need room for padding
# Per cell: a plan also saves the Python around each op, and the same again in backward.
PLAN_GAIN = 150
PATHS = ("auto", "kernels", "reference")

path = os.environ.get("TINYNET_PATH", "auto")
if path not in PATHS:
    raise ValueError(f"TINYNET_PATH must be one of {', '.join(PATHS)}, got {path!r}")
watchers: list[Ran] = []
MOST_THREADS = 256
CGROUP = Path("/sys/fs/cgroup")


def set_num_threads(count: int) -> None:
    """Run kernels on this many threads. Results are the same, bit for bit, for any number."""
    global threads
    if not isinstance(count, Integral) or not 1 <= int(count) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be 1 to {MOST_THREADS}, got {count!r}")
    threads = int(count)


def get_num_threads() -> int:
    """TINYNET_NUM_THREADS, or else the CPUs that this process may use.

    That heeds its affinity, a container's CPU quota, OMP_NUM_THREADS and PYTHON_CPU_COUNT.
    """
    return threads


def _cpu_quota() -> float:
    """The CPUs' worth of time that a Linux container allows, by either version of cgroups."""
    found = math.inf
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join((CGROUP / x).read_text() for x in files).split())
            found = min(found, quota / period if quota > 0 else math.inf)
    return found


def _default_threads() -> int:
    text = os.environ.get("TINYNET_NUM_THREADS", "").strip()
    if text and not (text.isdecimal() and 1 <= int(text) <= MOST_THREADS):
        raise ValueError(f"TINYNET_NUM_THREADS must be 1 to {MOST_THREADS}, got {text!r}")
    openmp = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = os.process_cpu_count() or 1, _cpu_quota(), MOST_THREADS
    most = min(*limits, int(openmp) if openmp.isdecimal() and int(openmp) else math.inf)
    return int(text) if text else max(int(most), 1)


threads = _default_threads()


@contextmanager
def _watching[W: Ran](watcher: W) -> Iterator[W]:
    watchers.append(watcher)
    try:
        yield watcher
    finally:
        watchers[:] = [other for other in watchers if other is not watcher]


@contextmanager
def force(wanted: str) -> Iterator[Ran]:
    """Take one path whatever the size, in all threads. Yields the names of the kernels that ran."""
    global path
    if wanted not in PATHS:
        raise ValueError(f"the path must be one of {', '.join(PATHS)}, got {wanted!r}")
    before, path = path, wanted
    try:
        with _watching(Ran()) as ran:
            yield ran
    finally:
        path = before


def profile() -> AbstractContextManager[Profile]:
    """Time every kernel call in a `with` block. Print the result for stages, calls and buffers."""
    return _watching(Profile())


@functools.cache
def available() -> bool:
    """Whether kernels can be compiled here. If not, the user is told, once."""
    try:
        if platform.machine().lower() not in ("x86_64", "amd64", "aarch64", "arm64"):
            raise OSError(f"there are none for {platform.machine()}")
        import tinynet.kernels.runtime.threads  # noqa: F401
    except (ImportError, OSError) as error:
        warnings.warn(
            f"tinynet cannot run its kernels, and is many times slower: {error}", stacklevel=2
        )
        return False
    return True


def work(op: Op, inputs: Sequence[Shaped], settings: dict[str, Any], output: Shaped) -> int:
    """Roughly how many multiply-adds NumPy could have done in the time that it takes for this."""
    dtypes = {output.dtype, *[x.dtype for x in inputs]}
    if (op.views and len(inputs) == 1) or FLOAT32 not in dtypes or np.dtype("float64") in dtypes:
        return 0
    if callable(op.cost):
        return op.cost(output, *inputs, **settings)
    cells = math.prod(output.shape)
    return op.cost * (cells if op.views else max(cells, math.prod(inputs[0].shape)))


def wanted(amount: int) -> bool:
    if path == "auto":
        return amount >= ENOUGH_WORK and available()
    return path == "kernels" and amount > 0 and available()


def worthwhile(steps: Iterable[Step]) -> bool:
    total = 0
    for step in steps:
        amount = work(step.op, step.inputs, step.settings, step.output)
        total += (
            max(amount, PLAN_GAIN * max(step.output.size, step.inputs[0].size)) if amount else 0
        )
    return wanted(total)
