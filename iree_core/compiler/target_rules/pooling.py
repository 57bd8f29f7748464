"""Splits pools that are cheaper in two passes."""

from __future__ import annotations

from iree_core.compiler.ir.graph import Node
from iree_core.compiler.lowering.extents import usual_pixels
from iree_core.compiler.ops.pooling import Pool
from iree_core.compiler.ops.window import Window
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.dtypes import F32

_LEAST_POOLING_GAIN = 2  # In loads. The second pass also stores.


@rewrite(Pool)
def pool_one_axis_at_a_time(links: Links, node: Node) -> list[Node] | None:
    """Large windows that overlap share the work on their columns. Integer averages would round twice."""
    op, (x,) = node.op, node.operands
    assert isinstance(op, Pool)
    if not (op.kind == "max" or (op.kind == "average" and x.dtype == F32)):
        return None
    (vertical, horizontal), (_, _, outputs) = op.windows, usual_pixels(node.output)
    inputs = (outputs - 1) * horizontal.stride + horizontal.size
    separately = inputs * vertical.size + outputs * horizontal.size
    if _LEAST_POOLING_GAIN * separately > outputs * vertical.size * horizontal.size:
        return None
    new = Replacement(node)
    columns = new.add(Pool(op.kind, (vertical, Window(1))), x)
    return new.ending_in(Pool(op.kind, (Window(1), horizontal), op.bounds), columns)
