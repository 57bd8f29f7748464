"""Lowers reductions, running sums and selection by rank."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.kernels.reduction.reduce import CumulativeSumKernel, ReduceKernel, Requantization
from iree_core.compiler.kernels.reduction.selection import ArgExtremeKernel
from iree_core.compiler.kernels.reduction.top_k import TopKKernel, scratch_bytes
from iree_core.compiler.lowering.lines import Extents, plan_folds, plan_lines, plan_long_rows, plan_scans
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.reduction import QUANTIZED_TYPES, ArgExtreme, CumulativeSum, Reduce, TopK
from iree_core.dtypes import BOOL, F16, F32, I16, I32, I64, U8, U16, U32, DType

_SEARCH_OPERATIONS, _TOP_K_STEPS = 16, 10  # For each element.


@lowering(Reduce)
def lower_reduce(site: Site, node: Node, op: Reduce) -> bool:
    """Each run of adjacent axes takes one pass; all passes but the last leave accumulators."""
    x, result = node.operands[0].type, node.output.type
    if not dims.is_static(*op.axes):
        return False
    *early_passes, last_pass = _passes(x.shape, op.axes)
    count = dims.product(extents.depth for extents in (*early_passes, last_pass))
    accumulator = _accumulator(op, x, count)
    if accumulator is None or (early_passes and x.dtype == I64 and op.kind in ("sum", "mean")):
        return False
    source, dtype = site.view(node.operands[0]), _storage(x.dtype)
    for extents in early_passes:
        partial = site.temporary(extents.outer * extents.inner * accumulator.itemsize)
        walk = plan_folds(site.target, extents, _folded_type(op, dtype, accumulator))
        kernel = ReduceKernel(walk.lines, "sum" if op.kind == "mean" else op.kind, dtype, accumulator, accumulator)
        site.dispatch(kernel, walk.workgroups, reads={"source": source}, writes={"result": partial})
        source, dtype = partial, accumulator

    requantization = None
    if x.dtype in QUANTIZED_TYPES and op.kind in ("sum", "mean"):
        requantization = Requantization(x.scale / result.scale, x.zero_point, result.zero_point)
    walk = plan_folds(site.target, last_pass, _folded_type(op, dtype, accumulator))
    kernel = ReduceKernel(
        walk.lines,
        op.kind,
        source=dtype,
        accumulator=accumulator,
        result=_storage(x.dtype),
        count=Pushed(count),
        requantization=requantization,
        boolean=x.dtype == BOOL,
    )
    site.dispatch(kernel, walk.workgroups, reads={"source": source}, writes={"result": node.output})
    return True


def _folded_type(op: Reduce, source: DType, accumulator: DType) -> DType:
    return I16 if op.kind in ("sum", "mean") and source.itemsize == 1 else accumulator


def _storage(dtype: DType) -> DType:
    return U8 if dtype == BOOL else dtype


def _accumulator(op: Reduce, x: TensorType, count: Dim) -> DType | None:
    """None for the rare cases that are left to NumPy."""
    if x.dtype == F16:
        return F32
    if op.kind in ("max", "min"):
        return _storage(x.dtype)
    if x.dtype in QUANTIZED_TYPES:
        if x.quant is None or op.kind == "product":
            return None
        return I32 if dims.less(count, 2**31 >> 8 * x.dtype.itemsize) == 1 else I64
    if x.dtype == BOOL:
        return None
    return I64 if x.dtype == I32 and op.kind != "product" else x.dtype


def _passes(shape: Shape, axes: Sequence[Dim]) -> list[Extents]:
    """Outermost first, so that the pass over the whole tensor has the longest vectors."""
    live = [(axis in axes, dim) for axis, dim in enumerate(shape) if dim != 1]
    runs = [(reduced, dims.product(dim for _, dim in run)) for reduced, run in itertools.groupby(live, lambda a: a[0])]
    passes: list[Extents] = []
    outer: Dim = 1
    for index, (reduced, extent) in enumerate(runs):
        if reduced:
            passes.append(Extents(outer, extent, dims.product(dim for _, dim in runs[index + 1 :])))
        else:
            outer *= extent
    return passes or [Extents(outer, 1)]


@lowering(ArgExtreme)
def lower_arg_extreme(site: Site, node: Node, op: ArgExtreme) -> bool:
    (x,) = node.operands
    if not isinstance(op.axis, int):
        return False
    extents = Extents.around(x.shape, op.axis, op.axis + 1)
    key = _key_type(extents.depth) if x.dtype.itemsize == 1 else None
    walk = plan_lines(site.target, extents, I32 if key is None else key)
    kernel = ArgExtremeKernel(walk.lines, op.largest, _storage(x.dtype), node.output.dtype, key)
    site.dispatch(
        kernel,
        walk.workgroups,
        reads={"source": x},
        writes={"result": node.output},
        cost=Work(x.size * _SEARCH_OPERATIONS),
    )
    return True


def _key_type(depth: Dim) -> DType | None:
    """The narrowest type that holds a byte and any position."""
    return next((dtype for dtype in (U16, U32) if dims.bounds(depth)[1] <= np.iinfo(dtype).max >> 8), None)


@lowering(CumulativeSum)
def lower_cumulative_sum(site: Site, node: Node, op: CumulativeSum) -> bool:
    (x,) = node.operands
    if not isinstance(op.axis, int):
        return False
    extents = Extents.around(x.shape, op.axis, op.axis + 1)
    walk = plan_scans(site.target, extents, x.dtype)
    site.dispatch(
        CumulativeSumKernel(walk.lines, x.dtype, op.exclusive, op.reverse),
        walk.workgroups,
        reads={"source": x},
        writes={"result": node.output},
    )
    return True


@lowering(TopK)
def lower_top_k(site: Site, node: Node, op: TopK) -> bool:
    (x,) = node.operands
    if x.dtype == I64:
        return False
    walk = plan_long_rows(site.target, Extents.of_rows(x.shape), site.target.lanes(I32))
    if dims.estimate(scratch := scratch_bytes(x.shape[-1], walk.lines.lanes)) > np.iinfo(I32).max:
        return False
    kernel = TopKKernel(walk.lines, op.count, x.dtype, node.outputs[1].dtype)
    site.dispatch(
        kernel,
        walk.workgroups,
        reads={"source": x},
        writes=named("values positions", node.outputs),
        scratch=scratch,
        cost=Work(steps=x.size * _TOP_K_STEPS),
    )
    return True
