"""Contractions on a unit that multiplies whole blocks of rows."""

from __future__ import annotations

from dataclasses import replace

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.codegen.products import WORD_BYTES
from iree_core.compiler.frozen import frozen_with_keywords
from iree_core.compiler.kernels.contraction.kernel import Contraction, Share
from iree_core.compiler.kernels.contraction.numerics import Rows
from iree_core.compiler.kernels.contraction.rows import Block
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.machine.tile import BlockTile, Depth, EvenRows, Level
from iree_core.dtypes import I32, U8

_SLACK_TERMS = 16  # Words.


def row_pitch(run_bytes: int, runs: int) -> int:
    """Of the gathered rows. An odd number of lines spreads them over the cache's sets."""
    return (-(-run_bytes * runs // LINE_BYTES) + 1 | 1) * LINE_BYTES


@frozen_with_keywords
class GatheringContraction(Contraction):
    """The unit needs rows at equal distances, so each tile of them is first gathered at `gathered` in the scratch."""

    tile: BlockTile

    gathered: Extent
    pitch: Extent
    fetches: Extent

    @property
    def _fewest_rows(self) -> int:
        return 1

    def _emit_tiles(self, k: Builder, block: Block, share: Share, count: Index) -> None:
        tile, gathered = self.tile, k.scratch(U8) + k.extent(self.gathered)
        terms = k.stack(I32, self.numerics.term_words * tile.rows + _SLACK_TERMS)
        sums = k.stack(I32, tile.rows * tile.columns)
        with tile.in_use(k), k.loop(0, count, tile.rows) as first_row:
            live = k.min(count - first_row, tile.rows)
            with k.loop(live) as row:
                self._gather(k, block, share, first_row + row, gathered + row * k.extent(self.pitch), terms, row)
            rows = EvenRows(gathered, live, self._gathered_bytes(block.depth), k.extent(self.pitch))
            with k.loop(share.first, share.end) as index:
                panel = self._panel(k, share, index, expanded=True)
                ahead = self.fetching.lookahead(k, block, panel.header, first_row) if self.fetching else None
                tile.multiply_block(k, rows, panel.weights, sums, ahead, self.fetches)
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
        with depth.runs(k, [source]) as (_, run):
            conversion.copy(k, source + run, cursor.value, depth.length)
            cursor.value += run_bytes
        cursor.value.store(0, k.constant(0, U8, LINE_BYTES))
        runs = Level(self._gathered_bytes(Depth(1, depth.levels)) // self._gathered_bytes(Depth(1)), run_bytes)
        rows = Rows([target], Depth(depth.length, (runs,) if depth.levels else ()), [block.input_row(row)])
        self.numerics.write_row_terms(k, replace(self.tile, rows=1), rows, terms + position * self.numerics.term_words)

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
