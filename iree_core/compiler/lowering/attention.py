"""Lowers fused attention."""

from __future__ import annotations

import math

from iree_core.compiler.codegen.kernel import Extent, Pushed
from iree_core.compiler.codegen.target import Target
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.attention.base import AttentionKernel, Matrices
from iree_core.compiler.kernels.attention.blocks import SLACK_ROWS, BlockAttention
from iree_core.compiler.kernels.attention.single import KEYS_AT_ONCE, SingleAttention
from iree_core.compiler.kernels.contraction.tile import WORD_BYTES, Product, Tile
from iree_core.compiler.kernels.contraction.tuning import nanoseconds
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.ops.attention import Attention, Stack
from iree_core.vmla.types import F32

_SOFTMAX_COST = 4  # In plain results.


@lowering(Attention)
def lower_attention(site: Site, node: Node, op: Attention) -> bool:
    depth, value_depth, lanes = site.static(op.depth), site.static(op.value_depth), site.target.lanes(F32)
    queries, keys, values, *mask, _ = op.stacks
    if depth == 0 or op.keys == 0 or not _has_whole_rows(site, queries, depth):
        return False
    if mask and not _has_whole_rows(site, mask[0], op.keys):
        return False
    stacks = tuple(map(_matrices, op.stacks))
    shared = Pushed(op.queries), Pushed(op.keys), depth, value_depth, stacks, op.scale, op.beta, op.value_scale
    reads_rows = all(stack.column_stride == 1 or count == 1 for stack, count in ((keys, depth), (values, value_depth)))
    few = dims.at_most(op.queries, lanes // 2)
    if not reads_rows:
        if few == 1:
            return False
        few = 0
    # A symbolic count of queries gets both kernels, and the one that does not suit it has no workgroups.
    if few != 0:
        _dispatch(site, node, op, SingleAttention(*shared, op.masking), few, 1, op.keys + max(lanes, KEYS_AT_ONCE))
    if few != 1:
        kernel = BlockAttention(*shared, op.masking, *_tiles(site.target, op.queries, value_depth))
        width = kernel.key_tile.columns
        _dispatch(site, node, op, kernel, 1 - few, width, (kernel.channel_rows + op.keys + SLACK_ROWS) * width)
    return True


def _dispatch(
    site: Site, node: Node, op: Attention, kernel: AttentionKernel, applies: Dim, width: int, scratch: Dim
) -> None:
    """A workgroup takes `width` queries and needs `scratch` elements."""
    heads = op.heads * applies
    scores = heads * op.queries * op.keys
    work = scores * (kernel.depth + kernel.value_depth)
    site.dispatch(
        kernel,
        node.operands,
        node.outputs,
        (dims.ceil_div(op.queries, width), heads),
        scratch=scratch * WORD_BYTES,
        work=work,
        cost=nanoseconds(Product.FLOAT, work, scores * _SOFTMAX_COST, work if width == 1 else 0),
    )


def _has_whole_rows(site: Site, stack: Stack, columns: Dim) -> bool:
    return site.guard(dims.any_of(dims.equal(stack.column_stride, 1), dims.at_most(columns, 1)))


def _matrices(stack: Stack) -> Matrices:
    def stride(dim: Dim) -> Extent:
        return dim if dim in (0, 1) else Pushed(dim)

    batch = tuple((Pushed(extent), Pushed(step)) for extent, step in stack.batch)
    return Matrices(Pushed(stack.offset), batch, stride(stack.row_stride), stride(stack.column_stride))


def _tiles(target: Target, queries: Dim, value_depth: int) -> tuple[Tile, Tile]:
    """For the products with the keys and with the values."""
    lanes = target.lanes(F32)
    widths = (lanes,) * (1 if isinstance(queries, int) and queries <= lanes else 2)
    rows = 8 if target.registers > 16 or len(widths) == 1 else 6 if target.has_fma else 5
    even_rows = math.ceil(value_depth / math.ceil(value_depth / rows))
    return Tile(Product.FLOAT, rows, widths), Tile(Product.FLOAT, even_rows, widths)
