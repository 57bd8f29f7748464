"""The directory of a `.litertlm` bundle, as in LiteRT-LM's `schema/core/litertlm_header_schema.fbs`.

Its sections have types but no names. A model is named for its role, such as `prefill_decode` or `embedder`.
"""

from __future__ import annotations

import collections
import struct
import zlib
from collections.abc import Iterator

from tflite_shim.file.bundles.sections import LARGEST_DIRECTORY, Damage, Entry, Kind, Section
from tflite_shim.file.flatbuffer import Flatbuffer, MalformedError

MAIN_MODEL = "prefill_decode"

_HEADER = struct.Struct("<8xIII4xQ")  # The three numbers of the version, and where the directory ends.
_EXPANDED_SIZE = struct.Struct("<Q")
_MAJOR_VERSION = 1
_STRING_VALUE = 9
_SECTION_TYPES = {
    3: ("", Kind.MODEL),
    4: ("tokenizer", Kind.SENTENCEPIECE_TOKENIZER),
    5: ("llm_metadata", Kind.METADATA),
    6: ("tokenizer", Kind.HUGGING_FACE_TOKENIZER),
    7: ("weights", Kind.WEIGHTS),
    8: ("embedding_metadata", Kind.METADATA),
    9: ("executor_metadata", Kind.METADATA),
    10: ("tts_metadata", Kind.METADATA),
    11: ("asr_metadata", Kind.METADATA),
}


def role_name(model_type: str) -> str:
    """`.task` bundles name their files so too, in capitals."""
    return model_type.lower().removeprefix("tf_lite_")


def read_entries(bundle: Section) -> Iterator[Entry]:
    major, minor, patch, end = _HEADER.unpack(bundle.read_at(0, _HEADER.size))
    if major != _MAJOR_VERSION:
        raise Damage(f"its format has the version {major}.{minor}.{patch}, and only {_MAJOR_VERSION} is supported")
    if not 0 < (size := end - _HEADER.size) <= LARGEST_DIRECTORY:
        raise Damage(f"its directory is said to have {size:,} bytes, and the limit is {LARGEST_DIRECTORY:,}")
    try:
        sections = list(_sections(Flatbuffer(bundle.read_at(_HEADER.size, size))))
    except (MalformedError, struct.error):
        raise Damage("its directory is damaged") from None
    counts = collections.Counter[str]()
    for name, kind, start, stop in sections:
        if not end <= start <= stop:
            raise Damage(f"its directory is wrong about {name!r}")
        counts[name] += 1
        entry = Entry(name if counts[name] == 1 else f"{name}_{counts[name]}", kind, start, stop - start, stop - start)
        yield _compressed(bundle, entry) if kind is Kind.HUGGING_FACE_TOKENIZER else entry


def _sections(directory: Flatbuffer) -> Iterator[tuple[str, Kind, int, int]]:
    _, section_list = directory.fields(directory.root(), 2)
    tables = directory.tables(directory.fields(directory.table(section_list), 1)[0]) if section_list else []
    for table in tables:
        items, start, stop, data_type = directory.fields(table, 4)
        part, kind = _SECTION_TYPES.get(directory.scalar(data_type, "B"), ("data", Kind.DATA))
        role = role_name(_text(directory, items, "model_type")) or MAIN_MODEL
        name = role if not part else part if role == MAIN_MODEL else f"{role}_{part}"
        if not name.replace("_", "").replace("-", "").isalnum():
            raise Damage(f"a section has the impossible type {role!r}")
        yield name, kind, directory.scalar(start, "Q"), directory.scalar(stop, "Q")


def _text(directory: Flatbuffer, items: int, key: str) -> str:
    for name, value_type, value in (directory.fields(table, 3) for table in directory.tables(items)):
        if directory.string(name) == key and value and directory.scalar(value_type, "B") == _STRING_VALUE:
            return directory.string(directory.fields(directory.table(value), 1)[0])
    return ""


def _compressed(bundle: Section, entry: Entry) -> Entry:
    if entry.size < _EXPANDED_SIZE.size:
        raise Damage(f"its directory is wrong about {entry.name!r}")
    (size,) = _EXPANDED_SIZE.unpack(bundle.read_at(entry.start, _EXPANDED_SIZE.size))
    start, stored_size = entry.start + _EXPANDED_SIZE.size, entry.size - _EXPANDED_SIZE.size
    return entry._replace(start=start, stored_size=stored_size, size=size, window_bits=zlib.MAX_WBITS)
