"""A model's packed weights, stored once for all its signatures, variants, interpreters and processes.

They lie in packs, which never change. A compilation looks for each constant in the packs that exist, and puts those
that it does not find in a new one. A pack is its constants, then the key and offset of each, their number, and a
checksum that covers the pack's name too. Large tables that need no packing are read from the model's own bytes.
"""

from __future__ import annotations

import functools
import struct
import weakref

import numpy as np
import xxhash

from iree_core.hal.buffers import Buffer
from tflite_shim.runtime.loading.model_file import Content, ModelFile, add_to_checksum, map_entry

INDEX_ROW = struct.Struct("<16sQ")
NUMBER = struct.Struct("<Q")
_LEAST_MAPPED = 128 << 10
MODEL = "model"

open_packs: weakref.WeakValueDictionary[str, Pack] = weakref.WeakValueDictionary()


class Pack:
    def __init__(self, name: str, content: Content) -> None:
        self.name = name
        self.buffer = Buffer.over(np.frombuffer(content, np.uint8)) if name == MODEL else Buffer.wrap(content)

    @functools.cached_property
    def offsets(self) -> dict[bytes, int]:
        end = self.buffer.length - 2 * NUMBER.size
        size = self.buffer.load(end, NUMBER.size) * INDEX_ROW.size
        return dict(INDEX_ROW.iter_unpack(self.buffer.array("u1", (size,), end - size).tobytes()))


def open_pack(name: str, model: ModelFile) -> Pack | None:
    """None if it is missing or damaged."""
    if name == MODEL:
        return Pack(name, model.content())
    pack = open_packs.get(name)
    if pack is None and (content := map_entry(name, _LEAST_MAPPED)) and _is_intact(name, content):
        pack = open_packs[name] = Pack(name, content)
    return pack


def _is_intact(name: str, content: Content) -> bool:
    checksum, end = xxhash.xxh3_64(name.encode()), len(content) - NUMBER.size
    add_to_checksum(checksum, content, end)
    return content[end:] == checksum.digest()
