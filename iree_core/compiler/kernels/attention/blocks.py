"""Attention for a block of queries, one in each lane.

So the softmax works lane by lane, and keys and values are only ever broadcast, which needs no packing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import f32
from iree_core.compiler.kernels.attention.base import AttentionKernel, Matrix
from iree_core.compiler.kernels.contraction.tile import Depth, Sums, Tile

SLACK_ROWS = 16
"""Each part of the scratch is written in whole tiles and squares, so up to so many rows past its end."""


@dataclass(frozen=True)
class BlockAttention(AttentionKernel):
    """Scratch holds rows of one element per query: first for each channel of queries or results, then for each key."""

    key_tile: Tile
    value_tile: Tile

    @property
    def channel_rows(self) -> int:
        return max(self.depth, self.value_depth) + SLACK_ROWS

    def emit(self, k: Builder) -> None:
        width, keys = self.key_tile.columns, k.extent(self.keys)
        channels, scores = k.scratch(f32), k.scratch(f32) + self.channel_rows * width
        self._load_transposed(k, self.matrix(k, 0), self.depth, channels, self.scale)
        largest = self._score(k, channels, scores)

        totals = [k.variable(k.constant(0, f32, lanes)) for lanes in self.key_tile.widths]
        with k.loop(keys) as key:
            for (first, lanes), top, total in zip(self.key_tile.vectors, largest, totals, strict=True):
                power = self.power(k, scores.load(key * width + first, lanes), top)
                scores.store(key * width + first, power)
                total.value += power
        factors = [self.factor(k, total.value) for total in totals]

        tile, values = self.value_tile, self.matrix(k, 2).transposed()
        with k.loop(0, self.value_depth, tile.rows) as channel:
            for row, sums in enumerate(_multiply(k, tile, values, channel, self.value_depth, keys, scores)):
                for (first, _), weighted, factor in zip(tile.vectors, sums, factors, strict=True):
                    channels.store((channel + row) * width + first, weighted * factor)
        self._store_transposed(k, channels, self.matrix(k, -1))

    def _score(self, k: Builder, queries: Pointer, scores: Pointer) -> list[Value]:
        """Stores the masked scores and gives the largest of each query."""
        tile, keys, mask = self.key_tile, k.extent(self.keys), self.mask(k)
        is_shared = mask is not None and self.stacks[3].row_stride == 0
        if mask is not None and not is_shared:
            self._load_transposed(k, mask, keys, scores)
        largest = [k.variable(k.constant(-math.inf, f32, lanes)) for lanes in tile.widths]
        matrix = self.matrix(k, 1)
        with k.loop(0, keys, tile.rows) as first_key:
            products = _multiply(k, tile, matrix, first_key, keys, self.depth, queries)
            # Rows past the last key repeat it, so all are masked before any is stored.
            finished = []
            for row, sums in enumerate(products):
                key = k.min(first_key + row, keys - 1)
                for (first, lanes), total, top in zip(tile.vectors, sums, largest, strict=True):
                    score = total
                    if mask is not None:
                        source = mask.start.broadcast(key, lanes) if is_shared else None
                        given = scores.load(key * tile.columns + first, lanes) if source is None else source
                        score = self.masked(k, total, given.astype(f32))
                    top.value = k.max(top.value, score)
                    finished.append(((first_key + row) * tile.columns + first, score))
            for offset, score in finished:
                scores.store(offset, score)
        return [top.value for top in largest]

    def _squares(self, k: Builder, columns: Index) -> Iterator[tuple[Index, Index, Index, int]]:
        """Loops over the squares of the block's rows: their first row, first column, live columns and side."""
        side = self.key_tile.widths[0]
        while isinstance(columns, int) and side > 4 and side >= 2 * columns:
            side //= 2
        with k.loop(0, self.key_tile.columns, side) as row, k.loop(0, columns, side) as column:
            is_whole = isinstance(columns, int) and columns % side == 0
            yield row, column, side if is_whole else columns - column, side

    def _load_transposed(self, k: Builder, matrix: Matrix, columns: Index, target: Pointer, scale: float = 1) -> None:
        """Lanes past the last query repeat it."""
        width, last = self.key_tile.columns, k.extent(self.queries) - 1
        for row, column, live, side in self._squares(k, columns):
            rows = [matrix.row(k.min(k.workgroup(0) * width + row + at, last)) for at in range(side)]
            square = [start.load(column, side, live).astype(f32) for start in rows]
            for at, vector in enumerate(k.transpose(square)):
                target.store((column + at) * width + row, vector if scale == 1 else vector * scale)

    def _store_transposed(self, k: Builder, source: Pointer, matrix: Matrix) -> None:
        width, last = self.key_tile.columns, k.extent(self.queries) - 1
        for row, column, live, side in self._squares(k, self.value_depth):
            square = [source.load((column + at) * width + row, side) for at in range(side)]
            for at, vector in enumerate(k.transpose(square)):
                matrix.row(k.min(k.workgroup(0) * width + row + at, last)).store(column, vector, live)


def _multiply(k: Builder, tile: Tile, matrix: Matrix, first: Index, rows: Index, length: Index, panel: Pointer) -> Sums:
    """One tile of the matrix's rows, in which the last one repeats, times the panel."""
    starts = [k.opaque(matrix.row(k.min(first + row, rows - 1))) for row in range(tile.rows)]
    if isinstance(matrix.column_stride, int) and matrix.column_stride == 1:
        return tile.accumulate(k, tile.zeros(k, f32), starts, panel, Depth(length))
    sums = [[k.variable(zero) for zero in row] for row in tile.zeros(k, f32)]
    with k.loop(length) as step:
        columns, offset = tile.load_columns(panel + step * tile.columns), k.opaque(step * matrix.column_stride)
        for start, totals in zip(starts, sums, strict=True):
            value = start.broadcast(offset, tile.widths[0])
            for total, column in zip(totals, columns, strict=True):
                total.value = k.fma(value, column, total.value)
    return [[total.value for total in row] for row in sums]
