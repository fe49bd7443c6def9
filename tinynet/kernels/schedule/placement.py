"""Give every buffer a place in memory. Sizes and offsets count bytes."""

import bisect
import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinynet.kernels.schedule.kernel import ALIGNMENT, ARENAS, PREPARED, TABLES, WORKSPACE
from tinynet.kernels.schedule.stages import Chain, Stage
from tinynet.kernels.schedule.views import Buffer

GUARD = 0  # if set, this many bytes are left free around every buffer, and none is reused


@dataclass(slots=True)
class Use:
    which_pass: int
    stage: int
    call: int
    chain: Chain


class Lifetime(NamedTuple):
    first: int
    last: int
    size: int


class Place(NamedTuple):
    source: int  # which of the runner's arrays
    offset: int
    item_step: int = 0
    thread_step: int = 0


def pack(lifetimes: dict[Buffer, Lifetime], top: int) -> tuple[dict[Buffer, int], int]:
    """Offsets from `top` on, reusing the room of dead buffers; and the new top."""
    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int, int]] = []  # a heap of (last use, start, end)
    holes: list[tuple[int, int]] = []
    for buffer, (first, last, size) in sorted(lifetimes.items(), key=lambda item: item[1].first):
        while live and live[0][0] < first and not GUARD:
            _, start, end = heapq.heappop(live)
            at = bisect.bisect(holes, (start, end))
            if at < len(holes) and holes[at][0] == end:
                end = holes.pop(at)[1]
            if at and holes[at - 1][1] == start:
                at, start = at - 1, holes.pop(at - 1)[0]
            holes.insert(at, (start, end))
        size = -(-(size + 2 * GUARD) // ALIGNMENT) * ALIGNMENT
        size += 3 * ALIGNMENT * (size >= 4096)  # or equal offsets would fight for cache
        for at, (start, end) in enumerate(holes):
            if end - start >= size or end == top:
                del holes[at]
                break
        else:
            at, start, end = len(holes), top, top
        if start + size < end:
            holes.insert(at, (start + size, end))
        heapq.heappush(live, (last, start, start + size))
        offsets[buffer], top = start + GUARD, max(top, start + size)
    return offsets, top


def _heirs(
    first: dict[Buffer, Use], last: dict[Buffer, Use], lifetimes: dict[Buffer, Lifetime]
) -> dict[Buffer, Buffer]:
    """Let a buffer take over from one that dies earlier in its chain, while that is in cache.

    Each chunk finishes with its own share of the one before it starts on the other.
    """
    found: dict[Buffer, Buffer] = {}
    ending: dict[tuple[Chain, int], list[Buffer]] = defaultdict(list)
    for buffer, (_, until, size) in list(lifetimes.items()):
        born, dies = first[buffer], last[buffer]
        for old in ending[born.chain, size] if buffer not in born.chain.shared else ():
            if last[old].call < born.call:
                ending[born.chain, size].remove(old)
                found[buffer] = root = found.get(old, old)
                lifetimes[root] = lifetimes[root]._replace(last=until)
                del lifetimes[buffer]
                break
        if dies.call >= 0 and buffer not in dies.chain.shared:
            ending[dies.chain, size].append(buffer)
    return found


def _uses(passes: Sequence[Sequence[Stage]]) -> tuple[dict[Buffer, Use], dict[Buffer, Use]]:
    """Each buffer's first and last use. If two chains of a stage share one, its call is -1."""
    first: dict[Buffer, Use] = {}
    last: dict[Buffer, Use] = {}
    for which, stages in enumerate(passes):
        for s, chains in enumerate(stages):
            stage = set(chains)
            for chain in chains:
                for c, call in enumerate(chain.calls):
                    use = Use(which, s, c, chain)
                    for view in call.arguments.views:
                        buffer = view.buffer
                        before, last[buffer] = last.get(buffer), use
                        if before is None:
                            first[buffer] = use
                        elif before.chain in stage and (
                            before.chain is not chain or before.call < 0
                        ):
                            last[buffer] = Use(which, s, -1, chain)
                            if first[buffer].chain in stage:
                                first[buffer] = last[buffer]
    return first, last


class Placement:
    """Where each buffer lives, given the stages of the prepare, forward and backward passes.

    One that a later pass reads goes in PREPARED or SAVED. One that never leaves a chain is only as
    large as a chunk, and each thread has its own. The rest share the WORKSPACE.
    """

    def __init__(self, passes: Sequence[Sequence[Stage]]) -> None:
        first, last = _uses(passes)
        self.places: dict[Buffer, Place] = {}
        # Buffers that are packed together: by source, and in the workspace by pass and by chain.
        self.groups: dict[tuple[int, int, Chain | None], dict[Buffer, Lifetime]] = defaultdict(dict)
        for buffer, born in first.items():
            dies, size = last[buffer], buffer.size * buffer.dtype.itemsize
            which, chain = born.which_pass, born.chain
            if buffer.slot is not None:
                self.places[buffer] = Place(ARENAS + buffer.slot, 0)
            elif buffer.contents is not None or dies.which_pass > which:
                source = TABLES if buffer.contents is not None else PREPARED + which
                self.groups[source, 0, None][buffer] = Lifetime(0, 0, size)
            elif dies.chain is chain and born.call >= 0 and buffer not in chain.shared:
                size = size // chain.axis.items * chain.chunk
                self.groups[WORKSPACE, which, chain][buffer] = Lifetime(born.call, dies.call, size)
            else:
                self.groups[WORKSPACE, which, None][buffer] = Lifetime(born.stage, dies.stage, size)

        # By source and pass; the last says whether it is the part that each thread has.
        self.sizes: dict[tuple[int, int, bool], int] = defaultdict(int)
        offsets: dict[Buffer, int] = {}
        for (source, which, owner), group in self.groups.items():
            arena = source, which, owner is not None
            reusing = source == WORKSPACE and not owner and not GUARD
            heirs = _heirs(first, last, group) if reusing else {}
            found, top = pack(group, self.sizes[arena] if GUARD else 0)
            self.sizes[arena] = max(self.sizes[arena], top)
            offsets |= found
            for buffer in [] if owner else [*found, *heirs]:
                self.places[buffer] = Place(source, found[heirs.get(buffer, buffer)])
        for (source, which, owner), group in self.groups.items():
            for buffer in group if owner else ():
                # Kernels index all the items, so a chunk's buffer starts before its memory does.
                step = buffer.size * buffer.dtype.itemsize // first[buffer].chain.axis.items
                start = self.sizes[source, which, False] + offsets[buffer]
                self.places[buffer] = Place(source, start, -step, self.sizes[source, which, True])

        self.tables = np.zeros(self.sizes[TABLES, 0, False] + ALIGNMENT, np.uint8)
        cells = aligned(self.tables)
        for buffer in self.groups[TABLES, 0, None]:
            if buffer.contents is not None:
                np.ndarray(buffer.contents.shape, buffer.dtype, cells, offsets[buffer])[...] = (
                    buffer.contents
                )


def aligned(arena: np.ndarray) -> np.ndarray:
    """The part of an arena that kernels use."""
    return arena[-arena.ctypes.data % ALIGNMENT :]
