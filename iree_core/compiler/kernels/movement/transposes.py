"""Transposes a matrix tile by tile.

Rows a power of two apart share one set of the cache, which could not hold them until their other parts were needed.
There, each cache line is read or written at one go.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.lanes import BLOCK_BYTES
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.kernels.movement.runs import copy_run
from iree_core.compiler.kernels.movement.shuffled import assemble
from iree_core.dtypes import U8, DType, integer_type
from iree_core.tuples import NamedTuple

_MOST_HELD_ROWS = 16  # In registers.
_WIDEST_TILE = 32
_FEW_STREAMS = 8  # Rows of the target that are best written at once.
_CACHE_WAYS, _WAY_BYTES = 8, 4096
_SAME_SET_BYTES = 1024  # Sixteen rows at a multiple of this pitch begin to crowd each other.
BAND = 256  # Columns whose source lines stay in the nearest cache while all rows take their part.


class Transposition(NamedTuple):
    """Element `[row][column]` of the target is element `[column][row]` of the source."""

    source: Pointer
    target: Pointer
    rows: Index
    columns: Index
    source_pitch: Index
    target_pitch: Index
    jump: tuple[Index, Index] | None = None  # The target's rows come in groups: their size and their pitch.
    following: tuple[Index, Index] | None = None  # How far on the next matrix lies in both, if it is to be fetched.

    def source_at(self, row: Index, column: Index) -> Pointer:
        return self.source + (row + column * self.source_pitch)

    def target_row(self, row: Index) -> Pointer:
        if self.jump is None:
            return self.target + row * self.target_pitch
        size, pitch = self.jump
        group = row // size
        return self.target + (group * pitch + (row - group * size) * self.target_pitch)


class _Tile(NamedTuple):
    height: int
    width: int
    emit_band: Callable[[Builder, Transposition, Index, Index, int, int], None]
    least_columns: int = 0


def transpose(k: Builder, matrix: Transposition) -> None:
    """The last tile along each axis overlaps its neighbour."""
    _by_first_that_fits(k, matrix, _tiles(k, matrix.source.dtype, matrix))


def _tiles(k: Builder, dtype: DType, matrix: Transposition) -> list[_Tile]:
    """The best first. The later ones are for extents that turn out to be shorter."""

    def fitting(most: int, *extents: Index) -> int:
        limit = min([most, *(extent for extent in extents if isinstance(extent, int))])
        return 1 << (max(limit, 1).bit_length() - 1)

    def divides(nbytes: int, pitch: Index) -> bool:
        return isinstance(pitch, int) and pitch * dtype.itemsize % nbytes == 0

    rows, columns, pitch = matrix.rows, matrix.columns, matrix.source_pitch
    if isinstance(rows, int) and isinstance(pitch, int) and rows == pitch <= _FEW_STREAMS:
        return [_Tile(rows, fitting(k.shuffled_lanes(dtype), columns), _from_short_lines)]
    side = fitting(LINE_BYTES // dtype.itemsize, rows, columns)
    width = fitting(min(k.target.lanes(dtype), _WIDEST_TILE), columns)
    height = fitting(min(width, _MOST_HELD_ROWS), rows)
    is_known = isinstance(pitch, int) and isinstance(matrix.target_pitch, int)
    may_crowd = not is_known or _crowds_source(matrix) or divides(_SAME_SET_BYTES, matrix.target_pitch)
    if side > _MOST_HELD_ROWS and may_crowd:
        return [_Tile(side, side, _through_stack), _Tile(height, height, _in_registers)]
    if side > _FEW_STREAMS and divides(_WAY_BYTES, matrix.target_pitch):
        # Few rows at a time are faster, if they are long enough to spread over the sets.
        few, stacked = _Tile(min(height, _FEW_STREAMS), width, _in_registers, BAND), _Tile(side, side, _through_stack)
        return [stacked] if divides(_SAME_SET_BYTES, pitch) else [few, stacked]
    straddles_lines = isinstance(pitch, int) and not divides(LINE_BYTES, pitch)
    if dtype.itemsize * _FEW_STREAMS > BLOCK_BYTES and straddles_lines:
        height = min(height, _FEW_STREAMS)
    return [_Tile(height, each, _in_registers) for each in (width, height)[: 1 + (width > _MOST_HELD_ROWS)]]


def _crowds_source(matrix: Transposition) -> bool:
    """Whether the lines of a band are known to be too many for the sets of the cache that they use."""
    if not isinstance(matrix.source_pitch, int):
        return False
    lines = min(matrix.columns, BAND) if isinstance(matrix.columns, int) else BAND
    return lines * math.gcd(matrix.source_pitch * matrix.source.dtype.itemsize, _WAY_BYTES) > _CACHE_WAYS * _WAY_BYTES


def _by_first_that_fits(k: Builder, matrix: Transposition, tiles: list[_Tile]) -> None:
    if not tiles:
        with k.loop(matrix.rows) as row, k.loop(matrix.columns) as column:
            matrix.target_row(row).store(column, matrix.source_at(row, column).load())
        return
    (height, width, emit_band, least_columns), *smaller = tiles
    for has_room in k.branches(k.min(matrix.rows - height, matrix.columns - max(width, least_columns)) >= 0):
        if not has_room:
            _by_first_that_fits(k, matrix, smaller)
            continue
        with k.loop(0, matrix.columns, BAND) as left, k.loop(0, matrix.rows, height) as top:
            emit_band(k, matrix, k.min(top, matrix.rows - height), left, height, width)


def _from_short_lines(k: Builder, matrix: Transposition, _: Index, left: Index, height: int, width: int) -> None:
    """The source is dense, and a tile has all its rows. Even numbers of them are dealt into two halves at a time."""

    def dealt(vectors: list[Vector]) -> list[Vector]:
        if len(vectors) % 2:
            picks = [divmod(place, width) for place in range(len(vectors) * width)]
            return [assemble(k, vectors, picks[row :: len(vectors)], width) for row in range(len(vectors))]
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        even, odd = (dealt([k.shuffle(a, range(first, 2 * width, 2), b) for a, b in pairs]) for first in range(2))
        return [row for pair in zip(even, odd, strict=True) for row in pair]

    with k.loop(left, k.min(left + BAND, matrix.columns), width) as first:
        column = k.min(first, matrix.columns - width)
        for row, vector in enumerate(dealt(matrix.source_at(0, column).load_each([width] * height))):
            matrix.target_row(row).store(column, vector)


def _in_registers(k: Builder, matrix: Transposition, row: Index, left: Index, height: int, width: int) -> None:
    rows = [matrix.target_row(row + index) for index in range(height)] if matrix.jump else None
    with k.loop(left, k.min(left + BAND, matrix.columns), width) as first:
        column = k.min(first, matrix.columns - width)
        source, target = matrix.source_at(row, column), matrix.target_row(row) + column
        columns = [source.load(index * matrix.source_pitch, height) for index in range(width)]
        for index, vector in enumerate(k.transpose_squares([k.concat(columns[at::height]) for at in range(height)])):
            (rows[index] + column if rows else target + index * matrix.target_pitch).store(0, vector)


def _through_stack(k: Builder, matrix: Transposition, row: Index, left: Index, side: int, _: int) -> None:
    """Each small block is transposed where it lies. Then the rows of the target are put together, one by one."""
    dtype, width = matrix.source.dtype, k.min(matrix.columns - left, BAND)
    block, lanes = BLOCK_BYTES // dtype.itemsize, min(side, k.target.lanes(dtype))
    held = k.stack(dtype, side * BAND)
    source_ahead, target_ahead = matrix.following or (LINE_BYTES // dtype.itemsize, None)

    def column(offset: Index) -> Index:
        return k.min(left + offset, matrix.columns - side)

    with k.loop(0, width, side) as offset, k.loop(0, side, block) as top, k.loop(0, side, lanes) as first:
        start, vectors = matrix.source_at(row + first, column(offset) + top), []
        for index in range(block):
            vectors.append(start.load(index * matrix.source_pitch, lanes))
            start.prefetch(index * matrix.source_pitch + source_ahead, level=2)
        for index, vector in enumerate(k.transpose_squares(vectors)):
            (held + ((offset + top) * side + first)).store(index * side, vector)
    with k.loop(0, side, block) as top, k.loop(block) as line:
        target = matrix.target_row(row + top + line)
        with k.loop(0, width, side) as offset:
            start = held + ((offset + line) * side + top)
            if target_ahead is not None:
                target.prefetch(column(offset) + target_ahead, level=2)
            target.store(column(offset), k.concat([start.load(first * side, block) for first in range(0, side, block)]))


def transpose_cells(k: Builder, matrix: Transposition, cell: int) -> None:
    """Each element is a `cell` of bytes, which is padded to an integer on the way. Pitches count bytes."""
    word = integer_type(1 << cell.bit_length())
    side = k.shuffled_lanes(U8) // word.itemsize
    size, lanes = side * cell, side * word.itemsize
    spread = [lane // word.itemsize * cell + min(lane % word.itemsize, cell - 1) for lane in range(lanes)]
    packed = [lane // cell * word.itemsize + lane % cell if lane < size else -1 for lane in range(lanes)]
    for has_room in k.branches(k.min(matrix.rows, matrix.columns) >= side):
        step = side if has_room else 1
        with k.loop(0, matrix.rows, step) as top, k.loop(0, matrix.columns, step) as left:
            row, column = k.min(top, matrix.rows - step), k.min(left, matrix.columns - step)
            source = matrix.source + (row * cell + column * matrix.source_pitch)
            target = matrix.target + (column * cell + row * matrix.target_pitch)
            if not has_room:
                copy_run(k, source, target, cell)
                continue
            lines = [k.shuffle(source.load(at * matrix.source_pitch, lanes, size), spread) for at in range(side)]
            for at, line in enumerate(k.transpose([k.opaque(line).view(word) for line in lines])):
                target.store(at * matrix.target_pitch, k.shuffle(k.opaque(line).view(U8), packed), size)
