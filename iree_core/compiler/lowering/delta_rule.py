"""Lowers linear attention. The copy of the old state is free where the new one takes its place."""

from __future__ import annotations

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.delta_rule import DeltaScan
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.ops.delta_rule import GatedDeltaRule
from iree_core.dtypes import F32

_REGISTERS_A_VECTOR = 8  # Each needs three of its own, and these leave room for the factors that all share.
_PRODUCTS_A_CELL = 4


@lowering(GatedDeltaRule)
def lower_delta_rule(site: Site, node: Node, op: GatedDeltaRule) -> bool:
    (*operands, state), (result, next_state) = node.operands, node.outputs
    _, key_heads, tokens, _ = operands[0].shape
    batch, (heads, depth, width) = state.shape[0], map(site.static, state.shape[1:])
    if not (heads and depth and width and site.guard(dims.less(0, tokens))):
        return False
    columns = site.target.lanes(F32) * (site.target.registers // _REGISTERS_A_VECTOR)
    site.copy(state, next_state)
    site.dispatch(
        DeltaScan(Pushed(tokens), depth, width, columns, heads // site.static(key_heads)),
        [dims.ceil_div(width, columns), batch * heads],
        reads=named("queries keys values rates decays", operands),
        writes={"result": result, "state": next_state},
        scratch=depth * columns * F32.itemsize,
        multiply_adds=_PRODUCTS_A_CELL * state.size * tokens,
    )
    return True
