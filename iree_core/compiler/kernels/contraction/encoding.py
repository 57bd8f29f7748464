"""Chooses the arithmetic for the types of a layer, and brings constant weights into the form that it needs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from iree_core.compiler.codegen.dtypes import f16, f32, i8, i16, i32, i64, u8
from iree_core.compiler.codegen.kernel import Extent, Pushed
from iree_core.compiler.codegen.target import Target
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.compiler.kernels.contraction.numerics import (
    Dequantized,
    Floating,
    Numerics,
    Requantized,
    Rounding,
    Wide,
    float_bits,
)
from iree_core.compiler.kernels.contraction.packing import pack_panels
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.contraction.tile import Product, Tile
from iree_core.compiler.ops.window import UNBOUNDED, Bounds
from iree_core.vmla import fixed_point
from iree_core.vmla.types import Array

_LARGEST_SAFE_SCALE = 0.5  # No int32 sum times this overflows when it is rounded and offset.
_WIDE_SHIFTS = range(8, 47)


class Layer(NamedTuple):
    """What decides the arithmetic of a contraction."""

    x: TensorType
    weights: Element
    result: TensorType
    bounds: Bounds = UNBOUNDED
    centered: bool = False  # The kernel cannot correct for a zero point that packed weights still hold.
    symmetric: bool = False  # A dynamic-range input is quantised around zero.
    rounding: Rounding = Rounding.SHORT  # For int16 activations.


@dataclass(frozen=True)
class Encoded:
    """A layer's arithmetic and its constant weights, ready to be packed for any tile of `product`."""

    product: Product
    staging: Staging
    numerics: Numerics
    weights: Array  # [column][run][element]
    header: list[Array]  # Each holds one word per column.
    run_words: Array | None = None  # If present, runs are blocks, each with one word per column.

    def pack(self, tile: Tile, sets: int = 1) -> Array:
        header = np.stack([row.view(i32) for row in self.header], axis=1)
        return pack_panels(tile, self.weights, header, self.run_words, sets)


def encode(
    target: Target, layer: Layer, weights: Array, bias: Array | None, block_scales: Array | None = None
) -> Encoded | None:
    """Takes `[column][run][element]` weights; scales repeat over the columns. None if no kernel suits the types."""
    bias = np.zeros(len(weights), layer.x.dtype) if bias is None else bias.reshape(-1)
    if layer.x.dtype == weights.dtype == f32 or (layer.x.dtype == weights.dtype == f16 and not layer.centered):
        staging = Staging(layer.x.dtype, f32)
        return Encoded(Product.FLOAT, staging, floating(layer), weights.astype(f32, copy=False), [bias.astype(f32)])
    if layer.x.dtype == f32 and weights.dtype == i8:
        return _encode_dynamic(target, layer, weights, bias, block_scales)
    if layer.x.dtype == i16 and (weights.dtype == i8 or not layer.centered):
        return _encode_wide(layer, weights, bias)
    if layer.x.dtype in (i8, u8):
        return _encode_quantized(target, layer, weights, bias)
    return None


class RunTimeEncoding(NamedTuple):
    """The arithmetic for weights that a kernel packs, which converts them as `weights` says."""

    product: Product
    staging: Staging
    weights: Staging
    numerics: Numerics
    header: list[Array]  # The rows after the bias. Each holds one word, or one for each column.


def encode_at_run_time(layer: Layer, *, has_bias: bool) -> RunTimeEncoding | None:
    """Integers are widened and lose their zero points on the way, so that no sums of them are needed."""
    source, weights = layer.x.dtype, layer.weights.dtype
    if source == weights == f32 or (source == weights == f16 and not has_bias):
        return RunTimeEncoding(Product.FLOAT, Staging(source, f32), Staging(weights, f32), floating(layer), [])
    zero_point, *others = _weight_zero_points(layer)
    if source in (i8, u8) and not others:
        stagings = Staging(source, i16, Pushed(layer.x.zero_point)), Staging(weights, i16, Pushed(zero_point))
        return RunTimeEncoding(Product.PAIRS, *stagings, requantized(layer), [output_scales(layer)])
    if source == i16 and not has_bias and (found := _wide(layer, None)):
        header = [np.zeros(1, i32), *found[1]]
        return RunTimeEncoding(Product.PAIRS, Staging(i16, i16), Staging(weights, i16), found[0], header)
    return None


def floating(layer: Layer) -> Floating:
    return Floating(bounds=_pushed_bounds(*layer.bounds))


def requantized(layer: Layer, weight_zero_point: int = 0) -> Requantized:
    result = layer.result
    low, high = fixed_point.activation_range(layer.bounds, result.dtype, result.scale, result.zero_point)
    limits = np.iinfo(result.dtype)
    saturates = (low, high) == (limits.min, limits.max) and abs(output_scales(layer)).max() <= _LARGEST_SAFE_SCALE
    return Requantized(
        Pushed(layer.x.zero_point),
        Pushed(result.zero_point),
        Pushed(weight_zero_point) if weight_zero_point else None,
        bounds=None if saturates else _pushed_bounds(low - result.zero_point, high - result.zero_point),
    )


