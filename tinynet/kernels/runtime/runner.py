"""The loop in which threads work through a schedule, without coming back to Python.

Any thread may take any task, so one thread can do it all, a slow core simply takes fewer, and a
helper that wakes late does no harm.
"""

from tinynet.kernels.codegen import Int, Pointer, loop, repeat_while, stack, variable, when
from tinynet.kernels.codegen.pointers import invoke, pause, ticks
from tinynet.kernels.runtime.report import MOST_TASKS
from tinynet.kernels.schedule import encoding as words
from tinynet.kernels.schedule import kernel as share

# Words of a job, and of the board where jobs are posted. Busy ones get a cache line each.
SCHEDULE, ARRAYS, THREADS, CLOCK, TAKEN, FINISHED, FAILED, JOB_SIZE = 0, 1, 2, 3, 16, 32, 48, 64
POSTED, SERIAL, STOP, GIVE_WAY, WALK, VISITORS, BOARD_SIZE = 0, 1, 2, 3, 4, 16, 32

SPINS_PER_YIELD = 64
IDLE_SPINS = 60_000  # about 2 ms, which is longer than the Python between two passes


def _wait(board: Pointer, spins: Int) -> None:
    """One turn of a waiting loop. Now and then it lets another thread have the core."""
    pause()
    spins += 1
    for _ in when(spins % SPINS_PER_YIELD == 0):
        invoke(board[GIVE_WAY])


def _list_ahead(chain: Pointer, work: Pointer, ahead: Pointer, first: Int) -> None:
    """Tell the kernels which memory the chunk from `first` on will need."""
    last = (first + chain[words.CHUNK]).at_most(chain[words.ITEMS])
    count = ((first >= 0) & (first < last)).select(chain[words.STREAMS], 0)
    for i in loop(0, count):
        stream = chain + (words.CHAIN + words.STREAM * i)
        start = share.array_address(work, stream[0]) + stream[1]
        ahead[2 * i], ahead[2 * i + 1] = start + first * stream[2], start + last * stream[2]
    ahead[2 * count] = ahead[2 * count + 1] = 0
    work[share.AHEAD], work[share.PACE] = ahead.address, chain[words.PACE]


def _run_task(job: Pointer, chain: Pointer, task: Int, work: Pointer) -> None:
    """Take the task's items through the chain's calls, a chunk at a time."""
    tasks, items, grain = chain[words.TASKS], chain[words.ITEMS], chain[words.GRAIN]
    grains, chunk, clock = (items + grain - 1) // grain, chain[words.CHUNK], job[CLOCK]
    start, stop = grains * task // tasks * grain, grains * (task + 1) // tasks * grain
    work[share.TASK], ahead = task, stack("i64", 2 * words.MOST_STREAMS + 2)
    previous = (task > 0).select(grains * (task - 1) // tasks * grain, -1)
    next_task = (work[share.THREAD] & 1 == 0).select(stop, previous)  # most likely
    for first in loop(start, stop.at_most(items), chunk):
        work[share.FIRST], work[share.LAST] = first, (first + chunk).at_most(stop).at_most(items)
        work[share.CONTINUING] = first - start
        _list_ahead(chain, work, ahead, (first + chunk < stop).select(first + chunk, next_task))
        at = variable(words.CHAIN + words.STREAM * chain[words.STREAMS])
        for _ in repeat_while(lambda: at < chain[words.CHAIN_LENGTH]):  # noqa: B023
            call = chain + at
            spent = Pointer.at(clock) + (call[words.NUMBER] * MOST_TASKS + task)
            for _ in when(clock != 0):
                spent[0] = spent[0] - ticks()
            invoke(call[words.KERNEL], call + words.CALL, work)
            for _ in when(clock != 0):
                spent[0] = spent[0] + ticks()
            at += call[words.CALL_LENGTH]


def _take_tasks(board: Pointer, job: Pointer, thread: Int) -> None:
    """Until none is left. Even threads take a chain's tasks from the front and odd ones from the
    back, so that each meets the same samples, still in its cache, in the next stage."""
    plan, work, odd = Pointer.at(job[SCHEDULE]), stack("i64", share.WORK_SIZE), thread & 1
    work[share.ARRAYS], work[share.THREAD] = job[ARRAYS], thread
    work[share.FLAG], work[share.WALK] = (job + FAILED).address, board[WALK]
    at, before, spins = (variable(Int.of(n)) for n in (words.HEADER, 0, 0))
    counts = variable(job.peek(TAKEN))  # all the tasks taken, and this chain's from the front
    for _ in repeat_while(lambda: counts >> 8 < plan[0]):
        taken = counts >> 8
        for _ in repeat_while(lambda: taken >= before + plan[at + words.TASKS]):  # noqa: B023
            before += plan[at + words.TASKS]
            at += plan[at + words.CHAIN_LENGTH]
        chain, front = plan + at, (taken == before).select(0, counts & 255)
        ready = job.peek(FINISHED) >= chain[words.AFTER]
        for _ in when(~ready):
            _wait(board, spins)
        for _ in when(ready):
            for _ in when(job.exchange(TAKEN, counts, ((taken + 1) << 8) + front + 1 - odd)):
                back = chain[words.TASKS] - 1 - (taken - before - front)
                for _ in when(job.peek(FAILED) == 0):  # so a refused pass changes no state
                    _run_task(job, chain, (odd == 0).select(front, back), work)
                job.increase(FINISHED, 1)
        counts.set(job.peek(TAKEN))


def lead(address: Int, schedule: Int, arrays: Int, threads: Int, clock: Int) -> Int:
    """Post a job and work on it. Returns whether a kernel refused a value.

    Unless `clock` is 0, it is the address of a table of ticks, by call and task. The two
    words before it get the ticks at the start and at the end.
    """
    board, job = Pointer.at(address), stack("i64", JOB_SIZE)
    job[SCHEDULE], job[ARRAYS], job[THREADS], job[CLOCK] = schedule, arrays, threads, clock
    job[TAKEN] = job[FINISHED] = job[FAILED] = 0
    posted, spins = variable(Int.of(0)), variable(Int.of(0))
    for _ in when(threads > 1):  # if another Python thread's job is up, this one gets no help
        posted.set(board.exchange(POSTED, 0, job.address).select(1, 0))
        board.increase(SERIAL, posted)
    for _ in when(clock != 0):
        Pointer.at(clock)[-2] = ticks()
    _take_tasks(board, job, Int.of(0))
    for _ in when(posted != 0):
        board.exchange(POSTED, job.address, 0)
        for _ in repeat_while(lambda: board.peek(VISITORS) != 0):  # they are on their last tasks
            _wait(board, spins)
    for _ in when(clock != 0):
        Pointer.at(clock)[-1] = ticks()
    return job.peek(FAILED)


def assist(address: Int, thread: Int) -> None:
    """Help with jobs as they come, until none has come for IDLE_SPINS."""
    board, spins, served = Pointer.at(address), variable(Int.of(0)), variable(Int.of(-1))
    for _ in repeat_while(lambda: (spins < IDLE_SPINS) & (board.peek(STOP) == 0)):
        _wait(board, spins)
        serial = board.peek(SERIAL)
        for _ in when(serial != served):
            served.set(serial)
            spins.set(0)
            board.increase(VISITORS, 1)
            job = Pointer.at(board.peek(POSTED))
            for _ in when(job.address != 0):
                for _ in when(thread < job[THREADS]):
                    _take_tasks(board, job, thread)
            board.increase(VISITORS, -1)
