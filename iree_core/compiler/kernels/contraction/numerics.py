"""What a tile's sums start from, and how they become results.

A panel begins with `header_rows` rows of one word per column, whose meaning each class defines.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import DType, f32, f64, i8, i32, i64
from iree_core.compiler.codegen.kernel import Extent
from iree_core.compiler.kernels.contraction.tile import Depth, Lookahead, Sums, Tile

_FLOAT64_EXPONENT = 0x7FF << 52

Finisher: TypeAlias = Callable[[Index, Sequence[Value]], list[Value]]
"""Turns the sums of the tile's row with this index into results: float32, or int32 lanes for an integer type."""


class Rows(NamedTuple):
    """The activations of one tile."""

    pointers: Sequence[Pointer]
    depth: Depth
    numbers: Sequence[Index] = ()  # Of the rows or the images, where those were quantised one by one.


@dataclass(frozen=True)
class Numerics:
    header_rows: ClassVar[int]
    bindings: ClassVar[int] = 0  # How many it reads, right after the activations.

    @property
    def saturates(self) -> bool:
        """Whether results may lie outside their integer type, and are to be clamped to it."""
        return False

    def padding(self, k: Builder, dtype: DType) -> Value:
        """The activation that stands for zero."""
        return k.constant(0, dtype)

    def row_terms(self, k: Builder, tile: Tile, rows: Rows) -> Pointer | None:
        """Whatever depends on the rows alone, and so serves all panels."""
        return None

    def multiply(
        self, k: Builder, tile: Tile, rows: Rows, terms: Pointer | None, panel: Pointer, ahead: Lookahead | None = None
    ) -> Sums:
        weights = panel + self.header_rows * tile.columns
        return tile.accumulate(k, self.start(k, tile, terms, panel), rows.pointers, weights, rows.depth, ahead)

    def start(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Sums:
        """The sums before any product is added."""
        return [tile.load_columns(panel)] * tile.rows

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        raise NotImplementedError


def _header(tile: Tile, panel: Pointer, row: int, dtype: DType) -> list[Value]:
    return tile.load_columns(panel.view(dtype) + row * tile.columns)


def _double_header(k: Builder, tile: Tile, panel: Pointer, row: int, dtype: DType) -> list[Value]:
    """64-bit values, whose low and high halves are in this row and the next."""
    halves = zip(_header(tile, panel, row, i32), _header(tile, panel, row + 1, i32), strict=True)
    return [k.interleave(pair).view(dtype) for pair in halves]


def float_bits(number: float) -> int:
    """A float32 as the integer that a push constant can hold."""
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.int32))


def _from_bits(k: Builder, bits: Extent) -> Value:
    return k.value(k.extent(bits)).astype(i32).view(f32)


@dataclass(frozen=True, kw_only=True)
class _Clamped(Numerics):
    """The bounds are the bits of float32 numbers, so that they can be pushed."""

    bounds: tuple[Extent, Extent] | None = None

    def _clamper(self, k: Builder) -> Callable[[Value], Value]:
        if self.bounds is None:
            return lambda value: value
        low, high = (_from_bits(k, bits) for bits in self.bounds)
        return lambda value: k.clamp(value, low, high)


@dataclass(frozen=True)
class Floating(_Clamped):
    """Header: the bias."""

    header_rows = 1

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        clamp = self._clamper(k)
        return lambda _, sums: [clamp(total) for total in sums]


