"""Dispatches chains whose operands or results lie within other tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.elementwise.mapping import Placement
from iree_core.compiler.lowering.elementwise.standalone import Walk, dispatch_map, varying_axes
from iree_core.compiler.lowering.elementwise.translation import translate
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.ops.elementwise import Elementwise
from iree_core.compiler.ops.fused import Chain, StridedChains
from iree_core.compiler.ops.layouts import Layout, layouts_after, strides_of
from iree_core.compiler.ops.movement import Concat


@lowering(StridedChains)
def lower_strided_chains(site: Site, node: Node, op: StridedChains) -> bool:
    chains = [part for part in node.parts if isinstance(part.op, Elementwise | Chain)]
    layouts = layouts_after(node.parts[: node.parts.index(chains[0])])
    assert layouts is not None, "fusion has checked the views"
    place, last = Layout.dense(node.output), node.parts[-1].op
    for chain in chains:
        if not _lower_chain(site, chain, layouts, place):
            return False
        if isinstance(last, Concat):
            place = place._replace(offset=place.offset + chain.output.shape[last.axis] * place.strides[last.axis])
    return True


def _lower_chain(site: Site, chain: Node, known: Mapping[Value, Layout], place: Layout) -> bool:
    translation, result = translate(chain, cheap_lookups=site.target.has_byte_tables), chain.output.shape
    if not translation.operands:
        return False
    layouts = []
    for value, shape in translation.operands:
        layout = known[value].reshaped(value.shape, shape) if value in known else Layout(value, 0, strides_of(shape))
        assert layout is not None
        aligned = zip(
            (*[0] * (len(result) - len(shape)), *layout.strides), varying_axes(site, result, shape), strict=True
        )
        layouts.append(layout._replace(strides=tuple(stride if moves else 0 for stride, moves in aligned)))
    extents, strides = _merged_axes(result, [layout.strides for layout in (*layouts, place)])
    placements = tuple(
        Placement(Pushed(layout.offset), tuple(0 if stride == 0 else Pushed(stride) for stride in own[:-1]))
        for layout, own in zip((*layouts, place), strides, strict=True)
    )
    varies = tuple(tuple(stride != 0 for stride in own) for own in strides[:-1])
    reads = [layout.source for layout in layouts]
    dispatch_map(site, chain, translation, Walk(extents, varies, placements), reads, place.source)
    return True


def _merged_axes(shape: Shape, strides: Sequence[Shape]) -> tuple[list[Dim], list[Shape]]:
    """Joins neighbouring axes that are evenly spaced in all tensors. Gives two or more extents, and the strides."""
    axes: list[tuple[Dim, Shape]] = []
    for extent, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if axes and axes[-1][1] == tuple(step * extent for step in steps):
            axes[-1] = axes[-1][0] * extent, steps
        elif extent != 1:
            axes.append((extent, steps))
    if len(axes) == 1:
        axes.insert(0, (1, (0,) * len(strides)))
    return [extent for extent, _ in axes], list(zip(*(steps for _, steps in axes), strict=True))
