"""How the file's tensor types are held in NumPy and stored in buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

NUMPY_TYPES: dict[str, type[Any]] = {
    "BOOL": np.bool_,
    "INT2": np.int8,
    "INT4": np.int8,
    "INT8": np.int8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "UINT4": np.uint8,
    "UINT8": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
    "FLOAT16": np.float16,
    "FLOAT32": np.float32,
    "FLOAT64": np.float64,
    "COMPLEX64": np.complex64,
    "COMPLEX128": np.complex128,
    # NumPy lacks these three, so they are held as their bits.
    "BFLOAT16": np.uint16,
    "FLOAT8_E4M3FN": np.uint8,
    "FLOAT8_E5M2": np.uint8,
    "STRING": np.bytes_,
    "RESOURCE": np.object_,
    "VARIANT": np.object_,
}

STORED_BITS: dict[str, int] = {
    name: 8 * np.dtype(scalar).itemsize for name, scalar in NUMPY_TYPES.items() if scalar not in (np.bytes_, np.object_)
} | {"INT2": 2, "INT4": 4, "UINT4": 4}
"""The width of an element in a buffer, for the types that have a fixed one."""


def stored_size(type_name: str, count: int) -> int:
    """The bytes that `count` elements of a fixed-width type take in a buffer."""
    return (count * STORED_BITS[type_name] + 7) // 8


def first_value(type_name: str, zero_points: Sequence[int]) -> int:
    """What each element of a variable tensor starts as."""
    return zero_points[0] if type_name == "INT8" and zero_points else 0
