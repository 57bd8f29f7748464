"""Decodes a .wav file. The standard library's reader lacks float, extensible and unfinished files."""

from __future__ import annotations

import re
import struct
from pathlib import Path

import numpy as np

from iree_core.dtypes import Array
from iree_core.system.memory import map_file

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS = {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}
_FILE_HEADER_SIZE = 12
_CHUNK_HEADER = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
_SUBFORMAT = slice(24, 26)
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_BARE_TAG = re.compile(rb"ID3[\2-\4]\0|TAG[ -~\0]{30}")  # Taggers append these without a chunk around them.


class Wav:
    """A mapped file, so that only the samples that are asked for are read."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as stream:
            content = memoryview(map_file(stream))
        if bytes(content[:4]) == b"RIFX":
            raise ValueError(f"{path} is a big-endian .wav file; save it as an ordinary one")
        chunks = _chunks(content)
        header = chunks.get(b"fmt ", b"")
        if len(header) < _FORMAT.size or b"data" not in chunks:
            raise ValueError(f"{path} is a damaged .wav file: it lacks its format or its data")
        encoding, channels, rate, _, frame_size, bits = _FORMAT.unpack_from(header)
        encoding = int.from_bytes(header[_SUBFORMAT], "little") if encoding == _EXTENSIBLE else encoding
        used_bytes = (bits + 7) // 8
        if used_bytes not in _WIDTHS.get(encoding, ()):
            raise ValueError(f"{path} has encoding {encoding} with {bits} bits; only PCM and float files can be read")
        if not channels or not rate:
            raise ValueError(f"{path} is a damaged .wav file: it has {channels} channels at {rate} Hz")
        width = max(frame_size // channels, used_bytes)
        self._is_padded = width != used_bytes
        if self._is_padded and (encoding, used_bytes, width) != (_PCM, 3, 4):
            raise ValueError(f"{path} keeps {bits} bits in {width} bytes; save it as 16-bit PCM")
        self.rate: int = rate
        self.frames: int = len(chunks[b"data"]) // (width * channels)
        if not self.frames:
            raise ValueError(f"{path} holds no samples")
        self.path, self._encoding = path, encoding
        self._bytes = np.frombuffer(chunks[b"data"], np.uint8, self.frames * channels * width)
        self._bytes = self._bytes.reshape(self.frames, channels, width)

    def samples(self, frames: int) -> Array:
        """The first `frames`, from -1 to 1, with a column for each channel."""
        raw = self._bytes[:frames]
        raw = self._without_padding(raw) if self._is_padded else raw
        width = raw.shape[-1]
        if self._encoding == _FLOAT:
            samples = raw.view(f"<f{width}").astype(np.float64)
        elif width == 1:
            samples = raw / 128 - 1
        else:
            samples = np.pad(raw, ((0, 0), (0, 0), (4 - width, 0))).view("<i4") / 2**31
        return np.asarray(samples[..., 0])

    def _without_padding(self, raw: Array) -> Array:
        """The format puts 24 bits at the top of 32, but ALSA's `arecord` puts them at the bottom."""
        lowest, third, highest = raw[..., 0], raw[..., 2], raw[..., 3]
        if not highest.any() or np.array_equal(highest, (third >> 7) * 255):
            return raw[..., :3]
        if not lowest.any():
            return raw[..., 1:]
        raise ValueError(f"{self.path} says that it uses 24 bits of 32, but uses all; save it as 16-bit PCM")


def _chunks(content: memoryview) -> dict[bytes, memoryview]:
    chunks: dict[bytes, memoryview] = {}
    offset = _FILE_HEADER_SIZE
    while offset + _CHUNK_HEADER.size <= len(content) and not chunks.keys() >= {b"fmt ", b"data"}:
        name, size = _CHUNK_HEADER.unpack_from(content, offset)
        start = offset + _CHUNK_HEADER.size
        offset = start + size + size % 2
        # A recorder that is interrupted leaves a size of zero, or an earlier one.
        is_unfinished = name == b"data" and not any(_ends_samples(content[end:]) for end in (start + size, offset))
        chunks[name] = content[start:] if is_unfinished else content[start : start + size]
        if not any(name):
            break  # Zeros would be read as empty chunks, eight bytes at a time.
    return chunks


def _ends_samples(rest: memoryview) -> bool:
    if len(rest) < _CHUNK_HEADER.size or _BARE_TAG.match(rest):
        return True
    name, size = _CHUNK_HEADER.unpack_from(rest)
    return bool(_CHUNK_NAME.fullmatch(name)) and _CHUNK_HEADER.size + size <= len(rest)
