"""How images divide into vectors of channels, and axes among workgroups."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from iree_core.compiler.codegen.builder import Builder, Index
from iree_core.compiler.codegen.extents import Extent, Pushed
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.window import Window
from iree_core.tuples import NamedTuple

_NARROWEST_VECTOR = 4


class Channels(NamedTuple):
    """The last vector ends with the last channel, so only a pixel that is narrower than a vector leaves lanes idle."""

    total: Extent
    lanes: int
    live: int
    per_workgroup: Extent  # In vectors.

    @staticmethod
    def of(total: int, lanes: int, per_workgroup: int) -> Channels:
        if total < lanes:
            return Channels(total, lanes, total, 1)
        return Channels(Pushed(total), lanes, lanes, Pushed(per_workgroup))

    @contextmanager
    def vectors(self, k: Builder, part: Index) -> Iterator[tuple[Index, Index]]:
        """Loops over a workgroup's share: the number of each vector, and its first channel."""
        if self.live < self.lanes:
            yield 0, 0
            return
        total, count = k.extent(self.total), k.extent(self.per_workgroup)
        with k.loop(part * count, k.min(part * count + count, (total + (self.lanes - 1)) // self.lanes)) as vector:
            yield vector, k.min(vector * self.lanes, total - self.lanes)


def lanes_for(target: Target, channels: int, widest: int) -> int:
    """Partial vectors are slow without masks, and two narrower ones that overlap serve instead."""
    rounded = math.ceil if target.has_masks else math.floor
    return min(widest, max(_NARROWEST_VECTOR, 1 << rounded(math.log2(max(channels, 1)))))


class Axis(NamedTuple):
    """Tap `t` of output `i` reads input `i * stride + t * dilation - before`. A workgroup takes `block` outputs."""

    size: Extent
    outputs: Extent
    block: Extent
    before: Extent
    dilation: Extent
    taps: int
    stride: int

    @staticmethod
    def of(window: Window, size: Dim, outputs: Dim, block: Dim) -> Axis:
        dilation = Pushed(window.dilation) if window.dilation > 1 else 1
        return Axis(Pushed(size), Pushed(outputs), Pushed(block), Pushed(window.before), dilation, *window[:2])

    @staticmethod
    def single(window: Window, size: Dim) -> Axis:
        """One output, with nothing pushed: in so small a layer, finding the inputs would be most of the work."""
        return Axis(size, 1, 1, window.before, window.dilation, *window[:2])

    def share(self, k: Builder, position: Index) -> tuple[Index, Index]:
        """The first output of a workgroup, and the one after its last."""
        if self.outputs == 1:
            return 0, 1
        block = k.extent(self.block)
        return position * block, k.min(position * block + block, k.extent(self.outputs))

    def first_input(self, k: Builder, output: Index) -> Index:
        return output * self.stride - k.extent(self.before)
