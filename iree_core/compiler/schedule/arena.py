"""Plans an arena: a pure function from sizes and lifetimes to offsets."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim

ALIGNMENT = 64
_MOST_PACKED = 2048  # Packing takes quadratic time, so only this many of the largest requests get it.


class Request(NamedTuple):
    """Bytes that are needed from step `first` to step `last`, both included."""

    size: Dim
    first: int
    last: int


def plan_arena(requests: Sequence[Request]) -> tuple[list[Dim], Dim]:
    """The offset of each request, and the arena's size."""
    largest_first = sorted(range(len(requests)), key=lambda index: -dims.estimate(requests[index].size, 1 << 20))
    packed, rest = largest_first[:_MOST_PACKED], largest_first[_MOST_PACKED:]
    static = [index for index in packed if dims.is_static(requests[index].size)]
    symbolic = [index for index in packed if not dims.is_static(requests[index].size)]
    fixed_offsets, fixed_size = _first_fit([requests[index] for index in static])
    moving_offsets, size = _share_slots([requests[index] for index in symbolic], fixed_size)
    last_offsets, size = _recycle([requests[index] for index in rest], size)
    offsets = dict(zip(static + symbolic + rest, [*fixed_offsets, *moving_offsets, *last_offsets], strict=True))
    return [offsets[index] for index in range(len(requests))], size


def _first_fit(requests: Sequence[Request]) -> tuple[list[int], int]:
    """Puts each request in the lowest gap that is free for its whole life."""
    firsts, lasts = (np.array([request[field] for request in requests], np.int64) for field in (1, 2))
    starts, ends = np.zeros((2, len(requests)), np.int64)
    for index, request in enumerate(requests):
        size = dims.estimate(dims.round_up(request.size, ALIGNMENT))
        alive = np.flatnonzero((firsts[:index] <= request.last) & (lasts[:index] >= request.first))
        alive = alive[np.argsort(starts[alive])]
        floors = np.maximum.accumulate(np.concatenate([[0], ends[alive]]))
        gaps = np.flatnonzero(starts[alive] - floors[:-1] >= size)
        starts[index] = floors[gaps[0] if len(gaps) else -1]
        ends[index] = starts[index] + size
    return starts.tolist(), int(ends.max(initial=0))


def _share_slots(requests: Sequence[Request], base: Dim) -> tuple[list[Dim], Dim]:
    """Requests that never live together share a slot as large as the largest, so the plan holds for all sizes."""
    busy: list[int] = []  # For each slot, a bit per step.
    sizes: list[dict[Dim, None]] = []
    chosen = []
    for request in requests:
        life = (1 << request.last + 1) - (1 << request.first)
        slot = next((slot for slot, steps in enumerate(busy) if not steps & life), len(busy))
        if slot == len(busy):
            busy.append(0)
            sizes.append({})
        busy[slot] |= life
        sizes[slot][request.size] = None
        chosen.append(slot)
    offsets = [base]
    for first, *others in sizes:
        for size in others:
            first = dims.maximum(first, size)
        offsets.append(offsets[-1] + dims.round_up(first, ALIGNMENT))
    return [offsets[slot] for slot in chosen], offsets[-1]


def _recycle(requests: Sequence[Request], base: Dim) -> tuple[list[Dim], Dim]:
    """Each request takes the place of a finished one of the same size, or else a new place."""
    places: defaultdict[Dim, list[tuple[int, int]]] = defaultdict(list)  # Heaps of the last step and its request.
    offsets: list[Dim] = [0] * len(requests)
    for index, (size, first, last) in sorted(enumerate(requests), key=lambda item: item[1].first):
        if places[size] and places[size][0][0] < first:
            offsets[index] = offsets[heapq.heappop(places[size])[1]]
        else:
            offsets[index], base = base, base + dims.round_up(size, ALIGNMENT)
        heapq.heappush(places[size], (last, index))
    return offsets, base
