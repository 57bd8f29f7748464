"""Finds the constants of a compilation in a model's packs, and puts the others in a new one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import xxhash

from iree_core.compiler.ir.contents import Contents
from iree_core.hal.buffers import ALIGNMENT
from iree_core.system import memory
from tflite_shim import cache
from tflite_shim.runtime.loading.model_file import ModelFile
from tflite_shim.runtime.loading.weights import INDEX_ROW, MODEL, NUMBER, Pack, open_pack, open_packs

_LEAST_LEFT_IN_MODEL = 4 << 20  # A start that uses the model's bytes has to check them all.


class PackIndex:
    """Which of a model's packs holds each constant. Their names start with `prefix`."""

    def __init__(self, prefix: str, model: ModelFile) -> None:
        self.prefix, self.model = prefix, model
        self._names: set[str] = set()
        self._holders: dict[bytes, list[str]] = {}

    def refresh(self) -> list[Pack]:
        """Takes in the packs that are new, and gives them."""
        opened = []
        for name in [*open_packs, *cache.entry_names(self.prefix, cache.WEIGHTS)]:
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
        self._model_pack = Pack(MODEL, index.model.content())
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
        size = self._new_size + len(self._new) * INDEX_ROW.size + 2 * NUMBER.size
        self._keep(name, functools.partial(self._write, name), size)
        if (pack := open_pack(name, self._model)) is None:
            content = memory.allocate(size)
            self._write(name, content)
            pack = open_packs[name] = Pack(name, content)
        return pack

    def _write(self, name: str, stream: Any) -> None:
        checksum = xxhash.xxh3_64(name.encode())

        def write(chunk: Any) -> None:
            checksum.update(chunk)
            stream.write(chunk)

        for _, contents in self._new:
            write(contents.make().data)
            write(bytes(-contents.size % ALIGNMENT))
        write(b"".join(INDEX_ROW.pack(contents.key, offset) for offset, contents in self._new))
        write(NUMBER.pack(len(self._new)))
        stream.write(checksum.digest())
