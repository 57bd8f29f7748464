"""The Fourier transform of real frames, by a complex one of half the length."""

from __future__ import annotations

from typing import Literal

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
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
        order = k.binding("order", I32)
        with k.loop(self._points // 2 + 1) as index:
            mirror = self._points - index
            low, high = (Complex.at(points, order.load(at).astype(I64)) for at in (index, mirror % self._points))
            for position, point in zip((index, mirror), _untangled(k, low, high, root(k, roots, index)), strict=True):
                parts = self._parts(k, point)
                for number, part in enumerate(parts):
                    results[position * len(parts) + number] = part

    def _parts(self, k: Builder, point: Complex) -> list[Vector]:
        """What the result holds for a bin."""
        if self.form == "complex":
            return [part.astype(self.dtype) for part in point]
        power = k.fma(point.real, point.real, point.imag * point.imag).astype(self.dtype)
        return [power if self.form == "power" else k.sqrt(power)]


def _untangled(k: Builder, low: Complex, high: Complex, turn: Complex) -> tuple[Complex, Complex]:
    """Separates the spectra of the even and the odd samples, and joins them into two mirrored bins."""
    even, odd = low.butterfly(high.conjugate())
    rising, falling = even.butterfly(odd.times_minus_i().times(k, turn))
    return rising, falling.conjugate()


@frozen
class LongSpectra(Spectra):
    """Each workgroup takes one frame, whose points are dealt to the lanes. They fill at least a square of vectors.

    Each lane is transformed by itself. A short transform across the lanes then joins their bins.
    """

    def tables(self, window: Array, lanes: int) -> list[Array]:
        """After the roots come those that turn each lane's bins, as `[vector of bins][lane][part][bin]`."""
        bins = np.arange(self._points // lanes).reshape(-1, 1, lanes)
        turns = np.exp(-2j * np.pi * bins * np.arange(lanes)[:, None] / self._points)
        roots = np.concatenate([roots_of_unity(self.length), np.stack([turns.real, turns.imag], axis=2).ravel()])
        return [np.pad(window / 2, (0, 2 * lanes)), roots, bit_reversal(self._points // lanes)]

    def scratch_bytes(self, lanes: int) -> int:
        return 2 * (self.length + lanes) * F64.itemsize

    def emit(self, k: Builder) -> None:
        lanes, window, roots = k.target.lanes(F64), k.binding("window", F64), k.binding("roots", F64)
        points, count = Columns(k.scratch(F64), lanes), self._points // lanes
        frame = k.workgroup(1) * k.extent(self.signal_stride) + k.workgroup(0) * k.extent(self.frame_stride)
        for offset, live in k.chunks(self.samples, 2 * lanes):
            samples = k.binding("source", F32).load(frame + offset, 2 * lanes, live).astype(F64)
            pairs = k.deinterleave(samples * window.load(offset, 2 * lanes), 2)
            Complex(*pairs).store(points, offset // (2 * lanes))
        with k.loop(-(-self.samples // (2 * lanes)) * 2, 2 * count) as position:
            points[position] = k.constant(0, F64, lanes)
        transform(k, points, count, roots, self.length)
        planes = points.after(2 * count), points.after(2 * count) + (self._points + lanes)
        self._join_lanes(k, points, roots, planes)

        results = k.binding("result", self.dtype)
        results += (k.workgroup(1) * k.extent(self.frames) + k.workgroup(0)) * self._row
        backwards = range(lanes - 1, -1, -1)
        with k.loop(0, self._points // 2 + 1, lanes) as index:
            mirror = self._points - (lanes - 1) - index
            low = Complex(*(plane.load(index, lanes) for plane in planes))
            high = Complex(*(k.shuffle(plane.load(mirror, lanes), backwards) for plane in planes))
            rising, falling = _untangled(k, low, high, Complex(*k.deinterleave(roots.load(2 * index, 2 * lanes), 2)))
            for position, point in ((index, rising), (mirror, Complex(*(k.shuffle(x, backwards) for x in falling)))):
                parts = self._parts(k, point)
                results.store(position * len(parts), k.interleave(parts))

    def _join_lanes(self, k: Builder, points: Columns, roots: Pointer, planes: tuple[Pointer, Pointer]) -> None:
        """Stores the real and the imaginary parts of all bins in order, and those of the first once more."""
        lanes, order = k.target.lanes(F64), k.binding("order", I32)
        count, square = self._points // lanes, Columns(k.stack(F64, 2 * lanes * lanes), lanes)
        with k.loop(0, count, lanes) as first:
            bins = [Complex.at(points, order.load(first + at).astype(I64)) for at in range(lanes)]
            turns = Columns(roots + (2 * self.length + 2 * lanes * first), lanes)
            reals, imaginaries = (k.transpose(parts) for parts in zip(*bins, strict=True))
            for lane, own in enumerate(map(Complex, reals, imaginaries)):
                (own.times(k, Complex.at(turns, lane)) if lane else own).store(square, lane)
            transform(k, square, lanes, roots, self.length)
            for part, position in enumerate(bit_reversal(lanes).tolist()):
                for plane, vector in zip(planes, Complex.at(square, position), strict=True):
                    plane.store(part * count + first, vector)
        for plane in planes:
            plane.store(self._points, plane.load())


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
