"""Lets a Winograd convolution read the operands of a concatenation where they lie, as in U-Nets and dense blocks."""

from __future__ import annotations

from iree_core.compiler.ir.graph import Graph, Node
from iree_core.compiler.lowering.winograd import plan_for
from iree_core.compiler.ops.contraction import Conv
from iree_core.compiler.ops.fused import ConvOfConcat, WithEpilogue, producer_of
from iree_core.compiler.ops.movement import Concat
from iree_core.compiler.passes.rewrite import Links, Stage, fuse, rewrite
from iree_core.vmla.types import F32

_MOST_OPERANDS = 6


@rewrite(Stage.COMBINE, Conv, WithEpilogue)
def convolve_operands_of_concat(links: Links, node: Node) -> Node | None:
    conv = producer_of(node)
    concat = links.producer(conv.inputs[0])
    if concat is None or concat.op != Concat(3) or len(concat.operands) > _MOST_OPERANDS:
        return None
    if not links.only_used_by(concat.output, node) or any(concat.output in part.inputs for part in node.parts[1:]):
        return None
    depths, lanes = [value.shape[3] for value in concat.operands], links.target.lanes(F32)
    if any(depth % lanes != 0 for depth in depths[:-1]) or plan_for(links.target, conv) is None:
        return None
    return fuse(ConvOfConcat(), Graph(nodes=[concat, node]).captures(), [concat, node])
