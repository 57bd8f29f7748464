"""Finds a detector's boxes, classes and scores among its outputs, whose order differs from converter to converter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import Array
from tflite_shim.commands.results import boxes
from tflite_shim.commands.results.calibration import sigmoid
from tflite_shim.commands.results.evidence import Candidates, Detector, Output, Scene, is_background
from tflite_shim.commands.results.yolo import find_yolo
from tflite_shim.file.custom_options import read_custom_options
from tflite_shim.file.metadata.records import BoxFormat
from tflite_shim.file.records import Subgraph


def find_detector(outputs: Sequence[Output], scene: Scene, threshold: float | None) -> Detector | None:
    if scene.yolo and scene.layout:
        return find_yolo(outputs, scene.yolo, scene.layout, threshold)
    numeric = [output for output in outputs if output.is_numeric]
    tables = [output for output in numeric if output.stored.ndim in (2, 3) and output.stored.shape[-1] >= 4]
    for table in sorted(tables, key=lambda output: output.metadata.content != "boxes"):
        others = [output for output in numeric if output is not table]
        if found := _with_classes(table, others, scene) or _with_class_scores(table, others, scene):
            return found
    return None


def post_processed_classes(graph: Subgraph | None) -> int | None:
    """The number of classes that TFLite's own detection operator was told of."""
    for operator in graph.operators if graph else ():
        if operator.name == "TFLite_Detection_PostProcess":
            options = read_custom_options(operator.name, operator.custom_options)
            count = options.get("num_classes") if isinstance(options, dict) else None
            return count if isinstance(count, int) else None
    return None


def _with_classes(table: Output, others: Sequence[Output], scene: Scene) -> Detector | None:
    """A model that has picked its objects gives each a box, a class and a score, and mostly says how many there are."""
    shape = table.stored.shape
    batch = shape[0] if len(shape) == 3 else 1
    columns = [output for output in others if output.stored.shape in (shape[:-1], (*shape[:-1], 1))]
    counts = [output for output in others if output.stored.shape in ((), (batch,)) and output not in columns]
    counts = [output for output in counts if output.stored.size == batch and _are_whole(output.real)]
    is_declared = table.metadata.content == "boxes"
    if shape[-1] != 4 or len(columns) != 2 or not (is_declared or counts or scene.layout):
        return None
    found = counts[0].real.reshape(batch, 1) if counts else np.full((batch, 1), shape[-2])
    is_object = np.arange(shape[-2]) < found
    values = {output: output.real.reshape(is_object.shape) for output in columns}

    def unlike_classes(output: Output) -> tuple[bool, bool, int]:
        # Where the values cannot tell, the order of the tensors can: converters number them as the operator does.
        is_marked = bool(output.metadata.labels) or output.holds_indices
        return not _are_whole(values[output][is_object]), not is_marked, output.details["index"]

    classes, scores = sorted(columns, key=unlike_classes)
    numbers, chances = values[classes][is_object], values[scores][is_object]
    if not is_declared and not (_are_whole(numbers) and _are_chances(chances)):
        return None
    rows = table.real.reshape(batch, shape[-2], 4)
    box_format = table.metadata.box_format or _usual_format(rows[is_object])
    items = []
    for item, kept in enumerate(is_object):
        corners = boxes.corners(rows[item, kept], box_format, scene.layout)
        items.append(Candidates(corners, values[classes][item, kept], values[scores][item, kept]))
    count = scene.detector_classes or len(classes.metadata.labels) or None
    return Detector([table, classes, scores, *counts[:1]], items, classes.metadata, scores.metadata, count)


def _with_class_scores(table: Output, others: Sequence[Output], scene: Scene) -> Detector | None:
    """Others score each class for each of many boxes. Only metadata can say how such boxes are meant."""
    shape, anchors, box_format = table.stored.shape, scene.anchors, table.metadata.box_format
    scores = next((output for output in others if output.stored.shape[:-1] == shape[:-1] and output.stored.size), None)
    if scores is None or table.metadata.content != "boxes" or (anchors and len(anchors.boxes) != shape[-2]):
        return None
    rows = table.real.reshape(-1, *shape[-2:])
    chances = scores.real.reshape(*rows.shape[:2], -1)
    if anchors:
        corners = [boxes.decode_offsets(item, anchors) for item in rows]
        chances = sigmoid(chances) if anchors.scores_are_logits else chances
    elif box_format and shape[-1] == 4 and _are_chances(chances):
        corners = [boxes.corners(item, box_format, scene.layout) for item in rows]
    else:
        return None
    labels = scores.metadata.labels
    first = int(chances.shape[-1] > 1 and bool(labels) and is_background(labels[0]))
    items = []
    for places, item in zip(corners, chances[..., first:], strict=True):
        best = item.max(axis=1)
        kept = boxes.distinct_objects(places, best)
        items.append(Candidates(places[kept], first + item[kept].argmax(axis=1), best[kept]))
    return Detector([table, scores], items, scores.metadata, scores.metadata, chances.shape[-1])


def _usual_format(rows: Array) -> BoxFormat:
    in_pixels = bool(rows.size and np.median(rows.max(axis=1)) > boxes.BEYOND_ANY_SHARE)
    return BoxFormat("corners", boxes.Y_BEFORE_X, in_pixels)


def _are_whole(values: Array) -> bool:
    return bool(np.all(values == np.rint(values)))


def _are_chances(values: Array) -> bool:
    return bool(np.all((values >= 0) & (values <= 1)))
