"""The wire format of Protocol Buffers, in which TensorFlow stores attributes and checkpoints.

Whatever is malformed raises ValueError.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
_FIXED_WIDTHS = {FIXED64: 8, FIXED32: 4}
_LONGEST_VARINT = 10

TENSORFLOW_TYPES = {
    1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string", 8: "complex64", 9: "int64",
    10: "bool", 14: "bfloat16", 17: "uint16", 18: "complex128", 19: "float16", 20: "resource", 21: "variant",
    22: "uint32", 23: "uint64",
}  # fmt: skip
"""TensorFlow's enum `DataType`."""

_SHAPE_DIM, _SHAPE_HAS_NO_RANK, _DIM_SIZE = 2, 3, 1


class Message:
    """The fields of a message by number. Of a single field that is repeated, the last counts."""

    def __init__(self, data: bytes) -> None:
        self._fields: defaultdict[int, list[tuple[int, Any]]] = defaultdict(list)
        for number, wire_type, value in _fields(data):
            self._fields[number].append((wire_type, value))

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def integers(self, number: int) -> list[int]:
        """Signed, of 64 bits. They may be packed."""
        found: list[int] = []
        for wire_type, value in self._of_types(number, VARINT, DELIMITED):
            found += [value] if wire_type == VARINT else _varints(value)
        return found

    def integer(self, number: int) -> int:
        return [0, *self.integers(number)][-1]

    def fixed(self, number: int, dtype: str) -> np.ndarray[Any, Any]:
        """Numbers of 32 or 64 bits, such as "<f4". They may be packed."""
        width = np.dtype(dtype).itemsize
        data = b"".join(value for _, value in self._of_types(number, FIXED32 if width == 4 else FIXED64, DELIMITED))
        if len(data) % width:
            raise ValueError(f"field {number} ends within a number")
        return np.frombuffer(data, dtype)

    def strings(self, number: int) -> list[bytes]:
        return [value for _, value in self._of_types(number, DELIMITED)]

    def string(self, number: int) -> bytes:
        return [b"", *self.strings(number)][-1]

    def messages(self, number: int) -> list[Message]:
        return list(map(Message, self.strings(number)))

    def message(self, number: int) -> Message:
        return Message(self.string(number))

    def _of_types(self, number: int, *allowed: int) -> list[tuple[int, Any]]:
        found = self._fields.get(number, [])
        if any(wire_type not in allowed for wire_type, _ in found):
            raise ValueError(f"field {number} has the wrong type")
        return found


def read_varint(data: bytes, start: int) -> tuple[int, int]:
    """A signed 64-bit number, and where it ends."""
    number = 0
    for count, byte in enumerate(data[start : start + _LONGEST_VARINT]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return (number + 2**63) % 2**64 - 2**63, start + count + 1
    raise ValueError("a number is cut short")


def read_shape(shape: Message) -> tuple[int, ...] | None:
    """TensorFlow's `TensorShapeProto`. An unknown extent is -1, and an unknown rank gives None."""
    if shape.integer(_SHAPE_HAS_NO_RANK):
        return None
    return tuple(dim.integer(_DIM_SIZE) for dim in shape.messages(_SHAPE_DIM))


def varint(number: int) -> bytes:
    number, encoded = number % 2**64, bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def integer_field(number: int, value: int) -> bytes:
    """Zero is the default, which is left out."""
    return varint(number << 3 | VARINT) + varint(value) if value else b""


def fixed_field(number: int, value: bytes) -> bytes:
    return varint(number << 3 | (FIXED32 if len(value) == 4 else FIXED64)) + value


def delimited_field(number: int, *pieces: bytes) -> bytes:
    return b"".join([varint(number << 3 | DELIMITED), varint(sum(map(len, pieces))), *pieces])


def shape_field(number: int, shape: Iterable[int]) -> bytes:
    dims = (delimited_field(_SHAPE_DIM, integer_field(_DIM_SIZE, extent)) for extent in shape)
    return delimited_field(number, *dims)


def _fields(data: bytes) -> Iterator[tuple[int, int, int | bytes]]:
    position = 0
    while position < len(data):
        tag, position = read_varint(data, position)
        number, wire_type = divmod(tag, 8)
        if wire_type == VARINT:
            value, position = read_varint(data, position)
            yield number, wire_type, value
            continue
        length = _FIXED_WIDTHS.get(wire_type, -1)
        if wire_type == DELIMITED:
            length, position = read_varint(data, position)
        if not 0 <= length <= len(data) - position:
            raise ValueError("a field is malformed")
        yield number, wire_type, data[position : position + length]
        position += length


def _varints(packed: bytes) -> Iterator[int]:
    position = 0
    while position < len(packed):
        number, position = read_varint(packed, position)
        yield number
