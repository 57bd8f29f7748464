"""The contraction kernel: the loops around a tile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import DType, u8
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.kernels.contraction.numerics import Numerics, Rows
from iree_core.compiler.kernels.contraction.rows import Block, Matrix, Window
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.contraction.tile import WORD_BYTES, Lookahead, Sums, Tile
from iree_core.compiler.kernels.epilogue import Epilogue, Writer

_MOST_UNROLLED_COST = 100
_LINE_BYTES = 64
_TILES_AHEAD = 2  # How early the lines of the result are fetched.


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


class Fetching(NamedTuple):
    """Between them, a workgroup's tiles fetch what the next one would wait for: its weights, or else its inputs."""

    weights_distance: Extent  # In words; zero if the next workgroup has the same weights.
    row_bytes: Extent
    step_bytes: Extent

    def lookahead(self, k: Builder, block: Block, panel: Pointer, first_row: Index) -> Lookahead:
        distance, row_bytes, step_bytes = map(k.extent, self)
        start = k.variable(block.following.view(u8))
        with k.if_(distance != 0):
            start.value = (panel + distance).view(u8)
        return Lookahead(start.value + first_row * row_bytes, step_bytes)


@dataclass(frozen=True)
class Contraction(Kernel):
    """Bindings: the activations, those of `numerics`, the packed weights, those of `epilogue`, and the result.

    Workgroup axis 0 picks a range of panels. Each of several `groups` has its own share of a pixel's channels.
    Tiles overlap at the edges and store some results twice, so the result must not take the place of an operand.
    """

    layout: Matrix | Window
    source: DType
    staging: Staging | None
    tile: Tile
    panels: Panels
    numerics: Numerics
    result: DType  # Before the epilogue.
    epilogue: Epilogue
    fetching: Fetching | None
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
        rows = Rows(
            [k.opaque(row + group * block.depth.length) for row in block.activations(first_row, tile.rows)],
            block.depth,
            [block.input_row(first_row + row) for row in range(tile.rows)],
        )
        terms = self.numerics.row_terms(k, tile, rows)
        weights = k.binding(1 + self.numerics.bindings, tile.product.word)
        first_panel = (block.weight_set * groups + group) * k.extent(panels.count)
        writer = self.epilogue.bind(k, 2 + self.numerics.bindings, groups * columns)
        with k.loop(*self._panel_range(k)) as index:
            panel = weights + (first_panel + index) * k.extent(panels.words)
            ahead = self.fetching.lookahead(k, block, panel, first_row) if self.fetching else None
            sums = self.numerics.multiply(k, tile, rows, terms, panel, ahead)
            first, (column, live) = k.opaque(first_row), panels.place(k, index, tile.columns)
            column += group * columns
            rolled = tile.rows > 1 and self.epilogue.cost * tile.rows * len(tile.widths) > _MOST_UNROLLED_COST
            spilled = _spill(k, tile, sums) if rolled else None
            finish, hoisted = self.numerics.finisher(k, tile, terms, panel), writer.hoisted(tile.widths[0])
            for row, values in enumerate(sums) if spilled is None else _reload(k, tile, spilled):
                self._store(k, hoisted, finish(row, values), block.output_row(first + row), column, live)

    def _store(self, k: Builder, writer: Writer, values: list[Value], row: Index, column: Index, live: Index) -> None:
        if self.epilogue.is_identity and self.result.itemsize < WORD_BYTES:
            values = _joined(k, values)
        first = 0
        for value in values:
            limited = k.clamp(value, *_limits(self.result)) if self.numerics.saturates else value
            if self.tile.rows > 1 and first * self.epilogue.dtype.itemsize % _LINE_BYTES == 0:
                writer.prefetch(row, column + first + _TILES_AHEAD * self.tile.rows * k.extent(self.panels.columns))
            writer.store(limited, row, column + first, live - first)
            first += value.lanes


def _limits(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _joined(k: Builder, values: list[Value]) -> list[Value]:
    """Without masks there is no narrowing store either, and packing is cheaper for several vectors at once."""
    if k.target.has_masks or len(values) % 2 or values[0].lanes != values[-1].lanes:
        return values
    return [k.concat(values[at : at + 2]) for at in range(0, len(values), 2)]


def _spill(k: Builder, tile: Tile, sums: Sums) -> Pointer:
    spilled = k.stack(sums[0][0].dtype, tile.rows * tile.columns)
    for row, values in enumerate(sums):
        for (first, _), value in zip(tile.vectors, values, strict=True):
            spilled.store(row * tile.columns + first, value)
    return spilled


def _reload(k: Builder, tile: Tile, spilled: Pointer) -> Iterator[tuple[Index, list[Value]]]:
    """A run-time loop over the rows, which keeps the code of a long epilogue small."""
    with k.loop(tile.rows) as row:
        yield row, tile.load_columns(spilled + row * tile.columns)
