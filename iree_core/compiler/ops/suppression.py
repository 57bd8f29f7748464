"""Non-maximum suppression of many images and classes at once."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32, I32


@frozen
class SuppressPerClass(Op):
    """For each image and class, the numbers of up to `count` boxes that greedy suppression keeps, and then -1.

    Boxes are [images, boxes, 1 or classes, 4] and scores [images, boxes, classes]. The scalar thresholds for overlaps
    and for scores follow; a box must exceed either for it to count.
    """

    kernel = "suppression.per_class"
    count: Dim

    def infer(self, s: Inference, boxes: TensorType, scores: TensorType, *scalars: TensorType) -> TensorType:
        for operand in (boxes, scores, *scalars):
            s.require_dtype(operand, F32)
        (images, count, classes), shared = scores.shape, boxes.shape[2]
        problem = ("the boxes {} do not match the scores {}", boxes, scores)
        s.same_shape(boxes.shape, (images, count, shared, 4), *problem)
        s.require(dims.any_of(dims.equal(shared, 1), dims.equal(shared, classes)), *problem)
        return TensorType(I32, (images, classes, self.count))
