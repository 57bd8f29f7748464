"""Elementary functions of float32 vectors, good to a few units in the last place. NaN and infinities follow C.

Kernels run with subnormal numbers flushed, so these may count as zero.

The polynomials are minimax fits of the relative error, lowest degree first, except where they are Taylor series.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Operand, Vector
from iree_core.dtypes import F32, F64, I32, I64, U32, Array

_LN2_HIGH = 0.693359375  # Few enough bits for exact products with an exponent.
_LN2_LOW = math.log(2) - _LN2_HIGH
_MANTISSA_BITS = 23
# Adding this rounds to a whole number n, and leaves the exponent field of 2**n in the low bits.
_EXPONENT_MAGIC = 1.5 * 2**_MANTISSA_BITS + 127
_SMALLEST_NORMAL_EXPONENT = -87.33654
_SMALLEST_NORMAL_BITS, _SQRT_HALF_BITS, _INFINITY_BITS = 0x00800000, 0x3F3504F3, 0x7F800000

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
_SIN_TAIL = (-0.1666666, 0.008333066, -0.0001980957, 2.6064e-06)
_LOG2_ATANH = [2 / math.log(2) / (2 * n + 1) for n in range(7)]
_EXP2 = [math.log(2) ** n / math.factorial(n) for n in range(10)]

# The binary digits of 1 / pi, in pieces whose float64 products with any float32 are exact.
_INVERSE_PI_DIGITS = 0x517CC1B727220A94FE13ABE8FA9A6EE06DB14ACC9E21C820F
_INVERSE_PI = [((_INVERSE_PI_DIGITS >> (168 - 28 * n)) & 0xFFFFFFF) * 2.0 ** (-28 * (n + 1)) for n in range(7)]
_LARGE_ANGLE = 4096.0
# They sum to pi, and all but the last have exact float32 products with the half turns of a smaller angle.
_PI_PIECES = (201 / 2**6, 2029 / 2**21, 1297 / 2**33, math.pi - 201 / 2**6 - 2029 / 2**21 - 1297 / 2**33)

_TABLE_BITS = 5
_NORMAL_STEP = 11 / 64
_EXP_BETWEEN_ENTRIES = (1.0, 1.0000147, 0.5000008)
_FRACTIONS = np.arange(2**_TABLE_BITS) / 2**_TABLE_BITS
_MANTISSA_CORRECTIONS = np.rint((2**_FRACTIONS - 1 - _FRACTIONS) * 2**_MANTISSA_BITS).astype(I32)


def polynomial(k: Builder, x: Vector, coefficients: Sequence[Operand]) -> Vector:
    _, total = k.unify(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = k.fma(total, x, coefficient)
    return total


def _reduce_exponent(k: Builder, x: Vector) -> tuple[Vector, Vector]:
    """Write x as n log(2) + r. Returns r, and n plus the magic number."""
    shifted = k.fma(x, math.log2(math.e), _EXPONENT_MAGIC)
    n = shifted - _EXPONENT_MAGIC
    return k.fma(n, -_LN2_LOW, k.fma(n, -_LN2_HIGH, x)), shifted


def _power_of_two(shifted: Vector) -> Vector:
    return (shifted.view(I32) << _MANTISSA_BITS).view(F32)


def _exp_near_zero(k: Builder, r: Vector) -> Vector:
    return polynomial(k, r, (1.0, 1.0, *_EXP_TAIL))


def exp(k: Builder, x: Vector) -> Vector:
    r, shifted = _reduce_exponent(k, k.clamp(x, -104.0, 89.0))
    return k.scale_by_power_of_two(_exp_near_zero(k, r), shifted - _EXPONENT_MAGIC)


def _exp_factors(k: Builder, x: Vector, gain: float) -> tuple[Vector, Vector]:
    """Two factors of exp(gain * x), for results from the smallest normal float up to 2**128, which is infinity."""
    if not k.target.has_fma:
        r, shifted = _reduce_exponent(k, x * gain)
        return _exp_near_zero(k, r), _power_of_two(shifted)
    index_bits = (
        _TABLE_BITS if k.looks_up_words(x.lanes) else 0
    )  # Those of 2**(i / 32) leave less for the polynomial to do.
    magic = 1.5 * 2 ** (_MANTISSA_BITS - index_bits) + 127
    shifted = k.fma(x, gain * math.log2(math.e), magic)
    r = k.fma(shifted - magic, -math.log(2) / gain, x)
    coefficients = _EXP_BETWEEN_ENTRIES if index_bits else (1.0, 1.0, *_EXP_TAIL)
    scale = shifted.view(I32) << (_MANTISSA_BITS - index_bits)
    if index_bits:
        scale += k.lookup_words(_MANTISSA_CORRECTIONS, shifted)
    return polynomial(k, r, [c * gain**degree for degree, c in enumerate(coefficients)]), scale.view(F32)


def exp_nonpositive(k: Builder, x: Vector) -> Vector:
    """A cheaper `exp` for x <= 0, as in softmax. Subnormal results become zero."""
    near_one, scale = _exp_factors(k, x, 1.0)
    return k.select(x < _SMALLEST_NORMAL_EXPONENT, 0.0, near_one * scale)


def expm1_nonpositive(k: Builder, x: Vector) -> Vector:
    """exp(x) - 1 for x <= 0."""
    r, shifted = _reduce_exponent(k, k.max(x, -18.0))
    scale = _power_of_two(shifted)
    return k.fma(k.fma(r * r, polynomial(k, r, _EXPM1_TAIL), r), scale, scale - 1.0)


def one_plus_exp_of_negated(k: Builder, x: Vector) -> Vector:
    """1 + exp(-x): the denominator of sigmoid and swish."""
    return k.fma(*_exp_factors(k, k.clamp(x, -128 * math.log(2), 87.0), -1.0), 1.0)


def sigmoid(k: Builder, x: Vector) -> Vector:
    return 1.0 / one_plus_exp_of_negated(k, x)


def _even_rational(
    k: Builder, x: Vector, limit: float, numerator: Sequence[float], denominator: Sequence[float]
) -> Vector:
    """f(x) / x for an odd function that reaches 1 at `limit`. Beyond that it is constant, so that f exceeds 1."""
    square = k.min(x * x, limit * limit)
    return polynomial(k, square, numerator) / polynomial(k, square, denominator)


def tanh(k: Builder, x: Vector) -> Vector:
    return k.clamp(x * _even_rational(k, x, _TANH_LIMIT, _TANH_NUMERATOR, _TANH_DENOMINATOR), -1.0, 1.0)


def erf(k: Builder, x: Vector) -> Vector:
    return k.clamp(x * _even_rational(k, x, _ERF_LIMIT, _ERF_NUMERATOR, _ERF_DENOMINATOR), -1.0, 1.0)


@functools.cache
def _normal_tail_cubics() -> Array:
    """`[degree][i]`: the distribution's mass beyond `i * _NORMAL_STEP + r`, as a cubic in r. The last is zero."""
    nodes = np.cos(np.pi * (np.arange(4) + 0.5) / 4) * _NORMAL_STEP / 2
    cubics = np.zeros((4, 2**_TABLE_BITS), F32)
    for piece in range(2**_TABLE_BITS - 1):
        offsets = nodes if piece else np.arange(4) * _NORMAL_STEP / 6  # So that zero gives exactly a half.
        masses = [math.erfc((piece * _NORMAL_STEP + offset) / math.sqrt(2)) / 2 for offset in offsets]
        cubics[:, piece] = np.linalg.solve(np.vander(offsets, increasing=True), masses)
    return cubics


