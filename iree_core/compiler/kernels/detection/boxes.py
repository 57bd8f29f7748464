"""The overlap of boxes."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.codegen.builder import Builder, Vector


def overlap(k: Builder, a: Sequence[Vector], b: Sequence[Vector]) -> Vector:
    """Intersection over union of two (top, left, bottom, right), or zero where either has no area."""
    area_a, area_b = ((bottom - top) * (right - left) for top, left, bottom, right in (a, b))
    height, width = (k.max(k.min(a[axis + 2], b[axis + 2]) - k.max(a[axis], b[axis]), 0.0) for axis in range(2))
    shared = height * width
    return k.select((area_a <= 0) | (area_b <= 0), 0.0, shared / (area_a + area_b - shared))
