"""What a tile's sums start from, and how they become results.

A panel begins with `header_rows` rows of one word per column, whose meaning each class defines.
"""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, TypeAlias

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.frozen import frozen, frozen_with_keywords
from iree_core.compiler.machine.tile import Depth, Lookahead, Reader, Sums, Tile
from iree_core.dtypes import F16, F32, F64, I8, I32, I64, DType
from iree_core.tuples import NamedTuple

_MOST_UNROLLED_STEPS = 8
_FLOAT64_EXPONENT = 0x7FF << 52

Starter: TypeAlias = Callable[[Index], list[Vector]]
"""Gives the sums of the tile's row with this index before any product is added."""

Finisher: TypeAlias = Callable[[Index, Sequence[Vector]], list[Vector]]
"""Turns the sums of the tile's row with this index into results: float32, or wider lanes for an integer type.

The results may come in fewer and longer vectors than the sums.
"""


class Rows(NamedTuple):
    """The activations of one tile."""

    pointers: Sequence[Pointer]
    depth: Depth
    numbers: Sequence[Index] = ()  # Of the rows or the images, where those were quantised one by one.
    scales: Pointer | None = None  # Of narrowed floats.


class Panel(NamedTuple):
    header: Pointer
    weights: Pointer


@frozen
class Numerics:
    header_rows: ClassVar[int]
    pads_with_zero_point: ClassVar[bool] = False

    @property
    def term_words(self) -> int:
        """How many words for each row depend on the row alone, and so serve all panels."""
        return 0

    @property
    def saturates(self) -> bool:
        """Whether results may lie outside their integer type, and are to be clamped to it."""
        return False

    def padding(self, k: Builder, dtype: DType) -> Vector:
        """The activation that stands for zero."""
        return k.constant(0, dtype)

    def row_terms(self, k: Builder, tile: Tile, rows: Rows) -> Pointer | None:
        if not self.term_words:
            return None
        terms = k.stack(I32, 2 * tile.rows)
        self.write_row_terms(k, tile, rows, terms)
        return terms

    def write_row_terms(self, k: Builder, tile: Tile, rows: Rows, terms: Pointer) -> None:
        """May write as many words as the next power of two of rows has."""

    def multiply(
        self,
        k: Builder,
        tile: Tile,
        rows: Rows,
        terms: Pointer | None,
        panels: Sequence[Panel],
        ahead: Lookahead | None,
    ) -> Sums:
        weights = [panel.weights for panel in panels]
        return tile.accumulate(k, self.start(k, tile, terms, panels), rows.pointers, weights, rows.depth, ahead)

    def start(self, k: Builder, tile: Tile, terms: Pointer | None, panels: Sequence[Panel]) -> Sums:
        starters = [self.starter(k, tile, terms, panel.header) for panel in panels]
        return [[value for start in starters for value in start(row)] for row in range(tile.rows)]

    def starter(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Starter:
        start = tile.load_columns(panel)
        return lambda _: start

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        raise NotImplementedError


def _header(tile: Tile, panel: Pointer, row: int, dtype: DType) -> list[Vector]:
    return tile.load_columns(panel.view(dtype) + row * tile.columns)


def _double_header(k: Builder, tile: Tile, panel: Pointer, row: int, dtype: DType) -> list[Vector]:
    """64-bit values, whose low and high halves are in this row and the next."""
    halves = zip(_header(tile, panel, row, I32), _header(tile, panel, row + 1, I32), strict=True)
    return [k.interleave(pair).view(dtype) for pair in halves]


def float_bits(number: float) -> int:
    """A float32 as the integer that a push constant can hold."""
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.int32))


def _from_bits(k: Builder, bits: Extent) -> Vector:
    return k.value(k.extent(bits)).astype(I32).view(F32)


@frozen_with_keywords
class _Clamped(Numerics):
    """The bounds are the bits of float32 numbers, so that they can be pushed. There may be only the lower one."""

    bounds: tuple[Extent, ...] | None = None

    def clamper(self, k: Builder) -> Callable[[Vector], Vector]:
        if self.bounds is None:
            return lambda value: value
        low, *high = (_from_bits(k, bits) for bits in self.bounds)
        return lambda value: k.clamp(value, low, high[0] if high else math.inf)


@frozen
class Floating(_Clamped):
    """Header: the bias."""

    header_rows = 1

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        clamp = self.clamper(k)
        return lambda _, sums: [clamp(total) for total in sums]


