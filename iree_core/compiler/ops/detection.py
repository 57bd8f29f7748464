"""Operators that pick the best of overlapping boxes."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32, I32, U8


@frozen
class Detect(Op):
    """Decodes boxes against their anchors, and gives the best: corners, classes, scores and their number.

    With `per_class`, boxes suppress only those of their own class, which may have that many. Without, each box competes
    with its best score, and is reported with its `classes_per_detection` best classes. `scales` divide (y, x, h, w).
    """

    kernel = "detection.detect"
    classes: int
    detections: int
    classes_per_detection: int
    per_class: int | None
    score_threshold: float
    overlap_threshold: float
    scales: tuple[float, ...]

    def infer(
        self, s: Inference, encodings: TensorType, scores: TensorType, anchors: TensorType
    ) -> Sequence[TensorType]:
        s.require_dtype(encodings, F32, U8, role="box encodings")
        s.require_dtype(scores, F32, U8, role="class predictions")
        s.require_dtype(anchors, encodings.dtype, role="anchors")
        for operand in (encodings, scores, anchors):
            s.require(operand.dtype == F32 or operand.scale > 0, "{} has the scale {}", operand, operand.scale)
        self._check_shapes(s, encodings, scores, anchors)
        counts = (self.classes, self.classes_per_detection, 1 if self.per_class is None else self.per_class)
        s.require(min(counts) > 0, "the numbers of classes, and of detections per class, {} must be positive", counts)
        s.require(0 < self.overlap_threshold <= 1, "the IoU threshold {} is not in (0, 1]", self.overlap_threshold)
        slots = self.detections * self.classes_per_detection
        return [TensorType(F32, shape) for shape in ((1, slots, 4), (1, slots), (1, slots), (1,))]

    def _check_shapes(self, s: Inference, encodings: TensorType, scores: TensorType, anchors: TensorType) -> None:
        s.require_rank(encodings, 3, role="box encodings")
        s.require_rank(scores, 3, role="class predictions")
        s.require_rank(anchors, 2, role="anchors")
        batch, boxes, depth = encodings.shape
        fits = dims.all_of(dims.equal(batch, 1), dims.at_most(4, depth))
        s.require(fits, "the box encodings are {}, expected [1, boxes, at least 4]", encodings)
        s.same_shape(scores.shape[:2], (1, boxes), "the class predictions {} do not match {}", scores, encodings)
        fits = dims.all_of(dims.at_most(boxes, anchors.shape[0]), dims.equal(anchors.shape[1], 4))
        s.require(fits, "the anchors {} do not match {}", anchors, encodings)
        fits = dims.any_of(*(dims.equal(scores.shape[2], self.classes + background) for background in (0, 1)))
        s.require(fits, "the class predictions {} do not match {} classes", scores, self.classes)


@frozen
class SuppressBoxes(Op):
    """Greedy non-maximum suppression: up to `count` indices and scores, padded with zeros, and their number.

    After the boxes and scores come three scalars: the overlap threshold, the score threshold, and a sigma that, if it
    is positive, lowers the scores of boxes that overlap less.
    """

    kernel = "detection.suppress_boxes"
    count: Dim

    def infer(self, s: Inference, boxes: TensorType, scores: TensorType, *scalars: TensorType) -> Sequence[TensorType]:
        for operand in (boxes, scores, *scalars):
            s.require_dtype(operand, F32)
        for operand in scalars:
            s.require_rank(operand, 0, role="threshold")
        s.require_rank(scores, 1, role="scores")
        s.same_shape(boxes.shape, (scores.shape[0], 4), "the boxes {} do not match the scores {}", boxes, scores)
        return TensorType(I32, (self.count,)), TensorType(F32, (self.count,)), TensorType(I32, ())
