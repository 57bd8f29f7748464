"""Which elementwise nodes can fail on bad data."""

from __future__ import annotations

from iree_core.compiler.ir.graph import Node
from iree_core.compiler.ops.elementwise import Binary, Unary, is_quantized


def failure_of(node: Node) -> str | None:
    """What is wrong if the node's kernel fails, or None if it cannot."""
    if not isinstance(node.op, Unary | Binary):
        return None
    function, last = node.op.function, node.operands[-1]
    on_integers = last.dtype.kind != "f"
    if function in ("sqrt", "rsqrt") and on_integers:
        return f"{function} is only defined for non-negative values"
    if function == "pow" and on_integers:
        return "integer powers need exponents that are not negative"
    if function == "floor_div" or (function in ("div", "floor_mod") and on_integers):
        zero = last.type.zero_point if function == "div" and is_quantized(last.type) else 0
        return None if last.constant is not None and (last.constant != zero).all() else "division by zero"
    return None
