"""Which inputs meet which outputs under each tap of a sliding window."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from iree_core.tuples import NamedTuple

Window: TypeAlias = tuple[int, int, int, int, int]
"""Size, stride, dilation, and the padding before and after."""


class Tap(NamedTuple):
    """Along one axis: outputs `dense` read inputs `strided` through the filter's `position`."""

    position: int
    strided: slice
    dense: slice


def axis_taps(window: Window, inputs: int, outputs: int) -> Iterator[Tap]:
    """The taps that meet more than padding."""
    size, stride, dilation, before, _ = window
    lowest = max(0, -(((outputs - 1) * stride - before) // dilation))
    for position in range(lowest, min(size, (inputs - 1 + before) // dilation + 1)):
        offset = position * dilation - before
        first, stop = max(0, -(offset // stride)), min(outputs, (inputs - 1 - offset) // stride + 1)
        if first < stop:
            strided = slice(first * stride + offset, (stop - 1) * stride + offset + 1, stride)
            yield Tap(position, strided, slice(first, stop))


def image_taps(
    windows: Sequence[Window], input_shape: Sequence[int], output_shape: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...], tuple[slice, ...]]]:
    """The same over all axes between batch and channels: filter positions, and indices into input and output."""
    for taps in itertools.product(*map(axis_taps, windows, input_shape[1:], output_shape[1:])):
        positions, strided, dense = zip(*taps, strict=True)
        yield positions, (slice(None), *strided), (slice(None), *dense)
