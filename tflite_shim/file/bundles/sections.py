"""The files in a bundle, as its directory lists them and as streams."""

from __future__ import annotations

import enum
import io
import zlib
from typing import IO, TYPE_CHECKING

from iree_core.system.memory import map_file
from iree_core.tuples import NamedTuple

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

LARGEST_DIRECTORY = 1 << 20
_CHUNK = 1 << 16


class Kind(enum.Enum):
    MODEL = "model"
    BUNDLE = "bundle"
    WEIGHTS = "weights"
    HUGGING_FACE_TOKENIZER = "Hugging Face tokenizer"
    SENTENCEPIECE_TOKENIZER = "SentencePiece tokenizer"
    METADATA = "metadata"
    DATA = "data"


class Damage(Exception):
    """A clause on what is wrong with a bundle."""


class Entry(NamedTuple):
    """A file that takes `stored_size` bytes from `start` in its bundle."""

    name: str
    kind: Kind | None  # None where only the content tells.
    start: int
    stored_size: int
    size: int
    window_bits: int = 0  # zlib's name for the form of a compressed file.
    checksum: int | None = None
    obstacle: str = ""  # Why it cannot be read.


class Section(io.RawIOBase):
    """A range of another stream. Whoever reads it from start to end also checks its CRC-32, if it has one."""

    def __init__(self, source: IO[bytes], start: int, size: int, name: str, checksum: int | None = None) -> None:
        self.source, self.start, self.size, self.name = source, start, size, name
        self.owner: IO[bytes] | None = None  # The bundle's file, which is closed with this.
        self._position, self._checksum = 0, checksum
        self._checked, self._running_checksum = 0, 0

    def part(self, start: int, size: int, name: str, checksum: int | None = None) -> Section:
        return Section(self.source, self.start + start, size, name, checksum)

    def read_at(self, start: int, size: int) -> bytes:
        if start < 0 or start + size > self.size:
            raise Damage(f"it is cut short, or its directory is wrong: it has no {size:,} bytes at byte {start:,}")
        self.seek(start)
        return self.read(size)

    def mapped(self) -> memoryview:
        source = self.source
        if isinstance(source, io.BytesIO):
            return memoryview(source.getvalue())[self.start : self.start + self.size]
        return memoryview(map_file(source))[self.start : self.start + self.size]

    def read(self, size: int | None = -1, /) -> bytes:
        rest = max(0, self.size - self._position)
        wanted = rest if size is None or size < 0 else min(size, rest)
        self.source.seek(self.start + self._position)
        data = self.source.read(wanted)
        while len(data) < wanted:  # One system call reads at most 2 GiB.
            if not (more := self.source.read(wanted - len(data))):
                raise ValueError(f"'{self.name}' was cut short while it was being read.")
            data += more
        self._check(data)
        self._position += wanted
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        with memoryview(buffer).cast("B") as view:
            data = self.read(len(view))
            view[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("a position lies before the start of the file")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        return (self.owner or self.source).fileno()

    def close(self) -> None:
        if self.owner:
            self.owner.close()
        super().close()

    def _check(self, data: bytes) -> None:
        if self._checksum is None or not self._position <= self._checked <= self._position + len(data):
            return
        self._running_checksum = zlib.crc32(memoryview(data)[self._checked - self._position :], self._running_checksum)
        self._checked = self._position + len(data)
        if self._checked == self.size and self._running_checksum != self._checksum:
            raise ValueError(f"'{self.name}' is damaged: its checksum differs from the one in the bundle.")


def expand(stored: Section, window_bits: int, size: int) -> io.BytesIO:
    """The first `size` bytes of a compressed file."""
    decompressor, result = zlib.decompressobj(window_bits), io.BytesIO()
    while result.tell() < size:
        if decompressor.eof or not (chunk := stored.read(_CHUNK)):
            raise Damage("its compressed data ends early")
        try:
            result.write(decompressor.decompress(chunk, size - result.tell()))
        except zlib.error as error:
            raise Damage(f"its compressed data is damaged ({error})") from None
    return result
