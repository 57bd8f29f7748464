"""The bytes of a model as they were when it was loaded, whatever happens to its file afterwards."""

from __future__ import annotations

import errno
import mmap
import os
from collections.abc import Callable
from typing import IO

import xxhash

from iree_core.system import files, memory
from tflite_shim import cache
from tflite_shim.file.heads import is_model, read_head
from tflite_shim.file.paths import open_model, outer_file

LARGE = 1 << 20
"""From this size on, files are mapped from the cache instead of being held in memory."""

_CHUNK = 1 << 17
_CHECKED_AT_ONCE = 32 << 20

Content = bytes | mmap.mmap


class Source:
    """The file that a model was read from."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.path: str = os.path.abspath(stream.name)
        self._status = os.fstat(stream.fileno())

    def is_public(self) -> bool:
        return files.everyone_can_read(outer_file(self.path), self._status)


class ModelFile:
    """A warm start needs only `digest`. So a large file is not held: a copy in the cache stands by instead."""

    def __init__(self, digest: str, content: Content, source: Source | None = None) -> None:
        self.digest = digest
        self._content, self._source = content, source
        self._is_checked = isinstance(content, bytes)

    @classmethod
    def of(cls, content: bytes, source: Source | None = None) -> ModelFile:
        return cls(xxhash.xxh3_128_hexdigest(content), content, source)

    @classmethod
    def read(cls, stream: IO[bytes]) -> ModelFile:
        """The stream is from `open_model`, and may be only a part of its file."""
        source, size = Source(stream), _size(stream)
        if size >= LARGE and is_model(read_head(stream)):
            digest = _digest_while(stream, lambda _: None)
            copy = _map_copy(digest, size) or _copy_to_cache(stream, digest, source)
            if copy is not None:
                return cls(digest, copy, source)
        stream.seek(0)
        return cls.of(stream.read(), source)

    def is_public(self) -> bool:
        """Whether all users may read what is made of it. Bytes that a program hands over may come from anywhere."""
        return self._source is not None and self._source.is_public()

    def content(self) -> Content:
        if not self._is_checked:
            # Reading past the end of a copy that has been cut short would end the process.
            is_cut = cache.entry_size(self.digest + cache.MODEL) not in (None, len(self._content))
            if is_cut or not self._matches(self._content):
                self._content = b""  # Windows replaces no file that is mapped.
                self._content = self._read_again()
            self._is_checked = True
        return self._content

    def release_pages(self) -> None:
        """Gives back the memory of a mapped copy. It is read again where it is next used."""
        if isinstance(self._content, mmap.mmap):
            memory.release_pages(self._content)

    def _read_again(self) -> Content:
        assert self._source is not None
        path = self._source.path
        with open_model(path) as stream:
            content = _copy_to_cache(stream, self.digest, self._source)
            if content is None or not self._matches(content):
                stream.seek(0)
                content = stream.read()
        if not self._matches(content):
            raise ValueError(f"{path!r} has changed since it was loaded, and its copy in the cache is damaged.")
        return content

    def _matches(self, content: Content) -> bool:
        digest = xxhash.xxh3_128()
        add_to_checksum(digest, content, len(content))
        return digest.hexdigest() == self.digest


def add_to_checksum(checksum: xxhash.xxh3_64 | xxhash.xxh3_128, content: Content, end: int) -> None:
    with memoryview(content) as view:
        for start in range(0, end, _CHECKED_AT_ONCE):
            checksum.update(view[start : min(start + _CHECKED_AT_ONCE, end)])
            if isinstance(content, mmap.mmap) and end > _CHECKED_AT_ONCE:
                memory.release_pages(content)  # Much of it, such as an embedding table, may never be used.


def map_entry(name: str, least_mapped: int = LARGE) -> Content | None:
    """A cache entry. Small ones are read, which costs less than a mapping."""
    stream = cache.open_entry(name)
    if stream is None:
        return None
    try:
        with stream:
            if os.fstat(stream.fileno()).st_size < least_mapped:
                return stream.read()
            return memory.map_file(stream)
    except OSError:
        return None


def read_aligned(stream: IO[bytes]) -> mmap.mmap:
    """A private copy of a file that starts on a page, so that the weights in it can be used where they lie."""
    copy = memory.allocate(_size(stream))
    stream.seek(0)
    while chunk := stream.read(min(_CHUNK, len(copy) - copy.tell())):
        copy.write(chunk)
    return copy


def _copy_to_cache(stream: IO[bytes], digest: str, source: Source) -> Content | None:
    def write(copy: IO[bytes]) -> None:
        if _digest_while(stream, copy.write) != digest:
            raise OSError(errno.EAGAIN, "the model's file changed while it was being read")

    size = _size(stream)
    cache.write_entry(digest + cache.MODEL, write, size=size, is_public=source.is_public)
    return _map_copy(digest, size)


def _map_copy(digest: str, size: int) -> Content | None:
    copy = map_entry(digest + cache.MODEL)
    return copy if copy is not None and len(copy) == size else None


def _size(stream: IO[bytes]) -> int:
    return stream.seek(0, os.SEEK_END)


def _digest_while(stream: IO[bytes], consume: Callable[[bytes], object]) -> str:
    digest = xxhash.xxh3_128()
    stream.seek(0)
    while chunk := stream.read(_CHUNK):
        digest.update(chunk)
        consume(chunk)
    return digest.hexdigest()
