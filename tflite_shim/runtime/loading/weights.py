"""A model's packed weights, stored once for all its signatures, variants, interpreters and processes.

They lie in packs, which never change. A compilation looks for each constant in the packs that exist, and puts those
that it does not find in a new one. A pack is its constants, then the key and offset of each, their number, and a
checksum that covers the pack's name too. Large tables that need no packing are read from the model's own bytes.
"""

from __future__ import annotations

import functools
import struct
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

from iree_core.hal.buffers import ALIGNMENT, Buffer
from iree_core.system import memory
from tflite_shim import cache
from tflite_shim.runtime.loading.model_file import Content, ModelFile, add_to_checksum, map_entry

if TYPE_CHECKING:
    from iree_core.compiler.ir.contents import Contents

_INDEX_ROW = struct.Struct("<16sQ")
_NUMBER = struct.Struct("<Q")
_LEAST_MAPPED = 128 << 10
_LEAST_LEFT_IN_MODEL = 4 << 20  # A start that uses the model's bytes has to check them all.
_MODEL = "model"

_open_packs: weakref.WeakValueDictionary[str, Pack] = weakref.WeakValueDictionary()


class Pack:
    def __init__(self, name: str, content: Content) -> None:
        self.name = name
        self.buffer = Buffer.over(np.frombuffer(content, np.uint8)) if name == _MODEL else Buffer.wrap(content)

    @functools.cached_property
    def offsets(self) -> dict[bytes, int]:
        end = self.buffer.length - 2 * _NUMBER.size
        size = self.buffer.load(end, _NUMBER.size) * _INDEX_ROW.size
        return dict(_INDEX_ROW.iter_unpack(self.buffer.array("u1", (size,), end - size).tobytes()))


def open_pack(name: str, model: ModelFile) -> Pack | None:
    """None if it is missing or damaged."""
    if name == _MODEL:
        return Pack(name, model.content())
    pack = _open_packs.get(name)
    if pack is None and (content := map_entry(name, _LEAST_MAPPED)) and _is_intact(name, content):
        pack = _open_packs[name] = Pack(name, content)
    return pack


class PackIndex:
    """Which of a model's packs holds each constant. Their names start with `prefix`."""

    def __init__(self, prefix: str, model: ModelFile) -> None:
        self.prefix, self.model = prefix, model
        self._names: set[str] = set()
        self._holders: dict[bytes, list[str]] = {}

    def refresh(self) -> list[Pack]:
        """Takes in the packs that are new, and gives them."""
        opened = []
        for name in [*_open_packs, *cache.entry_names(self.prefix, cache.WEIGHTS)]:
            if name not in self._names and name.startswith(self.prefix) and (pack := open_pack(name, self.model)):
                for key in pack.offsets:
                    self._holders.setdefault(key, []).append(name)
                self._names.add(name)
                opened.append(pack)
        return opened

    def holder(self, key: bytes) -> Pack | None:
        """A pack may have left the cache since."""
        return next(filter(None, (open_pack(name, self.model) for name in self._holders.get(key, ()))), None)


class PackWriter:
    """The weight store of one compilation. `keep(name, write, size)` may put the new pack in the cache."""

    def __init__(self, index: PackIndex, keep: Callable[[str, Callable[[Any], None], int], object]) -> None:
        self.packs: list[Pack] = []  # In the order of their numbers, once it has finished.
        self._keep = keep
        self._opened = index.refresh()  # Or each would be read and checked again.
        self._index, self._prefix, self._model = index, index.prefix, index.model
        self._model_pack = Pack(_MODEL, index.model.content())
        self._numbers: dict[Pack | None, int] = {}  # None is the new pack.
        self._new: list[tuple[int, Contents]] = []
        self._new_size = 0

    def place(self, contents: Contents) -> tuple[int, int]:
        if (offset := self._offset_in_model(contents)) is not None:
            return self._numbers.setdefault(self._model_pack, len(self._numbers)), offset
        pack = self._index.holder(contents.key)
        offset = self._new_size if pack is None else pack.offsets[contents.key]
        if pack is None:
            self._new.append((offset, contents))
            self._new_size += contents.size + -contents.size % ALIGNMENT
        return self._numbers.setdefault(pack, len(self._numbers)), offset

    def finish(self) -> None:
        self.packs = [pack or self._make_pack() for pack in self._numbers]

    def _offset_in_model(self, contents: Contents) -> int | None:
        array, model = contents.as_it_lies, self._model_pack.buffer
        if array is None or array.nbytes < _LEAST_LEFT_IN_MODEL or not array.flags.aligned:
            return None
        offset: int = array.ctypes.data - model.address
        return offset if 0 <= offset <= model.length - array.nbytes else None

    def _make_pack(self) -> Pack:
        digest = xxhash.xxh3_64_hexdigest(b"".join(contents.key for _, contents in self._new))
        name = f"{self._prefix}-{digest}{cache.WEIGHTS}"
        size = self._new_size + len(self._new) * _INDEX_ROW.size + 2 * _NUMBER.size
        self._keep(name, functools.partial(self._write, name), size)
        if (pack := open_pack(name, self._model)) is None:
            content = memory.allocate(size)
            self._write(name, content)
            pack = _open_packs[name] = Pack(name, content)
        return pack

    def _write(self, name: str, stream: Any) -> None:
        checksum = xxhash.xxh3_64(name.encode())

        def write(chunk: Any) -> None:
            checksum.update(chunk)
            stream.write(chunk)

        for _, contents in self._new:
            write(contents.make().data)
            write(bytes(-contents.size % ALIGNMENT))
        write(b"".join(_INDEX_ROW.pack(contents.key, offset) for offset, contents in self._new))
        write(_NUMBER.pack(len(self._new)))
        stream.write(checksum.digest())


def _is_intact(name: str, content: Content) -> bool:
    checksum, end = xxhash.xxh3_64(name.encode()), len(content) - _NUMBER.size
    add_to_checksum(checksum, content, end)
    return content[end:] == checksum.digest()
