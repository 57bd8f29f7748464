"""The options of a custom or Flex operator as Python values."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from tflite_shim.file.flexbuffer import read_flexbuffer

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5  # Protocol Buffers' wire types.
_NODE_ATTRIBUTE = 5  # The field of TensorFlow's NodeDef.
_LIST, _STRING, _INT, _FLOAT, _BOOL, _TYPE, _SHAPE = range(1, 8)  # The fields of its AttrValue.
_TYPES = {
    1: np.float32, 2: np.float64, 3: np.int32, 4: np.uint8, 5: np.int16, 6: np.int8, 7: np.bytes_, 8: np.complex64,
    9: np.int64, 10: np.bool_, 17: np.uint16, 18: np.complex128, 19: np.float16, 22: np.uint32, 23: np.uint64,
}  # fmt: skip


def read_custom_options(name: str, options: bytes) -> Any:
    """A dict of a Flex operator's attributes or of a FlexBuffer map. Options in any other format stay bytes."""
    if not options:
        return {}
    try:
        if name.startswith("Flex"):
            _, node = read_flexbuffer(options, text=False)
            return dict(_attribute(entry) for field, _, entry in _fields(node) if field == _NODE_ATTRIBUTE)
        decoded = read_flexbuffer(options)
    except (ValueError, TypeError, IndexError, struct.error):
        return options
    return decoded if isinstance(decoded, dict) else options


def _attribute(entry: bytes) -> tuple[str, Any]:
    parts = {field: value for field, _, value in _fields(entry)}
    values = [
        [item for each in _fields(value) for item in _values(*each)]
        if field == _LIST
        else _values(field, wire, value)[0]
        for field, wire, value in _fields(parts.get(2, b""))
    ]
    return str(parts.get(1, b""), "utf-8"), values[-1] if values else None


def _values(field: int, wire: int, value: Any) -> list[Any]:
    """Numbers may be packed, several to a field. Tensors and functions stay serialised."""
    if field == _FLOAT:
        return [number for (number,) in struct.iter_unpack("<f", value)]
    if field == _SHAPE:
        extents = (dim for number, _, dim in _fields(value) if number == 2)
        return [tuple(next((size for number, _, size in _fields(dim) if number == 1), 0) for dim in extents)]
    if field not in (_INT, _BOOL, _TYPE):
        return [value]
    numbers = [value] if wire == _VARINT else list(_varints(value))
    return [bool(n) if field == _BOOL else _TYPES.get(n, n) if field == _TYPE else n for n in numbers]


def _fields(message: bytes) -> Iterator[tuple[int, int, Any]]:
    """The number, wire type and value of each field."""
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        field, wire = divmod(tag, 8)
        if wire == _VARINT:
            number, position = _varint(message, position)
            yield field, wire, number
            continue
        length, position = (
            _varint(message, position) if wire == _BYTES else ({_FIXED64: 8, _FIXED32: 4}.get(wire, -1), position)
        )
        if not 0 <= length <= len(message) - position:
            raise ValueError("a field is malformed")
        yield field, wire, message[position : position + length]
        position += length


def _varints(packed: bytes) -> Iterator[int]:
    position = 0
    while position < len(packed):
        number, position = _varint(packed, position)
        yield number


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """A signed 64-bit number, and where it ends."""
    number = 0
    for count, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return (number + 2**63) % 2**64 - 2**63, start + count + 1
    raise ValueError("a number is cut short")
