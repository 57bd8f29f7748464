"""Elementary functions of float32 vectors, good to a few units in the last place. NaN and infinities follow C.

The polynomials are minimax fits of the relative error, lowest degree first, except where they are Taylor series.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from iree_core.compiler.codegen.builder import Builder, Value
from iree_core.compiler.codegen.dtypes import f32, f64, i32, i64

_LN2_HIGH = 0.693359375  # Few enough bits for exact products with an exponent.
_LN2_LOW = math.log(2) - _LN2_HIGH
_MANTISSA_BITS = 23
# Adding this rounds to a whole number n, and leaves the exponent field of 2**n in the low bits.
_EXPONENT_MAGIC = 1.5 * 2**_MANTISSA_BITS + 127
_SMALLEST_NORMAL_EXPONENT = -87.33654
_SQRT_HALF_BITS = 0x3F3504F3

_EXP_TAIL = (0.4999923, 0.16667116, 0.041890275, 0.008312509)  # (exp(r) - 1 - r) / r**2 for |r| <= log(2) / 2
_EXPM1_TAIL = (0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518)
_LOG_TAIL = (-0.4999999, 0.3333395, -0.25001764, 0.19962025, -0.16570264, 0.14918265, -0.14309616, 0.08736709)
_TANH_LIMIT = 8.7
_TANH_NUMERATOR = (1.0, 0.13403216, 0.0035219393, 2.104377e-05, 1.3962095e-08)
_TANH_DENOMINATOR = (1.0, 0.4673654, 0.025977228, 0.0003328758, 8.0239e-07)
_ERF_LIMIT = 3.92
_ERF_NUMERATOR = (1.1283791, 0.19040644, 0.052748725, 0.003765617, 0.000284883, 2.0500909e-06)
_ERF_DENOMINATOR = (1.0, 0.502076, 0.11410911, 0.014969217, 0.001162536, 3.8091766e-05)
_ATAN = (1.0, -0.33333153, 0.19993773, -0.14211056, 0.106660046, -0.07552214, 0.04321185, -0.016367922, 0.0029206907)
_SIN_PI = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(7)]
_LOG2_ATANH = [2 / math.log(2) / (2 * n + 1) for n in range(7)]
_EXP2 = [math.log(2) ** n / math.factorial(n) for n in range(10)]

# The binary digits of 1 / pi, in pieces whose float64 products with any float32 are exact.
_INVERSE_PI_DIGITS = 0x517CC1B727220A94FE13ABE8FA9A6EE06DB14ACC9E21C820F
_INVERSE_PI = [((_INVERSE_PI_DIGITS >> (168 - 28 * n)) & 0xFFFFFFF) * 2.0 ** (-28 * (n + 1)) for n in range(7)]
_LARGE_ANGLE = 2.0**20


def polynomial(k: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    total = k.constant(coefficients[-1], x.dtype, x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        total = k.fma(total, x, coefficient)
    return total


def _reduce_exponent(k: Builder, x: Value) -> tuple[Value, Value]:
    """Write x as n log(2) + r. Returns r, and n plus the magic number."""
    shifted = k.fma(x, math.log2(math.e), _EXPONENT_MAGIC)
    n = shifted - _EXPONENT_MAGIC
    return k.fma(n, -_LN2_LOW, k.fma(n, -_LN2_HIGH, x)), shifted


def _power_of_two(shifted: Value) -> Value:
    return (shifted.view(i32) << _MANTISSA_BITS).view(f32)


def _exp_near_zero(k: Builder, r: Value) -> Value:
    return polynomial(k, r, (1.0, 1.0, *_EXP_TAIL))


def exp(k: Builder, x: Value) -> Value:
    r, shifted = _reduce_exponent(k, k.clamp(x, -104.0, 89.0))
    # 2**n may be no float although the result is, so the scale comes in two factors.
    first = k.clamp(shifted, _EXPONENT_MAGIC - 100, _EXPONENT_MAGIC + 100)
    return _exp_near_zero(k, r) * _power_of_two(first) * _power_of_two(shifted - first + _EXPONENT_MAGIC)


def exp_nonpositive(k: Builder, x: Value) -> Value:
    """A cheaper `exp` for x <= 0, as in softmax. Subnormal results become zero."""
    r, shifted = _reduce_exponent(k, x)
    return k.select(x < _SMALLEST_NORMAL_EXPONENT, 0.0, _exp_near_zero(k, r) * _power_of_two(shifted))


def expm1_nonpositive(k: Builder, x: Value) -> Value:
    """exp(x) - 1 for x <= 0."""
    r, shifted = _reduce_exponent(k, k.max(x, -18.0))
    scale = _power_of_two(shifted)
    return k.fma(k.fma(r * r, polynomial(k, r, _EXPM1_TAIL), r), scale, scale - 1.0)


def one_plus_exp_of_negated(k: Builder, x: Value) -> Value:
    """1 + exp(-x): the denominator of sigmoid and swish."""
    r, shifted = _reduce_exponent(k, k.clamp(-x, -87.0, 89.0))  # At the top, the scale is exactly infinity.
    return k.fma(_exp_near_zero(k, r), _power_of_two(shifted), 1.0)


def sigmoid(k: Builder, x: Value) -> Value:
    return 1.0 / one_plus_exp_of_negated(k, x)


def _saturating_rational(
    k: Builder, x: Value, limit: float, numerator: Sequence[float], denominator: Sequence[float]
) -> Value:
    """An odd function that is 1 from `limit` on."""
    # The fits go on rising past their limit, so a little further they exceed 1 whatever the rounding.
    x = k.clamp(x, -1.25 * limit, 1.25 * limit)
    square = x * x
    return k.clamp(x * polynomial(k, square, numerator) / polynomial(k, square, denominator), -1.0, 1.0)


def tanh(k: Builder, x: Value) -> Value:
    return _saturating_rational(k, x, _TANH_LIMIT, _TANH_NUMERATOR, _TANH_DENOMINATOR)


def erf(k: Builder, x: Value) -> Value:
    return _saturating_rational(k, x, _ERF_LIMIT, _ERF_NUMERATOR, _ERF_DENOMINATOR)


def _split_exponent(k: Builder, x: Value) -> tuple[Value, Value]:
    """Write a positive x as m * 2**n with m between sqrt(1/2) and sqrt(2). Returns m and n."""
    subnormal = x < 2.0**-126
    bits = k.select(subnormal, x * 2.0**_MANTISSA_BITS, x).view(i32)
    n = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    return (bits - (n << _MANTISSA_BITS)).view(f32), k.select(subnormal, n - _MANTISSA_BITS, n).astype(f32)


def _with_log_limits(k: Builder, x: Value, logarithm: Value) -> Value:
    logarithm = k.select(x < math.inf, logarithm, x.astype(logarithm.dtype))
    return k.select(x == 0, -math.inf, k.select(x < 0, math.nan, logarithm))


def log(k: Builder, x: Value) -> Value:
    m, n = _split_exponent(k, x)
    f = m - 1.0
    small = k.fma(f * f, polynomial(k, f, _LOG_TAIL), n * _LN2_LOW) + f
    return _with_log_limits(k, x, k.fma(n, _LN2_HIGH, small))


def _half_turns(k: Builder, x: Value) -> Value:
    """x / pi as float64, up to an even number."""

    def modulo_two(value: Value) -> Value:
        return k.fma(k.round(value * 0.5), -2.0, value)

    wide, large = x.astype(f64), abs(x) > _LARGE_ANGLE
    turns = k.variable(k.fma(wide, sum(_INVERSE_PI[1:]), modulo_two(wide * _INVERSE_PI[0])))
    with k.if_(k.any(large)):
        total = modulo_two(wide * _INVERSE_PI[0])
        for digits in _INVERSE_PI[1:]:
            total = modulo_two(total + modulo_two(wide * digits))
        turns.value = k.select(large, total, turns.value)
    return turns.value


def _sin_pi(k: Builder, turns: Value) -> Value:
    whole = k.round(turns)
    r = turns - whole
    sine = (r * polynomial(k, r * r, _SIN_PI)).astype(f32)
    return (sine.view(i32) ^ (k.round_to_int(whole.astype(f32)) << 31)).view(f32)


def sin(k: Builder, x: Value) -> Value:
    return _sin_pi(k, _half_turns(k, x))


def cos(k: Builder, x: Value) -> Value:
    return _sin_pi(k, _half_turns(k, x) + 0.5)


def power(k: Builder, base: Value, exponent: Value) -> Value:
    """C's `powf`. It works in float64, because the exponent magnifies the logarithm's error."""
    base, exponent = k.unify(base, exponent)
    size = abs(base)
    m, n = (part.astype(f64) for part in _split_exponent(k, size))
    s = (m - 1.0) / (m + 1.0)
    log2 = _with_log_limits(k, size, k.fma(s, polynomial(k, s * s, _LOG2_ATANH), n))
    product = k.clamp(log2 * exponent.astype(f64), -200.0, 200.0)
    magic = 1.5 * 2**52 + 1023
    shifted = product + magic
    scale = (shifted.view(i64) << 52).view(f64)
    result = (polynomial(k, product - (shifted - magic), _EXP2) * scale).astype(f32)

    whole = k.floor(exponent) == exponent
    odd = whole & (k.floor(exponent * 0.5) != exponent * 0.5)
    result = k.select((size == 1.0) & (abs(exponent) == math.inf), 1.0, result)
    result = k.select(odd, k.copysign(result, base), result)
    result = k.select((base < 0) & (base > -math.inf) & ~whole, math.nan, result)
    return k.select((exponent == 0) | (base == 1.0), 1.0, result)


def atan2(k: Builder, y: Value, x: Value) -> Value:
    y, x = k.unify(y, x)
    steep = abs(y) > abs(x)
    smaller, larger = k.select(steep, abs(x), abs(y)), k.select(steep, abs(y), abs(x))
    ratio = k.select(smaller == larger, (larger != 0).astype(f32), smaller / larger)  # Spares 0/0 and inf/inf.
    angle = ratio * polynomial(k, ratio * ratio, _ATAN)
    angle = k.select(steep, math.pi / 2 - angle, angle)
    return k.copysign(k.select(x.view(i32) < 0, math.pi - angle, angle), y)
