"""The best values of each row, in order.

A first pass finds a rank that few values reach. Those are then put in order by counting, for each, how many beat it,
which takes no branch. Where they are too many for that, they go through a heap.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.kernels.reduction.lines import LongRows
from iree_core.compiler.kernels.reduction.selection import LOWEST_RANK, rank_of
from iree_core.dtypes import I32, I64, DType
from iree_core.tuples import NamedTuple

_GROUPS_PER_RESULT = 3
_MOST_COUNTED_VECTORS = 96  # Counting takes quadratic time.
_MOST_COUNTED_GROUPS = 4  # In vectors. More are faster by bisection.
_POSITION_MASK = 2**32 - 1


def scratch_bytes(count: Dim, lanes: int) -> Dim:
    """Room for a rank for each group, which the heap or the ranks and the positions of the candidates then reuse."""
    return (_GROUPS_PER_RESULT * count + 2 * (_MOST_COUNTED_VECTORS + 2) * lanes) * I32.itemsize


class _Row(NamedTuple):
    source: Pointer
    values: Pointer
    positions: Pointer

    def put(self, place: Index, position: Vector) -> None:
        self.values.store(place, self.source.load(position))
        self.positions.store(place, position.astype(self.positions.dtype))


@frozen
class TopKKernel(Kernel):
    """Of equal values, the earlier one comes first."""

    rows: LongRows
    count: Extent
    dtype: DType
    index_dtype: DType

    def emit(self, k: Builder) -> None:
        depth, count, lanes = k.extent(self.rows.depth), k.extent(self.count), self.rows.lanes
        start, rows = self.rows.own_range(k)
        # Without a first pass a row has fewer values than this. With one, more reach the rank mostly if they are equal.
        room = k.min(2 * (_GROUPS_PER_RESULT * count + lanes), _MOST_COUNTED_VECTORS * lanes)
        with k.if_(count > 0), k.loop(start, start + rows) as index:
            row = _Row(
                k.binding("source", self.dtype) + index * depth,
                k.binding("values", self.dtype) + index * count,
                k.binding("positions", self.index_dtype) + index * count,
            )
            floor = self._least_rank_needed(k, row.source, count)
            ranks, positions = k.scratch(I32), k.scratch(I32) + (room + 2 * lanes)
            found, first = k.variable(0), k.variable(0)
            with k.while_(lambda: (first.value < depth) & (found.value <= room)):
                with self._candidates(k, row.source, first.value, floor) as (position, rank):
                    ranks.store(found.value, rank)
                    positions.store(found.value, position.astype(I32))
                    found.value += 1
                first.value += lanes
            with k.if_(found.value <= room):
                self._order_by_counting(k, row, ranks, positions, found.value)
            if not (isinstance(depth, int) and isinstance(room, int) and depth <= room):
                with k.else_():
                    self._order_by_heap(k, row, floor)

    def _least_rank_needed(self, k: Builder, x: Pointer, count: Index) -> Vector:
        """A rank that at least `count` values reach, and not many more.

        The row is dealt into groups, and it is the rank that the best values of `count` groups reach.
        """
        depth, lanes = k.extent(self.rows.depth), self.rows.lanes
        groups = (_GROUPS_PER_RESULT * count + lanes - 1) // lanes * lanes
        best, least = k.scratch(I32), k.variable(k.constant(LOWEST_RANK, I32))
        with k.if_(depth >= 2 * groups):
            with k.loop(0, groups, lanes) as group:
                ranks = k.variable(k.constant(LOWEST_RANK, I32, lanes))
                with k.loop(group, depth - lanes + 1, groups) as first:
                    ranks.value = k.max(ranks.value, rank_of(k, x.load(first, lanes)))
                best.store(group, ranks.value)
            for are_few in k.branches(groups <= _MOST_COUNTED_GROUPS * lanes):
                find = _nth_by_counting if are_few else _nth_by_bisection
                least.value = find(k, best, groups, k.value(count).astype(I32), lanes)
        return least.value

    @contextmanager
    def _candidates(self, k: Builder, x: Pointer, first: Index, floor: Vector) -> Iterator[tuple[Vector, Vector]]:
        """Loops over the positions and the ranks of those values in one vector that reach the floor."""
        live, lanes = k.extent(self.rows.depth) - first, self.rows.lanes
        found, ranks = rank_of(k, x.load(first, lanes, live)), k.stack(I32, lanes)
        ranks.store(0, found)
        with _each_lane(k, found >= floor, live) as lane:
            yield lane + first, ranks.load(lane)

    def _order_by_counting(self, k: Builder, row: _Row, ranks: Pointer, positions: Pointer, found: Index) -> None:
        lanes = self.rows.lanes
        places = k.stack(I32, lanes)
        with k.loop(0, found, lanes) as first:
            own, end = ranks.load(first, lanes), k.min(first + lanes, found)
            ahead = k.variable(k.constant(0, I32, lanes))
            with k.loop(first) as other:
                ahead.value += (ranks.load(other) >= own).astype(I32)
            with k.loop(first, end) as other:
                rank, is_earlier = ranks.load(other), k.iota(lanes) > k.value(other - first).astype(I32)
                ahead.value += ((rank > own) | ((rank == own) & is_earlier)).astype(I32)
            with k.loop(end, found) as other:
                ahead.value += (ranks.load(other) > own).astype(I32)
            places.store(0, ahead.value)
            with _each_lane(k, ahead.value < k.value(k.extent(self.count)).astype(I32), found - first) as lane:
                row.put(places.load(lane).astype(I64), positions.load(lane + first).astype(I64))

    def _order_by_heap(self, k: Builder, row: _Row, floor: Vector) -> None:
        """A key has a rank in its high half and the inverted position in its low half. The worst is at the root."""
        count, heap = k.extent(self.count), k.scratch(I64)
        with k.loop(count + 1) as slot:
            heap.store(slot, floor.astype(I64) << 32)
        with (
            k.loop(0, k.extent(self.rows.depth), self.rows.lanes) as first,
            self._candidates(k, row.source, first, (heap.load(0) >> 32).astype(I32)) as (position, rank),
        ):
            key = (rank.astype(I64) << 32) | (_POSITION_MASK - position)
            with k.if_(key > heap.load(0)):
                _replace_root(k, heap, count, key)
        with k.loop(count - 1, -1, -1) as last:
            row.put(last, ~heap.load(0) & _POSITION_MASK)
            _replace_root(k, heap, last, heap.load(last))


@contextmanager
def _each_lane(k: Builder, condition: Vector, live: Index) -> Iterator[Vector]:
    """Loops, in order, over the live lanes in which it holds."""
    pending = k.variable(k.lane_bits(condition) & ((1 << k.value(k.min(live, condition.lanes))) - 1))
    with k.while_(lambda: pending.value != 0):
        lane = 63 - k.leading_zeros(pending.value & -pending.value)
        pending.value &= pending.value - 1
        yield lane


def _nth_by_counting(k: Builder, ranks: Pointer, size: Index, count: Vector, lanes: int) -> Vector:
    """The highest rank that `count` of them reach."""
    highest = k.variable(k.constant(LOWEST_RANK, I32, lanes))
    with k.loop(0, size, lanes) as first:
        own, reached = ranks.load(first, lanes), k.variable(k.constant(0, I32, lanes))
        with k.loop(size) as other:
            reached.value += (ranks.load(other) >= own).astype(I32)
        highest.value = k.max(highest.value, k.select(reached.value >= count, own, LOWEST_RANK))
    return k.reduce(highest.value, k.max)


def _nth_by_bisection(k: Builder, ranks: Pointer, size: Index, count: Vector, lanes: int) -> Vector:
    highest = k.variable(k.constant(LOWEST_RANK, I32))
    with k.loop(31, -1, -1) as bit:
        trial = highest.value + (1 << k.value(bit).astype(I32))
        reached = k.variable(k.constant(0, I32, lanes))
        with k.loop(0, size, lanes) as first:
            reached.value += (ranks.load(first, lanes) >= trial).astype(I32)
        highest.value = k.select(k.reduce(reached.value, operator.add) >= count, trial, highest.value)
    return highest.value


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