@dataclass(frozen=True)
class Requantized(_Clamped):
    """Exact int32 sums, scaled in float32 and rounded to even. The bounds apply before the zero point is added.

    Header: the bias less the share of the input's zero point, and the scale. Where packed weights still hold a
    `weight_zero_point`, its product with the sum of each row is taken off.
    """

    header_rows = 2

    input_zero_point: Extent
    output_zero_point: Extent
    weight_zero_point: Extent | None = None

    @property
    def saturates(self) -> bool:
        return self.bounds is None

    def padding(self, k: Builder, dtype: DType) -> Value:
        return k.value(k.extent(self.input_zero_point)).astype(dtype)

    def row_terms(self, k: Builder, tile: Tile, rows: Rows) -> Pointer | None:
        if self.weight_zero_point is None:
            return None
        product, lanes, length = tile.product, k.target.lanes(i8), rows.depth.length
        sums = [k.variable(k.constant(0, i32, k.target.lanes(i32))) for _ in rows.pointers]
        with rows.depth.runs(k) as run, k.loop(0, length, lanes) as offset:
            ones = k.select(k.lane_mask(lanes, length - offset), k.constant(1, i8), 0)
            for row, total in zip(rows.pointers, sums, strict=True):
                total.value = product.multiply_add(k, total.value, row.load(run + offset, lanes), ones)
        totals = k.reduce_each([total.value for total in sums], operator.add)
        terms = k.stack(i32, 2 * tile.rows)
        whole = k.slice(totals, 0, 1 << (tile.rows - 1).bit_length())
        terms.store(0, whole * k.value(k.extent(self.weight_zero_point)).astype(i32))
        return terms

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        scales, clamp = _header(tile, panel, 1, f32), self._clamper(k)
        zero_point = k.value(k.extent(self.output_zero_point)).astype(i32)

        def finish(row: Index, sums: Sequence[Value]) -> list[Value]:
            if terms is not None:
                term = terms.load(row)
                sums = [total - term for total in sums]
            scaled = (total.astype(f32) * scale for total, scale in zip(sums, scales, strict=True))
            return [k.round_to_int(clamp(value)) + zero_point for value in scaled]

        return finish


def _sum_blocks(
    k: Builder,
    tile: Tile,
    rows: Rows,
    weights: Pointer,
    block: Index,
    initial: Sums,
    add: Callable[[Value, Value, Value], Value],
) -> Sums:
    """Sums `block` products at a time, and folds each such sum into a total: `add(total, sum, column word)`.

    In the panel, one word per column precedes the weights of each block.
    """
    cursor = k.variable(weights)
    totals = [[k.variable(value) for value in row] for row in initial]
    with rows.depth.runs(k) as run, k.loop(0, rows.depth.length, block) as start:
        words = cursor.value
        cursor.value += tile.columns + tile.words(tile.product.steps(block))
        pointers = [row + (run + start) for row in rows.pointers]
        depth = Depth(k.min(rows.depth.length - start, block))
        sums = tile.accumulate(k, tile.zeros(k, i32), pointers, words + tile.columns, depth)
        columns = tile.load_columns(words)
        for row_totals, row_sums in zip(totals, sums, strict=True):
            for total, part, word in zip(row_totals, row_sums, columns, strict=True):
                total.value = add(total.value, part, word)
    return [[total.value for total in row] for row in totals]


class Rounding(enum.Enum):
    """How the sums of int16 activations become results. Which of its ways LiteRT takes depends on the bias's type."""

    SHORT = enum.auto()  # A 15-bit multiplier and a shift, with halves rounded up.
    TWICE = enum.auto()  # A 31-bit multiplier and a shift, each rounded with halves up.
    REAL = enum.auto()  # A float64 factor, with halves rounded away from zero.


