"""Non-maximum suppression within each class of each image."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.detection.boxes import overlap
from iree_core.compiler.kernels.detection.heap import Heap
from iree_core.compiler.kernels.detection.suppression import box_corners
from iree_core.dtypes import F32, I32, I64


@frozen
class SuppressClass(Kernel):
    """Runs `SuppressPerClass`, whose result starts as -1. A workgroup takes one class."""

    boxes: Extent
    boxes_per_place: Extent
    classes: Extent
    count: Extent

    def emit(self, k: Builder) -> None:
        boxes, per_place, classes, count = map(k.extent, (self.boxes, self.boxes_per_place, self.classes, self.count))
        overlap_threshold, score_threshold = (
            k.binding(f"{kind}_threshold", F32).load() for kind in ("overlap", "score")
        )
        label, image = k.workgroup(0), k.workgroup(1)
        scores = k.binding("scores", F32) + (image * boxes * classes + label)
        indices = k.binding("result", I32) + (image * classes + label) * count
        first_box = image * boxes * per_place + k.min(label, per_place - 1)

        queue = Heap(k, k.scratch(I32))
        with k.loop(boxes) as index, k.if_((score := scores.load(index * classes)) > score_threshold):
            queue.push(score, index)
        kept = k.variable(0)
        with k.while_(lambda: (kept.value < count) & (queue.size.value > 0)):
            _, box = queue.pop()
            corners, rival, is_hidden = (
                box_corners(k, first_box + box * per_place),
                k.variable(kept.value),
                k.variable(False),
            )
            with k.while_(lambda: (rival.value > 0) & ~is_hidden.value):
                rival.value -= 1
                other = box_corners(k, first_box + indices.load(rival.value).astype(I64) * per_place)
                is_hidden.value = overlap(k, corners, other) > overlap_threshold
            with k.if_(~is_hidden.value):
                indices.store(kept.value, box.astype(I32))
                kept.value += 1
