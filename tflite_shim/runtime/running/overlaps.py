"""Finds where a caller has bound one piece of memory to several tensors."""

from __future__ import annotations

import bisect
from collections.abc import Container, Sequence

from iree_core.hal.buffers import Buffer


def unsafe_outputs(buffers: Sequence[Buffer], input_count: int, updates: Container[tuple[int, int]]) -> set[int]:
    """The outputs that overlap another tensor, other than an input that they may update in place.

    `buffers` are those of the inputs, then of the outputs. `updates` and the result hold indices into them.
    """
    spans = sorted((each.address, each.address + each.length, i) for i, each in enumerate(buffers) if each.length)
    starts, unsafe = [start for start, _, _ in spans], set[int]()
    for index, (start, end, number) in enumerate(spans):
        for other_start, other_end, other in spans[index + 1 : bisect.bisect_left(starts, end)]:
            first, last = sorted((number, other))
            if (start, end) != (other_start, other_end) or (last, first) not in updates:
                unsafe.update(each for each in (first, last) if each >= input_count)
    return unsafe
