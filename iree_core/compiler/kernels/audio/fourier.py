"""The Fourier transform of real frames, by a complex one of half the length."""

from __future__ import annotations

from typing import Literal

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.audio.butterflies import Complex, bit_reversal, root, roots_of_unity, transform
from iree_core.compiler.kernels.audio.frames import Columns, Frames
from iree_core.dtypes import F32, F64, I32, I64, Array, DType


@frozen
class Spectra(Kernel):
    """The workgroups are (groups of frames, signals).

    Each frame has `samples` samples, and is padded with zeros to `length`, a power of two.
    """

    length: int
    samples: int
    frames: Extent
    frame_stride: Extent
    signal_stride: Extent
    form: Literal["complex", "power", "magnitude"]
    dtype: DType = F32

    @property
    def _points(self) -> int:
        return self.length // 2

    @property
    def _row(self) -> int:
        return (self._points + 1) * (2 if self.form == "complex" else 1)

    def tables(self, window: Array, lanes: int) -> list[Array]:
        """The window, the roots of unity, and where the transform leaves each point."""
        # Untangling doubles everything, which the window undoes exactly.
        return [np.pad(window / 2, (0, lanes)), roots_of_unity(self.length), bit_reversal(self._points)]

    def scratch_bytes(self, lanes: int) -> int:
        return ((self.length + lanes) * F64.itemsize + (self._row + lanes) * self.dtype.itemsize) * lanes

    def emit(self, k: Builder) -> None:
        count = k.extent(self.frames)
        frames, window, roots = Frames(k, count), k.binding("window", F64), k.binding("roots", F64)
        points = Columns(k.scratch(F64), frames.lanes)
        results = Columns(points.after(self.length + frames.lanes).view(self.dtype), frames.lanes)
        signal = k.binding("source", F32) + k.workgroup(1) * k.extent(self.signal_stride)
        for position, column in frames.load(signal, k.extent(self.frame_stride), self.samples):
            points[position] = column.astype(F64) * window.load(position)
        with k.loop(self.samples, self.length) as position:
            points[position] = k.constant(0, F64, frames.lanes)
        transform(k, points, self._points, roots, self.length)
        self._untangle(k, points, roots, results)
        frames.store(k.binding("result", self.dtype) + k.workgroup(1) * count * self._row, results, self._row)

    def _untangle(self, k: Builder, points: Columns, roots: Pointer, results: Columns) -> None:
        """Separates the spectra of the even and the odd samples, and joins them into two mirrored bins."""
        order = k.binding("order", I32)
        with k.loop(self._points // 2 + 1) as index:
            mirror = self._points - index
            low, high = (Complex.at(points, order.load(at).astype(I64)) for at in (index, mirror % self._points))
            even, odd = low.butterfly(high.conjugate())
            rising, falling = even.butterfly(odd.times_minus_i().times(k, root(k, roots, index)))
            self._put(k, results, index, rising)
            self._put(k, results, mirror, falling.conjugate())

    def _put(self, k: Builder, results: Columns, index: Index, point: Complex) -> None:
        if self.form == "complex":
            Complex(point.real.astype(self.dtype), point.imag.astype(self.dtype)).store(results, index)
        else:
            power = k.fma(point.real, point.real, point.imag * point.imag).astype(self.dtype)
            results[index] = power if self.form == "power" else k.sqrt(power)


@frozen
class ColumnSpectra(Kernel):
    """The second half of a transform of matrices: from `rows` precise complex rows to `length` rounded ones.

    The workgroups are (groups of columns, matrices).
    """

    length: int
    rows: int
    columns: int

    def tables(self) -> list[Array]:
        return [roots_of_unity(self.length), bit_reversal(self.length)]

    def scratch_bytes(self, lanes: int) -> int:
        return 2 * self.length * lanes * F64.itemsize

    def emit(self, k: Builder) -> None:
        lanes, width = k.target.lanes(F64), 2 * self.columns
        start, points = k.workgroup() * 2 * lanes, Columns(k.scratch(F64), lanes)
        source = k.binding("source", F64) + (k.workgroup(1) * self.rows * width + start)
        target = k.binding("result", F32) + (k.workgroup(1) * self.length * width + start)
        with k.loop(self.rows) as row:
            Complex(*k.deinterleave(source.load(row * width, 2 * lanes, width - start), 2)).store(points, row)
        with k.loop(2 * self.rows, 2 * self.length) as position:
            points[position] = k.constant(0, F64, lanes)
        transform(k, points, self.length, k.binding("roots", F64), self.length)
        with k.loop(self.length) as row:
            point = Complex.at(points, k.binding("order", I32).load(row).astype(I64))
            target.store(row * width, k.interleave([part.astype(F32) for part in point]), width - start)
