"""Scatters, segment reductions, diagonals and reversals of sequences."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.movement import Broadcast
from iree_core.compiler.ops.scatter import ReverseSequence, Scatter, SetDiagonal
from iree_core.dtypes import F32, I32
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import integer, scalar, vector
from tflite_shim.importer.notation import Tensor, identity_of, where
from tflite_shim.importer.registry import converter

_SEGMENT_COMBINERS = {
    "UNSORTED_SEGMENT_SUM": "add",
    "UNSORTED_SEGMENT_PROD": "mul",
    "UNSORTED_SEGMENT_MIN": "minimum",
    "UNSORTED_SEGMENT_MAX": "maximum",
}
_DIAGONAL_TYPES = "float32 int8 uint8 int16 int32 int64"


def _zero(like: Value) -> Value:
    """Zero as it is stored, whatever the zero point."""
    return Value.of(np.zeros((), like.dtype), like.type.quant)


@converter("SCATTER_ND", types="float32 int8 uint8 int32 int64 bool", typed_input=1)
def scatter_nd(c: Conversion) -> Sequence[Value]:
    indices, updates, shape = c.inputs(3)
    c.require(indices.rank >= 1, "the indices must not be a scalar")
    *outer, depth = indices.shape
    problem = ("the updates {} do not match the indices {}", updates.type, indices.type)
    count = dims.product(c.same_shape(tuple(outer), updates.shape[: len(outer)], *problem))
    rows = c.builder.reshape(updates, (count, *updates.shape[len(outer) :]))
    op = Scatter(tuple(vector(c, shape, "shape")), "add")
    return c.finish(op, rows, c.builder.reshape(indices, (count, depth)), _zero(updates))


@converter("SPARSE_TO_DENSE", types="float32 int8 uint8 int32 int64", typed_input=2)
def sparse_to_dense(c: Conversion) -> Sequence[Value]:
    indices, shape, values, default = c.inputs(4)
    c.require_rank(indices.type, 0, 1, 2, role="indices")
    if indices.rank < 2:
        indices = c.builder.reshape(indices, (indices.size, 1))
    if values.rank == 0:
        values = c.builder.add(Broadcast(indices.shape[:1]), values)
    op = Scatter(tuple(vector(c, shape, "shape", c.static(indices.shape[1]))), "replace")
    return c.finish(op, values, indices, scalar(c, default, "default value"))


@converter(*_SEGMENT_COMBINERS, types="float32 int32")
def unsorted_segments(c: Conversion) -> Value:
    x, ids, segments = (Tensor(c.builder, value) for value in c.inputs(3))
    c.require_dtype(ids.type, I32, role="segment ids")
    combine, count = _SEGMENT_COMBINERS[c.name], integer(c, segments.value, "number of segments")
    initial = identity_of(combine, x.dtype, float(np.finfo(F32).max))
    return x.scatter(ids, count, combine, initial, skips_negative=True).value


@converter("SEGMENT_SUM", types="float32 int32")
def segment_sum(c: Conversion) -> Value:
    x, ids = (Tensor(c.builder, value) for value in c.inputs(2))
    c.require_dtype(ids.type, I32, role="segment ids")
    c.require_rank(ids.type, 1, role="tensor of segment ids")
    padded = ids.pad({0: (1, 0)}, -1)
    steps = ids - padded.part(0, 0, ids.size)
    is_valid = ((steps >= 0) & (steps <= 1) & (ids >= 0)).reduce("min", 0)
    (count,) = c.dims(where(is_valid, padded.at(0, ids.size) + 1, -1).value)  # One number is read back for both.
    c.require(dims.at_most(0, count), "segment ids must count up from 0 without gaps")
    return x.scatter(ids, count).value


@converter("MATRIX_DIAG", types=_DIAGONAL_TYPES)
def matrix_diag(c: Conversion) -> Sequence[Value]:
    (diagonal,) = c.inputs(1)
    c.require(diagonal.rank >= 1, "the input must not be a scalar")
    zeros = c.builder.add(Broadcast((*diagonal.shape, diagonal.shape[-1])), _zero(diagonal))
    return c.finish(SetDiagonal(), zeros, diagonal)


@converter("MATRIX_SET_DIAG", types=_DIAGONAL_TYPES)
def matrix_set_diag(c: Conversion) -> Sequence[Value]:
    return c.finish(SetDiagonal(), *c.inputs(2))


@converter("REVERSE_SEQUENCE", types="float32 uint8 int16 int32 int64")
def reverse_sequence(c: Conversion) -> Sequence[Value]:
    return c.finish(ReverseSequence(c.options.seq_dim, c.options.batch_dim), *c.inputs(2))
