"""Joins elementwise nodes into chains, and hands chains to their producers as epilogues."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.epilogue import Layout
from iree_core.compiler.lowering.elementwise.formulas import is_compilable
from iree_core.compiler.lowering.epilogue import fills, layout_of, takes_epilogue
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Elementwise
from iree_core.compiler.ops.failures import failure_of
from iree_core.compiler.ops.fused import Chain, WithEpilogue, elementwise_parts, operand_shapes, trimmed
from iree_core.compiler.ops.movement import Pad
from iree_core.compiler.passes.rewrite import Links, fuse, rewrite

_LONGEST_CHAIN = 24  # Bounds the code and the registers of one kernel.


@rewrite(Elementwise, Chain)
def extend_chain(links: Links, node: Node) -> Node | None:
    """f(g(x), y) -> chain(x, y), where nothing else needs g(x) and no broadcast would repeat its work."""
    if not is_fusable(node):
        return None
    chain = node
    while (longer := _absorb_one(links, node, chain)) is not None:
        chain = longer
    return None if chain is node else chain


def _absorb_one(links: Links, root: Node, chain: Node) -> Node | None:
    parts, shapes = elementwise_parts(chain), operand_shapes(chain)
    absorbed = {links.producer(part.output) for part in parts}
    for value, shape in shapes.items():
        path = _sole_path(links, value, root, *filter(None, absorbed))
        if not path or not is_fusable(path[0]) or not fills(shape, root.output.shape):
            continue
        longer = (*elementwise_parts(path[0]), *path[1:], *parts)
        merged = {operand: own for operand, own in shapes.items() if operand is not value}
        for operand, own in operand_shapes(path[0]).items():
            moved = _reshaped(own, path[0].output.shape, shape)
            if moved is None or trimmed(merged.setdefault(operand, moved)) != trimmed(moved):
                break
        else:
            if len(longer) <= _LONGEST_CHAIN:
                return fuse(Chain(tuple(merged.values())), merged, longer)
    return None


@rewrite(Elementwise, Chain)
def fold_into_producer(links: Links, node: Node) -> Node | None:
    """f(producer(x), y) -> the producer with an epilogue, if every other operand is one that epilogues can read."""
    if not is_fusable(node):
        return None
    shapes = operand_shapes(node)
    for value in shapes:
        path = _sole_path(links, value, node)
        if not path or not takes_epilogue(path[0].op) or len(path[0].outputs) != 1 or not path[0].output.rank:
            continue
        channels = path[0].output.shape[-1]
        layouts = {
            operand: layout_of(shape, node.output.shape, channels)
            for operand, shape in shapes.items()
            if operand is not value
        }
        if None in layouts.values() or not fills(shapes[value], node.output.shape):
            continue
        full = [operand for operand, layout in layouts.items() if layout is Layout.FULL]
        pads = [pad for operand in full if (pad := _channel_pad(links, operand, node, channels))]
        others = [operand for operand in layouts if links.producer(operand) not in pads]
        inputs = [*path[0].inputs, *others, *(operand for pad in pads for operand in pad.operands)]
        return fuse(WithEpilogue(), inputs, [*path, *pads, node])
    return None


def is_fusable(node: Node) -> bool:
    if not isinstance(node.op, Elementwise):
        return isinstance(node.op, Chain)
    # A failure has to name its operator, and scales along an axis would not survive a reshape.
    per_channel = any(value.type.quant and value.type.quant.per_channel for value in (*node.operands, node.output))
    return is_compilable(node) and failure_of(node) is None and not per_channel


def _sole_path(links: Links, value: Value, *users: Node) -> list[Node]:
    """The producer of `value` and the reshapes after it, if they serve only `users`."""
    path: list[Node] = []
    while (node := links.producer(value)) is not None and links.only_used_by(value, *(path[:1] or users)):
        path.insert(0, node)
        if not isinstance(node.op, Reshape) or node.operands[0].dtype != value.dtype:
            return path
        value = node.operands[0]
    return []


def _reshaped(operand: Shape, before: Shape, after: Shape) -> Shape | None:
    """The shape under which an operand that broadcast to `before` does the same to its reshaped form `after`."""
    operand = trimmed(operand)
    if operand == trimmed(before):
        # A constant must keep a static shape.
        return None if dims.is_static(*before) and not dims.is_static(*after) else after
    common = len(operand)
    return operand if not common or before[-common:] == after[-common:] else None


def _channel_pad(links: Links, value: Value, user: Node, channels: Dim) -> Node | None:
    """The node that makes `value` by appending channels of zeros, for `user` alone."""
    pad = links.producer(value)
    if pad is None or not isinstance(pad.op, Pad) or not links.only_used_by(value, user):
        return None
    *outer, (before, _) = pad.op.paddings
    fill = pad.operands[1].constant
    if fill is None or any(fill.tobytes()) or before != 0 or any(padding != (0, 0) for padding in outer):
        return None
    return pad if value.shape[-1] == channels else None
