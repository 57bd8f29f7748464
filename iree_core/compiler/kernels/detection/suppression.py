"""Non-maximum suppression of given boxes."""

from __future__ import annotations

from iree_core.compiler.codegen import elementary
from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.detection.boxes import overlap
from iree_core.compiler.kernels.detection.heap import ENTRY_BYTES, Heap
from iree_core.dtypes import F32, I32, I64

WORK_BYTES_PER_BOX = ENTRY_BYTES + I32.itemsize


@frozen
class Suppress(Kernel):
    """Runs `SuppressBoxes`, whose results start as zeros."""

    boxes: Extent
    count: Extent

    def emit(self, k: Builder) -> None:
        overlap_threshold, score_threshold = (
            k.binding(f"{kind}_threshold", F32).load() for kind in ("overlap", "score")
        )
        sigma = k.binding("sigma", F32).load()
        indices, kept_scores, boxes = k.binding("indices", I32), k.binding("kept_scores", F32), k.extent(self.boxes)
        k.fail_if(sigma < 0)
        compared = k.binding("work", I32)  # How many kept boxes each box has met.
        queue = Heap(k, compared + boxes)
        with k.loop(boxes) as index:
            compared.store(index, k.constant(0, I32))
            with k.if_((score := k.binding("scores", F32).load(index)) > score_threshold):
                queue.push(score, index)
        limit, kept = k.min(queue.size.value, k.extent(self.count)), k.variable(0)
        with k.while_(lambda: (kept.value < limit) & (queue.size.value > 0)):
            score, box = queue.pop()
            corners, lowered, rival = box_corners(k, box), k.variable(score), k.variable(kept.value)
            oldest = compared.load(box).astype(I64)
            compared.store(box, kept.value.astype(I32))
            with k.while_(lambda: (rival.value > oldest) & (lowered.value > score_threshold)):
                rival.value -= 1
                shared = overlap(k, corners, box_corners(k, indices.load(rival.value).astype(I64)))
                with k.if_(sigma > 0):
                    lowered.value *= elementary.exp(k, -0.5 / sigma * shared * shared)
                lowered.value = k.select(shared >= overlap_threshold, score_threshold, lowered.value)
            with k.if_(lowered.value > score_threshold):
                with k.if_(lowered.value == score):
                    indices.store(kept.value, box.astype(I32))
                    kept_scores.store(kept.value, score)
                    kept.value += 1
                queue.push(lowered.value, box)  # LiteRT queues even a box that it has just kept.
        k.binding("count", I32).store(0, kept.value.astype(I32))


def box_corners(k: Builder, box: Vector) -> list[Vector]:
    first, second = k.split(k.binding("corners", F32).load(4 * box, 4), 2)
    return [*k.split(k.min(first, second), 1), *k.split(k.max(first, second), 1)]
