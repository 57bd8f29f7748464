"""Lowers the products of a mixture of experts onto the contraction kernel, whose rows a table of routes picks."""

from __future__ import annotations

import math

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.codegen.products import WORD_BYTES
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.kernels.contraction.encoding import Layer
from iree_core.compiler.kernels.experts import RECORD_WORDS, Routed, SortRoutes
from iree_core.compiler.lowering import contraction
from iree_core.compiler.lowering.contraction import Activations, Blocks, Packed
from iree_core.compiler.lowering.epilogue import Tail, lowering_with_epilogue
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.ops.experts import ExpertProduct
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F32, I8
from iree_core.vmla.types import Quantization

_BLOCK_ROWS = 48  # Tiles of most heights divide this, and so many rows hide the time that their weights take to arrive.


@lowering_with_epilogue(ExpertProduct)
def lower_expert_product(site: Site, node: Node, op: ExpertProduct, tail: Tail) -> bool:
    x, chosen, weights = node.operands[:3]
    if any(value.constant is None for value in node.operands[2:]) or not contraction.suits(tail, weights.shape[0]):
        return False
    routes, experts = chosen.size, site.static(weights.shape[1])
    rows = 1 if x.shape[0] == 1 else _rows_to_tune_for(typical(routes), experts)
    if (packed := _pack(site, node, experts, rows)) is None:
        return False
    # A block that is not full is the last of its expert.
    most_blocks = dims.minimum(routes, experts + routes // _BLOCK_ROWS)
    table = _table_of_routes(site, chosen, experts, most_blocks)
    split = packed.split(site.target, typical(most_blocks), _BLOCK_ROWS)
    blocks = Blocks(
        Routed(packed.extent(packed.depth), Pushed(op.routes_per_row), Pushed(most_blocks)),
        per_matrix=most_blocks,
        matrices=1,
        panels=split.panels,
        staged=None if packed.reads_in_place(site.target) else _BLOCK_ROWS * packed.depth,
        block_rows=rows,
        row_inputs=0,
        rows=routes,
        has_any_rows=rows > 1,
    )
    contraction.dispatch(site, Activations({"source": x, "routes": table}, F32), packed, blocks, tail)
    return True


def _rows_to_tune_for(routes: int, experts: int) -> int:
    """An expert's share of the routes if chance deals them, and one standard deviation more."""
    share = routes / experts
    return min(math.ceil(share + math.sqrt(share)), routes, _BLOCK_ROWS)


def _pack(site: Site, node: Node, experts: int, rows: int) -> Packed | None:
    x, _, weights, scales = node.inputs
    assert x is not None and weights is not None and weights.constant is not None
    element, block_scales = Element(F32), None
    if scales is not None and scales.constant is not None:
        element, block_scales = Element(I8), scales.constant.reshape(-1, scales.constant.shape[-1])
        if block_scales.shape[1] == 1:
            element, block_scales = Element(I8, Quantization(tuple(block_scales[:, 0].tolist()), (0,))), None
    layer = Layer(x.type, element, node.output.type, weight_only=True)
    columns = weights.constant.reshape(-1, 1, weights.constant.shape[-1])
    return contraction.pack_constant(
        site, layer, columns, bias=None, rows=rows, sets=experts, scales=block_scales, interleaved=True
    )


def _table_of_routes(site: Site, chosen: Value, experts: int, most_blocks: Dim) -> View:
    """The products of one layer share it."""
    kernel = SortRoutes(Pushed(chosen.size), Pushed(experts), _BLOCK_ROWS, Pushed(most_blocks))

    def sort() -> tuple[View, ...]:
        table = site.temporary((most_blocks * RECORD_WORDS + chosen.size) * WORD_BYTES)
        failure = "an expert index is out of range"
        site.dispatch(
            kernel, reads={"chosen": chosen}, writes={"routes": table}, scratch=experts * WORD_BYTES, failure=failure
        )
        return (table,)

    return site.derived(chosen, kernel, sort)[0]
