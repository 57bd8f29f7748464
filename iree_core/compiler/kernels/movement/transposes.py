"""Transposes a matrix tile by tile, so that each cache line is read or written at one go.

Rows a power of two apart share one set of the cache, which could not hold them until their other parts were needed.
"""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.lanes import BLOCK_BYTES
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.dtypes import DType
from iree_core.tuples import NamedTuple

_MOST_HELD_ROWS = 16  # In registers.
_CACHE_WAYS = 8
_SAME_SET_BYTES = 1024  # Sixteen rows at a multiple of this pitch begin to crowd each other.
_BAND = 256  # Columns whose source lines stay in the nearest cache while all rows take their part.


class Transposition(NamedTuple):
    """Element `[row][column]` of the target is element `[column][row]` of the source."""

    source: Pointer
    target: Pointer
    rows: Index
    columns: Index
    source_pitch: Index
    target_pitch: Index
    jump: tuple[Index, Index] | None = None  # The target's rows come in groups: their size and their pitch.

    def source_at(self, row: Index, column: Index) -> Pointer:
        return self.source + (row + column * self.source_pitch)

    def target_row(self, row: Index) -> Pointer:
        if self.jump is None:
            return self.target + row * self.target_pitch
        size, pitch = self.jump
        group = row // size
        return self.target + (group * pitch + (row - group * size) * self.target_pitch)


def transpose(k: Builder, matrix: Transposition) -> None:
    """The last tile along each axis overlaps its neighbour."""
    _by_first_that_fits(k, matrix, _tiles(k, matrix.source.dtype, matrix))


def _tiles(k: Builder, dtype: DType, matrix: Transposition) -> list[tuple[int, int]]:
    """Heights and widths, the best first. The later ones are for extents that turn out to be shorter."""

    def fitting(most: int, *extents: Index) -> int:
        limit = min([most, *(extent for extent in extents if isinstance(extent, int))])
        return 1 << (max(limit, 1).bit_length() - 1)

    rows, pitch = matrix.rows, matrix.target_pitch
    side = fitting(LINE_BYTES // dtype.itemsize, rows, matrix.columns)
    width = fitting(k.target.lanes(dtype), matrix.columns)
    height = fitting(min(width, _MOST_HELD_ROWS), rows)
    if side > _MOST_HELD_ROWS:
        return [(side, side), (height, height)]
    is_crowded = isinstance(pitch, int) and pitch * dtype.itemsize % _SAME_SET_BYTES == 0
    if isinstance(rows, int) and height > _CACHE_WAYS and dtype.itemsize * _CACHE_WAYS >= BLOCK_BYTES:
        overlaps_much = rows < 3 * height and -rows % height >= _CACHE_WAYS
        if overlaps_much or (is_crowded and isinstance(matrix.source_pitch, int) and abs(matrix.source_pitch) <= _BAND):
            height = _CACHE_WAYS
    return [(height, width)] + [(height, height)] * (width > _MOST_HELD_ROWS)


def _by_first_that_fits(k: Builder, matrix: Transposition, tiles: list[tuple[int, int]]) -> None:
    if not tiles:
        with k.loop(matrix.rows) as row, k.loop(matrix.columns) as column:
            matrix.target_row(row).store(column, matrix.source_at(row, column).load())
        return
    (height, width), *smaller = tiles
    for has_room in k.branches(k.min(matrix.rows - height, matrix.columns - width) >= 0):
        if not has_room:
            _by_first_that_fits(k, matrix, smaller)
            continue
        with k.loop(0, matrix.columns, _BAND) as left, k.loop(0, matrix.rows, height) as top:
            emit_band = _through_stack if height > _MOST_HELD_ROWS else _in_registers
            emit_band(k, matrix, k.min(top, matrix.rows - height), left, height, width)


def _in_registers(k: Builder, matrix: Transposition, row: Index, left: Index, height: int, width: int) -> None:
    rows = [matrix.target_row(row + index) for index in range(height)] if matrix.jump else None
    with k.loop(left, k.min(left + _BAND, matrix.columns), width) as first:
        column = k.min(first, matrix.columns - width)
        source, target = matrix.source_at(row, column), matrix.target_row(row) + column
        columns = [source.load(index * matrix.source_pitch, height) for index in range(width)]
        for index, vector in enumerate(k.transpose_squares([k.concat(columns[at::height]) for at in range(height)])):
            (rows[index] + column if rows else target + index * matrix.target_pitch).store(0, vector)


def _through_stack(k: Builder, matrix: Transposition, row: Index, left: Index, side: int, _: int) -> None:
    """Each small block is transposed where it lies. Then the rows of the target are put together, one by one."""
    dtype, width = matrix.source.dtype, k.min(matrix.columns - left, _BAND)
    block, lanes = BLOCK_BYTES // dtype.itemsize, min(side, k.target.lanes(dtype))
    held = k.stack(dtype, side * _BAND)

    def column(offset: Index) -> Index:
        return k.min(left + offset, matrix.columns - side)

    with k.loop(0, width, side) as offset, k.loop(0, side, block) as top, k.loop(0, side, lanes) as first:
        start, vectors = matrix.source_at(row + first, column(offset) + top), []
        for index in range(block):
            vectors.append(start.load(index * matrix.source_pitch, lanes))
            start.prefetch(index * matrix.source_pitch + LINE_BYTES // dtype.itemsize, level=2)
        for index, vector in enumerate(k.transpose_squares(vectors)):
            (held + ((offset + top) * side + first)).store(index * side, vector)
    with k.loop(0, side, block) as top, k.loop(block) as line:
        target = matrix.target_row(row + top + line)
        with k.loop(0, width, side) as offset:
            start = held + ((offset + line) * side + top)
            target.store(column(offset), k.concat([start.load(first * side, block) for first in range(0, side, block)]))
