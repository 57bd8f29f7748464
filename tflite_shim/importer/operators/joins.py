"""Operators that put tensors together."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.tracing import read_back_source, recent_producer
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.indexing import DynamicUpdateSlice, Gather, Start
from iree_core.compiler.ops.movement import Concat, Slice
from iree_core.dtypes import I8, I32, I64, U8
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import as_output
from tflite_shim.importer.registry import converter


@converter("CONCATENATION")
def concatenation(c: Conversion) -> Value | Sequence[Value]:
    activation = c.options.fused_activation_function
    c.require(activation == "NONE", "the fused activation {} is not supported", activation)
    parts = [_requantized(c, part, c.output_element()) for part in c.inputs()]
    if c.input(0).rank == 0:
        parts = [c.builder.reshape(part, (1,)) for part in parts]
    axis = c.axis(c.options.axis, parts[0].rank)
    return _as_update(c, parts, axis) or c.finish(Concat(axis), *parts)


def _requantized(c: Conversion, part: Value, result: Element) -> Value:
    """LiteRT rescales uint8 operands, refuses to rescale int8 ones, and copies all others as they are."""
    old, new = part.type.quant, result.quant
    if old is None or new is None or old == new or part.dtype not in (I8, U8) or old.per_channel:
        return part
    scales = f"scale {old.scale} and zero point {old.zero_point} to {new.scale} and {new.zero_point}"
    c.require(part.dtype == U8 and new.scale > 0, "cannot convert {} from {}", part.type, scales)
    with np.errstate(all="ignore"):
        ratio = np.float32(old.scale) * (np.float32(1) / np.float32(new.scale))
        real = (np.arange(256, dtype=np.float32) * ratio + np.float32(-old.zero_point) * ratio).astype(np.float64)
        table = np.clip(np.trunc(real + np.copysign(0.5, real)) + new.zero_point, 0, 255).astype(U8)
    return c.builder.add(Gather(0), Value.of(table, new), part)


def _as_update(c: Conversion, parts: Sequence[Value], axis: int) -> Sequence[Value] | None:
    """concat(x[:i], v, x[i + len(v):]) with a run-time `i`, which is how converted loops write their outputs.

    As an update its shape is plainly that of `x`, so a loop that carries it keeps fixed shapes.
    """
    graph = c.builder.graph
    if len(parts) != 3 or dims.hint(parts[0].shape[axis]) is not None:
        return None
    update, head, tail = parts[1], recent_producer(graph, parts[0]), recent_producer(graph, parts[2])
    if head is None or tail is None or not isinstance(tail.op, Slice) or head.inputs != tail.inputs:
        return None
    x = tail.operands[0]
    if not x.rank == update.rank == parts[0].rank:
        return None
    extent, resume = x.shape[axis], tail.op.starts[axis]
    start = resume - update.shape[axis]

    def along_axis(first: dims.Dim, size: dims.Dim) -> Slice:
        starts = [first if position == axis else 0 for position in range(x.rank)]
        return Slice.box(starts, (*x.shape[:axis], size, *x.shape[axis + 1 :]))

    head_size = dims.select(dims.equal(start, -1), extent, start)
    source = read_back_source(graph.nodes, start)
    if source is None or (head.op, tail.op) != (along_axis(0, head_size), along_axis(resume, extent - resume)):
        return None
    indices, element, offset = source
    expected = along_axis(0, update.shape[axis]).sizes
    c.same_shape(update.shape, expected, "cannot join {} and {} along axis {}", x.type, update.type, axis)
    graph.waive_checks(head)
    graph.waive_checks(tail)
    return c.finish(DynamicUpdateSlice((Start(axis, element, offset),), "fail"), x, update, indices)


@converter("PACK")
def pack(c: Conversion) -> Value:
    parts = c.inputs(c.options.values_count)
    axis = c.axis(c.options.axis, c.input(0).rank + 1)
    for part in parts:
        c.same_shape(part.shape, parts[0].shape, "cannot pack {} with {}", part.type, parts[0].type)
    rows = [c.builder.reshape(part, (*part.shape[:axis], 1, *part.shape[axis:])) for part in parts]
    return as_output(c, c.builder.add(Concat(axis), *rows))


@converter("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(c: Conversion) -> Sequence[Value]:
    x, update, indices = c.inputs(3)
    c.require_dtype(indices.type, I32, I64, role="start")
    c.same_shape(indices.shape, (x.rank,), "the start {} does not match the rank of {}", indices.type, x.type)
    # Along an axis that the update fills, every start is clamped to zero.
    axes = [axis for axis, (size, extent) in enumerate(zip(update.shape, x.shape, strict=False)) if size != extent]
    return c.finish(DynamicUpdateSlice(tuple(Start(axis, axis) for axis in axes), "clamp"), x, update, indices)
