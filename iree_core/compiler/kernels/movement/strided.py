"""The strided copy behind slices, transposes, concatenation, padding and broadcasting."""

from __future__ import annotations

from typing import Generic, TypeVar

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.movement.runs import copy_run, fill_run, nest, offset_of, share
from iree_core.compiler.kernels.movement.transposes import Transposition, transpose, transpose_cells
from iree_core.compiler.ops.indexing import Overrun
from iree_core.dtypes import I64, U8, DType, integer_type
from iree_core.tuples import NamedTuple

_Number = TypeVar("_Number", covariant=True)
GRANULE = 64
"""Workgroups divide an axis along which elements are adjacent in multiples of this."""

_LONG_RUN_BYTES = 256  # Shorter ones waste much of what the CPU fetches, unless their neighbours are copied soon.
_RUNS_AT_ONCE = 8
_LONGEST_CELL_BYTES = 7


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


class JointMoves(NamedTuple):
    """Moves that take turns within one nest of loops, so that the target is written in order. Strides count bytes."""

    extents: tuple[Extent, ...]
    target_strides: tuple[Extent, ...]
    source_strides: tuple[tuple[Extent, ...], ...]  # For each move.
    moves: tuple[Move, ...]
    shared_axis: int | None

    def emit(self, k: Builder, target: Pointer) -> None:
        counts = [k.extent(extent) for extent in self.extents]
        corner: list[Index] = [0] * len(counts)
        if (axis := self.shared_axis) is not None:
            corner[axis], counts[axis] = share(k, counts[axis])
        with nest(k, counts) as steps:
            position = [start + step for start, step in zip(corner, steps, strict=True)]
            row = target + offset_of(position, [k.extent(stride) for stride in self.target_strides])
            for move, strides in zip(self.moves, self.source_strides, strict=True):
                offset = offset_of(position, [k.extent(stride) for stride in strides])
                _emit_move(k, move, k.binding(f"source{move.source}", U8) + offset, row)


@frozen
class StridedCopy(Kernel):
    moves: tuple[Move, ...]
    joint: JointMoves | None = None

    def emit(self, k: Builder) -> None:
        target = k.binding("result", U8)
        if self.joint:
            self.joint.emit(k, target)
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
    if move.shared_axis is not None:
        axis = axes[move.shared_axis]
        start, count = share(k, axis.extent, axis.granule)
        source, target = source + start * axis.source, target + start * axis.target
        axes[move.shared_axis] = Axis(count, axis.source, axis.target)
    inner = axes.pop()
    if is_run and _is(inner.source, 1) and _transposes_short_runs(k, source, target, axes, inner.extent):
        return
    rows = axes.pop(across) if across is not None and not is_run and _is(inner.target, 1) else None
    further = _take_continuation(axes, rows, dtype) if rows else None
    with nest(k, [axis.extent for axis in axes]) as position:
        source += offset_of(position, [axis.source for axis in axes])
        target += offset_of(position, [axis.target for axis in axes])
        if rows is not None:
            count, jump = (
                (rows.extent * further.extent, (rows.extent, further.target)) if further else (rows.extent, None)
            )
            size = count * inner.extent
            is_small = isinstance(size, int) and size * move.unit <= k.target.l2_bytes // 8
            following = (axes[-1].source, axes[-1].target) if axes and is_small else None
            transpose(k, Transposition(source, target, count, inner.extent, inner.source, rows.target, jump, following))
        elif not is_run:
            with k.loop(inner.extent) as index:
                target.store(index * inner.target, source.load(index * inner.source))
        elif _is(inner.source, 1):
            copy_run(k, source, target, inner.extent)
        else:
            with k.if_(inner.extent > 0):
                fill_run(k, source.load(), target, inner.extent)


def _transposes_short_runs(k: Builder, source: Pointer, target: Pointer, axes: list[Axis[Index]], run: Index) -> bool:
    """Copies them in tiles, if they follow each other along one axis in the source and along another in the target."""
    if not isinstance(run, int) or (nbytes := run * source.dtype.itemsize) >= _LONG_RUN_BYTES:
        return False
    rows = next((axis for axis in axes if _is(axis.source, run)), None)
    columns = next((axis for axis in axes if _is(axis.target, run)), None)
    if rows is None or columns is None or rows is columns:
        return False
    if isinstance(columns.extent, int) and columns.extent <= _RUNS_AT_ONCE:
        return False
    outer = [axis for axis in axes if axis is not rows and axis is not columns]
    with nest(k, [axis.extent for axis in outer]) as position:
        source += offset_of(position, [axis.source for axis in outer])
        target += offset_of(position, [axis.target for axis in outer])
        if nbytes <= _LONGEST_CELL_BYTES:
            size, extents = source.dtype.itemsize, (rows.extent, columns.extent)
            matrix = Transposition(
                source.view(U8), target.view(U8), *extents, columns.source * size, rows.target * size
            )
            transpose_cells(k, matrix, nbytes)
            return True
        with (
            k.loop(0, columns.extent, _RUNS_AT_ONCE) as left,
            k.loop(rows.extent) as row,
            k.loop(left, k.min(left + _RUNS_AT_ONCE, columns.extent)) as column,
        ):
            copy_run(
                k, source + (row * run + column * columns.source), target + (column * run + row * rows.target), run
            )
    return True


def _take_continuation(axes: list[Axis[Index]], rows: Axis[Index], dtype: DType) -> Axis[Index] | None:
    """Removes the axis along which the source goes on after these rows, if they alone would fill tiles badly."""
    extent = rows.extent
    if not isinstance(extent, int) or extent * dtype.itemsize % LINE_BYTES == 0:
        return None
    return next((axes.pop(index) for index, axis in enumerate(axes) if _is(axis.source, extent)), None)
