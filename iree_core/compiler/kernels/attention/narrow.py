"""Attention for blocks of queries, with products of int16.

Each query, key and value is scaled to a fixed norm, as the rows of a contraction are. The scale of a value joins its
power, and a few keys' powers are scaled to a fixed total. So no sum can wrap, and a hidden key has no say in any scale.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import ClassVar

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.attention.base import KEY_BLOCK, KeyLists, Matrices, Matrix, each_run
from iree_core.compiler.kernels.attention.blocks import BlockAttention, Power
from iree_core.compiler.kernels.contraction.narrow_lanes import lane_scales, store_pairs
from iree_core.compiler.kernels.contraction.narrowing import NORMS
from iree_core.compiler.machine.tile import Depth, Level, Sums
from iree_core.dtypes import F32, I16, I32
from iree_core.tuples import NamedTuple

_NORM = NORMS[I16].row
_LEAST_UNIT = 1e-37


class Record(NamedTuple):
    """The words that hold one block of keys.

    They are the scales of the keys and of the values, the keys as `[pair of channels][key]`, and the values as
    `[channel][pair of keys]`.
    """

    depth: int
    value_depth: int

    @property
    def pairs(self) -> int:
        return math.ceil(self.depth / 2)

    @property
    def value_scales(self) -> int:
        return KEY_BLOCK

    @property
    def keys(self) -> int:
        return 2 * KEY_BLOCK

    @property
    def values(self) -> int:
        return self.keys + self.pairs * KEY_BLOCK

    @property
    def words(self) -> int:
        """A tile of channels may read past the last one."""
        return self.values + (self.value_depth + 8 + self.value_depth % 2) * KEY_BLOCK // 2

    def of(self, k: Builder, binding: str, keys: Index, key: Index) -> Pointer:
        """The one that has this key, of the workgroup's head."""
        blocks = (keys + KEY_BLOCK - 1) // KEY_BLOCK
        return k.binding(binding, I32) + (k.workgroup(1) * blocks + key // KEY_BLOCK) * self.words


@frozen
class NarrowKeys(Kernel):
    """Writes the `Record` of each block of keys (workgroup axis 0) of each head (axis 1).

    With `lists` of visible keys for each head, it leaves out the blocks that none has. Scratch holds a vector of keys
    for each channel.
    """

    record: Record
    keys: Extent
    share: Extent  # Keys per workgroup.
    key_stack: Matrices
    value_stack: Matrices
    lists: Extent
    list_words: Extent | None

    def emit(self, k: Builder) -> None:
        record, keys, lanes, channels = self.record, k.extent(self.keys), k.target.lanes(F32), k.scratch(F32)
        first = k.workgroup(0) * k.extent(self.share)
        with (
            k.loop(first, k.min(first + k.extent(self.share), keys), KEY_BLOCK) as block,
            k.if_(self._is_seen(k, block)),
            k.loop(0, KEY_BLOCK, lanes) as lane,
        ):
            words = record.of(k, "result", keys, block) + lane
            self._load(k, "keys", self.key_stack, record.depth, block + lane, channels)
            factor, unit = lane_scales(k, channels, record.depth, KEY_BLOCK, lanes)
            words.view(F32).store(0, unit)
            store_pairs(k, channels, record.pairs, KEY_BLOCK, factor, words + record.keys)

            self._load(k, "values", self.value_stack, record.value_depth, block + lane, channels)
            factor, unit = lane_scales(k, channels, record.value_depth, KEY_BLOCK, lanes)
            words.view(F32).store(record.value_scales, unit)
            values = (record.of(k, "result", keys, block) + record.values).view(I16) + lane
            with k.loop(record.value_depth) as channel:
                values.store(channel * KEY_BLOCK, k.scale_to_shorts(channels.load(channel * KEY_BLOCK, lanes), factor))

    def _is_seen(self, k: Builder, key: Index) -> Vector | bool:
        if self.list_words is None:
            return True
        is_seen, lists = k.variable(False), k.extent(self.lists)
        with (
            k.loop(k.workgroup(1) * lists, (k.workgroup(1) + 1) * lists) as number,
            each_run(k, KeyLists.of_workgroup(k, self.list_words, number).visible) as (start, end),
        ):
            is_seen.value |= k.value(start <= key) & (end > key)
        return is_seen.value

    def _load(self, k: Builder, name: str, stack: Matrices, depth: int, first: Index, channels: Pointer) -> None:
        """Past the end, the last key repeats. A vector of zeros follows an odd number of channels."""
        matrix: Matrix = stack.select(k, k.binding(name, F32), k.workgroup(1))
        lanes, last = k.target.lanes(F32), k.extent(self.keys) - 1
        if stack.column_stride == 1:
            with k.loop(0, depth, lanes) as channel:
                live = lanes if depth % lanes == 0 else depth - channel
                square = [matrix.row(k.min(first + at, last)).load(channel, lanes, live) for at in range(lanes)]
                for at, vector in enumerate(k.transpose(square)):
                    channels.store((channel + at) * KEY_BLOCK, vector)
            return
        live = last + 1 - first
        with k.loop(depth) as channel:
            column = matrix.transposed().row(channel)
            found = k.select(k.lane_mask(lanes, live), column.load(first, lanes, live), column.load(last))
            channels.store(channel * KEY_BLOCK, found)
        channels.store(depth * KEY_BLOCK, k.constant(0, F32, lanes))


@frozen
class NarrowAttention(BlockAttention):
    """It reads keys and values from their `records`. The scales of the queries follow the queries' words."""

    keys_at_once: ClassVar[int] = 4 * KEY_BLOCK

    @property
    def _record(self) -> Record:
        return Record(self.depth, self.value_depth)

    def _words(self, k: Builder, key: Index) -> Pointer:
        return self._record.of(k, "records", k.extent(self.keys), key)

    def _load_queries(self, k: Builder, queries: Pointer) -> None:
        super()._load_queries(k, queries)
        width, lanes, pairs = self.key_tile.columns, self.key_tile.widths[0], self._record.pairs
        with k.loop(0, width, lanes) as first:
            own = queries + first
            own.store(self.depth * width, k.constant(0, F32, lanes))
            factor, unit = lane_scales(k, own, self.depth, width, lanes)
            store_pairs(k, own, pairs, width, factor, own)
            own.store(pairs * width, unit)

    def _products(self, k: Builder, queries: Pointer, first_key: Index, end: Index) -> Sums:
        tile, record = self.key_tile, self._record
        words = k.opaque(self._words(k, first_key) + (first_key & (KEY_BLOCK - 1)))
        rows = [(words + (record.keys + row)).view(I16) for row in range(tile.rows)]
        sums = tile.accumulate(k, tile.zeros(k, I32), rows, queries, Depth(2, (Level(record.pairs, 2 * KEY_BLOCK),)))
        units = tile.load_columns(queries + record.pairs * tile.columns)
        return [
            [total.astype(F32) * unit * words.view(F32).load(row) for total, unit in zip(totals, units, strict=True)]
            for row, totals in enumerate(sums)
        ]

    def _add_values(
        self, k: Builder, first_key: Index, count: Index, scores: Pointer, power: Power, sums: Pointer
    ) -> None:
        tile, record, words = self.value_tile, self._record, self._words(k, first_key)
        width, blocks = tile.columns, (count + KEY_BLOCK - 1) // KEY_BLOCK
        weights = k.stack(F32, self.keys_at_once * width)
        totals = [k.variable(k.constant(0, F32, lanes)) for lanes in tile.widths]
        with k.loop(blocks) as block:
            units, start = (words + (block * record.words + record.value_scales)).view(F32), block * KEY_BLOCK
            with k.loop(start, k.min(start + KEY_BLOCK, count)) as key:
                for vector, ((first, lanes), total) in enumerate(zip(tile.vectors, totals, strict=True)):
                    weight = power(vector, scores.load(key * width + first, lanes)) * units.load(key - start)
                    weights.store(key * width + first, weight)
                    total.value += weight
        with k.loop(count * width, blocks * KEY_BLOCK * width, tile.widths[0]) as offset:
            weights.store(offset, k.constant(0, F32, tile.widths[0]))
        units_of_sums = [k.max(total.value * (1 / _NORM), _LEAST_UNIT) for total in totals]
        for (first, _), unit in zip(tile.vectors, units_of_sums, strict=True):
            store_pairs(k, weights + first, blocks * (KEY_BLOCK // 2), width, 1.0 / unit, weights + first)

        depth, tile = Depth(KEY_BLOCK, (Level(blocks, 2 * record.words),)), replace(tile, unroll=2)
        with k.loop(0, self.value_depth, tile.rows) as channel:
            start_of_rows = k.opaque((words + record.values).view(I16) + channel * KEY_BLOCK)
            rows = [start_of_rows + row * KEY_BLOCK for row in range(tile.rows)]
            for row, products in enumerate(tile.accumulate(k, tile.zeros(k, I32), rows, weights, depth)):
                place = sums + (channel + row) * width
                for (first, lanes), product, unit in zip(tile.vectors, products, units_of_sums, strict=True):
                    place.store(first, k.fma(product.astype(F32), unit, place.load(first, lanes)))
