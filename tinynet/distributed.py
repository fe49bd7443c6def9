"""The processes that `mpiexec` started together. Without it there is one, and MPI is not loaded."""

import atexit
import functools
import os
import signal
import sys
import time
import zlib
from typing import Any

import numpy as np

from tinynet import kernels
from tinynet.core import extras

# What the launchers of MPICH and Open MPI tell each process. PMIx ones set only PMIX_RANK.
JOB_SIZE = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
RANK = ("PMI_RANK", "PMIX_RANK")
HOST_SIZE = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


def rank() -> int:
    """This process's number, from 0 to `size() - 1`."""
    job = _job()
    return job.world.rank if job else 0


def size() -> int:
    """The number of processes."""
    job = _job()
    return job.world.size if job else 1


def sum_over_ranks(values: Any) -> np.ndarray:
    """The sum of the numbers that each rank passes, as a new array. Every rank must call it.

    >>> sum_over_ranks([3.0, 10.0]).tolist()
    [3.0, 10.0]
    """
    total = np.array(values, order="C")
    if total.dtype.kind not in "biuf":
        raise TypeError(f"sum_over_ranks takes numbers, got {values!r}")
    if total.dtype not in (np.float32, np.float64):
        total = total.astype(np.float64 if total.dtype.kind == "f" else np.int64)
    sum_in_place(total)
    return total


def sum_in_place(array: np.ndarray) -> None:
    if job := _job():
        job.sum(array)


def from_rank_zero(values: np.ndarray) -> np.ndarray:
    return sum_over_ranks(values if rank() == 0 else np.zeros_like(values))


def require_agreement(fact: Any, complaint: str) -> None:
    """Raise on every rank unless `fact` prints the same on all of them."""
    digests = np.zeros(size(), np.int64)
    digests[rank()] = zlib.crc32(repr(fact).encode())
    sum_in_place(digests)
    if differing := np.flatnonzero(digests != digests[0]).tolist():
        raise RuntimeError(f"ranks 0 and {differing[0]} {complaint}")


class Job:
    """A connection to the other ranks, on which nobody waits for a rank that has gone."""

    def __init__(self) -> None:
        self.mpi = extras.require("mpi4py.MPI", "Running under mpiexec")
        started = _from_launcher(JOB_SIZE)
        if started and started != self.mpi.COMM_WORLD.size:
            raise RuntimeError(
                f"mpiexec started {started} ranks, but MPI sees {self.mpi.COMM_WORLD.size}. "
                "Use the mpiexec of the MPI library that mpi4py loads"
            )
        self.world = self.mpi.COMM_WORLD.Dup()  # our messages never meet the program's own
        # On exit, each rank tells the next how many sums it took part in.
        self.previous = (self.world.rank - 1) % self.world.size
        self.sums, self.sums_of_previous = 0, np.zeros(1, np.int64)
        self.farewell = self.world.Irecv(self.sums_of_previous, self.previous)
        self.process = os.getpid()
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
        if os.getpid() == self.process and not self.mpi.Is_finalized():
            following = (self.world.rank + 1) % self.world.size
            self.world.Send(np.array([self.sums], np.int64), following)
            while not self.farewell.Test():  # Wait would spin on a core that rank 0 may want
                time.sleep(0.002)


def _from_launcher(names: tuple[str, ...]) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


def _launched() -> bool:
    started = _from_launcher(JOB_SIZE)
    return started > 1 or (not started and "PMIX_RANK" in os.environ)


@functools.cache
def _job() -> Job | None:
    return Job() if _launched() else None


def _end_the_job(report: Any, *error: Any) -> None:
    """Show an uncaught exception, and stop the other ranks, which would wait for ever."""
    print(f"rank {_from_launcher(RANK)} failed, which ends the job:", file=sys.stderr)
    report(*error)
    sys.stdout.flush()
    sys.stderr.flush()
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


if _launched():  # at import, so that early errors are caught and a later set_num_threads wins
    sys.excepthook = functools.partial(_end_the_job, sys.excepthook)
    _divide_cores()
