"""The Fourier transform of real frames, by a complex one of half the length."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import f32, f64, i32, i64
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.kernels.audio.frames import Columns, Frames
from iree_core.vmla.types import Array


class _Complex(NamedTuple):
    real: Value
    imag: Value

    @staticmethod
    def at(points: Columns, index: Index) -> _Complex:
        return _Complex(points[2 * index], points[2 * index + 1])

    def store(self, points: Columns, index: Index) -> None:
        points[2 * index], points[2 * index + 1] = self

    def butterfly(self, other: _Complex) -> tuple[_Complex, _Complex]:
        """The sum and the difference."""
        total = _Complex(self.real + other.real, self.imag + other.imag)
        return total, _Complex(self.real - other.real, self.imag - other.imag)

    def times(self, k: Builder, other: _Complex) -> _Complex:
        real = k.fma(self.real, other.real, -(self.imag * other.imag))
        return _Complex(real, k.fma(self.real, other.imag, self.imag * other.real))

    def conjugate(self) -> _Complex:
        return _Complex(self.real, -self.imag)

    def times_minus_i(self) -> _Complex:
        return _Complex(self.imag, -self.real)


@dataclass(frozen=True)
class Spectra(Kernel):
    """Bindings: the signals, the `tables` and the result. The workgroups are (groups of frames, signals).

    Each frame has `samples` samples, and is padded with zeros to `length`, a power of two.
    """

    length: int
    samples: int
    frames: Extent
    frame_stride: Extent
    signal_stride: Extent
    form: Literal["complex", "power", "magnitude"]

    @property
    def _points(self) -> int:
        return self.length // 2

    @property
    def _row(self) -> int:
        return (self._points + 1) * (2 if self.form == "complex" else 1)

    def tables(self, window: Array, lanes: int) -> list[Array]:
        """The window, the roots of unity, and where the transform leaves each point."""
        order = np.zeros(1, i32)
        while len(order) < self._points:
            order = np.concatenate([2 * order, 2 * order + 1])
        roots = np.exp(-2j * np.pi * np.arange(self.length) / self.length)
        # Untangling doubles everything, which the window undoes exactly.
        return [np.pad(window / 2, (0, lanes)), roots.view(f64), order]

    def scratch_bytes(self, lanes: int) -> int:
        return ((self.length + lanes) * f64.itemsize + (self._row + lanes) * f32.itemsize) * lanes

    def emit(self, k: Builder) -> None:
        count = k.extent(self.frames)
        frames, window, roots = Frames(k, count), k.binding(1, f64), k.binding(2, f64)
        points = Columns(k.scratch(f64), frames.lanes)
        results = Columns(points.after(self.length + frames.lanes).view(f32), frames.lanes)
        signal = k.binding(0, f32) + k.workgroup(1) * k.extent(self.signal_stride)
        for position, column in frames.load(signal, k.extent(self.frame_stride), self.samples):
            points[position] = column.astype(f64) * window.load(position)
        with k.loop(self.samples, self.length) as position:
            points[position] = k.constant(0, f64, frames.lanes)
        self._transform(k, points, roots)
        self._untangle(k, points, roots, results)
        frames.store(k.binding(4, f32) + k.workgroup(1) * count * self._row, results, self._row)

    def _transform(self, k: Builder, points: Columns, roots: Pointer) -> None:
        """Decimation in frequency, in place, two halvings at a time."""
        span = self._points
        while span >= 4:
            quarter = span // 4
            with k.loop(quarter) as offset:
                twiddles = [_root(k, roots, offset * (power * self.length // span)) for power in (2, 1, 3)]
                with k.loop(0, self._points, span) as block:
                    places = [block + offset + part * quarter for part in range(4)]
                    first, *rest = _four_point_transform(*(_Complex.at(points, place) for place in places))
                    first.store(points, places[0])
                    for point, twiddle, place in zip(rest, twiddles, places[1:], strict=True):
                        (point.times(k, twiddle) if quarter > 1 else point).store(points, place)
            span = quarter
        if span == 2:
            with k.loop(0, self._points, 2) as block:
                for part, point in enumerate(_Complex.at(points, block).butterfly(_Complex.at(points, block + 1))):
                    point.store(points, block + part)

    def _untangle(self, k: Builder, points: Columns, roots: Pointer, results: Columns) -> None:
        """Separates the spectra of the even and the odd samples, and joins them into two mirrored bins."""
        order = k.binding(3, i32)
        with k.loop(self._points // 2 + 1) as index:
            mirror = self._points - index
            low, high = (_Complex.at(points, order.load(at).astype(i64)) for at in (index, mirror % self._points))
            even, odd = low.butterfly(high.conjugate())
            rising, falling = even.butterfly(odd.times_minus_i().times(k, _root(k, roots, index)))
            self._put(k, results, index, rising)
            self._put(k, results, mirror, falling.conjugate())

    def _put(self, k: Builder, results: Columns, index: Index, point: _Complex) -> None:
        if self.form == "complex":
            _Complex(point.real.astype(f32), point.imag.astype(f32)).store(results, index)
        else:
            power = k.fma(point.real, point.real, point.imag * point.imag).astype(f32)
            results[index] = power if self.form == "power" else k.sqrt(power)


def _root(k: Builder, roots: Pointer, index: Index) -> _Complex:
    return _Complex(*(roots.broadcast(2 * index + part, k.target.lanes(f64)) for part in range(2)))


def _four_point_transform(a: _Complex, b: _Complex, c: _Complex, d: _Complex) -> tuple[_Complex, ...]:
    """Bins 0, 2, 1 and 3."""
    (even_sum, even_difference), (odd_sum, odd_difference) = a.butterfly(c), b.butterfly(d)
    return even_sum.butterfly(odd_sum) + even_difference.butterfly(odd_difference.times_minus_i())
