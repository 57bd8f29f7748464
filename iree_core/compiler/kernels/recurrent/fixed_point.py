"""The fixed-point arithmetic of integer recurrent layers, bit for bit: their state would let any error grow."""

from __future__ import annotations

import math

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import I32, I64
from iree_core.tuples import NamedTuple

ONE = 32767
"""As near as a Q0.15 number gets."""


def rounding_shift(k: Builder, x: Vector, count: Vector | int) -> Vector:
    """x / 2**count, with halves rounded away from zero."""
    mask = (1 << count) - 1
    threshold = (mask >> 1) - (x >> (8 * x.dtype.itemsize - 1))
    return k.select((x & mask) > threshold, (x >> count) + 1, x >> count)


class Factor(NamedTuple):
    """The real number multiplier * 2**(left - right - 31), in int32 lanes."""

    multiplier: Vector
    left: Vector
    right: Vector

    def apply(self, k: Builder, x: Vector) -> Vector:
        return rounding_shift(k, _times(x << self.left, k.broadcast(self.multiplier, x.lanes)), self.right)


def _times(a: Vector, b: Vector) -> Vector:
    """a * b / 2**31 on int32 lanes, with halves rounded up."""
    return ((a.astype(I64) * b.astype(I64) + (1 << 30)) >> 31).astype(I32)


def inverse_sqrt(k: Builder, x: Vector) -> Factor:
    """1 / sqrt(x) for a positive int32 scalar, by Newton's method in Q3.28."""
    pairs = (k.leading_zeros(x) - 3) >> 1  # So many pairs of bits bring it into [2**27, 2**29).
    half = rounding_shift(k, (x << k.max(2 * pairs, 0)) >> k.max(-2 * pairs, 0) >> 1, 1)
    root = k.variable(k.constant(1 << 28, I32))
    with k.loop(5):
        cube = k.saturate(_times(_times(root.value, root.value), root.value).astype(I64) << 6, I32)
        root.value = (_times(k.constant(3 << 27, I32), root.value) - _times(half, cube)) << 3
    multiplier = _times(root.value, k.constant(round(math.sqrt(0.5) * 2**31), I32)) << k.max(pairs - 11, 0)
    return Factor(k.select(x > 1, multiplier, 2**31 - 1), k.constant(0, I32), k.max(11 - pairs, 0))


@frozen
class Rescaling:
    """A `Factor` in a kernel's specification."""

    words: tuple[Extent, ...]

    def apply(self, k: Builder, x: Vector) -> Vector:
        return Factor(*(word(k, extent) for extent in self.words)).apply(k, x)


def word(k: Builder, extent: Extent) -> Vector:
    return k.value(k.extent(extent)).astype(I32)


def logistic(k: Builder, x: Vector, integer_bits: int) -> Vector:
    """From int16 lanes with so many integer bits to Q0.15."""
    half = _two_over_one_plus(k, _exp_of_negative(k, -abs(x), integer_bits))
    upper = k.saturating_add(half, half)
    return k.select(x == 0, 1 << 14, k.select(x > 0, upper, ONE - upper))


def tanh(k: Builder, x: Vector, integer_bits: int) -> Vector:
    """Like `logistic`."""
    half = (_two_over_one_plus(k, _exp_of_negative(k, -abs(x), integer_bits + 1)) - (1 << 13)) << 1
    magnitude = k.saturating_add(half, half)
    return k.select(x == 0, 0, k.select(x > 0, magnitude, -magnitude))


def _constant(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 15 - integer_bits))


def _exp_of_negative(k: Builder, x: Vector, integer_bits: int) -> Vector:
    """A series covers the last quarter below zero; each higher bit of x contributes a constant factor."""
    times, fraction_bits = k.multiply_fractions, 15 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    last_quarter = (x & (quarter - 1)) - quarter
    offset = (last_quarter << integer_bits) + _constant(1 / 8)
    square = times(offset, offset)
    high_terms = times(((times(square, square) + 2) >> 2) + times(square, offset), _constant(1 / 3))
    series = offset + ((high_terms + square + 1) >> 1)
    centre = _constant(math.exp(-1 / 8))
    result, quarters = k.saturating_add(times(series, centre), centre), last_quarter - x
    for exponent in range(-2, min(integer_bits, 5)):
        is_set = (quarters & (1 << (fraction_bits + exponent))) != 0
        result = k.select(is_set, times(result, _constant(math.exp(-(2.0**exponent)))), result)
    return k.select(x < -(32 << fraction_bits), 0, result) if integer_bits > 5 else result


def _two_over_one_plus(k: Builder, x: Vector) -> Vector:
    """From Q0.15 to Q2.13, by Newton's method."""
    times, half_denominator = k.multiply_fractions, (x >> 1) + (1 << 14)
    estimate = times(half_denominator, _constant(-32 / 17, 2)) + _constant(48 / 17, 2)
    for _ in range(3):
        estimate += times(estimate, _constant(1, 2) - times(half_denominator, estimate)) << 2
    return estimate
