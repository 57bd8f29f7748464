"""The element types of tensors, for the importer, the compiler, its generators and the NumPy kernels alike."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = "np.ndarray[Any, Any]"
DType: TypeAlias = "np.dtype[Any]"

BOOL: DType = np.dtype(np.bool_)
I8: DType = np.dtype(np.int8)
I16: DType = np.dtype(np.int16)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U8: DType = np.dtype(np.uint8)
U16: DType = np.dtype(np.uint16)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
F16: DType = np.dtype(np.float16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
C64: DType = np.dtype(np.complex64)
C128: DType = np.dtype(np.complex128)
BF16: DType = np.dtype([("bfloat16", np.uint16)])  # NumPy has none; the field holds the bits.
NIBBLES: DType = np.dtype([("nibbles", np.uint8)])  # Two int4 that follow each other, the first in the low bits.
STRING: DType = np.dtype(object)  # Elements are `bytes`.
RESOURCE: DType = np.dtype([("resource", object)])  # Kernels get the mutable `HostValue` itself.

_SPECIAL = {"bfloat16": BF16, "nibbles": NIBBLES, "string": STRING, "resource": RESOURCE}


def integer_type(itemsize: int, signed: bool = True) -> DType:
    return np.dtype(f"{'i' if signed else 'u'}{itemsize}")


@functools.cache
def dtype_name(dtype: DType) -> str:
    return next((name for name, special in _SPECIAL.items() if dtype == special), dtype.name)


def dtype_named(name: str) -> DType:
    return _SPECIAL[name] if name in _SPECIAL else np.dtype(name)


def unpack_nibbles(pairs: Array) -> Array:
    """As int8, with the last axis twice as long."""
    both = pairs.view(I8)
    return np.stack([(both << 4) >> 4, both >> 4], axis=-1).reshape(*pairs.shape[:-1], 2 * pairs.shape[-1])


def pack_nibbles(values: Array) -> Array:
    return np.ascontiguousarray((values[..., ::2] & 15) | (values[..., 1::2] << 4)).view(NIBBLES)
