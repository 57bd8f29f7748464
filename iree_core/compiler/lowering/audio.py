"""Lowers Fourier transforms and audio features."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.audio.cepstrum import Cepstra
from iree_core.compiler.kernels.audio.fourier import ColumnSpectra, LongSpectra, Spectra
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.audio import Mfcc, RealFourier, Spectrogram
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F64, Array

_LONGEST_FRAME = 1 << 18  # Tables and scratch memory grow with it.
_SHORTEST_LONG_FRAME = 1024  # From here on, a vector of frames side by side overflows the nearest cache.
_SAMPLE_OPERATIONS = 64  # A dozen stages of butterflies, on float64.


@lowering(RealFourier)
def lower_real_fourier(site: Site, node: Node, op: RealFourier) -> bool:
    (x,), height, width = node.operands, site.static(op.height), site.static(op.width)
    rows, samples = site.static(dims.minimum(x.shape[-2], height)), site.static(dims.minimum(x.shape[-1], width))
    if width < 2 or max(height, width) > _LONGEST_FRAME or not rows or height.bit_count() + width.bit_count() > 2:
        return False
    matrices, stride, window = dims.product(x.shape[:-2]), x.shape[-2] * x.shape[-1], np.ones(samples)
    if height == 1:  # What TensorFlow's `rfft` and `stft` become.
        kernel = Spectra(width, samples, matrices, stride, signal_stride=0, form="complex")
        _dispatch_spectra(site, x, node.output, kernel, window, matrices, signals=1)
        return True
    second, lanes = ColumnSpectra(height, rows, width // 2 + 1), site.target.lanes(F64)
    between = site.temporary(matrices * rows * second.columns * 2 * F64.itemsize)
    first = Spectra(
        width, samples, frames=rows, frame_stride=x.shape[-1], signal_stride=stride, form="complex", dtype=F64
    )
    _dispatch_spectra(site, x, between, first, window, rows, matrices)
    site.dispatch(
        second,
        (dims.ceil_div(second.columns, lanes), matrices),
        reads={"source": between, **named("roots order", map(site.constant, second.tables()))},
        writes={"result": node.output},
        scratch=second.scratch_bytes(lanes),
        cost=Work(matrices * height * width * _SAMPLE_OPERATIONS),
    )
    return True


@lowering(Spectrogram)
def lower_spectrogram(site: Site, node: Node, op: Spectrogram) -> bool:
    if op.length > _LONGEST_FRAME:
        return False
    (x,), (signals, frames, _) = node.operands, node.output.shape
    kernel = Spectra(
        op.length,
        samples=op.window,
        frames=frames,
        frame_stride=op.stride,
        signal_stride=x.shape[1],
        form="power" if op.squared else "magnitude",
    )
    _dispatch_spectra(
        site,
        x,
        result=node.output,
        kernel=kernel,
        window=np.hanning(op.window + 1)[:-1],
        frames=frames,
        signals=signals,
    )
    return True


def _dispatch_spectra(
    site: Site, x: Value, result: Value | View, kernel: Spectra, window: Array, frames: Dim, signals: Dim
) -> None:
    lanes = at_once = site.target.lanes(F64)
    if kernel.length >= _SHORTEST_LONG_FRAME:
        kernel, at_once = LongSpectra(**vars(kernel)), 1
    site.dispatch(
        kernel,
        (dims.ceil_div(frames, at_once), signals),
        reads={"source": x, **named("window roots order", map(site.constant, kernel.tables(window, lanes)))},
        writes={"result": result},
        scratch=kernel.scratch_bytes(lanes),
        cost=Work(frames * signals * kernel.length * _SAMPLE_OPERATIONS),
    )


@lowering(Mfcc)
def lower_mfcc(site: Site, node: Node, op: Mfcc) -> bool:
    x, lanes = node.operands[0], site.target.lanes(F64)
    frames, bins = x.shape[0] * x.shape[1], site.static(x.shape[2])
    if bins > _LONGEST_FRAME:
        return False
    kernel = Cepstra(frames, bins, op.lowest_frequency, op.highest_frequency, op.channels, op.coefficients)
    site.dispatch(
        kernel,
        [dims.ceil_div(frames, lanes)],
        reads={**named("powers rate", node.operands), "cosines": site.constant(kernel.cosines())},
        writes={"result": node.output},
        scratch=kernel.scratch_bytes(lanes),
        cost=Work(x.size * _SAMPLE_OPERATIONS),
        failure="the sample rate is not positive",
    )
    return True
