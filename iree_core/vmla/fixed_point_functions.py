"""Transcendental functions on fixed-point numbers, with the approximations that LiteRT takes from gemmlowp.

A number is `bits` wide (16 or 32). It has a sign, `integer_bits`, and a fraction in the rest: Qm has m integer bits.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from iree_core.dtypes import Array
from iree_core.vmla.fixed_point import (
    bit_length,
    doubling_high_multiply,
    round_half_away,
    rounding_shift_right,
    saturate,
    saturating_shift,
    widen,
    wrap,
)

INT16_EXP_STEP = 10 / 65535
_TABLE_STEPS = 512


def _constant(real: float, integer_bits: int, bits: int) -> Array:
    return rounding_shift_right(round(real * 2 ** (31 - integer_bits)), 32 - bits)


def _almost_one(bits: int) -> int:
    return (1 << (bits - 1)) - 1


def _exp_of_last_quarter(a: Array, bits: int) -> Array:
    """exp on [-1/4, 0), Q0 to Q0: four terms of the series around -1/8."""
    x = a + (1 << (bits - 4))
    square = doubling_high_multiply(x, x, bits)
    cube = doubling_high_multiply(square, x, bits)
    fourth = doubling_high_multiply(square, square, bits)
    high_terms = doubling_high_multiply(rounding_shift_right(fourth, 2) + cube, _constant(1 / 3, 0, bits), bits)
    series = x + rounding_shift_right(high_terms + square, 1)
    centre = _constant(math.exp(-1 / 8), 0, bits)
    return widen(np.minimum(centre + doubling_high_multiply(centre, series, bits), _almost_one(bits)))


def exp_on_negative_values(x: ArrayLike, integer_bits: int, bits: int = 32) -> Array:
    """exp(x) in Q0, for x <= 0."""
    a = widen(x)
    fraction_bits = bits - 1 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    last_quarter = (a & (quarter - 1)) - quarter
    result = _exp_of_last_quarter(saturating_shift(last_quarter, integer_bits, bits), bits)
    quarters = last_quarter - a
    for exponent in range(-2, min(integer_bits, 5)):
        scaled = doubling_high_multiply(result, _constant(math.exp(-(2.0**exponent)), 0, bits), bits)
        result = np.where(quarters & (1 << (fraction_bits + exponent)), scaled, result)
    result = np.where(a < -(32 << fraction_bits), 0, result)
    return np.where(a == 0, _almost_one(bits), result)


def _two_over_one_plus(a: Array, bits: int) -> Array:
    """2 / (1 + a) in Q2 for `a` in Q0, by Newton's method."""
    half_denominator = (a + _almost_one(bits) + 1) >> 1
    x = _constant(48 / 17, 2, bits) + doubling_high_multiply(half_denominator, _constant(-32 / 17, 2, bits), bits)
    for _ in range(3):
        error = (1 << (bits - 3)) - doubling_high_multiply(half_denominator, x, bits)
        x = x + saturating_shift(doubling_high_multiply(x, error, bits), 2, bits)
    return widen(x)


def one_over_one_plus(x: ArrayLike, bits: int = 32) -> Array:
    """1 / (1 + x) on [0, 1), Q0 to Q0."""
    return saturating_shift(_two_over_one_plus(widen(x), bits), 1, bits)


def tanh(x: ArrayLike, integer_bits: int, bits: int = 32) -> Array:
    """tanh(x) in Q0."""
    a = widen(x)
    decay = exp_on_negative_values(-np.abs(a), integer_bits + 1, bits)
    return widen(np.sign(a) * saturating_shift(_two_over_one_plus(decay, bits) - (1 << (bits - 3)), 2, bits))


def logistic(x: ArrayLike, integer_bits: int, bits: int = 32) -> Array:
    """1 / (1 + exp(-x)) in Q0."""
    a = widen(x)
    upper = one_over_one_plus(exp_on_negative_values(-np.abs(a), integer_bits, bits), bits)
    return np.where(a == 0, 1 << (bits - 2), np.where(a > 0, upper, _almost_one(bits) - upper))


