"""The bytes of a model as they were when it was loaded, whatever happens to its file afterwards."""

from __future__ import annotations

import errno
import mmap
import os
import stat
from collections.abc import Callable
from typing import IO

import xxhash

from tflite_shim import cache
from tflite_shim.file.paths import is_model, open_model, read_head

LARGE = 1 << 20
"""From this size on, files are mapped from the cache instead of being held in memory."""

_CHUNK = 1 << 17
_CHECKED_AT_ONCE = 32 << 20

Content = bytes | mmap.mmap


class ModelFile:
    """A warm start needs only `digest`. So a large file is not held: a copy in the cache stands by instead."""

    def __init__(self, digest: str, content: Content, path: str | bytes = "", *, private: bool = False) -> None:
        self.digest = digest
        self.private = private  # Other users may not read the file, and so may not read what is made of it.
        self._content, self._path = content, path
        self._is_checked = isinstance(content, bytes)

    @classmethod
    def of(cls, content: bytes, *, private: bool = False) -> ModelFile:
        return cls(xxhash.xxh3_128_hexdigest(content), content, private=private)

    @classmethod
    def read(cls, stream: IO[bytes]) -> ModelFile:
        """The stream is from `open_model`, and may be only a part of its file."""
        private, size = not os.fstat(stream.fileno()).st_mode & stat.S_IROTH, _size(stream)
        if size >= LARGE and is_model(read_head(stream)):
            digest = _digest_while(stream, lambda _: None)
            copy = map_entry(digest + cache.MODEL)
            if copy is None or len(copy) != size:
                copy = _copy_to_cache(stream, digest, private)
            if copy is not None:
                return cls(digest, copy, os.path.abspath(stream.name), private=private)
        stream.seek(0)
        return cls.of(stream.read(), private=private)

    def content(self) -> Content:
        if not self._is_checked:
            copy = self._content
            if (isinstance(copy, mmap.mmap) and copy.size() != len(copy)) or not self._matches(copy):
                self._content = self._read_again()
            self._is_checked = True
        return self._content

    def release_pages(self) -> None:
        """Gives back the memory of a mapped copy. It is read again where it is next used."""
        if isinstance(self._content, mmap.mmap):
            self._content.madvise(mmap.MADV_DONTNEED)

    def _read_again(self) -> Content:
        with open_model(self._path) as stream:
            content = _copy_to_cache(stream, self.digest, self.private)
            if content is None or not self._matches(content):
                stream.seek(0)
                content = stream.read()
        if not self._matches(content):
            raise ValueError(f"{self._path!r} has changed since it was loaded, and its copy in the cache is damaged.")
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
                content.madvise(mmap.MADV_DONTNEED)  # Much of it, such as an embedding table, may never be used.


def map_entry(name: str, least_mapped: int = LARGE) -> Content | None:
    """A cache entry. Small ones are read, because each mapping takes up a file descriptor."""
    stream = cache.open_entry(name)
    if stream is None:
        return None
    try:
        with stream:
            if os.fstat(stream.fileno()).st_size < least_mapped:
                return stream.read()
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None


def read_aligned(stream: IO[bytes]) -> mmap.mmap:
    """A private copy of a file that starts on a page, so that the weights in it can be used where they lie."""
    copy = mmap.mmap(-1, _size(stream), mmap.MAP_PRIVATE)
    stream.seek(0)
    while chunk := stream.read(min(_CHUNK, len(copy) - copy.tell())):
        copy.write(chunk)
    return copy


def _copy_to_cache(stream: IO[bytes], digest: str, private: bool) -> Content | None:
    def write(copy: IO[bytes]) -> None:
        if _digest_while(stream, copy.write) != digest:
            raise OSError(errno.EAGAIN, "the model's file changed while it was being read")

    size = _size(stream)
    cache.write_entry(digest + cache.MODEL, write, size=size, private=private)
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
