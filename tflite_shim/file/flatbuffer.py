"""Bounds-checked access to the tables, vectors and strings of a FlatBuffer."""

from __future__ import annotations

import mmap
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAX_SLOTS = 20  # More than any table of the schema has. Later slots belong to newer schemas and are ignored.
_SCALARS = {code: struct.Struct("<" + code) for code in "?bBHiIqQf"}
_read_offset = _SCALARS["I"].unpack_from
_read_signed_offset = _SCALARS["i"].unpack_from


class MalformedError(ValueError):
    """The bytes are not a well-formed FlatBuffer."""


class Flatbuffer:
    """Reads fields by position, where position 0 stands for an absent field.

    A fixed-size read past the end raises `struct.error`; every other fault raises MalformedError.
    """

    def __init__(self, data: bytes | mmap.mmap | memoryview) -> None:
        self._data = data
        self._view = memoryview(data)
        self._size = len(data)
        self._vtables: dict[int, tuple[int, ...]] = {}
        # Offsets may share a target, so a small file can describe a huge tree. Decoding spends this allowance.
        self._allowance = 2 * len(data) + 65536

    def root(self) -> int:
        offset: int = _read_offset(self._data, 0)[0]
        return offset

    def fields(self, table: int, count: int) -> list[int]:
        """The positions of a table's first `count` fields."""
        vtable = table - _read_signed_offset(self._data, table)[0]
        offsets = self._vtables.get(vtable) or self._read_vtable(vtable)
        return [offset and table + offset for offset in offsets[:count]]

    def scalar(self, field: int, code: str, default: float = 0) -> Any:
        return _SCALARS[code].unpack_from(self._data, field)[0] if field else default

    def table(self, field: int) -> int:
        """The position that a present field points at."""
        offset: int = _read_offset(self._data, field)[0]
        if not offset:
            raise MalformedError(f"the offset at byte {field} points at itself")
        return field + offset

    def tables(self, field: int) -> list[int]:
        if not field:
            return []
        start, count = self._vector(field, 4)
        self._spend(4 * count)
        offsets = struct.unpack_from(f"<{count}I", self._data, start)
        return [start + 4 * index + offset for index, offset in enumerate(offsets)]

    def numbers(self, field: int, code: str = "i") -> tuple[Any, ...]:
        if not field:
            return ()
        item_size = _SCALARS[code].size
        start, count = self._vector(field, item_size)
        self._spend(count * item_size)
        return struct.unpack_from(f"<{count}{code}", self._data, start)

    def array(self, field: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        """A vector as a read-only array over the file's bytes."""
        start, count = self._vector(field, dtype.itemsize) if field else (0, 0)
        return np.frombuffer(self._data, dtype, count, start)

    def view(self, field: int) -> memoryview:
        start, count = self._vector(field, 1) if field else (0, 0)
        return self._view[start : start + count]

    def region(self, start: int, size: int) -> memoryview:
        """Bytes addressed from the start of the file, which is how data past the FlatBuffer is stored."""
        if start + size > self._size:
            raise self._past_the_end(start, size)
        return self._view[start : start + size]

    def copy(self, view: memoryview) -> bytes:
        self._spend(len(view))
        return bytes(view)

    def string(self, field: int) -> str:
        if not field:
            return ""
        start, count = self._vector(field, 1)
        self._spend(count)
        if start + count == self._size or self._data[start + count]:
            raise MalformedError(f"the string at byte {start} has no terminator")
        return str(self._data[start : start + count], errors="replace")

    def _vector(self, field: int, item_size: int) -> tuple[int, int]:
        header = self.table(field)
        count = _read_offset(self._data, header)[0]
        if header + 4 + count * item_size > self._size:
            raise self._past_the_end(header + 4, count * item_size)
        return header + 4, count

    def _read_vtable(self, vtable: int) -> tuple[int, ...]:
        if vtable < 0:
            raise MalformedError("a table's layout lies before the start of the file")
        size = _SCALARS["H"].unpack_from(self._data, vtable)[0]
        if size < 4 or size % 2:
            raise MalformedError(f"the table layout at byte {vtable} has the impossible size {size}")
        if vtable + size > self._size:
            raise self._past_the_end(vtable, size)
        slots = min(size // 2 - 2, _MAX_SLOTS)
        offsets = struct.unpack_from(f"<{slots}H", self._data, vtable + 4) + (0,) * (_MAX_SLOTS - slots)
        self._vtables[vtable] = offsets
        return offsets

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise MalformedError("its offsets overlap to describe far more data than the file holds")

    def _past_the_end(self, start: int, size: int) -> MalformedError:
        return MalformedError(f"{size} bytes at byte {start} run past the end of the file")
