"""Lowers lookups by key and sparse embeddings."""

from __future__ import annotations

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.lookup import SEARCHES, LookUpSorted, SumIntoBags
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.tables import SortedLookup, SparseEmbedding

_STEPS_PER_PROBE = 6  # A load, a comparison, and the four that make the next position of it.


@lowering(SortedLookup)
def lower_sorted_lookup(site: Site, node: Node, op: SortedLookup) -> bool:
    wanted, keys, values = node.operands
    row_bytes = dims.product(values.shape[1:]) * values.dtype.itemsize
    each = Work(bytes=2 * row_bytes, steps=dims.estimate(keys.size).bit_length() * _STEPS_PER_PROBE)
    share = site.costs.share(wanted.size, each, multiple=SEARCHES)
    site.dispatch(
        LookUpSorted(keys.dtype, Pushed(wanted.size), Pushed(share), Pushed(keys.size), row_bytes),
        [dims.ceil_div(wanted.size, share)],
        reads=named("wanted keys values", node.operands),
        writes=named("result hits", node.outputs),
        cost=Work(*(amount * wanted.size for amount in each)),
    )
    return True


@lowering(SparseEmbedding)
def lower_sparse_embedding(site: Site, node: Node, op: SparseEmbedding) -> bool:
    ids, _, _, table = node.operands
    site.fill(node.output, 0)
    site.dispatch(
        SumIntoBags(op.normalization, Pushed(ids.size), op.bags, Pushed(table.shape[0]), dims.product(table.shape[1:])),
        reads=named("ids indices weights table", node.operands),
        writes={"result": node.output},
        failure="index out of bounds",
    )
    return True
