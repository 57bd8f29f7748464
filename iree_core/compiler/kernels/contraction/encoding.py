"""Chooses the arithmetic for the types of a layer, and brings constant weights into the form that it needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from iree_core.compiler.codegen.extents import Extent, Pushed
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.compiler.kernels.contraction.numerics import (
    Blocks,
    Dequantized,
    Floating,
    Numerics,
    Requantized,
    Rescaled,
    Rounding,
    ScaledWeights,
    Wide,
    float_bits,
)
from iree_core.compiler.kernels.contraction.packing import Weights, column_sums, signed
from iree_core.compiler.kernels.contraction.scaling import scaling_for
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.builders import builder_type
from iree_core.compiler.machine.formats import Bytes, Format, OffsetBytes, RaisedNibbles
from iree_core.compiler.machine.instructions import Instruction, Use
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.window import UNBOUNDED, Bounds
from iree_core.dtypes import F16, F32, I8, I16, I32, I64, NIBBLES, U8, Array, pack_nibbles, unpack_nibbles
from iree_core.tuples import NamedTuple
from iree_core.vmla import fixed_point

_LARGEST_SAFE_SCALE = 0.5  # No int32 sum times this overflows when it is rounded and offset.
_LARGEST_SHORT_RESULT = 32_000  # Where results are rounded to int16.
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
    weight_only: bool = False  # A float input stays as it is, although the weights are integers.


@frozen
class Encoded:
    """A layer's arithmetic and its constant weights, ready to be packed for any tile of `instruction`."""

    instruction: Instruction
    staging: Staging
    numerics: Numerics
    weights: Weights
    format: Format = Format()

    @property
    def product(self) -> Product:
        return self.instruction.product

    def plain(self) -> Encoded:
        """With small weights in the type that is multiplied, and the header complete."""
        values, header, sum_factor, zero_points, *_ = self.weights
        values = signed(unpack_nibbles(values) if values.dtype == NIBBLES else values)
        if sum_factor:
            header = header.copy()
            header[:, 0] += (column_sums(values)[:, 0].astype(I64) * sum_factor).astype(I32)
        values = values.astype(self.product.weights)
        if zero_points is not None:
            values -= zero_points.astype(values.dtype)[:, None, None]
        return replace(self, weights=Weights(values, header), format=Format())


def encode(
    target: Target, layer: Layer, weights: Array, bias: Array | None, block_scales: Array | None = None
) -> Encoded | None:
    """Takes `[column][run][element]` weights; scales repeat over the columns. None if no kernel suits the types."""
    bias = np.zeros(len(weights), layer.x.dtype) if bias is None else bias.reshape(-1)
    if layer.x.dtype == weights.dtype == F32 or (layer.x.dtype == weights.dtype == F16 and not layer.centered):
        stored = Weights(weights, _header(weights, bias.astype(F32)))
        return Encoded(instructions.choose(target, Use.FLOATS), Staging(layer.x.dtype, F32), floating(layer), stored)
    if not layer.centered:
        weights = _narrowest(target, layer, weights)
    if layer.x.dtype == F32 and weights.dtype in (I8, NIBBLES):
        encode_mixed = _encode_weight_only if layer.weight_only else _encode_dynamic
        return encode_mixed(target, layer, weights, bias, block_scales)
    if layer.x.dtype == I16 and (weights.dtype == I8 or not layer.centered):
        return _encode_wide(target, layer, weights, bias)
    if layer.x.dtype in (I8, U8):
        return _encode_quantized(target, layer, weights, bias)
    return None


