"""Kernels that find where the extreme values are."""

from __future__ import annotations

import operator

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.reduction.folds import fold
from iree_core.compiler.kernels.reduction.lines import Line, Lines, LineStep, LongRows
from iree_core.dtypes import F32, I8, I32, I64, U8, DType

GROUPS_PER_RESULT = 3
_NOWHERE = 2**31 - 1
_LOWEST_RANK = -(2**31)
_POSITION_MASK = 2**32 - 1


@frozen
class ArgExtremeKernel(Kernel):
    """If `key` names an unsigned type, it holds a byte and its position, and one pass over such keys is enough."""

    lines: Lines
    largest: bool
    source: DType
    result: DType
    key: DType | None

    def emit(self, k: Builder) -> None:
        x, out = k.binding("source", self.source), k.binding("result", self.result)
        for line in self.lines.walk(k):
            found = self._in_two_passes(k, line, x) if self.key is None else self._by_key(line, x, self.key)
            line.store_summary(out, found.astype(self.result))

    def _by_key(self, line: Line, x: Pointer, dtype: DType) -> Vector:
        position_bits = 8 * (dtype.itemsize - 1)
        best_first = (0x80 if self.source == I8 else 0) ^ (0xFF if self.largest else 0)

        def key(step: LineStep) -> Vector:
            return (step.load(x).view(U8).astype(dtype) << position_bits) ^ (
                step.positions(dtype) | best_first << position_bits
            )

        return fold(line, "min", key, dtype) & ((1 << position_bits) - 1)

    def _in_two_passes(self, k: Builder, line: Line, x: Pointer) -> Vector:
        def rank(step: LineStep) -> Vector:
            values = step.load(x)
            return _rank(k, values if self.largest else -values) if self.source == F32 else values

        kind, dtype = ("max", I32) if self.source == F32 else ("max" if self.largest else "min", self.source)
        best = fold(line, kind, rank, dtype)
        first = fold(line, "min", lambda step: k.select(rank(step) == best, step.positions(I32), _NOWHERE), I32)
        return k.select(first == _NOWHERE, 0, first)


@frozen
class TopKKernel(Kernel):
    """The scratch memory holds `count + 1` int64 keys, then an int32 per group.

    A key has the rank of a value in its high half and the inverted position in its low half, so no two are equal.
    The best keys so far form a heap with the worst of them at its root.
    """

    rows: LongRows
    count: Extent
    dtype: DType
    index_dtype: DType

    def emit(self, k: Builder) -> None:
        depth, count, heap = k.extent(self.rows.depth), k.extent(self.count), k.scratch(I64)
        values, positions = k.binding("values", self.dtype), k.binding("positions", self.index_dtype)
        start, rows = self.rows.own_range(k)
        with k.if_(count > 0), k.loop(start, start + rows) as row:
            x = k.binding("source", self.dtype) + row * depth
            floor = self._least_rank_needed(k, x, count).astype(I64) << 32
            with k.loop(count + 1) as slot:
                heap.store(slot, floor)
            self._collect(k, x, heap, count)
            with k.loop(count - 1, -1, -1) as last:
                position = ~heap.load(0) & _POSITION_MASK
                values.store(row * count + last, x.load(position))
                positions.store(row * count + last, position.astype(self.index_dtype))
                _replace_root(k, heap, last, heap.load(last))

    def _least_rank_needed(self, k: Builder, x: Pointer, count: Index) -> Vector:
        """A rank that at least `count` values reach, and not many more, so that few ever enter the heap.

        The row is dealt into groups. Bisection then finds the rank that the best values of `count` groups reach.
        """
        depth, lanes = k.extent(self.rows.depth), self.rows.lanes
        groups = (GROUPS_PER_RESULT * count + lanes - 1) // lanes * lanes
        best, least = (k.scratch(I64) + (count + 1)).view(I32), k.variable(k.constant(_LOWEST_RANK, I32))
        with k.if_(depth >= 2 * groups):
            with k.loop(0, groups, lanes) as group:
                ranks = k.variable(k.constant(_LOWEST_RANK, I32, lanes))
                with k.loop(group, depth - lanes + 1, groups) as first:
                    ranks.value = k.max(ranks.value, _rank(k, x.load(first, lanes)))
                best.store(group, ranks.value)
            with k.loop(31, -1, -1) as bit:
                trial = least.value + (1 << k.value(bit).astype(I32))
                reached = k.variable(k.constant(0, I32, lanes))
                with k.loop(0, groups, lanes) as group:
                    reached.value += (best.load(group, lanes) >= trial).astype(I32)
                least.value = k.select(k.reduce(reached.value, operator.add).astype(I64) >= count, trial, least.value)
        return least.value

    def _collect(self, k: Builder, x: Pointer, heap: Pointer, count: Index) -> None:
        depth, lanes = k.extent(self.rows.depth), self.rows.lanes
        ranks = k.stack(I32, lanes)
        with k.loop(0, depth, lanes) as first:
            found = _rank(k, x.load(first, lanes, depth - first))
            ranks.store(0, found)
            promising = k.lane_bits(found >= (heap.load(0) >> 32).astype(I32))
            pending = k.variable(promising & ((1 << k.value(k.min(depth - first, lanes))) - 1))
            with k.while_(lambda: pending.value != 0):
                lane = 63 - k.leading_zeros(pending.value & -pending.value)
                pending.value &= pending.value - 1
                key = (ranks.load(lane).astype(I64) << 32) | (_POSITION_MASK - first - lane)
                with k.if_(key > heap.load(0)):
                    _replace_root(k, heap, count, key)


def _rank(k: Builder, x: Vector) -> Vector:
    """An int32 that orders as `x` does, with both zeros equal and NaN lowest."""
    if x.dtype != F32:
        return x.astype(I32)
    magnitude = abs(x).view(I32)
    return k.select(x != x, _LOWEST_RANK, k.select(x.view(I32) < 0, -magnitude, magnitude))


def _replace_root(k: Builder, heap: Pointer, size: Index, key: Vector) -> None:
    """Drops the smallest of `size` keys for `key`. The slot after the last key may be read."""
    hole, limit = k.variable(0), k.variable(size)
    with k.while_(lambda: hole.value * 2 + 1 < limit.value):
        left = hole.value * 2 + 1
        child = left + ((heap.load(left + 1) < heap.load(left)) & (left + 1 < size)).astype(I64)
        smallest = heap.load(child)
        with k.if_(smallest < key):
            heap.store(hole.value, smallest)
            hole.value = child
        with k.else_():
            limit.value = k.value(0)
    heap.store(hole.value, key)
