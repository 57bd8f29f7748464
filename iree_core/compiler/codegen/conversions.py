"""Conversions between element types, none of which needs a run-time library."""

from __future__ import annotations

from typing import TYPE_CHECKING

from iree_core.compiler.codegen.llvm_text import (
    vector_type,
)
from iree_core.compiler.codegen.llvm_types import llvm_type
from iree_core.dtypes import BOOL, F16, F32, I16, I32, U16, DType

if TYPE_CHECKING:
    from iree_core.compiler.codegen.values import Vector

_EXPONENT_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL_HALF = 113 << 23  # As float32 bits, like the next one.
_FIRST_OVERFLOWING_HALF = 143 << 23


def convert(value: Vector, dtype: DType) -> Vector:
    source, k = value.dtype, value.emitter
    if source == dtype:
        return value
    if source == F16:
        return _from_half(value).astype(dtype)
    if dtype == F16:
        return _to_half(value.astype(F32))
    if dtype == BOOL:
        return value != 0
    if "f" in (source.kind, dtype.kind) and min(source.itemsize, dtype.itemsize) < I32.itemsize:
        return value.astype(I32).astype(dtype)  # Vector units convert only 32-bit integers.

    sizes = {source.itemsize, dtype.itemsize}
    if sizes == {1, 4} and source != BOOL and value.lanes > 1 and k.target.narrows_by_halves:
        # LLVM would look the bytes up in a table, before it sees what cancels.
        return value.astype(I16).astype(dtype)

    widens = source.itemsize < dtype.itemsize or source == BOOL
    if source.kind == "f":
        opcode = {"f": "fpext" if widens else "fptrunc", "i": "fptosi", "u": "fptoui"}[dtype.kind]
    elif dtype.kind == "f":
        opcode = "sitofp" if source.kind == "i" else "uitofp"
    elif widens:
        opcode = "sext" if source.kind == "i" else "zext"
    else:
        opcode = "trunc"
    return k.wrap(k.ir.cast(opcode, value.llvm, llvm_type(dtype, value.lanes)), dtype, value.lanes)


def _native_half_type(value: Vector) -> str | None:
    target = value.emitter.target
    if target.is_x86 and "f16c" not in target.features:
        return None
    return vector_type("half", value.lanes)


def _from_half(value: Vector) -> Vector:
    k = value.emitter
    if half := _native_half_type(value):
        halves = k.ir.cast("bitcast", value.llvm, half)
        return k.wrap(k.ir.cast("fpext", halves, llvm_type(F32, value.lanes)), F32, value.lanes)
    bits = value.view(I16).astype(I32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + k.select(magnitude >= 0x7C00, k.constant(2 * _EXPONENT_REBIAS, I32), _EXPONENT_REBIAS)
    subnormal = (magnitude.astype(F32) * 2.0**-24).view(I32)
    return (k.select(magnitude < 0x400, subnormal, normal) | (bits & (1 << 31))).view(F32)


def _to_half(value: Vector) -> Vector:
    k = value.emitter
    if half := _native_half_type(value):
        halves = k.ir.cast("fptrunc", value.llvm, half)
        return k.wrap(k.ir.cast("bitcast", halves, llvm_type(F16, value.lanes)), F16, value.lanes)
    magnitude = abs(value).view(I32)
    # Adding one half leaves a subnormal's bits, rounded by the adder, at the bottom of the mantissa.
    subnormal = (abs(value) + 0.5).view(I32) & 0x7FF
    to_nearest_even = 0xFFF + ((magnitude >> 13) & 1)
    normal = (magnitude - _EXPONENT_REBIAS + to_nearest_even) >> 13
    bits = k.select(magnitude < _SMALLEST_NORMAL_HALF, subnormal, normal)
    bits = k.select(magnitude >= _FIRST_OVERFLOWING_HALF, 0x7C00, bits)
    bits = k.select(value != value, 0x7E00, bits)
    return (bits | ((value.view(I32) >> 16) & 0x8000)).astype(U16).view(F16)
