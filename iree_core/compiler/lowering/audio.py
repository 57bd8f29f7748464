"""Lowers Fourier transforms and audio features."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.codegen.dtypes import f64
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.audio.cepstrum import Cepstra
from iree_core.compiler.kernels.audio.fourier import Spectra
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.ops.audio import Mfcc, RealFourier, Spectrogram
from iree_core.vmla.types import Array

_LONGEST_FRAME = 1 << 18  # Tables and scratch memory grow with it.
_NS_PER_SAMPLE = 1


@lowering(RealFourier)
def lower_real_fourier(site: Site, node: Node, op: RealFourier) -> bool:
    """Only transforms of a single row, which is what TensorFlow's `rfft` and `stft` become."""
    (x,) = node.operands
    length = site.static(op.width)
    if not (2 <= length <= _LONGEST_FRAME and site.static(op.height) == 1 and site.guard(dims.less(0, x.shape[-2]))):
        return False
    frames, samples = dims.product(x.shape[:-2]), site.static(dims.minimum(x.shape[-1], length))
    kernel = Spectra(length, samples, frames, x.shape[-2] * x.shape[-1], 0, "complex")
    _dispatch_spectra(site, node, kernel, np.ones(samples), frames, signals=1)
    return True


@lowering(Spectrogram)
def lower_spectrogram(site: Site, node: Node, op: Spectrogram) -> bool:
    if op.length > _LONGEST_FRAME:
        return False
    (x,), (signals, frames, _) = node.operands, node.output.shape
    kernel = Spectra(op.length, op.window, frames, op.stride, x.shape[1], "power" if op.squared else "magnitude")
    _dispatch_spectra(site, node, kernel, np.hanning(op.window + 1)[:-1], frames, signals)
    return True


def _dispatch_spectra(site: Site, node: Node, kernel: Spectra, window: Array, frames: Dim, signals: Dim) -> None:
    lanes = site.target.lanes(f64)
    site.dispatch(
        kernel,
        [*node.operands, *map(site.constant, kernel.tables(window, lanes))],
        node.outputs,
        (dims.ceil_div(frames, lanes), signals),
        scratch=kernel.scratch_bytes(lanes),
        cost=frames * signals * kernel.length * _NS_PER_SAMPLE,
    )


@lowering(Mfcc)
def lower_mfcc(site: Site, node: Node, op: Mfcc) -> bool:
    x, lanes = node.operands[0], site.target.lanes(f64)
    frames, bins = x.shape[0] * x.shape[1], site.static(x.shape[2])
    if bins > _LONGEST_FRAME:
        return False
    kernel = Cepstra(frames, bins, op.lowest_frequency, op.highest_frequency, op.channels, op.coefficients)
    site.dispatch(
        kernel,
        [*node.operands, site.constant(kernel.cosines())],
        node.outputs,
        [dims.ceil_div(frames, lanes)],
        scratch=kernel.scratch_bytes(lanes),
        cost=x.size * _NS_PER_SAMPLE,
        failure="the sample rate is not positive",
    )
    return True
