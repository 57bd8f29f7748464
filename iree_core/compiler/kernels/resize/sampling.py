"""Where each resized pixel comes from, and how its sources are blended."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

from iree_core.compiler.codegen.builder import Builder, Value
from iree_core.compiler.codegen.dtypes import DType, f32, i32, i64
from iree_core.compiler.frozen import frozen


class Taps(NamedTuple):
    """Two positions along an axis of the input, equal or adjacent, and the weight of the second."""

    low: Value
    high: Value
    weight: Value


@frozen
class Sampling:
    """Positions and extents are int32."""

    align_corners: bool
    half_pixel_centers: bool

    blends: ClassVar[bool] = True
    weight_dtype: ClassVar[DType] = i32

    def staged_dtype(self, source: DType) -> DType:
        """The type of a row that has been resized in width only."""
        return self.weight_dtype

    def taps(self, k: Builder, index: Value, source: Value, target: Value) -> Taps:
        raise NotImplementedError

    def across(self, k: Builder, left: Value, right: Value, weight: Value) -> Value:
        """Blends input pixels into a staged one."""
        raise NotImplementedError

    def down(self, k: Builder, top: Value, bottom: Value, weight: Value) -> Value:
        """Blends staged pixels into a float32 or int32 result."""
        raise NotImplementedError

    def _spans(self, k: Builder, source: Value, target: Value) -> tuple[Value, Value]:
        """The lengths of input and output that are stretched onto each other."""
        inset = (target > 1).astype(i32) if self.align_corners else 0
        return source - inset, target - inset

    def _scale(self, k: Builder, source: Value, target: Value) -> Value:
        over, under = self._spans(k, source, target)
        return over.astype(f32) / under.astype(f32)


@frozen
class Nearest(Sampling):
    """With `fixed_point`, positions advance by a 16.16 step, as in LiteRT's kernel for bytes."""

    fixed_point: bool
    blends = False

    def staged_dtype(self, source: DType) -> DType:
        return source

    def taps(self, k: Builder, index: Value, source: Value, target: Value) -> Taps:
        if self.fixed_point:
            step = (source.astype(i64) << 16).truncated_quotient(target.astype(i64)) + 1
            position = ((index.astype(i64) * step) >> 16).astype(i32)
        else:
            exact = (index.astype(f32) + (0.5 if self.half_pixel_centers else 0.0)) * self._scale(k, source, target)
            position = k.min(k.round_away(exact) if self.align_corners else exact, source.astype(f32)).astype(i32)
        position = k.clamp(position, 0, source - 1)
        return Taps(position, position, position)


@frozen
class FloatBilinear(Sampling):
    weight_dtype = f32

    def taps(self, k: Builder, index: Value, source: Value, target: Value) -> Taps:
        scale = self._scale(k, source, target)
        exact = index.astype(f32) * scale
        if self.half_pixel_centers:
            exact += scale * 0.5 - 0.5
        exact = k.clamp(exact, 0.0, (source - 1).astype(f32))
        low = k.clamp(exact.astype(i32), 0, source - 1)
        return Taps(low, k.min(low + 1, source - 1), exact - low.astype(f32))

    def across(self, k: Builder, left: Value, right: Value, weight: Value) -> Value:
        left = left.astype(f32)
        return k.fma(right.astype(f32) - left, weight, left)

    def down(self, k: Builder, top: Value, bottom: Value, weight: Value) -> Value:
        return k.fma(bottom - top, weight, top)


@frozen
class ByteBilinear(FloatBilinear):
    """XNNPACK's arithmetic: weights of 11 bits, exact sums, halves rounded up."""

    weight_dtype = i32
    _BITS: ClassVar[int] = 11

    def taps(self, k: Builder, index: Value, source: Value, target: Value) -> Taps:
        low, high, weight = super().taps(k, index, source, target)
        return Taps(low, high, k.round(weight * float(1 << self._BITS)).astype(i32))

    def across(self, k: Builder, left: Value, right: Value, weight: Value) -> Value:
        """The result carries the half that the final rounding needs."""
        left = left.astype(i32)
        return (left << self._BITS) + (right.astype(i32) - left) * weight + (1 << (self._BITS - 1))

    def down(self, k: Builder, top: Value, bottom: Value, weight: Value) -> Value:
        return ((top << self._BITS) + (bottom - top) * weight) >> (2 * self._BITS)


@frozen
class FixedPointBilinear(Sampling):
    """LiteRT's own arithmetic for signed integers: positions of 10 fractional bits, halves rounded away from zero."""

    _BITS: ClassVar[int] = 10

    def taps(self, k: Builder, index: Value, source: Value, target: Value) -> Taps:
        over, under = (span.astype(i64) for span in self._spans(k, source, target))
        step = ((over << self._BITS) + (under >> 1)).truncated_quotient(under)
        exact = index.astype(i64) * step
        if self.half_pixel_centers:
            exact += (step >> 1) - (1 << (self._BITS - 1))
        exact = k.clamp(exact, 0, (source - 1).astype(i64) << self._BITS)
        low = (exact >> self._BITS).astype(i32)
        return Taps(low, k.min(low + 1, source - 1), exact.astype(i32) & ((1 << self._BITS) - 1))

    def across(self, k: Builder, left: Value, right: Value, weight: Value) -> Value:
        left = left.astype(i32)
        return (left << self._BITS) + (right.astype(i32) - left) * weight

    def down(self, k: Builder, top: Value, bottom: Value, weight: Value) -> Value:
        total = (top.astype(i64) << self._BITS) + (bottom - top).astype(i64) * weight.astype(i64)
        return ((total + (total >> 63) + (1 << (2 * self._BITS - 1))) >> (2 * self._BITS)).astype(i32)
