"""Kernels that find where the extreme values are."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.reduction.folds import fold
from iree_core.compiler.kernels.reduction.lines import Line, Lines, LineStep
from iree_core.dtypes import F32, I8, I32, U8, DType

_NOWHERE = 2**31 - 1
LOWEST_RANK = -(2**31)


@frozen
class ArgExtremeKernel(Kernel):
    """If `key` names an unsigned type, it holds a byte and its position, and one pass over such keys is enough."""

    lines: Lines
    largest: bool
    source: DType
    result: DType
    key: DType | None

    def emit(self, k: Builder) -> None:
        x, out = k.binding("source", self.source), k.binding("result", self.result)
        for line in self.lines.walk(k):
            found = self._in_two_passes(k, line, x) if self.key is None else self._by_key(line, x, self.key)
            line.store_summary(out, found.astype(self.result))

    def _by_key(self, line: Line, x: Pointer, dtype: DType) -> Vector:
        position_bits = 8 * (dtype.itemsize - 1)
        best_first = (0x80 if self.source == I8 else 0) ^ (0xFF if self.largest else 0)

        def key(step: LineStep) -> Vector:
            return (step.load(x).view(U8).astype(dtype) << position_bits) ^ (
                step.positions(dtype) | best_first << position_bits
            )

        return fold(line, "min", key, dtype) & ((1 << position_bits) - 1)

    def _in_two_passes(self, k: Builder, line: Line, x: Pointer) -> Vector:
        def rank(step: LineStep) -> Vector:
            values = step.load(x)
            return rank_of(k, values if self.largest else -values) if self.source == F32 else values

        kind, dtype = ("max", I32) if self.source == F32 else ("max" if self.largest else "min", self.source)
        best = fold(line, kind, rank, dtype)
        first = fold(line, "min", lambda step: k.select(rank(step) == best, step.positions(I32), _NOWHERE), I32)
        return k.select(first == _NOWHERE, 0, first)


def rank_of(k: Builder, x: Vector) -> Vector:
    """An int32 that orders as `x` does, with both zeros equal and NaN lowest."""
    if x.dtype != F32:
        return x.astype(I32)
    magnitude = abs(x).view(I32)
    return k.select(x != x, LOWEST_RANK, k.select(x.view(I32) < 0, -magnitude, magnitude))
