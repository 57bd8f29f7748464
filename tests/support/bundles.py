"""Builds bundles."""

import io
import struct
import zipfile
import zlib

import flatbuffers

MODEL, SENTENCEPIECE, LLM_METADATA, HUGGING_FACE, WEIGHTS, EXECUTOR_METADATA = 3, 4, 5, 6, 7, 9
STRING_VALUE = 9


def task(files, compression=zipfile.ZIP_STORED, padding=0):
    """`files` maps names to contents, or is a list of such pairs."""
    stream = io.BytesIO()
    stream.write(bytes(padding))
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return stream.getvalue()


def compressed_tokenizer(text):
    return struct.pack("<Q", len(text.encode())) + zlib.compress(text.encode())


def litertlm(sections, version=(1, 7, 0), block=16384):
    """A section is its type, its content and perhaps its role, such as "embedder"."""
    body, places = bytearray(), []
    for _, content, *_ in sections:
        body += bytes(-len(body) % block)
        places.append((block + len(body), block + len(body) + len(content)))
        body += content
    b = flatbuffers.Builder()
    objects = [
        _section(b, kind, *place, *role) for (kind, _, *role), place in zip(sections, places, strict=True)
    ]  # fmt: skip
    b.Finish(_table(b, None, _table(b, _vector(b, objects))))
    directory = bytes(b.Output())
    header = struct.pack("<8sIII4xQ", b"LITERTLM", *version, 32 + len(directory)) + directory
    assert len(header) <= block
    return header.ljust(block, b"\0") + body


def _section(b, kind, start, end, role=None):
    items = []
    if role:
        key, value = b.CreateString("model_type"), _table(b, b.CreateString(f"tf_lite_{role}"))
        b.StartObject(3)
        b.PrependUOffsetTRelativeSlot(0, key, 0)
        b.PrependUint8Slot(1, STRING_VALUE, 0)
        b.PrependUOffsetTRelativeSlot(2, value, 0)
        items.append(b.EndObject())
    vector = _vector(b, items)
    b.StartObject(4)
    b.PrependUOffsetTRelativeSlot(0, vector, 0)
    b.PrependUint64Slot(1, start, 0)
    b.PrependUint64Slot(2, end, 0)
    b.PrependUint8Slot(3, kind, 0)
    return b.EndObject()


def _table(b, *offsets):
    b.StartObject(len(offsets))
    for slot, offset in enumerate(offsets):
        b.PrependUOffsetTRelativeSlot(slot, offset or 0, 0)
    return b.EndObject()


def _vector(b, offsets):
    b.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        b.PrependUOffsetTRelative(offset)
    return b.EndVector()
