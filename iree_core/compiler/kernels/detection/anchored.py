"""Detection from anchors. Only the boxes that come up, best first, are ever decoded."""

from __future__ import annotations

import operator

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.elementary_double import exp
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.detection.boxes import overlap
from iree_core.compiler.kernels.detection.heap import ENTRY_BYTES, Heap
from iree_core.compiler.kernels.detection.tournament import OUT, Tournament
from iree_core.dtypes import F32, F64, I32, DType

_KEPT_FIELDS = 5  # Four corners and the class.
_NO_CLASS = -1.0


@frozen
class Rows:
    """A matrix with one row for each box, of floats or quantised. Columns before `start` are ignored."""

    dtype: DType
    scale: float
    zero_point: int
    stride: int
    start: int = 0

    def row(self, k: Builder, binding: str, box: Index) -> Pointer:
        return k.binding(binding, self.dtype) + (box * self.stride + self.start)

    def real(self, stored: Vector) -> Vector:
        return stored if self.dtype == F32 else (stored.astype(F32) - float(self.zero_point)) * self.scale

    @property
    def width(self) -> int:
        return self.stride - self.start


@frozen
class Candidates(Kernel):
    """From class predictions to the leaves of a tournament: each box's best score, or all scores, class by class."""

    predictions: Rows
    boxes: int
    share: Extent  # Of a workgroup.
    threshold: float
    by_class: bool

    def emit(self, k: Builder) -> None:
        first = k.workgroup() * k.extent(self.share)
        with k.loop(first, k.min(first + k.extent(self.share), self.boxes)) as box:
            row = self.predictions.row(k, "predictions", box)
            if self.by_class:
                with k.loop(self.predictions.width) as label:
                    self._enter(k, label * self.boxes + box, row.load(label))
            else:
                self._enter(k, box, self._largest(k, row))

    def _largest(self, k: Builder, row: Pointer) -> Vector:
        """The last vector may overlap the one before, so that none needs a mask."""
        width = self.predictions.width
        lanes = min(k.target.lanes(row.dtype), 1 << (width.bit_length() - 1))
        largest = k.variable(row.load(width - lanes, lanes))
        with k.loop(0, width - lanes, lanes) as start:
            largest.value = k.max(largest.value, row.load(start, lanes))
        return k.reduce(largest.value, k.max)

    def _enter(self, k: Builder, position: Index, stored: Vector) -> None:
        score = self.predictions.real(stored)
        k.binding("tournament", F32).store(position, k.select(score >= self.threshold, score, OUT))


@frozen
class PickDetections(Kernel):
    """Its four results start as zeros.

    Taking the candidates of all classes in one order picks what suppressing each class and then merging them would.
    """

    encodings: Rows
    predictions: Rows
    anchors: Rows
    boxes: int
    detections: int
    classes_per_detection: int
    per_class: int | None
    overlap_threshold: float
    scales: tuple[float, ...]
    checks_boxes: bool

    @property
    def candidates(self) -> int:
        return self.boxes * (1 if self.per_class is None else self.predictions.width)

    def scratch_bytes(self, lanes: int) -> int:
        return _KEPT_FIELDS * (self.detections + lanes) * F32.itemsize + self.predictions.width * ENTRY_BYTES

    def emit(self, k: Builder) -> None:
        if self.checks_boxes:
            with k.loop(self.boxes) as index:
                k.fail_if(operator.gt(*k.split(self._decode(k, index), 2)))
        lanes, count = k.target.lanes(F32), k.variable(0)
        kept = [k.scratch(F32) + field * (self.detections + lanes) for field in range(_KEPT_FIELDS)]
        with k.loop(0, self.detections, lanes) as start:
            for field in kept:  # Boxes without area overlap nothing.
                field.store(start, k.constant(_NO_CLASS, F32, lanes))
        tournament = Tournament(k, k.binding("tournament", F32), self.candidates)
        with k.while_(lambda: (count.value < self.detections) & (tournament.best() > OUT)):
            score, (group, box) = tournament.best(), divmod(k.value(tournament.take_best()), self.boxes)
            decoded = self._decode(k, box)
            fields = [*k.split(decoded, 1), group.astype(F32)]
            with k.if_(self._is_wanted(k, fields, kept, count.value)):
                for field, value in zip(kept, fields, strict=True):
                    field.store(count.value, value)
                if self.per_class is None:
                    self._report_best_classes(k, count.value * self.classes_per_detection, decoded, box)
                else:
                    _report(k, count.value, decoded, group, score)
                count.value += 1
        k.binding("count", F32).store(0, count.value.astype(F32))

    def _decode(self, k: Builder, box: Index) -> Vector:
        encoding = self.encodings.real(self.encodings.row(k, "encodings", box).load(0, 4)).astype(F64)
        anchor = self.anchors.real(self.anchors.row(k, "anchors", box).load(0, 4)).astype(F64)
        (shift, growth), (middle, size) = k.split(encoding / k.vector(self.scales, F64), 2), k.split(anchor, 2)
        centre, half = (shift * size + middle).astype(F32), (0.5 * exp(k, growth) * size).astype(F32)
        return k.concat([centre - half, centre + half])

    def _is_wanted(self, k: Builder, fields: list[Vector], kept: list[Pointer], count: Vector) -> Vector:
        lanes, (*corners, group) = k.target.lanes(F32), fields
        suppressed, peers = k.variable(k.value(False)), k.variable(k.constant(0, I32, lanes))
        with k.loop(0, count, lanes) as start:
            *others, groups = (field.load(start, lanes) for field in kept)
            suppressed.value |= k.any((groups == group) & (overlap(k, others, corners) > self.overlap_threshold))
            peers.value += (groups == group).astype(I32)
        if self.per_class is None:
            return ~suppressed.value
        return ~suppressed.value & (k.reduce(peers.value, operator.add) < self.per_class)

    def _report_best_classes(self, k: Builder, slot: Vector, corners: Vector, box: Vector) -> None:
        """Sorts as `std::partial_sort` does: the worst of the best so far is on top of a heap."""
        row, count = (
            self.predictions.row(k, "predictions", box),
            min(self.classes_per_detection, self.predictions.width),
        )
        heap = Heap(k, k.scratch(F32) + _KEPT_FIELDS * (self.detections + k.target.lanes(F32)), count)
        with k.loop(count) as label:
            heap[label] = -self.predictions.real(row.load(label)), label
        if count > 1:
            with k.loop(count // 2 - 1, -1, -1) as parent:
                heap.replace(parent, *heap[parent])
        with k.loop(count, self.predictions.width) as label:
            key = -self.predictions.real(row.load(label))
            with k.if_(key < heap[0][0]):
                heap.replace(0, key, label)
        with k.loop(count - 1, -1, -1) as place:
            key, owner = heap.pop()
            _report(k, slot + place, corners, owner, -key)


def _report(k: Builder, slot: Vector, corners: Vector, label: Vector, score: Vector) -> None:
    k.binding("corners", F32).store(4 * slot, corners)
    k.binding("classes", F32).store(slot, label.astype(F32))
    k.binding("scores", F32).store(slot, score)
