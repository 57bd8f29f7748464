"""Brings matrix products into the form that their kernels read."""

from __future__ import annotations

import dataclasses

from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ops.contraction import BatchMatMul
from iree_core.compiler.ops.movement import Transpose
from iree_core.compiler.passes.rewrite import Links, Stage, rewrite


@rewrite(Stage.RECOGNIZE, BatchMatMul)
def transpose_left_operand(links: Links, node: Node) -> list[Node] | None:
    """A tile reads its rows along the summed axis."""
    op, (left, right) = node.op, node.operands
    if not isinstance(op, BatchMatMul) or not op.transpose_left:
        return None
    order = (*range(left.rank - 2), left.rank - 1, left.rank - 2)
    rows = Value(left.type.with_shape(left.shape[axis] for axis in order))
    product = Node(dataclasses.replace(op, transpose_left=False), (rows, right), node.outputs)
    return [Node(Transpose(order), (left,), (rows,)), product]
