"""The contraction kernel: the loops around a tile."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.codegen.products import WORD_BYTES
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.numerics import Numerics, Panel, Rows
from iree_core.compiler.kernels.contraction.rows import Block, RowLayout
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.contraction.taps import add_skipped_taps
from iree_core.compiler.kernels.epilogue import Epilogue, Writer
from iree_core.compiler.machine.costs import costs_of
from iree_core.compiler.machine.formats import Format
from iree_core.compiler.machine.tile import Depth, Lookahead, Reader, Sums, Tile
from iree_core.dtypes import I32, U8, DType
from iree_core.tuples import NamedTuple

_MOST_UNROLLED_COST = 100
_MOST_SINGLE_ROWS = 2


@frozen
class Panels:
    """How the columns of one group divide into panels, and those among workgroups."""

    columns: Extent
    count: Extent
    words: Extent  # The size of one.
    leading_words: Extent  # What precedes its weights.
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
        start = k.variable(block.following.view(U8))
        with k.if_(distance != 0):
            start.value = (panel + distance).view(U8)
        return Lookahead(start.value + first_row * row_bytes, step_bytes)


class Expansion(NamedTuple):
    """For many rows, a workgroup decodes its weights once, into its scratch memory from byte `offset` on."""

    offset: Extent
    steps: Extent  # Of a panel.


class Share(NamedTuple):
    """The panels that a workgroup takes of one group, and what stores their results."""

    group: Index
    panels: Pointer  # The group's first.
    first: Index
    end: Index
    writer: Writer


@frozen
class Contraction(Kernel):
    """Multiplies the rows of a source with panels of weights.

    Workgroup axis 0 picks a range of panels. Each of several `groups` has its own share of a pixel's channels.
    Tiles overlap at the edges and store some results twice, so the result must not take the place of an operand.
    """

    layout: RowLayout
    source: DType
    staging: Staging | None
    tile: Tile
    panels: Panels
    numerics: Numerics
    result: DType  # Before the epilogue.
    epilogue: Epilogue
    fetching: Fetching | None
    groups: Extent = 1
    single_row: Tile | None = None  # For when there turn out to be very few rows.
    expansion: Expansion | None = None
    has_tap_sums: bool = False  # `[tap][column]`, for a layout that skips taps in padding that is not zero.

    def emit(self, k: Builder) -> None:
        x = k.binding("source", self.source)
        block = self.layout.open(k, x, self.staging, partial(self.numerics.padding, k), self._fewest_rows)
        groups = k.extent(self.groups)
        with self.epilogue.writing(k, groups * k.extent(self.panels.columns)) as writer, k.loop(groups) as group:
            share, tiled = self._share(k, block, group, writer), block.count
            if self.single_row:
                rest = block.count % self.tile.rows
                fewest = 1 if block.repeats else self._fewest_rows
                few = (rest <= min(self.tile.rows // 3, _MOST_SINGLE_ROWS)) | (block.count < fewest)
                tiled = k.select(few, block.count - rest, block.count)
                with k.loop(tiled, block.count) as row:
                    self._emit_rows(k, self.single_row, block, share, row, expanded=False)
            with k.if_(tiled > 0 if self.single_row else True):
                self._expand(k, share)
                self._emit_tiles(k, block, share, tiled)

    @property
    def _fewest_rows(self) -> int:
        """That `_emit_tiles` can take."""
        return self.tile.rows

    def _emit_tiles(self, k: Builder, block: Block, share: Share, count: Index) -> None:
        tile = replace(self.tile, format=Format(self.tile.format.gain_bits)) if self.expansion else self.tile
        with k.loop(0, count, tile.rows) as row:
            first_row = row if block.repeats else k.opaque(k.min(row, block.count - tile.rows))
            self._emit_rows(k, tile, block, share, first_row, expanded=True)

    def _share(self, k: Builder, block: Block, group: Index, writer: Writer) -> Share:
        count, per_workgroup = k.extent(self.panels.count), k.extent(self.panels.per_workgroup)
        earlier = (block.weight_set * k.extent(self.groups) + group) * count
        panels = k.binding("weights", self.tile.product.word) + earlier * k.extent(self.panels.words)
        if self.panels.count == self.panels.per_workgroup:
            return Share(group, panels, 0, count, writer)
        first = k.workgroup(0) * per_workgroup
        return Share(group, panels, first, k.min(first + per_workgroup, count), writer)

    def _panel(self, k: Builder, share: Share, index: Index, expanded: bool = False) -> Panel:
        header = share.panels + index * k.extent(self.panels.words)
        if not (expanded and self.expansion):
            return Panel(header, header + k.extent(self.panels.leading_words))
        offset, steps = map(k.extent, self.expansion)
        return Panel(header, (k.scratch(U8) + offset).view(I32) + (index - share.first) * steps * self.tile.columns)

    def _expand(self, k: Builder, share: Share) -> None:
        if self.expansion is None:
            return
        tile = self.tile.packing
        with k.loop(share.first, share.end) as index:
            reader = Reader(k, tile, [self._panel(k, share, index).weights])
            target = k.variable(self._panel(k, share, index, expanded=True).weights.view(tile.product.word))
            with k.loop(0, k.extent(self.expansion.steps), tile.format.steps):
                for vectors in reader.steps(tile.format.steps):
                    for vector in vectors:
                        target.value.store(0, vector)
                        target.value += vector.lanes

    def _emit_rows(self, k: Builder, tile: Tile, block: Block, share: Share, first_row: Index, expanded: bool) -> None:
        """Takes one tile of rows, which stays in the nearest cache, through all the workgroup's panels."""
        starts = [k.opaque(row + share.group * block.depth.length) for row in block.activations(first_row, tile.rows)]
        depth = block.depth_of(first_row, starts) if block.depth_of else block.depth
        numbers = [block.input_row(first_row + row) for row in range(tile.rows)]
        rows = Rows(starts, depth, numbers, block.scales and block.scales + first_row)
        terms, vectors = self.numerics.row_terms(k, tile, rows), len(tile.widths)
        fetching = self.fetching if tile.span == 1 and not tile.streams else None
        with k.loop(share.first, share.end, tile.span) as first_index:
            # Past the end, the last panel is done again.
            indices = [first_index, *(k.min(first_index + later, share.end - 1) for later in range(1, tile.span))]
            panels = [self._panel(k, share, index, expanded) for index in indices]
            if tile.streams:  # The tile fetches as far ahead of its weights, and so would leave this gap.
                with k.loop(0, k.extent(self.panels.leading_words) * WORD_BYTES, LINE_BYTES) as offset:
                    for panel in panels:
                        panel.header.view(U8).prefetch(offset + tile.streams, costs_of(k.target).stream_level)
            turn = share.group * block.count + first_row
            ahead = fetching.lookahead(k, block, panels[0].header, turn) if fetching else None
            sums = self.numerics.multiply(k, tile, rows, terms, panels, ahead)
            for position, (index, panel) in enumerate(zip(indices, panels, strict=True)):
                own = [row[position * vectors : (position + 1) * vectors] for row in sums]
                if self.has_tap_sums:
                    own = self._with_skipped_taps(k, tile, own, block, depth, share, index)
                first = k.opaque(first_row)
                rolled = tile.rows > 1 and self.epilogue.cost * tile.rows * vectors > _MOST_UNROLLED_COST
                spilled = _spill(k, tile, own) if rolled else None
                finish, store = (
                    self.numerics.finisher(k, tile, terms, panel.header),
                    self._storer(k, block, share, index),
                )
                for row, values in enumerate(own) if spilled is None else _reload(k, tile, spilled):
                    store(finish(row, values), first + row)

    def _with_skipped_taps(
        self, k: Builder, tile: Tile, sums: Sums, block: Block, depth: Depth, share: Share, index: Index
    ) -> Sums:
        assert depth.listed and block.padding is not None
        columns = k.extent(self.panels.columns)
        start = k.binding("tap_sums", I32) + (share.group * columns + self.panels.place(k, index, tile.columns)[0])
        return add_skipped_taps(k, tile, sums, depth.listed, block.padding, start, k.extent(self.groups) * columns)

    def _storer(self, k: Builder, block: Block, share: Share, index: Index) -> Callable[[list[Vector], Index], None]:
        """What stores the results of one panel for a row of the block."""
        tile, columns = self.tile, k.extent(self.panels.columns)
        writer = share.writer.hoisted(sum(tile.widths[: k.rounded_together]))
        column, live = self.panels.place(k, index, tile.columns)
        column += share.group * columns
        costs = costs_of(k.target)
        # Any CPU foresees one stream of short rows.
        is_stream = self.groups == 1 and isinstance(columns, int) and columns * self.result.itemsize < LINE_BYTES
        rows_ahead = costs.results_ahead * tile.rows if tile.rows > 1 and not is_stream else 0

        def store(values: list[Vector], position: Index) -> None:
            row, start, first, out = block.output_row(position), column, 0, writer
            if costs.indexed_store:
                row, start, out = 0, 0, writer.starting_at(row, column)
            if self.epilogue.is_identity and self.result.itemsize < WORD_BYTES <= values[0].dtype.itemsize:
                values = _joined(k, values)
            for value in values:
                limited = k.clamp(value, *_limits(self.result)) if self.numerics.saturates else value
                if rows_ahead and first * self.epilogue.dtype.itemsize % LINE_BYTES == 0:
                    out.prefetch(row, start + first + rows_ahead * k.extent(self.groups) * columns)
                out.store(limited, row, start + first, live - first, offset=None if out is writer else first)
                first += value.lanes

        return store


def _limits(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _joined(k: Builder, values: Sequence[Vector]) -> list[Vector]:
    """Without masks there is no narrowing store either, and packing is cheaper for several vectors at once."""
    if k.target.has_masks or len(values) % 2 or values[0].lanes != values[-1].lanes:
        return list(values)
    return [k.concat(values[at : at + 2]) for at in range(0, len(values), 2)]


def _spill(k: Builder, tile: Tile, sums: Sums) -> Pointer:
    spilled = k.stack(sums[0][0].dtype, tile.rows * tile.columns)
    for row, values in enumerate(sums):
        for (first, _), value in zip(tile.vectors, values, strict=True):
            spilled.store(row * tile.columns + first, value)
    return spilled


def _reload(k: Builder, tile: Tile, spilled: Pointer) -> Iterator[tuple[Index, list[Vector]]]:
    """A run-time loop over the rows, which keeps the code of a long epilogue small."""
    with k.loop(tile.rows) as row:
        yield row, tile.load_columns(spilled + row * tile.columns)
