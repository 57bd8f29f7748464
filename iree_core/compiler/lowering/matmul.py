"""Fully connected layers and batched matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence

from iree_core.compiler.codegen.extents import Extent, Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.contraction import tuning
from iree_core.compiler.kernels.contraction.encoding import Layer
from iree_core.compiler.kernels.contraction.numerics import Dequantized, Rounding
from iree_core.compiler.kernels.contraction.rows import BatchAxis, Matrix
from iree_core.compiler.lowering import contraction
from iree_core.compiler.lowering.contraction import Activations, Blocks, Matrices, Packed
from iree_core.compiler.lowering.epilogue import Tail, lowering_with_epilogue
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.lowering.narrow_packing import narrows_both_operands, pack_narrow, pack_narrow_at_run_time
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.lowering.sparse import lower_if_sparse, may_be_sparse
from iree_core.compiler.ops.contraction import BatchMatMul, FullyConnected
from iree_core.dtypes import I16, I64

_MOST_ROWS = 4096


@lowering_with_epilogue(FullyConnected)
def lower_fully_connected(site: Site, node: Node, op: FullyConnected, tail: Tail) -> bool:
    x, weights, bias, scales = (*node.inputs, None)[:4]
    assert x is not None and weights is not None
    layer = Layer(
        x.type,
        weights.type.element,
        node.output.type,
        op.bounds,
        symmetric=op.always_symmetric,
        weight_only=op.weight_only,
    )
    if weights.dtype != I16:
        layer = layer._replace(rounding=Rounding.REAL if bias and bias.dtype == I64 else Rounding.TWICE)
    return lower_dense(site, layer, node, tail, scales)


def lower_dense(site: Site, layer: Layer, node: Node, tail: Tail, scales: Value | None = None) -> bool:
    """A node whose weights hold one row, of the input's last extent, for each element of the result's."""
    x, weights, bias = node.inputs[:3]
    assert x is not None and weights is not None
    rows, depth, columns = dims.product(x.shape[:-1]), x.shape[-1], node.output.shape[-1]
    if depth == 0 or not contraction.suits(tail, columns):
        return False
    if weights.constant is not None and all(value.constant is not None for value in node.operands[1:]):
        array = weights.constant.reshape(len(weights.constant), 1, -1)
        bias_array, scales_array = (value.constant if value else None for value in (bias, scales))
        packed = None
        if site.target.allows_half and not scales and not may_be_sparse(site.target, array[:, 0]):
            packed = pack_narrow(site, layer, array, bias_array, typical(rows))
        if not packed and lower_if_sparse(site, layer, x, array[:, 0], bias_array, tail):
            return True
        packed = packed or contraction.pack_constant(site, layer, array, bias_array, typical(rows), scales=scales_array)
    else:
        matrices = Matrices(weights, 1, depth, columns, transposed=True)
        packed = contraction.pack_at_run_time(site, layer, matrices, bias, typical(rows))
    if packed is not None:
        multiply(site, _activations(site, x, packed), packed, rows, (), tail)
    return packed is not None


@lowering_with_epilogue(BatchMatMul)
def lower_batch_matmul(site: Site, node: Node, op: BatchMatMul, tail: Tail) -> bool:
    (left, right), result = node.operands, node.output
    rows, depth, columns = result.shape[-2], left.shape[-1], result.shape[-1]
    if op.transpose_left or depth == 0 or (result.dtype.kind != "f" and result.type.quant is None):
        return False
    if not contraction.suits(tail, columns):
        return False
    layer, count = Layer(left.type, right.type.element, result.type), dims.product(right.shape[:-2])
    if count == 1:
        rows, batch = dims.product(result.shape[:-1]), []
    else:
        batch = _batch_axes(result.shape[:-2], left.shape[:-2], right.shape[:-2])
    if right.constant is not None:
        array = right.constant if op.transpose_right else right.constant.swapaxes(-1, -2)
        array = array.reshape(-1, 1, array.shape[-1])
        packed = pack_narrow(site, layer, array, None, typical(rows), site.static(count))
        packed = packed or contraction.pack_constant(site, layer, array, None, typical(rows), site.static(count))
    else:
        matrices = Matrices(right, count, depth, columns, op.transpose_right)
        if narrow := narrows_both_operands(site.target, node):
            packed = pack_narrow_at_run_time(site, narrow, matrices, typical(rows))
        else:
            packed = contraction.pack_at_run_time(site, layer, matrices, None, typical(rows))
    if packed is not None:
        multiply(site, _activations(site, left, packed), packed, rows, batch, tail)
    return packed is not None


def _batch_axes(batch: Shape, left: Shape, right: Shape) -> list[tuple[Dim, Dim, Dim]]:
    """The fields of each `BatchAxis`."""
    if left == right:
        return [(dims.product(batch), 1, 1)]

    def steps(shape: Shape) -> list[Dim]:
        shape = (1,) * (len(batch) - len(shape)) + shape
        return [dims.product(shape[axis + 1 :]) * dims.less(1, size) for axis, size in enumerate(shape)]

    return [axis for axis in zip(batch, steps(left), steps(right), strict=True) if axis[0] != 1]


def _activations(site: Site, x: Value, packed: Packed) -> Activations:
    return contraction.activations(site, x, packed, dims.product(x.shape[:-1]), packed.depth, staged=True)


def multiply(
    site: Site, source: Activations, packed: Packed, rows: Dim, batch: Sequence[tuple[Dim, Dim, Dim]], tail: Tail
) -> None:
    depth, matrices = packed.depth, dims.product(axis[0] for axis in batch)
    row_bytes = typical(depth) * packed.staging.staged.itemsize
    decodes_slowly = packed.problem.instruction.expanding > 2 and not packed.tile.format.is_plain
    room = site.target.l2_bytes // (2 if decodes_slowly else 4)
    most_rows = min(math.ceil(room / row_bytes), _MOST_ROWS)
    split = packed.split(site.target, max(dims.estimate(matrices), 1), most_rows)
    if not dims.is_static(rows):  # A single row takes several panels at once, and would repeat those that it lacks.
        span = tuning.choose_tile(site.target, packed.problem._replace(rows=1), packed.tile.packing).span
        split = split._replace(panels=math.ceil(split.panels / span) * span)
    extents: tuple[Extent, Extent] = (1, 1) if rows == 1 else (Pushed(rows), Pushed(split.rows))
    layout = Matrix(
        extents[0], packed.extent(depth), extents[1], tuple(BatchAxis(*map(Pushed, axis)) for axis in batch)
    )
    is_ready = isinstance(packed.numerics, Dequantized) or packed.reads_in_place(site.target)
    # A tile of one row never gathers.
    staged = None if is_ready or (packed.gathers_rows and dims.is_static(rows)) else split.rows * depth
    blocks = Blocks(
        layout,
        per_matrix=dims.ceil_div(rows, split.rows),
        matrices=matrices,
        panels=split.panels,
        staged=staged,
        block_rows=split.rows,
        row_inputs=depth,
        rows=rows * matrices,
    )
    contraction.dispatch(site, source, packed, blocks, tail)