def encode_narrow(instruction: Instruction, layer: Layer, weights: Array, bias: Array | None) -> Encoded | None:
    """Like `encode`, for float activations that are rounded to 16 bits. None if the weights do not suit that."""
    bias = np.zeros(len(weights), F32) if bias is None else bias.reshape(-1).astype(F32)
    staging, numerics = Staging(F32, F32), Rescaled(bounds=_pushed_bounds(*layer.bounds))
    if weights.dtype == F32 and (scaling := scaling_for(weights, instruction.product.weights)):
        stored = Weights(weights, _header(weights, bias, scaling.units), units=scaling.units, balance=scaling.balance)
        return Encoded(instruction, staging, numerics, stored)
    # Bytes need no rounding, and no column of them can pass the norm.
    is_exact = weights.dtype == I8 and instruction.product.weights == I16 and _weight_zero_points(layer) == {0}
    if layer.weight_only and is_exact:
        stored = Weights(weights, _header(weights, bias, _weight_scales(layer)))
        return Encoded(instruction, staging, numerics, stored, Bytes())
    return None


class RunTimeEncoding(NamedTuple):
    """The arithmetic for weights that a kernel packs, which converts them as `weights` says."""

    instruction: Instruction
    staging: Staging
    weights: Staging
    numerics: Numerics
    header: list[Array]  # The rows after the bias. Each holds one word, or one for each column.
    zero_points: tuple[Extent, Extent] | None = None  # That bytes still hold once converted: activations, then weights.


def encode_at_run_time(target: Target, layer: Layer, *, has_bias: bool, runs: int) -> RunTimeEncoding | None:
    """Bytes that come in one run stay bytes for a dot product. Others lose their zero points as they widen."""
    source, weights = layer.x.dtype, layer.weights.dtype
    if source == weights == F32 or (source == weights == F16 and not has_bias):
        return RunTimeEncoding(
            instructions.choose(target, Use.FLOATS), Staging(source, F32), Staging(weights, F32), floating(layer), []
        )
    zero_point, *others = _weight_zero_points(layer)
    if source in (I8, U8) and not others:
        instruction, is_bounded = instructions.choose(target, Use.CHANNELS), _is_bounded(target, layer)
        if instruction.product.weights == I8 and weights.itemsize == runs == 1:
            stagings = Staging(source, instruction.product.activations), Staging(weights, I8)
            held = layer.x.zero_point + stagings[0].shift, zero_point + stagings[1].shift
            numerics = requantized(layer, is_bounded=is_bounded, weight_zero_point=held[1])
            return RunTimeEncoding(
                instruction, *stagings, numerics, [output_scales(layer)], (Pushed(held[0]), Pushed(held[1]))
            )
        stagings = Staging(source, I16, Pushed(layer.x.zero_point)), Staging(weights, I16, Pushed(zero_point))
        numerics = requantized(layer, is_bounded=is_bounded)
        return RunTimeEncoding(instructions.choose(target, Use.SHORTS), *stagings, numerics, [output_scales(layer)])
    if source == I16 and not has_bias and (found := _wide(layer, in_blocks=False)):
        header = [np.zeros(1, I32), *found[1]]
        return RunTimeEncoding(
            instructions.choose(target, Use.SHORTS), Staging(I16, I16), Staging(weights, I16), found[0], header
        )
    return None


def floating(layer: Layer) -> Floating:
    return Floating(bounds=_pushed_bounds(*layer.bounds))


def requantized(layer: Layer, *, is_bounded: bool, weight_zero_point: int = 0) -> Requantized:
    """A layer `is_bounded` if all its results, with their zero point, fit the integers to which they are rounded."""
    result = layer.result
    low, high = fixed_point.activation_range(layer.bounds, result.dtype, result.scale, result.zero_point)
    limits = np.iinfo(result.dtype)
    saturates = (low, high) == (limits.min, limits.max) and is_bounded
    return Requantized(
        Pushed(layer.x.zero_point),
        Pushed(result.zero_point),
        Pushed(weight_zero_point) if weight_zero_point else None,
        bounds=None if saturates else _pushed_bounds(low - result.zero_point, high - result.zero_point),
    )


