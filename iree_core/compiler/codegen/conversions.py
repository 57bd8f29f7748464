"""Conversions between element types, none of which needs a run-time library."""

from __future__ import annotations

from typing import TYPE_CHECKING

from iree_core.compiler.codegen.dtypes import DType, boolean, f16, f32, i16, i32, llvm_type, u16
from iree_core.compiler.codegen.llvm_text import (
    vector_type,
)

if TYPE_CHECKING:
    from iree_core.compiler.codegen.values import Value

_EXPONENT_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL_HALF = 113 << 23  # As float32 bits, like the next one.
_FIRST_OVERFLOWING_HALF = 143 << 23


def convert(value: Value, dtype: DType) -> Value:
    source, k = value.dtype, value.emitter
    if source == dtype:
        return value
    if source == f16:
        return _from_half(value).astype(dtype)
    if dtype == f16:
        return _to_half(value.astype(f32))
    if dtype == boolean:
        return value != 0
    if "f" in (source.kind, dtype.kind) and min(source.itemsize, dtype.itemsize) < i32.itemsize:
        return value.astype(i32).astype(dtype)  # Vector units convert only 32-bit integers.

    sizes = {source.itemsize, dtype.itemsize}
    if sizes == {1, 4} and source != boolean and value.lanes > 1 and k.target.narrows_by_halves:
        # LLVM would look the bytes up in a table, before it sees what cancels.
        return value.astype(i16).astype(dtype)

    widens = source.itemsize < dtype.itemsize or source == boolean
    if source.kind == "f":
        opcode = {"f": "fpext" if widens else "fptrunc", "i": "fptosi", "u": "fptoui"}[dtype.kind]
    elif dtype.kind == "f":
        opcode = "sitofp" if source.kind == "i" else "uitofp"
    elif widens:
        opcode = "sext" if source.kind == "i" else "zext"
    else:
        opcode = "trunc"
    return k.wrap(k.ir.cast(opcode, value.llvm, llvm_type(dtype, value.lanes)), dtype, value.lanes)


def _native_half_type(value: Value) -> str | None:
    target = value.emitter.target
    if target.is_x86 and "f16c" not in target.features:
        return None
    return vector_type("half", value.lanes)


def _from_half(value: Value) -> Value:
    k = value.emitter
    if half := _native_half_type(value):
        halves = k.ir.cast("bitcast", value.llvm, half)
        return k.wrap(k.ir.cast("fpext", halves, llvm_type(f32, value.lanes)), f32, value.lanes)
    bits = value.view(i16).astype(i32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + k.select(magnitude >= 0x7C00, k.constant(2 * _EXPONENT_REBIAS, i32), _EXPONENT_REBIAS)
    subnormal = (magnitude.astype(f32) * 2.0**-24).view(i32)
    return (k.select(magnitude < 0x400, subnormal, normal) | (bits & (1 << 31))).view(f32)


def _to_half(value: Value) -> Value:
    k = value.emitter
    if half := _native_half_type(value):
        halves = k.ir.cast("fptrunc", value.llvm, half)
        return k.wrap(k.ir.cast("bitcast", halves, llvm_type(f16, value.lanes)), f16, value.lanes)
    magnitude = abs(value).view(i32)
    # Adding one half leaves a subnormal's bits, rounded by the adder, at the bottom of the mantissa.
    subnormal = (abs(value) + 0.5).view(i32) & 0x7FF
    to_nearest_even = 0xFFF + ((magnitude >> 13) & 1)
    normal = (magnitude - _EXPONENT_REBIAS + to_nearest_even) >> 13
    bits = k.select(magnitude < _SMALLEST_NORMAL_HALF, subnormal, normal)
    bits = k.select(magnitude >= _FIRST_OVERFLOWING_HALF, 0x7C00, bits)
    bits = k.select(value != value, 0x7E00, bits)
    return (bits | ((value.view(i32) >> 16) & 0x8000)).astype(u16).view(f16)
