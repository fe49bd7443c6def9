import ctypes
import functools
import mmap
import sys
from unittest.mock import patch

import numpy as np
import pytest

from tinynet import kernels
from tinynet.kernels.codegen.compiler import compile_function
from tinynet.kernels.runtime import memory, program, runner, single, updates
from tinynet.kernels.runtime.threads import _lead
from tinynet.kernels.schedule import calls, encoding, placement
from tinynet.kernels.schedule.kernel import PREPARED, SAVED, TABLES, WORKSPACE
from tinynet.plans import tree

pytest.register_assert_rewrite("kernels.comparing")

GUARD = 256  # bytes
LIBC = None if sys.platform == "win32" else ctypes.CDLL(None)
POISON = np.int32(0x7FF92345)  # a NaN as a float32, and twice over as a float64


@pytest.fixture
def threads():
    """Call it to set the number of threads until the test ends."""
    before = kernels.get_num_threads()
    yield kernels.set_num_threads
    kernels.set_num_threads(before)


@pytest.fixture
def fresh_programs():
    """The test shares no program with another, so it may change how they are made."""

    def forget():
        for cached in single._program, single._copying, updates._stepping:
            cached.cache_clear()
        tree.root.next.clear()
        tree._kept.clear()

    forget()
    yield
    forget()


@pytest.fixture
def finely_divided(monkeypatch, fresh_programs):
    """Divide even small work among tasks."""
    monkeypatch.setattr(calls, "TASK_COST", 300)
    monkeypatch.setattr(calls, "BATCH_TASK_COST", 300)


@pytest.fixture
def placed(monkeypatch, fresh_programs):
    """Each Pass keeps its `placement`, and `which` of the passes it is."""
    make = program.Pass.__init__

    def remember(self, stages, where, which):
        make(self, stages, where, which)
        self.placement, self.which = where, which

    monkeypatch.setattr(program.Pass, "__init__", remember)


def poisoned(size):
    return np.full(-(-size // 4), POISON).view(np.uint8)


def is_poison(cells):
    return (cells.view(np.int32) == POISON).all()


@pytest.fixture
def guarded(monkeypatch, placed):
    """Surround every buffer with NaNs, and fill it with them too.

    A load outside a buffer, or from a cell never written, then spoils the result, which the test
    compares with the reference. A store outside one is found when its pass ends.
    """
    blocks, run = [], program.Pass.run

    def empty(shape, dtype, strides=None):
        blocks.append(poisoned(int(np.prod(shape)) * dtype.itemsize + 2 * GUARD))
        return np.ndarray(shape, dtype, blocks[-1], GUARD, strides)

    def watched_run(self, prepared, saved, arrays):
        count = len(blocks)
        done = run(self, prepared, saved, arrays)
        workspace = blocks[count][GUARD:] if len(blocks) > count else program.NOTHING
        arenas = {PREPARED: prepared, SAVED: saved, WORKSPACE: workspace, TABLES: program.NOTHING}
        for (source, which, _), group in self.placement.groups.items():
            if arenas[source].size and (source != WORKSPACE or which == self.which):
                cells = placement.aligned(arenas[source])
                for buffer, (_, _, size) in group.items():
                    start = self.placement.places[buffer].offset
                    assert is_poison(cells[start - GUARD : start]), "a store before a buffer"
                    assert is_poison(cells[start + size + -size % 4 :][: GUARD - 4]), "after one"
        for block in blocks:
            assert is_poison(block[:GUARD]) and is_poison(block[-GUARD:]), "outside an array"
        blocks[:] = [x for x in blocks if any(x.base is array.base for array in (saved, prepared))]
        return done

    monkeypatch.setattr(placement, "GUARD", GUARD)
    monkeypatch.setattr(memory, "empty", empty)
    monkeypatch.setattr(program.Pass, "run", watched_run)


def fenced_bytes(size, side):
    """Memory with a page that cannot be read right "before" or "after" it."""
    page = mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, (-(-size // page) + 2) * page), np.uint8)
    for offset in 0, len(pages) - page:
        address = ctypes.c_void_p(pages.ctypes.data + offset)
        assert LIBC.mprotect(address, ctypes.c_size_t(page), 0) == 0
    return pages[page : page + size] if side == "before" else pages[-page - size : -page]


def bytes_under(array):
    """All the memory from an array's lowest cell to its highest."""
    start, end = np.lib.array_utils.byte_bounds(array)
    return np.frombuffer((ctypes.c_char * (end - start)).from_address(start), np.uint8)


@pytest.fixture
def fence(monkeypatch, threads, placed):
    """Call it to put every buffer against such a page. A stray access then ends the process,
    which also catches a load whose lanes are never used."""
    if not LIBC:
        pytest.skip("needs mprotect")
    place, run = placement.Placement.__init__, program.Pass.run

    def install(side):
        def place_apart(self, passes):
            place(self, passes)
            chains = [chain for stages in passes for stage in stages for chain in stage]
            in_python = [call for chain in chains for call in chain.calls if not call.address]
            stay = {view.buffer for call in in_python for view in call.arguments.views}
            origin, self.fenced = placement.aligned(self.tables).ctypes.data, []
            for group in self.groups.values():
                for buffer in group.keys() - stay:
                    self.fenced.append(own := fenced_bytes(group[buffer].size, side))
                    if buffer.contents is not None:
                        own[:] = buffer.contents.ravel().view(np.uint8)
                    address = {"source": TABLES, "offset": own.ctypes.data - origin}
                    self.places[buffer] = self.places[buffer]._replace(**address)

        def run_on_copies(self, prepared, saved, arrays):
            memories, copies, twins = [bytes_under(x) for x in arrays], [], []
            for x, cells in zip(arrays, memories):
                copies.append(copy := fenced_bytes(len(cells), side))
                copy[:] = cells
                first = x.ctypes.data - cells.ctypes.data if x.size else 0
                twins.append(np.ndarray(x.shape, x.dtype, copy, first, x.strides))
            before = [copy.copy() for copy in copies]
            done = run(self, prepared, saved, twins)
            for copy, old, cells in zip(copies, before, memories):
                if (copy != old).any():
                    cells[:] = copy
            return done

        threads(1)  # there is one copy of the scratch buffers
        monkeypatch.setattr(placement.Placement, "__init__", place_apart)
        monkeypatch.setattr(placement, "GUARD", 64)  # no buffer takes over another's memory
        monkeypatch.setattr(program.Pass, "run", run_on_copies)

    return install


@functools.cache
def lead_from_the_back():
    run_task = runner._run_task

    def mirrored(job, chain, task, work):
        run_task(job, chain, chain[encoding.TASKS] - 1 - task, work)

    with patch.object(runner, "_run_task", mirrored):
        return type(_lead)(compile_function(runner.lead, 5, "lead"))


@pytest.fixture
def backwards(monkeypatch, threads, fresh_programs):
    """One thread takes each stage's chains and tasks last to first, so a race always shows."""

    def encode(stages, where):
        return encoding.encode([stage[::-1] for stage in stages], where)

    threads(1)
    monkeypatch.setattr(program, "encode", encode)
    monkeypatch.setattr("tinynet.kernels.runtime.threads._lead", lead_from_the_back())


@pytest.fixture(params=["NaNs", "before", "after", "none"])
def guards(request, finely_divided):
    """Run the test with each kind of guard. With none, buffers share memory as in real use."""
    if request.param == "NaNs":
        request.getfixturevalue("guarded")
    elif request.param != "none":
        request.getfixturevalue("fence")(request.param)
    if request.param in ("before", "none"):
        request.getfixturevalue("backwards")
