"""The files that are attached to a model, as a zip archive at the end of its file."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Callable
from typing import IO

MIB = 1 << 20
LARGEST_READ = 16 * MIB
LARGEST_COPY = 256 * MIB

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, OverflowError)
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # The library unpacks the others without a limit.
_END_RECORD = b"PK\5\6"
_LONGEST_END = 22 + 0xFFFF  # That record and its comment.


class Attachments:
    def __init__(self, archive: zipfile.ZipFile | None = None) -> None:
        self._archive = archive
        self._entries = {entry.filename: entry for entry in archive.infolist()} if archive else {}

    @staticmethod
    def of(model: IO[bytes], note: Callable[[str], None]) -> Attachments:
        try:
            return Attachments(zipfile.ZipFile(model) if _ends_in_archive(model) else None)
        except _ZIP_ERRORS as error:
            note(f"the list of the model's attached files is damaged ({error})")
            return Attachments()

    def __bool__(self) -> bool:
        """Whether there is an archive, even an empty one."""
        return self._archive is not None

    @property
    def sizes(self) -> dict[str, int]:
        return {name: entry.file_size for name, entry in self._entries.items()}

    def read(self, name: str, limit: int = LARGEST_READ) -> bytes:
        entry = self._entries.get(name)
        if entry is None or self._archive is None:
            raise ValueError(f"the file {name!r} is not attached to the model")
        if entry.file_size > limit:
            raise ValueError(f"the attached file {name!r} has {entry.file_size:,} bytes, past the limit of {limit:,}")
        if entry.compress_type not in _BOUNDED_METHODS:
            raise ValueError(f"the attached file {name!r} is compressed by a method other than deflate")
        try:
            with self._archive.open(entry) as stream:
                return stream.read(entry.file_size + 1)  # A plain read() would unpack all, whatever size is stated.
        except _ZIP_ERRORS as error:
            raise ValueError(f"the attached file {name!r} is damaged ({error or 'it is cut short'})") from None

    def archive_at(self, position: int, comment_size: int, note: Callable[[str], None]) -> bytes:
        """A copy of the archive for that position of another file, which must end it with a comment of that size."""
        stream, room = _PlacedStream(position), LARGEST_COPY
        with zipfile.ZipFile(stream, "w") as copy:
            copy.comment = bytes(comment_size)
            for name in self._entries:
                try:
                    content = self.read(name, room)
                except ValueError as error:
                    note(f"{error}, so it is left out")
                else:
                    copy.writestr(zipfile.ZipInfo(name), content)
                    room -= len(content)
        return stream.getvalue().removesuffix(copy.comment)


def _ends_in_archive(model: IO[bytes]) -> bool:
    """Since Python 3.14, `zipfile.is_zipfile` denies an archive that is damaged, or empty and after other data."""
    model.seek(max(0, model.seek(0, io.SEEK_END) - _LONGEST_END))
    return _END_RECORD in model.read()


class _PlacedStream(io.BytesIO):
    """Starts at a position other than zero, because the offsets in an archive count from the start of the file."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self._start = start

    def tell(self) -> int:
        return self._start + super().tell()

    def seek(self, position: int, whence: int = io.SEEK_SET, /) -> int:
        return self._start + super().seek(position - self._start if whence == io.SEEK_SET else position, whence)
