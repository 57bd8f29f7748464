"""LevelDB's sorted table, in which both formats keep their records.

Blocks of entries are followed by an index of the blocks and a footer. Each block ends in a checksum.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping

import google_crc32c

from iree_core.protobuf import read_varint, varint

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES = 48
_UNCOMPRESSED = b"\0"
_WORD = struct.Struct("<I")
_CHECKSUM_OFFSET = 0xA282EAD8
_MOST_KEY_GROWTH = 64  # Keys share their starts, so a damaged block could describe far more than it holds.


def checksum(*pieces: bytes) -> bytes:
    """CRC-32C, masked so that a checksum of data with checksums in it is still a good one."""
    crc = 0
    for piece in pieces:
        crc = google_crc32c.extend(crc, piece)
    return _WORD.pack(((crc >> 15 | crc << 17) + _CHECKSUM_OFFSET) % 2**32)


def read_table(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise ValueError("it is no TensorFlow checkpoint, or it is cut short")
    footer = data[-_FOOTER_BYTES:]
    _, _, index_handle = _place(footer)
    records, end = dict[bytes, bytes](), 0
    for _, handle in _entries(data, *_place(footer, index_handle)[:2]):
        start, size, _ = _place(handle)
        if start < end:
            raise ValueError("its blocks overlap")
        records.update(_entries(data, start, size))
        end = start + size
    return records


def table_pieces(records: Mapping[bytes, bytes]) -> Iterator[bytes]:
    """The file, with a block for each record."""
    written, handles = 0, {}
    for key in sorted(records):
        block = _block({key: records[key]})
        handles[key] = varint(written) + varint(len(block))
        yield from (block, _UNCOMPRESSED, checksum(block, _UNCOMPRESSED))
        written += len(block) + len(_UNCOMPRESSED) + _WORD.size
    footer = b""
    for block in (_block({}), _block(handles)):  # The first lists blocks of metadata, of which there are none.
        footer += varint(written) + varint(len(block))
        yield from (block, _UNCOMPRESSED, checksum(block, _UNCOMPRESSED))
        written += len(block) + len(_UNCOMPRESSED) + _WORD.size
    yield footer.ljust(_FOOTER_BYTES - len(_MAGIC), b"\0") + _MAGIC


def _place(handle: bytes, position: int = 0) -> tuple[int, int, int]:
    """A block's start and size, and where its handle ends."""
    start, position = read_varint(handle, position)
    return start, *read_varint(handle, position)


def _entries(data: bytes, start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    end = start + size
    block, compression = data[start:end], data[end : end + 1]
    if start < 0 or size < _WORD.size or checksum(block, compression) != data[end + 1 : end + 1 + _WORD.size]:
        raise ValueError("a checksum does not match")
    if compression != _UNCOMPRESSED:
        raise ValueError("it is compressed, which is not supported")
    (restarts,) = _WORD.unpack(block[-_WORD.size :])
    position, stop, key, allowance = 0, size - (restarts + 1) * _WORD.size, b"", size * _MOST_KEY_GROWTH
    while position < stop:
        shared, position = read_varint(block, position)
        own, position = read_varint(block, position)
        length, position = read_varint(block, position)
        allowance -= shared
        if min(shared, own, length, allowance) < 0 or shared > len(key) or position + own + length > stop:
            raise ValueError("an entry is malformed")
        key, position = key[:shared] + block[position : position + own], position + own + length
        yield key, block[position - length : position]


def _block(records: Mapping[bytes, bytes]) -> bytes:
    """No key shares its start with the one before, so each is a point from which a search may restart."""
    pieces, restarts, size = [], [], 0
    for key, value in records.items():
        restarts.append(size)
        pieces += [varint(0) + varint(len(key)) + varint(len(value)) + key, value]
        size += len(pieces[-2]) + len(value)
    restarts = restarts or [0]
    return b"".join([*pieces, *map(_WORD.pack, [*restarts, len(restarts)])])
