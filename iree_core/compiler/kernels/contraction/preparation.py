"""Kernels that prepare activations in a dispatch of their own."""

from __future__ import annotations

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.numerics import Numerics
from iree_core.compiler.kernels.contraction.staging import Span, Staging
from iree_core.dtypes import F32, I8, I16, I32

_LOW, _HIGH = -128.0, 127.0


@frozen
class StageImages(Kernel):
    """Stages whole images, one line (workgroup axis 1) of one image (axis 2) at a time.

    `lines` and `elements` are the fields of a `Span`.
    """

    staging: Staging
    numerics: Numerics
    lines: tuple[Extent, Extent, Extent]
    elements: tuple[Extent, Extent, Extent]

    def emit(self, k: Builder) -> None:
        lines, elements = Span(*map(k.extent, self.lines)), Span(*map(k.extent, self.elements))
        image = k.binding("source", self.staging.source) + k.workgroup(2) * lines.size * elements.size
        target = k.binding("result", self.staging.staged)
        target += (k.workgroup(2) * lines.count + k.workgroup(1)) * elements.count
        line = Span(lines.first + k.workgroup(1), 1, lines.size)
        padding = self.numerics.padding(k, self.staging.source)
        self.staging.copy_region(k, image, target, line, elements, padding, exact=True)


@frozen
class QuantizeRows(Kernel):
    """Quantises each row to int8 over its own range, which always includes zero.

    The range of a row is a float32 scale and an int32 zero point.
    """

    rows: Extent
    length: Extent
    block: Extent  # Rows per workgroup.
    symmetric: bool
    staging: Staging  # From int8 to what is stored.

    def emit(self, k: Builder) -> None:
        length, block = k.extent(self.length), k.extent(self.block)
        lanes = k.target.lanes(I8)
        ahead = k.select(length * F32.itemsize <= k.target.l1_bytes, length, 0)  # A longer row would evict itself.
        first = k.workgroup() * block
        with k.loop(first, k.min(first + block, k.extent(self.rows))) as row:
            x, quantized = (
                k.binding("source", F32) + row * length,
                k.binding("result", self.staging.staged) + row * length,
            )
            low, high = (k.variable(k.constant(0, F32, lanes)) for _ in range(2))
            for offset, live in k.chunks(length, lanes):
                values = x.load(offset, lanes, live)
                low.value, high.value = k.min(values, low.value), k.max(values, high.value)
            choose = _choose_symmetric_range if self.symmetric else _choose_range
            factor, scale, zero_point = choose(k, k.reduce(low.value, k.min), k.reduce(high.value, k.max))
            k.binding("ranges", F32).store(2 * row, scale)
            k.binding("ranges", I32).store(2 * row + 1, zero_point)
            for offset, live in k.chunks(length, lanes):
                for line in range(0, lanes, LINE_BYTES // F32.itemsize):  # Memory is otherwise idle in this pass.
                    x.prefetch(ahead + offset + line)
                scaled = x.load(offset, lanes, live) * factor
                steps = k.round_to_int(k.round_away(scaled) if self.symmetric else scaled)
                packed = k.pack_bytes(steps, k.broadcast(zero_point.astype(I16), lanes), I8)
                quantized.store(offset, self.staging.convert(k, packed), live)


def _choose_symmetric_range(k: Builder, low: Vector, high: Vector) -> tuple[Vector, Vector, Vector]:
    reach = k.max(-low, high)
    return k.select(reach == 0, 1.0, _HIGH / reach), reach / _HIGH, k.constant(0, I32)


def _choose_range(k: Builder, low: Vector, high: Vector) -> tuple[Vector, Vector, Vector]:
    """The steps per unit, the scale, and the zero point as seen from the end of the range that lies nearer to zero."""
    factor = k.select(low == high, 1.0, (_HIGH - _LOW) / (high - low))
    low, high = low * factor, high * factor
    zero_point = k.select((_LOW + low) + (_HIGH + high) > 0, _LOW - low, _HIGH - high)
    return factor, 1.0 / factor, k.round(k.select(zero_point > _LOW, k.min(zero_point, _HIGH), _LOW)).astype(I32)
