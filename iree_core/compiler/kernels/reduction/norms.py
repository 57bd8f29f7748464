"""L2 and local response normalisation."""

from __future__ import annotations

from iree_core.compiler.codegen import elementary
from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.reduction.folds import fold, narrow
from iree_core.compiler.kernels.reduction.lines import Lines, LineStep, LongRows
from iree_core.dtypes import F32, DType

_SMALLEST_NORM = 1e-6
_QUANTIZED_UNIT = 128.0


@frozen
class L2NormalizeKernel(Kernel):
    lines: Lines
    dtype: DType
    source_zero_point: int
    result_zero_point: int

    def emit(self, k: Builder) -> None:
        x, out = k.binding("source", self.dtype), k.binding("result", self.dtype)

        def element(step: LineStep) -> Vector:
            return step.load(x).astype(F32) - float(self.source_zero_point)

        def square(step: LineStep) -> Vector:
            value = element(step)
            return value * value

        for line in self.lines.walk(k):
            norm = k.max(k.sqrt(fold(line, "sum", square, F32)), _SMALLEST_NORM)
            factor = (1.0 if self.dtype == F32 else _QUANTIZED_UNIT) / norm
            for step in line.steps():
                value = element(step) * factor
                if self.dtype != F32:
                    value = narrow(k, k.round_away(value), self.result_zero_point, self.dtype)
                step.store(out, value)


@frozen
class LocalResponseKernel(Kernel):
    """The scratch memory holds the squares of a row between `radius` zeros, and one vector more."""

    rows: LongRows
    radius: int
    bias: float
    alpha: float
    beta: float

    def emit(self, k: Builder) -> None:
        x, out, squares = k.binding("source", F32), k.binding("result", F32), k.scratch(F32)
        lanes = self.rows.lanes
        with k.loop(k.extent(self.rows.depth) + 2 * self.radius + lanes) as index:
            squares.store(index, k.constant(0, F32))
        for line in self.rows.walk(k):
            for step in line.steps():
                value = step.load(x)
                squares.store(step.position + self.radius, value * value)
            for step in line.steps():
                total = k.variable(k.constant(0, F32, lanes))
                with k.loop(2 * self.radius + 1) as tap:
                    total.value += squares.load(step.position + tap, lanes)
                step.store(out, self._damped(k, step.load(x), k.fma(total.value, self.alpha, self.bias)))

    def _damped(self, k: Builder, x: Vector, base: Vector) -> Vector:
        if self.beta == 0.5:
            return x / k.sqrt(base)
        if self.beta == 0.75:
            root = k.sqrt(base)
            return x / (root * k.sqrt(root))
        return x * elementary.power(k, base, k.constant(-self.beta, F32))
