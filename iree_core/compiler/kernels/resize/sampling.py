"""Where each resized pixel comes from, and how its sources are blended."""

from __future__ import annotations

from typing import ClassVar

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import F32, I32, I64, DType
from iree_core.tuples import NamedTuple


class Taps(NamedTuple):
    """Two positions along an axis of the input, equal or adjacent, and the weight of the second."""

    low: Vector
    high: Vector
    weight: Vector


@frozen
class Sampling:
    """Positions and extents are int32."""

    align_corners: bool
    half_pixel_centers: bool

    blends: ClassVar[bool] = True
    weight_dtype: ClassVar[DType] = I32

    def staged_dtype(self, source: DType) -> DType:
        """The type of a row that has been resized in width only."""
        return self.weight_dtype

    def taps(self, k: Builder, index: Vector, source: Vector, target: Vector) -> Taps:
        raise NotImplementedError

    def across(self, k: Builder, left: Vector, right: Vector, weight: Vector) -> Vector:
        """Blends input pixels into a staged one."""
        raise NotImplementedError

    def down(self, k: Builder, top: Vector, bottom: Vector, weight: Vector) -> Vector:
        """Blends staged pixels into a float32 or int32 result."""
        raise NotImplementedError

    def _spans(self, k: Builder, source: Vector, target: Vector) -> tuple[Vector, Vector]:
        """The lengths of input and output that are stretched onto each other."""
        inset = (target > 1).astype(I32) if self.align_corners else 0
        return source - inset, target - inset

    def _scale(self, k: Builder, source: Vector, target: Vector) -> Vector:
        over, under = self._spans(k, source, target)
        return over.astype(F32) / under.astype(F32)


@frozen
class Nearest(Sampling):
    """With `fixed_point`, positions advance by a 16.16 step, as in LiteRT's kernel for bytes."""

    fixed_point: bool
    blends = False

    def staged_dtype(self, source: DType) -> DType:
        return source

    def taps(self, k: Builder, index: Vector, source: Vector, target: Vector) -> Taps:
        if self.fixed_point:
            step = (source.astype(I64) << 16).truncated_quotient(target.astype(I64)) + 1
            position = ((index.astype(I64) * step) >> 16).astype(I32)
        else:
            exact = (index.astype(F32) + (0.5 if self.half_pixel_centers else 0.0)) * self._scale(k, source, target)
            position = k.min(k.round_away(exact) if self.align_corners else exact, source.astype(F32)).astype(I32)
        position = k.clamp(position, 0, source - 1)
        return Taps(position, position, position)


@frozen
class FloatBilinear(Sampling):
    weight_dtype = F32

    def taps(self, k: Builder, index: Vector, source: Vector, target: Vector) -> Taps:
        scale = self._scale(k, source, target)
        exact = index.astype(F32) * scale
        if self.half_pixel_centers:
            exact += scale * 0.5 - 0.5
        exact = k.clamp(exact, 0.0, (source - 1).astype(F32))
        low = k.clamp(exact.astype(I32), 0, source - 1)
        return Taps(low, k.min(low + 1, source - 1), exact - low.astype(F32))

    def across(self, k: Builder, left: Vector, right: Vector, weight: Vector) -> Vector:
        left = left.astype(F32)
        return k.fma(right.astype(F32) - left, weight, left)

    def down(self, k: Builder, top: Vector, bottom: Vector, weight: Vector) -> Vector:
        return k.fma(bottom - top, weight, top)


@frozen
class ByteBilinear(FloatBilinear):
    """XNNPACK's arithmetic: weights of 11 bits, exact sums, halves rounded up."""

    weight_dtype = I32
    _BITS: ClassVar[int] = 11

    def taps(self, k: Builder, index: Vector, source: Vector, target: Vector) -> Taps:
        low, high, weight = super().taps(k, index, source, target)
        return Taps(low, high, k.round(weight * float(1 << self._BITS)).astype(I32))

    def across(self, k: Builder, left: Vector, right: Vector, weight: Vector) -> Vector:
        """The result carries the half that the final rounding needs."""
        left = left.astype(I32)
        return (left << self._BITS) + (right.astype(I32) - left) * weight + (1 << (self._BITS - 1))

    def down(self, k: Builder, top: Vector, bottom: Vector, weight: Vector) -> Vector:
        return ((top << self._BITS) + (bottom - top) * weight) >> (2 * self._BITS)


@frozen
class FixedPointBilinear(Sampling):
    """LiteRT's own arithmetic for signed integers: positions of 10 fractional bits, halves rounded away from zero."""

    _BITS: ClassVar[int] = 10

    def taps(self, k: Builder, index: Vector, source: Vector, target: Vector) -> Taps:
        over, under = (span.astype(I64) for span in self._spans(k, source, target))
        step = ((over << self._BITS) + (under >> 1)).truncated_quotient(under)
        exact = index.astype(I64) * step
        if self.half_pixel_centers:
            exact += (step >> 1) - (1 << (self._BITS - 1))
        exact = k.clamp(exact, 0, (source - 1).astype(I64) << self._BITS)
        low = (exact >> self._BITS).astype(I32)
        return Taps(low, k.min(low + 1, source - 1), exact.astype(I32) & ((1 << self._BITS) - 1))

    def across(self, k: Builder, left: Vector, right: Vector, weight: Vector) -> Vector:
        left = left.astype(I32)
        return (left << self._BITS) + (right.astype(I32) - left) * weight

    def down(self, k: Builder, top: Vector, bottom: Vector, weight: Vector) -> Vector:
        total = (top.astype(I64) << self._BITS) + (bottom - top).astype(I64) * weight.astype(I64)
        return ((total + (total >> 63) + (1 << (2 * self._BITS - 1))) >> (2 * self._BITS)).astype(I32)
