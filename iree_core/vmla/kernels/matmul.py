"""Matrix products."""

from __future__ import annotations

import math

import numpy as np

from iree_core.dtypes import I16, I32, NIBBLES, Array, unpack_nibbles
from iree_core.vmla import contraction, fixed_point
from iree_core.vmla.call import Call, kernel
from iree_core.vmla.contraction import Rescaling
from iree_core.vmla.types import Quantization

_UNBOUNDED = (-math.inf, math.inf)


@kernel
def fully_connected(
    call: Call,
    x: Array,
    weights: Array,
    bias: Array | None,
    block_scales: Array | None = None,
    *,
    bounds: tuple[float, float],
    asymmetric: bool,
    always_symmetric: bool,
    weight_bits: int,
    fixed_point_rescaling: bool,
    weight_only: bool = False,
) -> Array:
    if weights.dtype == NIBBLES:
        weights = unpack_nibbles(weights)
    if weight_only:
        weights = _real_weights(call.operands[1].quant, weights, block_scales)
    if weights.shape[1] == 0:
        return np.zeros(call.result.shape, call.result.dtype)
    if weights.dtype.kind == "f":
        return contraction.contract_floats(_by_rows, call, x, weights, bias, bounds)
    if x.dtype.kind != "f":
        rescaling = Rescaling.FIXED_POINT if fixed_point_rescaling or weights.dtype == I16 else Rescaling.REAL
        return contraction.contract_integers(_by_rows, call, x, weights, bias, bounds, rescaling)
    steps, scales = contraction.quantize_rows(x, asymmetric=asymmetric)
    if block_scales is None:
        sums = _by_rows(steps, weights.astype(np.float64))
        scales = scales * contraction.scales_of(call.operands[1])
    else:
        block_size = weights.shape[1] // block_scales.shape[1]
        sums = _by_rows(steps, weights * np.repeat(block_scales.astype(np.float64), block_size, axis=1))
    return contraction.finish_floats(call, sums.astype(np.float32) * scales, bias, bounds)


@kernel
def batch_matmul(
    call: Call, left: Array, right: Array, *, transpose_left: bool, transpose_right: bool, asymmetric: bool
) -> Array:
    def products(left: Array, right: Array) -> Array:
        return np.asarray(left @ (right.swapaxes(-1, -2) if transpose_right else right))

    if transpose_left:
        left = left.swapaxes(-1, -2)
    if right.dtype.kind == "f":
        return contraction.contract_floats(products, call, left, right, None, _UNBOUNDED)
    if call.result.dtype == I32:
        return fixed_point.widen(products(left.astype(np.float64), right.astype(np.float64))).astype(I32)
    if left.dtype.kind != "f":
        return contraction.contract_integers(products, call, left, right, None, _UNBOUNDED, Rescaling.FIXED_POINT)
    steps, scales = contraction.quantize_rows(left, asymmetric=asymmetric)
    sums = products(steps, right.astype(np.float64)).astype(np.float32)
    return np.asarray(sums * (scales * contraction.scales_of(call.operands[1])))


def _real_weights(quant: Quantization | None, weights: Array, block_scales: Array | None) -> Array:
    if block_scales is not None:
        return weights * np.repeat(block_scales.astype(np.float32), weights.shape[1] // block_scales.shape[1], axis=1)
    assert quant is not None
    scales, zero_points = (np.array(each, np.float32)[:, None] for each in (quant.scales, quant.zero_points))
    return np.asarray((weights - zero_points) * scales)


def _by_rows(x: Array, weights: Array) -> Array:
    return np.tensordot(x, weights, (-1, -1))
