"""The strided copy behind slices, transposes, concatenation, padding and broadcasting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.movement.runs import copy_run, fill_run, nest, offset_of, share
from iree_core.compiler.ops.indexing import Overrun
from iree_core.dtypes import I64, U8, DType, integer_type

_Number = TypeVar("_Number", covariant=True)
_WIDEST_TILE = 16
GRANULE = 32
"""Workgroups divide an axis along which elements are adjacent in multiples of this."""


@frozen
class Axis(Generic[_Number]):
    """One loop of a copy, and how far each step goes in the source and in the target."""

    extent: _Number
    source: _Number
    target: _Number

    @property
    def granule(self) -> int:
        return GRANULE if _is(self.source, 1) or _is(self.target, 1) else 1


class Move(NamedTuple):
    """A box of elements, `unit` bytes each, that goes from one of the sources to the target."""

    source: int
    unit: int
    source_offset: Extent
    target_offset: Extent
    axes: tuple[Axis[Extent], ...]
    shared_axis: int | None  # The workgroups divide it. None if there is only one.


@frozen
class StridedCopy(Kernel):
    moves: tuple[Move, ...]

    def emit(self, k: Builder) -> None:
        target = k.binding("result", U8)
        for move in self.moves:
            _emit_move(k, move, k.binding(f"source{move.source}", U8), target)


class Placement(NamedTuple):
    """Along one axis, a window of `size` within `extent` starts at an element of the indices, plus `offset`."""

    element: int
    offset: int
    size: Extent
    extent: Extent
    stride: Extent


@frozen
class WindowCopy(Kernel):
    """A move from or to a window whose place a tensor holds."""

    move: Move
    itemsize: int
    index_type: DType
    placements: tuple[Placement, ...]
    overrun: Overrun
    places_target: bool

    def emit(self, k: Builder) -> None:
        source, target = k.binding("source", U8), k.binding("result", U8)
        corner = [self._start(k, placement) for placement in self.placements]
        shift = offset_of(corner, [k.extent(placement.stride) for placement in self.placements]) * self.itemsize
        _emit_move(k, self.move, *((source, target + shift) if self.places_target else (source + shift, target)))

    def _start(self, k: Builder, placement: Placement) -> Index:
        start = k.binding("indices", self.index_type).load(placement.element).astype(I64) + placement.offset
        extent = k.extent(placement.extent)
        last = extent - k.extent(placement.size)
        if self.overrun == "clamp":
            return k.clamp(start, 0, last)
        if self.overrun == "wrap":
            start = k.select(start < 0, start + extent, start)
        k.fail_if((start < 0) | (start > last))
        return start


def _is(number: object, value: int) -> bool:
    return isinstance(number, int) and number == value


def _emit_move(k: Builder, move: Move, source: Pointer, target: Pointer) -> None:
    dtype = integer_type(move.unit)
    source, target = (
        source.view(dtype) + k.extent(move.source_offset),
        target.view(dtype) + k.extent(move.target_offset),
    )
    axes = [Axis(k.extent(axis.extent), k.extent(axis.source), k.extent(axis.target)) for axis in move.axes]
    inner = axes[-1]
    across = next((index for index, axis in enumerate(axes[:-1]) if _is(axis.source, 1)), None)
    is_run = _is(inner.target, 1) and (_is(inner.source, 0) or _is(inner.source, 1))
    tile = 1 if is_run or across is None or not _is(inner.target, 1) else _tile(k, dtype, axes[across], inner)
    if move.shared_axis is not None:
        axis = axes[move.shared_axis]
        start, count = share(k, axis.extent, axis.granule)
        source, target = source + start * axis.source, target + start * axis.target
        axes[move.shared_axis] = Axis(count, axis.source, axis.target)
    inner = axes.pop()
    rows = axes.pop(across) if across is not None and tile > 1 else None
    with nest(k, [axis.extent for axis in axes]) as position:
        source += offset_of(position, [axis.source for axis in axes])
        target += offset_of(position, [axis.target for axis in axes])
        if rows is not None:
            _transpose(k, source, target, rows, inner, tile)
        elif not is_run:
            _copy_one_by_one(k, source, target, [inner])
        elif _is(inner.source, 1):
            copy_run(k, source, target, inner.extent)
        else:
            with k.if_(inner.extent > 0):
                fill_run(k, source.load(), target, inner.extent)


def _tile(k: Builder, dtype: DType, *axes: Axis[Index]) -> int:
    """The side of the squares that are transposed in registers."""
    limit = min(_WIDEST_TILE, k.target.lanes(dtype), *(axis.extent for axis in axes if isinstance(axis.extent, int)))
    return 1 << (max(limit, 1).bit_length() - 1)


def _transpose(
    k: Builder, source: Pointer, target: Pointer, rows: Axis[Index], columns: Axis[Index], tile: int
) -> None:
    """The last tile along each axis overlaps its neighbour."""
    for has_room in k.branches(k.min(rows.extent, columns.extent) >= tile):
        if not has_room:
            _copy_one_by_one(k, source, target, [rows, columns])
            continue
        with k.loop(0, rows.extent, tile) as first_row, k.loop(0, columns.extent, tile) as first_column:
            row, column = k.min(first_row, rows.extent - tile), k.min(first_column, columns.extent - tile)
            block, image = source + (row + column * columns.source), target + (row * rows.target + column)
            vectors = [block.load(index * columns.source, tile) for index in range(tile)]
            for index, vector in enumerate(k.transpose(vectors)):
                image.store(index * rows.target, vector)


def _copy_one_by_one(k: Builder, source: Pointer, target: Pointer, axes: Sequence[Axis[Index]]) -> None:
    with nest(k, [axis.extent for axis in axes]) as position:
        element = source.load(offset_of(position, [axis.source for axis in axes]))
        target.store(offset_of(position, [axis.target for axis in axes]), element)
