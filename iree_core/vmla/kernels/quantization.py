"""Conversions between real and quantised values."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import F32, I32, Array
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.contraction import quantize_rows
from iree_core.vmla.fixed_point import rescale, round_half_away, saturate, widen
from iree_core.vmla.types import ArrayType


def _parameters(tensor: ArrayType) -> tuple[Array, Array]:
    """Scales and zero points that broadcast against the tensor."""
    quant = tensor.quant
    if quant is None or not quant.per_channel:
        return np.array(tensor.scale, F32), np.array(tensor.zero_point, I32)
    shape = [-1 if axis == quant.axis else 1 for axis in range(len(tensor.shape))]
    return np.array(quant.scales, F32).reshape(shape), np.array(quant.zero_points, I32).reshape(shape)


@kernel
def quantize(call: Call, x: Array, *, bits: int | None) -> Array:
    source, result = call.operands[0], call.result
    scales, zero_points = _parameters(result)
    if x.dtype == F32:
        steps = np.nan_to_num(round_half_away(x / scales).astype(np.float64), nan=np.inf)  # As in XNNPACK.
    else:
        steps = rescale(widen(x) - source.zero_point, source.scale / result.scale)
    stored = saturate(steps + zero_points, result.dtype)
    if bits is None:
        return stored
    low = -(1 << (bits - 1)) if result.dtype.kind == "i" else 0
    return np.asarray(np.clip(stored, low, low + (1 << bits) - 1), result.dtype)


@kernel
def dequantize(call: Call, x: Array) -> Array:
    scales, zero_points = _parameters(call.operands[0])
    return np.asarray((x.astype(F32) - zero_points.astype(F32)) * scales, F32)


@kernel
def fake_quantize(call: Call, x: Array, *, low: float, high: float, step: float) -> Array:
    origin, top, size = np.array([low, high, step], F32)
    return np.asarray(round_half_away((np.clip(x, origin, top) - origin) * (np.float32(1) / size)) * size + origin, F32)


@kernel
def round_rows_to_int8(call: Call, x: Array, *, asymmetric: bool) -> Array:
    steps, scales = quantize_rows(x, asymmetric=asymmetric)
    return np.asarray(steps * scales, F32)


@kernel
def round_blocks_to_int4(call: Call, x: Array, *, block_size: int, dilation: float) -> Array:
    blocks = x.reshape(-1, block_size)
    reach = np.abs(blocks).max(axis=1, keepdims=True)
    step = np.where(reach > 0, np.exp2(np.ceil(np.log2(reach / np.float32(7 + dilation)))), np.float32(1))
    return np.asarray(np.clip(np.rint(blocks / step), -8, 7) * step, F32).reshape(x.shape)


@kernel
def require_small(call: Call, x: Array, *, limit: float) -> Array:
    if (large := x[np.abs(x) > np.float32(limit)]).size:
        raise KernelError(f"Mismatch: a value is {large[0]} from its reference, and the tolerance is {limit}")
    return x
