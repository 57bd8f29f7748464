"""Attention for a block of queries, one in each lane.

So the softmax works lane by lane, and keys and values are only ever broadcast, which needs no packing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar, TypeAlias

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Variable, Vector
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.attention import faint
from iree_core.compiler.kernels.attention.base import AttentionKernel, KeyLists, Matrix
from iree_core.compiler.machine.tile import Depth, Sums, Tile
from iree_core.dtypes import F32, I64

SLACK_ROWS = 16
"""Each part of the scratch is written in whole tiles and squares, so up to so many rows past its end."""

Power: TypeAlias = Callable[[int, Vector], Vector]
"""Gives the powers of one key's scores for that vector of queries, and adds them to their totals."""


@frozen
class BlockAttention(AttentionKernel):
    """Scratch holds rows of one element per query: first for each channel of queries or results, then for each key."""

    keys_at_once: ClassVar[int] = 48  # Their powers and values stay in the nearest cache while all channels are summed.

    key_tile: Tile
    value_tile: Tile

    @property
    def channel_rows(self) -> int:
        return max(self.depth, self.value_depth) + SLACK_ROWS

    def emit(self, k: Builder) -> None:
        tile, width = self.value_tile, self.key_tile.columns
        channels, scores = k.scratch(F32), k.scratch(F32) + self.channel_rows * width
        self._load_queries(k, channels)
        largest, needed = self._score_needed_keys(k, channels, scores)

        with k.loop(0, (self.value_depth + tile.rows) * width, tile.widths[0]) as offset:
            channels.store(offset, k.constant(0, F32, tile.widths[0]))
        totals = [k.variable(k.constant(0, F32, lanes)) for lanes in tile.widths]

        def power(vector: int, own: Vector) -> Vector:
            found = self.power(k, own, largest[vector])
            totals[vector].value += found
            return found

        with self.visible_keys(k, needed) as (first_key, end), k.loop(first_key, end, self.keys_at_once) as start:
            self._add_values(k, start, k.min(end - start, self.keys_at_once), scores + start * width, power, channels)
        factors = k.stack(F32, width)
        for (first, _), total in zip(tile.vectors, totals, strict=True):
            factors.store(first, self.factor(k, total.value))
        self._store_transposed(k, channels, factors, self.matrix(k, "result"))

    def _load_queries(self, k: Builder, queries: Pointer) -> None:
        self._load_transposed(k, self.matrix(k, "queries"), 0, self.depth, queries, self.scale)

    def _products(self, k: Builder, queries: Pointer, first_key: Index, end: Index) -> Sums:
        """Of the queries with a tile of keys."""
        tile, matrix = self.key_tile, self.matrix(k, "keys")
        return _multiply(k, tile, tile.zeros(k, F32), matrix, first_key, end=end, length=self.depth, panel=queries)

    def _score_needed_keys(self, k: Builder, queries: Pointer, scores: Pointer) -> tuple[list[Vector], Pointer | None]:
        """Gives the largest score of each query, and the list of the keys."""
        largest = [k.variable(k.constant(-math.inf, F32, lanes)) for lanes in self.key_tile.widths]
        if self.list_words is None:
            self._score(k, None, queries, scores, largest)
            return [top.value for top in largest], None
        lists = KeyLists.of_workgroup(k, self.list_words)
        rounds, done = k.variable(1), k.variable(0)
        with k.while_(lambda: done.value < rounds.value):
            self._score(k, lists.clear.where(done.value == 0, lists.faint), queries, scores, largest)
            with k.if_((done.value == 0) & (lists.faint.load(0) != 0)):
                rounds.value += faint.may_count(k, self, lists, [top.value for top in largest]).astype(I64)
            done.value += 1
        return [top.value for top in largest], lists.clear.where(rounds.value == 1, lists.visible)

    def _score(
        self, k: Builder, keys: Pointer | None, queries: Pointer, scores: Pointer, largest: list[Variable[Vector]]
    ) -> None:
        """Stores the masked scores, and keeps the largest of each query."""
        tile, mask = self.key_tile, self.mask(k)
        is_shared = mask is not None and self.stack("mask").row_stride == 0
        with self.visible_keys(k, keys) as (start, end):
            if mask is not None and not is_shared:
                self._load_transposed(k, mask, start, end, scores)
            with k.loop(start, end, tile.rows) as first_key:
                products = self._products(k, queries, first_key, end)
                # Rows past the last key repeat it, so all are masked before any is stored.
                finished = []
                for row, sums in enumerate(products):
                    key = k.min(first_key + row, end - 1)
                    for (first, lanes), total, top in zip(tile.vectors, sums, largest, strict=True):
                        given = None
                        if mask is not None and is_shared:
                            given = mask.start.broadcast(key, lanes).astype(F32)
                        elif mask is not None:
                            given = scores.load(key * tile.columns + first, lanes)
                        score = self.finished(k, total, given)
                        top.value = k.max(top.value, score)
                        finished.append(((first_key + row) * tile.columns + first, score))
                for offset, score in finished:
                    scores.store(offset, score)

    def _add_values(
        self, k: Builder, first_key: Index, count: Index, scores: Pointer, power: Power, sums: Pointer
    ) -> None:
        """Those of so many keys, each times the power of its `scores`."""
        tile, values = self.value_tile, self.matrix(k, "values")
        with k.loop(count) as key:
            for vector, (first, lanes) in enumerate(tile.vectors):
                offset = key * tile.columns + first
                scores.store(offset, power(vector, scores.load(offset, lanes)))
        by_channel = values._replace(start=values.row(first_key)).transposed()
        with k.loop(0, self.value_depth, tile.rows) as channel:
            places = [sums + (channel + row) * tile.columns for row in range(tile.rows)]
            earlier = [tile.load_columns(place) for place in places]
            for place, totals in zip(
                places,
                _multiply(k, tile, earlier, by_channel, channel, end=self.value_depth, length=count, panel=scores),
                strict=True,
            ):
                for (first, _), total in zip(tile.vectors, totals, strict=True):
                    place.store(first, total)

    def _squares(self, k: Builder, start: Index, end: Index) -> Iterator[tuple[Index, Index, Index, int]]:
        """Loops over the squares of the block's rows: their first row, first column, live columns and side."""
        side = self.key_tile.widths[0]
        while isinstance(end, int) and side > 4 and side >= 2 * end:
            side //= 2
        with k.loop(0, self.key_tile.columns, side) as row, k.loop(start, end, side) as column:
            is_whole = isinstance(end, int) and end % side == 0
            yield row, column, side if is_whole else end - column, side

    def _load_transposed(
        self, k: Builder, matrix: Matrix, start: Index, end: Index, target: Pointer, scale: float = 1
    ) -> None:
        for row, column, live, side in self._squares(k, start, end):
            rows = [matrix.row(self.queries.member(k, row + at)) for at in range(side)]
            square = [each.load(column, side, live).astype(F32) for each in rows]
            for at, vector in enumerate(k.transpose(square)):
                target.store((column + at) * self.key_tile.columns + row, vector if scale == 1 else vector * scale)

    def _store_transposed(self, k: Builder, source: Pointer, factors: Pointer, matrix: Matrix) -> None:
        for row, column, live, side in self._squares(k, 0, self.value_depth):
            factor = factors.load(row, side)
            square = [source.load((column + at) * self.key_tile.columns + row, side) * factor for at in range(side)]
            for at, vector in enumerate(k.transpose(square)):
                matrix.row(self.queries.member(k, row + at)).store(column, vector, live)


