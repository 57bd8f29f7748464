"""Pools, and MediaPipe's pair that remembers and restores where each maximum was."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.movement import Pad
from iree_core.compiler.ops.pooling import MaxPoolWithArgmax, MaxUnpool, Pool, PoolKind
from iree_core.compiler.ops.window import Window
from iree_core.dtypes import F32, I16
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter
from tflite_shim.importer.windows import activation_bounds, mediapipe_options, padded_windows

_KINDS: dict[str, PoolKind] = {"MAX_POOL_2D": "max", "AVERAGE_POOL_2D": "average", "L2_POOL_2D": "l2"}


@converter("MAX_POOL_2D", "AVERAGE_POOL_2D", types="float32 int8 uint8 int16")
@converter("L2_POOL_2D", types="float32")
def pool(c: Conversion) -> Sequence[Value]:
    (x,) = c.inputs(1)
    c.require_rank(x.type, 4)
    options = c.options
    plain = Window(options.filter_height, options.stride_h), Window(options.filter_width, options.stride_w)
    kind, extents = _KINDS[c.name], x.shape[1:-1]
    runs_on_xnnpack = (kind == "max" and x.dtype != I16) or (kind == "average" and x.dtype == F32)
    missing: list[Dim] = [0, 0]
    if options.padding == "VALID" and runs_on_xnnpack:
        missing = [_overhang(c, window, extent) for window, extent in zip(plain, extents, strict=True)]
    windows = padded_windows(c, options.padding, plain, map(operator.add, extents, missing))
    if missing != [0, 0] and kind == "max":
        windows = tuple(window._replace(after=after) for window, after in zip(windows, missing, strict=True))
    elif missing != [0, 0]:  # XNNPACK divides by the size of the whole window.
        x = c.builder.add(Pad(((0, 0), *((0, after) for after in missing), (0, 0))), x, Value.of(np.zeros((), F32)))
    return c.finish(Pool(kind, windows, activation_bounds(c)), x)


def _overhang(c: Conversion, window: Window, extent: Dim) -> Dim:
    """By how much a window is larger than an input that is not empty. XNNPACK then pools once, over what there is."""
    overhangs = dims.all_of(dims.less(0, extent), dims.less(extent, window.size))
    if dims.hint(overhangs) is not None:
        overhangs = int(c.guard(overhangs))
    return overhangs * (window.size - extent)


@converter("MaxPoolingWithArgmax2D", types="float32", custom=True)
def max_pool_with_argmax(c: Conversion) -> Sequence[Value]:
    (x,) = c.inputs(1, outputs=2)
    c.require_rank(x.type, 4)
    padding, size = _tiling(c)
    return c.finish(MaxPoolWithArgmax(padded_windows(c, padding, map(Window, size, size), x.shape[1:-1])), x)


@converter("MaxUnpooling2D", types="float32", custom=True)
def max_unpool(c: Conversion) -> Sequence[Value]:
    x, indices = c.inputs(2)
    _, size = _tiling(c)
    return c.finish(MaxUnpool(size), x, indices)


def _tiling(c: Conversion) -> tuple[str, tuple[int, int]]:
    """The padding, and the size of windows that must neither overlap nor leave gaps."""
    padding, (stride_w, stride_h, width, height) = mediapipe_options(c, 4)
    size, strides = (height, width), (stride_h, stride_w)
    c.require(size == strides, "the filter size {} differs from the strides {}", size, strides)
    return padding, size
