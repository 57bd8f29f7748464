"""Stand-ins for sizes that are not fixed, on which to base a choice."""

from __future__ import annotations

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value

_TYPICAL_EXTENT = 56  # A symbolic extent may be small now and large later.


def typical(dim: Dim) -> int:
    """For choices that affect speed only."""
    return max(dim, 1) if isinstance(dim, int) else max(dims.estimate(dim), _TYPICAL_EXTENT)


def usual_pixels(value: Value) -> tuple[int, int, int]:
    """Images, height and width, for choices that affect rounding. No earlier size has a say in them."""
    images, height, width, _ = value.usual_shape if len(value.usual_shape) == 4 else (0, 0, 0, 0)
    return images or 1, height or _TYPICAL_EXTENT, width or _TYPICAL_EXTENT
