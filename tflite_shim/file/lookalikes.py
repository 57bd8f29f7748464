"""Saying what a file is when it is not a model."""

import codecs

_HEAD_SIZE = 4096
_SMALLEST_HEADER = 8

# Position, bytes found there, format.
_MAGIC_NUMBERS = (
    (0, b"version https://git-lfs", "a Git LFS pointer; run `git lfs pull` to fetch the model"),
    (0, b"\x1f\x8b", "a gzip archive; extract the model first"),
    (0, b"BZh", "a bzip2 archive; extract the model first"),
    (0, b"\xfd7zXZ\0", "an xz archive; extract the model first"),
    (0, b"\x28\xb5\x2f\xfd", "a zstd archive; extract the model first"),
    (257, b"ustar", "a tar archive; extract the model first"),
    (0, b"\x89HDF\r\n\x1a\n", "an HDF5 (Keras .h5) file; convert it to .tflite first"),
    (0, b"\x08\x01\x12", "a TensorFlow SavedModel; convert it to .tflite first"),
    (0, b"GGUF", "a GGUF model"),
    (0, b"\x89PNG", "a PNG image"),
    (0, b"\xff\xd8\xff", "a JPEG image"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"\x7fELF", "a program or shared library"),
)


def describe_content(data: bytes) -> str:
    """A clause on what bytes without the .tflite identifier seem to be."""
    if not data:
        return "the file is empty"
    if kind := _recognise(data[:_HEAD_SIZE]):
        return f"it looks like {kind}"
    if len(data) < _SMALLEST_HEADER:
        return f"the file is truncated to {len(data)} bytes"
    if not data[:_HEAD_SIZE].strip(b"\0"):
        return "it starts with nothing but zeros, like an unfinished download"
    return "it is not a .tflite file"


def _recognise(head: bytes) -> str | None:
    for position, magic, kind in _MAGIC_NUMBERS:
        if head.startswith(magic, position):
            return kind
    if _is_onnx(head):
        return "an ONNX model; convert it to .tflite first"
    if not _is_text(head):
        return None
    if b"<html" in head.lower() or b"<!doctype html" in head.lower():
        return "an HTML page; download the raw file instead"
    return "JSON text" if head.lstrip().startswith((b"{", b"[")) else "a text file"


def _is_onnx(head: bytes) -> bool:
    """ONNX has no magic number, but opens with a small IR version and then a text or graph field."""
    return len(head) > 2 and head[0] == 0x08 and 2 <= head[1] < 32 and head[2] in b"\x12\x1a\x22\x28\x32\x3a"


def _is_text(head: bytes) -> bool:
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(head)  # The head may end inside a character.
    except UnicodeDecodeError:
        return False
    return bool(text) and all(character.isprintable() or character in "\t\r\n" for character in text)
