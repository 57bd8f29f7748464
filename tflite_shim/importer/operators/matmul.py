"""Fully connected layers and batched matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.compiler.ops.contraction import BatchMatMul, FullyConnected
from iree_core.compiler.ops.elementwise import Binary, Cast, Compare, Dequantize, Quantize, Unary
from iree_core.compiler.ops.rounding import RoundBlocksToInt4, RoundRowsToInt8
from iree_core.compiler.ops.window import UNBOUNDED
from iree_core.dtypes import BOOL, F32, I8, I16, I32, I64, U8
from iree_core.vmla.types import Quantization
from tflite_shim.importer.blocks import Blocks, as_scaled_rows, blocks_of, dequantized
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter
from tflite_shim.importer.weights import (
    bias_of,
    escapes_xnnpack,
    refuse_zero_points,
    weights_of,
    widen_unless_all_half,
    with_element,
)
from tflite_shim.importer.windows import activation_bounds

_WEIGHT_BITS = {"INT2": 2, "INT4": 4, "INT16": 16}
_SHUFFLED_UNITS, _SHUFFLED_DEPTH, _SHUFFLED_ZERO_POINT = 4, 16, 128
_UNSIGNED_NIBBLE_ZERO_POINT = 8
_A4W2_SPEC, _A4W2_BLOCK_SIZE = "cint2_fp32_int4_e8m0_drq", 32


@converter("FULLY_CONNECTED", types="float32 float16 int8 uint8 int16")
def fully_connected(c: Conversion) -> Sequence[Value]:
    if c.options.weights_format != "DEFAULT":
        c.require(not c.options.quant_spec, "shuffled weights cannot have a quant_spec")
        return _shuffled_fully_connected(c)
    c.expect((2, 3))
    widen_unless_all_half(c)
    if (result := _with_compact_weights(c)) is not None:
        return [result]
    rows, blocks = _rows(c, c.input(0), c.input(1).type), blocks_of(c, 1)
    if c.options.quant_spec:
        result = _by_quant_spec(c, rows)
    elif blocks is not None:
        result = _with_blockwise_weights(c, rows, blocks)
    else:
        result = _with_plain_weights(c, rows)
    return [result if activation_bounds(c) != UNBOUNDED else _activated(c, result, c.input(1))]


@converter("BATCH_MATMUL", types="float32 float16 int8 int16")
def batch_matmul(c: Conversion) -> Sequence[Value]:
    widen_unless_all_half(c)
    left, right = c.inputs(2)
    if _scales_defy_integer_sums(c, left, right):
        left, right = (x if x.dtype == F32 else c.builder.add(Dequantize(), x) for x in (left, right))
        real = c.builder.add(BatchMatMul(c.options.adj_x, c.options.adj_y), left, right)
        return c.finish(Quantize(), real) if c.output_element().quant else [real]
    if left.dtype == F32:
        refuse_zero_points(c, 1)
    op = BatchMatMul(c.options.adj_x, c.options.adj_y, c.options.asymmetric_quantize_inputs)
    return c.finish(op, left, weights_of(c, left, 1, symmetric=False))


def _scales_defy_integer_sums(c: Conversion, left: Value, right: Value) -> bool:
    """Kernels rescale by column. The converter also gives a constant a scale for each index of any other axis."""
    left_quant, right_quant = left.type.quant, right.type.quant
    columns = right.rank - (2 if c.options.adj_y else 1)
    if c.output_element().dtype == I32:
        return False
    if left_quant and (left_quant.per_channel or right.dtype == F32):
        return True
    return bool(right_quant and right_quant.per_channel and right_quant.axis != columns)


def _with_compact_weights(c: Conversion) -> Value | None:
    """The plain cases of large int4 weights, and of weights that only stand for floats."""
    x, stored, index = c.input(0), c.input_tensor(1), c.operator.inputs[1]
    is_clamped = c.options.fused_activation_function == "NONE" or activation_bounds(c) != UNBOUNDED
    if c.options.quant_spec or c.is_widened or not is_clamped:
        return None
    if x.dtype == F32 and (matrix := c.scope.undequantized(index)):
        op = FullyConnected(activation_bounds(c), weight_only=True)
    elif stored.type == "INT4" and x.dtype in (F32, I8) and (matrix := c.scope.compact_constant(index)):
        if matrix.block_scales and x.dtype != F32:
            return None
        asymmetric = c.options.asymmetric_quantize_inputs or matrix.block_scales is not None
        op = FullyConnected(activation_bounds(c), asymmetric=asymmetric, weight_bits=4)
    else:
        return None
    scales = [matrix.block_scales] if matrix.block_scales else []
    return c.finish(op, _rows(c, x, matrix.values.type.unpacked), matrix.values, bias_of(c, x, 2), *scales)[0]


def _with_plain_weights(c: Conversion, x: Value) -> Value:
    stored, quant = c.input_tensor(1), c.input(1).type.quant
    per_channel = bool(quant and quant.per_channel)
    weights = weights_of(c, x, 1, symmetric=per_channel)
    if quant and per_channel and stored.type == "INT4" and set(quant.zero_points) == {_UNSIGNED_NIBBLE_ZERO_POINT}:
        weights = _from_unsigned_nibbles(c, weights)
    elif x.dtype == F32 or (per_channel and x.dtype != I16):
        refuse_zero_points(c, 1)
    delegated = ("INT8", "INT4", "INT2") if per_channel else ("INT8", "INT4")
    op = FullyConnected(
        activation_bounds(c),
        asymmetric=c.options.asymmetric_quantize_inputs,
        always_symmetric=escapes_xnnpack(c, x, 1, delegated) and not c.options.asymmetric_quantize_inputs,
        weight_bits=_WEIGHT_BITS.get(stored.type, 8),
        fixed_point_rescaling=stored.sparsity is not None,
    )
    bias = None if weights.shape[1] == 0 else bias_of(c, x, 2)
    if bias is None and x.dtype == I16 and c.options.quantized_bias_type == "INT64":
        bias = Value.of(np.zeros(c.static(weights.shape[0]), I64))  # Its type decides how the sums are rounded.
    return c.finish(op, x, weights, bias)[0]


def _from_unsigned_nibbles(c: Conversion, weights: Value) -> Value:
    """To XNNPACK, a zero point of 8 says that int4 weights are stored as 0 to 15."""
    if weights.constant is None:
        c.fail("int4 weights with a zero point must be constant")
    return Value.of((weights.constant & 15) - np.int8(_UNSIGNED_NIBBLE_ZERO_POINT), weights.type.quant)


def _with_blockwise_weights(c: Conversion, x: Value, blocks: Blocks) -> Value:
    c.require_dtype(x.type, F32, I8)
    add, bounds, weights, bias = c.builder.add, activation_bounds(c), c.input(1), bias_of(c, x, 2)
    if x.dtype == I8:  # The bias has a scale of its own, so only real numbers can be summed.
        real = add(FullyConnected(bounds), add(Dequantize(), x), dequantized(c, weights, blocks), _real_bias(c, bias))
        return c.finish(Quantize(), real)[0]
    stored = c.input_tensor(1)
    asymmetric = c.options.asymmetric_quantize_inputs or not (stored.quantization and stored.quantization.block_shape)
    if (scaled := as_scaled_rows(weights, blocks)) is None:
        x = add(RoundRowsToInt8(asymmetric), x)
        return c.finish(FullyConnected(bounds), x, dequantized(c, weights, blocks), bias)[0]
    weights, scales = scaled
    bits = _WEIGHT_BITS.get(stored.type, 8) if weights is c.input(1) else 8
    op = FullyConnected(bounds, asymmetric=asymmetric, always_symmetric=not asymmetric, weight_bits=min(bits, 8))
    return c.finish(op, x, weights, bias, Value.of(scales))[0]


def _real_bias(c: Conversion, bias: Value | None) -> Value | None:
    if bias is None:
        return None
    quant = bias.type.quant or c.fail("the bias {} has no quantization parameters", bias.type)
    c.require(not any(quant.zero_points), "the bias has zero points other than 0")
    steps = c.builder.add(Cast(), c.builder.reshape(bias, (bias.size,)), element=Element(F32))
    return c.builder.add(Binary("mul"), steps, Value.of(np.array(quant.scales, F32)))


def _by_quant_spec(c: Conversion, x: Value) -> Value:
    """The one spec there is: int2 weights that lie between the integers, and activations rounded to 4 bits."""
    entries = c.flexbuffer_map(c.options.quant_spec, "quant_spec entries")
    spec, dilation = entries.get("spec"), entries.get("act_dilation")
    c.require(spec == _A4W2_SPEC, "the quant_spec {} is not supported", repr(spec))
    if not isinstance(dilation, int | float) or not 0 <= dilation < math.inf:
        c.fail("the quant_spec needs a finite act_dilation of at least 0, got {}", repr(dilation))
    weights, add = c.input(1), c.builder.add
    c.require_dtype(x.type, F32)
    quant = weights.type.quant
    if c.input_tensor(1).type != "INT2" or quant is None or quant.axis != 0:
        c.fail("the quant_spec needs int2 weights with a scale for each unit")
    refuse_zero_points(c, 1)
    shape = tuple(map(c.static, weights.shape))
    between = Blocks(shape, (1, shape[1]), np.array(quant.scales, F32).reshape(-1, 1), np.full((1, 1), -0.5, F32))
    x = add(RoundBlocksToInt4(_A4W2_BLOCK_SIZE, float(dilation)), x)
    return c.finish(FullyConnected(activation_bounds(c)), x, dequantized(c, weights, between), bias_of(c, x, 2))[0]


def _activated(c: Conversion, result: Value, weights: Value) -> Value:
    """LiteRT allows the activations that are no clamp only in dynamic-range layers."""
    activation = c.options.fused_activation_function
    if activation == "NONE":
        return result
    c.require(result.dtype == F32 != weights.dtype, "the fused activation {} needs dynamic-range weights", activation)
    if activation == "TANH":
        return c.builder.add(Unary("tanh"), result)
    bits = with_element(c, result, Element(I32))
    negative = c.builder.add(Compare("less"), bits, Value.of(np.zeros((), I32)), element=Element(BOOL))
    return c.builder.add(Cast(), negative, element=Element(F32))


def _rows(c: Conversion, x: Value, weights: TensorType) -> Value:
    """The input in the shape whose last dimension the weights replace."""
    c.require_rank(weights, 2, role="filter")
    depth = weights.shape[1]
    if c.options.keep_num_dims:
        return x
    if x.shape[-1:] == (depth,):
        return c.builder.reshape(x, (dims.product(x.shape[:-1]), depth))
    problem = "the input {} does not divide into rows of {}"
    c.require(dims.less(0, depth), problem, x.type, depth)
    c.require(dims.equal(x.size % depth, 0), problem, x.type, depth)
    return c.builder.reshape(x, (x.size // depth, depth))


def _shuffled_fully_connected(c: Conversion) -> Sequence[Value]:
    """An old format: signed weights in tiles, fixed zero points, and a second output that is only scratch memory."""
    c.expect((2, 3), outputs=2)
    x, weights, output = c.input(0), c.input(1), c.output_element()
    c.require_dtype(x.type, U8)
    c.require_dtype(weights.type, U8, role="filter")
    c.require_dtype(output, I16, role="output")
    rows = _rows(c, x, weights.type)
    units, depth = map(c.static, weights.shape)
    if weights.constant is None or units % _SHUFFLED_UNITS or depth % _SHUFFLED_DEPTH:
        c.fail("shuffled weights must be a constant made of whole 4 by 16 tiles, got {}", weights.type)
    tiles = weights.constant.reshape(
        units // _SHUFFLED_UNITS, depth // _SHUFFLED_DEPTH, _SHUFFLED_UNITS, _SHUFFLED_DEPTH
    )
    plain = tiles.transpose(0, 2, 1, 3).reshape(units, depth) ^ np.uint8(_SHUFFLED_ZERO_POINT)
    rows = with_element(c, rows, Element(U8, Quantization((x.type.scale,), (_SHUFFLED_ZERO_POINT,))))
    weights = Value.of(plain, Quantization((weights.type.scale,), (_SHUFFLED_ZERO_POINT,)))
    op = FullyConnected(activation_bounds(c), fixed_point_rescaling=True)
    return [c.builder.add(op, rows, weights, c.optional(2), element=output), x]
