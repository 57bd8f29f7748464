"""Operators that rescale each row, which is the last axis."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import F32, F64, I16, Array
from iree_core.vmla import fixed_point, fixed_point_functions
from iree_core.vmla.call import Call, kernel

_DIFFERENCE_BITS = 5  # Integer bits of beta * (x - max).
_SUM_BITS = 12  # Integer bits of the sum of exponentials.
_LOG_OUTPUT_BITS = 4
_SMALLEST_NORM = 1e-6


def _below_maximum(x: Array) -> Array:
    values = x.astype(F64) if x.dtype.kind == "f" else fixed_point.widen(x)
    return np.asarray(values - values.max(axis=-1, keepdims=True)) if x.size else values


class _Exponentials:
    """exp(scale * (x - max)) for 8-bit rows, in fixed point."""

    def __init__(self, x: Array, scale: float) -> None:
        real = min(scale * 2 ** (31 - _DIFFERENCE_BITS), 2**31 - 1)
        self.multiplier, self.shift = fixed_point.quantize_multiplier(real)
        self.differences = _below_maximum(x)
        every = -np.arange(256)
        reachable = every >= -fixed_point_functions.input_radius(_DIFFERENCE_BITS, self.shift)
        scaled = fixed_point.multiply_by_quantized_multiplier(every * reachable, self.multiplier, self.shift)
        table = fixed_point_functions.exp_on_negative_values(scaled, _DIFFERENCE_BITS) * reachable
        self.in_reach, self.exponents, self.values = (part[-self.differences] for part in (reachable, scaled, table))
        total = fixed_point.rounding_shift_right(self.values, _SUM_BITS).sum(axis=-1, keepdims=True)
        self.sums = np.clip(total, 1, 2**31 - 1)


@kernel
def softmax(call: Call, x: Array, *, beta: float) -> Array:
    if x.dtype.kind == "f":
        powers = np.exp(_below_maximum(x) * beta)
        return np.asarray(powers / powers.sum(axis=-1, keepdims=True), x.dtype)
    if x.dtype == I16:
        return _softmax_int16(x, call.operands[0].scale * beta)
    dtype = call.result.dtype
    exponentials = _Exponentials(x, call.operands[0].scale * beta)
    inverse, excess_bits = fixed_point_functions.reciprocal(exponentials.sums, _SUM_BITS)
    shares = fixed_point.doubling_high_multiply(inverse, exponentials.values)
    steps = fixed_point.rounding_shift_right(shares, excess_bits + 31 - 8 * dtype.itemsize)
    return fixed_point.saturate(steps + np.iinfo(dtype).min, dtype)


def _softmax_int16(x: Array, scale: float) -> Array:
    exp_table, inverse_table = fixed_point_functions.int16_softmax_tables()
    exponents = fixed_point.rescale(_below_maximum(x), scale / fixed_point_functions.INT16_EXP_STEP)
    powers = fixed_point.widen(
        fixed_point_functions.int16_lookup(exp_table, fixed_point.saturate(exponents + 32767, I16))
    )
    sums = np.clip(powers.sum(axis=-1, keepdims=True), 2, 2**31 - 1)
    bits = fixed_point.bit_length(sums)
    mantissas = ((sums << (31 - bits)) + (1 << 13)) >> 14
    inverse = fixed_point_functions.int16_lookup(inverse_table, fixed_point.saturate(mantissas - (3 << 15), I16))
    return fixed_point.saturate(fixed_point.rounding_shift_right(powers * inverse, bits - 1), I16)


@kernel
def log_softmax(call: Call, x: Array) -> Array:
    if x.dtype == F32:
        exponents = _below_maximum(x)
        return np.asarray(exponents - np.log(np.exp(exponents).sum(axis=-1, keepdims=True)), F32)
    exponentials = _Exponentials(x, call.operands[0].scale)
    log_sums = fixed_point_functions.log(exponentials.sums, _SUM_BITS, _DIFFERENCE_BITS)
    to_differences = 2.0 ** (31 - exponentials.shift) / np.maximum(exponentials.multiplier, 1)
    fits = exponentials.in_reach & (exponentials.differences > fixed_point.rescale(log_sums - 2**31, to_differences))
    shift = 31 - _DIFFERENCE_BITS - _LOG_OUTPUT_BITS
    steps = fixed_point.rounding_shift_right(exponentials.exponents - log_sums, shift)
    return fixed_point.saturate(np.where(fits, steps, -255) + call.result.zero_point, x.dtype)


@kernel
def l2_normalize(call: Call, x: Array) -> Array:
    if x.dtype == F32:
        norms = np.sqrt(np.square(x.astype(F64)).sum(axis=-1, keepdims=True))
        return np.asarray(x / np.maximum(norms, _SMALLEST_NORM), F32)
    steps = fixed_point.widen(x) - call.operands[0].zero_point
    squares = np.minimum(np.square(steps).sum(axis=-1, keepdims=True), 2**31 - 1)
    multiplier, shift = fixed_point_functions.inverse_sqrt_multiplier(squares)
    # The two types apply the output's scale of 2**-7 at different points, and so round differently.
    steps, shift = (steps << 7, shift) if x.dtype.kind == "u" else (steps, shift + 7)
    scaled = fixed_point.multiply_by_quantized_multiplier(steps, multiplier, shift)
    return fixed_point.saturate(scaled + call.result.zero_point, x.dtype)


@kernel
def local_response_normalize(call: Call, x: Array, *, radius: int, bias: float, alpha: float, beta: float) -> Array:
    squares = np.square(x.astype(F64))
    sums = squares.copy()
    for distance in range(1, min(radius + 1, x.shape[-1])):
        sums[..., distance:] += squares[..., :-distance]
        sums[..., :-distance] += squares[..., distance:]
    return np.asarray(x * (bias + alpha * sums) ** -beta, F32)