def _normal_cdf_in_pieces(k: Builder, x: Vector) -> Vector:
    magic, size = 1.5 * 2**_MANTISSA_BITS, k.min(abs(x), (2**_TABLE_BITS - 1) * _NORMAL_STEP)
    piece = k.fma(size, 1 / _NORMAL_STEP, magic)
    r = k.fma(piece - magic, -_NORMAL_STEP, size)
    tail = polynomial(k, r, [k.lookup_words(coefficients, piece) for coefficients in _normal_tail_cubics()])
    return k.select(x < 0, tail, 1.0 - tail)


def normal_cdf(k: Builder, x: Vector) -> Vector:
    """(1 + erf(x / sqrt(2))) / 2, with a small absolute error."""
    if k.looks_up_words(x.lanes):
        return _normal_cdf_in_pieces(k, x)
    numerator = [c / 2**degree / math.sqrt(8) for degree, c in enumerate(_ERF_NUMERATOR)]
    denominator = [c / 2**degree for degree, c in enumerate(_ERF_DENOMINATOR)]
    return k.clamp(k.fma(x, _even_rational(k, x, _ERF_LIMIT * math.sqrt(2), numerator, denominator), 0.5), 0.0, 1.0)


def _split_exponent(k: Builder, x: Vector) -> tuple[Vector, Vector]:
    """Write a positive x as m * 2**n with m between sqrt(1/2) and sqrt(2). Returns m and n."""
    n = (x.view(I32) - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    return (x.view(I32) - (n << _MANTISSA_BITS)).view(F32), n.astype(F32)


def _with_log_limits(k: Builder, x: Vector, logarithm: Vector) -> Vector:
    logarithm = k.select(x < math.inf, logarithm, x.astype(logarithm.dtype))
    return k.select(x < 0, math.nan, k.select(x < 2.0**-126, -math.inf, logarithm))


def log(k: Builder, x: Vector) -> Vector:
    m, n = _split_exponent(k, x)
    f = m - 1.0
    small = k.fma(f * f, polynomial(k, f, _LOG_TAIL), n * _LN2_LOW) + f
    logarithm = k.variable(k.fma(n, _LN2_HIGH, small))
    with k.if_(k.any((x.view(I32) - _SMALLEST_NORMAL_BITS).view(U32) >= _INFINITY_BITS - _SMALLEST_NORMAL_BITS)):
        logarithm.value = _with_log_limits(k, x, logarithm.value)
    return logarithm.value


def _reduce_large_angle(k: Builder, x: Vector, phase: float) -> tuple[Vector, Vector]:
    def modulo_two(value: Vector) -> Vector:
        return k.fma(k.round(value * 0.5), -2.0, value)

    wide, half_turns = x.astype(F64), k.variable(k.constant(phase, F64, x.lanes))
    with k.loop(len(_INVERSE_PI)) as piece:
        digits = k.table(np.array(_INVERSE_PI)).load(piece)
        half_turns.value = modulo_two(half_turns.value + modulo_two(wide * digits))
    n = k.round(half_turns.value)
    return ((half_turns.value - n) * math.pi).astype(F32), n.astype(F32)


def _shifted_sine(k: Builder, x: Vector, phase: float) -> Vector:
    """sin(x + phase * pi), from an angle r within a quarter turn that is n half turns away."""
    nearest = k.round(k.fma(x, 1 / math.pi, phase))
    reduced, half_turns = x, nearest - phase if phase else nearest
    for piece in _PI_PIECES:
        reduced = k.fma(half_turns, -piece, reduced)
    r, n, large = k.variable(reduced), k.variable(nearest), abs(x) > _LARGE_ANGLE
    with k.if_(k.any(large)):
        for variable, exact in zip((r, n), _reduce_large_angle(k, x, phase), strict=True):
            variable.value = k.select(large, exact, variable.value)
    square = r.value * r.value
    sine = k.clamp(k.fma(r.value * square, polynomial(k, square, _SIN_TAIL), r.value), -1.0, 1.0)
    return (sine.view(I32) ^ (k.round_to_int(n.value) << 31)).view(F32)


def sin(k: Builder, x: Vector) -> Vector:
    return _shifted_sine(k, x, 0.0)


def cos(k: Builder, x: Vector) -> Vector:
    return _shifted_sine(k, x, 0.5)


def power(k: Builder, base: Vector, exponent: Vector) -> Vector:
    """C's `powf`. It works in float64, because the exponent magnifies the logarithm's error."""
    base, exponent = k.unify(base, exponent)
    size = abs(base)
    m, n = (part.astype(F64) for part in _split_exponent(k, size))
    s = (m - 1.0) / (m + 1.0)
    log2 = _with_log_limits(k, size, k.fma(s, polynomial(k, s * s, _LOG2_ATANH), n))
    product = k.clamp(log2 * exponent.astype(F64), -200.0, 200.0)
    magic = 1.5 * 2**52 + 1023
    shifted = product + magic
    scale = (shifted.view(I64) << 52).view(F64)
    result = (polynomial(k, product - (shifted - magic), _EXP2) * scale).astype(F32)

    whole = k.floor(exponent) == exponent
    odd = whole & (k.floor(exponent * 0.5) != exponent * 0.5)
    result = k.select((size == 1.0) & (abs(exponent) == math.inf), 1.0, result)
    result = k.select(odd, k.copysign(result, base), result)
    result = k.select((base < 0) & (base > -math.inf) & ~whole, math.nan, result)
    return k.select((exponent == 0) | (base == 1.0), 1.0, result)


def atan2(k: Builder, y: Vector, x: Vector) -> Vector:
    y, x = k.unify(y, x)
    steep = abs(y) > abs(x)
    smaller, larger = k.select(steep, abs(x), abs(y)), k.select(steep, abs(y), abs(x))
    ratio = k.select(smaller == larger, (larger != 0).astype(F32), smaller / larger)  # Spares 0/0 and inf/inf.
    angle = ratio * polynomial(k, ratio * ratio, _ATAN)
    angle = k.select(steep, math.pi / 2 - angle, angle)
    return k.copysign(k.select(x.view(I32) < 0, math.pi - angle, angle), y)
