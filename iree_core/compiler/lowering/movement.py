"""Slices, transposes, concatenation, padding and broadcasting, each as boxes to copy."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.kernels.movement.strided import Axis
from iree_core.compiler.lowering.copy_plans import Box, axes_of, contiguous_source, copy_boxes
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.ops.layouts import (
    Layout,
    dot,
    layout_after,
    layouts_after,
    strides_before,
    strides_of,
    woven_axes,
)
from iree_core.compiler.ops.movement import (
    Broadcast,
    Concat,
    FusedCopy,
    MirrorPad,
    Pad,
    Slice,
    Transpose,
    UnwovenPad,
    WovenCrop,
)

_MOST_MIRRORED_AXES = 3  # Each one triples the number of boxes.


@lowering(Transpose, Slice, Broadcast, Concat, Pad, MirrorPad, FusedCopy)
def lower_copy(site: Site, node: Node, op: Op) -> bool:
    *views, last = node.parts or (node,)
    layouts = layouts_after(views)
    assert layouts is not None, "fusion has checked the views"
    operands, result = [layouts.get(value) or Layout.dense(value) for value in last.operands], node.output
    match last.op:
        case Concat(axis):
            copy_boxes(site, _joined_boxes(last, axis, operands), result)
        case Pad() as pad:
            copy_boxes(site, _padded_boxes(last, pad, operands[0]), result)
        case MirrorPad() as pad:
            if sum(pair != (0, 0) for pair in pad.paddings) > _MOST_MIRRORED_AXES:
                return False
            copy_boxes(site, _mirrored_boxes(last, pad, operands[0]), result)
        case _:
            layout = layout_after(last, operands[0])
            assert layout is not None
            _lower_view(site, layout, result)
    return True


@lowering(WovenCrop)
def lower_woven_crop(site: Site, node: Node, op: WovenCrop) -> bool:
    *views, reshape, crop = node.parts
    (x,), layouts = reshape.operands, layouts_after(views)
    assert layouts is not None and isinstance(crop.op, Slice)
    source, offset, strides = layouts[x]
    axes = woven_axes(x.shape, strides, reshape.output.shape)
    assert axes is not None, "fusion has checked the views"
    zones = map(_cropped_zones, axes, crop.op.starts, crop.op.sizes, strides_of(node.output.shape))
    boxes = []
    for combination in itertools.product(*zones):
        sources, targets, loops = zip(*combination, strict=True)
        boxes.append(Box(source, offset + dims.total(sources), dims.total(targets), sum(loops, ())))
    copy_boxes(site, boxes, node.output)
    return True


@lowering(UnwovenPad)
def lower_unwoven_pad(site: Site, node: Node, op: UnwovenPad) -> bool:
    """Each box of the pad is a crop of the result, seen as woven, with the source and the target exchanged."""
    pad, reshape, transpose = node.parts
    assert isinstance(pad.op, Pad) and isinstance(transpose.op, Transpose)
    axes = woven_axes(reshape.output.shape, strides_before(transpose.op, node.output.shape), pad.output.shape)
    assert axes is not None, "fusion has checked the shapes"
    boxes = []
    for box in _padded_boxes(pad, pad.op, Layout.dense(pad.operands[0])):
        corner = [
            box.target_offset // axis.target % size for axis, size in zip(box.axes, pad.output.shape, strict=True)
        ]
        zones = map(_cropped_zones, axes, corner, (a.extent for a in box.axes), (a.source for a in box.axes))
        for combination in itertools.product(*zones):
            targets, sources, loops = zip(*combination, strict=True)
            exchanged = tuple(Axis(axis.extent, axis.target, axis.source) for axis in itertools.chain(*loops))
            in_order = tuple(sorted(exchanged, key=lambda axis: -dims.estimate(axis.target)))
            boxes.append(Box(box.source, box.source_offset + dims.total(sources), dims.total(targets), in_order))
    copy_boxes(site, boxes, node.output)
    return True


def _cropped_zones(
    factors: Sequence[tuple[Dim, Dim]], start: Dim, size: Dim, target: Dim
) -> list[tuple[Dim, Dim, tuple[Axis[Dim], ...]]]:
    """The offsets in the source and in the target, and the loops, of a partial block, whole ones and a partial one."""
    if len(factors) == 1:
        return [(start * factors[0][1], 0, (Axis(size, factors[0][1], target),))]
    (_, outer), (block, inner) = factors
    head = dims.minimum(-start % block, size)
    first, whole, tail = dims.ceil_div(start, block), (size - head) // block, (size - head) % block
    return [
        (start // block * outer + start % block * inner, 0, (Axis(head, inner, target),)),
        (first * outer, head * target, (Axis(whole, outer, block * target), Axis(block, inner, target))),
        ((first + whole) * outer, (size - tail) * target, (Axis(tail, inner, target),)),
    ]


def _lower_view(site: Site, layout: Layout, result: Value) -> None:
    box = _whole(layout, result)
    if box.is_contiguous:
        site.alias(result, contiguous_source(site, box))
    elif layout.source.size == 1:
        fill(site, layout.source, result)
    else:
        copy_boxes(site, [box], result)


def fill(site: Site, scalar: Value, result: Value) -> None:
    if scalar.constant is not None and len(pattern := set(scalar.constant.tobytes())) == 1:
        site.fill(result, pattern.pop())
    else:
        copy_boxes(site, [_whole(Layout(scalar, 0, (0,) * result.rank), result)], result)


def _whole(layout: Layout, result: Value) -> Box:
    return _placed(layout, result.shape, result, [0] * result.rank)


def _placed(layout: Layout, extents: Sequence[Dim], result: Value, corner: Sequence[Dim]) -> Box:
    strides = strides_of(result.shape)
    return Box(layout.source, layout.offset, dot(corner, strides), axes_of(extents, layout.strides, strides))


def _joined_boxes(node: Node, axis: int, layouts: Sequence[Layout]) -> list[Box]:
    shape, boxes = node.output.shape, []
    corner: list[Dim] = [0] * len(shape)
    for part, layout in zip(node.operands, layouts, strict=True):
        boxes.append(_placed(layout, (*shape[:axis], part.shape[axis], *shape[axis + 1 :]), node.output, corner))
        corner[axis] += part.shape[axis]
    return boxes


def _padded_boxes(node: Node, op: Pad, layout: Layout) -> list[Box]:
    (x, value), result = node.operands, node.output
    corner = [before for before, _ in op.paddings]
    boxes, border = [_placed(layout, x.shape, result, corner)], Layout(value, 0, (0,) * x.rank)
    for axis, (before, after) in enumerate(op.paddings):
        for start, count in ((0, before), (before + x.shape[axis], after)):
            extents = (*x.shape[:axis], count, *result.shape[axis + 1 :])
            boxes.append(_placed(border, extents, result, (*corner[:axis], start, *[0] * (x.rank - axis - 1))))
    return boxes


def _mirrored_boxes(node: Node, op: MirrorPad, layout: Layout) -> list[Box]:
    edge = int(not op.symmetric)
    zones = []  # For each axis: the extent, first source index, direction and first target index of its zones.
    for extent, (before, after) in zip(node.operands[0].shape, op.paddings, strict=True):
        mirrored = [(before, before - 1 + edge, -1, 0), (after, extent - 1 - edge, -1, before + extent)]
        zones.append([(extent, 0, 1, before), *(zone for zone in mirrored if zone[0] != 0)])
    boxes = []
    for combination in itertools.product(*zones):
        extents, starts, directions, corner = ([zone[field] for zone in combination] for field in range(4))
        strides = tuple(stride * direction for stride, direction in zip(layout.strides, directions, strict=True))
        zone = Layout(layout.source, layout.offset + dot(starts, layout.strides), strides)
        boxes.append(_placed(zone, extents, node.output, corner))
    return boxes
