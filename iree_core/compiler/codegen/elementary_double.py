"""Elementary functions of float64 values, good to a few units in the last place."""

from __future__ import annotations

import math

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.codegen.elementary import polynomial
from iree_core.dtypes import F64, I32, I64

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_LARGEST_EXPONENT = 700.0
_LN2_HIGH = 0.6931471803691238  # Its product with an exponent is exact.
_LN2_LOW = 1.9082149292705877e-10
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = [1 / math.factorial(order) for order in range(14)]
_LOG_SERIES = [2 / (2 * order + 1) for order in range(11)]


def exp(k: Builder, x: Vector) -> Vector:
    """Saturates far outside the range of float32."""
    clamped = k.clamp(k.select(x == x, x, 0.0), -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    n = k.round(clamped * math.log2(math.e))
    scale = ((n.astype(I32) + _EXPONENT_BIAS).astype(I64) << _MANTISSA_BITS).view(F64)
    return k.select(x == x, polynomial(k, clamped - n * _LN2_HIGH - n * _LN2_LOW, _EXP_SERIES) * scale, x)


def log(k: Builder, x: Vector) -> Vector:
    """For x that is positive and normal, infinite or NaN."""
    n = (x.view(I64) - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = (x.view(I64) - (n << _MANTISSA_BITS)).view(F64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    logarithm = k.fma(n.astype(I32).astype(F64), math.log(2), ratio * polynomial(k, ratio * ratio, _LOG_SERIES))
    return k.select(x < math.inf, logarithm, x)
