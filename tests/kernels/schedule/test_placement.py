from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from tinynet.kernels.schedule.placement import Lifetime, pack
from tinynet.kernels.schedule.views import Buffer

SPANS = st.tuples(st.integers(0, 9), st.integers(0, 3), st.integers(1, 9000))


@given(st.lists(SPANS, min_size=5, max_size=30))
def test_buffers_that_live_together_never_overlap(spans):
    lives = {Buffer(size): Lifetime(first, first + length, size) for first, length, size in spans}
    offsets, top = pack(lives, 0)
    assert all(offsets[x] % 64 == 0 and offsets[x] + x.size <= top for x in lives)
    for a, b in combinations(sorted(lives, key=offsets.get), 2):
        apart = lives[a].last < lives[b].first or lives[b].last < lives[a].first
        assert apart or offsets[a] + a.size <= offsets[b]


def test_a_long_chain_needs_room_for_two():
    _, top = pack({Buffer(640): Lifetime(i, i + 1, 640) for i in range(50)}, 0)
    assert top == 2 * 640
