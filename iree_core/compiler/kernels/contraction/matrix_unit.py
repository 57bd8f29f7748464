"""Contractions of bytes on Intel's matrix unit, AMX. It reads the panels that are packed for VNNI."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.kernel import Extent
from iree_core.compiler.codegen.matrix_unit import ROW_BYTES, ROWS, MatrixUnit
from iree_core.compiler.frozen import frozen_with_keywords
from iree_core.compiler.kernels.contraction.kernel import Contraction, Share
from iree_core.compiler.kernels.contraction.numerics import Rows
from iree_core.compiler.kernels.contraction.rows import Block
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.contraction.tile import WORD_BYTES, Depth, Level, Lookahead, fetcher
from iree_core.dtypes import I32, U8

HALVES = 2
"""The sums of 32 rows and 32 columns fill half of the unit's registers, and their operands the other half."""

_STEPS = ROW_BYTES // WORD_BYTES
_FEWEST_FETCHES, _MOST_FETCHES = 8, 32


def fetches_for(tiles: int) -> int:
    """For each of the unit's steps, so that so many tiles between them fetch every line of a panel."""
    return max(_MOST_FETCHES >> (tiles.bit_length() - 1), _FEWEST_FETCHES)


def row_pitch(run_bytes: int, runs: int) -> int:
    """Of the gathered rows. An odd number of lines spreads them over the cache's sets."""
    return (-(-run_bytes * runs // ROW_BYTES) + 1 | 1) * ROW_BYTES


@frozen_with_keywords
class MatrixUnitContraction(Contraction):
    """The unit needs rows at equal distances, so each tile of them is first gathered at `gathered` in the scratch."""

    tile_rows: ClassVar[int] = HALVES * ROWS

    gathered: Extent
    pitch: Extent
    fetches: Extent

    @property
    def _fewest_rows(self) -> int:
        return 1

    def _emit_tiles(self, k: Builder, block: Block, share: Share, count: Index) -> None:
        unit, gathered = MatrixUnit(k), k.scratch(U8) + k.extent(self.gathered)
        terms = k.stack(I32, self.numerics.term_words * self.tile_rows + ROWS)
        sums = k.stack(I32, self.tile_rows * self.tile.columns)
        with unit.in_use(), k.loop(0, count, self.tile_rows) as first_row:
            live = k.min(count - first_row, self.tile_rows)
            with k.loop(live) as row:
                self._gather(k, block, share, first_row + row, gathered + row * k.extent(self.pitch), terms, row)
            size = self._gathered_bytes(block.depth)
            with k.loop(share.first, share.end) as index:
                panel = self._panel(k, share, index, expanded=True)
                ahead = self.fetching.lookahead(k, block, panel.header, first_row) if self.fetching else None
                for is_whole in k.branches(live > ROWS):
                    self._multiply(k, unit, gathered, panel.weights, size, sums, HALVES if is_whole else 1, ahead)
                self._finish(k, block, share, index, sums, terms, first_row, live)

    def _gathered_bytes(self, depth: Depth) -> Index:
        size = self.tile.padded_steps(depth.length) * WORD_BYTES
        for level in depth.levels:
            size = size * level.count
        return size

    def _gather(
        self, k: Builder, block: Block, share: Share, row: Index, target: Pointer, terms: Pointer, position: Index
    ) -> None:
        """Joins the runs of a row. Zeros follow them, since the unit reads on into the next panel."""
        depth, product = block.depth, self.tile.product
        (source,) = block.activations(row, 1)
        source += share.group * depth.length
        conversion, cursor = Staging(source.dtype, product.activations), k.variable(target)
        run_bytes = self.tile.padded_steps(depth.length) * WORD_BYTES
        with depth.runs(k) as run:
            conversion.copy(k, source + run, cursor.value, depth.length)
            cursor.value += run_bytes
        cursor.value.store(0, k.constant(0, U8, ROW_BYTES))
        runs = Level(self._gathered_bytes(Depth(1, depth.levels)) // self._gathered_bytes(Depth(1)), run_bytes)
        rows = Rows([target], Depth(depth.length, (runs,) if depth.levels else ()), [block.input_row(row)])
        self.numerics.write_row_terms(k, replace(self.tile, rows=1), rows, terms + position * self.numerics.term_words)

    def _multiply(
        self,
        k: Builder,
        unit: MatrixUnit,
        rows: Pointer,
        weights: Pointer,
        size: Index,
        sums: Pointer,
        halves: int,
        ahead: Lookahead | None,
    ) -> None:
        pitch, columns, vectors = k.extent(self.pitch), self.tile.columns, len(self.tile.widths)
        places = [(half, vector) for half in range(halves) for vector in range(vectors)]
        row_registers, weight_registers = HALVES * HALVES, HALVES * HALVES + HALVES
        fetches = k.extent(self.fetches)
        fetch = fetcher(k, ahead and ahead._replace(step_bytes=ahead.step_bytes * _STEPS // fetches), 1)
        for register in range(len(places)):
            unit.clear(register)
        with k.loop(0, size, ROW_BYTES) as offset:
            for register, (half, vector) in enumerate(places):
                if vector == 0:
                    unit.load(row_registers + half, rows + (half * ROWS * pitch + offset), pitch)
                if half == 0:
                    start = weights.view(U8) + (offset * columns + vector * ROW_BYTES)
                    unit.load(weight_registers + vector, start, columns * WORD_BYTES)
                unit.multiply_add(register, row_registers + half, weight_registers + vector)
            with k.loop(0, fetches if ahead else _FEWEST_FETCHES, _FEWEST_FETCHES):
                for _ in range(_FEWEST_FETCHES):
                    fetch()
        for register, (half, vector) in enumerate(places):
            unit.store(register, sums + (half * ROWS * columns + vector * _STEPS), columns * WORD_BYTES)

    def _finish(
        self,
        k: Builder,
        block: Block,
        share: Share,
        index: Index,
        sums: Pointer,
        terms: Pointer,
        first_row: Index,
        live: Index,
    ) -> None:
        tile, header = self.tile, self._panel(k, share, index).header
        start, finish = self.numerics.starter(k, tile, terms, header), self.numerics.finisher(k, tile, terms, header)
        store = self._storer(k, block, share, index)
        with k.loop(live) as row:
            products = tile.load_columns(sums + row * tile.columns)
            totals = [(total >> tile.format.gain_bits) + base for total, base in zip(products, start(row), strict=True)]
            store(finish(row, totals), first_row + row)
