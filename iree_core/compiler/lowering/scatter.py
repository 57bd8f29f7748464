"""Lowers scatters, diagonals and reversals of sequences."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.scatter import ReverseSequences, ScatterSlices, WriteDiagonals
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.ops.scatter import ReverseSequence, Scatter, SetDiagonal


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
    site.dispatch(
        kernel,
        reads=named("updates indices initial", node.operands),
        writes={"result": node.output},
        failure="index out of bounds",
    )
    return True


@lowering(SetDiagonal)
def lower_set_diagonal(site: Site, node: Node, op: SetDiagonal) -> bool:
    x, diagonals = node.operands
    site.copy(x, node.output)
    site.dispatch(
        WriteDiagonals(x.dtype, dims.product(x.shape[:-2]), *x.shape[-2:]),
        reads={"diagonals": diagonals},
        writes={"result": node.output},
    )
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
    site.dispatch(
        kernel,
        reads=named("source lengths", node.operands),
        writes={"result": node.output},
        failure="a sequence length exceeds the extent",
    )
    return True
