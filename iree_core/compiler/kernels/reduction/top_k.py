"""The best values of each row, in order.

A first pass finds a rank that few values reach. Those are then put in order by counting, for each, how many beat it,
which takes no branch. Where they are too many for that, they are sorted a byte at a time.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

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
_MOST_COUNTED_VECTORS = 8  # For each byte of a value. Counting takes quadratic time.
_MOST_COUNTED_GROUPS = 4  # In vectors. More are faster by bisection.
_DIGITS = 256


def scratch_bytes(depth: Dim, lanes: int) -> Dim:
    """Room for two lists of candidates, of which the first begins as a rank for each group."""
    return 4 * (depth + lanes) * I32.itemsize


class _Candidates(NamedTuple):
    ranks: Pointer
    positions: Pointer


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
        listed, spare = (_Candidates(*(k.scratch(I32) + (at + n) * (depth + lanes) for n in (0, 1))) for at in (0, 2))
        most_counted = _MOST_COUNTED_VECTORS * self.dtype.itemsize * lanes
        with k.if_(count > 0), k.loop(start, start + rows) as index:
            row = _Row(
                k.binding("source", self.dtype) + index * depth,
                k.binding("values", self.dtype) + index * count,
                k.binding("positions", self.index_dtype) + index * count,
            )
            found = self._list_candidates(k, row.source, self._least_rank_needed(k, row.source, count), listed)
            for are_few in k.branches((isinstance(depth, int) and depth <= most_counted) or found <= most_counted):
                if are_few:
                    self._order_by_counting(k, row, *listed, found)
                else:
                    self._order_by_digits(k, row, listed, spare, found)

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

    def _list_candidates(self, k: Builder, x: Pointer, floor: Vector, listed: _Candidates) -> Vector:
        """Those that reach the floor, and once there are enough, those that pass it. Gives their number."""
        depth, lanes, found = k.extent(self.rows.depth), self.rows.lanes, k.variable(0)
        held, ties_lose = k.stack(I32, lanes), k.variable(k.constant(0, I32))
        with k.loop(0, depth, lanes) as first:
            ranks = rank_of(k, x.load(first, lanes, depth - first))
            held.store(0, ranks)
            with _each_lane(k, ranks >= floor + ties_lose.value, depth - first) as lane:
                listed.ranks.store(found.value, held.load(lane))
                listed.positions.store(found.value, (lane + first).astype(I32))
                found.value += 1
                ties_lose.value = ((found.value >= k.extent(self.count)) & (floor < np.iinfo(I32).max)).astype(I32)
        return found.value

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

    def _order_by_digits(self, k: Builder, row: _Row, listed: _Candidates, spare: _Candidates, found: Index) -> None:
        """A stable sort by the distance from the highest rank, the lowest byte first."""
        highest, lanes = int(np.iinfo(I32 if self.dtype.kind == "f" else self.dtype).max), k.target.lanes(I32)
        places, source, target = k.stack(I32, _DIGITS), *([k.variable(p) for p in each] for each in (listed, spare))
        with k.loop(0, 8 * self.dtype.itemsize, 8) as shift:
            old, new = (_Candidates(*(pointer.value for pointer in each)) for each in (source, target))

            def place_of(rank: Vector) -> Pointer:
                return places + ((highest - rank).astype(I64) >> shift & (_DIGITS - 1))

            with k.loop(0, _DIGITS, lanes) as digit:
                places.store(digit, k.constant(0, I32, lanes))
            with k.loop(found) as index:
                tally = place_of(old.ranks.load(index))
                tally.store(0, tally.load() + 1)
            before = k.variable(k.constant(0, I32))
            with k.loop(_DIGITS) as digit:
                total = before.value + places.load(digit)
                places.store(digit, before.value)
                before.value = total
            with k.loop(found) as index:
                rank = old.ranks.load(index)
                place = place_of(rank).load()
                place_of(rank).store(0, place + 1)
                new.ranks.store(place, rank)
                new.positions.store(place, old.positions.load(index))
            for variable, pointer in zip([*source, *target], [*new, *old], strict=True):
                variable.value = pointer
        with k.loop(k.extent(self.count)) as index:
            row.put(index, source[1].value.load(index).astype(I64))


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
