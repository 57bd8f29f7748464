"""Kernels that write entries into a cache of keys or values. Each checks its positions before it changes anything."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import F32, I32, I64


@frozen
class _CacheKernel(Kernel):
    count: Extent  # Of the new entries.
    capacity: Extent
    width: Extent  # The elements of one entry.


@frozen
class WriteAtPositions(_CacheKernel):
    """The cache already holds the other entries."""

    def emit(self, k: Builder) -> None:
        entries, positions, cache = k.binding("entries", F32), k.binding("positions", I32), k.binding("cache", F32)
        count, capacity, width = map(k.extent, (self.count, self.capacity, self.width))
        end, previous = k.variable(k.value(count)), k.variable(-1)
        with k.loop(count) as index:
            position = positions.load(index).astype(I64)
            end.value = k.select(position < previous.value, k.min(end.value, index), end.value)
            k.fail_if((end.value > index) & ((position < 0) | (position >= capacity)))
            previous.value = position
        with k.loop(end.value) as index:
            _copy_forward(k, entries + index * width, cache + positions.load(index).astype(I64) * width, width)


@frozen
class AppendToWindow(_CacheKernel):
    """The origin is the position of the cache's first slot."""

    def emit(self, k: Builder) -> None:
        entries, cache = k.binding("entries", F32), k.binding("cache", F32)
        position, origin = k.binding("positions", I64).load(0), k.binding("origin", I64).load(0)
        count, capacity, width = map(k.extent, (self.count, self.capacity, self.width))
        k.fail_if(position < origin)
        slot = k.min(position - origin, capacity - count)
        dropped = position - origin - slot
        with k.if_((dropped > 0) & (dropped < capacity)):
            _copy_forward(k, cache + dropped * width, cache, (capacity - dropped) * width)
        _copy_forward(k, entries, cache + slot * width, count * width)


def _copy_forward(k: Builder, source: Pointer, target: Pointer, count: Index) -> None:
    """The target may overlap a source that lies after it."""
    lanes = k.target.lanes(F32)
    for offset, live in k.chunks(count, lanes):
        target.store(offset, source.load(offset, lanes, live), live)
