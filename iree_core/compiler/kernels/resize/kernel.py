"""Resizes an image in two steps.

An input row is first resized in width into scratch memory, where it serves every output row that needs it. An output
row is then a blend of two such staged rows, in whole vectors however few the channels are.
"""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.epilogue import Epilogue
from iree_core.compiler.kernels.movement.runs import copy_run
from iree_core.compiler.kernels.resize.sampling import Sampling, Taps
from iree_core.dtypes import F32, I32, I64, DType

STAGED_ROWS = 2
TAP_TABLES = len(Taps._fields)


@frozen
class ResizeKernel(Kernel):
    """Each workgroup makes `band` of the `rows` output rows of the whole batch.

    The scratch memory holds the staged rows, `row_pitch` elements apart, and then the tables of taps along the width,
    `table_pitch` words apart. Both pitches leave room for a whole vector past the end.
    """

    sampling: Sampling
    dtype: DType
    source_size: tuple[Extent, Extent]
    size: tuple[Extent, Extent]
    channels: Extent
    pixel_lanes: int
    rows: Extent
    band: Extent
    row_pitch: Extent
    table_pitch: Extent
    epilogue: Epilogue
    is_direct: bool = False  # Nothing is staged. Without blending, there is no epilogue either.

    def emit(self, k: Builder) -> None:
        staged, pitch = k.scratch(self.sampling.staged_dtype(self.dtype)), k.extent(self.row_pitch)
        tables = self._tabulate_columns(k, (staged + STAGED_ROWS * pitch).view(I32))
        source_height, height = k.extent(self.source_size[0]), k.extent(self.size[0])
        # The two input rows of an output row differ in parity, so parity picks the place of a staged row.
        held = k.stack(I64, STAGED_ROWS)
        held.store(0, k.constant(-1, I64, STAGED_ROWS))
        first = k.workgroup() * k.extent(self.band)
        with k.loop(first, k.min(first + k.extent(self.band), k.extent(self.rows))) as row:
            image, y = divmod(k.value(row), height)
            taps = self.sampling.taps(k, *(k.value(n).astype(I32) for n in (y, source_height, height)))
            top, bottom = (image * source_height + tap.astype(I64) for tap in (taps.low, taps.high))
            if self.is_direct:
                self._sample_directly(k, row, (top, bottom), taps.weight, tables)
            else:
                with k.loop(top, bottom + 1) as needed, k.if_(held.load(needed & 1) != needed):
                    held.store(needed & 1, k.value(needed))
                    self._stage(k, needed, tables, staged + (needed & 1) * pitch)
                self._finish(k, row, staged + (top & 1) * pitch, staged + (bottom & 1) * pitch, taps.weight)

    def _tabulate_columns(self, k: Builder, memory: Pointer) -> list[Pointer]:
        lows, highs, weights = (memory + table * k.extent(self.table_pitch) for table in range(TAP_TABLES))
        weights = weights.view(self.sampling.weight_dtype)
        source, target, channels = (
            k.value(k.extent(n)).astype(I32) for n in (self.source_size[1], self.size[1], self.channels)
        )
        lanes = k.target.lanes(I32)
        with k.loop(0, k.extent(self.size[1]), lanes) as column:
            taps = self.sampling.taps(k, k.iota(lanes) + k.value(column).astype(I32), source, target)
            lows.store(column, taps.low * channels)
            if self.sampling.blends:
                highs.store(column, taps.high * channels)
                weights.store(column, taps.weight)
        return [lows, highs, weights]

    def _sample_directly(
        self, k: Builder, row: Index, source_rows: tuple[Index, Index], weight: Vector, tables: list[Pointer]
    ) -> None:
        channels, width, lanes = k.extent(self.channels), k.extent(self.size[1]), self.pixel_lanes
        x, pitch = k.binding("source", self.dtype), k.extent(self.source_size[1]) * channels
        lines, out = [x + source_row * pitch for source_row in source_rows], self.epilogue.bind(k, channels).hoisted()
        with k.loop(width) as column:
            low, high, share = (table.load(column) for table in tables)
            if not self.sampling.blends:
                copy_run(k, lines[0] + low, out.result.view(self.dtype) + (row * width + column) * channels, channels)
                return
            for channel, live in k.chunks(channels, lanes):
                pairs = ([(line + tap).load(channel, lanes, live) for tap in (low, high)] for line in lines)
                top, bottom = (self.sampling.across(k, left, right, k.broadcast(share, lanes)) for left, right in pairs)
                out.store(self.sampling.down(k, top, bottom, weight), row * width + column, channel, live)

    def _stage(self, k: Builder, source_row: Index, tables: list[Pointer], staged: Pointer) -> None:
        channels, lanes = k.extent(self.channels), self.pixel_lanes
        x = k.binding("source", self.dtype) + source_row * (k.extent(self.source_size[1]) * channels)
        with k.loop(k.extent(self.size[1])) as column:
            low, high, weight = (table.load(column) for table in tables)
            left, right, pixel, weight = x + low, x + high, staged + column * channels, k.broadcast(weight, lanes)
            for channel, live in k.chunks(channels, lanes):
                value = left.load(channel, lanes, live)
                if self.sampling.blends:
                    value = self.sampling.across(k, value, right.load(channel, lanes, live), weight)
                pixel.store(channel, value)  # The next pixel overwrites any excess.

    def _finish(self, k: Builder, row: Index, top: Pointer, bottom: Pointer, weight: Vector) -> None:
        width, channels = k.extent(self.size[1]), k.extent(self.channels)
        out = self.epilogue.bind(k, channels).hoisted()
        if self.epilogue.is_identity and not self.sampling.blends:
            lanes = k.target.lanes(self.dtype)
            for offset, live in k.chunks(width * channels, lanes):
                out.result.view(self.dtype).store(row * width * channels + offset, top.load(offset, lanes), live)
            return

        def blend(offset: Index, lanes: int) -> Vector:
            if self.sampling.blends:
                return self.sampling.down(k, top.load(offset, lanes), bottom.load(offset, lanes), weight)
            return top.load(offset, lanes).astype(F32 if self.dtype == F32 else I32)

        if self.epilogue.is_flat:
            lanes, start = k.target.lanes(F32), row * width * channels
            for offset, live in k.chunks(width * channels, lanes):
                out.store(blend(offset, lanes), 0, start + offset, live)
            return
        with k.loop(width) as column:
            for channel, live in k.chunks(channels, self.pixel_lanes):
                out.store(blend(column * channels + channel, self.pixel_lanes), row * width + column, channel, live)
