"""Splits pools that are cheaper in two passes."""

from __future__ import annotations

import math

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.lowering.extents import usual_pixels
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.pooling import Pool
from iree_core.compiler.ops.window import Window
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.dtypes import F32

_LEAST_POOLING_GAIN = 2  # In loads. The second pass also stores.


@rewrite(Pool)
def pool_one_axis_at_a_time(target: Target, links: Links, node: Node) -> list[Node] | None:
    """Windows that overlap share the work on their columns, and whole lines fill vectors where pixels do not.

    Integer averages would round twice.
    """
    op, (x,) = node.op, node.operands
    assert isinstance(op, Pool)
    if not (op.kind == "max" or (op.kind == "average" and x.dtype == F32)):
        return None
    (vertical, horizontal), (_, _, outputs) = op.windows, usual_pixels(node.output)
    if 1 in (vertical.size, horizontal.size):
        return None
    images, height, width, channels = x.shape
    depth, lanes = max(dims.estimate(channels), 1), target.lanes(x.dtype)
    inputs, vectors = (outputs - 1) * horizontal.stride + horizontal.size, math.ceil(depth / lanes)
    separately = math.ceil(inputs * depth / lanes) * vertical.size + outputs * horizontal.size * vectors
    if _LEAST_POOLING_GAIN * separately > outputs * vertical.size * horizontal.size * vectors:
        return None
    new = Replacement(node)
    lines = new.reshape(x, (images, height, 1, width * channels)) if dims.is_static(width, channels) else x
    columns = new.add(Pool(op.kind, (vertical, Window(1))), lines)
    columns = new.reshape(columns, (*columns.shape[:2], width, channels))
    return new.ending_in(Pool(op.kind, (Window(1), horizontal), op.bounds), columns)
