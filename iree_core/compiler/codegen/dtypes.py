"""Element types of kernel values, and their LLVM counterparts."""

from __future__ import annotations

import functools
import struct
from typing import Any, TypeAlias

import numpy as np

from iree_core.compiler.codegen.dialect import splat_text
from iree_core.compiler.codegen.llvm_text import (
    Term,
    vector_type,
)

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


def integer_type(itemsize: int, signed: bool = True) -> DType:
    return np.dtype(f"{'i' if signed else 'u'}{itemsize}")


@functools.cache
def llvm_type(dtype: DType, lanes: int = 1) -> str:
    """One lane is a scalar. float16 is only a storage format, so it travels as its bits."""
    if lanes > 1:
        return vector_type(llvm_type(dtype), lanes)
    if dtype == boolean:
        return "i1"
    if dtype.kind in "iu" or dtype == f16:
        return f"i{8 * dtype.itemsize}"
    if dtype in (f32, f64):
        return "float" if dtype == f32 else "double"
    raise TypeError(f"kernels cannot hold values of type {dtype}")


def mangled(dtype: DType, lanes: int) -> str:
    """The suffix by which an overloaded intrinsic names this type."""
    element = llvm_type(dtype) if dtype not in (f32, f64) else f"f{8 * dtype.itemsize}"
    return element if lanes == 1 else f"v{lanes}{element}"


def llvm_constant(number: float, dtype: DType, lanes: int = 1) -> Term:
    """`number` in every lane. Integers wrap to the width of the type."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            rounded = dtype.type(number)
        # LLVM spells a float of either width by the bits of the equal double.
        text = str(rounded.view(u16)) if dtype == f16 else f"0x{struct.pack('>d', rounded).hex()}"
    elif isinstance(number, float | np.floating):
        raise TypeError(f"{number} is not a value of type {dtype}")
    else:
        text = str(int(number) % (2 if dtype == boolean else 1 << 8 * dtype.itemsize))
    scalar = Term(llvm_type(dtype), text)
    return scalar if lanes == 1 else Term(llvm_type(dtype, lanes), splat_text(scalar, lanes))
