"""Gathers, windows at run-time positions, and tensors that are made of dims."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Expr, Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.movement import indexed
from iree_core.compiler.kernels.movement.strided import Placement, WindowCopy
from iree_core.compiler.lowering import copy_plans
from iree_core.compiler.lowering.copy_plans import Box, axes_of, copying, workgroups_for
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.lowering.movement import fill
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.ops.core import FromDims
from iree_core.compiler.ops.indexing import (
    DynamicSlice,
    DynamicUpdateSlice,
    Gather,
    GatherNd,
    Iota,
    OneHot,
    ScaledGather,
)
from iree_core.compiler.ops.layouts import dot, strides_of
from iree_core.dtypes import F32, I32, I64, NIBBLES, U8

_WORD = 2**32
_LEAST_FETCHED_BYTES, _MOST_FETCHED_BYTES = 128, 1024  # A CPU overlaps the misses of shorter runs by itself.
_GATHER_FAILURE = "gather index out of bounds"


@lowering(Gather)
def lower_gather(site: Site, node: Node, op: Gather) -> bool:
    x, indices = node.operands
    if indices.dtype == U8 and x.shape == (256,) and x.dtype.itemsize == 1:
        workgroups = workgroups_for(site, node.output)
        site.dispatch(
            indexed.GatherBytes(indices.size),
            [workgroups],
            reads={"table": x, "indices": indices},
            writes={"result": node.output},
        )
        return True
    loops = (x.shape[: op.batch_dims], x.shape[op.batch_dims : op.axis], indices.shape[op.batch_dims :])
    _gather_runs(site, node, loops, x.shape[op.axis :], 1, _GATHER_FAILURE)
    return True


@lowering(GatherNd)
def lower_gather_nd(site: Site, node: Node, op: GatherNd) -> bool:
    x, indices = node.operands
    depth = site.static(indices.shape[-1])
    _gather_runs(site, node, ((), (), indices.shape[:-1]), x.shape, depth, "gather_nd index out of bounds")
    return True


def _gather_runs(site: Site, node: Node, loops: Sequence[Shape], table: Shape, depth: int, failure: str) -> None:
    """The indices hold coordinates along the first `depth` axes of `table`."""
    x, indices = node.operands
    batches, tables, picks = map(dims.product, loops)
    run_bytes = dims.product(table[depth:]) * x.dtype.itemsize
    unit, workgroups = copy_plans.widest_unit([run_bytes]), workgroups_for(site, node.output)
    extents = (batches, tables, picks)
    shared = copy_plans.shared_axis(extents, workgroups)
    fetches = typical(picks) > indexed.PICKS_AHEAD and dims.estimate(run_bytes) >= _LEAST_FETCHED_BYTES
    kernel = indexed.GatherRuns(
        unit,
        index_type=indices.dtype,
        extents=extents,
        table_shape=table[:depth],
        run=run_bytes // unit,
        shared_axis=shared,
        fetched_bytes=min(dims.estimate(run_bytes), _MOST_FETCHED_BYTES) if fetches else 0,
    )
    site.dispatch(
        kernel,
        [workgroups],
        reads={"source": x, "indices": indices},
        writes={"result": node.output},
        cost=copying(node.output.type.nbytes),
        failure=failure,
    )


@lowering(ScaledGather)
def lower_scaled_gather(site: Site, node: Node, op: ScaledGather) -> bool:
    (table, indices, scales), result = node.operands, node.output
    if result.dtype != F32:
        return False
    (rows, columns), blocks = table.type.unpacked.shape, site.static(scales.shape[1])
    if table.dtype == NIBBLES and site.static(columns // blocks) % 2:
        return False
    has_row_scales = scales.shape != (1, 1)
    kernel = indexed.GatherScaledRows(
        picks=indices.size,
        rows=rows,
        blocks=blocks,
        block_size=columns // blocks,
        has_row_scales=has_row_scales,
        scale_type=scales.dtype,
        has_nibbles=table.dtype == NIBBLES,
    )
    workgroups = workgroups_for(site, result)
    site.dispatch(
        kernel,
        [workgroups],
        reads=named("table indices scales", node.operands),
        writes={"result": result},
        cost=copying(result.type.nbytes),
        failure=_GATHER_FAILURE,
    )
    return True


@lowering(DynamicSlice)
def lower_dynamic_slice(site: Site, node: Node, op: DynamicSlice) -> bool:
    x, indices = node.operands
    strides = strides_of(x.shape)
    box = Box(x, dot(op.origin, strides), 0, axes_of(op.sizes, strides, strides_of(op.sizes)))
    _copy_window(site, op, box, x.shape, indices, node.output)
    return True


@lowering(DynamicUpdateSlice)
def lower_dynamic_update_slice(site: Site, node: Node, op: DynamicUpdateSlice) -> bool:
    x, update, indices = node.operands
    site.copy(x, node.output)
    box = Box(update, 0, 0, axes_of(update.shape, strides_of(update.shape), strides_of(x.shape)))
    _copy_window(site, op, box, x.shape, indices, node.output)
    return True


def _copy_window(
    site: Site, op: DynamicSlice | DynamicUpdateSlice, box: Box, whole: Shape, indices: Value, result: Value
) -> None:
    strides, is_update = strides_of(whole), isinstance(op, DynamicUpdateSlice)
    placements = tuple(
        Placement(element, offset, box.axes[axis].extent, whole[axis], strides[axis])
        for axis, element, offset in op.starts
    )
    window = box.source if is_update else result
    workgroups = workgroups_for(site, window)
    move = copy_plans.as_move(box, 0, workgroups)
    kernel = WindowCopy(
        move,
        result.dtype.itemsize,
        index_type=indices.dtype,
        placements=placements,
        overrun=op.overrun,
        places_target=is_update,
    )
    failure = "slice index out of bounds"
    site.dispatch(
        kernel,
        [workgroups],
        reads={"source": box.source, "indices": indices},
        writes={"result": result},
        cost=copying(window.type.nbytes),
        failure=failure,
    )


@lowering(OneHot)
def lower_one_hot(site: Site, node: Node, op: OneHot) -> bool:
    indices, on, off = node.operands
    fill(site, off, node.output)
    outer, inner = dims.product(indices.shape[: op.axis]), dims.product(indices.shape[op.axis :])
    kernel = indexed.MarkIndices(on.dtype.itemsize, indices.dtype, outer, op.depth, inner)
    site.dispatch(kernel, reads={"indices": indices, "value": on}, writes={"result": node.output})
    return True


@lowering(Iota)
def lower_iota(site: Site, node: Node, op: Iota) -> bool:
    bounds = (dim for dim in (op.start, op.step) if _may_exceed_push_constant(node.output, dim))
    if not all(site.guard(dims.less(dims.maximum(dim, -dim), _WORD // 2)) for dim in bounds):
        return False
    site.dispatch(
        indexed.Progression(node.output.dtype, op.start, op.step, op.count), reads={}, writes={"result": node.output}
    )
    return True


@lowering(FromDims)
def lower_from_dims(site: Site, node: Node, op: FromDims) -> bool:
    dtype, values = node.output.dtype, op.values
    if any(_may_exceed_push_constant(node.output, value) for value in values):
        halves = (((value + _WORD // 2) % _WORD - _WORD // 2, value // _WORD) for value in values)
        dtype, values = I32, tuple(half for pair in halves for half in pair)
    site.dispatch(indexed.StoreIntegers(dtype, values), reads={}, writes={"result": node.output})
    return True


def _may_exceed_push_constant(result: Value, value: Dim) -> bool:
    """An extent fits 32 bits, but what is computed from extents or read back from a 64-bit tensor need not."""
    return result.dtype == I64 and isinstance(value, Expr) and (value.kind != "symbol" or value.bounds[0] < 0)
