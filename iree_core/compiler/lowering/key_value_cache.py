"""Lowers cache updates. The copy of the old cache is free where the new one takes its place."""

from __future__ import annotations

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.key_value_cache import AppendToWindow, WriteAtPositions
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.key_value_cache import AppendEntries, WriteEntries


@lowering(WriteEntries, AppendEntries)
def lower_cache_update(site: Site, node: Node, op: WriteEntries | AppendEntries) -> bool:
    cache, *operands = node.operands
    sizes = Pushed(operands[0].shape[1]), Pushed(cache.shape[1]), Pushed(dims.product(cache.shape[2:]))
    kernel, failure = (
        (WriteAtPositions(*sizes), "a position lies outside the cache")
        if isinstance(op, WriteEntries)
        else (AppendToWindow(*sizes), "cannot specify a position before the cache's first slot")
    )
    site.copy(cache, node.output)
    site.dispatch(
        kernel,
        reads=dict(zip(("entries", "positions", "origin"), operands, strict=False)),
        writes={"cache": node.output},
        cost=Work(bytes=operands[0].type.nbytes),
        failure=failure,
    )
    return True
