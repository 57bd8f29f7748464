"""Lets one copy do the work of the slices, transposes and broadcasts that feed it."""

from __future__ import annotations

import itertools

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.layouts import layouts_after, strides_before, woven_axes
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
from iree_core.compiler.passes.rewrite import Links, fuse, rewrite

_VIEWS = (Transpose, Slice, Broadcast, Reshape)
_MOST_VIEWS = 8
_MOST_WOVEN_AXES = 2  # Each one triples the number of boxes.
_SHORTEST_RUN_BYTES = 16  # Shorter ones are woven faster by shuffles, which cannot crop.


@rewrite(Transpose, Slice, Broadcast, Concat, Pad, MirrorPad)
def read_through_views(links: Links, node: Node) -> Node | None:
    if isinstance(node.op, Concat) and dims.product(node.output.shape[: node.op.axis]) == 1:
        return None  # Its operands are computed in place as it is.
    moved = dict.fromkeys(node.operands if isinstance(node.op, Concat) else node.operands[:1])
    views = [view for value in moved for view in _views_behind(links, value, node)]
    if not views:
        return None
    parts = [*views, node]
    return fuse(FusedCopy(), Graph(nodes=parts).captures(), parts)


@rewrite(Slice)
def crop_while_weaving(links: Links, node: Node) -> Node | None:
    """As after the blocks of a batch or of the channels have been woven into an image."""
    op, reshape = node.op, links.producer(node.operands[0])
    if not isinstance(op, Slice) or reshape is None or not isinstance(reshape.op, Reshape) or set(op.steps) != {1}:
        return None
    if not links.only_used_by(reshape.output, node) or any(dims.hint(dim) is None for dim in (*op.starts, *op.sizes)):
        return None
    x = reshape.operands[0]
    views = _views_behind(links, x, reshape)
    if not views or x.dtype != node.output.dtype or layouts_after([*views, reshape]) is not None:
        return None
    axes = woven_axes(x.shape, (layouts_after(views) or {})[x].strides, reshape.output.shape)
    parts = [*views, reshape, node]
    return fuse(WovenCrop(), Graph(nodes=parts).captures(), parts) if _suits_boxes(axes, x) else None


@rewrite(Transpose)
def pad_while_unweaving(links: Links, node: Node) -> Node | None:
    """The reverse. Its borders make many boxes, of which only static sizes leave out the empty ones."""
    op, reshape = node.op, links.producer(node.operands[0])
    pad = reshape and isinstance(reshape.op, Reshape) and links.producer(reshape.operands[0])
    if not (isinstance(op, Transpose) and reshape and pad and isinstance(pad.op, Pad)):
        return None
    if not (links.only_used_by(pad.output, reshape) and links.only_used_by(reshape.output, node)):
        return None
    x, split, paddings = pad.operands[0], reshape.output, itertools.chain(*pad.op.paddings)
    if not dims.is_static(*x.shape, *split.shape, *paddings) or x.size == 0 or x.dtype != split.dtype:
        return None
    axes = woven_axes(split.shape, strides_before(op, node.output.shape), pad.output.shape)
    if not x.rank or pad.op.paddings[-1] != (0, 0) or not _suits_boxes(axes, x):
        return None
    parts = [pad, reshape, node]
    return fuse(UnwovenPad(), Graph(nodes=parts).captures(), parts)


def _suits_boxes(axes: list[list[tuple[Dim, Dim]]] | None, x: Value) -> bool:
    if not axes or sum(len(factors) - 1 for factors in axes) > _MOST_WOVEN_AXES:
        return False
    run, stride = axes[-1][-1]
    return stride == 1 and dims.estimate(run) * x.dtype.itemsize >= _SHORTEST_RUN_BYTES


def _views_behind(links: Links, value: Value, user: Node) -> list[Node]:
    """The longest chain of nodes, in order, that only `user` needs and that one set of strides describes."""
    chain: list[Node] = []
    while (node := links.producer(value)) is not None and links.only_used_by(value, user) and len(chain) < _MOST_VIEWS:
        steps = node.parts if isinstance(node.op, FusedCopy) else (node,)
        if not isinstance(steps[-1].op, _VIEWS) or layouts_after([*steps, *chain]) is None:
            break
        chain[:0] = steps
        value, user = steps[0].operands[0], node
    return chain if any(not isinstance(node.op, Reshape) for node in chain) else []
