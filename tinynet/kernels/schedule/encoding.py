"""Write stages down as the int64 words that the runner reads.

header   the count of tasks, then the chains in order
chain    tasks, items, grain, chunk, tasks that must finish first, length in words, bytes to
         fetch ahead per 256 multiply-adds, count of streams; then streams, then calls
stream   a buffer to fetch ahead in: which array, offset, bytes per item
call     the kernel's address, its number, length in words; then its arguments
"""

from array import array
from collections.abc import Sequence

from tinynet.kernels.schedule.placement import Placement
from tinynet.kernels.schedule.stages import Chain, Stage

HEADER = 1
TASKS, ITEMS, GRAIN, CHUNK, AFTER, CHAIN_LENGTH, PACE, STREAMS, CHAIN = range(9)
STREAM, MOST_STREAMS = 3, 8
FAR = 1 << 19  # bytes; a buffer this large has probably left the cache since its last use
KERNEL, NUMBER, CALL_LENGTH, CALL = range(4)


def _streams(chain: Chain, placement: Placement) -> list[int]:
    """The large buffers that a chain sweeps through, spread over its matrix products."""
    multiply_adds = sum([call.hints.multiply_adds for call in chain.calls])
    sizes: dict[tuple[int, int], int] = {}
    for view in [x for call in chain.calls for x in call.arguments.views] if multiply_adds else ():
        size, place = view.buffer.size * view.buffer.dtype.itemsize, placement.places[view.buffer]
        if size >= FAR and (view.own or view.swept) and not place.item_step:
            sizes[place[:2]] = size
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_STREAMS]
    pace = int(300 * sum([sizes[x] for x in largest]) / (multiply_adds or 1)) + 1
    return [pace, len(largest), *[n for x in largest for n in (*x, sizes[x] // chain.axis.items)]]


def encode(stages: Sequence[Stage], placement: Placement) -> array[int]:
    words, tasks, number, places = [0], 0, 0, placement.places
    for stage in stages:
        after = tasks
        for chain in stage:
            axis, start = chain.axis, len(words)
            words += axis.tasks, axis.items, axis.grain, chain.chunk, after, 0
            words += _streams(chain, placement)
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
