"""Decoding an operator's builtin options by the schema table."""

from __future__ import annotations

from tflite_shim.file.flatbuffer import Flatbuffer
from tflite_shim.file.records import Options
from tflite_shim.file.schema import ENUMS, OPERATOR_TABLES, OPTION_TABLES

# LiteRT's own versions of these enums start with an extra member, which zeroed options therefore hold.
_UNKNOWN_WHEN_ZEROED = frozenset({"Padding", "MirrorPadMode", "TensorType"})
_SCALAR_TYPES = {"?": bool, "f": float}


def read_options(file: Flatbuffer, operator: str, unions: tuple[tuple[int, int], tuple[int, int]]) -> Options:
    """Read a builtin's options, given the positions of the tag and value fields of both options unions."""
    if operator not in OPERATOR_TABLES:
        return Options(present=False)
    union, tag, fields = OPTION_TABLES[OPERATOR_TABLES[operator]]
    tag_field, value_field = unions[union]
    if not value_field or file.scalar(tag_field, "B") != tag:
        return Options(present=False, **{name: _zeroed(file, kind) for name, _, kind, _ in fields})
    positions = file.fields(file.table(value_field), fields[-1][1] + 1)
    values = {name: _read_field(file, positions[slot], kind, default) for name, slot, kind, default in fields}
    return Options(present=True, **values)


def enum_name(enum: str, value: int) -> str:
    names = ENUMS[enum][1]
    if not 0 <= value < len(names):
        raise ValueError(f"{value} is not a known {enum}")
    return names[value]


def _zeroed(file: Flatbuffer, kind: str) -> object:
    return "UNKNOWN" if kind in _UNKNOWN_WHEN_ZEROED else _read_field(file, 0, kind, 0)


def _read_field(file: Flatbuffer, field: int, kind: str, default: float) -> object:
    if len(kind) == 1:
        return file.scalar(field, kind) if field else _SCALAR_TYPES.get(kind, int)(default)
    if kind in ENUMS:
        return enum_name(kind, file.scalar(field, ENUMS[kind][0], default))
    if kind == "string":
        return file.string(field)
    item = kind.removeprefix("[")
    if item == "B":
        return file.copy(file.view(field))
    if item in ENUMS:
        return tuple(enum_name(item, value) for value in file.numbers(field, ENUMS[item][0]))
    return file.numbers(field, item)
