"""Non-maximum suppression as TensorFlow does it. Unlike LiteRT, it keeps a box that just reaches the threshold."""

from __future__ import annotations

import heapq

import numpy as np

from iree_core.dtypes import I32, Array
from iree_core.vmla import heap
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.kernels.detection import box_overlaps, queue_above, upright


@kernel
def per_class(
    call: Call, boxes: Array, scores: Array, overlap_threshold: Array, score_threshold: Array, *, count: int
) -> Array:
    boxes, kept = upright(boxes), np.full(call.result.shape, -1, I32)
    for image, label in np.ndindex(kept.shape[:2]):
        own, chosen = boxes[image, :, min(label, boxes.shape[2] - 1)], list[int]()
        queue = queue_above(scores[image, :, label], score_threshold)
        while queue and len(chosen) < count:
            _, box = heap.pop(queue)
            if not (box_overlaps(own[box], own[chosen]) > overlap_threshold).any():
                chosen.append(box)
        kept[image, label, : len(chosen)] = chosen
    return kept


@kernel
def select(
    call: Call,
    boxes: Array,
    scores: Array,
    overlap_threshold: Array,
    score_threshold: Array,
    sigma: Array,
    *,
    limit: int,
    has_overlaps: bool,
) -> tuple[Array, Array]:
    """Of equal scores the first wins. With a positive sigma, overlaps lower a score and suppress nothing."""
    if not (has_overlaps or 0 <= overlap_threshold <= 1) or sigma < 0:
        raise KernelError(f"the IoU threshold {overlap_threshold} is not in [0, 1], or the sigma {sigma} is negative")
    boxes, chosen, kept_scores = boxes if has_overlaps else upright(boxes), list[int](), []
    queue = sorted((-scores[box], box, 0) for box in np.flatnonzero(scores > score_threshold).tolist())
    while queue and len(chosen) < limit:
        negated, box, compared = heapq.heappop(queue)
        rivals = chosen[compared:][::-1]
        overlaps = boxes[box, rivals] if has_overlaps else box_overlaps(boxes[box], boxes[rivals])
        weights = np.exp(-0.5 / sigma * overlaps * overlaps) if sigma > 0 else ~(overlaps > overlap_threshold)
        score = np.cumprod(np.append(-negated, weights).astype(scores.dtype))[-1]
        if not weights.all() and not sigma:
            continue
        if score == -negated:
            chosen.append(box)
            kept_scores.append(score)
        elif score > score_threshold:
            heapq.heappush(queue, (-score, box, len(chosen)))
    return np.array(chosen, I32), np.array(kept_scores, scores.dtype)
