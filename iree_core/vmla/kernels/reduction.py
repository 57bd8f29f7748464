"""Reductions, running sums and selection by rank."""

from __future__ import annotations

import math

import numpy as np

from iree_core.dtypes import BOOL, F64, I32, I64, Array
from iree_core.vmla import fixed_point
from iree_core.vmla.call import Call, kernel
from iree_core.vmla.types import ArrayType


@kernel
def reduce(call: Call, x: Array, *, kind: str, axes: tuple[int, ...]) -> Array:
    source, result = call.operands[0], call.result
    reduced = sorted(set(axes))
    count = math.prod(x.shape[axis] for axis in reduced)
    rows = np.moveaxis(x, reduced, range(x.ndim - len(reduced), x.ndim)).reshape(math.prod(result.shape), count)
    if kind in ("max", "min"):
        values = _extreme(rows, largest=kind == "max")
    elif source.quant is None or x.dtype.itemsize > 2:
        values = _arithmetic(rows, kind)
    elif count == 0:
        values = np.full(len(rows), _quantized_identity(kind, result))
    else:
        steps = fixed_point.widen(rows) - source.zero_point
        scaled = _quantized_product(steps, source, result) if kind == "product" else _quantized_sum(steps, call, kind)
        values = fixed_point.saturate(scaled + result.zero_point, x.dtype)
    return values.reshape(result.shape)


def _extreme(rows: Array, largest: bool) -> Array:
    if rows.shape[1]:
        return np.asarray((np.maximum if largest else np.minimum).reduce(rows, axis=1))
    if rows.dtype == BOOL:
        return np.full(len(rows), not largest)
    if rows.dtype.kind == "f":
        return np.full(len(rows), -np.inf if largest else np.inf, rows.dtype)
    limits = np.iinfo(rows.dtype)
    return np.full(len(rows), limits.min if largest else limits.max, rows.dtype)


def _arithmetic(rows: Array, kind: str) -> Array:
    if rows.dtype.kind in "iu" and kind != "product":
        return _integer_sum(rows, max(rows.shape[1], 1) if kind == "mean" else 1)
    values = (np.prod if kind == "product" else np.sum)(rows, axis=1, dtype=F64 if rows.dtype.kind == "f" else I64)
    return np.asarray(values / rows.shape[1] if kind == "mean" else values).astype(rows.dtype)


def _integer_sum(rows: Array, divisor: int) -> Array:
    """Exact, then divided toward zero and saturated."""
    wide, limits = fixed_point.widen(rows), np.iinfo(rows.dtype)
    high, low = (half.sum(axis=1).astype(object) for half in (wide >> 32, wide & 0xFFFFFFFF))
    totals = high * 2**32 + low
    quotients = np.where(totals < 0, -(-totals // divisor), totals // divisor)
    return np.asarray(np.clip(quotients, limits.min, limits.max)).astype(rows.dtype)


def _quantized_sum(steps: Array, call: Call, kind: str) -> Array:
    multiplier, shift = map(int, fixed_point.quantize_multiplier(call.operands[0].scale / call.result.scale))
    if kind == "mean":
        count = steps.shape[1]
        spare_bits = min(count.bit_length() - 1, 31 + shift)
        multiplier, shift = (multiplier << spare_bits) // count, shift - spare_bits
    totals = steps.sum(axis=1)
    wraps = np.abs(totals) * 2.0 ** max(shift, 0) >= 2**31  # In LiteRT.
    real = fixed_point.saturate(fixed_point.round_half_away(totals * math.ldexp(multiplier, shift - 31)), I32)
    return np.where(wraps, real, fixed_point.multiply_by_quantized_multiplier(totals, multiplier, shift))


def _quantized_identity(kind: str, result: ArrayType) -> Array:
    """A mean of nothing has no value, and LiteRT stores 0."""
    steps = fixed_point.round_half_away(1 / result.scale) if kind == "product" else 0
    return fixed_point.saturate(0 if kind == "mean" else steps + result.zero_point, result.dtype)


def _quantized_product(steps: Array, source: ArrayType, result: ArrayType) -> Array:
    """Every factor takes an equal share of the rescaling, which keeps the running product in range."""
    share = fixed_point.quantize_multiplier(source.scale / result.scale ** (1 / steps.shape[1]))
    product = steps[:, 0]
    for factor in steps.T[1:]:
        product = fixed_point.multiply_by_quantized_multiplier_64(product * factor, *share)
    return fixed_point.multiply_by_quantized_multiplier_64(product, *share)


@kernel
def arg_extreme(call: Call, x: Array, *, largest: bool, axis: int) -> Array:
    best = (np.fmax if largest else np.fmin).reduce(x, axis=axis, keepdims=True)
    return np.asarray(np.argmax(x == best, axis=axis, keepdims=True), call.result.dtype)


@kernel
def cumulative_sum(call: Call, x: Array, *, axis: int, exclusive: bool, reverse: bool) -> Array:
    direction = -1 if reverse else 1
    sums = np.cumsum(np.moveaxis(x, axis, 0)[::direction], axis=0, dtype=x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::direction], 0, axis)


@kernel
def top_k(call: Call, x: Array, *, count: int) -> tuple[Array, Array]:
    descending = -x if x.dtype.kind == "f" else ~x
    positions = np.argsort(descending, axis=-1, kind="stable")[..., :count]
    return np.take_along_axis(x, positions, axis=-1), positions.astype(call.results[1].dtype)
