"""Softmax and its logarithm."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.codegen import elementary
from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.reduction.folds import fold, narrow
from iree_core.compiler.kernels.reduction.lines import Line, Lines, LineStep
from iree_core.dtypes import F32, I16, I32, I64, DType


@frozen
class SoftmaxKernel(Kernel):
    """Works in float32 whatever the types. `beta`, which is positive, includes the input's scale."""

    lines: Lines
    logarithmic: bool
    beta: float
    source: DType
    result: DType
    result_scale: float = 1.0
    result_zero_point: int = 0

    def emit(self, k: Builder) -> None:
        for line in self.lines.walk(k):
            self._emit_line(k, line, k.binding("source", self.source), k.binding("result", self.result))

    def _emit_line(self, k: Builder, line: Line, x: Pointer, out: Pointer) -> None:
        largest = fold(line, "max", lambda step: step.load(x).astype(F32), F32, skips_nans=True)
        keeps_powers = self.result == F32 and not self.logarithmic

        def exponent(step: LineStep) -> Vector:
            difference = step.load(x).astype(F32) - largest
            return difference if self.beta == 1 else difference * self.beta

        def power(step: LineStep) -> Vector:
            value = elementary.exp_nonpositive(k, exponent(step))
            if keeps_powers:
                step.store(out, value)
            return value

        total = fold(line, "sum", power, F32)
        if self.logarithmic:
            log_total = elementary.log(k, total)
            for step in line.steps():
                value = exponent(step) - log_total
                step.store(out, value if self.result == F32 else self._stored(k, k.round(value / self.result_scale)))
            return
        factor = 1.0 / (total * self.result_scale)
        for step in line.steps():
            value = (step.load(out) if keeps_powers else power(step)) * factor
            step.store(out, self._stored(k, value if self.result.kind == "f" else k.floor(value + 0.5)))

    def _stored(self, k: Builder, value: Vector) -> Vector:
        if self.result.kind == "f":
            return value.astype(self.result)
        return narrow(k, value, self.result_zero_point, self.result)


@frozen
class Int16SoftmaxKernel(Kernel):
    """LiteRT's integer arithmetic, whose two interpolated tables are too coarse for floats to stand in for them.

    `multiplier` and `shift` map a distance from the maximum onto the table of exp, which spans [-10, 0].
    """

    lines: Lines
    multiplier: int
    shift: int
    exp_table: bytes
    inverse_table: bytes

    def emit(self, k: Builder) -> None:
        for line in self.lines.walk(k):
            self._emit_line(k, line, k.binding("source", I16), k.binding("result", I16))

    def _emit_line(self, k: Builder, line: Line, x: Pointer, out: Pointer) -> None:
        largest = fold(line, "max", lambda step: step.load(x), I16).astype(I32)

        def power(step: LineStep) -> Vector:
            value = _interpolate(k, self.exp_table, 32767 - self._rescale(k, largest - step.load(x).astype(I32)))
            step.store(out, value.astype(I16))
            return value

        total = k.max(fold(line, "sum", power, I32), 2)
        zeros = k.leading_zeros(total)
        mantissa = (((total << (zeros - 1)) >> 13) + 1) >> 1
        inverse = _interpolate(k, self.inverse_table, mantissa - (3 << 15))
        for step in line.steps():
            doubled = (step.load(out).astype(I32) * inverse) >> (30 - zeros)
            step.store(out, k.saturate((doubled + 1) >> 1, I16))

    def _rescale(self, k: Builder, distance: Vector) -> Vector:
        """The two roundings of a quantised multiplier, as they act on `-distance`."""
        left, right = max(self.shift, 0), max(-self.shift, 0)
        high = ((distance.astype(I64) << left) * self.multiplier + (2**30 - 1)) >> 31
        return k.min((high + ((1 << right) >> 1)) >> right, 65535).astype(I32)


def _interpolate(k: Builder, table: bytes, x: Vector) -> Vector:
    samples = np.frombuffer(table, I16)
    bases_and_slopes = k.table(np.stack([samples[:-1], np.diff(samples)], axis=1).view(I32))
    x = k.clamp(x, -32768, 32767)
    entry = bases_and_slopes.gather((x >> 7) + 256)
    return ((entry << 16) >> 16) + (((entry >> 16) * (x & 127) + 64) >> 7)
