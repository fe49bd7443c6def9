"""Write stages down as the int64 words that the runner reads.

header   the count of tasks, then the chains in order
chain    tasks, items, grain, chunk, tasks that must finish first, length in words; then calls
call     the kernel's address, its number, length in words; then its arguments
"""

from array import array
from collections.abc import Sequence

from tinynet.kernels.schedule.placement import Placement
from tinynet.kernels.schedule.stages import Stage

HEADER = 1
TASKS, ITEMS, GRAIN, CHUNK, AFTER, CHAIN_LENGTH, CHAIN = range(7)
KERNEL, NUMBER, CALL_LENGTH, CALL = range(4)


def encode(stages: Sequence[Stage], placement: Placement) -> array[int]:
    words, tasks, number, places = [0], 0, 0, placement.places
    for stage in stages:
        after = tasks
        for chain in stage:
            axis, start = chain.axis, len(words)
            words += axis.tasks, axis.items, axis.grain, chain.chunk, after, 0
            for call in chain.calls:
                arguments = call.arguments
                words += call.address, number, CALL + len(arguments.words)
                first, number = len(words), number + 1
                words += arguments.words
                for blank, view in zip(arguments.blanks, arguments.views):
                    source, offset, item_step, thread_step = places[view.buffer]
                    cell, at = view.buffer.dtype.itemsize, first + blank
                    offset += cell * view.offset
                    words[at : at + 5] = (
                        source,
                        offset,
                        item_step,
                        cell * view.task_step,
                        thread_step,
                    )
            words[start + CHAIN_LENGTH] = len(words) - start
            tasks += axis.tasks
    words[0] = tasks
    return array("q", words)