@frozen
class Requantized(_Clamped):
    """Exact int32 sums, scaled in float32 and rounded to even. The bounds apply before the zero point is added.

    Header: the bias less the share of the input's zero point, and the scale. Where packed weights still hold a
    `weight_zero_point`, its product with the sum of each row is taken off.
    """

    header_rows = 2
    pads_with_zero_point = True

    input_zero_point: Extent
    output_zero_point: Extent
    weight_zero_point: Extent | None = None

    @property
    def saturates(self) -> bool:
        return self.bounds is None

    def padding(self, k: Builder, dtype: DType) -> Vector:
        return k.value(k.extent(self.input_zero_point)).astype(dtype)

    @property
    def term_words(self) -> int:
        return int(self.weight_zero_point is not None)

    def write_row_terms(self, k: Builder, tile: Tile, rows: Rows, terms: Pointer) -> None:
        if self.weight_zero_point is None:
            return
        product, lanes, length = tile.product, k.target.lanes(I8), rows.depth.length
        sums = [k.variable(k.constant(0, I32, k.target.lanes(I32))) for _ in rows.pointers]
        with rows.depth.runs(k, rows.pointers) as (starts, run), k.loop(0, length, lanes) as offset:
            live, ones = length - offset if k.target.has_masks else None, k.constant(1, I8, lanes)
            if live is None:  # The rows have been staged, with slack.
                ones = k.select(k.lane_mask(lanes, length - offset), ones, 0)
            for row, total in zip(starts, sums, strict=True):
                total.value = k.multiply_add(product, total.value, row.load(run + offset, lanes, live), ones)
        totals = k.reduce_each([total.value for total in sums], operator.add)
        whole = k.slice(totals, 0, 1 << (tile.rows - 1).bit_length())
        terms.store(0, whole * k.value(k.extent(self.weight_zero_point)).astype(I32))

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        scales, clamp = _header(tile, panel, 1, F32), self.clamper(k)
        zero_point = k.value(k.extent(self.output_zero_point)).astype(I32)

        def finish(row: Index, sums: Sequence[Vector]) -> list[Vector]:
            if terms is not None and self.term_words:
                term = terms.load(row)
                sums = [total - term for total in sums]
            scaled = (total.astype(F32) * scale for total, scale in zip(sums, scales, strict=True))
            return k.round_and_offset(map(clamp, scaled), zero_point)

        return finish


class Blocks(NamedTuple):
    """Weights that have a scale for each so many. After the header, a panel has a row of them for each block."""

    size: int
    scales: DType


