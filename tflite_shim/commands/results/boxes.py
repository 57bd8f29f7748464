"""Box geometry. Corners are rows of left, top, right and bottom, as shares of the picture's width and height."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.layout import Layout
from tflite_shim.file.metadata.records import Anchors, BoxFormat

Y_BEFORE_X = (1, 0, 3, 2)
"""The order of TensorFlow's detectors."""

BEYOND_ANY_SHARE = 4
"""Boxes may reach a little past the picture; coordinates this large are pixels."""

_SAME_OBJECT_OVERLAP = 0.3
_MOST_OBJECTS = 100


def corners(rows: Array, box_format: BoxFormat, layout: Layout | None) -> Array:
    ordered = rows[:, box_format.order]
    first, second = ordered[:, :2], ordered[:, 2:]
    if box_format.layout == "corner and size":
        ordered = np.hstack([first, first + second])
    elif box_format.layout == "centre and size":
        ordered = _around(first, second)
    return ordered / ((layout.width, layout.height) * 2) if box_format.in_pixels and layout else ordered


def decode_offsets(rows: Array, anchors: Anchors) -> Array:
    offsets = rows[:, Y_BEFORE_X] / anchors.scales
    centres, sizes = anchors.boxes[:, :2], anchors.boxes[:, 2:]
    growth = np.exp(offsets[:, 2:]) if anchors.exponential_sizes else offsets[:, 2:]
    return _around(centres + offsets[:, :2] * sizes, growth * sizes)


def overlaps(first: Array, second: Array) -> Array:
    """The intersection over the union, of boxes that broadcast. Two equal boxes give 1, even without an area."""
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = _area(np.maximum(sides, 0))
    union = _area(first[..., 2:] - first[..., :2]) + _area(second[..., 2:] - second[..., :2]) - shared
    return np.where(union > 0, shared / np.where(union > 0, union, 1), np.all(first == second, axis=-1))


def distinct_objects(
    boxes: Array,
    scores: Array,
    classes: Array | None = None,
    overlap: float = _SAME_OBJECT_OVERLAP,
    most: int = _MOST_OBJECTS,
) -> list[int]:
    """Non-maximum suppression: the best boxes, without those that overlap a better one, of their class if given."""
    left, kept = np.argsort(-scores, kind="stable"), list[int]()
    while len(left) and len(kept) < most:
        best, left = left[0], left[1:]
        kept.append(int(best))
        is_other = overlaps(boxes[left], boxes[best]) <= overlap
        left = left[is_other if classes is None else is_other | (classes[left] != classes[best])]
    return kept


def _area(sides: Array) -> Array:
    return np.asarray(sides[..., 0] * sides[..., 1])


def _around(centres: Array, sizes: Array) -> Array:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])
