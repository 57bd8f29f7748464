"""Element types of kernel values, and their LLVM counterparts."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from iree_core.compiler.codegen.dialect import splat_text

DType: TypeAlias = "np.dtype[Any]"

boolean: DType = np.dtype(np.bool_)
i8: DType = np.dtype(np.int8)
i16: DType = np.dtype(np.int16)
i32: DType = np.dtype(np.int32)
i64: DType = np.dtype(np.int64)
u8: DType = np.dtype(np.uint8)
u16: DType = np.dtype(np.uint16)
u32: DType = np.dtype(np.uint32)
u64: DType = np.dtype(np.uint64)
f16: DType = np.dtype(np.float16)
f32: DType = np.dtype(np.float32)
f64: DType = np.dtype(np.float64)

POINTER = ir.PointerType()
VOID = ir.VoidType()


def integer_type(itemsize: int, signed: bool = True) -> DType:
    return np.dtype(f"{'i' if signed else 'u'}{itemsize}")


@functools.cache
def llvm_type(dtype: DType, lanes: int = 1) -> ir.Type:
    """One lane is a scalar. float16 is only a storage format, so it travels as its bits."""
    if lanes > 1:
        return ir.VectorType(llvm_type(dtype), lanes)
    if dtype == boolean:
        return ir.IntType(1)
    if dtype.kind in "iu" or dtype == f16:
        return ir.IntType(8 * dtype.itemsize)
    if dtype == f32:
        return ir.FloatType()
    if dtype == f64:
        return ir.DoubleType()
    raise TypeError(f"kernels cannot hold values of type {dtype}")


def mangled(dtype: DType, lanes: int) -> str:
    """The suffix by which an overloaded intrinsic names this type."""
    element = str(llvm_type(dtype)) if dtype not in (f32, f64) else f"f{8 * dtype.itemsize}"
    return element if lanes == 1 else f"v{lanes}{element}"


def llvm_constant(number: float, dtype: DType, lanes: int = 1) -> ir.Constant:
    """`number` in every lane. Integers wrap to the width of the type."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            rounded = dtype.type(number)
        scalar = ir.Constant(llvm_type(dtype), int(rounded.view(u16)) if dtype == f16 else float(rounded))
    elif isinstance(number, float | np.floating):
        raise TypeError(f"{number} is not a value of type {dtype}")
    else:
        bits = 1 if dtype == boolean else 8 * dtype.itemsize
        scalar = ir.Constant(llvm_type(dtype), int(number) % (1 << bits))
    if lanes == 1:
        return scalar
    return formatted_constant(llvm_type(dtype, lanes), splat_text(scalar, lanes))


def formatted_constant(kind: ir.Type, text: str) -> ir.Constant:
    """A vector constant in a spelling that is shorter, and so faster, than llvmlite's list of elements."""
    constant = ir.FormattedConstant(kind, text)
    constant.constant = text  # The constructor has taken it for one element, and repeated it.
    return constant
