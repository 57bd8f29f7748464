"""Elementwise arithmetic on quantised tensors, bit for bit as in LiteRT's reference kernels."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from iree_core.dtypes import F32, I8, I16, U8, Array
from iree_core.vmla import fixed_point as fp
from iree_core.vmla import fixed_point_functions as functions
from iree_core.vmla.call import Call, KernelError
from iree_core.vmla.types import ArrayType

BINARY = ("add", "sub", "mul", "div", "prelu", "squared_difference")

_UNBOUNDED = (-math.inf, math.inf)
# LiteRT's 16-bit sigmoid is sampled at 24 points per unit. These samples are one more than the nearest integer.
_RAISED_SAMPLES = [4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39, 40, 41, 43]
_RAISED_SAMPLES += [44, 45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255]


def applies(call: Call) -> bool:
    return call.operands[0].quant is not None and call.operands[0].dtype in (I8, U8, I16)


def _scale(tensor: ArrayType) -> np.float32:
    return np.float32(tensor.scale)


def _centred(x: Array, tensor: ArrayType) -> Array:
    return fp.widen(fp.widen(x) - tensor.zero_point)


def _finish(steps: Array, result: ArrayType, bounds: tuple[float, float] = _UNBOUNDED) -> Array:
    low, high = fp.activation_range(bounds, result.dtype, result.scale, result.zero_point)
    return np.asarray(np.clip(steps + result.zero_point, low, high)).astype(result.dtype)


def clamp(x: Array, source: ArrayType, result: ArrayType, bounds: tuple[float, float]) -> Array:
    return _finish(fp.rescale(_centred(x, source), source.scale / result.scale), result, bounds)


def leaky_relu(x: Array, source: ArrayType, result: ArrayType, alpha: float) -> Array:
    value = _centred(x, source)
    negative = fp.rescale(value, abs(source.scale * alpha / result.scale)) * (-1 if alpha < 0 else 1)
    return _finish(np.where(value < 0, negative, fp.rescale(value, source.scale / result.scale)), result)


def comparable(x: Array, tensor: ArrayType) -> Array:
    return fp.rescale(_centred(x, tensor) << 8, tensor.scale)


def unary(name: str, function: Callable[[Array], Array], x: Array, source: ArrayType, result: ArrayType) -> Array:
    """`function` is the float32 form of the function called `name`."""
    value = _centred(x, source)
    if name in ("sqrt", "rsqrt") and (value < 0).any():
        raise KernelError(f"{name} is only defined for non-negative values")
    if name == "abs":
        return _finish(fp.rescale(np.abs(value), source.scale / result.scale), result)
    if name == "sqrt":
        return _finish(np.trunc(np.sqrt(_scale(source) * value.astype(F32)) / _scale(result)), result)
    if name == "hard_swish":
        return _finish(_hard_swish(value, source, result), result)
    if name == "rsqrt" and x.dtype != I16:
        return _finish(_inverse_sqrt(value, source, result), result)
    if name in ("tanh", "logistic") and x.dtype == I16:
        return _sigmoid_or_tanh_16(value, source.scale, name == "tanh").astype(I16)

    def total_function(real: Array) -> Array:
        if name not in ("log", "rsqrt"):
            return function(real)
        limits = np.iinfo(result.dtype.name)
        extreme = np.float32((limits.min if name == "log" else limits.max) - result.zero_point) * _scale(result)
        return np.where(real > 0, function(real), extreme)

    if x.dtype == I16:
        ranges = (source.scale, source.zero_point), (result.scale, result.zero_point)
        return functions.int16_lookup(functions.int16_table(total_function, *ranges), x)
    reals = _scale(source) * _centred(np.arange(256).astype(x.dtype), source).astype(F32)
    steps = fp.round_half_away(total_function(reals) * (np.float32(1) / _scale(result)))
    return np.asarray(_finish(steps, result)[x.view(U8)])


def _hard_swish(value: Array, source: ArrayType, result: ArrayType) -> Array:
    def short_multiplier(real: np.float32) -> tuple[int, int]:
        multiplier, exponent = fp.quantize_multiplier(real)
        return min((int(multiplier) + (1 << 15)) >> 16, 0x7FFF), int(exponent)

    fine, fine_scale = value << 7, _scale(source) / np.float32(128)
    output_multiplier, output_exponent = short_multiplier(fine_scale / _scale(result))
    gate_multiplier, gate_exponent = short_multiplier(fine_scale / np.float32(3 / 32768))
    gate = fp.doubling_high_multiply(fp.saturating_shift(fine, max(gate_exponent - 1, 0), 16), gate_multiplier, 16)
    gate = (fp.saturating_shift(gate, min(gate_exponent, 1), 16) + (1 << 15)) >> 1
    product = fp.divide_toward_zero(gate * fp.doubling_high_multiply(fine, output_multiplier, 16), 1 << 15)
    return fp.saturating_shift(product, output_exponent, 16)


def _inverse_sqrt(value: Array, source: ArrayType, result: ArrayType) -> Array:
    fraction_bits = 20
    multiplier, shift = functions.inverse_sqrt_multiplier(value)
    root = fp.multiply_by_quantized_multiplier(1, multiplier, shift + fraction_bits)
    multiplier, shift = fp.quantize_multiplier(1 / np.float64(np.sqrt(_scale(source)) * _scale(result)))
    return np.where(value == 0, 255, fp.multiply_by_quantized_multiplier(root, multiplier, shift - fraction_bits))


def _sigmoid_or_tanh_16(value: Array, scale: float, is_tanh: bool) -> Array:
    table = np.rint(65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64)
    table[_RAISED_SAMPLES] += 1
    exponent = round(math.log2(scale))
    if abs(math.log2(scale) - exponent) < 1e-3 and exponent + 12 in ((0, 1) if is_tanh else (0,)):
        position = value * (3 << (exponent + 12))
    else:
        gain, shift = scale * 4096 * 3, 0
        while gain <= 32767 / 2 and shift <= 30:
            gain, shift = gain * 2, shift + 1
        position = fp.wrap(value * int(min(gain, 2**31 - 1)) + (1 << shift >> 1)) >> shift

    bits = 8 if is_tanh else 9
    index, fraction = np.divmod(np.abs(position), 1 << bits)
    below, above = table[np.minimum(index, 254)], table[np.minimum(index, 254) + 1]
    upper = np.where(
        index >= 255, 0xFFFF << 8 if is_tanh else 0x7FFF << 10, (below << bits) + fraction * (above - below)
    )
    if is_tanh:
        return fp.widen((np.where(position >= 0, upper - (1 << 23), (1 << 23) - upper - 1) + (1 << 7)) >> 8)
    return fp.widen((np.where(position >= 0, upper, (1 << 25) - upper - 1) + (1 << 9)) >> 10)


def binary(call: Call, a: Array, b: Array, function: str, bounds: tuple[float, float], by_shifts: bool) -> Array:
    (left, right), result = call.operands, call.result
    a, b = _centred(a, left), _centred(b, right)
    product_scale = left.scale * right.scale / result.scale
    if function == "mul" and result.dtype != left.dtype:
        steps = fp.rounding_shift_right(fp.doubling_high_multiply(a, b, 16), 8)
    elif function == "mul":
        steps = fp.rescale(a * b, product_scale)
    elif function == "prelu":
        steps = np.where(a < 0, fp.rescale(a * b, product_scale), fp.rescale(a, left.scale / result.scale))
    elif function == "div":
        steps = _divide(a, b, left.scale / (right.scale * result.scale))
    elif by_shifts:
        shifts = [min(round(math.log2(result.scale / tensor.scale)), 30) for tensor in (left, right)]
        a, b = fp.rounding_shift_right(a, shifts[0]), fp.rounding_shift_right(b, shifts[1])
        steps = a + b if function == "add" else a - b
    else:
        headroom = 7 if function == "squared_difference" else 15 if left.dtype == I16 else 20
        common = 2 * max(left.scale, right.scale)
        a, b = fp.rescale(a << headroom, left.scale / common), fp.rescale(b << headroom, right.scale / common)
        unit = common / 2**headroom
        if function == "squared_difference":
            steps = fp.rescale((a - b) ** 2, unit * unit / result.scale)
        else:
            steps = fp.rescale(a + b if function == "add" else a - b, unit / result.scale)
    return _finish(steps, result, bounds)


def _divide(a: Array, b: Array, scale: float) -> Array:
    if not b.all():
        raise KernelError("division by zero")
    a = a * np.sign(b)
    inverse, inverse_shift = functions.reciprocal(np.abs(b), 31)
    headroom = 31 - fp.bit_length(np.where(a < 0, ~a, a))
    quotient = fp.doubling_high_multiply(a << headroom, inverse)
    multiplier, shift = fp.quantize_multiplier(scale)
    # LiteRT gives arbitrary results where this shift exceeds 31 bits; these are the true quotients.
    return fp.multiply_by_quantized_multiplier(quotient, multiplier, np.maximum(shift - inverse_shift - headroom, -62))
