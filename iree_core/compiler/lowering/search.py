"""Lowers the searches whose results have a known size."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.search import FindBuckets, FindDistinct, FindNonZero
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.ops.search import Bucketize, CompactNonZero, CompactUnique
from iree_core.dtypes import BOOL, I32, U8


@lowering(Bucketize)
def lower_bucketize(site: Site, node: Node, op: Bucketize) -> bool:
    (x,) = node.operands
    if op.boundaries:
        boundaries = site.constant(np.array(op.boundaries, np.float32))
        site.dispatch(
            FindBuckets(x.dtype, x.size, len(op.boundaries)),
            reads={"source": x, "boundaries": boundaries},
            writes={"result": node.output},
        )
    else:
        site.fill(node.output, 0)
    return True


@lowering(CompactNonZero)
def lower_compact_non_zero(site: Site, node: Node, op: CompactNonZero) -> bool:
    (x,) = node.operands
    site.dispatch(
        FindNonZero(U8 if x.dtype == BOOL else x.dtype, x.size, x.shape[1:]),
        reads={"source": x},
        writes=named("coordinates count", node.outputs),
    )
    return True


@lowering(CompactUnique)
def lower_compact_unique(site: Site, node: Node, op: CompactUnique) -> bool:
    (x,) = node.operands
    site.dispatch(
        FindDistinct(x.dtype, op.index_dtype, Pushed(x.size)),
        reads={"source": x},
        writes=named("values positions counts count", node.outputs),
        scratch=(4 * x.size + site.target.lanes(I32)) * I32.itemsize,
    )
    return True
