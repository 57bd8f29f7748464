"""Register types, ref-type descriptors and calling conventions."""

from __future__ import annotations

from enum import Enum


class Type(Enum):
    """The type of a register. Its value is its letter in a calling convention."""

    I32 = "i"
    I64 = "I"
    F32 = "f"
    REF = "r"

    def __str__(self) -> str:
        return self.name.lower()


I32, I64, F32, REF = Type.I32, Type.I64, Type.F32, Type.REF

INTEGER_RANGES = {I32: range(-(2**31), 2**31), I64: range(-(2**63), 2**63)}


class RefType:
    """The descriptor of a ref type, made by `Instance.register_type`. Descriptors compare by identity."""

    __slots__ = ("name", "python_class")

    def __init__(self, name: str, python_class: type) -> None:
        self.name = name
        self.python_class = python_class

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"RefType({self.name!r}, {self.python_class.__name__})"


def parse_convention(convention: str) -> tuple[tuple[Type, ...], tuple[Type, ...]]:
    """The parameter and result types of a convention: `"rI_r"` takes a ref and an i64, and `v` means nothing."""
    sides = convention.split("_")
    if len(sides) != 2 or not all(side == "v" or (side and not side.strip("iIfr")) for side in sides):
        raise ValueError(f"{convention!r} is no calling convention; expected one like 'rI_r' or 'v_v'")
    parameters, results = (tuple(map(Type, side.strip("v"))) for side in sides)
    return parameters, results
