"""Products of a few rows with packed weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.recurrent.forms import Floating, Form, Narrow
from iree_core.compiler.machine.tile import Depth, Sums, Tile
from iree_core.dtypes import F32, I32, U8

ROOM = 64
"""Rows in scratch memory start at multiples of so many bytes, and are followed by at least as many spare ones."""

RowAt = Callable[[Index], Pointer]
_MOST_UNROLLED_VECTORS = 4


@frozen
class Matrix:
    """Panels of weights, padded to whole panels. It multiplies `tile.rows` rows at a time."""

    form: Form
    tile: Tile
    depth: Extent
    panels: Extent
    panel_words: Extent
    staged_bytes: Extent  # The scratch memory that each row needs.

    def stage(self, k: Builder, source: RowAt, scratch: Pointer) -> RowAt:
        if self.tile.product is Product.FLOAT:
            return source

        def staged(row: Index) -> Pointer:
            return (scratch + (row * k.extent(self.staged_bytes) + ROOM)).view(self.tile.product.activations)

        with k.loop(self.tile.rows) as row:
            self.form.stage(k, source(row), staged(row), k.extent(self.depth))
        return staged

    def multiply(
        self, k: Builder, rows: RowAt, weights: Pointer, index: Index, results: RowAt, addends: RowAt | None
    ) -> None:
        """Stores the columns of panel number `index`, plus `addends`. Integers saturate."""
        tile, form, word = self.tile, self.form, self.tile.product.word
        panel = weights.view(word) + index * k.extent(self.panel_words)
        pointers, depth = [rows(row) for row in range(tile.rows)], Depth(k.extent(self.depth))
        sums = tile.accumulate(k, tile.zeros(k, word), pointers, panel + form.header_rows * tile.columns, depth)
        for row, first, total in self._each_vector(k, sums):
            header = [panel.view(I32).load(at * tile.columns + first, total.lanes) for at in range(form.header_rows)]
            value, column = form.finish(k, total, header, rows(row)), index * tile.columns + first
            if addends:
                value += addends(row).load(column, value.lanes).astype(value.dtype)
            results(row).store(column, value if form.sums == F32 else k.saturate(value, form.sums))

    def _each_vector(self, k: Builder, sums: Sums) -> Iterator[tuple[Index, Index, Vector]]:
        """(row, first column, sums). Scaling takes much code, so a large integer tile goes through a loop."""
        tile = self.tile
        if isinstance(self.form, Floating | Narrow) or tile.rows * len(tile.widths) <= _MOST_UNROLLED_VECTORS:
            yield from _vectors(tile, sums)
            return
        spilled, lanes = k.stack(I32, tile.rows * tile.columns), tile.widths[0]
        for number, start, total in _vectors(tile, sums):
            spilled.store(number * tile.columns + start, total)
        with k.loop(tile.rows) as row, k.loop(0, tile.columns, lanes) as first:
            yield row, first, spilled.load(row * tile.columns + first, lanes)


def _vectors(tile: Tile, sums: Sequence[Sequence[Vector]]) -> Iterator[tuple[int, int, Vector]]:
    for row, totals in enumerate(sums):
        for (first, _), total in zip(tile.vectors, totals, strict=True):
            yield row, first, total


@frozen
class ProjectInputs(Kernel):
    """Multiplies one tile of rows (workgroup axis 0) with one range of panels (axis 1).

    The result has room for whole tiles, and is added to if it `accumulates`.
    """

    matrix: Matrix
    rows: Extent
    pitch: Extent  # Of the results.
    panels_per_workgroup: Extent
    accumulates: bool

    def emit(self, k: Builder) -> None:
        matrix, form = self.matrix, self.matrix.form
        first_row, share = k.workgroup(0) * matrix.tile.rows, k.extent(self.panels_per_workgroup)

        def source(row: Index) -> Pointer:
            return k.binding("source", form.values) + k.min(first_row + row, k.extent(self.rows) - 1) * k.extent(
                matrix.depth
            )

        def results(row: Index) -> Pointer:
            return k.binding("result", form.sums) + (first_row + row) * k.extent(self.pitch)

        rows, first_panel = matrix.stage(k, source, k.scratch(U8)), k.workgroup(1) * share
        with k.loop(first_panel, k.min(first_panel + share, k.extent(matrix.panels))) as index:
            matrix.multiply(k, rows, k.binding("weights", U8), index, results, results if self.accumulates else None)
