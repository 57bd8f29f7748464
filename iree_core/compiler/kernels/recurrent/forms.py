"""The number formats of a recurrent layer's matrix products.

A panel of weights begins with `header_rows` rows of one word per column, whose meaning each form defines.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.narrowing import Group, Piece, narrow_rows
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.recurrent.fixed_point import Factor
from iree_core.dtypes import F32, F64, I8, I16, I32, DType


@frozen
class Form:
    header_rows: ClassVar[int]
    values: ClassVar[DType] = F32
    sums: ClassVar[DType] = F32
    vectors: ClassVar[DType] = F32  # Weights that are applied element by element.

    def stage(self, k: Builder, source: Pointer, row: Pointer, depth: Index) -> None:
        """Converts `source` to what a tile multiplies. A few words before `row` are free for notes."""
        raise NotImplementedError

    def finish(self, k: Builder, total: Vector, header: Sequence[Vector], row: Pointer) -> Vector:
        """A sum of products, scaled and with its bias: float32 or int32 lanes."""
        raise NotImplementedError


@frozen
class Floating(Form):
    """Header: the bias. Rows are read where they are."""

    header_rows = 1

    def finish(self, k: Builder, total: Vector, header: Sequence[Vector], row: Pointer) -> Vector:
        return total + header[0].view(F32)


@frozen
class Narrow(Form):
    """Each row of floats is rounded to 16 bits. Header: the bias, and what a unit of the weights is worth."""

    header_rows = 2
    _SCALE_AT: ClassVar[int] = -1

    def stage(self, k: Builder, source: Pointer, row: Pointer, depth: Index) -> None:
        lanes = 2 * k.target.lanes(F32)

        def walk(first: Index, count: int) -> Iterator[Piece]:
            for offset, live in k.chunks(depth, lanes):
                yield Piece(0, source.load(offset, lanes, live), partial(row.store, offset))

        narrow_rows(k, row.dtype, 1, 1, lambda _: Group(walk, row.view(F32) + self._SCALE_AT))

    def finish(self, k: Builder, total: Vector, header: Sequence[Vector], row: Pointer) -> Vector:
        biases, units = (words.view(F32) for words in header)
        return k.fma(total.astype(F32) * units, row.view(F32).load(self._SCALE_AT), biases)


@frozen
class Hybrid(Form):
    """Each row of floats is quantised on its own. Header: the sum of the weights, their scale, and the bias."""

    header_rows = 3
    _SCALE_AT: ClassVar[int] = -1
    _ZERO_POINT_AT: ClassVar[int] = -2

    staging: Staging
    asymmetric: bool

    def stage(self, k: Builder, source: Pointer, row: Pointer, depth: Index) -> None:
        lanes = k.target.lanes(F32)
        low, high = (k.variable(k.constant(0, F32, lanes)) for _ in range(2))
        for offset, live in k.chunks(depth, lanes):
            x = source.load(offset, lanes, live)
            low.value, high.value = k.min(x, low.value), k.max(x, high.value)
        choose = _range_of_row if self.asymmetric else _range_around_zero
        scale, factor, zero_point = choose(k, low.value, high.value)
        row.view(F32).store(self._SCALE_AT, scale)
        row.view(I32).store(self._ZERO_POINT_AT, zero_point.astype(I32) + self.staging.shift)
        for offset, live in k.chunks(depth, lanes):
            steps = k.round_away(source.load(offset, lanes, live) * factor + zero_point)
            row.store(offset, self.staging.convert(k, k.saturate(k.round_to_int(steps), I8)))

    def finish(self, k: Builder, total: Vector, header: Sequence[Vector], row: Pointer) -> Vector:
        weight_sums, scales, biases = header
        centred = total - weight_sums * row.view(I32).load(self._ZERO_POINT_AT)
        return k.fma(centred.astype(F32), scales.view(F32) * row.view(F32).load(self._SCALE_AT), biases.view(F32))


def _range_around_zero(k: Builder, low: Vector, high: Vector) -> tuple[Vector, Vector, Vector]:
    """The scale, the steps per unit and the zero point, from the extremes of each lane."""
    reach = k.reduce(k.max(-low, high), k.max)
    reach = k.select(reach == 0, 127.0, reach)
    return reach / 127.0, 127.0 / reach, k.constant(0, F32)


def _range_of_row(k: Builder, low: Vector, high: Vector) -> tuple[Vector, Vector, Vector]:
    low, high = k.reduce(low, k.min).astype(F64), k.reduce(high, k.max).astype(F64)
    step = k.select(low == high, 1.0, (high - low) / 255.0)
    zero_point = k.select(128.0 - low / step < 127.0 + high / step, -128.0 - low / step, 127.0 - high / step)
    scale = step.astype(F32)
    return scale, 1.0 / scale, k.select(zero_point > -128.0, k.round_away(zero_point), -128.0).astype(F32)


@frozen
class Integer(Form):
    """Header: the bias less the share of the zero point, and the three words of a `Factor`."""

    header_rows = 4
    values = I8
    sums = I16
    vectors = I32

    staging: Staging

    def stage(self, k: Builder, source: Pointer, row: Pointer, depth: Index) -> None:
        self.staging.copy(k, source, row, depth)

    def finish(self, k: Builder, total: Vector, header: Sequence[Vector], row: Pointer) -> Vector:
        return Factor(*header[1:]).apply(k, total + header[0])
