"""A detector's objects, with their labels and their boxes in the picture's pixels."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from tflite_shim.commands.inputs.labels import Labels, own_labels
from tflite_shim.commands.inputs.layout import WHOLE, Window
from tflite_shim.commands.results.calibration import calibrated
from tflite_shim.commands.results.evidence import (
    LARGEST_CLASS,
    Candidates,
    Detector,
    Query,
    Scene,
    is_background,
    label_of,
)
from tflite_shim.commands.results.records import Box, Detection, Detections

USUAL_THRESHOLD = 0.5

_SIZE_WITHOUT_A_PICTURE = (1000, 1000)


def read_detections(detector: Detector, scene: Scene, query: Query) -> Iterator[Detections]:
    names, size = _names(detector, query), _size(scene)
    window = scene.picture.window if scene.picture else WHOLE
    thresholds = query.threshold, detector.of_scores.threshold, USUAL_THRESHOLD
    threshold = next(each for each in thresholds if each is not None)
    for item, candidates in enumerate(detector.items):
        found = sorted(_objects(candidates, detector, names, size, window), key=lambda each: -each.score)
        yield Detections(
            tuple(output.name for output in detector.outputs),
            item,
            *size,
            threshold,
            detections=[each for each in found if each.score >= threshold][: query.top],
            best_rejected=next((each for each in found if each.score < threshold), None),
            names=names,
        )


def _objects(
    candidates: Candidates, detector: Detector, names: Mapping[int, str], size: tuple[int, int], window: Window
) -> Iterator[Detection]:
    is_valid = np.isfinite(candidates.scores) & (abs(candidates.classes) < LARGEST_CLASS)
    is_valid &= ~np.isnan(candidates.corners).any(axis=1)
    classes = np.rint(candidates.classes[is_valid]).astype(np.int64)
    scores = calibrated(candidates.scores[is_valid], classes, detector.of_scores.calibration)
    shares = (candidates.corners[is_valid] - window[:2] * 2) / (window[2:] * 2)
    pixels = np.rint(np.clip(shares, 0, 1) * (size * 2)).astype(np.int64)
    for index, score, (x0, y0, x1, y1) in zip(classes.tolist(), scores.tolist(), pixels.tolist(), strict=True):
        yield Detection(index, label_of(index, names), score, Box(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)))


def _size(scene: Scene) -> tuple[int, int]:
    if scene.picture:
        return scene.picture.size
    return (scene.layout.width, scene.layout.height) if scene.layout else _SIZE_WITHOUT_A_PICTURE


def _names(detector: Detector, query: Query) -> dict[int, str]:
    count, own = detector.class_count, detector.of_classes.labels
    if query.labels:
        if (names := _fitted(query.labels, count, query)) is not None:
            return names
        query.note(
            f"the labels are not used: there are {len(query.labels)}, and the detector has {count} classes; "
            "--label-offset says which class the first label names"
        )
    if not own:
        return {}
    return _fitted(own_labels(own), count, query) or own_labels(own).by_class(None) or {}


def _fitted(labels: Labels, count: int | None, query: Query) -> dict[int, str] | None:
    """Training lists start with the background, or count from 1 to leave room for it. Detectors leave it out."""
    if query.label_offset is not None:
        return labels.by_class(count, query.label_offset)
    as_written = labels.by_class(None) or {}
    has_background = is_background(as_written.get(0, "")) and count in (None, len(labels) - 1)
    counts_from_one = min(as_written, default=0) == 1 and count is None
    if not (has_background or counts_from_one):
        return labels.by_class(count)
    shifted = {number - 1: name for number, name in as_written.items()}
    if count is None:
        query.note(f"class 0 is taken to be {label_of(0, shifted)!r}; --label-offset gives the first label's class")
    return shifted
