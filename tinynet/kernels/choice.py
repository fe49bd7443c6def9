"""Decide between the kernels and the references. Nothing here imports Numba."""

import functools
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from tinynet.core import ops
from tinynet.core.graph import Step
from tinynet.core.op import FLOAT32, Op

# Work is counted in multiply-adds. Below this NumPy takes microseconds, so nothing is compiled.
ENOUGH_WORK = 200_000
MOST_CELLS = 2**29  # kernels find cells by int32 offsets, and need room for padding
COSTLY = {ops.conv: 0, ops.conv_dx: 0, ops.conv_dw: 0, ops.matmul: 0, ops.cross_entropy: 1000}
COSTLY |= dict.fromkeys([ops.max_pool, ops.pool_winners, ops.max_unpool, ops.erf], 100)
COSTLY |= dict.fromkeys([ops.avg_pool, ops.avg_unpool], 100)
COSTLY |= dict.fromkeys([ops.sigmoid, ops.softplus, ops.softmax, ops.log_softmax, ops.gate], 20)
# Per cell: a plan also saves the Python around each op, and the same again in backward.
PLAN_GAIN = 150
PATHS = ("auto", "kernels", "reference")

path = os.environ.get("TINYNET_PATH", "auto")
if path not in PATHS:
    raise ValueError(f"TINYNET_PATH must be one of {', '.join(PATHS)}, got {path!r}")
watchers: list[set[str]] = []
MOST_THREADS = 256


def set_num_threads(count: int) -> None:
    """Run kernels on this many threads. Results are the same, bit for bit, for any number."""
    global threads
    if not isinstance(count, Integral) or not 1 <= int(count) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be 1 to {MOST_THREADS}, got {count!r}")
    threads = int(count)


def get_num_threads() -> int:
    """TINYNET_NUM_THREADS, or else the number of CPUs that this process may use."""
    return threads


def _default_threads() -> int:
    text = os.environ.get("TINYNET_NUM_THREADS", "").strip()
    if text and not (text.isdecimal() and 1 <= int(text) <= MOST_THREADS):
        raise ValueError(f"TINYNET_NUM_THREADS must be 1 to {MOST_THREADS}, got {text!r}")
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(text) if text else min(cpus or 1, MOST_THREADS)


threads = _default_threads()


@contextmanager
def force(wanted: str) -> Iterator[set[str]]:
    """Take one path whatever the size, in all threads. Yields the names of the kernels that ran."""
    global path
    if wanted not in PATHS:
        raise ValueError(f"the path must be one of {', '.join(PATHS)}, got {wanted!r}")
    before, path = path, wanted
    watchers.append(set())
    try:
        yield watchers[-1]
    finally:
        path = before
        watchers.pop()


@functools.cache
def available() -> bool:
    """Whether Numba imports. It has no build for some systems, and refuses a NumPy too new."""
    try:
        import numba
    except ImportError:
        return False
    return not vars(numba.config)["DISABLE_JIT"]


def work(op: Op, inputs: Any, settings: dict[str, Any], output: Any) -> int:
    """Roughly how many multiply-adds NumPy could have done in the time that it takes for this."""
    size = math.prod(output.shape)
    if op is ops.cast and inputs[0].dtype != output.dtype:
        return size * (FLOAT32 in (inputs[0].dtype, output.dtype) and output.dtype != np.float64)
    if (op.views and len(inputs) == 1) or (output.dtype != FLOAT32 and op is not ops.pool_winners):
        return 0
    if op is ops.index:
        return 2 * size
    if op not in COSTLY:
        return 4 * max(size, inputs[0].size)
    if op in (ops.conv, ops.conv_dx, ops.conv_dw):
        weight = output if op is ops.conv_dw else inputs[1]
        dy = output if op is ops.conv else inputs[op is ops.conv_dw]
        return 8 * math.prod(dy.shape) * math.prod(weight.shape[1:])
    if op is ops.matmul:
        return size * inputs[0].shape[-2 if settings["flip_a"] else -1]
    return COSTLY[op] * max(size, inputs[0].size)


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
