"""Operators that look elements up by index, or make indices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.tracing import recent_producer
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Binary, Cast
from iree_core.compiler.ops.indexing import FloatRange, Gather, GatherNd, Iota, OneHot, ScaledGather
from iree_core.dtypes import F32, I8, I16, I32, I64, U8, Array
from iree_core.vmla.call import KernelError
from iree_core.vmla.kernels.indexing import float_range_length
from tflite_shim.importer.blocks import Blocks, as_scaled_rows, blocks_of, dequantized
from tflite_shim.importer.compact import CompactMatrix
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import as_output, integer, scalar
from tflite_shim.importer.registry import converter

_EXACT_FLOAT_LIMIT = 2**23


@converter("GATHER")
def gather(c: Conversion) -> Sequence[Value]:
    c.expect(2)
    indices, matrix = c.input(1), c.scope.undequantized(c.operator.inputs[0])
    if matrix is not None and indices.dtype == I32 and c.options.axis == c.options.batch_dims == 0:
        rows = _real_rows(c, matrix, c.builder.reshape(indices, (indices.size,)))
        return [c.builder.reshape(rows, (*indices.shape, rows.shape[1]))]
    x = c.input(0)
    c.require_dtype(indices.type, I16, I32, I64, role="indices")
    batch_dims = c.options.batch_dims + (indices.rank if c.options.batch_dims < 0 else 0)
    return c.finish(Gather(c.axis(c.options.axis, x.rank), batch_dims), x, indices)


@converter("GATHER_ND")
def gather_nd(c: Conversion) -> Sequence[Value]:
    return c.finish(GatherNd(), *c.inputs(2))


@converter("EMBEDDING_LOOKUP")
def embedding_lookup(c: Conversion) -> Value | Sequence[Value]:
    c.expect(2)
    indices, stored = c.input(0), c.input_tensor(1)
    c.require_dtype(indices.type, I32, role="indices")
    c.require_rank(indices.type, 1, role="indices")
    matrix = c.scope.undequantized(c.operator.inputs[1])
    if stored.type == "INT4":
        matrix = c.scope.compact_constant(c.operator.inputs[1])
    if matrix is not None and c.output_tensor().type == "FLOAT32":
        return _real_rows(c, matrix, indices)
    table = c.input(1)
    c.require(table.rank >= 2, "the table {} must be at least a matrix", table.type)
    blocks = blocks_of(c, 1)
    if blocks is None and c.output_element().dtype == table.dtype:
        return c.finish(Gather(0), table, indices)
    if blocks is None:
        c.require_dtype(table.type, I8, U8, role="table")
        blocks = _rows_as_blocks(c, table)
        if not blocks.zero_points.any():  # Old converters labelled symmetric int8 tables as uint8.
            return _scaled_rows(c, table, indices, blocks.scales.reshape(-1, 1))
    if (scaled := as_scaled_rows(table, blocks)) is not None:
        return _scaled_rows(c, scaled[0], indices, scaled[1].reshape(blocks.shape[0], -1))
    c.is_widened = True
    return c.finish(Gather(0), dequantized(c, table, blocks), indices)


def _real_rows(c: Conversion, matrix: CompactMatrix, indices: Value) -> Value:
    """Only the rows that are taken become floats."""
    add, table, scales = c.builder.add, matrix.values, matrix.scales
    if not matrix.zero_points.any():
        return add(ScaledGather(), table, indices, scales, element=Element(F32))
    steps = add(ScaledGather(), table, indices, Value.of(np.ones((1, 1), F32)), element=Element(F32))
    zero_points = Value.of(matrix.zero_points.reshape(-1, 1))
    if scales.size != 1:
        scales, zero_points = (add(Gather(0), each, indices) for each in (scales, zero_points))
    return add(Binary("mul"), add(Binary("sub"), steps, zero_points), scales)


def _rows_as_blocks(c: Conversion, table: Value) -> Blocks:
    quant = table.type.quant or c.fail("the table {} has no scale", table.type)
    c.require(quant.axis == 0, "the table is quantised along axis {}, expected 0", quant.axis)
    shape = tuple(map(c.static, table.shape))
    scales, zero_points = (np.array(each, F32).reshape(-1, *[1] * (table.rank - 1)) for each in quant[:2])
    return Blocks(shape, (1, *shape[1:]), scales, zero_points)


def _scaled_rows(c: Conversion, table: Value, indices: Value, scales: Array) -> Value:
    matrix = c.builder.add(Reshape((table.shape[0], dims.product(table.shape[1:]))), table, element=Element(I8))
    (rows,) = c.finish(ScaledGather(), matrix, indices, Value.of(scales))
    return as_output(c, rows, indices.shape + table.shape[1:])


@converter("ONE_HOT", types="float32 int8 uint8 int16 int32 int64 bool", typed_input=2)
def one_hot(c: Conversion) -> Sequence[Value]:
    indices, depth, on, off = c.inputs(4)
    op = OneHot(integer(c, depth, "depth"), indices.rank if c.options.axis == -1 else c.options.axis)
    return c.finish(op, indices, scalar(c, on, "on value"), scalar(c, off, "off value"))


@converter("RANGE", types="float32 int32 int64")
def range_(c: Conversion) -> Sequence[Value]:
    operands = c.inputs(3)
    for operand in operands:
        c.require_rank(operand.type, 0)
        c.require_dtype(operand.type, c.output_element().dtype)
    if operands[0].dtype == F32:
        return _float_range(c, operands)
    return c.finish(_iota(c, *(integer(c, operand, "bound") for operand in operands)))


def _iota(c: Conversion, start: Dim, limit: Dim, step: Dim) -> Iota:
    distance = dims.select(dims.less(step, 0), start - limit, limit - start)
    is_valid = dims.all_of(1 - dims.equal(step, 0), dims.at_most(0, distance))
    c.require(is_valid, "steps of {} do not lead from {} to {}", step, start, limit)
    return Iota(start, step, dims.ceil_div(distance, dims.maximum(step, -step)))


def _float_range(c: Conversion, operands: Sequence[Value]) -> Sequence[Value]:
    """Models count positions in floats, up to an extent of their input."""
    bounds = [bound for operand in operands if (bound := _whole_number(c, operand)) is not None]
    if len(bounds) < len(operands):
        return c.finish(FloatRange(_constant_length(operands)), *operands)
    return c.finish(Cast(), c.builder.add(_iota(c, *bounds), element=Element(I32)))


def _whole_number(c: Conversion, x: Value) -> Dim | None:
    """What a float holds, if shapes decide it and it is an integer that adds up without rounding."""
    number: Dim
    if x.constant is not None and float(x.constant).is_integer():
        number = int(x.constant)
    else:
        cast = recent_producer(c.builder.graph, x)
        if cast is None or not isinstance(cast.op, Cast) or cast.operands[0].symbolic is None:
            return None
        (number,) = c.dims(cast.operands[0])
    is_exact = dims.less(dims.maximum(number, -number), _EXACT_FLOAT_LIMIT)
    return number if dims.hint(is_exact) is not None and c.guard(is_exact) else None


def _constant_length(operands: Sequence[Value]) -> int | None:
    """None leaves it, and any complaint, to run time."""
    constants = [operand.constant for operand in operands if operand.constant is not None]
    try:
        return float_range_length(*constants) if len(constants) == len(operands) else None
    except KernelError:
        return None
