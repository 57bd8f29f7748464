"""Fully connected layers and batched matrix products."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.contraction import BatchMatMul, FullyConnected
from iree_core.compiler.ops.elementwise import Cast, Compare, Unary
from iree_core.compiler.ops.window import UNBOUNDED
from iree_core.vmla.types import BOOL, F32, I16, I32, U8, Quantization
from tflite_shim.file.records import OMITTED, Blockwise
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter
from tflite_shim.importer.weights import bias_of, is_labelled_unsigned, weights_of, with_element
from tflite_shim.importer.windows import activation_bounds

_WEIGHT_BITS = {"INT2": 2, "INT4": 4, "INT16": 16}
_SHUFFLED_UNITS, _SHUFFLED_DEPTH, _SHUFFLED_ZERO_POINT = 4, 16, 128


@converter("FULLY_CONNECTED", types="float32 float16 int8 uint8 int16")
def fully_connected(c: Conversion) -> Sequence[Value]:
    if c.options.weights_format != "DEFAULT":
        return _shuffled_fully_connected(c)
    c.expect((2, 3))
    x, stored = c.input(0), c.input_tensor(1)
    quant = c.input(1).type.quant
    weights = weights_of(c, x, 1, symmetric=bool(quant and quant.per_channel))
    blockwise = stored.quantization and stored.quantization.blockwise
    op = FullyConnected(
        activation_bounds(c),
        asymmetric=c.options.asymmetric_quantize_inputs or blockwise is not None,
        always_symmetric=is_labelled_unsigned(c, x, 1) and not c.options.asymmetric_quantize_inputs,
        weight_bits=_WEIGHT_BITS.get(stored.type, 8),
        fixed_point_rescaling=stored.sparsity is not None,
    )
    rows = _rows(c, x, weights)
    bias = None if weights.shape[1] == 0 else bias_of(c, x, 2)
    block_scales = [_block_scales(c, weights, blockwise)] if blockwise else []
    (result,) = c.finish(op, rows, weights, bias, *block_scales)
    return [result if op.bounds != UNBOUNDED else _activated(c, result, weights)]


@converter("BATCH_MATMUL", types="float32 float16 int8 int16")
def batch_matmul(c: Conversion) -> Sequence[Value]:
    left, _ = c.inputs(2)
    op = BatchMatMul(c.options.adj_x, c.options.adj_y, c.options.asymmetric_quantize_inputs)
    return c.finish(op, left, weights_of(c, left, 1, symmetric=False))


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


def _rows(c: Conversion, x: Value, weights: Value) -> Value:
    """The input in the shape whose last dimension the weights replace."""
    c.require_rank(weights.type, 2, role="filter")
    depth = weights.shape[1]
    if c.options.keep_num_dims:
        return x
    if x.shape[-1:] == (depth,):
        return c.builder.reshape(x, (dims.product(x.shape[:-1]), depth))
    problem = "the input {} does not divide into rows of {}"
    c.require(dims.less(0, depth), problem, x.type, depth)
    c.require(dims.equal(x.size % depth, 0), problem, x.type, depth)
    return c.builder.reshape(x, (x.size // depth, depth))


def _block_scales(c: Conversion, weights: Value, blockwise: Blockwise) -> Value:
    units, depth = map(c.static, weights.shape)
    blocks, rest = divmod(depth, blockwise.block_size)
    c.require(rest == 0, "the block size {} does not divide the filter {}", blockwise.block_size, weights.type)
    if blockwise.zero_points_tensor != OMITTED:
        zero_points = c.scope.value(blockwise.zero_points_tensor).constant
        c.require(zero_points is not None and not np.any(zero_points), "blockwise zero points must all be zero")
    scales = c.scope.value(blockwise.scales_tensor)
    if scales.constant is None or scales.dtype.kind != "f" or scales.size != units * blocks:
        c.fail("expected {} constant block scales for the filter {}, got {}", units * blocks, weights.type, scales.type)
    return Value.of(scales.constant.astype(F32).reshape(units, blocks))


def _shuffled_fully_connected(c: Conversion) -> Sequence[Value]:
    """An old format: signed weights in tiles, fixed zero points, and a second output that is only scratch memory."""
    c.expect((2, 3), outputs=2)
    x, weights, output = c.input(0), c.input(1), c.output_element()
    c.require_dtype(x.type, U8)
    c.require_dtype(weights.type, U8, role="filter")
    c.require_dtype(output, I16, role="output")
    rows = _rows(c, x, weights)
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
