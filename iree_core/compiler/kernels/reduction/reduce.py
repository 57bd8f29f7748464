"""Reductions and running sums. Binding 0 is the input and binding 1 the result."""

from __future__ import annotations

from dataclasses import dataclass

from iree_core.compiler.codegen.builder import Builder, Value
from iree_core.compiler.codegen.dtypes import DType, f32, i32
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.kernels.reduction.folds import fold, narrow
from iree_core.compiler.kernels.reduction.lines import Columns, Lines


@dataclass(frozen=True)
class Requantization:
    """Turns a sum of stored values into a stored value. `scale` is the input's over the result's."""

    scale: float
    source_zero_point: int
    zero_point: int


@dataclass(frozen=True)
class ReduceKernel(Kernel):
    """`count` is the number of elements behind each result, those of earlier passes included."""

    lines: Lines
    kind: str
    source: DType
    accumulator: DType
    result: DType
    count: Extent = 1
    requantization: Requantization | None = None

    def emit(self, k: Builder) -> None:
        x, out = k.binding(0, self.source), k.binding(1, self.result)
        kind = "sum" if self.kind == "mean" else self.kind
        for line in self.lines.walk(k):
            total = fold(line, kind, lambda step: step.load(x).astype(self.accumulator), self.accumulator)
            line.store_summary(out, self._finish(k, total).astype(self.result))

    def _finish(self, k: Builder, total: Value) -> Value:
        count = k.value(k.extent(self.count))
        if quantized := self.requantization:
            steps = (total - count.astype(i32) * quantized.source_zero_point).astype(f32)
            scale = quantized.scale / k.max(count, 1).astype(f32) if self.kind == "mean" else quantized.scale
            return narrow(k, k.round(k.fma(steps, scale, float(quantized.zero_point))), 0, self.result)
        if self.kind != "mean":
            return total
        return total / count.astype(f32) if total.dtype == f32 else total.truncated_quotient(k.max(count, 1))


@dataclass(frozen=True)
class CumulativeSumKernel(Kernel):
    lines: Columns
    dtype: DType
    exclusive: bool
    reverse: bool

    def emit(self, k: Builder) -> None:
        x, out = k.binding(0, self.dtype), k.binding(1, self.dtype)
        for line in self.lines.walk(k):
            total = k.variable(k.constant(0, self.dtype, line.lanes))
            with k.loop(line.depth) as index:
                step = line.step(line.depth - 1 - index if self.reverse else index)
                before = total.value
                total.value = before + step.load(x)
                step.store(out, before if self.exclusive else total.value)
