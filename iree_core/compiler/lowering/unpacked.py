"""Float products whose weights are only known at run time, and whose rows are too few to repay packing them."""

from __future__ import annotations

import math

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.contraction.unpacked import ROWS_PER_WORKGROUP, ProductAcrossColumns, ProductAlongDepth
from iree_core.compiler.lowering.epilogue import Tail, lowering_with_epilogue
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.lowering.narrow_packing import narrows_both_operands
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.contraction import BatchMatMul, FullyConnected
from iree_core.dtypes import F32

_MOST_ROWS = 16  # Packing costs about as much as multiplying this many.
_FOLD = 4  # Of the lanes of a sum, in multiply-adds.
_MOST_TILE_ROWS = 4
_MOST_SUMS_OF_A_ROW = 8  # Enough to hide the latency of a multiply-add.
_LEAST_DEPTH_FOR_ANY_ROWS = 256  # Folding the lanes of a sum then costs little beside making it.


@lowering_with_epilogue(FullyConnected, BatchMatMul, priority=1)
def lower_unpacked(site: Site, node: Node, op: FullyConnected | BatchMatMul, tail: Tail) -> bool:
    (x, weights, *bias), result = node.operands, node.output
    if weights.constant is not None or any(value.dtype != F32 for value in (*node.operands, result)):
        return False
    if narrows_both_operands(site.target, node):
        return False
    matrices, depth, columns = dims.product(weights.shape[:-2]), x.shape[-1], result.shape[-1]
    if isinstance(op, BatchMatMul) and (op.transpose_left or (matrices != 1 and x.shape[:-2] != weights.shape[:-2])):
        return False
    row_axes = slice(0 if matrices == 1 else -2, -1)
    rows, along_depth = dims.product(result.shape[row_axes]), isinstance(op, FullyConnected) or op.transpose_right
    # Where the other operand's size is open too, as in attention, few rows now say little about later calls.
    has_few_rows = (dims.estimate(rows) if weights.type.is_static else typical(rows)) <= _MOST_ROWS
    if not (_suits_sums_along_depth(site, result, row_axes, weights) if along_depth else has_few_rows):
        return False

    tile_rows = math.ceil(typical(rows) / math.ceil(typical(rows) / _MOST_TILE_ROWS))
    sums = min(1 << (site.target.registers // 2 // tile_rows).bit_length() - 1, _MOST_SUMS_OF_A_ROW)
    lanes = site.target.lanes(F32)
    width = min(sums, lanes) if along_depth else lanes * min(sums, math.ceil(typical(columns) / lanes))
    share = site.costs.share(
        columns, Work(dims.minimum(rows, ROWS_PER_WORKGROUP) * depth, bytes=depth * F32.itemsize), multiple=width
    )
    kernel = (ProductAlongDepth if along_depth else ProductAcrossColumns)(
        rows=Pushed(rows),
        depth=Pushed(depth),
        columns=Pushed(columns),
        per_workgroup=Pushed(share),
        tile_rows=tile_rows,
        tile_columns=width,
        has_bias=bool(bias),
        bounds=op.bounds if isinstance(op, FullyConnected) else (-math.inf, math.inf),
        epilogue=tail.epilogue,
    )
    site.dispatch(
        kernel,
        (dims.ceil_div(columns, share), dims.ceil_div(rows, ROWS_PER_WORKGROUP), matrices),
        reads={"source": x, "weights": weights, **({"bias": bias[0]} if bias else {}), **tail.reads},
        writes={"result": tail.result},
        multiply_adds=result.size * depth,
    )
    return True


def _suits_sums_along_depth(site: Site, result: Value, row_axes: slice, weights: Value) -> bool:
    """They round otherwise than packed ones, so the file's shapes decide, and no earlier size has a say."""
    if len(result.usual_shape) != result.rank:
        return False
    rows, depth = math.prod(result.usual_shape[row_axes]), (weights.usual_shape or weights.shape)[-1]
    if not rows:
        return isinstance(depth, int) and depth >= _LEAST_DEPTH_FOR_ANY_ROWS
    packing = _MOST_ROWS * (depth / site.target.lanes(F32) if isinstance(depth, int) and depth else math.inf)
    return rows == 1 or (rows <= _MOST_ROWS and rows * _FOLD <= packing)
