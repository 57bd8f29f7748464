"""Lowers the resampling of images."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.resize.kernel import STAGED_ROWS, TAP_TABLES, ResizeKernel
from iree_core.compiler.kernels.resize.sampling import (
    ByteBilinear,
    FixedPointBilinear,
    FloatBilinear,
    Nearest,
    Sampling,
)
from iree_core.compiler.lowering.epilogue import Tail, lowering_with_epilogue
from iree_core.compiler.lowering.lines import fitting_lanes
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.ops.resize import Resize, ResizeBilinear, ResizeNearest
from iree_core.dtypes import F32, I8, I16, I32, U8, DType


@lowering_with_epilogue(ResizeBilinear, ResizeNearest)
def lower_resize(site: Site, node: Node, op: Resize, tail: Tail) -> bool:
    (x,) = node.operands
    batch, source_height, source_width, channels = x.shape
    height, width = op.size
    sampling, dtype = _sampling(op, x.dtype), x.dtype
    if dtype not in (F32, I8, U8, I16, I32):
        if not tail.epilogue.is_identity:
            return False
        dtype = np.dtype(f"u{dtype.itemsize}")
    staged = sampling.staged_dtype(dtype)
    lanes = site.target.lanes(staged if tail.epilogue.is_flat else F32)
    row_pitch = dims.round_up(width * channels, site.target.lanes(staged)) + site.target.lanes(staged)
    if sampling.blends:  # A staged row would serve a single row of the result.
        is_direct = 2 * dims.estimate(source_height) >= 3 * dims.estimate(height) and dims.estimate(channels) >= lanes
    else:
        is_direct = tail.epilogue.is_identity and dims.estimate(channels) >= site.target.lanes(dtype)
    row_pitch = 0 if is_direct else row_pitch
    table_pitch = dims.round_up(width, site.target.lanes(I32))
    rows = batch * height
    # Each band stages the rows at its edges anew, which a few rows of a larger result then share.
    band = site.costs.share(rows, each=Work(bytes=2 * width * channels * staged.itemsize), setup=Work(width * channels))
    kernel = ResizeKernel(
        sampling,
        dtype,
        source_size=(Pushed(source_height), Pushed(source_width)),
        size=(Pushed(height), Pushed(width)),
        channels=Pushed(channels) if dims.estimate(channels) > 4 * lanes else channels,
        pixel_lanes=fitting_lanes(channels, lanes),
        rows=Pushed(rows),
        band=Pushed(band),
        row_pitch=Pushed(row_pitch),
        table_pitch=Pushed(table_pitch),
        epilogue=tail.epilogue,
        is_direct=is_direct,
    )
    scratch = STAGED_ROWS * row_pitch * staged.itemsize + TAP_TABLES * table_pitch * I32.itemsize
    site.dispatch(
        kernel,
        [dims.ceil_div(rows, band)],
        reads={"source": x, **tail.reads},
        writes={"result": tail.result},
        scratch=scratch,
    )
    return True


def _sampling(op: Resize, dtype: DType) -> Sampling:
    options = op.align_corners, op.half_pixel_centers
    if isinstance(op, ResizeNearest):
        return Nearest(*options, fixed_point=dtype.itemsize == 1 and not any(options))
    if dtype == F32:
        return FloatBilinear(*options)
    # XNNPACK takes neither int16 nor a size that arrives as data, and LiteRT's own kernel places pixels differently.
    size_is_data = any(dims.hint(extent) is None for extent in op.size)
    return (FixedPointBilinear if dtype == I16 or (dtype == I8 and size_is_data) else ByteBilinear)(*options)
