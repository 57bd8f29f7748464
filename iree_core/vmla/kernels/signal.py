"""Spectra in float64, and WAV files of 16-bit samples."""

from __future__ import annotations

import io
import wave

import numpy as np

from iree_core.dtypes import C128, F32, I32, Array
from iree_core.vmla.call import Call, KernelError, kernel

_SAMPLE = np.dtype("<i2")
_FULL_SCALE = 2**15


@kernel
def half_spectrum(call: Call, rows: Array, *, length: int) -> Array:
    return np.fft.rfft(rows, length) if rows.size else np.zeros(call.result.shape, C128)


@kernel
def decode_wav(call: Call, contents: Array) -> tuple[Array, Array]:
    """Where the result has more samples than the file, they are zeros. More channels repeat the last."""
    try:
        with wave.open(io.BytesIO(contents.item())) as file:
            (channels, width, rate, frames, *_), data = file.getparams(), file.readframes(file.getnframes())
    except (wave.Error, EOFError, RuntimeError) as error:
        raise KernelError(f"the input is no WAV file: {error or 'it is cut short'}") from None
    if width != _SAMPLE.itemsize or len(data) != frames * channels * width or rate > np.iinfo(I32).max:
        raise KernelError("the WAV file is cut short, or its samples do not have 16 bits")
    samples = np.frombuffer(data, _SAMPLE).reshape(frames, channels).astype(F32) / _FULL_SCALE
    length, count = (
        found if wanted == -1 else wanted for wanted, found in zip(call.result.shape, samples.shape, strict=True)
    )
    padded = np.pad(samples[:length], ((0, max(length - frames, 0)), (0, 0)))
    return padded[:, np.minimum(np.arange(count), channels - 1)], np.array(rate, I32)


@kernel
def encode_wav(call: Call, samples: Array, rate: Array) -> bytes:
    channels = samples.shape[1]
    if not (0 < channels < _FULL_SCALE and 0 < int(rate) * channels < 2**31):
        raise KernelError(f"a WAV file cannot have {channels} channels at {rate} Hz")
    scaled = samples * _FULL_SCALE
    steps = np.clip(np.trunc(scaled + np.copysign(0.5, scaled, dtype=np.float64)), -_FULL_SCALE, _FULL_SCALE - 1)
    with io.BytesIO() as stream:
        with wave.open(stream, "wb") as file:
            file.setparams((channels, _SAMPLE.itemsize, int(rate), len(samples), "NONE", ""))
            file.writeframes(steps.astype(_SAMPLE).tobytes())
        return stream.getvalue()
