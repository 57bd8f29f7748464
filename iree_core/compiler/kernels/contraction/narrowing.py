"""Rounds rows of floats to 16 bits, each under a scale of its own.

A row is scaled to a fixed Euclidean norm, as each column of weights is. By Cauchy and Schwarz, no sum of their products
can then pass the product of the two norms, at any depth. Nothing but the row itself has a say in its scale.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.dtypes import F16, F32, F64, I16, I32, DType
from iree_core.tuples import NamedTuple

MOST_DEPTH = 1 << 14
"""The error grows with the root of the depth. Up to here it stays below that of bfloat16."""


class Norms(NamedTuple):
    row: float
    column: float
    largest: float  # Of a weight.


NORMS = {I16: Norms(32_700, 65_400, 32_767), F16: Norms(4096, 8, 8)}
"""Rounding adds at most 64 to a norm of integers, and sums of float16 keep a bit to spare."""

_LEAST_UNSCALED = 0.125  # The norm of a row whose float16 products are still normal numbers.
_BIAS = 127  # Of the exponent of a float32.
_LEAST_SQUARES = 1e-30  # Below it, squares that were flushed to zero might matter.
_INFINITE = 2.0**200  # What stands for an infinity among float64 numbers. Beside it, any float32 rounds to zero.


class Piece(NamedTuple):
    """Some consecutive elements of one of the rows, and what stores them once they are narrow."""

    position: int
    values: Vector
    store: Callable[[Vector], None]


class Group(NamedTuple):
    """A few rows, and where to store for each what one unit of its elements is worth.

    `walk(first, count)` loops over all elements of so many rows. A piece has one or two vectors, filled up with zeros.
    """

    walk: Callable[[Index, int], Iterator[Piece]]
    scales: Pointer
    is_moderate: bool = False  # Whatever would be an unusual row may count as zeros.


def narrow_rows(k: Builder, dtype: DType, groups: Index, size: int, group_at: Callable[[Index], Group]) -> None:
    """Narrows so many groups of `size` rows. Each is measured a round early, because its scales take long to find."""
    pitch = _padded(size)
    factors = k.stack(F32, 2 * pitch)
    if isinstance(groups, int) and groups == 1:
        _measure(k, dtype, size, group_at(0), factors)
        _convert(k, dtype, size, group_at(0), factors)
        return
    with k.loop(groups + 1) as number:
        with k.if_(number < groups):
            _measure(k, dtype, size, group_at(number), factors + (number & 1) * pitch)
        with k.if_(number > 0):
            _convert(k, dtype, size, group_at(number - 1), factors + (~number & 1) * pitch)


def _padded(size: int) -> int:
    """Vectors with other numbers of lanes are slow. The last row stands in for the missing ones."""
    return 1 << (size - 1).bit_length()


def _measure(k: Builder, dtype: DType, size: int, group: Group, factors: Pointer) -> None:
    """The factor of an unusual row is zero."""
    lanes = k.target.lanes(F32)
    squares = [k.variable(k.constant(0, F32, lanes)) for _ in range(size)]
    for position, values, store in group.walk(0, size):
        if dtype == F16:  # Most rows need no other scale.
            store(values.astype(F16))
        for part in k.split(values, lanes):
            squares[position].value = k.fma(part, part, squares[position].value)
    totals = k.reduce_each([squares[min(row, size - 1)].value for row in range(_padded(size))], operator.add)
    if dtype == F16:  # Floats lose nothing to a smaller norm, so the next power of two does, without a root.
        exponents = (totals.view(I32) >> 24) + (_BIAS // 2 + 2 - int(math.log2(NORMS[F16].row)))
        exponents = k.select((totals > _LEAST_UNSCALED**2) & (totals < NORMS[F16].row ** 2), _BIAS, exponents)
        units, inverses = ((each << 23).view(F32) for each in (exponents, 2 * _BIAS - exponents))
    else:
        units = k.sqrt(totals) * (1 / NORMS[dtype].row)
        inverses = 1.0 / units
    group.scales.store(0, units, size)
    factors.store(0, k.select((totals > _LEAST_SQUARES) & (totals < math.inf), inverses, 0.0))


def _convert(k: Builder, dtype: DType, size: int, group: Group, factors: Pointer) -> None:
    found = factors.load(0, _padded(size))
    with k.if_(k.any(found != 1) if dtype == F16 else True):
        held = [factors.broadcast(row, k.target.lanes(F32)) for row in range(size)]
        for position, values, store in group.walk(0, size):
            store(scaled(k, values, k.concat([held[position]] * (values.lanes // held[position].lanes)), dtype))
        if not group.is_moderate:
            with k.if_(k.any(found == 0)), k.loop(size) as row, k.if_(factors.load(row) == 0):
                _narrow_unusual_row(k, dtype, lambda: group.walk(row, 1), group.scales + row)


def scaled(k: Builder, values: Vector, factor: Vector, dtype: DType) -> Vector:
    return (values * factor).astype(F16) if dtype == F16 else k.scale_to_shorts(values, factor)


def _narrow_unusual_row(k: Builder, dtype: DType, pieces: Callable[[], Iterator[Piece]], scale: Pointer) -> None:
    """One whose squares leave the range of float32. If it is all zeros, it is done already.

    A single infinity keeps its sign and makes the scale infinite. Several may cancel, and so count as a NaN.
    """
    lanes = k.target.lanes(F64)

    def widened(values: Vector) -> Vector:
        return k.clamp(values.astype(F64), -_INFINITE, _INFINITE)

    squares = k.variable(k.constant(0, F64, lanes))
    for piece in pieces():
        for part in k.split(widened(piece.values), lanes):
            squares.value = k.fma(part, part, squares.value)
    total = k.reduce(squares.value, operator.add)
    with k.if_(total != 0):
        unit = k.sqrt(total) * (1 / NORMS[dtype].row)
        scale.store(0, k.select(total < 1.5 * _INFINITE**2, unit, math.nan).astype(F32))
        factor = 1.0 / unit
        for _, values, store in pieces():
            store(scaled(k, (widened(values) * factor).astype(F32), k.value(1.0), dtype))
