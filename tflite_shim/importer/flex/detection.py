"""Non-maximum suppression."""

from __future__ import annotations

import math

from iree_core.compiler.ir import dims
from iree_core.compiler.ops.reduction import TopK
from iree_core.compiler.ops.suppression import SuppressPerClass
from iree_core.dtypes import F32, I32
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.notation import Tensor, where


@converts("CombinedNonMaxSuppression", "float:4 float:3 index:0 index:0 float:0 float:0")
def combined_suppression(
    op: FlexOp, boxes: Tensor, scores: Tensor, most_per_class: Tensor, most: Tensor, *thresholds: Tensor
) -> list[Tensor]:
    (batch, count, classes), shared = scores.shape, boxes.shape[2]
    per_class, total = op.number(most_per_class), op.number(most)
    op.require(dims.less(0, dims.minimum(per_class, total)), "the limits {} and {} must be positive", per_class, total)
    if op.flag("pad_per_class"):
        total = dims.minimum(total, per_class * classes)
    per_class = dims.minimum(per_class, count)
    kept = boxes.apply(SuppressPerClass(per_class), scores, *thresholds, dtype=I32).reshape(batch, classes * per_class)

    # Each slot of each class competes with its score. One more box, of zeros, serves those that stay empty.
    labels = op.iota(classes).expand(1).broadcast_to(classes, per_class).flatten()
    by_box = scores.reshape(batch, count * classes).pad({1: (0, 1)}, -math.inf)
    candidates = by_box.take(where(kept < 0, count * classes, kept * classes + labels), 1, batch_dims=1)
    taken = dims.minimum(total, classes * per_class)
    best, slots = candidates.apply_widely(TopK(taken), results=[F32, I32])
    chosen, labels = kept.take(slots, 1, batch_dims=1), labels.take(slots)
    is_found = chosen >= 0
    rows = where(is_found, chosen * shared + labels.at_most(shared - 1), count * shared)
    corners = boxes.reshape(batch, count * shared, 4).pad({1: (0, 1)}).take(rows, 1, batch_dims=1)
    results = [
        corners.clamp(0, 1) if op.flag("clip_boxes", True) else corners,
        where(is_found, best, 0),
        where(is_found, labels, 0).astype(F32),
    ]
    return [*(result.pad({1: (0, total - taken)}) for result in results), is_found.astype(I32).sum(1)]


@converts("NonMaxSuppressionV2", "float:2 float:1 index:0 float:0")
@converts(
    "NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionWithOverlaps", "float:2 float:1 index:0 float:0 float:0"
)
@converts("NonMaxSuppressionV5", "float:2 float:1 index:0 float:0 float:0 float:0")
def suppression(op: FlexOp, boxes: Tensor, scores: Tensor, most: Tensor, *given: Tensor) -> list[Tensor]:
    has_overlaps, (limit,) = op.name.endswith("Overlaps"), op.extents(most)
    wanted = (scores.size, scores.size if has_overlaps else 4)
    op.same_shape(boxes.shape, wanted, "{} does not match the scores {}", boxes.type, scores.type)
    thresholds = [*given, *map(scores.like, (-math.inf, 0)[len(given) - 1 :])]
    indices, kept_scores = op.on_numpy(
        "suppression.select",
        [boxes, scores, *thresholds],
        (I32, ["count"]),
        (scores.dtype, ["count"]),
        limit=limit,
        has_overlaps=has_overlaps,
    )
    if not op.name.endswith(("V4", "V5")):
        return [indices]
    results = [indices, kept_scores] if op.name.endswith("V5") else [indices]
    if op.flag("pad_to_max_output_size"):
        results = [result.pad({0: (0, limit - result.size)}) for result in results]
    return [*results, op.constant(indices.size, I32)]
