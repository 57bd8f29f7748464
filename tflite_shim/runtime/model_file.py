"""The bytes of a model as they were when it was loaded, whatever happens to its file afterwards."""

from __future__ import annotations

import mmap
import os
import stat
from typing import IO

import xxhash

from tflite_shim import cache

LARGE = 1 << 20
"""From this size on, files are mapped from the cache instead of being held in memory."""

_CHUNK = 1 << 17


class ModelFile:
    """A warm start needs only `digest`. So a large file is not held: a copy in the cache stands by instead."""

    def __init__(self, digest: str, content: bytes | mmap.mmap, path: str | bytes = "") -> None:
        self.digest = digest
        self._content, self._path = content, path

    @classmethod
    def of(cls, content: bytes) -> ModelFile:
        return cls(xxhash.xxh3_128_hexdigest(content), content)

    @classmethod
    def read(cls, stream: IO[bytes]) -> ModelFile:
        status = os.fstat(stream.fileno())
        if status.st_size < LARGE:
            return cls.of(stream.read())
        digest, path = _streamed_digest(stream), os.path.abspath(stream.name)
        copy = map_entry(f"{digest}.model")
        if copy is not None and len(copy) == status.st_size:
            return cls(digest, copy, path)
        stream.seek(0)
        content = stream.read()
        return cls(xxhash.xxh3_128_hexdigest(content), content, path)

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self._content, bytes)

    def keep_copy(self) -> None:
        """Lets the next process start without holding the file."""
        content = self._content
        if self._path and isinstance(content, bytes) and len(content) <= cache.limit():
            cache.write_entry(f"{self.digest}.model", lambda stream: stream.write(content))

    def content(self) -> bytes:
        if not isinstance(self._content, bytes):
            intact = self._content.size() == len(self._content) and self._matches(copy := self._content[:])
            self._content = copy if intact else self._read_again()
            if not intact:
                self.keep_copy()
        return self._content

    def _read_again(self) -> bytes:
        with open_model(self._path) as stream:
            content = stream.read()
        if not self._matches(content):
            raise ValueError(f"{self._path!r} has changed since it was loaded, and its copy in the cache is damaged.")
        return content

    def _matches(self, content: bytes) -> bool:
        return xxhash.xxh3_128_hexdigest(content) == self.digest


def open_model(path: str | bytes) -> IO[bytes]:
    shown = os.fsdecode(path)
    try:
        # Without O_NONBLOCK, opening a pipe would wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise ValueError(f"Could not open '{shown}': {error.strerror}.") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise ValueError(f"Mmap of '{shown}' failed: it is not a regular file.")
    return open(path, "rb", buffering=0, opener=lambda *_: descriptor)


def map_entry(name: str) -> bytes | mmap.mmap | None:
    """A cache entry. Small ones are read, because each mapping takes up a file descriptor."""
    stream = cache.open_entry(name)
    if stream is None:
        return None
    try:
        with stream:
            if os.fstat(stream.fileno()).st_size < LARGE:
                return stream.read()
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None


def read_aligned(stream: IO[bytes]) -> mmap.mmap:
    """A private copy of a file that starts on a page, so that the weights in it can be used where they lie."""
    copy = mmap.mmap(-1, os.fstat(stream.fileno()).st_size, mmap.MAP_PRIVATE)
    while chunk := stream.read(min(_CHUNK, len(copy) - copy.tell())):
        copy.write(chunk)
    return copy


def _streamed_digest(stream: IO[bytes]) -> str:
    digest = xxhash.xxh3_128()
    while chunk := stream.read(_CHUNK):
        digest.update(chunk)
    return digest.hexdigest()
