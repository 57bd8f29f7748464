import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iree_core.compiler.ir import dims
from iree_core.compiler.machine.costs import MOST_WORKGROUPS, Cut, Work, costs_of
from tests.support.instructions import TARGETS

COSTS = costs_of(TARGETS[1])
cuts = st.builds(Cut, st.integers(0, 5000), st.none() | st.integers(0, 100), st.builds(Work, st.integers(0, 10**7)))


def workgroups(work, cut):
    return math.ceil(cut.items / COSTS.split(work, cut)[0])


@given(st.sampled_from(TARGETS), st.integers(0, 10**12), st.lists(cuts, min_size=1, max_size=3))
def test_shares_keep_their_limits(target, operations, axes):
    shares = costs_of(target).split(Work(operations), *axes)
    limits = [max(min(cut.items, math.inf if cut.most is None else cut.most), 1) for cut in axes]
    assert all(1 <= share <= limit for share, limit in zip(shares, limits, strict=True))


def test_more_work_gets_more_workgroups_which_divide_evenly_among_cores():
    counts = [workgroups(Work(4**power), Cut(960)) for power in range(2, 18)]
    assert counts == sorted(counts) and counts[0] == 1 and 16 <= counts[-1] <= MOST_WORKGROUPS
    assert all(count.bit_count() == 1 for count in counts)


def test_the_axis_that_repeats_less_is_divided():
    dear, cheap = Cut(64, repeats=Work(10**7)), Cut(64)
    assert COSTS.split(Work(10**8), dear, cheap) == (64, 4)


@pytest.mark.parametrize("now", [1, 10**6])
def test_the_present_value_of_an_open_size_has_no_say(now):
    rows = dims.symbol("rows", now)
    assert COSTS.share(rows, Work(bytes=4096), multiple=4) == 8
