"""Decodes the one table in which a YOLO model gives its boxes, classes and scores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.inputs.layout import Layout
from tflite_shim.commands.inputs.quantization import dequantize
from tflite_shim.commands.results import boxes
from tflite_shim.commands.results.evidence import Candidates, Detector, Output
from tflite_shim.file.metadata.records import BoxFormat, Yolo

# Those of `yolo predict`.
_SAME_OBJECT_OVERLAP = 0.7
_MOST_OBJECTS = 300

_BOX, _FINISHED_ROW = 4, 6
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
_ANCHORS_OF_V5 = 3
_RUNNERS_UP = 30  # Candidates below the threshold, among which the best rejected object is sought.


def is_yolo_table(shape: Sequence[int], layout: Layout) -> bool:
    """Whether an output has a column for each cell of YOLO's grids, or as in YOLOv5 three rows for each."""
    if len(shape) != 3 or min(shape[1:]) <= _BOX:
        return False
    cells = [sum((layout.height // each) * (layout.width // each) for each in strides) for strides in _STRIDES]
    return shape[2] in cells or (shape[1] / _ANCHORS_OF_V5 in cells and shape[2] > _BOX + 1)


def find_yolo(outputs: Sequence[Output], yolo: Yolo, layout: Layout, threshold: float | None) -> Detector | None:
    table = next((each for each in outputs if each.is_numeric and each.stored.ndim == 3 and each.stored.size), None)
    if table is None:
        return None
    _, height, width = table.stored.shape
    stated = table.metadata
    classes = len(stated.labels) or (height - _BOX if width > height else width - _BOX - 1)
    least = (stated.threshold or 0) if threshold is None else threshold
    numbers = _BOX + classes + yolo.extras
    may_be_candidates = height == numbers or width in (numbers, numbers + 1)
    if width == _FINISHED_ROW + yolo.extras and (
        yolo.is_finished or not may_be_candidates or _looks_finished(table, layout)
    ):
        items = [_finished(rows, yolo, layout) for rows in table.real]
    elif may_be_candidates:
        by_column = table.stored if height == numbers else table.stored.transpose(0, 2, 1)
        items = [_suppressed(each, table, classes, yolo, layout, least) for each in by_column]
    else:
        return None
    return Detector([table, *(each for each in outputs if each is not table)], items, stated, stated, classes)


def _looks_finished(table: Output, layout: Layout) -> bool:
    """Candidates with two classes have six numbers too, and older descriptions do not tell them apart."""
    rows, step = table.real, table.quantization[0] or 0
    classes, (_, count, width) = rows[..., _FINISHED_ROW - 1], rows.shape
    is_grid = is_yolo_table((1, count, width), layout) or is_yolo_table((1, width, count), layout)
    are_corners = not is_grid or np.all(rows[..., 2:4] >= rows[..., :2])
    return bool(are_corners and np.all(abs(classes - np.rint(classes)) <= step))


def _finished(rows: Array, yolo: Yolo, layout: Layout) -> Candidates:
    rows = rows[rows[:, _BOX] > 0]  # Zeros fill the table.
    corners = _corners(rows, yolo, layout, has_centres=yolo.is_transformer or yolo.task == "obb")
    return Candidates(corners, rows[:, _BOX + 1], rows[:, _BOX])


def _suppressed(stored: Array, table: Output, classes: int, yolo: Yolo, layout: Layout, least: float) -> Candidates:
    """`stored` has a column for each candidate. Only the few that matter are converted."""
    first = len(stored) - yolo.extras - classes
    scores = dequantize(stored[first : first + classes].max(axis=0), table.details)
    if first > _BOX:  # YOLOv5 also scores whether there is any object.
        scores *= dequantize(stored[_BOX], table.details)
    best = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= least) + _RUNNERS_UP]
    rows, scores = dequantize(stored[:, best].T, table.details), scores[best]
    corners, numbers = _corners(rows, yolo, layout, has_centres=True), rows[:, first : first + classes].argmax(axis=1)
    overlap = 1 if yolo.is_transformer else _SAME_OBJECT_OVERLAP
    kept = boxes.distinct_objects(corners, scores, numbers, overlap, _MOST_OBJECTS)
    return Candidates(corners[kept], numbers[kept], scores[kept])


def _corners(rows: Array, yolo: Yolo, layout: Layout, *, has_centres: bool) -> Array:
    """A turned box gives the upright one around it."""
    places = rows[:, :_BOX]
    in_pixels = bool(np.nan_to_num(places).max(initial=0) > boxes.BEYOND_ANY_SHARE)
    if yolo.task == "obb":
        unit = 1 if in_pixels else np.array([layout.width, layout.height])
        sizes, angles = places[:, 2:] * unit, rows[:, -1:]
        places = np.hstack([places[:, :2], (abs(np.cos(angles)) * sizes + abs(np.sin(angles)) * sizes[:, ::-1]) / unit])
    box_format = BoxFormat("centre and size" if has_centres else "corners", (0, 1, 2, 3), in_pixels)
    return boxes.corners(places, box_format, layout)
