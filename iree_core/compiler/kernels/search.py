"""Searches among sorted boundaries, and for elements that are not zero."""

from __future__ import annotations

import operator

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.elementwise import subnormals
from iree_core.dtypes import F32, F64, I32, I64, DType


@frozen
class FindBuckets(Kernel):
    """There is at least one float32 boundary. Each lane bisects on its own."""

    dtype: DType
    count: Extent
    boundaries: int

    def emit(self, k: Builder) -> None:
        compared, lanes = F64 if self.dtype == F64 else F32, k.target.lanes(F32)
        for offset, live in k.chunks(k.extent(self.count), lanes):
            x = k.binding("source", self.dtype).load(offset, lanes, live).astype(compared)
            passed = k.constant(0, I32, lanes)
            for bit in reversed(range(self.boundaries.bit_length())):
                probe = k.min(passed + (1 << bit), self.boundaries)
                boundary = k.binding("boundaries", F32).gather(probe - 1).astype(compared)
                passed = k.select(subnormals.compare(k, operator.lt, x, boundary), passed, probe)
            k.binding("result", I32).store(offset, passed, live)


@frozen
class FindNonZero(Kernel):
    """Writes a row of int64 coordinates for each element that is found, and their int32 count."""

    dtype: DType
    size: Extent
    inner_extents: tuple[Extent, ...]  # Of all axes but the first.

    def emit(self, k: Builder) -> None:
        lanes, rank = k.target.lanes(F32), len(self.inner_extents) + 1
        count, bits = k.variable(k.constant(0, I64)), k.variable(k.constant(0, I64))
        for offset, live in k.chunks(k.extent(self.size), lanes):
            x = k.binding("source", self.dtype).load(offset, lanes, live)
            bits.value = k.lane_bits(subnormals.is_nonzero(x) & k.lane_mask(lanes, live))
            with k.while_(lambda: bits.value != 0):
                lane = 63 - k.leading_zeros(bits.value & -bits.value)
                self._store_coordinates(k, k.binding("coordinates", I64) + count.value * rank, lane + offset)
                count.value += 1
                bits.value &= bits.value - 1
        k.binding("count", I32).store(0, count.value.astype(I32))

    def _store_coordinates(self, k: Builder, row: Pointer, index: Vector) -> None:
        for axis, extent in reversed(list(enumerate(map(k.extent, self.inner_extents), 1))):
            outer = index.truncated_quotient(extent)
            row.store(axis, index - outer * extent)
            index = outer
        row.store(0, index)
