"""A binary heap that orders equal keys as the GNU C++ library does, because that decides LiteRT's ties."""

from __future__ import annotations

from collections.abc import Sequence

Entry = tuple[float, int]
"""A key and its owner. The largest key is on top."""


def push(heap: list[Entry], entry: Entry) -> None:
    heap.append(entry)
    _rise(heap, len(heap) - 1, 0, entry)


def pop(heap: list[Entry]) -> Entry:
    top, last = heap[0], heap.pop()
    if heap:
        _replace(heap, 0, last)
    return top


def best_positions(values: Sequence[float], count: int) -> list[int]:
    """Where the `count` largest values are, best first, as `std::partial_sort` finds them."""
    entries = [(-value, position) for position, value in enumerate(values)]
    heap = entries[:count]
    for parent in reversed(range(count // 2)):
        _replace(heap, parent, heap[parent])
    for entry in entries[count:]:
        if entry[0] < heap[0][0]:
            _replace(heap, 0, entry)
    return [pop(heap)[1] for _ in range(count)][::-1]


def _replace(heap: list[Entry], top: int, entry: Entry) -> None:
    """Moves the hole at `top` all the way down, and lets the entry rise from there."""
    hole = top
    while (child := 2 * hole + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child + 1][0] < heap[child][0]:
            child += 1
        heap[hole], hole = heap[child], child
    _rise(heap, hole, top, entry)


def _rise(heap: list[Entry], hole: int, top: int, entry: Entry) -> None:
    while hole > top and heap[parent := (hole - 1) // 2][0] < entry[0]:
        heap[hole], hole = heap[parent], parent
    heap[hole] = entry
