"""The values of constant tensors as read-only arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_shim.file.sparse import densify
from tflite_shim.file.tensor_types import NUMPY_TYPES, STORED_BITS, stored_size

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_shim.file.records import StoredTensor

__all__ = ["NUMPY_TYPES", "constant_array", "packed_values", "stored_bytes", "with_data"]


def constant_array(tensor: StoredTensor) -> NDArray[Any] | None:
    """A constant's value in its dense shape, aligned and read-only; None for a tensor without data.

    Types narrower than a byte take one byte for each element, and strings are `bytes` objects.
    """
    values = packed_values(tensor)
    if values is None:
        return None
    try:
        if tensor.sparsity is not None:
            values = densify(values, tensor.shape, tensor.sparsity)
        values = values.reshape(tensor.shape)
    except ValueError as error:
        raise ValueError(f"Invalid constant {tensor.name!r}: {error}") from None
    values.flags.writeable = False
    return values


def packed_values(tensor: StoredTensor) -> NDArray[Any] | None:
    """The stored elements of a constant in one dimension: for a sparse tensor, only those that it keeps."""
    if tensor.data is None:
        return None
    if tensor.type == "STRING":
        values = _read_strings(tensor.name, tensor.data)
    elif tensor.type in STORED_BITS:
        stored_count = 8 * len(tensor.data) // STORED_BITS[tensor.type]
        values = _read_numbers(tensor.type, tensor.data, stored_count if tensor.sparsity else math.prod(tensor.shape))
    else:
        raise ValueError(f"Invalid constant {tensor.name!r}: a {tensor.type} tensor cannot hold data")
    values.flags.writeable = False
    return values


def with_data(content: Any, edits: Iterable[tuple[StoredTensor, bytes]]) -> bytes:
    """A copy of the file that these constants were read from, with other data for them."""
    original = np.frombuffer(content, np.uint8)
    edited = original.copy()
    for tensor, data in edits:
        start = np.frombuffer(tensor.data or b"", np.uint8).ctypes.data - original.ctypes.data
        edited[start : start + len(data)] = np.frombuffer(data, np.uint8)
    return edited.tobytes()


def stored_bytes(tensor: StoredTensor, value: NDArray[Any]) -> bytes:
    """The data that gives a constant `value`, which has its type and shape."""
    if tensor.sparsity is not None or tensor.type not in STORED_BITS:
        raise ValueError(f"Cannot set tensor: {tensor.name!r} is a sparse constant, or one of strings.")
    bits, values = STORED_BITS[tensor.type], value.astype(NUMPY_TYPES[tensor.type]).reshape(-1)
    if bits >= 8:
        return values.tobytes()
    low_bits = np.unpackbits(values.view(np.uint8)[:, None], axis=1, count=bits, bitorder="little")
    data = np.packbits(low_bits, bitorder="little").tobytes()
    if not np.array_equal(_read_numbers(tensor.type, memoryview(data), values.size), values):
        raise ValueError(f"Cannot set tensor: the values do not fit the {tensor.type} constant {tensor.name!r}.")
    return data


def _read_numbers(type_name: str, data: memoryview, count: int) -> NDArray[Any]:
    dtype = np.dtype(NUMPY_TYPES[type_name])
    stored = np.frombuffer(data, np.uint8, stored_size(type_name, count))
    if type_name == "BOOL":
        return np.not_equal(stored, 0)  # Kernels rely on true being exactly 1.
    bits = STORED_BITS[type_name]
    if bits >= 8:
        return np.require(stored.view(dtype), requirements="A")
    # The first element is in the lowest bits. Moving each to the top and back extends its sign.
    unpacked = np.empty((len(stored), 8 // bits), dtype)
    for position in range(8 // bits):
        unpacked[:, position] = (stored << (8 - bits * (position + 1))).view(dtype) >> (8 - bits)
    return unpacked.reshape(-1)[:count]


def _read_strings(name: str, data: memoryview) -> NDArray[np.object_]:
    """A string buffer is a count, the offset of each string and of the end, and then the bytes."""
    count = int.from_bytes(data[:4], "little")
    header_size = 4 * (count + 2)
    if header_size > len(data):
        raise ValueError(f"Invalid constant {name!r}: {count} strings do not fit in {len(data)} bytes")
    offsets = np.frombuffer(data, "<u4", count + 1, 4).tolist()
    if any(start > end for start, end in pairwise([header_size, *offsets, len(data)])):
        raise ValueError(f"Invalid constant {name!r}: its string offsets are out of order or out of range")
    return np.array([bytes(data[start:end]) for start, end in pairwise(offsets)], dtype=object)
