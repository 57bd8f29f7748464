"""The directory of a zip archive. `zipfile` reads no file, since it cannot seek in a stored one without reading it."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator

from tflite_shim.file.bundles.sections import LARGEST_DIRECTORY, Damage, Entry, Kind, Section

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # The magic number, and the lengths of the name and of the extra field.
_ENCRYPTED = 1
_KINDS = {  # A file that is named so counts even when it is damaged, or the bundle would pass for its other model.
    "tflite": Kind.MODEL,
    "tfsm": Kind.MODEL,
    "task": Kind.BUNDLE,
    "litertlm": Kind.BUNDLE,
}
_LANGUAGE_MODEL_FILES = {"TOKENIZER_MODEL": Kind.SENTENCEPIECE_TOKENIZER, "METADATA": Kind.METADATA}


class _Directory(Section):
    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > LARGEST_DIRECTORY:
            raise Damage(f"its directory has {size:,} bytes, past the limit of {LARGEST_DIRECTORY:,}")
        return super().read(size)


def read_entries(bundle: Section) -> Iterator[Entry]:
    try:
        listed = zipfile.ZipFile(_Directory(bundle.source, bundle.start, bundle.size, bundle.name)).infolist()
    except (zipfile.BadZipFile, NotImplementedError, OSError, OverflowError, ValueError, struct.error) as error:
        raise Damage(f"the zip archive is cut short or damaged ({error})") from None
    for file in listed:
        names = [name for name in file.filename.replace("\\", "/").split("/") if name not in ("", ".")]
        if ".." in names:
            raise Damage(f"the name {file.filename!r} leads out of it")
        # The macOS Finder keeps each file's attributes under the same name with a prefix.
        if names and not file.filename.endswith(("/", "\\")) and not names[-1].startswith("._"):
            yield _entry(bundle, file, "/".join(names))


def _entry(bundle: Section, file: zipfile.ZipInfo, name: str) -> Entry:
    magic, *lengths = _LOCAL_HEADER.unpack(bundle.read_at(file.header_offset, _LOCAL_HEADER.size))
    is_stored = file.compress_type == zipfile.ZIP_STORED
    obstacle = ""
    if file.flag_bits & _ENCRYPTED:
        obstacle = "it is encrypted"
    elif not is_stored and file.compress_type != zipfile.ZIP_DEFLATED:
        obstacle = "it is compressed by a method other than deflate"
    elif magic != b"PK\3\4" or (is_stored and file.compress_size != file.file_size):
        raise Damage(f"its directory is wrong about {name!r}")
    return Entry(
        name,
        kind=_LANGUAGE_MODEL_FILES.get(name) or _KINDS.get(name.rpartition(".")[2].lower()),
        start=file.header_offset + _LOCAL_HEADER.size + sum(lengths),
        stored_size=file.compress_size,
        size=file.file_size,
        window_bits=0 if is_stored else -zlib.MAX_WBITS,
        checksum=file.CRC,
        obstacle=obstacle,
    )
