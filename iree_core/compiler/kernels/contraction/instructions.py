"""Which multiply-add each target has for each type of operands, and what it costs in registers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from iree_core.compiler.frozen import frozen, frozen_with_keywords
from iree_core.compiler.kernels.contraction.formats import Format, Nibbles, RaisedNibbles, SignedNibbles
from iree_core.compiler.kernels.contraction.neon_tiles import LaneTile, MatrixTile, WideningTile
from iree_core.compiler.kernels.contraction.tile import WORD_BYTES, Product, ShortSumTile, Tile
from iree_core.compiler.machine.target import DotProduct, Target
from iree_core.dtypes import I8, U8, Array

_SHORTEST_MATRIX_RUN = 16  # Below this, bringing the sums back into rows costs what `smmla` saves.


@frozen
class Instruction:
    """One way to multiply, and the kind of tile that does it."""

    product: Product
    kind: type[Tile] = Tile
    temporaries: int = 1  # Registers besides sums, weights and rows.
    registers_per_sum: int = 1
    registers_per_row: int = 0  # For activations that serve several steps.
    rows_at_once: int = 1
    fewest_sums: int = 8  # That keep the multipliers busy.
    decoding: float = 0.0  # What a vector of weights costs them, in multiply-adds of one row.
    nibbles: Format = Nibbles()  # How it takes four-bit weights.

    def tile(self, rows: int, widths: tuple[int, ...], unroll: int = 1) -> Tile:
        return self.kind(self.product, rows, widths, unroll)

    def registers(self, rows: int, vectors: int, sets_of_sums: int = 1) -> int:
        """That such a tile needs."""
        sums = (rows + -rows % self.rows_at_once) * vectors * sets_of_sums
        held_weights = vectors if rows > 1 else 0  # A single row uses each weight once, straight from memory.
        return (sums + held_weights) * self.registers_per_sum + rows * self.registers_per_row + self.temporaries


@frozen_with_keywords
class _Widening(Instruction):
    cells: int
    chains: bool

    def tile(self, rows: int, widths: tuple[int, ...], unroll: int = 1) -> Tile:
        return WideningTile(self.product, rows, widths, unroll, cells=self.cells, chains=self.chains)


def for_floats(target: Target) -> Instruction:
    if target.multiplies_by_lane:
        return Instruction(Product.FLOAT, LaneTile, registers_per_row=1)
    return Instruction(Product.FLOAT, temporaries=1 if target.has_fma else 2)


def for_pairs(target: Target) -> Instruction:
    """int16 by int16."""
    if not target.multiplies_pairs:  # Widening multiplies need several temporaries for each sum.
        return Instruction(Product.PAIRS, temporaries=2, registers_per_sum=2)
    return Instruction(Product.PAIRS, temporaries=1 if target.dot_product is DotProduct.VNNI else 2)


def for_bytes(target: Target, weights: Array, length: int) -> Instruction:
    """Any 8-bit activations by these `[column]...` weights, exactly, in runs or blocks of this `length`."""
    if target.dot_product is DotProduct.WIDENING:
        return _widening(length, WORD_BYTES, chains=not _repeats_lowest(weights))
    return _for_dot_products(target, length)


def for_nibbles(target: Target, length: int) -> Instruction:
    """8-bit activations by four-bit weights, in runs or blocks of this `length`."""
    if target.dot_product is DotProduct.WIDENING:
        return _widening(length, 2 * WORD_BYTES, chains=True)
    short_sums = Instruction(Product.UNSIGNED_QUADS, ShortSumTile, temporaries=4)
    steps_are_whole = length % (short_sums.tile(1, ()).step_words * short_sums.product.per_word) == 0
    has_byte_pairs = target.dot_product is DotProduct.PAIRS
    if has_byte_pairs and steps_are_whole:
        return short_sums
    instruction = _for_dot_products(target, length)
    if target.multiplies_by_lane:  # A shift or a mask takes a multiplier's turn.
        return replace(instruction, temporaries=2, decoding=instruction.rows_at_once)
    return instruction


def for_channels(target: Target, weights: Array) -> Instruction:
    """8-bit activations by these weights, with one channel in each lane."""
    overflows = target.dot_product is DotProduct.WIDENING and _repeats_lowest(weights)
    return Instruction(Product.PAIRS if overflows else Product.for_bytes(target))


def _for_dot_products(target: Target, length: int) -> Instruction:
    product = Product.for_bytes(target)
    if product is Product.PAIRS:
        return for_pairs(target)
    if not target.multiplies_by_lane:
        return Instruction(product, nibbles=RaisedNibbles())
    by_lane = Instruction(product, LaneTile, registers_per_row=1, fewest_sums=4, nibbles=RaisedNibbles())
    if target.multiplies_byte_matrices and length >= _SHORTEST_MATRIX_RUN:
        return replace(by_lane, kind=MatrixTile, rows_at_once=2)
    return by_lane


def _widening(length: int, cell_weights: int, *, chains: bool) -> Instruction:
    """In groups of two cells, unless that would add padding."""
    cells = -(-length // cell_weights)
    return _Widening(
        Product.SIGNED_QUADS,
        WideningTile,
        temporaries=6,
        fewest_sums=4,
        registers_per_row=cell_weights // WORD_BYTES,
        nibbles=SignedNibbles(),
        cells=2 - cells % 2,
        chains=chains,
    )


def _repeats_lowest(weights: Array) -> bool:
    """Whether a column has the lowest value twice. Only two products of -128 by -128 add up to more than int16."""
    lowest = np.iinfo(U8 if weights.dtype == U8 else I8).min
    columns = weights.reshape(len(weights), -1)
    suspects = columns[columns.min(axis=1) == lowest]
    return bool(np.count_nonzero(suspects == lowest) > len(suspects))
