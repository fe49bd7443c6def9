"""The processes that `mpiexec` started together. Without it there is one, and MPI is not loaded."""

import atexit
import functools
import os
import signal
import sys
import time
import zlib
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tinynet import kernels
from tinynet.core import extras

__all__ = ["rank", "size", "sum_over_ranks"]

# What the launchers of MPICH and Open MPI tell each process.
JOB_SIZE = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
RANK = ("PMI_RANK", "PMIX_RANK")
HOST_SIZE = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
PMIX_JOB_SIZE = ("PMIX_SIZE", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")  # PMIx itself sets none
RANK_PROCESS = "TINYNET_RANK_PID"  # children inherit all of the above, and this tells them apart
SUM_DTYPES = np.int64, np.float32, np.float64


def rank() -> int:
    """This process's number, from 0 to `size() - 1`."""
    job = _job()
    return job.world.rank if job else 0


def size() -> int:
    """The number of processes."""
    job = _job()
    return job.world.size if job else 1


def sum_over_ranks(values: ArrayLike) -> np.ndarray:
    """The sum of the numbers that each rank passes, as a new array. Every rank must call it.

    The shapes must be equal. The sum is in int64, float32 or float64, whichever holds them all.

    >>> sum_over_ranks([3.0, 10.0]).tolist()
    [3.0, 10.0]
    """
    own = np.asarray(values)
    if own.dtype.kind not in "biuf":
        raise TypeError(f"sum_over_ranks takes numbers, got {values!r}")
    code = 0 if own.dtype.kind != "f" else 1 if own.dtype == np.float32 else 2
    codes, shapes = _from_each([code, _digest(own.shape)]).T
    _require_equal(shapes, f"passed sum_over_ranks different shapes; this one's is {own.shape}")
    total = np.array(own, np.result_type(*[SUM_DTYPES[code] for code in codes]), order="C")
    sum_in_place(total)
    return total


def sum_in_place(array: np.ndarray) -> None:
    """As `sum_over_ranks`, for an array that is known to be of one shape and dtype on all."""
    if job := _job():
        job.sum(array)


def from_rank_zero(values: np.ndarray) -> np.ndarray:
    return sum_over_ranks(values if rank() == 0 else np.zeros_like(values))


def require_agreement(fact: object, complaint: str) -> None:
    """Raise on every rank unless `fact` prints the same on all of them."""
    _require_equal(_from_each([_digest(fact)]), complaint)


def _digest(fact: object) -> int:
    return zlib.crc32(repr(fact).encode())


def _from_each(numbers: list[int]) -> np.ndarray:
    """Every rank's numbers, a row for each."""
    table = np.zeros((size(), len(numbers)), np.int64)
    table[rank()] = numbers
    sum_in_place(table)
    return table


def _require_equal(digests: np.ndarray, complaint: str) -> None:
    if differing := np.flatnonzero(digests != digests[0]).tolist():
        raise RuntimeError(f"ranks 0 and {differing[0]} {complaint}")


class Job:
    """A connection to the other ranks, on which nobody waits for a rank that has gone."""

    def __init__(self) -> None:
        if not (started := _job_size()):
            raise RuntimeError(
                f"this is rank {_from_launcher(RANK)}, but its launcher does not say of how many. "
                "Set PMIX_SIZE to the number of ranks"
            )
        self.mpi = extras.require("mpi4py.MPI", "Running under mpiexec")
        if started != self.mpi.COMM_WORLD.size:
            raise RuntimeError(
                f"mpiexec started {started} ranks, but MPI sees {self.mpi.COMM_WORLD.size}. "
                "Use the mpiexec of the MPI library that mpi4py loads"
            )
        self.world = self.mpi.COMM_WORLD.Dup()  # our messages never meet the program's own
        # On exit, each rank tells the next how many sums it took part in.
        self.previous = (self.world.rank - 1) % self.world.size
        self.sums, self.sums_of_previous = 0, np.zeros(1, np.int64)
        self.farewell = self.world.Irecv(self.sums_of_previous, self.previous)
        atexit.register(self.leave)

    def sum(self, array: np.ndarray) -> None:
        self.sums += 1
        request = self.world.Iallreduce(self.mpi.IN_PLACE, array)
        self.mpi.Request.Waitany([request, self.farewell])
        if not self.farewell and self.sums_of_previous[0] < self.sums:  # it has arrived
            raise RuntimeError(
                f"rank {self.previous} has ended, but rank {self.world.rank} still needs it. "
                "Every rank must take the same number of steps"
            )
        request.Wait()

    def leave(self) -> None:
        if _is_rank() and not self.mpi.Is_finalized():
            following = (self.world.rank + 1) % self.world.size
            self.world.Send(np.array([self.sums], np.int64), following)
            while not self.farewell.Test():  # Wait would spin on a core that rank 0 may want
                time.sleep(0.002)


def _from_launcher(names: tuple[str, ...]) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


def _job_size() -> int:
    """How many ranks the launcher started, or 0 if it does not say."""
    return _from_launcher(JOB_SIZE + (PMIX_JOB_SIZE if "PMIX_RANK" in os.environ else ()))


def _claim_the_rank() -> int | None:
    """This process's id, if a launcher started it as one of several."""
    if _job_size() < 2 and not _from_launcher(RANK):
        return None
    own = os.getpid()
    return own if os.environ.setdefault(RANK_PROCESS, str(own)) == str(own) else None


def _is_rank() -> bool:
    # A child made by multiprocessing finds the rank unclaimed if its parent has no tinynet yet.
    children = sys.modules.get("multiprocessing")
    return os.getpid() == _rank_process and not (children and children.parent_process())


def _job() -> Job | None:
    return _connect() if _is_rank() else None


_connect = functools.cache(Job)


def _end_the_job(report: Callable[..., object], *error: object) -> None:
    """Show an uncaught exception, and stop the other ranks, which would wait for ever."""
    if not _is_rank():
        report(*error)
        return
    if sys.stderr:
        print(f"rank {_from_launcher(RANK)} failed, which ends the job:", file=sys.stderr)
    report(*error)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    time.sleep(0.2)  # mpiexec drops the output that it has not yet passed on
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        mpi.COMM_WORLD.Abort(1)
    signal.raise_signal(signal.SIGTERM)  # until MPI has started, mpiexec notices only signals


def _divide_cores() -> None:
    if not os.environ.get("TINYNET_NUM_THREADS", "").strip():
        cores = own = kernels.get_num_threads()
        if hasattr(os, "sched_getaffinity"):  # the launcher may have bound us to our share already
            cores = max(len(os.sched_getaffinity(os.getppid())), own)
        kernels.set_num_threads(min(max(cores // (_from_launcher(HOST_SIZE) or 1), 1), own))


_rank_process = _claim_the_rank()
if _is_rank():  # at import, so that early errors are caught and a later set_num_threads wins
    sys.excepthook = functools.partial(_end_the_job, sys.excepthook)
    _divide_cores()
