"""The helper threads. They wait in native code for a moment after each job, then sleep."""

import atexit
import ctypes
import os
import sys
import threading
from queue import SimpleQueue

import numpy as np

from tinynet.kernels.codegen.compiler import compile_function
from tinynet.kernels.runtime import runner
from tinynet.kernels.schedule.kernel import walk

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield

_word = ctypes.c_int64
_lead = ctypes.CFUNCTYPE(_word, _word, _word, ctypes.py_object, _word, _word)(
    compile_function(runner.lead, 5, "lead")
)
_assist = ctypes.CFUNCTYPE(_word, _word, _word)(compile_function(runner.assist, 2, "assist"))


class Pool:
    """The helpers, hired as they are needed, and the board of words that they all watch."""

    def __init__(self) -> None:
        self.board = np.zeros(runner.BOARD_SIZE, np.int64)
        self.board[runner.GIVE_WAY] = ctypes.cast(_give_way, ctypes.c_void_p).value or 0
        self.board[runner.WALK] = compile_function(walk, 4, "walk")
        self.address = self.board.ctypes.data
        # By number. No lock is held anywhere, so Ctrl-C can strike at any line.
        self.bells: dict[int, SimpleQueue[None]] = {}
        self.helpers: list[threading.Thread] = []

    def run(self, schedule: int, arrays: tuple[np.ndarray, ...], threads: int, clock: int) -> int:
        """Run the schedule at that address. Returns whether a kernel refused a value."""
        for number in range(1, threads):
            bell = self.bells.get(number) or self._hire(number)
            if bell.empty():
                bell.put(None)
        return _lead(self.address, schedule, arrays, threads, clock)

    def _hire(self, number: int) -> SimpleQueue[None]:
        bell: SimpleQueue[None] = SimpleQueue()
        helper = threading.Thread(target=self._help, args=(bell, number), name="tinynet")
        helper.daemon = True
        helper.start()
        if self.bells.setdefault(number, bell) is bell:  # any other sleeps for good
            self.helpers.append(helper)
        return self.bells[number]

    def _help(self, bell: SimpleQueue[None], number: int) -> None:
        while not self.board[runner.STOP]:
            bell.get()
            _assist(self.address, number)

    def stop(self) -> None:
        """Leave native code before the interpreter frees it."""
        self.board[runner.STOP] = 1
        for bell in self.bells.values():
            bell.put(None)
        for helper in self.helpers:
            helper.join()


pool = Pool()
atexit.register(pool.stop)
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=lambda: Pool.__init__(pool))
