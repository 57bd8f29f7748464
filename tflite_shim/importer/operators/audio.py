"""Fourier transforms and audio features."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.audio import Mfcc, RealFourier, Spectrogram
from iree_core.compiler.ops.movement import Transpose
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.custom_options import CustomOptions
from tflite_shim.importer.layout import scalar, vector
from tflite_shim.importer.registry import converter


@converter("RFFT2D", types="float32")
def rfft2d(c: Conversion) -> Sequence[Value]:
    x, lengths = c.inputs(2)
    return c.finish(RealFourier(*vector(c, lengths, "FFT length", 2)), x)


@converter("AudioSpectrogram", types="float32", custom=True)
def audio_spectrogram(c: Conversion) -> Sequence[Value]:
    (x,), options = c.inputs(1), CustomOptions(c)
    c.require_rank(x.type, 2)
    op = Spectrogram(options.integer("window_size"), options.integer("stride"), options.flag("magnitude_squared"))
    return c.finish(op, c.builder.add(Transpose((1, 0)), x))


@converter("Mfcc", types="float32", custom=True)
def mfcc(c: Conversion) -> Sequence[Value]:
    (x, rate), options = c.inputs(2), CustomOptions(c)
    op = Mfcc(
        lowest_frequency=options.integer("lower_frequency_limit"),
        highest_frequency=options.integer("upper_frequency_limit"),
        channels=options.integer("filterbank_channel_count"),
        coefficients=options.integer("dct_coefficient_count"),
    )
    return c.finish(op, x, scalar(c, rate, "sample rate"))