def _multiply(
    k: Builder, tile: Tile, initial: Sums, matrix: Matrix, first: Index, end: Index, length: Index, panel: Pointer
) -> Sums:
    """Adds one tile of the matrix's rows, in which the last one repeats, times the panel."""
    starts = [k.opaque(matrix.row(k.min(first + row, end - 1))) for row in range(tile.rows)]
    if isinstance(matrix.column_stride, int) and matrix.column_stride == 1:
        unroll = math.gcd(length, max(tile.round_words, 2)) if isinstance(length, int) else 1
        return replace(tile, unroll=unroll).accumulate(k, initial, starts, panel, Depth(length))
    are_adjacent = isinstance(matrix.row_stride, int) and matrix.row_stride == 1
    are_whole = isinstance(end, int) and end % tile.rows == 0
    sums = [[k.variable(value) for value in row] for row in initial]
    with k.loop(length) as step:
        columns, offset = tile.load_columns(panel + step * tile.columns), k.opaque(step * matrix.column_stride)
        values = tile.broadcast_each(k, starts, offset, adjacent=are_adjacent and are_whole)
        for value, totals in zip(values, sums, strict=True):
            for total, column in zip(totals, columns, strict=True):
                total.value = k.fma(value, column, total.value)
    return [[total.value for total in row] for row in sums]