def _sum_blocks(
    k: Builder,
    tile: Tile,
    rows: Rows,
    panels: Sequence[Panel],
    block: int,
    initial: Sums,
    add: Callable[[], Callable[[int, Vector, Vector], Vector]],
    ahead: Lookahead | None,
) -> Sums:
    """Sums `block` products at a time. For each block, `add()(vector, total, sum)` folds those into the totals."""
    reader = Reader(k, tile, [panel.weights for panel in panels])
    totals = [[k.variable(value) for value in row] for row in initial]
    length, steps = rows.depth.length, block // tile.product.per_word
    is_scaled = initial[0][0].dtype == F32  # Then every block is whole.
    unroll = math.gcd(steps // tile.step_words, _MOST_UNROLLED_STEPS // tile.step_words or 1) if is_scaled else 1
    with rows.depth.runs(k, rows.pointers, reader) as (starts, run), k.loop(0, length, block) as start:
        pointers = [row + (run + start) for row in starts]
        depth = Depth(block if is_scaled else k.min(length - start, block))
        later = ahead and ahead._replace(start=ahead.start + start // tile.product.per_word * ahead.step_bytes)
        zeros = tile.zeros(k, tile.product.word)
        sums, fold = replace(tile, unroll=unroll).multiply(k, zeros, pointers, reader, depth, later), add()
        for row_totals, row_sums in zip(totals, sums, strict=True):
            for vector, (total, part) in enumerate(zip(row_totals, row_sums, strict=True)):
                total.value = fold(vector, total.value, part)
    return [[total.value for total in row] for row in totals]


def _sum_scaled_blocks(
    k: Builder,
    tile: Tile,
    rows: Rows,
    panels: Sequence[Panel],
    header_rows: int,
    blocks: Blocks,
    initial: Sums,
    ahead: Lookahead | None,
) -> Sums:
    cursors = [k.variable((panel.header + header_rows * tile.columns).view(blocks.scales)) for panel in panels]

    def add_next_block() -> Callable[[int, Vector, Vector], Vector]:
        scales = [scale.astype(F32) for cursor in cursors for scale in tile.load_columns(cursor.value)]
        if tile.format.gain_bits:
            scales = [scale * 2.0**-tile.format.gain_bits for scale in scales]
        for cursor in cursors:
            cursor.value += tile.columns
        return lambda vector, total, part: k.fma(part.astype(F32), scales[vector], total)

    return _sum_blocks(k, tile, rows, panels, block=blocks.size, initial=initial, add=add_next_block, ahead=ahead)


@frozen
class ScaledWeights(_Clamped):
    """Floats times integer weights, whose scales are applied to the sums. Header: the bias and the scale."""

    header_rows = 2

    blocks: Blocks | None = None

    def starter(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Starter:
        return lambda _: [k.constant(0, F32, lanes) for lanes in tile.widths]

    def multiply(
        self,
        k: Builder,
        tile: Tile,
        rows: Rows,
        terms: Pointer | None,
        panels: Sequence[Panel],
        ahead: Lookahead | None,
    ) -> Sums:
        if self.blocks is None:
            return super().multiply(k, tile, rows, terms, panels, ahead)
        return _sum_scaled_blocks(
            k, tile, rows, panels, self.header_rows, self.blocks, initial=tile.zeros(k, F32), ahead=ahead
        )

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        biases, scales, clamp = _header(tile, panel, 0, F32), _header(tile, panel, 1, F32), self.clamper(k)
        return lambda _, sums: [clamp(k.fma(*operands)) for operands in zip(sums, scales, biases, strict=True)]


@frozen
class Rescaled(_Clamped):
    """Narrowed floats. Header: the bias, and what one unit of the column's weights is worth."""

    header_rows = 2

    def row_terms(self, k: Builder, tile: Tile, rows: Rows) -> Pointer | None:
        return rows.scales

    def starter(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Starter:
        return lambda _: [k.constant(0, tile.product.word, lanes) for lanes in tile.widths]

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        assert terms is not None
        biases, units, clamp = _header(tile, panel, 0, F32), _header(tile, panel, 1, F32), self.clamper(k)
        return lambda row, sums: [
            clamp(k.fma(total.astype(F32) * unit, k.slice(terms.broadcast(row, tile.widths[0]), 0, unit.lanes), bias))
            for total, unit, bias in zip(sums, units, biases, strict=True)
        ]


@frozen
class Unfinished(Numerics):
    """float16 sums as they are. The epilogue scales them, and adds the bias."""

    header_rows = 0

    def starter(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Starter:
        return lambda _: [k.constant(0, F16, lanes) for lanes in tile.widths]

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        return lambda _, sums: list(sums)


class Rounding(enum.Enum):
    """How the sums of int16 activations become results. Which of its ways LiteRT takes depends on the bias's type."""

    SHORT = enum.auto()  # A 15-bit multiplier and a shift, with halves rounded up.
    TWICE = enum.auto()  # A 31-bit multiplier and a shift, each rounded with halves up.
    REAL = enum.auto()  # A float64 factor, with halves rounded away from zero.


@frozen
class Wide(Numerics):
    """int16 activations: int64 sums, scaled as `rounding` says.

    Header: the low and the high half of the bias, and then the short multiplier and its shift, or else the halves of a
    float64 factor. With `in_blocks`, products are summed in int32 first, which int16 weights do not allow.
    """

    header_rows = 4
    block: ClassVar[int] = 256  # So many products of int16 and int8 cannot overflow int32.
    largest_sum: ClassVar[int] = 2**51  # Of those that become float64.

    in_blocks: bool
    low: Extent
    high: Extent
    rounding: Rounding = Rounding.SHORT

    def starter(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Starter:
        start = _double_header(k, tile, panel, 0, I64)
        return lambda _: start

    def multiply(
        self,
        k: Builder,
        tile: Tile,
        rows: Rows,
        terms: Pointer | None,
        panels: Sequence[Panel],
        ahead: Lookahead | None,
    ) -> Sums:
        if not self.in_blocks:
            return super().multiply(k, tile, rows, terms, panels, ahead)

        def add(vector: int, total: Vector, part: Vector) -> Vector:
            return total + part.astype(I64)

        return _sum_blocks(
            k, tile, rows, panels, self.block, initial=self.start(k, tile, terms, panels), add=lambda: add, ahead=None
        )

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        if self.rounding is not Rounding.SHORT:
            factors = _double_header(k, tile, panel, 2, F64)
            return lambda _, sums: [self._scaled(k, *pair) for pair in zip(sums, factors, strict=True)]
        multipliers, shifts = ([word.astype(I64) for word in _header(tile, panel, row, I32)] for row in (2, 3))
        low, high = k.extent(self.low), k.extent(self.high)
        return lambda _, sums: [
            k.clamp((total * multiplier + (1 << (shift - 1))) >> shift, low, high).astype(I32)
            for total, multiplier, shift in zip(sums, multipliers, shifts, strict=True)
        ]

    def _scaled(self, k: Builder, total: Vector, factor: Vector) -> Vector:
        # Few vector units convert int64, but at this magnitude a float64's last bit is 1.
        magnitude = np.float64(3 * self.largest_sum)
        scaled = ((total + int(magnitude.view(I64))).view(F64) - float(magnitude)) * factor
        if self.rounding is Rounding.REAL:
            rounded = k.round_away(scaled)
        else:
            # Rounding before the shift adds half a unit there, which comes to the factor's leading power of two.
            leading = (factor.view(I64) & _FLOAT64_EXPONENT).view(F64)
            rounded = k.floor(scaled + (k.select(leading < 0.5, leading, 0.0) + 0.5))
        low, high = (k.value(k.extent(bound)).astype(F64) for bound in (self.low, self.high))
        return k.clamp(rounded, low, high).astype(I32)


@frozen
class Dequantized(_Clamped):
    """Float results from activations that were quantised at run time, by row or by image.

    Header: the sum of the weights, their scale and the bias. Where the weights have `blocks`, the sum is a scaled
    float. `shift` is what staging adds to the activations.
    """

    header_rows = 3
    pads_with_zero_point = True

    shift: int
    blocks: Blocks | None = None
    symmetric: bool = False  # How the activations are to be quantised.

    def _range(self, k: Builder, index: Index) -> Pointer:
        """The scale, and then the zero point."""
        return k.binding("ranges", I32) + 2 * index

    def padding(self, k: Builder, dtype: DType) -> Vector:
        return self._range(k, k.workgroup(2)).load(1).astype(dtype)

    @property
    def term_words(self) -> int:
        return 2

    def write_row_terms(self, k: Builder, tile: Tile, rows: Rows, terms: Pointer) -> None:
        for position, row in enumerate(rows.numbers):
            found = self._range(k, row)
            terms.store(2 * position, found.load(0))
            terms.store(2 * position + 1, -(found.load(1) + self.shift))

    def starter(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Starter:
        assert terms is not None
        dtype = I32 if self.blocks is None else F32
        weight_sums = _header(tile, panel, 0, dtype)

        def start(row: Index) -> list[Vector]:
            offset = terms.load(2 * row + 1).astype(dtype)
            return [total * offset for total in weight_sums]

        return start

    def multiply(
        self,
        k: Builder,
        tile: Tile,
        rows: Rows,
        terms: Pointer | None,
        panels: Sequence[Panel],
        ahead: Lookahead | None,
    ) -> Sums:
        if self.blocks is None:
            return super().multiply(k, tile, rows, terms, panels, ahead)
        initial = self.start(k, tile, terms, panels)
        return _sum_scaled_blocks(k, tile, rows, panels, self.header_rows, self.blocks, initial, ahead)

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        assert terms is not None
        scales, biases, clamp = _header(tile, panel, 1, F32), _header(tile, panel, 2, F32), self.clamper(k)

        def finish(row: Index, sums: Sequence[Vector]) -> list[Vector]:
            row_scale = terms.view(F32).load(2 * row)
            columns = zip(sums, scales, biases, strict=True)
            if self.symmetric:  # Rounded as in TFLite's built-in kernel, the only one that it has for this.
                return [clamp(total.astype(F32) * (row_scale * scale) + bias) for total, scale, bias in columns]
            return [clamp(k.fma(total.astype(F32) * row_scale, scale, bias)) for total, scale, bias in columns]

        return finish
