"""Elementwise operators. Narrow floats are computed in float32; quantised arithmetic is in `quantized_elementwise`."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from iree_core.dtypes import BF16, F16, F32, F64, Array, DType
from iree_core.vmla import quantized_elementwise as quantized
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.fixed_point import divide_toward_zero

_erfc = np.frompyfunc(math.erfc, 1, 1)


def _gelu(x: Array) -> Array:
    return np.asarray(0.5 * x * np.asarray(_erfc(x * -math.sqrt(0.5)), x.dtype))


def _gelu_tanh(x: Array) -> Array:
    return np.asarray(0.5 * x * (1 + _rounded(np.tanh)(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))


def _rounded(function: Callable[..., Array]) -> Callable[..., Array]:
    """NumPy's own float32 functions are less exact than C's, and differ between CPUs."""
    return lambda *arrays: np.asarray(function(*(array.astype(F64) for array in arrays))).astype(arrays[0].dtype)


def _require_divisor(b: Array) -> None:
    if not b.all():
        raise KernelError("division by zero")


def _divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    _require_divisor(b)
    return np.asarray(a // b) if a.dtype.kind == "u" else divide_toward_zero(a, b)


def _floor_divide(a: Array, b: Array) -> Array:
    _require_divisor(b)
    return np.asarray(np.floor(a.astype(F64) / b) if a.dtype.kind == "f" else a // b)


def _floor_modulo(a: Array, b: Array) -> Array:
    if a.dtype.kind != "f":
        _require_divisor(b)
    rest = np.fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        return _rounded(np.float_power)(base, exponent)
    if (exponent < 0).any():
        raise KernelError("integer powers need exponents that are not negative")
    return np.asarray(base**exponent)


UNARY: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": _rounded(np.cos),
    "elu": lambda x: np.where(x < 0, _rounded(np.expm1)(x), x),
    "erf": _rounded(np.frompyfunc(math.erf, 1, 1)),
    "exp": _rounded(np.exp),
    "floor": np.floor,
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "imag": np.imag,
    "log": _rounded(np.log),
    "logistic": lambda x: 1 / (1 + _rounded(np.exp)(-x)),
    "magnitude": np.abs,
    "neg": np.negative,
    "not": np.logical_not,
    "real": np.real,
    "round": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sign": np.sign,
    "sin": _rounded(np.sin),
    "sqrt": np.sqrt,
    "square": np.square,
    "tanh": _rounded(np.tanh),
}

BINARY: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "and": np.bitwise_and,
    "atan2": _rounded(np.arctan2),
    "div": _divide,
    "floor_div": _floor_divide,
    "floor_mod": _floor_modulo,
    "maximum": lambda a, b: np.asarray(np.where(a > b, a, b)),
    "minimum": lambda a, b: np.asarray(np.where(a < b, a, b)),
    "mul": np.multiply,
    "or": np.bitwise_or,
    "pow": _power,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "shift_left": np.left_shift,
    "shift_right": lambda a, b: a >> np.clip(b, 0, 8 * a.itemsize - 1),
    "squared_difference": lambda a, b: np.square(a - b),
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}

PREDICATES: dict[str, Callable[..., Array]] = {
    "equal": np.equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "not_equal": np.not_equal,
}


def _working(x: Array) -> Array:
    if x.dtype == BF16:
        return np.asarray(x["bfloat16"].astype(np.uint32) << np.uint32(16)).view(F32)
    return x.astype(F32) if x.dtype == F16 else x


def _stored(x: Array, dtype: DType) -> Array:
    if dtype != BF16:
        return np.asarray(x).astype(dtype, copy=False)
    bits = np.asarray(x, F32).view(np.uint32).astype(np.int64)
    to_nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(x), 0x7FC0, to_nearest_even).astype(np.uint16).view(BF16)


def _clip(x: Array, bounds: tuple[float, float]) -> Array:
    low, high = bounds
    x = x if low == -math.inf else np.where(x < low, np.array(low).astype(x.dtype), x)
    return x if high == math.inf else np.where(x > high, np.array(high).astype(x.dtype), x)


@kernel
def unary(call: Call, x: Array, *, function: str) -> Array:
    if quantized.applies(call) and function != "neg":
        return quantized.unary(function, UNARY[function], x, call.operands[0], call.result)
    return _stored(UNARY[function](_working(x)), call.result.dtype)


@kernel
def clamp(call: Call, x: Array, *, bounds: tuple[float, float]) -> Array:
    if quantized.applies(call):
        return quantized.clamp(x, call.operands[0], call.result, bounds)
    return _stored(_clip(_working(x), bounds), x.dtype)


@kernel
def leaky_relu(call: Call, x: Array, *, alpha: float) -> Array:
    if quantized.applies(call):
        return quantized.leaky_relu(x, call.operands[0], call.result, alpha)
    return _stored(np.where(x > 0, x, _working(x) * np.float32(alpha)), x.dtype)


@kernel
def binary(call: Call, a: Array, b: Array, *, function: str, bounds: tuple[float, float], by_shifts: bool) -> Array:
    if not a.size or not b.size:
        return np.zeros(call.result.shape, call.result.dtype)
    if quantized.applies(call) and function in quantized.BINARY:
        return quantized.binary(call, a, b, function, bounds, by_shifts)
    return _stored(_clip(np.asarray(BINARY[function](_working(a), _working(b))), bounds), a.dtype)


@kernel
def compare(call: Call, a: Array, b: Array, *, predicate: str) -> Array:
    if quantized.applies(call):
        a, b = quantized.comparable(a, call.operands[0]), quantized.comparable(b, call.operands[1])
    return np.asarray(PREDICATES[predicate](_working(a), _working(b)), np.bool_)


@kernel
def select(call: Call, condition: Array, chosen: Array, otherwise: Array) -> Array:
    return np.where(condition, chosen, otherwise)


@kernel
def cast(call: Call, x: Array) -> Array:
    dtype = call.result.dtype
    values = _working(x.real if x.dtype.kind == "c" and dtype.kind != "c" else x)
    if values.dtype.kind == "f" and dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        fits = values.astype(F64) < float(limits.max + 1)
        inside = np.where(fits, np.maximum(values.astype(F64), float(limits.min)), 0).astype(dtype)
        return np.where(fits, inside, np.array(limits.max, dtype))
    return _stored(values.astype(F32) if dtype in (F16, BF16) else values, dtype)
