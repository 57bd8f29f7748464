"""The steps that elementwise recipes are made of."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from iree_core.compiler.codegen import elementary
from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.kernels.elementwise import subnormals
from iree_core.dtypes import F32, F64, I8, I32, I64, U8, Array
from iree_core.tuples import NamedTuple

_QUOTIENT_MASK = -1 << 25  # Leaves 28 bits of a float64, so that its product with a float32 is exact.


class Primitive(NamedTuple):
    emit: Callable[..., Vector]
    cost: int = 1  # Roughly, in vector instructions.
    fold: Callable[..., Array] | None = None  # Gives the very same bits at compile time.


def _operator(function: Callable[..., Any], cost: int = 1) -> Primitive:
    return Primitive(lambda k, *values: function(*values), cost, function)


def _method(name: str, cost: int = 1, fold: Callable[..., Array] | None = None) -> Primitive:
    """Of the builder, which each instruction set may override."""
    return Primitive(lambda k, *values: getattr(k, name)(*values), cost, fold)


def _exact(predicate: Callable[[Any, Any], Any]) -> Primitive:
    return Primitive(lambda k, a, b: subnormals.compare(k, predicate, a, b), 8, predicate)


def _gelu_tanh(k: Builder, x: Vector) -> Vector:
    gain = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(y)) / 2 is the sigmoid of 2y.
    return x / elementary.one_plus_exp_of_negated(k, x * k.fma(x * x, 0.044715 * gain, gain))


def _sign(k: Builder, x: Vector) -> Vector:
    return k.select(x != x, x, k.select(subnormals.is_nonzero(x), k.copysign(1.0, x), 0.0))


def _complex_parts(k: Builder, pairs: Vector) -> list[Vector]:
    return k.deinterleave(pairs.view(F32), 2)


def _magnitude(k: Builder, pairs: Vector) -> Vector:
    real, imaginary = _complex_parts(k, pairs)
    size = abs(real) + abs(imaginary)
    huge, tiny = size > 2.0**60, size < 2.0**-60  # Their squares would leave the range of float32.
    scale = k.select(huge, 2.0**-80, k.select(tiny, 2.0**80, 1.0))
    real, imaginary = real * scale, imaginary * scale
    return k.sqrt(k.fma(real, real, imaginary * imaginary)) * k.select(huge, 2.0**80, k.select(tiny, 2.0**-80, 1.0))


def _integer_power(k: Builder, base: Vector, exponent: Vector) -> Vector:
    result, square, rest = k.variable(k.constant(1, base.dtype, base.lanes)), k.variable(base), k.variable(exponent)
    with k.while_(lambda: k.any(rest.value > 0)):
        result.value *= k.select((rest.value & 1) != 0, square.value, 1)
        square.value *= square.value
        rest.value >>= 1
    return result.value


def _integer_modulo(k: Builder, a: Vector, b: Vector) -> Vector:
    return a % k.select((b == 0) | (b == -1), 1, b)  # Either could trap, even in a lane that is not live.


def _long_division(k: Builder, a: Vector, b: Vector, *, floors: bool) -> Vector:
    """For integers that a float64 cannot hold."""
    divisor = k.select((b == 0) | (b == -1), 1, b)
    return k.select(b == -1, -a, a // divisor if floors else a.truncated_quotient(divisor))


def _float_modulo(k: Builder, a: Vector, b: Vector) -> Vector:
    """Exact, by long division. The remainder has the sign of the divisor."""
    rest, divisor = k.variable(subnormals.to_double(k, a)), subnormals.to_double(k, b)
    with k.while_(lambda: k.any(abs(rest.value) >= abs(divisor))):
        digits = k.trunc(((rest.value / divisor).view(I64) & _QUOTIENT_MASK).view(F64))
        rest.value = k.select(abs(rest.value) < abs(divisor), rest.value, rest.value - digits * divisor)
    signed = subnormals.to_single(k, k.select((rest.value < 0) ^ (divisor < 0), rest.value + divisor, rest.value))
    return k.select(b != b, b, k.select(rest.value == 0, k.copysign(0.0, a), signed))


PRIMITIVES = {
    "add": _operator(operator.add),
    "sub": _operator(operator.sub),
    "mul": _operator(operator.mul),
    "fma": _method("fma"),
    "div": _operator(operator.truediv, 6),
    "neg": _operator(operator.neg),
    "abs": _operator(operator.abs),
    "and": _operator(operator.and_),
    "or": _operator(operator.or_),
    "xor": _operator(operator.xor),
    "not": _operator(operator.invert),
    "shift_left": _operator(operator.lshift),
    "shift_right": _operator(operator.rshift),
    "less": _operator(operator.lt),
    "less_equal": _operator(operator.le),
    "greater": _operator(operator.gt),
    "greater_equal": _operator(operator.ge),
    "equal": _operator(operator.eq),
    "not_equal": _operator(operator.ne),
    "exactly_less": _exact(operator.lt),
    "exactly_less_equal": _exact(operator.le),
    "exactly_greater": _exact(operator.gt),
    "exactly_greater_equal": _exact(operator.ge),
    "exactly_equal": _exact(operator.eq),
    "exactly_not_equal": _exact(operator.ne),
    "is_nonzero": Primitive(lambda k, x: subnormals.is_nonzero(x), 2, lambda x: x != 0),
    "to_double": Primitive(subnormals.to_double, 6, lambda x: x.astype(F64)),
    "to_single": Primitive(subnormals.to_single, 8, lambda x: x.astype(F32)),
    "sign": Primitive(_sign, 5),
    "select": _method("select", 1, np.where),
    "at_most": _method("min", 1, np.minimum),
    "at_least": _method("max", 1, np.maximum),
    "wide_mul": Primitive(lambda k, a, b: a.astype(I64) * b.astype(I64), 4, lambda a, b: a.astype(I64) * b),
    "round_to_int": _method("round_to_int", 1, lambda x: np.rint(x).astype(I32)),
    "round": _method("round"),
    "round_away": _method("round_away", 3),
    "floor": _method("floor"),
    "ceil": _method("ceil"),
    "pack_int8": Primitive(lambda k, x, offset: k.pack_bytes(x, offset, I8), 2),
    "pack_uint8": Primitive(lambda k, x, offset: k.pack_bytes(x, offset, U8), 2),
    "sqrt": _method("quick_sqrt", 8),
    "rsqrt": _method("reciprocal_sqrt", 8),
    "hard_swish": Primitive(lambda k, x: x * k.clamp(k.fma(x, 1 / 6, 0.5), 0.0, 1.0), 4),
    "elu": Primitive(lambda k, x: k.select(x < 0, elementary.expm1_nonpositive(k, x), x), 18),
    "erf": Primitive(elementary.erf, 20),
    "exp": Primitive(elementary.exp, 20),
    "log": Primitive(elementary.log, 28),
    "logistic": Primitive(elementary.sigmoid, 20),
    "swish": Primitive(lambda k, x: x / elementary.one_plus_exp_of_negated(k, x), 20),
    "tanh": Primitive(elementary.tanh, 20),
    "gelu": Primitive(lambda k, x: x * elementary.normal_cdf(k, x), 22),
    "gelu_tanh": Primitive(_gelu_tanh, 23),
    "sin": Primitive(elementary.sin, 30),
    "cos": Primitive(elementary.cos, 30),
    "pow": Primitive(elementary.power, 110),
    "atan2": Primitive(elementary.atan2, 32),
    "real": Primitive(lambda k, pairs: _complex_parts(k, pairs)[0]),
    "imag": Primitive(lambda k, pairs: _complex_parts(k, pairs)[1]),
    "magnitude": Primitive(_magnitude, 24),
    "integer_power": Primitive(_integer_power, 30),
    "float_modulo": Primitive(_float_modulo, 50),
    "long_div": Primitive(lambda k, a, b: _long_division(k, a, b, floors=False), 100),
    "long_floor_div": Primitive(lambda k, a, b: _long_division(k, a, b, floors=True), 100),
    "integer_modulo": Primitive(_integer_modulo, 100),
}
