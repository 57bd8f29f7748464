"""Integer arithmetic of quantised operators, rounded as LiteRT's reference kernels round it.

Integer arguments may be scalars or arrays and broadcast together, so per-channel multipliers and shifts need nothing
special. Integer results are int64 arrays, whatever the width of the arithmetic that they imitate.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from iree_core.dtypes import Array


def widen(x: ArrayLike) -> Array:
    return np.asarray(x).astype(np.int64, copy=False)


def wrap(x: ArrayLike, bits: int = 32) -> Array:
    """What is left of `x` in a signed integer of that width."""
    return widen(widen(x).astype(f"int{bits}"))


def saturate(x: ArrayLike, dtype: DTypeLike) -> Array:
    """Clamps whole numbers, held in any type, to the range of `dtype`, and converts them to it."""
    limits: np.iinfo[Any] = np.iinfo(np.dtype(dtype))
    values = np.asarray(x)
    wide = np.nan_to_num(values.astype(np.float64)) if values.dtype.kind == "f" else widen(values)
    return np.asarray(np.clip(wide, limits.min, limits.max)).astype(dtype)


def round_half_away(x: ArrayLike) -> Array:
    """C's `round`. The result keeps the floating-point type of `x`."""
    values = np.asarray(x)
    whole = np.trunc(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole))


def divide_toward_zero(x: ArrayLike, divisor: ArrayLike) -> Array:
    """C's integer division."""
    return widen((widen(x) - np.fmod(widen(x), widen(divisor))) // widen(divisor))


def bit_length(x: ArrayLike) -> Array:
    """The number of significant bits of each value in [0, 2**53)."""
    return widen(np.frexp(np.asarray(x, np.float64))[1])


def rounding_shift_right(x: ArrayLike, shift: ArrayLike) -> Array:
    """x / 2**shift, with halves rounded away from zero."""
    values, count = widen(x), widen(shift)
    half = (np.int64(1) << count) >> 1
    return widen((values + half - ((values < 0) & (count > 0))) >> count)


def saturating_shift(x: ArrayLike, shift: ArrayLike, bits: int = 32) -> Array:
    """x * 2**shift: saturated when `shift` is positive, rounded when it is negative."""
    count = widen(shift)
    raised = np.clip(widen(x) << np.clip(count, 0, bits), -(1 << (bits - 1)), (1 << (bits - 1)) - 1)
    return rounding_shift_right(raised, np.maximum(-count, 0))


def doubling_high_multiply(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Array:
    """The saturated product of two fixed-point numbers, a * b / 2**(bits - 1), with halves rounded up."""
    product = (widen(a) * widen(b) + (1 << (bits - 2))) >> (bits - 1)
    return widen(np.minimum(product, (1 << (bits - 1)) - 1))


def quantize_multiplier(real: ArrayLike) -> tuple[Array, Array]:
    """Returns (multiplier, shift) such that real = multiplier * 2**(shift - 31). Tiny values become zero."""
    fraction, exponent = np.frexp(np.asarray(real, np.float64))
    multiplier = widen(round_half_away(fraction * 2.0**31))
    carried = multiplier == 1 << 31
    multiplier, shift = np.where(carried, 1 << 30, multiplier), widen(exponent) + carried
    return np.where(shift < -31, 0, multiplier), np.where(shift < -31, 0, shift)


def multiply_by_quantized_multiplier(x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> Array:
    """Scales a 32-bit accumulator. It rounds twice: after the product, and after the shift."""
    count = widen(shift)
    raised = wrap(widen(x) << np.maximum(count, 0))
    return rounding_shift_right(doubling_high_multiply(raised, multiplier), np.maximum(-count, 0))


def multiply_by_quantized_multiplier_64(x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> Array:
    """Scales a 64-bit accumulator, by the top 16 bits of the multiplier and with one rounding."""
    short = np.minimum((widen(multiplier) + (1 << 15)) >> 16, 0x7FFF)
    count = 15 - widen(shift)
    return wrap((widen(x) * short + (np.int64(1) << (count - 1))) >> count)


def rescale(x: ArrayLike, real: ArrayLike) -> Array:
    """Scales a 32-bit accumulator by a real factor, through its quantised multiplier."""
    return multiply_by_quantized_multiplier(x, *quantize_multiplier(real))


def activation_range(clamp: tuple[float, float], dtype: DTypeLike, scale: float, zero_point: int) -> tuple[int, int]:
    """The stored values that bound a result whose real values are clamped. A bound may be infinite."""
    with np.errstate(all="ignore"):
        steps = round_half_away(np.array(clamp, np.float32) / np.float32(scale))
    low, high = saturate(steps.astype(np.float64) + zero_point, dtype).tolist()
    return low, high


def quantize_symmetric(x: Array) -> tuple[Array, Array]:
    """Quantises each row (the last axis) as hybrid operators do. Returns int8 values and float32 scales [..., 1]."""
    reach = np.abs(x).max(axis=-1, keepdims=True, initial=0)
    reach = np.where(reach == 0, np.float32(127), reach)
    values = np.clip(round_half_away(x * (np.float32(127) / reach)), -127, 127)
    return saturate(values, np.int8), reach / np.float32(127)


def quantize_asymmetric(x: Array) -> tuple[Array, Array, Array]:
    """Like `quantize_symmetric`, over the range of each row. Returns values, scales and int64 zero points."""
    low = x.min(axis=-1, keepdims=True, initial=0).astype(np.float64)
    high = x.max(axis=-1, keepdims=True, initial=0).astype(np.float64)
    step = np.where(low == high, 1.0, (high - low) / 255)
    from_low = 128 + np.abs(low / step) < 127 + np.abs(high / step)
    exact_zero = np.where(from_low, -128 - low / step, 127 - high / step)
    zero_points = np.where(low == high, 0, saturate(round_half_away(exact_zero), np.int8))
    scales = step.astype(np.float32)
    values = round_half_away(zero_points.astype(np.float32) + x * (np.float32(1) / scales))
    return saturate(values, np.int8), scales, widen(zero_points)
