"""A look inside: the programs that ran, call by call."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

MOST_TASKS = 32  # in a chain. The runner's clock has a cell for each.

# Its stage and chain, name, sizes, arithmetic, tasks, whether it is a kernel, and cells touched.
type CallSummary = tuple[int, int, str, str, float, int, bool, int]


class Stopwatch:
    """Times one run of one pass."""

    def __init__(
        self, owner: object, name: str, calls: list[CallSummary], sizes: dict[str, int]
    ) -> None:
        self.owner, self.name, self.calls, self.sizes = owner, name, calls, sizes
        self.seconds = np.zeros((len(calls), MOST_TASKS))  # by call and task
        self.elapsed = 0.0

    @contextmanager
    def timing(self, first: int, native: bool) -> Iterator[int]:
        """Yields the address of a clock for the runner. The two cells before it time the whole."""
        ticks, start = np.zeros(2 + self.seconds[first:].size, np.int64), time.perf_counter()
        yield ticks[2:].ctypes.data
        elapsed = time.perf_counter() - start
        self.elapsed += elapsed
        if native:
            whole = max(int(ticks[1] - ticks[0]), 1)
            self.seconds[first:] += ticks[2:].reshape(-1, MOST_TASKS) * elapsed / whole
        else:
            self.seconds[first, 0] = elapsed


class Ran(set[str]):
    """The names of the kernels that ran. `fallbacks` lists the ops that NumPy did between them."""

    def __init__(self) -> None:
        super().__init__()
        self.fallbacks: list[str] = []

    def saw(self, run: Stopwatch) -> None:
        self.update(name for _, _, name, *_, native, _ in run.calls if native)
        self.fallbacks += [name for _, _, name, *_, native, _ in run.calls if not native]


class Profile(Ran):
    """Print it to see each pass's stages and calls, with the median time of each."""

    def __init__(self) -> None:
        super().__init__()
        self.runs: dict[object, list[Stopwatch]] = {}

    def saw(self, run: Stopwatch) -> None:
        super().saw(run)
        self.runs.setdefault(run.owner, []).append(run)

    def _passes(self) -> Iterator[tuple[list[Stopwatch], np.ndarray]]:
        for runs in self.runs.values():
            yield runs, np.median([run.seconds for run in runs], 0)

    def speedup(self, cores: int) -> float:
        """A simulation: how much faster than one that many cores would do the measured tasks."""
        serial = parallel = 0.0
        for runs, seconds in self._passes():
            stages: dict[int, dict[int, np.ndarray]] = {}
            for (stage, chain, *_), times in zip(runs[0].calls, seconds):
                chains = stages.setdefault(stage, {})
                chains[chain] = chains.get(chain, 0) + times
            for chains in stages.values():
                busy = np.zeros(cores)
                for task in np.concatenate(list(chains.values())):
                    busy[busy.argmin()] += task
                serial, parallel = (
                    serial + len(runs) * busy.sum(),
                    parallel + len(runs) * busy.max(),
                )
        return serial / parallel

    def __str__(self) -> str:
        lines = []
        for runs, seconds in self._passes():
            run, elapsed = runs[0], statistics.median(x.elapsed for x in runs)
            buffers = ", ".join(f"{name} {size / 1e6:.2f}" for name, size in run.sizes.items())
            lines.append(f"{run.name}: {elapsed * 1e6:.0f} us, {len(runs)} runs. MB: {buffers}")
            lines.append(
                f"{'stage':>7} {'call':14}{'tasks':>6}{'us':>9}{'GFLOP/s':>9}{'GB/s':>7}  what"
            )
            for (stage, chain, name, label, flops, tasks, native, cells), times in zip(
                run.calls, seconds
            ):
                spent = max(times.sum(), 1e-9)  # on all threads together
                rate = f"{flops / spent / 1e9:.0f}" if flops else ""
                lines.append(
                    f"{stage:>4}.{chain:<2} {name:14}{tasks:6}{spent * 1e6:9.1f}{rate:>9}"
                    f"{4 * cells / spent / 1e9:7.0f}  {label if native else 'fell back to NumPy'}"
                )
        return "\n".join(
            [*lines, f"fell back to NumPy: {', '.join(sorted(set(self.fallbacks))) or 'nothing'}"]
        )

    __repr__ = __str__
