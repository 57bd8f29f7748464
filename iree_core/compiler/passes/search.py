"""Splits a search whose result has a size that data decides into steps of known sizes."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ops.core import ReadBack
from iree_core.compiler.ops.movement import Slice
from iree_core.compiler.ops.search import CompactNonZero, CompactUnique, NonZero, Unique
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.compiler.passes.verification import result_types

_MOST_COORDINATES = 1 << 24  # Room for all of them is reserved, however few are found.


@rewrite(NonZero)
def compact_then_trim(links: Links, node: Node) -> list[Node] | None:
    (x,), found = node.operands, node.output
    if dims.estimate(x.size) * x.rank > _MOST_COORDINATES:
        return None
    rows, count = map(Value, result_types(CompactNonZero(), [x]))
    return [
        Node(CompactNonZero(), (x,), (rows, count)),
        Node(ReadBack(), (count,), (), symbols=node.symbols),
        Node(Slice.box((0, 0), found.shape), (rows,), (found,)),
    ]


@rewrite(Unique)
def find_distinct_then_trim(links: Links, node: Node) -> list[Node] | None:
    (x,), (values, positions, counts) = node.operands, node.outputs
    if x.dtype.kind not in "biuf" or dims.estimate(x.size) > _MOST_COORDINATES:
        return None
    op = CompactUnique(positions.dtype)
    all_values, _, all_counts, count = map(Value, result_types(op, [x]))
    return [
        Node(op, (x,), (all_values, positions, all_counts, count)),
        Node(ReadBack(), (count,), (), symbols=node.symbols),
        Node(Slice.box((0,), values.shape), (all_values,), (values,)),
        Node(Slice.box((0,), counts.shape), (all_counts,), (counts,)),
    ]
