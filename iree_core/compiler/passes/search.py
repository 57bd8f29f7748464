"""Splits a search whose result has a size that data decides into steps of known sizes."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.core import ReadBack
from iree_core.compiler.ops.movement import Slice
from iree_core.compiler.ops.search import CompactNonZero, NonZero
from iree_core.compiler.passes.rewrite import Links, Stage, rewrite
from iree_core.vmla.types import I32, I64

_MOST_COORDINATES = 1 << 24  # Room for all of them is reserved, however few are found.


@rewrite(Stage.SIMPLIFY, NonZero)
def compact_then_trim(links: Links, node: Node) -> list[Node] | None:
    (x,), found = node.operands, node.output
    if dims.estimate(x.size) * x.rank > _MOST_COORDINATES:
        return None
    rows, count = Value(TensorType(I64, (x.size, x.rank))), Value(TensorType(I32, ()))
    return [
        Node(CompactNonZero(), (x,), (rows, count)),
        Node(ReadBack(), (count,), (), symbols=node.symbols),
        Node(Slice.box((0, 0), found.shape), (rows,), (found,)),
    ]
