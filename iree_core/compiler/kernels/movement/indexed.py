"""Gathers, one-hot encoding and ranges."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.movement.runs import copy_run, nest, share
from iree_core.dtypes import F32, I8, I32, I64, U8, U64, DType, integer_type

PICKS_AHEAD = 8


def _checked_index(k: Builder, indices: Pointer, position: Index, extent: Index) -> Index:
    index = indices.load(position).astype(I64)
    k.fail_if(index.view(U64) >= k.value(extent).view(U64))  # Negative ones look huge.
    return index


@frozen
class GatherRuns(Kernel):
    """`out[b, t, i] = x[b, t, *indices[b, i]]` for runs of `run` units."""

    unit: int
    index_type: DType
    extents: tuple[Extent, Extent, Extent]  # Of b, t and i.
    table_shape: tuple[Extent, ...]
    run: Extent
    shared_axis: int | None
    fetched_bytes: int = 0  # Of the run that a later index picks, which no CPU can foresee.

    def emit(self, k: Builder) -> None:
        dtype, run = integer_type(self.unit), k.extent(self.run)
        x, indices, out = k.binding("source", dtype), k.binding("indices", self.index_type), k.binding("result", dtype)
        _, tables, picks = counts = [k.extent(extent) for extent in self.extents]
        corner: list[Index] = [0, 0, 0]
        if (axis := self.shared_axis) is not None:
            corner[axis], counts[axis] = share(k, counts[axis])
        with nest(k, counts) as position:
            batch, table, pick = (start + index for start, index in zip(corner, position, strict=True))
            row = table = batch * tables + table
            coordinates = indices + (batch * picks + pick) * len(self.table_shape)
            for coordinate, extent in enumerate(map(k.extent, self.table_shape)):
                row = row * extent + _checked_index(k, coordinates, coordinate, extent)
            if self.fetched_bytes:
                later = indices + (batch * picks + k.min(pick + PICKS_AHEAD, picks - 1)) * len(self.table_shape)
                self._fetch(k, x, table, later)
            copy_run(k, x + row * run, out + (table * picks + pick) * run, run)

    def _fetch(self, k: Builder, x: Pointer, row: Index, coordinates: Pointer) -> None:
        """They need no check, since a fetch may go anywhere."""
        for coordinate, extent in enumerate(map(k.extent, self.table_shape)):
            row = row * extent + coordinates.load(coordinate).astype(I64)
        for offset in range(0, self.fetched_bytes, LINE_BYTES):
            (x + row * k.extent(self.run)).view(U8).prefetch(offset)


@frozen
class GatherBytes(Kernel):
    """Looks bytes up in a table of 256."""

    count: Extent

    def emit(self, k: Builder) -> None:
        table, indices, out = (k.binding(name, U8) for name in ("table", "indices", "result"))
        lanes = k.target.lanes(U8)
        start, count = share(k, k.extent(self.count), lanes)
        for offset, live in k.chunks(count, lanes, start):
            out.store(offset, k.lookup_bytes(table, indices.load(offset, lanes, live)), live)


@frozen
class GatherScaledRows(Kernel):
    """Makes float32 rows of those of an int8 or int4 table."""

    picks: Extent
    rows: Extent
    blocks: int
    block_size: Extent
    has_row_scales: bool
    scale_type: DType
    has_nibbles: bool

    def emit(self, k: Builder) -> None:
        table, indices = k.binding("table", I8), k.binding("indices", I32)
        scales, out = k.binding("scales", self.scale_type), k.binding("result", F32)
        lanes, size = k.target.lanes(F32), k.extent(self.block_size)
        start, count = share(k, k.extent(self.picks))
        with k.loop(start, start + count) as pick:
            row = _checked_index(k, indices, pick, k.extent(self.rows))
            with k.loop(self.blocks) as block:
                taken = row * self.blocks + block
                scale = scales.broadcast(taken if self.has_row_scales else 0, lanes).astype(F32)
                target = out + (pick * self.blocks + block) * size
                for offset, live in k.chunks(size, lanes):
                    target.store(offset, self._load(k, table, taken * size + offset, lanes, live) * scale, live)

    def _load(self, k: Builder, table: Pointer, offset: Index, lanes: int, live: Index) -> Vector:
        if not self.has_nibbles:
            return table.load(offset, lanes, live).astype(F32)
        pairs = table.load(offset // 2, lanes // 2, live // 2).astype(I32)
        return k.interleave([(pairs << 28) >> 28, pairs >> 4]).astype(F32)


@frozen
class MarkIndices(Kernel):
    """Sets `out[o, indices[o, i], i]`, where that exists."""

    unit: int
    index_type: DType
    outer: Extent
    depth: Extent
    inner: Extent

    def emit(self, k: Builder) -> None:
        dtype = integer_type(self.unit)
        indices, value, out = (
            k.binding("indices", self.index_type),
            k.binding("value", dtype).load(),
            k.binding("result", dtype),
        )
        depth, inner = k.extent(self.depth), k.extent(self.inner)
        with nest(k, [k.extent(self.outer), inner]) as (row, column):
            index = indices.load(row * inner + column).astype(I32).astype(I64)
            with k.if_((index >= 0) & (index < depth)):
                out.store((row * depth + index) * inner + column, value)


@frozen
class Progression(Kernel):
    dtype: DType
    start: Extent
    step: Extent
    count: Extent

    def emit(self, k: Builder) -> None:
        out, lanes = k.binding("result", self.dtype), k.target.lanes(self.dtype)
        start, step = (k.value(k.extent(field)).astype(self.dtype) for field in (self.start, self.step))
        for offset, live in k.chunks(k.extent(self.count), lanes):
            out.store(offset, (k.iota(lanes, self.dtype) + k.value(offset).astype(self.dtype)) * step + start, live)


@frozen
class StoreIntegers(Kernel):
    dtype: DType
    values: tuple[Extent, ...]

    def emit(self, k: Builder) -> None:
        for position, value in enumerate(self.values):
            k.binding("result", self.dtype).store(position, k.value(k.extent(value)).astype(self.dtype))
