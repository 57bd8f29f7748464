"""Resampling of images."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.resize import ResizeBilinear, ResizeNearest
from iree_core.dtypes import I32
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter


@converter("RESIZE_BILINEAR", types="float32 int8 uint8 int16")
@converter("RESIZE_NEAREST_NEIGHBOR", types="float32 float16 bfloat16 int8 uint8 int16 uint16 int32 uint32 bool")
def resize(c: Conversion) -> Sequence[Value]:
    x, size = c.inputs(2)
    c.require_dtype(size.type, I32, role="size")
    c.require(dims.equal(size.size, 2), "the size is {}, expected a height and a width", size.type)
    height, width = c.dims(size)
    align_corners, half_pixel_centers = c.options.align_corners, c.options.half_pixel_centers
    if c.name == "RESIZE_BILINEAR":  # Given both flags, XNNPACK aligns the corners.
        return c.finish(ResizeBilinear((height, width), align_corners, half_pixel_centers and not align_corners), x)
    return c.finish(ResizeNearest((height, width), align_corners, half_pixel_centers), x)
