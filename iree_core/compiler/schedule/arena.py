"""Plans an arena: a pure function from sizes and lifetimes to offsets."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterable, Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.tuples import NamedTuple

ALIGNMENT = 64
# These keep planning linear when thousands of tensors live together.
_MOST_LIVE_BY_OFFSET = 64
_MOST_SLOTS_TRIED = 256
_MOST_MIDDLES_TRIED = 8
# Threads take a tensor half and half. Where tensors that follow each other share their middle, each thread keeps the
# cache lines that it last wrote, which is worth 8% on two cores with no common cache. Smaller ones have one thread.
_LEAST_CENTRED_BYTES = 16 << 10


class Lease(NamedTuple):
    """Bytes that are needed from step `first` to step `last`, both included."""

    size: Dim
    first: int
    last: int


def plan_arena(leases: Sequence[Lease]) -> tuple[list[Dim], Dim]:
    """The offset of each lease, and the arena's size.

    Static leases are placed by offset. The others share slots as large as their largest, which holds for all sizes.
    """
    sizes = [dims.estimate(dims.round_up(lease.size, ALIGNMENT), 1 << 20) for lease in leases]
    largest_first = sorted(range(len(leases)), key=lambda index: -sizes[index])
    rivals = _rivals(leases)
    # Neither order is always the better.
    heaviest_first = sorted(rivals, key=lambda index: -sizes[index] * (leases[index].last - leases[index].first + 1))
    orders = ({index: sizes[index] for index in order if index in rivals} for order in (largest_first, heaviest_first))
    placed, static_end = min((_place_by_offset(order, rivals) for order in orders), key=lambda found: found[1])
    offsets: list[Dim] = [placed.get(index, 0) for index in range(len(leases))]
    end: Dim = static_end
    for slot in _slots(leases, [index for index in largest_first if index not in placed]):
        room = functools.reduce(dims.maximum, dict.fromkeys(leases[index].size for index in slot))
        for index in slot:
            margin = (room - leases[index].size) // (2 * ALIGNMENT) * ALIGNMENT
            offsets[index] = end + (margin if dims.estimate(leases[index].size) >= _LEAST_CENTRED_BYTES else 0)
        end += dims.round_up(room, ALIGNMENT)
    return offsets, end


def _rivals(leases: Sequence[Lease]) -> dict[int, list[int]]:
    """For each static lease, those that live with it. One that would begin in a crowd is left out."""
    rivals: dict[int, list[int]] = {}
    live: list[int] = []
    for index, lease in sorted(enumerate(leases), key=lambda pair: pair[1].first):
        live = [other for other in live if leases[other].last >= lease.first]
        if dims.is_static(lease.size) and len(live) < _MOST_LIVE_BY_OFFSET:
            rivals[index] = live.copy()
            for other in live:
                rivals[other].append(index)
            live.append(index)
    return rivals


def _place_by_offset(sizes: dict[int, int], rivals: dict[int, list[int]]) -> tuple[dict[int, int], int]:
    """No larger than first-fit makes it, with as many of the largest leases centred as that allows."""
    tight, room = _fit(sizes, rivals)
    least = _LEAST_CENTRED_BYTES
    while least <= max(sizes.values(), default=0):
        offsets, end = _fit(sizes, rivals, room=room, least_centred=least)
        if end <= room:
            return offsets, end
        least *= 4
    return tight, room


def _fit(
    sizes: dict[int, int], rivals: dict[int, list[int]], *, room: int = 0, least_centred: int = 0
) -> tuple[dict[int, int], int]:
    """Puts each lease in turn around the middle of an earlier one, within `room`, or else in the lowest gap."""
    offsets: dict[int, int] = {}
    middles: list[int] = []
    for index, size in sizes.items():
        taken = sorted((offsets[other], offsets[other] + sizes[other]) for other in rivals[index] if other in offsets)
        offsets[index] = _lowest_gap(taken, size)
        if room and size >= least_centred:
            for middle in middles[:_MOST_MIDDLES_TRIED]:
                start = (middle - size // 2) // ALIGNMENT * ALIGNMENT
                if 0 <= start <= room - size and all(high <= start or start + size <= low for low, high in taken):
                    offsets[index] = start
                    break
            else:
                middles.append(offsets[index] + size // 2)
    return offsets, max((offsets[index] + size for index, size in sizes.items()), default=0)


def _lowest_gap(taken: Iterable[tuple[int, int]], size: int) -> int:
    start = 0
    for low, high in taken:
        if start + size <= low:
            break
        start = max(start, high)
    return start


def _slots(leases: Sequence[Lease], indices: Sequence[int]) -> list[list[int]]:
    """Puts each lease in the first slot that is free for its whole life."""
    slots: list[list[tuple[int, int, int]]] = []  # The first step, last step and index of each tenant, in order.
    for index in indices:
        _, first, last = leases[index]
        for slot in slots[-_MOST_SLOTS_TRIED:]:
            place = bisect.bisect_left(slot, (last + 1,))
            if place == 0 or slot[place - 1][1] < first:
                slot.insert(place, (first, last, index))
                break
        else:
            slots.append([(first, last, index)])
    return [[index for _, _, index in slot] for slot in slots]