def _is_bounded(target: Target, layer: Layer, weights: Array | None = None, bias: Array | None = None) -> bool:
    scales = abs(output_scales(layer)).astype(np.float64)
    if builder_type(target).rounded_type == I32:
        return bool(scales.max() <= _LARGEST_SAFE_SCALE)
    if weights is None or bias is None:
        return False
    values = unpack_nibbles(weights) if weights.dtype == NIBBLES else weights
    magnitudes = abs(values.astype(I16) - I16.type(layer.weights.quant.zero_points[0] if layer.weights.quant else 0))
    largest_sums = magnitudes.sum(axis=(1, 2)) * float(np.iinfo(U8).max) + abs(bias.astype(np.float64))
    return bool((largest_sums * np.resize(scales, len(weights))).max() <= _LARGEST_SHORT_RESULT)


def output_scales(layer: Layer) -> Array:
    """From sums to steps of the result: one factor, or one for each column."""
    with np.errstate(over="ignore"):
        scales = np.float32(layer.x.scale) * _weight_scales(layer) / np.float32(layer.result.scale)
    return np.asarray(np.clip(scales, np.finfo(F32).min, np.finfo(F32).max))


def _weight_scales(layer: Layer) -> Array:
    return np.array(layer.weights.quant.scales if layer.weights.quant else [1], F32)


def _weight_zero_points(layer: Layer) -> set[int]:
    return set(layer.weights.quant.zero_points if layer.weights.quant else [0])


def _pushed_bounds(low: float, high: float) -> tuple[Extent, ...] | None:
    bounds = (low,) if high == np.inf else (low, high)
    return None if (low, high) == UNBOUNDED else tuple(Pushed(float_bits(bound)) for bound in bounds)


