"""Fourier transforms, spectrograms and cepstra. Like LiteRT, they work in double precision."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import C64, F32, F64, Array
from iree_core.vmla.call import Call, KernelError, kernel

_SMALLEST_ENERGY = 1e-12


@kernel
def real_fourier(call: Call, x: Array, *, height: int, width: int) -> Array:
    if not x.size:
        return np.zeros(call.result.shape, C64)
    return np.fft.rfft2(x.astype(F64), (height, width)).astype(C64)


@kernel
def spectrogram(call: Call, x: Array, *, window: int, stride: int, squared: bool) -> Array:
    if 0 in call.result.shape:
        return np.zeros(call.result.shape, F32)
    frames = np.lib.stride_tricks.sliding_window_view(x, window, axis=1)[:, ::stride]
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(window) / window)
    spectrum = np.fft.rfft(frames * hann, 2 * (call.result.shape[2] - 1))
    power: Array = (spectrum.real**2 + spectrum.imag**2).astype(F32)
    return power if squared else np.sqrt(power)


def _mel(frequency: Array | float) -> Array:
    return np.asarray(1127 * np.log1p(frequency / 700))


@kernel
def mfcc(
    call: Call,
    x: Array,
    rate: Array,
    *,
    lowest_frequency: int,
    highest_frequency: int,
    channels: int,
    coefficients: int,
) -> Array:
    if rate <= 0:
        raise KernelError(f"the sample rate is {rate}, expected a positive one")
    bin_width = 0.5 * int(rate) / (x.shape[2] - 1)
    first, last = int(1.5 + lowest_frequency / bin_width), int(highest_frequency / bin_width)
    if last >= x.shape[2]:  # LiteRT's answer when the spectrum ends below the highest frequency.
        return np.zeros(call.result.shape, F32)
    corners, spacing = np.linspace(_mel(lowest_frequency), _mel(highest_frequency), channels + 2, retstep=True)
    distances = np.abs(_mel(np.arange(first, last + 1) * bin_width)[:, None] - corners[1:-1])
    energies = np.sqrt(x[..., first : last + 1].astype(F64)) @ np.maximum(1 - distances / spacing, 0)
    angles = np.outer(np.arange(channels) + 0.5, np.arange(coefficients)) * np.pi / channels
    cepstrum: Array = np.log(np.maximum(energies, _SMALLEST_ENERGY)) @ (np.sqrt(2 / channels) * np.cos(angles))
    return cepstrum.astype(F32)
