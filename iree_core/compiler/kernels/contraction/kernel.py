"""The contraction kernel: the loops around a tile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import DType
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.kernels.contraction.numerics import Numerics, Rows
from iree_core.compiler.kernels.contraction.rows import Block, Matrix, Window
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.contraction.tile import Tile


@dataclass(frozen=True)
class Panels:
    """How the columns of one group divide into panels, and those among workgroups."""

    columns: Extent
    count: Extent
    words: Extent  # The size of one.
    per_workgroup: Extent
    overlap: bool  # The last panel ends with the last column, so that none is partial.

    def place(self, k: Builder, panel: Index, width: int) -> tuple[Index, Index]:
        """The first column of a panel, and how many columns follow from there on, if fewer than `width` may."""
        columns = k.extent(self.columns)
        first = k.min(panel * width, columns - width) if self.overlap else panel * width
        return first, width if self.overlap else columns - first


@dataclass(frozen=True)
class Contraction(Kernel):
    """Bindings: the activations, those of `numerics`, the packed weights, and the result.

    Workgroup axis 0 picks a range of panels. Each of several `groups` has its own share of a pixel's channels.
    """

    layout: Matrix | Window
    source: DType
    staging: Staging | None
    tile: Tile
    panels: Panels
    numerics: Numerics
    result: DType
    groups: Extent = 1
    single_rows: bool = False  # Adds a tile of one row, for when there turn out to be very few.

    def emit(self, k: Builder) -> None:
        x = k.binding(0, self.source)
        block = self.layout.open(k, x, self.staging, lambda: self.numerics.padding(k, self.source), self.tile.rows)
        tiled = block.count
        with k.loop(k.extent(self.groups)) as group:
            if self.single_rows:
                rest = block.count % self.tile.rows
                few = (rest <= self.tile.rows // 3) | (block.count < self.tile.rows)
                tiled = k.select(few, block.count - rest, block.count)
                with k.loop(tiled, block.count) as row:
                    self._emit_rows(k, replace(self.tile, rows=1), block, group, row)
            with k.loop(0, tiled, self.tile.rows) as row:
                first_row = row if block.repeats else k.opaque(k.min(row, block.count - self.tile.rows))
                self._emit_rows(k, self.tile, block, group, first_row)

    def _panel_range(self, k: Builder) -> tuple[Index, Index]:
        count, per_workgroup = k.extent(self.panels.count), k.extent(self.panels.per_workgroup)
        if self.panels.count == self.panels.per_workgroup:
            return 0, count
        first = k.workgroup(0) * per_workgroup
        return first, k.min(first + per_workgroup, count)

    def _emit_rows(self, k: Builder, tile: Tile, block: Block, group: Index, first_row: Index) -> None:
        """Takes one tile of rows, which stays in the nearest cache, through all the workgroup's panels."""
        panels, groups, columns = self.panels, k.extent(self.groups), k.extent(self.panels.columns)
        indices = [first_row + row for row in range(tile.rows)]
        rows = Rows(
            [k.opaque(row + group * block.depth.length) for row in block.activations(first_row, tile.rows)],
            block.depth,
            [block.input_row(index) for index in indices],
        )
        terms = self.numerics.row_terms(k, tile, rows)
        weights = k.binding(1 + self.numerics.bindings, tile.product.word)
        first_panel = (block.weight_set * groups + group) * k.extent(panels.count)
        result = k.binding(2 + self.numerics.bindings, self.result) + group * columns
        with k.loop(*self._panel_range(k)) as index:
            panel = weights + (first_panel + index) * k.extent(panels.words)
            sums = self.numerics.multiply(k, tile, rows, terms, panel)
            finish = self.numerics.finisher(k, tile, terms, panel)
            column, live = panels.place(k, index, tile.columns)
            first = k.opaque(first_row)
            for row in range(tile.rows):
                output = result + block.output_row(first + row) * (groups * columns)
                self._store(k, output + column, finish(row, sums[row]), live)

    def _store(self, k: Builder, output: Pointer, values: Sequence[Value], live: Index) -> None:
        first = 0
        for value in values:
            narrow = k.saturate(value, self.result) if self.numerics.saturates else value.astype(self.result)
            output.store(first, narrow, live - first)
            first += value.lanes
