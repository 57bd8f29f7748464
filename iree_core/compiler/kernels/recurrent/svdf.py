"""The filters of an SVDF layer, once the newest features have been computed."""

from __future__ import annotations

import operator

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.recurrent.cells import activate
from iree_core.compiler.kernels.recurrent.fixed_point import Rescaling, word
from iree_core.dtypes import F32, I8, I16, I32, DType


@frozen
class FilterMemory(Kernel):
    """Takes one batch row per workgroup, with room for one word per unit, and a vector more, in scratch memory."""

    units: Extent
    rank: int
    taps: int
    pitch: Extent  # Of the features.
    activation: str
    rescaling: Rescaling | None  # Only an integer layer has one, and a zero point.
    zero_point: Extent
    memory_dtype: DType
    memory_zero_point: Extent  # Only that of int8 counts.

    def emit(self, k: Builder) -> None:
        stored, summed, result = (I16, I32, I8) if self.rescaling else (F32, F32, F32)
        units, span, batch = k.extent(self.units), self.rank * self.taps, k.workgroup()
        features = k.binding("features", stored) + batch * k.extent(self.pitch)
        old, new = (
            k.binding(binding, self.memory_dtype) + batch * units * span for binding in ("memory", "new_memory")
        )
        lanes = min(k.target.lanes(summed), max(1 << (self.taps - 1).bit_length(), 4))
        sums = k.scratch(summed)
        with k.loop(units) as unit:
            total = k.variable(k.constant(0, summed, lanes))
            with k.loop(unit * self.rank, (unit + 1) * self.rank) as number:
                for tap, live in k.chunks(self.taps, lanes):
                    at, older = number * self.taps + tap, self.taps - 1 - tap
                    kept = old.load(at + 1, lanes, older)
                    is_newest = k.iota(lanes) == k.value(older).astype(I32)
                    values = k.select(is_newest, self._remembered(k, features.load(number)), kept)
                    new.store(at, values, live)
                    steps = values.astype(summed)
                    if self.memory_dtype == I8:
                        steps -= word(k, self.memory_zero_point)
                    total.value += steps * k.binding("taps", stored).load(at, lanes, live).astype(summed)
            sums.store(unit, k.reduce(total.value, operator.add))
        self._store_outputs(k, summed, result)

    def _remembered(self, k: Builder, feature: Vector) -> Vector:
        if self.memory_dtype != I8:
            return feature
        return k.saturate(feature.astype(I32) + word(k, self.memory_zero_point), I8)

    def _store_outputs(self, k: Builder, summed: DType, result: DType) -> None:
        units, lanes = k.extent(self.units), k.target.lanes(summed)
        output = k.binding("result", result) + k.workgroup() * units
        with k.loop(0, units, lanes) as unit:
            total = k.scratch(summed).load(unit, lanes) + k.binding("bias", summed).load(unit, lanes, units - unit)
            output.store(unit, self._finish(k, total), units - unit)

    def _finish(self, k: Builder, total: Vector) -> Vector:
        if self.rescaling is None:
            return activate(k, self.activation, total)
        return k.saturate(self.rescaling.apply(k, total) + word(k, self.zero_point), I8)
