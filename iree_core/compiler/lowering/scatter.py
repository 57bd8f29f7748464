"""Lowers scatters and reversals of sequences."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.scatter import ReverseSequences, ScatterSlices
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.ops.scatter import ReverseSequence, Scatter


@lowering(Scatter)
def lower_scatter(site: Site, node: Node, op: Scatter) -> bool:
    updates, indices, _ = node.operands
    depth = site.static(indices.shape[1])
    kernel = ScatterSlices(
        dtype=updates.dtype,
        index_dtype=indices.dtype,
        combine=op.combine,
        skips_negative=op.skips_negative,
        updates=updates.shape[0],
        indexed=op.shape[:depth],
        slice_size=dims.product(op.shape[depth:]),
        size=node.output.size,
    )
    site.dispatch(kernel, node.operands, node.outputs, failure="index out of bounds")
    return True


@lowering(ReverseSequence)
def lower_reverse_sequence(site: Site, node: Node, op: ReverseSequence) -> bool:
    x, lengths = node.operands
    first, second = sorted((op.batch_axis, op.sequence_axis))
    outer, middle, inner = (
        dims.product(part) for part in (x.shape[:first], x.shape[first + 1 : second], x.shape[second + 1 :])
    )
    shape = (outer, x.shape[first], middle, x.shape[second])
    kernel = ReverseSequences(lengths.dtype, shape, op.batch_axis == first, x.dtype.itemsize, inner)
    site.dispatch(kernel, node.operands, node.outputs, failure="a sequence length exceeds the extent")
    return True