@dataclass(frozen=True)
class Wide(Numerics):
    """int16 activations: int64 sums, scaled as `rounding` says.

    Header: the low and the high half of the bias, and then the short multiplier and its shift, or else the halves of a
    float64 factor. A `block` of products is summed in int32 first, which int16 weights do not allow.
    """

    header_rows = 4
    longest_block: ClassVar[int] = 256  # So many products of int16 and int8 cannot overflow int32.
    largest_sum: ClassVar[int] = 2**51  # Of those that become float64.

    block: Extent | None
    low: Extent
    high: Extent
    rounding: Rounding = Rounding.SHORT

    def start(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Sums:
        return [_double_header(k, tile, panel, 0, i64)] * tile.rows

    def multiply(
        self, k: Builder, tile: Tile, rows: Rows, terms: Pointer | None, panel: Pointer, ahead: Lookahead | None = None
    ) -> Sums:
        if self.block is None:
            return super().multiply(k, tile, rows, terms, panel, ahead)
        weights = panel + self.header_rows * tile.columns
        initial, block = self.start(k, tile, terms, panel), k.extent(self.block)
        return _sum_blocks(k, tile, rows, weights, block, initial, lambda total, part, _: total + part.astype(i64))

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        if self.rounding is not Rounding.SHORT:
            factors = _double_header(k, tile, panel, 2, f64)
            return lambda _, sums: [self._scaled(k, *pair) for pair in zip(sums, factors, strict=True)]
        multipliers, shifts = ([word.astype(i64) for word in _header(tile, panel, row, i32)] for row in (2, 3))
        low, high = k.extent(self.low), k.extent(self.high)
        return lambda _, sums: [
            k.clamp((total * multiplier + (1 << (shift - 1))) >> shift, low, high).astype(i32)
            for total, multiplier, shift in zip(sums, multipliers, shifts, strict=True)
        ]

    def _scaled(self, k: Builder, total: Value, factor: Value) -> Value:
        # Few vector units convert int64, but at this magnitude a float64's last bit is 1.
        magnitude = np.float64(3 * self.largest_sum)
        scaled = ((total + int(magnitude.view(i64))).view(f64) - float(magnitude)) * factor
        if self.rounding is Rounding.REAL:
            rounded = k.round_away(scaled)
        else:
            # Rounding before the shift adds half a unit there, which comes to the factor's leading power of two.
            leading = (factor.view(i64) & _FLOAT64_EXPONENT).view(f64)
            rounded = k.floor(scaled + (k.select(leading < 0.5, leading, 0.0) + 0.5))
        low, high = (k.value(k.extent(bound)).astype(f64) for bound in (self.low, self.high))
        return k.clamp(rounded, low, high).astype(i32)


@dataclass(frozen=True)
class Dequantized(_Clamped):
    """Float results from activations that were quantised at run time, by row or by image.

    Header: the sum of the weights, their scale and the bias. With a scale for each `block` of weights, the sum is a
    scaled float. `shift` is what staging adds to the activations.
    """

    header_rows = 3
    bindings = 1

    shift: int
    block: Extent | None = None
    symmetric: bool = False  # How the activations are to be quantised.

    def _range(self, k: Builder, index: Index) -> Pointer:
        """The scale, and then the zero point."""
        return k.binding(1, i32) + 2 * index

    def padding(self, k: Builder, dtype: DType) -> Value:
        return self._range(k, k.workgroup(2)).load(1).astype(dtype)

    def row_terms(self, k: Builder, tile: Tile, rows: Rows) -> Pointer | None:
        terms = k.stack(i32, 2 * tile.rows)
        for position, row in enumerate(rows.numbers):
            found = self._range(k, row)
            terms.store(2 * position, found.load(0))
            terms.store(2 * position + 1, -(found.load(1) + self.shift))
        return terms

    def start(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Sums:
        assert terms is not None
        dtype = i32 if self.block is None else f32
        weight_sums = _header(tile, panel, 0, dtype)
        offsets = [terms.load(2 * row + 1).astype(dtype) for row in range(tile.rows)]
        return [[total * offset for total in weight_sums] for offset in offsets]

    def multiply(
        self, k: Builder, tile: Tile, rows: Rows, terms: Pointer | None, panel: Pointer, ahead: Lookahead | None = None
    ) -> Sums:
        initial, weights = self.start(k, tile, terms, panel), panel + self.header_rows * tile.columns
        if self.block is None:
            return tile.accumulate(k, initial, rows.pointers, weights, rows.depth, ahead)

        def add(total: Value, part: Value, scale: Value) -> Value:
            return k.fma(part.astype(f32), scale.view(f32), total)

        return _sum_blocks(k, tile, rows, weights, k.extent(self.block), initial, add)

    def finisher(self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer) -> Finisher:
        assert terms is not None
        scales, biases, clamp = _header(tile, panel, 1, f32), _header(tile, panel, 2, f32), self._clamper(k)

        def finish(row: Index, sums: Sequence[Value]) -> list[Value]:
            row_scale = terms.view(f32).load(2 * row)
            columns = zip(sums, scales, biases, strict=True)
            if self.symmetric:  # Rounded as in TFLite's built-in kernel, the only one that it has for this.
                return [clamp(total.astype(f32) * (row_scale * scale) + bias) for total, scale, bias in columns]
            return [clamp(k.fma(total.astype(f32) * row_scale, scale, bias)) for total, scale, bias in columns]

        return finish
