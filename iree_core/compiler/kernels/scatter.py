"""Kernels that write slices to positions that tensor data decides."""

from __future__ import annotations

from collections.abc import Iterator

from iree_core.compiler.codegen.builder import Builder, Index, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import I64, U8, DType


def accumulated_pieces(k: Builder, width: Index, lanes: int) -> Iterator[tuple[Index, int, Index]]:
    """Like `k.chunks`, with the size of each vector. Masks are avoided, since a load would wait for a masked store."""
    for offset, live in k.chunks(width, lanes):
        if isinstance(live, Vector):
            yield offset, lanes, live
            continue
        for size in (1 << bit for bit in reversed(range(live.bit_length())) if live >> bit & 1):
            yield offset + (live & -2 * size), size, size


@frozen
class ScatterSlices(Kernel):
    """One workgroup keeps the updates in order."""

    dtype: DType
    index_dtype: DType
    combine: str
    skips_negative: bool
    updates: Extent
    indexed: tuple[Extent, ...]
    slice_size: Extent
    size: Extent

    def emit(self, k: Builder) -> None:
        updates, result, lanes = (
            k.binding("updates", self.dtype),
            k.binding("result", self.dtype),
            k.target.lanes(self.dtype),
        )
        initial, width = k.binding("initial", self.dtype).broadcast(0, lanes), k.extent(self.slice_size)
        for offset, live in k.chunks(k.extent(self.size), lanes):
            result.store(offset, initial, live)
        with k.loop(k.extent(self.updates)) as row:
            position, is_negative, is_beyond = self._locate(k, row)
            with k.if_(~is_negative if self.skips_negative else True):
                k.fail_if(is_negative | is_beyond)
                source, target = updates + row * width, result + position * width
                for offset, size, live in accumulated_pieces(k, width, lanes):
                    held, update = target.load(offset, size, live), source.load(offset, size, live)
                    target.store(offset, self._combine(k, held, update), live)

    def _locate(self, k: Builder, row: Index) -> tuple[Vector, Vector, Vector]:
        indices = k.binding("indices", self.index_dtype) + row * len(self.indexed)
        position, is_negative, is_beyond = k.value(0), k.value(False), k.value(False)
        for axis, extent in enumerate(map(k.extent, self.indexed)):
            index = indices.load(axis).astype(I64)
            position = position * extent + index
            is_negative, is_beyond = is_negative | (index < 0), is_beyond | (index >= extent)
        return position, is_negative, is_beyond

    def _combine(self, k: Builder, held: Vector, update: Vector) -> Vector:
        match self.combine:
            case "add":
                return held | update if self.dtype.kind == "b" else held + update
            case "mul":
                return held * update
            case "minimum":
                return k.select(update < held, update, held)
            case "maximum":
                return k.select(update > held, update, held)
        return update


@frozen
class WriteDiagonals(Kernel):
    """The matrices of the result already hold their other elements."""

    dtype: DType
    matrices: Extent
    rows: Extent
    columns: Extent

    def emit(self, k: Builder) -> None:
        diagonals, result = k.binding("diagonals", self.dtype), k.binding("result", self.dtype)
        rows, columns = k.extent(self.rows), k.extent(self.columns)
        length = k.min(rows, columns)
        with k.loop(k.extent(self.matrices)) as matrix, k.loop(length) as step:
            result.store((matrix * rows + step) * columns + step, diagonals.load(matrix * length + step))


@frozen
class ReverseSequences(Kernel):
    """Axes 1 and 3 of `shape` are the batch and the sequence."""

    length_dtype: DType
    shape: tuple[Extent, Extent, Extent, Extent]
    is_batch_first: bool
    element_size: int
    slice_size: Extent

    def emit(self, k: Builder) -> None:
        outer, first, middle, second = map(k.extent, self.shape)
        width, lanes = k.extent(self.slice_size) * self.element_size, k.target.lanes(U8)
        steps, step_bytes = (second, width) if self.is_batch_first else (first, middle * second * width)
        offset = k.variable(0)
        with k.loop(outer), k.loop(first) as major, k.loop(middle), k.loop(second) as minor:
            batch, step = (major, minor) if self.is_batch_first else (minor, major)
            length = k.binding("lengths", self.length_dtype).load(batch).astype(I64)
            k.fail_if(length > steps)
            source = k.binding("source", U8) + (
                offset.value + k.select(length > step, length - 1 - 2 * step, 0) * step_bytes
            )
            for start, live in k.chunks(width, lanes):
                k.binding("result", U8).store(offset.value + start, source.load(start, lanes, live), live)
            offset.value += width
