"""The complex Fourier transform of a power of two of points."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.kernels.audio.frames import Columns
from iree_core.dtypes import F64, I32, Array
from iree_core.tuples import NamedTuple


class Complex(NamedTuple):
    real: Vector
    imag: Vector

    @staticmethod
    def at(points: Columns, index: Index) -> Complex:
        return Complex(points[2 * index], points[2 * index + 1])

    def store(self, points: Columns, index: Index) -> None:
        points[2 * index], points[2 * index + 1] = self

    def butterfly(self, other: Complex) -> tuple[Complex, Complex]:
        """The sum and the difference."""
        total = Complex(self.real + other.real, self.imag + other.imag)
        return total, Complex(self.real - other.real, self.imag - other.imag)

    def times(self, k: Builder, other: Complex) -> Complex:
        real = k.fma(self.real, other.real, -(self.imag * other.imag))
        return Complex(real, k.fma(self.real, other.imag, self.imag * other.real))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def times_minus_i(self) -> Complex:
        return Complex(self.imag, -self.real)


def roots_of_unity(count: int) -> Array:
    return np.asarray(np.exp(-2j * np.pi * np.arange(count) / count)).view(F64)


def bit_reversal(count: int) -> Array:
    order = np.zeros(1, I32)
    while len(order) < count:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order


def transform(k: Builder, points: Columns, count: int, roots: Pointer, root_count: int) -> None:
    """Decimation in frequency, in place, two halvings at a time. Bin `i` ends up at `bit_reversal(count)[i]`."""
    span = count
    while span >= 4:
        quarter = span // 4
        with k.loop(quarter) as offset:
            twiddles = [root(k, roots, offset * (power * root_count // span)) for power in (2, 1, 3)]
            with k.loop(0, count, span) as block:
                places = [block + offset + part * quarter for part in range(4)]
                first, *rest = _four_point_transform(*(Complex.at(points, place) for place in places))
                first.store(points, places[0])
                for point, twiddle, place in zip(rest, twiddles, places[1:], strict=True):
                    (point.times(k, twiddle) if quarter > 1 else point).store(points, place)
        span = quarter
    if span == 2:
        with k.loop(0, count, 2) as block:
            for part, point in enumerate(Complex.at(points, block).butterfly(Complex.at(points, block + 1))):
                point.store(points, block + part)


def root(k: Builder, roots: Pointer, index: Index) -> Complex:
    return Complex(*(roots.broadcast(2 * index + part, k.target.lanes(F64)) for part in range(2)))


def _four_point_transform(a: Complex, b: Complex, c: Complex, d: Complex) -> tuple[Complex, ...]:
    """Bins 0, 2, 1 and 3."""
    (even_sum, even_difference), (odd_sum, odd_difference) = a.butterfly(c), b.butterfly(d)
    return even_sum.butterfly(odd_sum) + even_difference.butterfly(odd_difference.times_minus_i())
