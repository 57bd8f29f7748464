"""Searches among sorted boundaries."""

from __future__ import annotations

from dataclasses import dataclass

from iree_core.compiler.codegen.builder import Builder
from iree_core.compiler.codegen.dtypes import DType, f32, f64, i32
from iree_core.compiler.codegen.kernel import Extent, Kernel


@dataclass(frozen=True)
class FindBuckets(Kernel):
    """Bindings: the input, at least one float32 boundary, and the result. Each lane bisects on its own."""

    dtype: DType
    count: Extent
    boundaries: int

    def emit(self, k: Builder) -> None:
        compared, lanes = f64 if self.dtype == f64 else f32, k.target.lanes(f32)
        for offset, live in k.chunks(k.extent(self.count), lanes):
            x = k.binding(0, self.dtype).load(offset, lanes, live).astype(compared)
            passed = k.constant(0, i32, lanes)
            for bit in reversed(range(self.boundaries.bit_length())):
                probe = k.min(passed + (1 << bit), self.boundaries)
                passed = k.select(x < k.binding(1, f32).gather(probe - 1).astype(compared), passed, probe)
            k.binding(2, i32).store(offset, passed, live)
