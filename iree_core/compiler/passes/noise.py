"""Finds the consumers that can turn a difference in a float's last bits into a large one."""

from __future__ import annotations

from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Binary, Cast, Compare, Elementwise, Unary
from iree_core.compiler.ops.indexing import Gather
from iree_core.compiler.ops.movement import Broadcast, Concat, MirrorPad, Pad, Slice, Transpose
from iree_core.compiler.ops.normalization import Softmax
from iree_core.compiler.ops.pooling import MaxPoolWithArgmax, Pool
from iree_core.compiler.ops.reduction import ArgExtreme, Reduce, TopK
from iree_core.compiler.ops.resize import Resize
from iree_core.compiler.ops.search import Bucketize, CompactNonZero, NonZero
from iree_core.compiler.passes.rewrite import Links

_DECISIONS = (Compare, ArgExtreme, TopK, MaxPoolWithArgmax, NonZero, CompactNonZero, Bucketize)
_STEEP_FUNCTIONS = ("floor", "ceil", "round", "sign", "sqrt", "rsqrt", "log", "floor_div", "floor_mod", "pow", "atan2")
_CARRIERS = (Elementwise, Reshape, Transpose, Slice, Concat, Pad, MirrorPad, Broadcast, Gather, Resize, Softmax)
_MOST_VISITED = 64


def is_magnified(links: Links, value: Value) -> bool:
    """Whether single elements of `value` reach such a consumer. Sums over many of them have noise of their own."""
    reached = [value]
    for current in reached:
        for user in links.users(current):
            if _magnifies(user, current):
                return True
            if _carries(user) and user.output not in reached and len(reached) < _MOST_VISITED:
                reached.append(user.output)
    return False


def _magnifies(node: Node, operand: Value) -> bool:
    op = node.op
    if isinstance(op, Unary | Binary):
        return op.function in _STEEP_FUNCTIONS or (op.function == "div" and node.inputs[1] is operand)
    return node.output.dtype.kind != "f" if isinstance(op, Cast) else isinstance(op, _DECISIONS)


def _carries(node: Node) -> bool:
    return node.op.kind in ("max", "min") if isinstance(node.op, Pool | Reduce) else isinstance(node.op, _CARRIERS)
