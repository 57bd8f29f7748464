import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from iree_core.compiler.ir import dims
from iree_core.compiler.schedule.arena import ALIGNMENT, Lease, plan_arena

leases = st.lists(
    st.tuples(st.integers(0, 500) | st.integers(0, 90_000), st.integers(0, 2), st.integers(0, 12), st.integers(0, 5)),
    max_size=20,
)
crowds = st.sampled_from([0, 60, 200])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(leases, crowds, st.integers(0, 9), st.integers(0, 9))
def test_requests_that_live_together_never_overlap(rows, crowd, n, m):
    rows += [(100 + 7 * number, 0, number % 5, 6) for number in range(crowd)]
    factors = [1, dims.symbol("n", n), dims.symbol("m", m)]
    wanted = [Lease(size * factors[factor], first, first + span) for size, factor, first, span in rows]
    offsets, size = plan_arena(wanted)
    ranges = [(dims.hint(at), dims.hint(at + lease.size), lease) for at, lease in zip(offsets, wanted, strict=True)]
    assert all(start % ALIGNMENT == 0 and stop <= dims.hint(size) for start, stop, _ in ranges)
    for (start, stop, a), (other_start, other_stop, b) in itertools.combinations(ranges, 2):
        if a.first <= b.last and b.first <= a.last:
            assert max(start, other_start) >= min(stop, other_stop)


def test_a_chain_needs_room_for_two():
    n = dims.symbol("n", 3)
    for size in (640, n * 640):
        assert plan_arena([Lease(size, step, step + 1) for step in range(5000)])[1] == 2 * size


def test_large_tensors_that_follow_each_other_share_their_middle():
    assert plan_arena([Lease(1 << 20, 0, 0), Lease(1 << 19, 1, 1)]) == ([0, 1 << 18], 1 << 20)


def test_small_tensors_share_the_room_of_a_large_one():
    assert plan_arena([Lease(1 << 20, 0, 0), *[Lease(1 << 18, 1, 2)] * 4])[1] == 1 << 20


@settings(max_examples=150, derandomize=True, deadline=None)
@given(leases)
def test_a_static_arena_is_no_larger_than_first_fit_makes_it(rows):
    wanted = [Lease(size * ALIGNMENT, first, first + span) for size, _, first, span in rows]
    placed = []
    for lease in sorted(wanted, key=lambda lease: -lease.size):
        taken = [(at, at + b.size) for at, b in placed if b.first <= lease.last and lease.first <= b.last]
        starts = sorted({0, *(stop for _, stop in taken)})
        placed.append((next(at for at in starts if all(at >= b or at + lease.size <= a for a, b in taken)), lease))
    assert plan_arena(wanted)[1] <= max((at + lease.size for at, lease in placed), default=0)
