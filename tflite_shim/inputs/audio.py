"""Reads a .wav file as a model's input. The standard library's reader lacks float and extensible files."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np

from iree_core.vmla.types import Array
from tflite_shim.inputs.quantization import is_quantized, quantize
from tflite_shim.runtime.details import Details

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_INT16_RANGE = 32768


def read_audio(path: Path, details: Details, sample_rate: int, note: Callable[[str], None]) -> Array:
    """Mono samples from -1 to 1 at `sample_rate`, cut or padded to the input's size unless that is dynamic."""
    shape, dtype = details["shape"].tolist(), np.dtype(details["dtype"])
    if dtype.kind not in "fiu" or not shape or sum(extent > 1 for extent in shape) > 1:
        raise ValueError(f"{path} is a waveform, but input {details['name']!r} is {dtype.name}{shape}")
    samples, rate = _decode(path)
    if rate != sample_rate:
        note(f"{path} was resampled from {rate} Hz to {sample_rate} Hz; --sample-rate gives the model's rate")
        count = max(round(len(samples) * sample_rate / rate), 1)
        samples = np.fft.irfft(np.fft.rfft(samples), count) * (count / len(samples))
    dynamic = np.flatnonzero(details["shape_signature"] == -1)
    if math.prod(shape) == 1 and len(dynamic):
        shape[dynamic[-1]] = len(samples)
    size = math.prod(shape)
    if len(samples) != size:
        note(f"{path} has {len(samples)} samples and was {'cut' if len(samples) > size else 'padded'} to {size}")
    samples = np.pad(samples[:size], (0, max(size - len(samples), 0)))
    takes_pcm = dtype.kind != "f" and not is_quantized(details)
    return quantize(samples * (_INT16_RANGE if takes_pcm else 1), details).reshape(shape)


def _decode(path: Path) -> tuple[Array, int]:
    chunks = _chunks(path.read_bytes())
    header = chunks.get(b"fmt ", b"")
    if len(header) < 16 or b"data" not in chunks:
        raise ValueError(f"{path} is a damaged .wav file: it lacks its format or its data")
    encoding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", header)
    encoding = int.from_bytes(header[24:26], "little") if encoding == _EXTENSIBLE else encoding
    if bits not in {_PCM: (8, 16, 24, 32), _FLOAT: (32, 64)}.get(encoding, ()) or not channels or not rate:
        raise ValueError(f"{path} has encoding {encoding} with {bits} bits; only PCM and float .wav files can be read")
    width = bits // 8
    frames = len(chunks[b"data"]) // (width * channels)
    if not frames:
        raise ValueError(f"{path} holds no samples")
    raw = np.frombuffer(chunks[b"data"], np.uint8, frames * width * channels).reshape(-1, width)
    if encoding == _FLOAT:
        samples = raw.view(f"<f{width}")
    elif width == 1:
        samples = raw / 128 - 1
    else:
        samples = np.pad(raw, ((0, 0), (4 - width, 0))).view("<i4") / 2**31
    return samples.reshape(frames, channels).mean(axis=1, dtype=np.float64), rate


def _chunks(content: bytes) -> dict[bytes, bytes]:
    chunks, offset = {}, 12
    while offset + 8 <= len(content):
        name, size = struct.unpack_from("<4sI", content, offset)
        chunks[name] = content[offset + 8 : offset + 8 + size]
        offset += 8 + size + size % 2
    return chunks
