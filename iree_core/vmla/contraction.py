"""The number formats of convolutions and matrix products, around a function that only sums products."""

from __future__ import annotations

import enum
from collections.abc import Callable

import numpy as np

from iree_core.dtypes import I16, I32, Array
from iree_core.vmla import fixed_point
from iree_core.vmla.call import Call
from iree_core.vmla.types import ArrayType

Products = Callable[[Array, Array], Array]


class Rescaling(enum.Enum):
    """How integer sums become results. LiteRT's reference kernels differ in the last bit."""

    REAL = enum.auto()
    FIXED_POINT = enum.auto()


def contract_floats(
    products: Products, call: Call, x: Array, weights: Array, bias: Array | None, bounds: tuple[float, float]
) -> Array:
    working = np.promote_types(x.dtype, np.float32)
    sums = products(x.astype(working, copy=False), weights.astype(working, copy=False))
    return finish_floats(call, sums, bias, bounds)


def finish_floats(call: Call, sums: Array, bias: Array | None, bounds: tuple[float, float]) -> Array:
    biased = sums if bias is None else sums + bias.reshape(-1)
    return np.asarray(np.clip(biased, *bounds), call.result.dtype)


def quantize_rows(rows: Array, *, asymmetric: bool) -> tuple[Array, Array]:
    """A dynamic-range input as whole steps from its zero point, and the scale of each row."""
    if asymmetric:
        values, scales, zero_points = fixed_point.quantize_asymmetric(rows)
        return (values - zero_points).astype(np.float64), scales
    values, scales = fixed_point.quantize_symmetric(rows)
    return values.astype(np.float64), scales


def scales_of(weights: ArrayType) -> Array:
    return np.array(weights.quant.scales if weights.quant else (), np.float32)


def centered(values: Array, tensor: ArrayType) -> Array:
    """Integers less their zero points. As float64 they multiply and sum exactly, and at the speed of BLAS."""
    shape = [1] * values.ndim
    if tensor.quant is None:
        return values.astype(np.float64)
    shape[tensor.quant.axis] = -1
    return np.asarray(values - np.array(tensor.quant.zero_points, np.float64).reshape(shape))


def contract_integers(
    products: Products,
    call: Call,
    x: Array,
    weights: Array,
    bias: Array | None,
    bounds: tuple[float, float],
    rescaling: Rescaling,
) -> Array:
    x_tensor, weight_tensor, result = call.operands[0], call.operands[1], call.result
    sums = fixed_point.widen(products(centered(x, x_tensor), centered(weights, weight_tensor)))
    if bias is not None:
        sums = sums + bias.reshape(-1)
    is_wide = weights.dtype == I16 or (x.dtype == I16 and (bias is None or bias.dtype != I32))
    sums = sums if is_wide else fixed_point.wrap(sums)

    factors = scales_of(weight_tensor).astype(np.float64) * x_tensor.scale / result.scale
    if rescaling is Rescaling.REAL:
        scaled = fixed_point.round_half_away(sums * factors)
    elif is_wide:
        scaled = fixed_point.multiply_by_quantized_multiplier_64(sums, *fixed_point.quantize_multiplier(factors))
    else:
        scaled = fixed_point.rescale(sums, factors)
    low, high = fixed_point.activation_range(bounds, result.dtype, result.scale, result.zero_point)
    return np.asarray(np.clip(scaled + result.zero_point, low, high)).astype(result.dtype)
