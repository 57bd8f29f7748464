"""A bounds-checked FlexBuffer reader, for custom operator options and composite attributes."""

from __future__ import annotations

import struct
from typing import Any

_NULL, _INT, _UINT, _FLOAT, _KEY, _STRING, _INDIRECT_INT, _INDIRECT_UINT, _INDIRECT_FLOAT, _MAP, _VECTOR = range(11)
_BLOB, _BOOL = 25, 26
_INDIRECT = {_INDIRECT_INT: _INT, _INDIRECT_UINT: _UINT, _INDIRECT_FLOAT: _FLOAT}
# Vector type -> element type. The old vector of strings does not record their length's width, so they read as keys.
_TYPED_VECTORS = {11: _INT, 12: _UINT, 13: _FLOAT, 14: _KEY, 15: _KEY, 36: _BOOL}
_FIXED_VECTORS = range(16, 25)  # Int, uint and float, in lengths of 2, then 3, then 4.
_FLOAT_FORMATS = {4: "<f", 8: "<d"}
_MAX_DEPTH = 64


def read_flexbuffer(data: bytes, *, text: bool = True) -> Any:
    """Decode to None, bool, int, float, str, bytes, list and dict, or raise ValueError.

    Without `text`, strings stay bytes.
    """
    if len(data) < 3:
        raise _invalid(f"{len(data)} bytes are too few")
    packed_type, width = data[-2:]
    return _Decoder(data, text).value(len(data) - 2 - width, _checked_width(width), packed_type, depth=0)


def _invalid(fault: str) -> ValueError:
    return ValueError(f"Invalid FlexBuffer: {fault}")


def _checked_width(width: int) -> int:
    if width not in (1, 2, 4, 8):
        raise _invalid(f"{width} is not a byte width")
    return width


class _Decoder:
    def __init__(self, data: bytes, text: bool) -> None:
        self._data, self._text = data, text
        # Values may be shared, so a small buffer can describe a huge tree. Every read spends this allowance.
        self._allowance = 16 * len(data) + 65536

    def value(self, slot: int, slot_width: int, packed_type: int, depth: int) -> Any:
        """The value in a slot, which holds either a scalar or the distance back to the contents."""
        if depth > _MAX_DEPTH:
            raise _invalid(f"it nests more than {_MAX_DEPTH} deep")
        kind, width = packed_type >> 2, 1 << (packed_type & 3)
        if kind in (_NULL, _INT, _UINT, _FLOAT, _BOOL):
            return self._scalar(slot, slot_width, kind)
        start = slot - self._unsigned(slot, slot_width)
        if kind in _INDIRECT:
            return self._scalar(start, width, _INDIRECT[kind])
        if kind == _KEY:
            return self._bytes(start, self._data.find(b"\0", max(start, 0)) - start).decode(errors="replace")
        if kind in _FIXED_VECTORS:
            extra, element = divmod(kind - _FIXED_VECTORS.start, 3)
            return self._typed_vector(start, width, 2 + extra, _INT + element)
        count = self._unsigned(start - width, width)
        if kind == _STRING and self._text:
            return self._bytes(start, count).decode(errors="replace")
        if kind in (_STRING, _BLOB):
            return self._bytes(start, count)
        if kind in _TYPED_VECTORS:
            return self._typed_vector(start, width, count, _TYPED_VECTORS[kind])
        if kind not in (_VECTOR, _MAP):
            raise _invalid(f"{kind} is not a known type")
        types = self._bytes(start + count * width, count)
        items = [self.value(start + index * width, width, item, depth + 1) for index, item in enumerate(types)]
        return items if kind == _VECTOR else dict(zip(self._keys(start, width, count), items, strict=True))

    def _keys(self, map_start: int, width: int, count: int) -> list[Any]:
        slot = map_start - 3 * width
        keys_width = _checked_width(self._unsigned(slot + width, width))
        return self._typed_vector(slot - self._unsigned(slot, width), keys_width, count, _KEY)

    def _typed_vector(self, start: int, width: int, count: int, kind: int) -> list[Any]:
        return [self.value(start + index * width, width, kind << 2, depth=0) for index in range(count)]

    def _scalar(self, start: int, width: int, kind: int) -> float | None:
        raw = self._bytes(start, width)
        if kind == _FLOAT:
            if width not in _FLOAT_FORMATS:
                raise _invalid(f"a float cannot be {width} bytes wide")
            return float(struct.unpack(_FLOAT_FORMATS[width], raw)[0])
        number = int.from_bytes(raw, "little", signed=kind == _INT)
        if kind == _BOOL:
            return bool(number)
        return None if kind == _NULL else number

    def _unsigned(self, start: int, width: int) -> int:
        return int.from_bytes(self._bytes(start, width), "little")

    def _bytes(self, start: int, size: int) -> bytes:
        if not 0 <= start <= start + size <= len(self._data):
            raise _invalid("a value lies outside the buffer")
        self._allowance -= size
        if self._allowance < 0:
            raise _invalid("its offsets overlap to describe far more data than it holds")
        return self._data[start : start + size]
