"""The format of Save and Restore: one table of `SavedTensorSlices` messages.

The record with the empty key lists the tensors. Each has a record of its own, with a `TensorProto` of its elements.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from iree_core.dtypes import BF16, F16, I64, STRING, U16, Array, DType, dtype_name
from iree_core.protobuf import Message, delimited_field, integer_field, read_shape, shape_field, varint
from iree_core.vmla.checkpoints.table import read_table, table_pieces
from iree_core.vmla.checkpoints.types import stored_type, type_number

_META, _DATA = 1, 2  # The fields of SavedTensorSlices.
_TENSORS, _VERSIONS = 1, 2  # Of its meta.
_NAME, _SHAPE, _TYPE, _SLICES = 1, 2, 3, 4  # Of each tensor there.
_DATA_SLICE, _DATA_TENSOR = 2, 3  # Of its data, after the name.
_EXTENT = 1  # Of a slice. One that is empty takes a whole axis.
_PRODUCER, _LEAST_CONSUMER, _VERSION = 1, 2, 1
_VALUE_FIELDS = {
    "float32": 5, "float64": 6, "string": 8, "complex64": 9, "int64": 10, "bool": 11, "complex128": 12, "float16": 13,
    "bfloat16": 13, "uint32": 16, "uint64": 17,
}  # fmt: skip
_SMALL_INTEGERS = 7
_WHOLE_EXTENT = b"\x80\x7f"  # A start of 0 and a length of -1, in the code that keeps keys in order.
_LARGEST_MESSAGE = 2**31 - 1


def file_pieces(tensors: Mapping[bytes, Array]) -> Iterator[bytes]:
    listed, records = [], {}
    for name, x in tensors.items():
        named, whole = delimited_field(_NAME, name), delimited_field(_EXTENT) * x.ndim
        described = shape_field(_SHAPE, x.shape), integer_field(_TYPE, type_number(x.dtype))
        listed.append(delimited_field(_TENSORS, named, *described, delimited_field(_SLICES, whole)))
        fields = named, delimited_field(_DATA_SLICE, whole), delimited_field(_DATA_TENSOR, _encoded(x))
        records[_key(name, x.ndim)] = record = delimited_field(_DATA, *fields)
        if len(record) > _LARGEST_MESSAGE:
            raise ValueError(f"the tensor {name!r} takes more than the 2 GiB that the format allows")
    records[b""] = delimited_field(_META, *listed, delimited_field(_VERSIONS, integer_field(_PRODUCER, _VERSION)))
    return table_pieces(records)


class SlicesFile:
    def __init__(self, data: bytes) -> None:
        self._records = read_table(data)
        if b"" not in self._records or _META not in (first := Message(self._records[b""])):
            raise ValueError("it does not list its tensors")
        meta = first.message(_META)
        if meta.message(_VERSIONS).integer(_LEAST_CONSUMER) > _VERSION:
            raise ValueError("it has a later version of the format")
        self._listed = {tensor.string(_NAME): tensor for tensor in meta.messages(_TENSORS)}

    def read(self, name: bytes) -> Array | None:
        if name not in self._listed:
            return None
        listed = self._listed[name]
        shape, dtype = read_shape(listed.message(_SHAPE)), stored_type(listed.integer(_TYPE))
        record = None if shape is None else self._records.get(_key(name, len(shape)))
        if shape is None or record is None:
            raise ValueError(f"the tensor {name!r} is not stored in one piece")
        elements = _decoded(Message(record).message(_DATA).message(_DATA_TENSOR), dtype)
        if min(shape, default=0) < 0 or elements.size != math.prod(shape):
            raise ValueError(f"the tensor {name!r} has {elements.size} elements for the shape {list(shape)}")
        return elements.reshape(shape)


def _key(name: bytes, rank: int) -> bytes:
    escaped = b"".join({0x00: b"\x00\xff", 0xFF: b"\xff\x00"}.get(byte, bytes([byte])) for byte in name)
    return b"\x00" + escaped + b"\x00\x01" + (bytes([1, rank]) if rank else b"\x00") + _WHOLE_EXTENT * rank


def _is_stored_raw(dtype: DType) -> bool:
    return dtype.kind in "fc" and dtype != F16


def _encoded(x: Array) -> bytes:
    field = _VALUE_FIELDS.get(dtype_name(x.dtype), _SMALL_INTEGERS)
    if x.dtype == STRING:
        return b"".join(delimited_field(field, text) for text in x.flat)
    if _is_stored_raw(x.dtype):
        return delimited_field(field, x.tobytes())
    numbers = x.ravel().view(U16) if x.dtype in (F16, BF16) else x.ravel()
    return delimited_field(field, b"".join(map(varint, numbers.tolist())))


def _decoded(tensor: Message, dtype: DType) -> Array:
    field = _VALUE_FIELDS.get(dtype_name(dtype), _SMALL_INTEGERS)
    if dtype == STRING:
        return np.array(tensor.strings(field), STRING)
    if _is_stored_raw(dtype):
        return tensor.fixed(field, np.finfo(dtype).dtype.str).view(dtype)
    numbers = np.array(tensor.integers(field), I64)
    return numbers.astype(U16).view(dtype) if dtype in (F16, BF16) else numbers.astype(dtype)
