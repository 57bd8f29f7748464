"""Windows that reach into the padding, without a padded copy of the image.

Each tile of rows lists where every tap lies for every row: in the image, or in one run of padding. A tap that meets
only padding is left out. Quantised padding is not zero, so what such taps would have added comes from a table.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.frozen import frozen_with_keywords
from iree_core.compiler.kernels.contraction.packing import column_sums, signed
from iree_core.compiler.kernels.contraction.rows import Block, Padding, Window
from iree_core.compiler.kernels.contraction.staging import Span, Staging
from iree_core.compiler.machine.tile import Depth, ListedRuns, Sums, Tile
from iree_core.dtypes import I32, I64, U8, U32, Array

MOST_TAPS = 128
"""Their lists are on the stack."""


@frozen_with_keywords
class ClippedWindow(Window):
    """Every tap is a run of its own. The scratch memory has room for a run of padding at byte `padding_at`.

    The image is the source of the `conversion`, or has been converted already.
    """

    conversion: Staging
    padding_at: Extent

    def open(self, k: Builder, x: Pointer, staging: Staging | None, padding: Padding, _: int) -> Block:
        patch = self._patch(k)
        lines, pixels, channels = patch.vertical.inputs, patch.horizontal.inputs, k.extent(self.channels)
        elements = Span(pixels.first * channels, pixels.count * channels, pixels.size * channels)
        image = x + k.workgroup(2) * lines.size * elements.size
        source, pitch = image + (lines.first * elements.size + elements.first), elements.size
        if staging:
            kept_lines, kept = lines.clipped(k), elements.clipped(k)
            staged, pitch = k.scratch(staging.staged), kept.count
            with k.loop(kept_lines.count) as line:
                start = image + ((kept_lines.first + line) * elements.size + kept.first)
                staging.copy(k, start, staged + line * pitch, pitch)
            source = staged + ((lines.first - kept_lines.first) * pitch + (elements.first - kept.first))
        block = self._block(k, source, pitch, patch, image + (lines.first + lines.count) * elements.size)

        zero = padding(self.conversion.source)
        converted = self.conversion.convert(k, zero)
        filler, lanes = (k.scratch(U8) + k.extent(self.padding_at)).view(source.dtype), k.target.lanes(source.dtype)
        with k.loop(0, k.extent(self.run), lanes) as offset:
            filler.store(offset, k.broadcast(converted if source.dtype == converted.dtype else zero, lanes))
        ys, xs = self._tabulate(
            k,
            patch,
            (lines.first, k.extent(self.height.stride), 0),
            (pixels.first, 0, k.extent(self.width.stride)),
        )

        def depth_of(first_row: Index, rows: list[Pointer]) -> Depth:
            y, x = (_first_lanes(k, table + first_row, len(rows)) for table in (ys, xs))
            starts = k.concat([rows[min(lane, len(rows) - 1)].address for lane in range(y.lanes)])
            return Depth(block.depth.length, listed=self._list_taps(k, starts, y, x, filler, pitch))

        return replace(block, depth_of=depth_of, padding=converted)

    def _list_taps(
        self, k: Builder, starts: Vector, ys: Vector, xs: Vector, filler: Pointer, pitch: Index
    ) -> ListedRuns:
        """`starts` are the addresses at which the windows would begin, and `ys` and `xs` their coordinates."""
        down, across = k.extent(self.height.taps), k.extent(self.width.taps)
        listed = k.stack(I64, MOST_TAPS * starts.lanes)
        numbers, count = k.stack(I32, MOST_TAPS), k.variable(0)

        def is_inside(corners: Vector, shift: Index, size: Extent) -> Vector:
            return (corners + k.value(shift).astype(I32)).view(U32) < k.value(k.extent(size)).astype(U32)

        with k.loop(down) as line:
            y = line * k.extent(self.height.dilation)
            has_line = is_inside(ys, y, self.height.size)
            with k.loop(across) as column:
                x, number = column * k.extent(self.width.dilation), line * across + column
                inside = has_line & is_inside(xs, x, self.width.size)
                shift = (y * pitch + x * k.extent(self.channels)) * filler.dtype.itemsize
                listed.store(count.value * starts.lanes, k.select(inside, starts + shift, filler.address))
                is_needed = k.any(inside)
                place = k.select(is_needed, count.value, down * across - 1 - number + count.value)
                numbers.store(place, k.value(number).astype(I32))
                count.value += is_needed.astype(I64)
        return ListedRuns(count.value, down * across, numbers, listed, starts.lanes)


def _first_lanes(k: Builder, table: Pointer, rows: int) -> Vector:
    """A vector of so many entries, in which the last one repeats up to a power of two."""
    lanes = 1 << (rows - 1).bit_length()
    return k.shuffle(table.load(0, lanes), [min(lane, rows - 1) for lane in range(lanes)])


def sums_of(filters: Array, taps: int, zero_point: int, tile: Tile) -> Array:
    """`[tap][column]` sums of `[column][tap]...` weights less their zero point. A whole panel can be read of each."""
    offset = zero_point - (128 if filters.dtype == U8 else 0)
    sums = column_sums(signed(filters), taps) - offset * (filters[0].size // taps)
    return np.pad(sums.T.ravel(), (0, tile.columns)).astype(I32)


def add_skipped_taps(
    k: Builder, tile: Tile, sums: Sums, listed: ListedRuns, padding: Vector, tap_sums: Pointer, pitch: Index
) -> Sums:
    """`tap_sums` has, for each tap, the sums of one panel's weights, in rows `pitch` apart."""
    skipped = [k.variable(k.constant(0, I32, lanes)) for lanes in tile.widths]
    with k.loop(listed.needed, listed.total) as index:
        parts = tile.load_columns(tap_sums + listed.numbers.load(index).astype(I64) * pitch)
        for total, part in zip(skipped, parts, strict=True):
            total.value += part
    terms = [total.value * padding.astype(I32) for total in skipped]
    return [[total + term for total, term in zip(row, terms, strict=True)] for row in sums]
