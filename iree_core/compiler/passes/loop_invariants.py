"""Moves work that is the same in every round out of loops."""

from __future__ import annotations

from dataclasses import replace

from iree_core.compiler.ir.graph import Node
from iree_core.compiler.ops.contraction import BatchMatMul, Conv, DepthwiseConv, FullyConnected
from iree_core.compiler.ops.core import FromDims, Reshape, While
from iree_core.compiler.ops.elementwise import Elementwise
from iree_core.compiler.ops.failures import failure_of
from iree_core.compiler.ops.movement import Broadcast, Concat, Pad, Slice, Transpose
from iree_core.compiler.passes.dead_code import symbols_used
from iree_core.compiler.passes.rewrite import Links, rewrite

_MOVES = (Reshape, FromDims, Transpose, Slice, Concat, Pad, Broadcast)
_PRODUCTS = (FullyConnected, BatchMatMul, Conv, DepthwiseConv)


def can_run_ahead(node: Node) -> bool:
    """A loop may run no round at all, so what goes ahead of it must not fail, nor use sizes that data decides."""
    on_floats = isinstance(node.op, Elementwise) and node.output.dtype.kind == "f"
    if failure_of(node) is not None:
        return False
    if not on_floats and not isinstance(node.op, (*_MOVES, *_PRODUCTS)):
        return False
    return all(symbol.hint is not None for symbol in symbols_used(node))


@rewrite(While)
def hoist_invariants(links: Links, node: Node) -> list[Node] | None:
    condition, body = node.regions
    varying, hoisted, kept = set(body.inputs), [], []
    for inner in body.nodes:
        if varying.isdisjoint(inner.uses()) and can_run_ahead(inner):
            hoisted.append(inner)
        else:
            kept.append(inner)
            varying.update(inner.outputs)
    return [*hoisted, replace(node, regions=(condition, replace(body, nodes=kept)))] if hoisted else None
