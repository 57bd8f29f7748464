"""Reads a recording as a model's input."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.quantization import is_quantized, quantize
from tflite_shim.commands.inputs.wav import Wav
from tflite_shim.file.metadata.records import TensorMetadata
from tflite_shim.runtime.details import Details

USUAL_SAMPLE_RATE = 16000

_INT16_RANGE = 32768
_SHORTEST_SOUND_SECONDS = 0.25  # A model that takes less at a time most often takes features, not samples.


def read_audio(
    wav: Wav, details: Details, metadata: TensorMetadata, sample_rate: int | None, note: Callable[[str], None]
) -> Array:
    """Samples from -1 to 1, cut or padded to the input's size unless that is dynamic. Channels are interleaved."""
    shape, dtype, channels = details["shape"].tolist(), np.dtype(details["dtype"]), metadata.channels or 1
    path, long_axes = wav.path, _long_axes(shape, channels)
    if dtype.kind not in "fiu" or not shape or long_axes > 1 or math.prod(shape) % channels:
        raise ValueError(
            f"{path} is a waveform, but input {details['name']!r} is {dtype.name}{shape}; "
            "if it takes features, such as a spectrogram, give those as a .npy file"
        )
    rate = sample_rate or metadata.sample_rate or USUAL_SAMPLE_RATE
    if wav.rate != rate:
        advice = "" if sample_rate or metadata.sample_rate else "; --sample-rate gives the model's rate"
        note(f"{path} was resampled from {wav.rate} Hz to {rate} Hz{advice}")
    available = _resampled_length(wav.frames, wav.rate, rate)
    dynamic = np.flatnonzero(details["shape_signature"] == -1)
    if not long_axes and len(dynamic):
        shape[dynamic[-1]] = available
    frames = math.prod(shape) // channels
    if available != frames:
        note(f"{path} has {available} samples and was {'cut' if available > frames else 'padded'} to {frames}")
    if frames < min(available, rate * _SHORTEST_SOUND_SECONDS) and metadata.content != "audio":
        note(f"that is only {1000 * frames / rate:.0f} ms: the input may be meant for features, such as a spectrogram")
    samples = _samples(wav, frames, channels, rate)
    takes_pcm = dtype.kind != "f" and not is_quantized(details)
    return quantize(samples * (_INT16_RANGE if takes_pcm else 1), details).reshape(shape)


def is_waveform(details: Details) -> bool:
    """Whether an input has the form of one, in mono or stereo."""
    return _long_axes(details["shape"].tolist(), channels=2) <= 1


def _long_axes(shape: list[int], channels: int) -> int:
    time_axes = shape[:-1] if shape[-1:] == [channels] and len(shape) > 1 else shape
    return sum(extent > 1 for extent in time_axes)


def _samples(wav: Wav, frames: int, channels: int, rate: int) -> Array:
    # Whole seconds resample exactly, and a spare one keeps the ringing at the cut away from what is used.
    samples = wav.samples((math.ceil(frames / rate) + 1) * wav.rate)
    if samples.shape[1] != channels:
        samples = samples.mean(axis=1, keepdims=True).repeat(channels, axis=1)
    if wav.rate != rate:
        count = _resampled_length(len(samples), wav.rate, rate)
        samples = np.fft.irfft(np.fft.rfft(samples, axis=0), count, axis=0) * (count / len(samples))
    return np.pad(samples[:frames], ((0, max(frames - len(samples), 0)), (0, 0)))


def _resampled_length(frames: int, old_rate: int, new_rate: int) -> int:
    return max(round(frames * new_rate / old_rate), 1)
