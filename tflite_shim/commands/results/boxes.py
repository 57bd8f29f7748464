"""Box geometry. Corners are rows of left, top, right and bottom, as shares of the picture's width and height."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.layout import Layout
from tflite_shim.file.metadata.records import Anchors, BoxFormat

Y_BEFORE_X = (1, 0, 3, 2)
"""The order of TensorFlow's detectors."""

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


def distinct_objects(boxes: Array, scores: Array) -> list[int]:
    """Non-maximum suppression: the best boxes, without those that overlap a better one."""
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    left, kept = np.argsort(-scores, kind="stable"), list[int]()
    while len(left) and len(kept) < _MOST_OBJECTS:
        best, left = left[0], left[1:]
        kept.append(int(best))
        sides = np.minimum(boxes[left, 2:], boxes[best, 2:]) - np.maximum(boxes[left, :2], boxes[best, :2])
        shared = np.prod(np.maximum(sides, 0), axis=1)
        left = left[shared <= _SAME_OBJECT_OVERLAP * (areas[left] + areas[best] - shared)]
    return kept


def _around(centres: Array, sizes: Array) -> Array:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])
