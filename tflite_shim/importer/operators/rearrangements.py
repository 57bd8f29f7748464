"""Operators that permute, pad or repeat a tensor."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.movement import Broadcast, DynamicTranspose, MirrorPad, Pad, Paddings, Slice, Transpose
from tflite_shim.importer import layout
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import as_output, from_front, pairs, scalar, vector
from tflite_shim.importer.registry import converter


@converter("TRANSPOSE")
def transpose(c: Conversion) -> Sequence[Value]:
    x, operand = c.inputs(2)
    order = [from_front(axis, x.rank) for axis in vector(c, operand, "permutation", x.rank)]
    if any(dims.hint(axis) is None for axis in order):
        return c.finish(DynamicTranspose(tuple(order)), x)
    return c.finish(Transpose(tuple(map(c.static, order))), x)


@converter("PAD", "PADV2")
def pad(c: Conversion) -> Sequence[Value]:
    c.expect((2, 3))
    x, value = c.input(0), c.optional(2)
    value = _zero(c, x) if value is None else scalar(c, value, "padding value")
    return c.finish(Pad(pairs(c, c.input(1), "paddings", x.rank)), x, value)


def _zero(c: Conversion, x: Value) -> Value:
    """The stored value that stands for zero in the output."""
    c.require(not x.type.on_host, "cannot pad {}", x.type)
    quant = c.output_element().quant
    if quant is None or x.dtype.kind not in "iu" or x.dtype.itemsize > 2:
        return Value.of(np.zeros((), x.dtype))
    limits = np.iinfo(x.dtype)
    c.require(limits.min <= quant.zero_point <= limits.max, "the zero point {} is out of range", quant.zero_point)
    return Value.of(np.array(quant.zero_point, x.dtype), quant)


@converter("MIRROR_PAD")
def mirror_pad(c: Conversion) -> Sequence[Value]:
    x, paddings = c.inputs(2)
    c.require(c.options.mode != "UNKNOWN", "the mode is missing")
    return c.finish(MirrorPad(pairs(c, paddings, "paddings", x.rank), c.options.mode == "SYMMETRIC"), x)


@converter("BROADCAST_TO")
def broadcast_to(c: Conversion) -> Sequence[Value]:
    x, shape = c.inputs(2)
    return c.finish(Broadcast(layout.extents(c, shape, "shape")), x)


@converter("FILL")
def fill(c: Conversion) -> Sequence[Value]:
    shape, value = c.inputs(2)
    c.require_rank(value.type, 0, role="value")
    return c.finish(Broadcast(layout.extents(c, shape, "shape")), value)


@converter("ZEROS_LIKE", types="float32 int32 int64")
def zeros_like(c: Conversion) -> Sequence[Value]:
    (x,) = c.inputs(1)
    return c.finish(Broadcast(x.shape), Value.of(np.zeros((), x.dtype)))


@converter("TILE")
def tile(c: Conversion) -> Value:
    x, operand = c.inputs(2)
    counts = layout.extents(c, operand, "list of multiples", x.rank)
    given: list[Dim] = []
    wanted: list[Dim] = []
    for count, extent in zip(counts, x.shape, strict=True):
        is_plain_broadcast = 1 in (count, extent)
        given += [extent] if is_plain_broadcast else [1, extent]
        wanted += [count * extent] if is_plain_broadcast else [count, extent]
    repeated = c.builder.add(Broadcast(tuple(wanted)), c.builder.reshape(x, given))
    return as_output(c, repeated, [count * extent for count, extent in zip(counts, x.shape, strict=True)])


def _permuted(c: Conversion, x: Value, shape: Sequence[Dim], permutation: Sequence[int]) -> Value:
    return c.builder.add(Transpose(tuple(permutation)), c.builder.reshape(x, shape))


def _divided(c: Conversion, extent: Dim, block: Dim, role: str) -> Dim:
    c.require(dims.at_most(1, block), "the block size {} must be positive", block)
    c.require(dims.equal(extent % block, 0), "the {} {} is no multiple of {}", role, extent, block)
    return extent // block


@converter("SPACE_TO_DEPTH")
def space_to_depth(c: Conversion) -> Value:
    (x,) = c.inputs(1)
    c.require_rank(x.type, 4)
    (batch, height, width, depth), block = x.shape, c.options.block_size
    rows, columns = _divided(c, height, block, "height"), _divided(c, width, block, "width")
    blocks = _permuted(c, x, (batch, rows, block, columns, block * depth), (0, 1, 3, 2, 4))
    return as_output(c, blocks, (batch, rows, columns, block * block * depth))


@converter("DEPTH_TO_SPACE")
def depth_to_space(c: Conversion) -> Value:
    (x,) = c.inputs(1)
    c.require_rank(x.type, 4)
    (batch, rows, columns, packed), block = x.shape, c.options.block_size
    depth = _divided(c, _divided(c, packed, block, "depth"), block, "depth per row of a block")
    pixels = _permuted(c, x, (batch, rows, columns, block, block * depth), (0, 1, 3, 2, 4))
    return as_output(c, pixels, (batch, rows * block, columns * block, depth))


@converter("SPACE_TO_BATCH_ND")
def space_to_batch(c: Conversion) -> Value:
    x, block_shape, paddings = c.inputs(3)
    c.require_rank(x.type, 3, 4)
    return as_output(
        c, spread_over_batch(c, x, vector(c, block_shape, "block shape", x.rank - 2), paddings, _zero(c, x))
    )


def spread_over_batch(c: Conversion, x: Value, blocks: Sequence[Dim], paddings: Value, zero: Value) -> Value:
    spatial = len(blocks)
    padded = c.builder.add(Pad(_margins(c, x, spatial, paddings)), x, zero)
    (batch, *extents), inner = padded.shape[: spatial + 1], padded.shape[spatial + 1 :]
    counts = [_divided(c, extent, block, "padded extent") for extent, block in zip(extents, blocks, strict=True)]
    split = [dim for pair in zip(counts, blocks, strict=True) for dim in pair]
    order = (*range(2, 2 * spatial + 1, 2), 0, *range(1, 2 * spatial + 2, 2))
    phases = _permuted(c, padded, (batch, *split, dims.product(inner)), order)
    return c.builder.reshape(phases, (batch * dims.product(blocks), *counts, *inner))


@converter("BATCH_TO_SPACE_ND")
def batch_to_space(c: Conversion) -> Value:
    x, block_shape, crops = c.inputs(3)
    c.require_rank(x.type, 3, 4)
    return as_output(c, woven_from_batch(c, x, vector(c, block_shape, "block shape", x.rank - 2), crops))


def woven_from_batch(c: Conversion, x: Value, blocks: Sequence[Dim], crops: Value) -> Value:
    spatial, margins = len(blocks), _margins(c, x, len(blocks), crops)
    (batch, *counts), inner = x.shape[: spatial + 1], x.shape[spatial + 1 :]
    for block, crop in zip(blocks, margins[1:], strict=False):
        batch = _divided(c, batch, block, "batch")
        c.require(dims.at_most(0, dims.minimum(*crop)), "the crops {} must not be negative", margins[1 : spatial + 1])
    order = (spatial, *(axis for index in range(spatial) for axis in (spatial + 1 + index, index)), 2 * spatial + 1)
    woven = _permuted(c, x, (*blocks, batch, *counts, dims.product(inner)), order)
    shape = (batch, *(count * block for count, block in zip(counts, blocks, strict=True)), *inner)
    sizes = [extent - before - after for extent, (before, after) in zip(shape, margins, strict=True)]
    return c.builder.add(Slice.box([before for before, _ in margins], sizes), c.builder.reshape(woven, shape))


def _margins(c: Conversion, x: Value, spatial: int, operand: Value) -> Paddings:
    """For all axes, from those for the ones after the batch."""
    c.require(spatial < x.rank, "{} has no room for {} blocks", x.type, spatial)
    return ((0, 0), *pairs(c, operand, "paddings or crops", spatial), *[(0, 0)] * (x.rank - 1 - spatial))