def log(x: ArrayLike, integer_bits: int, result_integer_bits: int) -> Array:
    """ln(x) for 32-bit x >= 1: a power of the square root of two is split off, and the rest is approximated."""
    times = doubling_high_multiply
    a = widen(x)
    root_half, fourth_root_two = _constant(math.sqrt(0.5), 0, 32), 2**0.25
    wide_bits = result_integer_bits + 1
    one = 1 << (31 - wide_bits)

    headroom, headroom_after_root = 31 - bit_length(a), 31 - bit_length(times(a, root_half))
    rest = np.minimum(saturating_shift(times(a << headroom, root_half), 1), saturating_shift(a, headroom_after_root))
    power = np.maximum(
        (integer_bits - headroom - 1) * one + one // 4, (integer_bits - headroom_after_root) * one - one // 4
    )

    centre = _constant(1 / fourth_root_two, 0, 32)
    mean, q = (rest + centre + 1) >> 1, 2 * (rest - centre)
    square = times(q, q)
    numerator = times(q, rest) + times(times(q, square), _constant(11 / 240 * fourth_root_two, 0, 32))
    inner = _constant(2 / fourth_root_two - fourth_root_two, 0, 32) + q
    inner = inner + times(_constant(fourth_root_two / 20, 0, 32), square)
    denominator_minus_one = times(mean, inner) + times(_constant(fourth_root_two / 4, 0, 32), q)
    log_of_rest = times(rounding_shift_right(numerator, wide_bits), one_over_one_plus(denominator_minus_one))
    return saturating_shift(times(power, _constant(math.log(2), 0, 32)) + log_of_rest, 1)


def reciprocal(x: ArrayLike, integer_bits: int) -> tuple[Array, Array]:
    """Returns (value in Q0, n) such that 1 / x = value / 2**n, for positive 32-bit x."""
    headroom = 32 - bit_length(x)
    return one_over_one_plus((widen(x) << headroom) - (1 << 31)), integer_bits - headroom


def inverse_sqrt_multiplier(x: ArrayLike) -> tuple[Array, Array]:
    """1 / sqrt(x) for 32-bit integers, as (multiplier, shift) for `multiply_by_quantized_multiplier`.

    Values below 1 count as 1.
    """
    trivial = widen(x) <= 1
    value = np.where(trivial, 2, widen(x))
    pairs = (29 - bit_length(value)) >> 1  # Brings the value into [2**27, 2**29).
    normal = np.where(pairs < 0, value >> np.abs(2 * pairs), value << np.abs(2 * pairs))
    half = rounding_shift_right(normal >> 1, 1)
    root = np.full(value.shape, 1 << 28, np.int64)  # Newton's method in Q3, from 1.
    for _ in range(5):
        cube = saturating_shift(doubling_high_multiply(doubling_high_multiply(root, root), root), 6)
        root = saturating_shift(doubling_high_multiply(3 << 27, root) - doubling_high_multiply(half, cube), 3)
    shift = pairs - 11
    multiplier = wrap(doubling_high_multiply(root, _constant(math.sqrt(0.5), 0, 32)) << np.maximum(shift, 0))
    return np.where(trivial, _almost_one(32), multiplier), np.where(trivial, 0, np.minimum(shift, 0))


def input_radius(integer_bits: int, left_shift: ArrayLike, total_bits: int = 31) -> int:
    """The largest input that still fits a number with `integer_bits` after it is shifted left."""
    return math.floor(math.ldexp((1 << integer_bits) - 1, total_bits - integer_bits - int(widen(left_shift))))


def int16_table(
    function: Callable[[Array], Array],
    source: tuple[float, int],
    target: tuple[float, int],
    precision: DTypeLike = np.float32,
) -> Array:
    """Samples `function` at 513 points, for `int16_lookup`. `source` and `target` are (scale, zero point).

    Each sample is nudged so as to share the error of interpolation with the middle of its interval.
    """
    ends = np.array([-32768, 32767])
    low, high = np.array(source[0], precision) * (ends - source[1]).astype(precision)
    target_range = np.array(target[0], precision) * (ends - target[1]).astype(precision)
    step = np.array([high - low], precision) / _TABLE_STEPS
    points = low + np.arange(_TABLE_STEPS + 1, dtype=precision) * step
    with np.errstate(all="ignore"):
        gain = 65536 / np.diff(target_range)
        exact, middles, last = (
            np.asarray(function(at), precision) * gain
            for at in (points, points[:-1] + step / 2, np.array([high], precision))
        )
        samples = round_half_away(exact[:-1])
        error = round_half_away((exact[1:] + samples) / 2) - round_half_away(middles)
        return saturate(np.append(samples - round_half_away(error / 2), round_half_away(last)), np.int16)


@functools.cache
def int16_softmax_tables() -> tuple[Array, Array]:
    """The tables of exp(x) on [-10, 0] and of 1 / (1 + x) on [0, 1], both with results in Q0."""
    unit = (2 / 65535, 0)
    exp = int16_table(np.exp, (INT16_EXP_STEP, 32767), unit, np.float64)
    return exp, int16_table(lambda x: 1 / (1 + x), (1 / 65535, -32768), unit, np.float64)


def int16_lookup(table: Array, x: ArrayLike) -> Array:
    """Interpolates in a table from `int16_table`. The result is int16."""
    index, offset = 256 + (widen(x) >> 7), widen(x) & 127
    base = widen(table[index])
    slope = wrap(table[index + 1] - base, 16)
    return np.asarray(base + ((slope * offset + 64) >> 7)).astype(np.int16)
