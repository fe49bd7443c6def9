"""Arrange calls in stages. Threads wait for each other only between one stage and the next."""

from collections import defaultdict
from collections.abc import Iterable

from tinynet.kernels.schedule.calls import ALONE, Axis, Call, Timing
from tinynet.kernels.schedule.views import Buffer

CACHE = 50_000  # cells that one call may touch in a chunk, for the next to find them in cache


class Chain:
    """Calls on one axis, of which none needs another item's results from those before it."""

    __slots__ = ("axis", "calls", "footprint", "least_chunk", "shared", "stage")

    def __init__(self, axis: Axis, stage: int) -> None:
        self.axis, self.stage = axis, stage
        self.calls: list[Call] = []
        self.shared: set[Buffer] = set()  # those that some call does not touch item by item
        self.footprint = self.least_chunk = 1

    def add(self, call: Call, footprint: int) -> None:
        self.calls.append(call)
        self.shared.update([view.buffer for view in call.arguments.views if not view.own])
        self.footprint = max(self.footprint, footprint)
        self.least_chunk = max(self.least_chunk, call.hints.least_chunk)

    def suits(self, call: Call, footprint: int) -> bool:
        """Whether one size of chunk would serve both."""
        least = max(call.hints.least_chunk, self.least_chunk)
        return least <= 2 or least * max(self.footprint, footprint) <= 6 * CACHE * self.axis.items

    @property
    def chunk(self) -> int:
        """How many items go through the calls at a time: even parts of a task, in whole grains."""
        items, grain = self.axis.items, self.axis.grain
        share = -(-items // (self.axis.tasks * grain))
        wanted = max(CACHE * items // self.footprint, self.least_chunk, grain) // grain
        return grain * (share if len(self.calls) == 1 else -(-share // -(-share // wanted)))


type Stage = list[Chain]  # which are independent of each other


def _independent_first(calls: Iterable[Call]) -> tuple[list[Call], list[Call]]:
    """The early calls that need nothing from the others, such as packing weights; and the rest."""
    first, rest, later = [], [], set[Buffer]()
    for call in calls:
        early = call.hints.timing is Timing.EARLY and call.address
        if early and later.isdisjoint([view.buffer for view in call.arguments.reads]):
            first.append(call)
        else:
            rest.append(call)
            later.update(call.arguments.writes)
    return first, rest


def stages_of(calls: Iterable[Call]) -> list[Stage]:
    """Each call goes in the first stage that its inputs and its timing allow.

    A call of NumPy has a stage to itself.
    """
    stages: list[dict[Axis, Chain]] = []
    writers: dict[Buffer, list[Chain]] = defaultdict(list)
    turn = floor = 0
    first, rest = _independent_first(calls)
    for call in first + rest:
        if rest and call is rest[0]:  # so that no chain is cut short to wait for its weights
            turn = len(stages)
        axis, views = call.axis, call.arguments.views
        small = axis is ALONE and call.arguments.reads
        timing = Timing.EARLY if small else call.hints.timing
        at = floor if timing is Timing.EARLY else max(floor, turn)
        for view in call.arguments.reads:
            for chain in writers.get(view.buffer, ()):
                follows = chain.axis is axis and (
                    axis is ALONE
                    or view.task_step
                    or (view.own and view.buffer not in chain.shared)
                )
                at = max(at, chain.stage + (not follows))
        footprint = sum([buffer.size for buffer in {view.buffer for view in views if view.own}])
        if not call.address:
            at = len(stages)
            floor = at + 1
        elif at < len(stages) and axis in stages[at]:
            at += not stages[at][axis].suits(call, footprint)
        if at == len(stages):
            stages.append({})
        if axis not in stages[at]:
            stages[at][axis] = Chain(axis, at)
        chain = stages[at][axis]
        chain.add(call, footprint)
        for buffer in call.arguments.writes:
            writers[buffer].append(chain)
        turn = at if timing is Timing.IN_TURN else turn
    # A chain that one thread must do goes first, so that the others have work meanwhile.
    return [sorted(stage.values(), key=lambda chain: chain.axis.tasks) for stage in stages]
