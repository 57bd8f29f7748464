"""Gives a contraction its rows in 16 bits. The runs of a window are joined, and share one scale."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.narrowing import Group, Piece, narrow_rows
from iree_core.compiler.kernels.contraction.rows import Block, Padding, RowLayout
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.machine.tile import Depth
from iree_core.dtypes import F32, U8, DType


@frozen
class Slots:
    """Where blocks of narrow rows lie. A slot has the scales of its rows, and then the rows."""

    dtype: DType
    size: Extent  # In bytes, like the next.
    first_row: Extent
    pitch: Extent

    def of_workgroup(self, k: Builder, start: Pointer) -> Pointer:
        return start.view(U8) + (k.workgroup(2) * k.workgroup_count(1) + k.workgroup(1)) * k.extent(self.size)

    def rows(self, k: Builder, slot: Pointer, first: Index, count: int) -> list[Pointer]:
        pitch = k.extent(self.pitch)
        start = (slot + k.extent(self.first_row)).view(self.dtype) + first * pitch
        return list(itertools.accumulate([pitch] * (count - 1), operator.add, initial=start))


@frozen
class Narrower:
    """Fills a slot, `together` rows at a time, which are as many as a tile has.

    A run is so many elements in `whole` pairs of vectors, and a `rest`. It is stored as an even number of them, and
    up to a pair of vectors past that is overwritten.
    """

    slots: Slots
    together: int
    whole: Extent
    rest: Extent
    is_balanced: bool  # Each element is first multiplied by its own factor, from a binding.
    has_any_rows: bool  # A block may turn out to have fewer than a tile.

    def fill(self, k: Builder, block: Block, slot: Pointer, first: Index, count: Index) -> None:
        """Like tiles, groups are whole."""
        is_short = block.count < self.together if self.has_any_rows and not block.repeats else False
        for short in k.branches(is_short):
            size = 1 if short else self.together
            group_at = partial(self._group, k, block, slot, first, size)
            narrow_rows(k, self.slots.dtype, (count + (size - 1)) // size, size, group_at)

    def _group(self, k: Builder, block: Block, slot: Pointer, first: Index, size: int, number: Index) -> Group:
        start = first + number * size
        start = k.opaque(start if block.repeats else k.min(start, block.count - size))
        return Group(lambda row, count: self._walk(k, block, slot, start + row, count), slot.view(F32) + start)

    def _walk(self, k: Builder, block: Block, slot: Pointer, first: Index, count: int) -> Iterator[Piece]:
        sources, targets = block.activations(first, count), self.slots.rows(k, slot, first, count)
        done = k.variable(0)
        with block.depth.runs(k, sources) as (starts, run):
            for offset, lanes, live in self._chunks(k):
                place = k.opaque(done.value + offset)
                factors = k.binding("balance", F32).load(place, lanes, live) if self.is_balanced else None
                for position, (source, target) in enumerate(zip(starts, targets, strict=True)):
                    values = source.load(run + offset, lanes, live)
                    yield Piece(position, values if factors is None else values * factors, partial(target.store, place))
            done.value += k.extent(self.whole) + ((k.extent(self.rest) + 1) & -2)

    def _chunks(self, k: Builder) -> Iterator[tuple[Index, int, Index]]:
        lanes, whole = k.target.lanes(F32), k.extent(self.whole)
        if self.whole != 0:
            with k.loop(0, whole, 2 * lanes) as offset:
                yield offset, 2 * lanes, 2 * lanes
        if not isinstance(rest := k.extent(self.rest), int):
            with k.if_(rest > 0):
                yield whole, 2 * lanes, rest
        elif rest:
            yield whole, lanes if rest <= lanes else 2 * lanes, rest


@frozen
class Narrowed:
    """The rows of `floats`, as `length` narrow elements each.

    Given a `narrower`, a workgroup fills a slot in its scratch memory, from byte `offset` on. Otherwise the source
    holds a slot for each block.
    """

    floats: RowLayout
    slots: Slots
    length: Extent
    narrower: Narrower | None = None
    offset: Extent = 0

    def open(self, k: Builder, x: Pointer, staging: Staging | None, padding: Padding, tile_rows: int) -> Block:
        block = self.floats.open(k, x, staging, padding, tile_rows)
        if self.narrower:
            slot = k.scratch(U8) + k.extent(self.offset)
            self.narrower.fill(k, block, slot, 0, block.count)
        else:
            slot = self.slots.of_workgroup(k, x)
            block = replace(block, following=slot + k.extent(self.slots.size))
        return replace(
            block,
            depth=Depth(k.extent(self.length)),
            activations=partial(self.slots.rows, k, slot),
            scales=slot.view(F32),
        )


@frozen
class NarrowBlocks(Kernel):
    """Fills the slots for a contraction with the same `layout` and the same workgroup axes 1 and 2.

    Along axis 0, each workgroup takes a `share` of the block's rows.
    """

    layout: RowLayout
    staging: Staging | None
    narrower: Narrower
    share: Extent

    def emit(self, k: Builder) -> None:
        x, first = k.binding("source", F32), k.workgroup(0) * k.extent(self.share)
        block = self.layout.open(k, x, self.staging, partial(k.constant, 0), self.narrower.together)
        count = k.clamp(block.count - first, 0, k.extent(self.share))
        self.narrower.fill(k, block, self.narrower.slots.of_workgroup(k, k.binding("result", U8)), first, count)
