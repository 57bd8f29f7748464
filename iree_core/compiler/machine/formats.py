"""How weights are stored in a panel, and how they become the operands of a tile's multiply-add.

Weights keep the width that the file gives them, and widen in registers: with few rows, a product takes as long as its
weights take to arrive from memory. A *cell* is what one column stores for `steps` consecutive steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Pointer, Vector
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import F16, F32, I8, NIBBLES, U8, U16, Array, DType, integer_type, pack_nibbles, unpack_nibbles

Decoder: TypeAlias = Callable[[Pointer], Iterator[list[Vector]]]
"""From the address of a row of cells to the vectors of each of its steps."""

_HIGH_NIBBLE = -16
_SIGN_OF_NIBBLES = 0x88


@frozen
class Format:
    """Weights of the very type that is multiplied. Decoded, they are `2 ** gain_bits` times their true values."""

    steps: ClassVar[int] = 1
    leading_rows: ClassVar[int] = 0  # Of one word per column, ahead of the cells.
    decodes_cheaply: ClassVar[bool] = False  # Then not even many rows gain from a decoded copy.

    gain_bits: int = 0

    @property
    def is_plain(self) -> bool:
        return type(self) is Format

    def bits(self, operand: DType) -> int:
        """Of one stored weight."""
        return 8 * operand.itemsize

    def encode(self, weights: Array, operand: DType, per_step: int) -> Array:
        """The bytes of the cells along the last axis, which holds whole cells."""
        return np.ascontiguousarray(_unpacked(weights), operand).view(U8)

    def decoder(self, k: Builder, start: Pointer, operand: DType, lanes: Sequence[int]) -> Decoder:
        """For the weights at `start`. A step's vectors have so many `lanes` of `operand` each."""
        return lambda cells: iter([cells.view(operand).load_each(lanes)])


@frozen
class Halves(Format):
    """Float32 weights that float16 holds exactly."""

    def bits(self, operand: DType) -> int:
        return 16

    def encode(self, weights: Array, operand: DType, per_step: int) -> Array:
        return np.ascontiguousarray(weights, F16).view(U8)

    def decoder(self, k: Builder, start: Pointer, operand: DType, lanes: Sequence[int]) -> Decoder:
        return lambda cells: iter([[halves.astype(F32) for halves in cells.view(F16).load_each(lanes)]])


@frozen
class Bytes(Format):
    """int8 weights that are multiplied as int16 or as floats."""

    def bits(self, operand: DType) -> int:
        return 8

    def encode(self, weights: Array, operand: DType, per_step: int) -> Array:
        return np.ascontiguousarray(_unpacked(weights), I8).view(U8)

    def decoder(self, k: Builder, start: Pointer, operand: DType, lanes: Sequence[int]) -> Decoder:
        def decode(cells: Pointer) -> Iterator[list[Vector]]:
            yield k.load_widened(cells.view(I8), lanes, operand)

        return decode


@frozen
class OffsetBytes(Bytes):
    """The same, less a zero point. The leading row has each column's, as a word of operands."""

    leading_rows = 1

    def decoder(self, k: Builder, start: Pointer, operand: DType, lanes: Sequence[int]) -> Decoder:
        widened, zero_points = super().decoder(k, start, operand, lanes), start.view(operand).load_each(lanes)
        return lambda cells: (
            [values - zero_point for values, zero_point in zip(step, zero_points, strict=True)]
            for step in widened(cells)
        )


@frozen
class Nibbles(Format):
    """int4 weights, stored as 0 to 15. The low halves of a cell's bytes are one step, and the high halves the next."""

    steps = 2

    def bits(self, operand: DType) -> int:
        return 4

    def encode(self, weights: Array, operand: DType, per_step: int) -> Array:
        return _zip_steps(weights, per_step) ^ np.uint8(_SIGN_OF_NIBBLES)

    def decoder(self, k: Builder, start: Pointer, operand: DType, lanes: Sequence[int]) -> Decoder:
        working = integer_type(operand.itemsize)

        def decode(cells: Pointer) -> Iterator[list[Vector]]:
            pairs = [values.astype(working) for values in cells.view(U8).load_each(lanes)]
            yield [((both & 15) - 8).astype(operand) for both in pairs]
            yield [((_high_half(both) & 15) - 8).astype(operand) for both in pairs]

        return decode


@frozen
class RaisedNibbles(Nibbles):
    """For dot products of bytes into 32 bits. A nibble keeps its sign for free at the top of a byte."""

    decodes_cheaply = True
    most_depth: ClassVar[int] = 1 << 16  # Sums are sixteen times too large on the way, and must still fit.

    gain_bits: int = 4

    def encode(self, weights: Array, operand: DType, per_step: int) -> Array:
        return _zip_steps(weights, per_step)

    def decoder(self, k: Builder, start: Pointer, operand: DType, lanes: Sequence[int]) -> Decoder:
        def decode(cells: Pointer) -> Iterator[list[Vector]]:
            pairs = cells.view(I8).load_each(lanes)
            yield [both << 4 for both in pairs]
            yield [both & _HIGH_NIBBLE for both in pairs]

        return decode


@frozen
class SignedNibbles(RaisedNibbles):
    """The same cells, brought down to their true values, so that several products add up within int16."""

    gain_bits: int = 0

    def decoder(self, k: Builder, start: Pointer, operand: DType, lanes: Sequence[int]) -> Decoder:
        def decode(cells: Pointer) -> Iterator[list[Vector]]:
            pairs = cells.view(I8).load_each(lanes)
            yield [(both << 4) >> 4 for both in pairs]
            yield [both >> 4 for both in pairs]

        return decode


def _high_half(both: Vector) -> Vector:
    """Not every target shifts bytes. The bits that come in from a neighbour are masked off afterwards."""
    return (both.view(U16) >> 4).view(both.dtype)


def _unpacked(weights: Array) -> Array:
    return unpack_nibbles(weights) if weights.dtype == NIBBLES else weights


def _zip_steps(weights: Array, per_step: int) -> Array:
    """Interleaves the nibbles of each two steps, by swapping the middle quarters of ever smaller groups."""
    pairs = weights if weights.dtype == NIBBLES else pack_nibbles(weights)
    cells = np.ascontiguousarray(pairs).view(integer_type(per_step, signed=False))
    quarter = 2 * per_step
    while quarter >= 4:
        second_quarters = sum(((1 << quarter) - 1) << start for start in range(quarter, 8 * per_step, 4 * quarter))
        shift, mask = cells.dtype.type(quarter), cells.dtype.type(second_quarters)
        difference = (cells ^ (cells >> shift)) & mask
        cells = cells ^ difference ^ (difference << shift)
        quarter //= 2
    return cells.view(U8)
