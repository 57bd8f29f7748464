"""Dispatches an elementwise node or a chain as one kernel."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from iree_core.compiler.codegen.extents import Extent, Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.elementwise.mapping import Map, Placement, vector_lanes
from iree_core.compiler.lowering.elementwise.formulas import is_compilable
from iree_core.compiler.lowering.elementwise.translation import Translation, translate
from iree_core.compiler.lowering.site import Site, lowering, numbered
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.elementwise import Elementwise
from iree_core.compiler.ops.failures import failure_of
from iree_core.compiler.ops.fused import Chain
from iree_core.tuples import NamedTuple

_GRANULE = 128  # Of columns: a whole number of vectors, and of cache lines.
_SHORT_ROW_VECTORS = 4  # Below this, the end of a row matters enough to get code of its own.


@lowering(Elementwise, Chain)
def lower_elementwise(site: Site, node: Node, op: Elementwise | Chain) -> bool:
    if isinstance(op, Elementwise) and not is_compilable(node):
        return False
    translation, result = translate(node, cheap_lookups=site.target.has_byte_tables), node.output
    recipe = translation.recipe
    if not translation.operands:
        return False
    if len(recipe.steps) == 1 and translation.operands[0][0].type.nbytes == result.type.nbytes:
        site.copy(translation.operands[0][0], result)
        return True

    extents, varies = _merged_axes(site, result.shape, [shape for _, shape in translation.operands])
    reads = [value for value, _ in translation.operands]
    dispatch_map(site, node, translation, Walk(extents, varies), reads, result)
    return True


class Walk(NamedTuple):
    """These are as in `Map`."""

    extents: Sequence[Dim]
    varies: tuple[tuple[bool, ...], ...]
    placements: tuple[Placement, ...] = ()


def dispatch_map(
    site: Site, node: Node, translation: Translation, walk: Walk, reads: Sequence[Value], target: Value
) -> None:
    """`reads` hold the operands, and `target` the result of the elementwise `node`."""
    recipe, result = translation.recipe, node.output
    *outer, rows, columns = walk.extents
    lanes = vector_lanes(recipe, site.target)
    short = rows != 1 and isinstance(columns, int) and columns < _SHORT_ROW_VECTORS * lanes and columns % lanes != 0
    grid = columns, rows, dims.product(outer)
    each = Work(recipe.cost, bytes=sum(dtype.itemsize for dtype in (*recipe.operands, recipe.dtype)))
    blocks = _blocks(grid, dims.estimate(site.costs.share(result.size, each, multiple=_GRANULE)))
    kernel = Map(
        recipe,
        (*map(Pushed, outer), _pushed_unless_one(rows), columns if short else Pushed(columns)),
        walk.varies,
        (Pushed(blocks[0]), Pushed(blocks[1]), Pushed(blocks[2])),
        whole_vectors=columns % lanes == 0,
        placements=walk.placements,
    )
    traffic = dims.total(value.type.nbytes for value, _ in translation.operands) + result.type.nbytes
    like_result = [
        value for value in reads if (value.size, value.dtype.itemsize) == (result.size, result.dtype.itemsize)
    ]
    site.dispatch(
        kernel,
        [dims.ceil_div(extent, block) for extent, block in zip(grid, blocks, strict=True)],
        reads={**numbered("operand", reads), **translation.parameter_binding(site)},
        writes={"result": target},
        cost=Work(result.size * recipe.cost, bytes=traffic),
        failure=failure_of(node) or "the kernel failed",
        overwritable=[] if walk.placements else like_result,
    )


def varying_axes(site: Site, result: Shape, operand: Shape) -> list[bool]:
    """For each axis of the result, whether the operand is not broadcast along it."""
    aligned = (*[1] * (len(result) - len(operand)), *operand)
    return [
        1 not in (own, extent) and site.guard(dims.equal(own, extent))
        for own, extent in zip(aligned, result, strict=True)
    ]


def _pushed_unless_one(extent: Dim) -> Extent:
    return 1 if extent == 1 else Pushed(extent)


def _merged_axes(site: Site, result: Shape, shapes: Sequence[Shape]) -> tuple[list[Dim], tuple[tuple[bool, ...], ...]]:
    """Joins neighbouring axes that broadcast alike. Gives two or more extents, and along which each operand varies."""
    varying = zip(*(varying_axes(site, result, shape) for shape in shapes), strict=True)
    axes = [axis for axis in zip(result, varying, strict=True) if axis[0] != 1]
    merged = [
        (dims.product(extent for extent, _ in group), pattern)
        for pattern, group in itertools.groupby(axes, key=lambda axis: axis[1])
    ]
    while len(merged) < 2:
        merged.insert(0, (1, (False,) * len(shapes)))
    return [extent for extent, _ in merged], tuple(zip(*(pattern for _, pattern in merged), strict=True))


def _blocks(grid: Sequence[Dim], room: int) -> list[int]:
    """How much of each axis, innermost first, a workgroup of about so many elements takes."""
    blocks = []
    for extent in grid:
        blocks.append(room)
        room = math.ceil(room / max(dims.estimate(extent), 1))
    return blocks
