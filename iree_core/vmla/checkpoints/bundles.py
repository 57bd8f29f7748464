"""The format of SaveV2 and RestoreV2: a table `PREFIX.index` of where each tensor lies, and files of their bytes."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from iree_core.dtypes import STRING, Array
from iree_core.protobuf import (
    Message,
    delimited_field,
    fixed_field,
    integer_field,
    read_shape,
    read_varint,
    shape_field,
    varint,
)
from iree_core.vmla.checkpoints.table import checksum, read_table, table_pieces
from iree_core.vmla.checkpoints.types import stored_type, type_number

INDEX_SUFFIX = b".index"
_SHARDS, _IS_BIG_ENDIAN, _VERSIONS = 1, 2, 3  # The fields of the header, whose key is empty.
_PRODUCER, _LEAST_CONSUMER, _VERSION = 1, 2, 1
_TYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CHECKSUM, _SLICES = range(1, 8)  # Those of a tensor's entry.
_CHECKSUM_BYTES = 4


def data_suffix(shard: int, shards: int) -> bytes:
    return b".data-%05d-of-%05d" % (shard, shards)


def bundle_pieces(tensors: Mapping[bytes, Array], shards: int = 1) -> tuple[list[bytes], Iterator[bytes]]:
    """The first file of data, which holds all, and the index."""
    if b"" in tensors:
        raise ValueError("a tensor has no name")
    records = {b"": integer_field(_SHARDS, shards) + delimited_field(_VERSIONS, integer_field(_PRODUCER, _VERSION))}
    pieces, offset = [], 0
    for name, x in tensors.items():
        stored, summed = _stored_strings(list(x.flat)) if x.dtype == STRING else [x.tobytes()] * 2
        described = integer_field(_TYPE, type_number(x.dtype)) + shape_field(_SHAPE, x.shape)
        placed = integer_field(_OFFSET, offset) + integer_field(_SIZE, len(stored))
        records[name] = described + placed + fixed_field(_CHECKSUM, checksum(summed))
        pieces.append(stored)
        offset += len(stored)
    return pieces, table_pieces(records)


def _stored_strings(strings: list[bytes]) -> list[bytes]:
    """The lengths, their checksum and the texts. For a checksum, the lengths count as words."""
    lengths = list(map(len, strings))
    words = struct.pack(f"<{len(lengths)}I", *lengths)
    rest = checksum(words) + b"".join(strings)
    return [b"".join(map(varint, lengths)) + rest, words + rest]


def _read_strings(stored: bytes, count: int) -> list[bytes]:
    lengths, position = [], 0
    for _ in range(count):
        length, position = read_varint(stored, position)
        lengths.append(length)
    starts = itertools.accumulate(lengths, initial=position + _CHECKSUM_BYTES)
    return [stored[start:stop] for start, stop in itertools.pairwise(starts)]


class Bundle:
    """`read_file` gives the contents of the file with a suffix."""

    def __init__(self, read_file: Callable[[bytes], bytes]) -> None:
        self._records, self._read_file = read_table(read_file(INDEX_SUFFIX)), read_file
        header = Message(self._records.pop(b"", b""))
        self.shards = header.integer(_SHARDS)
        if self.shards < 1 or header.integer(_IS_BIG_ENDIAN):
            raise ValueError("its index has no header, or it is big-endian")
        if header.message(_VERSIONS).integer(_LEAST_CONSUMER) > _VERSION:
            raise ValueError("it has a later version of the format")

    def read(self, name: bytes) -> Array | None:
        if name not in self._records:
            return None
        entry = Message(self._records[name])
        shape, dtype = read_shape(entry.message(_SHAPE)), stored_type(entry.integer(_TYPE))
        if shape is None or min(shape, default=0) < 0 or _SLICES in entry:
            raise ValueError(f"the tensor {name!r} is not stored in one piece")
        start, data = entry.integer(_OFFSET), self._read_file(data_suffix(entry.integer(_SHARD), self.shards))
        stored = summed = data[start : start + entry.integer(_SIZE)]
        if dtype == STRING:
            strings = _read_strings(stored, math.prod(shape))
            expected, summed = _stored_strings(strings)
            is_whole = expected == stored
        else:
            is_whole = len(stored) == math.prod(shape) * dtype.itemsize
        if not is_whole or checksum(summed) != entry.fixed(_CHECKSUM, "<u4").tobytes():
            raise ValueError(f"the tensor {name!r} is cut short, or its checksum does not match")
        return (np.array(strings, STRING) if dtype == STRING else np.frombuffer(stored, dtype)).reshape(shape)
