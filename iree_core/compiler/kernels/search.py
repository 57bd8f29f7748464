"""Searches among sorted boundaries, and for elements that are not zero."""

from __future__ import annotations

import operator

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.elementwise import subnormals
from iree_core.dtypes import F32, F64, I32, I64, U64, DType, integer_type

_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # Its multiples spread runs of keys evenly over the high bits.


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


@frozen
class FindDistinct(Kernel):
    """Scratch memory is a hash table with at least twice as many int32 slots as elements. Each holds a position + 1."""

    dtype: DType
    index_dtype: DType
    size: Extent

    def emit(self, k: Builder) -> None:
        bits, size, lanes = (
            integer_type(self.dtype.itemsize, signed=False),
            k.value(k.extent(self.size)),
            k.target.lanes(I32),
        )
        source, values, slots = k.binding("source", bits), k.binding("values", bits), k.scratch(I32)
        positions, counts = (k.binding(name, self.index_dtype) for name in ("positions", "counts"))
        shift = k.leading_zeros(k.max(2 * size, lanes) - 1)
        mask, found = (1 << (64 - shift)) - 1, k.variable(0)
        with k.loop(0, mask, lanes) as offset:
            slots.store(offset, k.constant(0, I32, lanes))
        with k.loop(size) as place:
            key = self._key(k, source.load(place))
            slot = k.variable((key.astype(U64) * _GOLDEN_RATIO >> shift.astype(U64)).astype(I64))
            held = k.variable(k.select(self._is_nan(k, key), 0, slots.load(slot.value)).astype(I64))

            def holds_another() -> Vector:
                return (held.value != 0) & (self._key(k, values.load(k.max(held.value - 1, 0))) != key)

            with k.while_(holds_another):
                slot.value = (slot.value + 1) & mask
                held.value = slots.load(slot.value).astype(I64)
            with k.if_(held.value == 0):
                values.store(found.value, source.load(place))
                counts.store(found.value, k.constant(0, self.index_dtype))
                held.value = found.value = found.value + 1
                with k.if_(~self._is_nan(k, key)):
                    slots.store(slot.value, held.value.astype(I32))
            positions.store(place, (held.value - 1).astype(self.index_dtype))
            counts.store(held.value - 1, counts.load(held.value - 1) + 1)
        k.binding("count", I32).store(0, found.value.astype(I32))

    def _key(self, k: Builder, bits: Vector) -> Vector:
        """The two zeros of floats are one."""
        return k.select(bits << 1 == 0, 0, bits) if self.dtype.kind == "f" else bits

    def _is_nan(self, k: Builder, bits: Vector) -> Vector:
        if self.dtype.kind != "f":
            return k.value(False)
        return bits << 1 > 2 * int(np.array(np.inf, self.dtype).view(bits.dtype))
