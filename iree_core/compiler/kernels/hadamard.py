"""The fast Walsh-Hadamard transform: stage n adds and subtracts the elements that lie 2 ** n apart."""

from __future__ import annotations

import math

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import F32

_VECTORS_AT_ONCE = 8  # So three stages cost one pass over memory.


@frozen
class Butterflies(Kernel):
    """The source and the result may be the same. A workgroup takes whole transforms."""

    size: int
    elements: Extent
    per_workgroup: Extent

    def emit(self, k: Builder) -> None:
        lanes, share = k.target.lanes(F32), k.extent(self.per_workgroup)
        first = k.workgroup(0) * share
        count = k.min(k.extent(self.elements) - first, share)
        x, result = k.binding("source", F32) + first, k.binding("result", F32) + first
        if self.size <= lanes:
            for offset, live in k.chunks(count, lanes):
                result.store(offset, self._within_vector(k, x.load(offset, lanes, live)) * self._factor, live)
            return
        distance = lanes
        while distance < self.size:
            distance = self._emit_pass(k, x if distance == lanes else result, result, count, distance)

    @property
    def _factor(self) -> float:
        return 1 / math.sqrt(self.size)

    def _emit_pass(self, k: Builder, source: Pointer, target: Pointer, count: Index, distance: int) -> int:
        """The stages from `distance` on that fit the registers. Gives the distance of the next."""
        lanes, reach = k.target.lanes(F32), min(distance * _VECTORS_AT_ONCE, self.size)
        with k.loop(0, count, reach) as group, k.loop(0, distance, lanes) as within:
            offsets = [group + within + step for step in range(0, reach, distance)]
            vectors = [source.load(offset, lanes) for offset in offsets]
            if distance == lanes:
                vectors = [self._within_vector(k, vector) for vector in vectors]
            for offset, vector in zip(offsets, _between_vectors(vectors), strict=True):
                target.store(offset, vector * self._factor if reach == self.size else vector)
        return reach

    def _within_vector(self, k: Builder, vector: Vector) -> Vector:
        lanes = np.arange(vector.lanes)
        for stage in range(min(self.size, vector.lanes).bit_length() - 1):
            signs = k.table(np.where(lanes & 1 << stage, -1, 1).astype(F32)).load(0, vector.lanes)
            vector = k.fma(vector, signs, k.shuffle(vector, (lanes ^ 1 << stage).tolist()))
        return vector


def _between_vectors(vectors: list[Vector]) -> list[Vector]:
    if len(vectors) == 1:
        return vectors
    half = len(vectors) // 2
    pairs = list(zip(_between_vectors(vectors[:half]), _between_vectors(vectors[half:]), strict=True))
    return [low + high for low, high in pairs] + [low - high for low, high in pairs]
