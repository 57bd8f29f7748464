"""Non-maximum suppression of given boxes."""

from __future__ import annotations

from dataclasses import dataclass

from iree_core.compiler.codegen import elementary
from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import f32, i32, i64
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.kernels.detection.boxes import overlap

WORK_WORDS_PER_BOX = 3


class _Queue:
    """A binary heap of boxes that orders equal scores as the GNU C++ library does, which decides LiteRT's ties."""

    def __init__(self, k: Builder, scores: Pointer, boxes: Pointer) -> None:
        self._k, self._scores, self._boxes = k, scores, boxes
        self.size = k.variable(0)

    def push(self, score: Value, box: Value) -> None:
        self._rise(self.size.value, score, box)
        self.size.value += 1

    def pop(self) -> tuple[Value, Value]:
        k, top = self._k, self._entry(0)
        self.size.value -= 1
        size, hole = self.size.value, k.variable(0)
        last = self._entry(size)
        with k.while_(lambda: 2 * hole.value + 1 < size):
            left = 2 * hole.value + 1
            child = k.select(
                (left + 1 < size) & (self._scores.load(left + 1) >= self._scores.load(left)), left + 1, left
            )
            self._put(hole.value, *self._entry(child))
            hole.value = child
        self._rise(hole.value, *last)
        return top

    def _rise(self, start: Value, score: Value, box: Value) -> None:
        k, hole = self._k, self._k.variable(start)

        def parent() -> Value:
            return k.max(hole.value - 1, 0) >> 1

        with k.while_(lambda: (hole.value > 0) & (self._scores.load(parent()) < score)):
            self._put(hole.value, *self._entry(parent()))
            hole.value = parent()
        self._put(hole.value, score, box)

    def _entry(self, position: Index) -> tuple[Value, Value]:
        return self._scores.load(position), self._boxes.load(position).astype(i64)

    def _put(self, position: Index, score: Value, box: Value) -> None:
        self._scores.store(position, score)
        self._boxes.store(position, box.astype(i32))


@dataclass(frozen=True)
class Suppress(Kernel):
    """Bindings: the operands of `SuppressBoxes`, its results, which start as zeros, and working memory."""

    boxes: Extent
    count: Extent

    def emit(self, k: Builder) -> None:
        overlap_threshold, score_threshold, sigma = (k.binding(index, f32).load() for index in (2, 3, 4))
        indices, kept_scores, work, boxes = (
            k.binding(5, i32),
            k.binding(6, f32),
            k.binding(8, i32),
            k.extent(self.boxes),
        )
        k.fail_if(sigma < 0)
        queue, compared = _Queue(k, work.view(f32), work + boxes), work + 2 * boxes
        with k.loop(boxes) as index:
            compared.store(index, k.constant(0, i32))
            with k.if_((score := k.binding(1, f32).load(index)) > score_threshold):
                queue.push(score, k.value(index))
        limit, kept = k.min(queue.size.value, k.extent(self.count)), k.variable(0)
        with k.while_(lambda: (kept.value < limit) & (queue.size.value > 0)):
            score, box = queue.pop()
            corners, lowered, rival = _corners(k, box), k.variable(score), k.variable(kept.value)
            oldest = compared.load(box).astype(i64)
            compared.store(box, kept.value.astype(i32))
            with k.while_(lambda: (rival.value > oldest) & (lowered.value > score_threshold)):
                rival.value -= 1
                shared = overlap(k, corners, _corners(k, indices.load(rival.value).astype(i64)))
                with k.if_(sigma > 0):
                    lowered.value *= elementary.exp(k, -0.5 / sigma * shared * shared)
                lowered.value = k.select(shared >= overlap_threshold, score_threshold, lowered.value)
            with k.if_(lowered.value > score_threshold):
                with k.if_(lowered.value == score):
                    indices.store(kept.value, box.astype(i32))
                    kept_scores.store(kept.value, score)
                    kept.value += 1
                queue.push(lowered.value, box)  # LiteRT queues even a box that it has just kept.
        k.binding(7, i32).store(0, kept.value.astype(i32))


def _corners(k: Builder, box: Value) -> list[Value]:
    first, second = k.split(k.binding(0, f32).load(4 * box, 4), 2)
    return [*k.split(k.min(first, second), 1), *k.split(k.max(first, second), 1)]
