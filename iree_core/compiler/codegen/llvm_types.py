"""How LLVM spells element types and their constants."""

from __future__ import annotations

import functools
import struct

import numpy as np

from iree_core.compiler.codegen.dialect import splat_text
from iree_core.compiler.codegen.llvm_text import LlvmValue, vector_type
from iree_core.dtypes import BOOL, F16, F32, F64, U16, DType


@functools.cache
def llvm_type(dtype: DType, lanes: int = 1) -> str:
    """One lane is a scalar. To most targets float16 is only a storage format, so it travels as its bits."""
    if lanes > 1:
        return vector_type(llvm_type(dtype), lanes)
    if dtype == BOOL:
        return "i1"
    if dtype.kind in "iu" or dtype == F16:
        return f"i{8 * dtype.itemsize}"
    if dtype in (F32, F64):
        return "float" if dtype == F32 else "double"
    raise TypeError(f"kernels cannot hold values of type {dtype}")


def mangled(dtype: DType, lanes: int, *, as_number: bool = False) -> str:
    """The suffix by which an overloaded intrinsic names this type."""
    is_float = dtype.kind == "f" and (as_number or dtype != F16)
    element = f"f{8 * dtype.itemsize}" if is_float else llvm_type(dtype)
    return element if lanes == 1 else f"v{lanes}{element}"


def llvm_constant(number: float, dtype: DType, lanes: int = 1) -> LlvmValue:
    """`number` in every lane. Integers wrap to the width of the type."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            rounded = dtype.type(number)
        # LLVM spells a float of either width by the bits of the equal double.
        text = str(rounded.view(U16)) if dtype == F16 else f"0x{struct.pack('>d', rounded).hex()}"
    elif isinstance(number, float | np.floating):
        raise TypeError(f"{number} is not a value of type {dtype}")
    else:
        text = str(int(number) % (2 if dtype == BOOL else 1 << 8 * dtype.itemsize))
    scalar = LlvmValue(llvm_type(dtype), text)
    return scalar if lanes == 1 else LlvmValue(llvm_type(dtype, lanes), splat_text(scalar, lanes))
