"""Pools and unpooling."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.codegen.extents import Extent, Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.kernels.contraction.numerics import float_bits
from iree_core.compiler.kernels.sliding import pooling
from iree_core.compiler.kernels.sliding.geometry import Axis, Channels, lanes_for
from iree_core.compiler.lowering.epilogue import Tail, lowering_with_epilogue
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.lowering.site import Site, lowering, named
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.pooling import MaxPoolWithArgmax, MaxUnpool, Pool
from iree_core.compiler.ops.window import Bounds, Window
from iree_core.dtypes import F16, F32, F64, I32
from iree_core.tuples import NamedTuple
from iree_core.vmla import fixed_point

_MOST_UNROLLED_TAPS = 9
_MOST_INDEXED_TAPS = 256
_VECTORS_PER_LOOPED_WINDOW = 4  # Independent sums hide the latency of adding.
_WINDOWS_TOGETHER = 4  # Of those that overlap.
_LEAST_PACKED_LINE = 16
_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 1 << 23, 1 << 52


class _Grid(NamedTuple):
    fields: tuple[Axis, Axis, Channels, bool]
    workgroups: tuple[Dim, ...]


def _grid(site: Site, image: Value, pooled: Value, windows: Sequence[Window], widest: int) -> _Grid:
    channels = site.static(image.shape[3])
    lanes = lanes_for(site.target, channels, widest)
    vectors = max(math.ceil(channels / lanes), 1)
    images, rows, columns, _ = pooled.shape
    loads = typical(columns) * math.prod(
        min(w.size, typical(size)) for w, size in zip(windows, image.shape[1:3], strict=True)
    )
    vector = Work(bytes=loads * lanes * image.dtype.itemsize, steps=2 * loads)
    block = site.costs.share(rows, Work(*(amount * vectors for amount in vector)))
    per_workgroup = dims.estimate(site.costs.share(vectors, vector)) if rows == 1 else vectors
    height, width = Axis.of(windows[0], image.shape[1], rows, block), Axis.of(windows[1], image.shape[2], columns, 0)
    workgroups = (math.ceil(vectors / per_workgroup), dims.ceil_div(rows, block), images)
    padded = any(window.is_padded for window in windows)
    return _Grid((height, width, Channels.of(channels, lanes, per_workgroup), padded), workgroups)


def _stored_bounds(bounds: Bounds, result: TensorType) -> tuple[Extent, Extent]:
    if result.dtype == F32:
        low, high = map(float_bits, bounds)
    else:
        low, high = fixed_point.activation_range(bounds, result.dtype, result.scale or 1.0, result.zero_point)
    return Pushed(low), Pushed(high)


@lowering_with_epilogue(Pool)
def lower_pool(site: Site, node: Node, op: Pool, tail: Tail) -> bool:
    return pool(site, node.operands[0], op, node.output, tail)


def pool(site: Site, x: Value, op: Pool, result: Value, tail: Tail) -> bool:
    taps = math.prod(window.size for window in op.windows)
    largest_sum = 0 if x.dtype == F32 or op.kind == "max" else taps * (np.iinfo(x.dtype).max + 2)
    if largest_sum // op.windows[0].size > np.iinfo(I32).max or largest_sum >= _EXACT_IN_FLOAT64:
        return False
    unrolled = taps <= _MOST_UNROLLED_TAPS
    widest = site.target.lanes(x.dtype if op.kind == "max" and (tail.epilogue.is_identity or x.dtype == F16) else F32)
    if not unrolled:
        widest *= _vectors_of_a_looped_window(site, site.static(x.shape[3]) / widest, taps)
    (height, width, channels, padded), workgroups = _grid(site, x, result, op.windows, widest)
    sizes = None if unrolled else (Pushed(height.taps), Pushed(width.taps))
    if not unrolled:
        height, width = (_looped(axis) for axis in (height, width))
    bounds, quotient = _stored_bounds(op.bounds, result.type), F32 if largest_sum < _EXACT_IN_FLOAT32 else F64
    kernel = pooling.Pool(
        height,
        width,
        channels,
        padded,
        op.kind,
        x.dtype,
        taps=sizes,
        bounds=bounds,
        quotient=quotient,
        epilogue=tail.epilogue,
        has_long_sums=largest_sum > np.iinfo(I32).max,
        together=_WINDOWS_TOGETHER if unrolled and op.windows[1].stride == 1 < op.windows[1].size else 1,
        summed_together=1 if unrolled else _pixels_in_a_vector(site, op, channels),
    )
    site.dispatch(kernel, workgroups, reads={"source": x, **tail.reads}, writes=tail.writes)
    return True


def _vectors_of_a_looped_window(site: Site, vectors: float, taps: int) -> int:
    """Of a pixel's so many. Each strip of them is a pass over the window, which is slow beyond the second cache."""
    is_far = taps * vectors * site.target.vector_bytes > site.target.l2_bytes
    most = site.target.registers // 2 if is_far else _VECTORS_PER_LOOPED_WINDOW
    counts = [1 << bits for bits in range(min(max(int(vectors), 1), most).bit_length())]
    return min(counts[-2:], key=lambda count: math.ceil(vectors / count) * (count + 1))


def _pixels_in_a_vector(site: Site, op: Pool, channels: Channels) -> int:
    """For the sums that no rule has split by axis. Folding the vector must be little beside the line."""
    if op.kind != "average" or not 0 < channels.live < channels.lanes or op.windows[1].size < _LEAST_PACKED_LINE:
        return 1
    return max(site.target.lanes(I32) // channels.live, 1)


def _looped(axis: Axis) -> Axis:
    """Without the size of its window, so that layers share the kernel."""
    return axis._replace(taps=0, stride=1 if axis.outputs == Pushed(1) else axis.stride)


@lowering(MaxPoolWithArgmax)
def lower_argmax_pool(site: Site, node: Node, op: MaxPoolWithArgmax) -> bool:
    if math.prod(window.size for window in op.windows) > _MOST_INDEXED_TAPS:
        return False
    grid = _grid(site, node.operands[0], node.output, op.windows, site.target.lanes(F32))
    site.dispatch(
        pooling.ArgmaxPool(*grid.fields),
        grid.workgroups,
        reads={"source": node.operands[0]},
        writes=named("result taps", node.outputs),
    )
    return True


@lowering(MaxUnpool)
def lower_unpool(site: Site, node: Node, op: MaxUnpool) -> bool:
    if math.prod(op.size) > _MOST_INDEXED_TAPS:
        return False
    grid = _grid(site, node.output, node.operands[0], [Window(size, size) for size in op.size], site.target.lanes(F32))
    failure = "an index is outside a window of {} by {}".format(*op.size)
    site.dispatch(
        pooling.Unpool(*grid.fields),
        grid.workgroups,
        reads=named("source taps", node.operands),
        writes={"result": node.output},
        failure=failure,
    )
    return True