def output_scales(layer: Layer) -> Array:
    """From sums to steps of the result: one factor, or one for each column."""
    with np.errstate(over="ignore"):
        scales = np.float32(layer.x.scale) * _weight_scales(layer) / np.float32(layer.result.scale)
    return np.asarray(np.clip(scales, np.finfo(f32).min, np.finfo(f32).max))


def _weight_scales(layer: Layer) -> Array:
    return np.array(layer.weights.quant.scales if layer.weights.quant else [1], f32)


def _weight_zero_points(layer: Layer) -> set[int]:
    return set(layer.weights.quant.zero_points if layer.weights.quant else [0])


def _pushed_bounds(low: float, high: float) -> tuple[Extent, Extent] | None:
    return None if (low, high) == UNBOUNDED else (Pushed(float_bits(low)), Pushed(float_bits(high)))


def _column_sums(weights: Array) -> Array:
    sums: Array = weights.sum(axis=(1, 2), dtype=i32).astype(i64)
    return sums


def _encode_quantized(target: Target, layer: Layer, weights: Array, bias: Array) -> Encoded | None:
    zero_point, *others = _weight_zero_points(layer)
    if others:
        return None
    needs_nine_bits = layer.centered and zero_point != (128 if weights.dtype == u8 else 0)
    product = Product.PAIRS if needs_nine_bits else Product.for_bytes(target)
    staging = Staging(layer.x.dtype, product.activations)
    sums = _column_sums(weights) - zero_point * weights[0].size
    if product is Product.PAIRS:
        weights, zero_point = weights.astype(i16) - np.int16(zero_point), 0
    elif weights.dtype == u8:
        weights, zero_point = (weights ^ np.uint8(0x80)).view(i8), zero_point - 128
    start = (bias - (layer.x.zero_point + staging.shift) * sums).astype(i32)
    header = [start, np.resize(output_scales(layer), len(weights))]
    return Encoded(product, staging, requantized(layer, zero_point), weights, header)


def _wide(layer: Layer, block: int | None) -> tuple[Wide, list[Array]] | None:
    """The numerics of int16 activations, with the two rows of the header that scale the sums."""
    result = layer.result
    if not (layer.x.zero_point == result.zero_point == 0 and _weight_zero_points(layer) == {0}):
        return None
    scales = layer.x.scale * _weight_scales(layer).astype(np.float64) / result.scale
    multipliers, exponents = fixed_point.quantize_multiplier(scales)
    if layer.rounding is Rounding.SHORT:
        shifts = 15 - exponents
        if shifts.min() not in _WIDE_SHIFTS or shifts.max() not in _WIDE_SHIFTS:
            return None
        multipliers = np.minimum((multipliers + (1 << 15)) >> 16, np.iinfo(i16).max)
        scaling = [multipliers.astype(i32), shifts.astype(i32)]
    else:
        factors = scales if layer.rounding is Rounding.REAL else multipliers * np.exp2(exponents - 31.0)
        scaling = list(factors.view(i32).reshape(-1, 2).T.copy())
    low, high = fixed_point.activation_range(layer.bounds, i16, result.scale, 0)
    return Wide(None if block is None else Pushed(block), Pushed(low), Pushed(high), layer.rounding), scaling


def _encode_wide(layer: Layer, weights: Array, bias: Array) -> Encoded | None:
    columns, _, length = weights.shape
    block = 2 * math.ceil(length / math.ceil(length / Wide.longest_block) / 2) if weights.dtype == i8 else None
    largest_sum = np.abs(bias.astype(np.float64)).max() + weights[0].size * np.iinfo(i16).min ** 2
    if (found := _wide(layer, block)) is None or largest_sum >= Wide.largest_sum:
        return None
    numerics, scaling = found
    header = [*bias.astype(i64).view(i32).reshape(-1, 2).T, *(np.resize(row, columns) for row in scaling)]
    if block is None:
        return Encoded(Product.PAIRS, Staging(i16, i16), numerics, weights, header)
    blocks = np.pad(weights.astype(i16), ((0, 0), (0, 0), (0, -length % block))).reshape(columns, -1, block)
    return Encoded(Product.PAIRS, Staging(i16, i16), numerics, blocks, header, np.zeros(blocks.shape[:2], i32))


def _encode_dynamic(
    target: Target, layer: Layer, weights: Array, bias: Array, block_scales: Array | None
) -> Encoded | None:
    if _weight_zero_points(layer) != {0}:
        return None
    product, columns = Product.for_bytes(target), len(weights)
    staging = Staging(i8, product.activations)
    if block_scales is None:
        block, sums = None, _column_sums(weights).astype(i32)
    else:
        weights = weights.reshape(*block_scales.shape, -1)
        block, sums = Pushed(weights.shape[2]), (weights.sum(axis=2) * block_scales).sum(axis=1).astype(f32)
    numerics = Dequantized(staging.shift, block, layer.symmetric, bounds=_pushed_bounds(*layer.bounds))
    header = [sums, np.resize(_weight_scales(layer), columns), bias.astype(f32)]
    return Encoded(product, staging, numerics, weights.astype(product.weights, copy=False), header, block_scales)
