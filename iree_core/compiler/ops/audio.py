"""Fourier transforms and the audio features that are made of them."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import C64, F32, I32

_MAX_MEL_CHANNELS = 4096  # The cosine transform's table grows with its square.


@frozen
class RealFourier(Op):
    """Transforms the last two axes, cropped or padded with zeros to `height` by `width`."""

    kernel = "audio.real_fourier"
    height: Dim
    width: Dim

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require_dtype(x, F32)
        s.require(x.rank >= 2, "the input {} must be at least a matrix", x)
        for length in (self.height, self.width):
            s.require(dims.less(0, length), "the FFT length {} is not positive", length)
        return TensorType(C64, (*x.shape[:-2], self.height, self.width // 2 + 1))


@frozen
class Spectrogram(Op):
    """From [channels, samples] to the magnitudes [channels, frames, bins] under a periodic Hann window."""

    kernel = "audio.spectrogram"
    window: int
    stride: int
    squared: bool

    @property
    def length(self) -> int:
        """The window, padded to a power of two."""
        return 1 << (self.window - 1).bit_length()

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require_dtype(x, F32)
        s.require_rank(x, 2)
        s.require(self.window >= 2, "the window size is {}, expected at least 2", self.window)
        s.require(self.stride >= 1, "the stride is {}, expected at least 1", self.stride)
        channels, samples = x.shape
        frames = dims.maximum((samples - self.window) // self.stride + 1, 0)
        return TensorType(F32, (channels, frames, self.length // 2 + 1))


@frozen
class Mfcc(Op):
    """Mel-frequency cepstral coefficients of a squared spectrogram. The second operand is the sample rate."""

    kernel = "audio.mfcc"
    lowest_frequency: int
    highest_frequency: int
    channels: int
    coefficients: int

    def infer(self, s: Inference, x: TensorType, rate: TensorType) -> TensorType:
        s.require_dtype(x, F32)
        s.require_rank(x, 3)
        s.require_dtype(rate, I32, role="sample rate")
        s.require_rank(rate, 0, role="sample rate")
        s.require(dims.at_most(2, x.shape[2]), "the spectrogram {} has fewer than 2 bins", x)
        low, high = self.lowest_frequency, self.highest_frequency
        s.require(0 <= low < high, "the frequency limits {} and {} are no range", low, high)
        problem = ("cannot take {} coefficients from {} filter channels", self.coefficients, self.channels)
        s.require(1 <= self.coefficients <= self.channels <= _MAX_MEL_CHANNELS, *problem)
        return TensorType(F32, (*x.shape[:2], self.coefficients))
