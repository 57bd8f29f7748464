"""Slices, transposes, concatenation, padding and broadcasting, each as boxes to copy."""

from __future__ import annotations

import itertools

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.lowering.copy_plans import Box, axes_of, contiguous_source, copy_boxes, dot, strides_of
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.ops.movement import Broadcast, Concat, MirrorPad, Pad, Slice, Transpose

_MOST_MIRRORED_AXES = 3  # Each one triples the number of boxes.


def _lower_view(site: Site, x: Value, offset: Dim, strides: list[Dim], result: Value) -> bool:
    box = Box(x, offset, 0, axes_of(result.shape, strides, strides_of(result.shape)))
    if box.is_contiguous:
        site.alias(result, contiguous_source(site, box))
    else:
        copy_boxes(site, [box], result)
    return True


@lowering(Transpose)
def lower_transpose(site: Site, node: Node, op: Transpose) -> bool:
    (x,) = node.operands
    strides = strides_of(x.shape)
    return _lower_view(site, x, 0, [strides[axis] for axis in op.permutation], node.output)


@lowering(Slice)
def lower_slice(site: Site, node: Node, op: Slice) -> bool:
    (x,) = node.operands
    strides = strides_of(x.shape)
    # An empty slice may start anywhere, but its view must not.
    offset = dot(op.starts, strides) * dims.less(0, node.output.size)
    steps = [stride * step for stride, step in zip(strides, op.steps, strict=True)]
    return _lower_view(site, x, offset, steps, node.output)


@lowering(Broadcast)
def lower_broadcast(site: Site, node: Node, op: Broadcast) -> bool:
    broadcast_into(site, node.operands[0], node.output)
    return True


def broadcast_into(site: Site, x: Value, result: Value) -> None:
    if x.constant is not None and x.size == 1 and len(pattern := set(x.constant.tobytes())) == 1:
        site.fill(result, pattern.pop())
        return
    shape = (1,) * (result.rank - x.rank) + x.shape
    strides = [
        stride if given == wanted else stride * dims.less(1, given)
        for given, wanted, stride in zip(shape, result.shape, strides_of(shape), strict=True)
    ]
    copy_boxes(site, [Box(x, 0, 0, axes_of(result.shape, strides, strides_of(result.shape)))], result)


@lowering(Concat)
def lower_concat(site: Site, node: Node, op: Concat) -> bool:
    shape, boxes = node.output.shape, []
    strides = strides_of(shape)
    start: Dim = 0
    for part in node.operands:
        extents = (*shape[: op.axis], part.shape[op.axis], *shape[op.axis + 1 :])
        boxes.append(Box(part, 0, start * strides[op.axis], axes_of(extents, strides_of(extents), strides)))
        start += part.shape[op.axis]
    copy_boxes(site, boxes, node.output)
    return True


@lowering(Pad)
def lower_pad(site: Site, node: Node, op: Pad) -> bool:
    x, value = node.operands
    shape, strides = node.output.shape, strides_of(node.output.shape)
    borders = []
    corner: Dim = 0
    for axis, (before, after) in enumerate(op.paddings):
        for start, count in ((0, before), (before + x.shape[axis], after)):
            extents = (*x.shape[:axis], count, *shape[axis + 1 :])
            borders.append(Box(value, 0, corner + start * strides[axis], axes_of(extents, [0] * x.rank, strides)))
        corner += before * strides[axis]
    copy_boxes(site, [Box(x, 0, corner, axes_of(x.shape, strides_of(x.shape), strides)), *borders], node.output)
    return True


@lowering(MirrorPad)
def lower_mirror_pad(site: Site, node: Node, op: MirrorPad) -> bool:
    if sum(pair != (0, 0) for pair in op.paddings) > _MOST_MIRRORED_AXES:
        return False
    (x,) = node.operands
    edge = int(not op.symmetric)
    zones = []  # For each axis: the extent, first source index, direction and first target index of its zones.
    for extent, (before, after) in zip(x.shape, op.paddings, strict=True):
        mirrored = [(before, before - 1 + edge, -1, 0), (after, extent - 1 - edge, -1, before + extent)]
        zones.append([(extent, 0, 1, before), *(zone for zone in mirrored if zone[0] != 0)])
    source, target, boxes = strides_of(x.shape), strides_of(node.output.shape), []
    for combination in itertools.product(*zones):
        extents, starts, directions, places = ([zone[field] for zone in combination] for field in range(4))
        steps = [stride * direction for stride, direction in zip(source, directions, strict=True)]
        boxes.append(Box(x, dot(starts, source), dot(places, target), axes_of(extents, steps, target)))
    copy_boxes(site, boxes, node.output)
    return True
