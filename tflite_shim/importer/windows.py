"""Turns TFLite's padding modes and fused activations into explicit numbers."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.window import UNBOUNDED, Bounds, Window
from tflite_shim.importer.conversion import Conversion

_BOUNDS = {"RELU": (0.0, math.inf), "RELU_N1_TO_1": (-1.0, 1.0), "RELU6": (0.0, 6.0)}
_MEDIAPIPE_PADDINGS = {1: "SAME", 2: "VALID"}


def activation_bounds(c: Conversion) -> Bounds:
    """LiteRT's convolutions and pools ignore a fused activation that is no clamp."""
    return _BOUNDS.get(c.options.fused_activation_function, UNBOUNDED)


def padded_windows(
    c: Conversion, padding: str, windows: Iterable[Window], extents: Iterable[Dim]
) -> tuple[Window, ...]:
    c.require(padding in ("SAME", "VALID"), "the padding must be SAME or VALID, but is {}", padding)
    padded = []
    for window, extent in zip(windows, extents, strict=True):
        window.check(c)
        if padding == "VALID":
            fits = dims.less(window.span - 2 * window.stride, extent)
            c.require(fits, "a filter that spans {} does not fit an extent of {}", window.span, extent)
        padded.append(window.padded_as_same(extent) if padding == "SAME" else window)
    return tuple(padded)


def mediapipe_options(c: Conversion, count: int) -> tuple[str, list[int]]:
    """MediaPipe stores a C struct: the padding, and then `count` integers."""
    layout = struct.Struct(f"<{count + 1}i")
    stored = c.operator.custom_options
    c.require(len(stored) >= layout.size, "its options hold {} bytes, expected {}", len(stored), layout.size)
    padding, *numbers = layout.unpack_from(stored)
    return _MEDIAPIPE_PADDINGS.get(padding, str(padding)), numbers
