"""Mel-frequency cepstral coefficients."""

from __future__ import annotations

import math

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.codegen.elementary_double import log
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.audio.frames import Columns, Frames
from iree_core.dtypes import F32, F64, I32, I64, Array

_MEL_CORNER_HERTZ = 700
_SMALLEST_ENERGY = 1e-12
_SUMS_AT_ONCE = 8


@frozen
class Cepstra(Kernel):
    """From squared spectra and the sample rate.

    The rate is data, so each workgroup lays out the filters anew, which costs little beside applying them.
    """

    frames: Extent
    bins: int
    lowest_frequency: int
    highest_frequency: int
    channels: int
    coefficients: int

    def cosines(self) -> Array:
        angles = np.outer(np.arange(self.channels) + 0.5, np.arange(self.coefficients)) * np.pi / self.channels
        return np.asarray(math.sqrt(2 / self.channels) * np.cos(angles))

    def scratch_bytes(self, lanes: int) -> int:
        doubles = (self.channels + 2) * lanes + self.bins + lanes
        singles = (self.bins + self.coefficients + 2 * lanes) * lanes
        return doubles * F64.itemsize + singles * F32.itemsize

    def emit(self, k: Builder) -> None:
        frames = Frames(k, k.extent(self.frames))
        lanes = frames.lanes
        energies = Columns(k.scratch(F64), lanes)  # With a spare channel at either end.
        powers = Columns(energies.after(self.channels + 2).view(F32), lanes)
        results = Columns(powers.after(self.bins + lanes), lanes)
        positions = results.after(self.coefficients + lanes).view(F64)

        rate = k.binding("rate", I32).load()
        k.fail_if(rate <= 0)
        bin_width = 0.5 * rate.astype(F64) / (self.bins - 1.0)
        first = k.min(1.5 + float(self.lowest_frequency) / bin_width, self.bins).astype(I64)
        last = k.min(float(self.highest_frequency) / bin_width, self.bins).astype(I64)
        self._place_bins(k, bin_width, positions)
        for index, column in frames.load(k.binding("powers", F32), self.bins, self.bins):
            powers[index] = column
        with k.loop(self.channels + 2) as channel:
            energies[channel] = k.constant(0, F64, lanes)
        with k.loop(first, k.min(last + 1, self.bins)) as index:
            position, magnitude = positions.load(index), k.sqrt(powers[index]).astype(F64)
            below = k.clamp(position.astype(I64), 0, self.channels)
            share = magnitude * (position - below.astype(F64))
            energies[below] += magnitude - share
            energies[below + 1] += share
        with k.loop(1, self.channels + 1) as channel:
            # LiteRT gives zeros when the spectrum ends below the highest frequency.
            energies[channel] = k.select(last < self.bins, log(k, k.max(energies[channel], _SMALLEST_ENERGY)), 0.0)
        self._cosine_transform(k, energies, results)
        frames.store(k.binding("result", F32), results, self.coefficients)

    def _place_bins(self, k: Builder, bin_width: Vector, positions: Pointer) -> None:
        """Each bin's place on the mel scale, on which the channels peak at 1, 2 and so on."""
        low, high = (math.log1p(hertz / _MEL_CORNER_HERTZ) for hertz in (self.lowest_frequency, self.highest_frequency))
        lanes = k.target.lanes(F64)
        with k.loop(0, self.bins, lanes) as start:
            hertz = (k.iota(lanes, F64) + k.value(start).astype(F64)) * bin_width
            mel = log(k, 1.0 + hertz / _MEL_CORNER_HERTZ)
            positions.store(start, (mel - low) * ((self.channels + 1) / (high - low)))

    def _cosine_transform(self, k: Builder, energies: Columns, results: Columns) -> None:
        zero, cosines = k.constant(0, F64, k.target.lanes(F64)), k.binding("cosines", F64)
        for start, live in k.chunks(self.coefficients, _SUMS_AT_ONCE):
            assert isinstance(live, int)
            sums = [k.variable(zero) for _ in range(live)]
            with k.loop(self.channels) as channel:
                energy, row = energies[channel + 1], cosines + (channel * self.coefficients + start)
                for offset, total in enumerate(sums):
                    total.value = k.fma(energy, row.load(offset), total.value)
            for offset, total in enumerate(sums):
                results[start + offset] = total.value.astype(F32)
