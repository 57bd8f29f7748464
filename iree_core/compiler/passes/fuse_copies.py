"""Lets one copy do the work of the slices, transposes and broadcasts that feed it."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Graph, Node, Value
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.layouts import layouts_after
from iree_core.compiler.ops.movement import Broadcast, Concat, FusedCopy, MirrorPad, Pad, Slice, Transpose
from iree_core.compiler.passes.rewrite import Links, fuse, rewrite

_VIEWS = (Transpose, Slice, Broadcast, Reshape)
_MOST_VIEWS = 8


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
