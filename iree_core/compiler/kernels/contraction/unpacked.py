"""Float products of few rows with weights that are only known at run time, and are read where they lie."""

from __future__ import annotations

import operator

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen_with_keywords
from iree_core.compiler.kernels.epilogue import Epilogue
from iree_core.dtypes import F32

ROWS_PER_WORKGROUP = 64  # They stay in the second cache level while the columns pass.

Sums = list[list[Vector]]
"""For each row of a tile, the vectors of its columns."""


@frozen_with_keywords
class UnpackedProduct(Kernel):
    """A workgroup takes some columns (axis 0) and rows (axis 1) of one matrix (axis 2).

    No sum depends on the shape of the tile.
    """

    rows: Extent
    depth: Extent
    columns: Extent
    per_workgroup: Extent
    tile_rows: int
    tile_columns: int
    has_bias: bool
    bounds: tuple[float, float]
    epilogue: Epilogue

    def emit(self, k: Builder) -> None:
        rows, depth, columns, share = map(k.extent, (self.rows, self.depth, self.columns, self.per_workgroup))
        earlier_rows, first = k.workgroup(2) * rows, k.workgroup(0) * share
        x = k.binding("source", F32) + earlier_rows * depth
        weights = k.binding("weights", F32) + k.workgroup(2) * depth * columns
        writer, top = self.epilogue.bind(k, columns), k.workgroup(1) * ROWS_PER_WORKGROUP
        for column, live in k.chunks(k.min(columns - first, share), self.tile_columns, first):
            with k.loop(top, k.min(top + ROWS_PER_WORKGROUP, rows), self.tile_rows) as first_row:
                # Past the end, the last row is done again.
                tiled = [k.min(first_row + row, rows - 1) for row in range(self.tile_rows)]
                sums = self.multiply(k, [x + row * depth for row in tiled], weights, column, live)
                for row, vectors in zip(tiled, sums, strict=True):
                    for number, total in enumerate(vectors):
                        start = number * total.lanes
                        writer.store(k.clamp(total, *self.bounds), earlier_rows + row, column + start, live - start)

    def multiply(self, k: Builder, rows: list[Pointer], weights: Pointer, column: Index, live: Index) -> Sums:
        """The sums of the `live` columns from `column` on, with the bias."""
        raise NotImplementedError

    def bias(self, k: Builder, column: Index, lanes: int, live: Index) -> Vector:
        return k.binding("bias", F32).load(column, lanes, live) if self.has_bias else k.constant(0, F32, lanes)


@frozen_with_keywords
class ProductAcrossColumns(UnpackedProduct):
    """For `[depth][column]` weights. It sums in the order of a tile on packed ones."""

    def multiply(self, k: Builder, rows: list[Pointer], weights: Pointer, column: Index, live: Index) -> Sums:
        lanes = k.target.lanes(F32)
        starts = range(0, self.tile_columns, lanes)
        sums = [[k.variable(self.bias(k, column + start, lanes, live - start)) for start in starts] for _ in rows]
        with k.loop(k.extent(self.depth)) as step:
            line = weights + (step * k.extent(self.columns) + column)
            vectors = [line.load(start, lanes, live - start) for start in starts]
            for row, totals in zip(rows, sums, strict=True):
                word = row.broadcast(step, lanes)
                for total, vector in zip(totals, vectors, strict=True):
                    total.value = k.fma(word, vector, total.value)
        return [[total.value for total in totals] for totals in sums]


@frozen_with_keywords
class ProductAlongDepth(UnpackedProduct):
    """For `[column][depth]` weights. The lanes of each column are folded at the end."""

    def multiply(self, k: Builder, rows: list[Pointer], weights: Pointer, column: Index, live: Index) -> Sums:
        lanes, depth = k.target.lanes(F32), k.extent(self.depth)
        lines = [weights + (column + k.min(later, live - 1)) * depth for later in range(self.tile_columns)]
        sums = [[k.variable(k.constant(0, F32, lanes)) for _ in lines] for _ in rows]
        for offset, present in k.chunks(depth, lanes):
            words = [row.load(offset, lanes, present) for row in rows]
            for position, line in enumerate(lines):
                vector = line.load(offset, lanes, present)
                for word, totals in zip(words, sums, strict=True):
                    totals[position].value = k.fma(word, vector, totals[position].value)
        bias = self.bias(k, column, self.tile_columns, live)
        return [[k.reduce_each([total.value for total in totals], operator.add) + bias] for totals in sums]
