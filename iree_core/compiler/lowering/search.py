"""Lowers the searches whose results have a known size."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.search import FindBuckets, FindNonZero
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.ops.search import Bucketize, CompactNonZero
from iree_core.dtypes import BOOL, U8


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