def _header(weights: Array, *rows: Array) -> Array:
    """[column][row] words. A row that is too short repeats."""
    return np.stack([np.tile(row.ravel(), len(weights) // (row.size or 1)).view(I32) for row in rows], axis=1)


def _narrowest(target: Target, layer: Layer, weights: Array) -> Array:
    """Large weights that fit four bits are stored so."""
    is_candidate = weights.dtype == I8 and weights.nbytes > target.l1_bytes and weights.shape[2] % 2 == 0
    samples = weights[:1], weights  # The first column rules most weights out at little cost.
    fits = is_candidate and all(part.min() >= -8 and part.max() < 8 for part in samples)
    return pack_nibbles(weights) if fits and _weight_zero_points(layer) == {0} else weights


def _for_bytes(target: Target, layer: Layer, weights: Array, block: int | None = None) -> Instruction:
    if layer.centered:
        return instructions.choose(target, Use.CHANNELS, weights)
    if weights.dtype == NIBBLES:
        return instructions.choose(target, Use.NIBBLES, weights, block or 2 * weights.shape[2])
    return instructions.choose(target, Use.BYTES, weights, block or weights.shape[2])


def _format(instruction: Instruction, weights: Array, block: int | None = None) -> Format:
    """For integers without zero points."""
    if weights.dtype == NIBBLES:
        fits = (block or 2 * weights[0].size) <= RaisedNibbles.most_depth
        if fits and (block or 0) % (2 * instruction.product.per_word) == 0:
            return instruction.nibbles
    return Format() if instruction.product.weights == I8 or weights.dtype == I16 else Bytes()


def _encode_quantized(target: Target, layer: Layer, weights: Array, bias: Array) -> Encoded | None:
    zero_point, *others = _weight_zero_points(layer)
    if others or (zero_point and weights.dtype == NIBBLES):
        return None
    zero_point -= 128 if weights.dtype == U8 else 0
    instruction = (
        instructions.choose(target, Use.SHORTS) if layer.centered and zero_point else _for_bytes(target, layer, weights)
    )
    staging = Staging(layer.x.dtype, instruction.product.activations)
    input_zero_point = layer.x.zero_point + staging.shift
    start = (bias.astype(I64) + input_zero_point * zero_point * weights[0].size).astype(I32)
    stored = Weights(weights, _header(weights, start, output_scales(layer)), -input_zero_point)
    is_bounded = _is_bounded(target, layer, weights, bias)
    if zero_point and instruction.product is Product.PAIRS:
        stored = stored._replace(zero_points=np.full(len(weights), zero_point, I8))
        return Encoded(instruction, staging, requantized(layer, is_bounded=is_bounded), stored, OffsetBytes())
    numerics = requantized(layer, is_bounded=is_bounded, weight_zero_point=zero_point)
    return Encoded(instruction, staging, numerics, stored, _format(instruction, weights))


def _wide(layer: Layer, *, in_blocks: bool) -> tuple[Wide, list[Array]] | None:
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
        multipliers = np.minimum((multipliers + (1 << 15)) >> 16, np.iinfo(I16).max)
        scaling = [multipliers.astype(I32), shifts.astype(I32)]
    else:
        factors = scales if layer.rounding is Rounding.REAL else multipliers * np.exp2(exponents - 31.0)
        scaling = list(factors.view(I32).reshape(-1, 2).T.copy())
    low, high = fixed_point.activation_range(layer.bounds, I16, result.scale, 0)
    return Wide(in_blocks, Pushed(low), Pushed(high), layer.rounding), scaling


def _encode_wide(target: Target, layer: Layer, weights: Array, bias: Array) -> Encoded | None:
    largest_sum = np.abs(bias.astype(np.float64)).max() + 2 * weights[0].size * np.iinfo(I16).min ** 2
    if (found := _wide(layer, in_blocks=weights.dtype != I16)) is None or largest_sum >= Wide.largest_sum:
        return None
    (numerics, scaling), instruction = found, instructions.choose(target, Use.SHORTS)
    header = _header(weights, *bias.astype(I64).view(I32).reshape(-1, 2).T, *scaling)
    return Encoded(instruction, Staging(I16, I16), numerics, Weights(weights, header), _format(instruction, weights))


def _blocks(target: Target, weights: Array, scales: Array | None) -> tuple[Blocks | None, Array | None]:
    if scales is None:
        return None, None
    scales = scales if target.converts_halves else scales.astype(F32, copy=False)
    length = weights[0].size * (2 if weights.dtype == NIBBLES else 1)
    return Blocks(length // scales.shape[1], scales.dtype), scales


def _encode_dynamic(target: Target, layer: Layer, weights: Array, bias: Array, scales: Array | None) -> Encoded | None:
    blocks, scales = _blocks(target, weights, scales)
    block = blocks.size if blocks else None
    instruction = _for_bytes(target, layer, weights, block)
    form = _format(instruction, weights, block)
    step = replace(instruction.tile(1, ()), format=form).step_words * instruction.product.per_word
    if _weight_zero_points(layer) != {0} or (block or 0) % step:
        return None  # A step would straddle two blocks.
    staging = Staging(I8, instruction.product.activations)
    numerics = Dequantized(staging.shift, blocks, layer.symmetric, bounds=_pushed_bounds(*layer.bounds))
    header = _header(weights, np.zeros(1, I32), _weight_scales(layer), bias.astype(F32))
    stored = Weights(weights, header, sum_factor=1, block_scales=scales)
    return Encoded(instruction, staging, numerics, stored, form)


def _encode_weight_only(
    target: Target, layer: Layer, weights: Array, bias: Array, scales: Array | None
) -> Encoded | None:
    (blocks, scales), instruction = _blocks(target, weights, scales), instructions.choose(target, Use.FLOATS)
    numerics = ScaledWeights(blocks, bounds=_pushed_bounds(*layer.bounds))
    stored = Weights(weights, _header(weights, bias.astype(F32), _weight_scales(layer)), block_scales=scales)
    if layer.weights.quant is None or _weight_zero_points(layer) == {0}:
        return Encoded(
            instruction, Staging(F32, F32), numerics, stored, _format(instruction, weights, blocks and blocks.size)
        )
    zero_points = np.resize(np.array(layer.weights.quant.zero_points, I8), len(weights))
    return Encoded(instruction, Staging(F32, F32), numerics, stored._replace(zero_points=zero_points), OffsetBytes())
