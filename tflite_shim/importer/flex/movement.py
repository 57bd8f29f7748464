"""Operators that rearrange or make elements, and have no builtin twin of quite the same meaning."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ops.movement import Pad, Slice
from iree_core.dtypes import BOOL, I32, STRING
from tflite_shim.importer.bundles import Bundle
from tflite_shim.importer.flex.operator import FlexOp, Result, converts
from tflite_shim.importer.flex.twins import slice_masks
from tflite_shim.importer.layout import checked_axis, pairs
from tflite_shim.importer.notation import Tensor, concat, where
from tflite_shim.importer.operators.rearrangements import spread_over_batch, woven_from_batch
from tflite_shim.importer.operators.slices import strided_ranges


@converts("DeepCopy Identity IdentityN Snapshot", "either*", widens=False)
@converts("PlaceholderWithDefault PreventGradient StopGradient", "either*", widens=False)
def identity(op: FlexOp, *operands: Result) -> Sequence[Result]:
    return operands


@converts("EnsureShape", "any", widens=False)
def ensure_shape(op: FlexOp, x: Tensor) -> Tensor:
    stated = op.attribute("shape", "shape")
    if stated is None:
        return x
    wanted = tuple(extent if known < 0 else known for known, extent in zip(stated, x.shape, strict=False))
    op.require(len(stated) == x.rank, "{} does not have the shape {}", x.type, stated)
    return x.reshape(*op.same_shape(wanted, x.shape, "{} does not have the shape {}", x.type, stated))


@converts("Reshape", "any index", widens=False)
def reshape(op: FlexOp, x: Tensor, shape: Tensor) -> list[Tensor]:
    return op.builtin("RESHAPE", x, shape.astype(I32).flatten(), new_shape=())


@converts("ShapeN", "any*", widens=False)
def shapes(op: FlexOp, *operands: Tensor) -> list[Tensor]:
    return [op.constant(x.shape, op.output_dtype(position, "index")) for position, x in enumerate(operands)]


@converts("Size", "any", widens=False)
def size(op: FlexOp, x: Tensor) -> Tensor:
    return op.constant(x.size, op.output_dtype(role="index"))


@converts("ZerosLike", "value")
def zeros_like(op: FlexOp, x: Result) -> Result:
    if isinstance(x, Bundle):
        return x.zeroed()
    return x.full_like(x.zero)


@converts("OnesLike", "any")
def ones_like(op: FlexOp, x: Tensor) -> Tensor:
    op.require(x.dtype != STRING, "there is no string that stands for one")
    return x.full_like(1)


@converts("Empty", "index:1", widens=False)
def empty(op: FlexOp, shape: Tensor) -> Tensor:
    return Tensor.zero_of(op.builder, op.output_dtype()).broadcast_to(*op.extents(shape))


@converts("Range", "real real real")
def range_(op: FlexOp, *operands: Tensor) -> Sequence[Tensor]:
    start, limit, step = (each.reshape() for each in operands)
    if start.dtype.kind != "f":
        return op.builtin("RANGE", start, limit, step)
    steps = (limit - start) / step
    ((steps >= 0) & (steps < 2**31)).require_all("the step does not lead from the start to the limit in 2^31 steps")
    count = dims.maximum(op.number(steps.unary("ceil").astype(I32)), 0)
    return [start + op.iota(count).astype(start.dtype) * step]


@converts("LinSpace", "float:0 float:0 index:0")
def linear_space(op: FlexOp, start: Tensor, stop: Tensor, number: Tensor) -> Tensor:
    count = op.number(number)
    op.require(dims.less(0, count), "the number of values {} is not positive", count)
    steps, last = op.iota(count).astype(start.dtype), dims.maximum(count - 1, 1)
    return where(steps.equals(0), start, where(steps.equals(last), stop, start + steps * ((stop - start) / last)))


@converts("ConcatV2", "any* index", widens=False)
def concatenate(op: FlexOp, *operands: Tensor) -> Tensor:
    *parts, axis = operands
    op.require(bool(parts), "there is nothing to concatenate")
    return concat(parts, op.axis_of(axis, parts[0].rank))


@converts("Concat", "index any*", widens=False)
def concatenate_with_axis_first(op: FlexOp, axis: Tensor, *parts: Tensor) -> Tensor:
    return concatenate(op, *parts, axis)


@converts("ConcatOffset", "index index:1*")
def concat_offsets(op: FlexOp, operand: Tensor, *shapes: Tensor) -> list[Tensor]:
    op.require(bool(shapes), "there are no shapes")
    rank = len(op.extents(op.alike(*shapes)[0]))
    axis = op.axis_of(operand, rank)
    starts = itertools.accumulate((op.extents(shape, rank)[axis] for shape in shapes[:-1]), initial=0)
    return [shapes[0].like([start if each == axis else 0 for each in range(rank)]) for start in starts]


@converts("Pad", "any index:2", widens=False)
def pad(op: FlexOp, x: Tensor, paddings: Tensor) -> Tensor:
    return x.apply(Pad(pairs(op, paddings.value, "paddings", x.rank)), x.zero)


@converts("Reverse", "any bool:1", widens=False)
def reverse(op: FlexOp, x: Tensor, flags: Tensor) -> Tensor:
    for axis, flag in enumerate(op.extents(flags.astype(I32), x.rank)):
        x = x.flip(axis) if op.decided(flag, 2) else x
    return x


@converts("Roll", "any index index", widens=False)
def roll(op: FlexOp, x: Tensor, shifts: Tensor, axes: Tensor) -> Tensor:
    op.alike(shifts, axes)
    listed = [checked_axis(op, axis, x.rank) for axis in axes.dims()]
    for axis, extent in enumerate(x.shape):
        shift = dims.total(dims.equal(each, axis) * by for each, by in zip(listed, shifts.dims(), strict=True))
        if (moved := shift % dims.maximum(extent, 1)) != 0:
            x = concat([x.part(axis, extent - moved, moved), x.part(axis, 0, extent - moved)], axis).reshape(*x.shape)
    return x


@converts("BatchToSpaceND SpaceToBatchND", "any index:1 index:2", widens=False)
def blocks_and_batch(op: FlexOp, x: Tensor, blocks: Tensor, margins: Tensor) -> Tensor:
    if op.name.startswith("Space"):
        return Tensor(op.builder, spread_over_batch(op, x.value, blocks.dims(), margins.value, x.zero.value))
    return Tensor(op.builder, woven_from_batch(op, x.value, blocks.dims(), margins.value))


@converts("BatchToSpace SpaceToBatch", "any:4 index:2", widens=False)
def square_blocks_and_batch(op: FlexOp, x: Tensor, margins: Tensor) -> Tensor:
    return blocks_and_batch(op, x, op.constant([op.integer("block_size")] * 2, I32), margins)


@converts("DepthToSpace SpaceToDepth", "any:4", widens=False)
def blocks_and_depth(op: FlexOp, x: Tensor) -> Tensor:
    channels = 1 if op.choice("data_format", "NHWC", "NCHW") == "NCHW" else 3
    builtin = "DEPTH_TO_SPACE" if op.name == "DepthToSpace" else "SPACE_TO_DEPTH"
    (moved,) = op.builtin(builtin, x.move_axis(channels, 3), block_size=op.integer("block_size"))
    return moved.move_axis(3, channels)


@converts("StridedSliceGrad", "index:1 index:1 index:1 index:1 any", widens=False)
def strided_slice_gradient(op: FlexOp, shape: Tensor, *operands: Tensor) -> Tensor:
    *index, gradient = operands
    return _placed(op, gradient.zero.broadcast_to(*op.extents(shape)), index, gradient)


@converts("TensorStridedSliceUpdate", "any index:1 index:1 index:1 any", widens=False)
def strided_slice_update(op: FlexOp, x: Tensor, *operands: Tensor) -> Tensor:
    *index, update = operands
    return where(_placed(op, x, index, op.constant(True, BOOL)), _placed(op, x, index, update), x)


def _placed(op: FlexOp, whole: Tensor, index: Sequence[Tensor], values: Tensor) -> Tensor:
    """Zeros of the shape of `whole`, with the values where its strided slice lies."""
    ranges, shape = strided_ranges(
        op.as_builtin("STRIDED_SLICE", whole, *index, results=[whole.dtype], **slice_masks(op))
    )
    placed, paddings = values.broadcast_to(*shape).reshape(*(each.size for each in ranges)), {}
    if any(dims.hint(each.step) is None for each in ranges):
        places = op.iota(whole.size).reshape(*whole.shape).apply(Slice(*zip(*ranges, strict=True)))
        return placed.scatter(places, whole.size, "replace", placed.zero).reshape(*whole.shape)
    for axis, (start, _, listed_step) in enumerate(ranges):
        step = op.static(listed_step)
        placed = (placed.flip(axis) if step < 0 else placed).spread(axis, abs(step))
        span = placed.shape[axis]
        before = start + 1 - span if step < 0 else start
        paddings[axis] = (before, whole.shape[axis] - before - span)
    return placed.pad(paddings).reshape(*whole.shape)


@converts("MirrorPadGrad", "number index:2")
def mirror_pad_gradient(op: FlexOp, gradient: Tensor, paddings: Tensor) -> Tensor:
    edge = int(op.choice("mode", "REFLECT", "SYMMETRIC") == "REFLECT")
    for axis, (before, after) in enumerate(pairs(op, paddings.value, "paddings", gradient.rank)):
        extent = gradient.shape[axis] - before - after
        inside = gradient.part(axis, before, extent)
        if before != 0:
            inside += gradient.part(axis, 0, before).flip(axis).pad({axis: (edge, extent - before - edge)})
        if after != 0:
            inside += gradient.part(axis, before + extent, after).flip(axis).pad({axis: (extent - after - edge, edge)})
        gradient = inside
    return gradient
