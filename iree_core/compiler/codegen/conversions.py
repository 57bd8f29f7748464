"""Conversions between element types, none of which needs a run-time library."""

from __future__ import annotations

from iree_core.compiler.codegen.emitter import Emitter
from iree_core.compiler.codegen.llvm_text import vector_type
from iree_core.compiler.codegen.llvm_types import llvm_type
from iree_core.compiler.codegen.values import Vector
from iree_core.dtypes import BOOL, F16, F32, I16, I32, U16, DType

_EXPONENT_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL_HALF = 113 << 23  # As float32 bits, like the next one.
_FIRST_OVERFLOWING_HALF = 143 << 23


class Conversions(Emitter):
    def convert(self, value: Vector, dtype: DType) -> Vector:
        source = value.dtype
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

        widens = source.itemsize < dtype.itemsize or source == BOOL
        if source.kind == "f":
            opcode = {"f": "fpext" if widens else "fptrunc", "i": "fptosi", "u": "fptoui"}[dtype.kind]
        elif dtype.kind == "f":
            opcode = "sitofp" if source.kind == "i" else "uitofp"
        elif widens:
            opcode = "sext" if source.kind == "i" else "zext"
        else:
            opcode = "trunc"
        return self.wrap(self.ir.cast(opcode, value.llvm, llvm_type(dtype, value.lanes)), dtype, value.lanes)


def _from_half(value: Vector) -> Vector:
    k = value.emitter
    if k.target.converts_halves:
        halves = k.ir.cast("bitcast", value.llvm, vector_type("half", value.lanes))
        return k.wrap(k.ir.cast("fpext", halves, llvm_type(F32, value.lanes)), F32, value.lanes)
    bits = value.view(I16).astype(I32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + k.select(magnitude >= 0x7C00, k.constant(2 * _EXPONENT_REBIAS, I32), _EXPONENT_REBIAS)
    subnormal = (magnitude.astype(F32) * 2.0**-24).view(I32)
    return (k.select(magnitude < 0x400, subnormal, normal) | (bits & (1 << 31))).view(F32)


def _to_half(value: Vector) -> Vector:
    k = value.emitter
    if k.target.converts_halves:
        halves = k.ir.cast("fptrunc", value.llvm, vector_type("half", value.lanes))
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
