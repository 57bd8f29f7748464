"""Plans an arena: a pure function from sizes and lifetimes to offsets."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Sequence
from typing import NamedTuple

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim

ALIGNMENT = 64
_MOST_SLOTS_TRIED = 256  # Keeps planning linear when thousands of tensors live together.
_LEAST_SHARED_BYTES = 16 << 10  # Threads do not share the work on smaller tensors.


class Lease(NamedTuple):
    """Bytes that are needed from step `first` to step `last`, both included."""

    size: Dim
    first: int
    last: int


def plan_arena(leases: Sequence[Lease]) -> tuple[list[Dim], Dim]:
    """The offset of each lease, and the arena's size.

    Leases that never live together share a slot as large as the largest, so the plan holds for all symbolic sizes.
    """
    largest_first = sorted(range(len(leases)), key=lambda index: -dims.estimate(leases[index].size, 1 << 20))
    offsets: list[Dim] = [0] * len(leases)
    end: Dim = 0
    for static in (True, False):  # Static leases keep static offsets.
        chosen = [index for index in largest_first if dims.is_static(leases[index].size) == static]
        for slot in _slots(leases, chosen):
            room = functools.reduce(dims.maximum, dict.fromkeys(leases[index].size for index in slot))
            for index in slot:
                offsets[index] = end + _margin(room, leases[index].size)
            end += dims.round_up(room, ALIGNMENT)
    return offsets, end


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


def _margin(room: Dim, size: Dim) -> Dim:
    """Centres a tensor in its slot. Threads take it half and half, so each keeps the cache lines that it last wrote."""
    return (room - size) // (2 * ALIGNMENT) * ALIGNMENT if dims.estimate(size) >= _LEAST_SHARED_BYTES else 0
