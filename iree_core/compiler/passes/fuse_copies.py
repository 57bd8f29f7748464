"""Lets one copy do the work of the slices, transposes and broadcasts that feed it."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.layouts import layouts_after, woven_axes
from iree_core.compiler.ops.movement import Broadcast, Concat, FusedCopy, MirrorPad, Pad, Slice, Transpose, WovenCrop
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
    if axes is None or sum(len(factors) - 1 for factors in axes) > _MOST_WOVEN_AXES:
        return None
    run, stride = axes[-1][-1]
    if stride != 1 or dims.estimate(run) * x.dtype.itemsize < _SHORTEST_RUN_BYTES:
        return None
    parts = [*views, reshape, node]
    return fuse(WovenCrop(), Graph(nodes=parts).captures(), parts)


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
