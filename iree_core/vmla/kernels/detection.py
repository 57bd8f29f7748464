"""Box decoding and non-maximum suppression. Boxes are rows of (top, left, bottom, right)."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import F32, F64, I32, Array
from iree_core.vmla import heap
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.types import ArrayType


def box_overlaps(box: Array, others: Array) -> Array:
    """Intersection over union, which is zero where a box has no area."""
    area, areas = (box[2:] - box[:2]).prod(), (others[:, 2:] - others[:, :2]).prod(axis=1)
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1)
    return np.where((area <= 0) | (areas <= 0), np.float32(0), shared / (area + areas - shared))


def upright(boxes: Array) -> Array:
    """With the smaller corner first."""
    return np.concatenate([np.minimum(boxes[..., :2], boxes[..., 2:]), np.maximum(boxes[..., :2], boxes[..., 2:])], -1)


def queue_above(scores: Array, threshold: Array) -> list[heap.Entry]:
    """A heap of the boxes that pass, added in their order, which decides ties."""
    queue: list[heap.Entry] = []
    for box in np.flatnonzero(scores > threshold).tolist():
        heap.push(queue, (float(scores[box]), box))
    return queue


def _real(x: Array, tensor: ArrayType) -> Array:
    return x if x.dtype == F32 else (x.astype(F32) - np.float32(tensor.zero_point)) * np.float32(tensor.scale)


def _decode(encodings: Array, anchors: Array, scales: tuple[float, ...]) -> Array:
    steps, anchors = encodings.astype(F64) / scales, anchors.astype(F64)
    centres = (steps[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(F32)
    halves = (0.5 * np.exp(steps[:, 2:]) * anchors[:, 2:]).astype(F32)
    boxes = np.hstack([centres - halves, centres + halves])
    if (inverted := np.flatnonzero((boxes[:, :2] > boxes[:, 2:]).any(axis=1))).size:
        raise KernelError(f"box {inverted[0]} has a negative size")
    return boxes


def _select(boxes: Array, scores: Array, limit: int, score_threshold: float, overlap_threshold: float) -> list[int]:
    waiting = np.flatnonzero(scores >= score_threshold)
    waiting = waiting[np.argsort(-scores[waiting], kind="stable")]
    chosen: list[int] = []
    while waiting.size and len(chosen) < limit:
        chosen.append(int(waiting[0]))
        waiting = waiting[1:][~(box_overlaps(boxes[chosen[-1]], boxes[waiting[1:]]) > overlap_threshold)]
    return chosen


def _best_classes(scores: Array, count: int) -> list[int]:
    return [int(scores.argmax())] if count == 1 else heap.best_positions(scores.tolist(), count)


@kernel
def detect(
    call: Call,
    encodings: Array,
    scores: Array,
    anchors: Array,
    *,
    classes: int,
    detections: int,
    classes_per_detection: int,
    per_class: int | None,
    score_threshold: float,
    overlap_threshold: float,
    scales: tuple[float, ...],
) -> list[Array]:
    encodings, scores, anchors = map(_real, (encodings[0, :, :4], scores[0, :, -classes:], anchors), call.operands)
    boxes, thresholds = _decode(encodings, anchors[: len(encodings)], scales), (score_threshold, overlap_threshold)
    if per_class is None:
        chosen = _select(boxes, scores.max(axis=1), detections, *thresholds)
        count = len(chosen)
        slots = {
            rank * classes_per_detection + place: (box, label)
            for rank, box in enumerate(chosen)
            for place, label in enumerate(_best_classes(scores[box], min(classes_per_detection, classes)))
        }
    else:
        found = [(box, c) for c in range(classes) for box in _select(boxes, scores[:, c], per_class, *thresholds)]
        slots = dict(enumerate(sorted(found, key=lambda pair: -scores[pair])[:detections]))
        count = len(slots)
    corners, labels, confidences, total = (np.zeros(result.shape, F32) for result in call.results)
    for slot, (box, label) in slots.items():
        corners[0, slot], labels[0, slot], confidences[0, slot] = boxes[box], label, scores[box, label]
    return [corners, labels, confidences, total + np.float32(count)]


@kernel
def suppress_boxes(
    call: Call,
    boxes: Array,
    scores: Array,
    overlap_threshold: Array,
    score_threshold: Array,
    sigma: Array,
    *,
    count: int,
) -> list[Array]:
    if sigma < 0:
        raise KernelError(f"Invalid sigma value for soft NMS: {sigma}")
    boxes, queue = upright(boxes), queue_above(scores, score_threshold)
    indices, kept_scores, compared = np.zeros(count, I32), np.zeros(count, F32), np.zeros(len(boxes), I32)
    kept, limit = 0, min(count, len(queue))
    while queue and kept < limit:
        score, box = heap.pop(queue)
        overlaps = box_overlaps(boxes[box], boxes[indices[compared[box] : kept][::-1]])
        compared[box] = kept
        decays = np.exp(np.float32(-0.5) / sigma * overlaps * overlaps) if sigma > 0 else overlaps[:0]
        history = np.cumprod(np.append(np.float32(score), decays))
        if (overlaps >= overlap_threshold).any() or not (history > score_threshold).all():
            continue
        if history[-1] == score:
            indices[kept], kept_scores[kept] = box, score
            kept += 1
        # LiteRT queues even a box that it has just kept. That moves ties, and repeats a box without area.
        heap.push(queue, (float(history[-1]), box))
    return [indices, kept_scores, np.array(kept, I32)]
