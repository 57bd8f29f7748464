"""Reductions and running sums."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.reduction.folds import fold, narrow
from iree_core.compiler.kernels.reduction.lines import Column, Columns, GroupedRows, Line, Lines, LineStep
from iree_core.dtypes import F32, I32, I64, DType

_LOW_HALF = 2**32 - 1
_ELEMENTS_AHEAD = 512
_SCALAR_STEPS = 4  # Of a running sum in each round. One alone is less work than its loop.


@frozen
class Requantization:
    """Turns a sum of stored values into a stored value. `scale` is the input's over the result's."""

    scale: float
    source_zero_point: int
    zero_point: int


@frozen
class ReduceKernel(Kernel):
    """`count` is the number of elements behind each result, those of earlier passes included."""

    lines: Lines
    kind: str
    source: DType
    accumulator: DType
    result: DType
    count: Extent = 1
    requantization: Requantization | None = None
    boolean: bool = False

    def emit(self, k: Builder) -> None:
        x, out = k.binding("source", self.source), k.binding("result", self.result)
        kind = "sum" if self.kind == "mean" else self.kind
        for line in self.lines.walk(k):
            if kind == "sum" and self.source == self.result == I64:
                line.store_summary(out, self._sum_in_halves(k, line, x))
                continue
            if kind == "sum" and self.source.itemsize == 1:
                total = line.sum_bytes(x, self.accumulator)
            else:
                total = fold(line, kind, lambda step: step.load(x).astype(self.accumulator), self.accumulator)
            line.store_summary(out, self._finish(k, total).astype(self.result))

    def _finish(self, k: Builder, total: Vector) -> Vector:
        count = k.value(k.extent(self.count))
        if quantized := self.requantization:
            steps = (total - count.astype(total.dtype) * quantized.source_zero_point).astype(F32)
            scale = quantized.scale / k.max(count, 1).astype(F32) if self.kind == "mean" else quantized.scale
            stored = k.round(k.fma(steps, scale, float(quantized.zero_point)))
            return narrow(k, k.select(count > 0, stored, 0.0) if self.kind == "mean" else stored, 0, self.result)
        if self.boolean:
            return k.min(total, 1)  # The least of no bytes is 255.
        if self.kind == "mean":
            return total / count.astype(F32) if total.dtype == F32 else total.truncated_quotient(k.max(count, 1))
        return k.saturate(total, self.result) if self.kind == "sum" and self.result.kind in "iu" else total

    def _sum_in_halves(self, k: Builder, line: Line, x: Pointer) -> Vector:
        """A sum of int64 values needs more bits, so their halves are summed apart."""
        low = fold(line, "sum", lambda step: step.load(x) & _LOW_HALF, I64)
        high = fold(line, "sum", lambda step: step.load(x) >> 32, I64) + (low >> 32)
        low &= _LOW_HALF
        if self.kind == "sum":
            fitted = k.saturate(high, I32).astype(I64)
            return (fitted << 32) | k.select(high == fitted, low, ~(high >> 63) & _LOW_HALF)
        count = k.max(k.value(k.extent(self.count)), 1)
        rest = ((high % count) << 32) | low
        floor = ((high // count) << 32) + rest // count
        return floor + ((floor < 0) & (rest % count != 0)).astype(I64)


@frozen
class CumulativeSumKernel(Kernel):
    lines: Columns | GroupedRows
    dtype: DType
    exclusive: bool
    reverse: bool

    def emit(self, k: Builder) -> None:
        x, out = k.binding("source", self.dtype), k.binding("result", self.dtype)
        depth, lanes = k.extent(self.lines.depth), self.lines.lanes
        times = _SCALAR_STEPS if lanes == 1 else 1
        for line in self.lines.walk(k):
            starts = [0] if isinstance(line, Column) else line.starts()
            totals = [k.variable(k.constant(0, self.dtype, lanes)) for _ in starts]
            for indices in _unrolled(k, depth, times):
                if len(starts) > 1:  # No CPU foresees several short runs.
                    for tensor in (x, out):
                        tensor.prefetch(starts[0] + (indices[0] + depth) * len(starts) + _ELEMENTS_AHEAD)
                for index, (start, total) in itertools.product(indices, zip(starts, totals, strict=True)):
                    at = depth - 1 - index if self.reverse else index
                    step = line.step(at) if isinstance(line, Column) else LineStep(k, start + at, at, 1, 1)
                    before = total.value
                    total.value = before + step.load(x)
                    step.store(out, before if self.exclusive else total.value)


def _unrolled(k: Builder, count: Index, times: int) -> Iterator[list[Index]]:
    """The indices of each round of a loop."""
    whole = count - count % times
    if not isinstance(whole, int) or whole:
        with k.loop(0, whole, times) as first:
            yield [first + step for step in range(times)]
    if times > 1 and (not isinstance(count, int) or count > whole):
        with k.loop(whole, count) as index:
            yield [index]
