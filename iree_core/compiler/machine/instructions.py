"""The table of multiply instructions. A row drives its selection, its test and its benchmark."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Multiplier, Vector
from iree_core.compiler.codegen.products import WORD_BYTES, Product
from iree_core.compiler.frozen import frozen
from iree_core.compiler.machine import neon, x86
from iree_core.compiler.machine.amx import AmxTile
from iree_core.compiler.machine.costs import LATENCY
from iree_core.compiler.machine.formats import Format, Nibbles, RaisedNibbles, SignedNibbles
from iree_core.compiler.machine.neon_tiles import HalfTile, LaneTile, MatrixTile, WideningTile
from iree_core.compiler.machine.target import Target
from iree_core.compiler.machine.tile import Tile
from iree_core.dtypes import F16, I8, I32, U8, Array, DType
from iree_core.tuples import NamedTuple


class Use(enum.Flag):
    """What a layer asks to have multiplied. Integers are summed exactly."""

    FLOATS = enum.auto()
    SHORTS = enum.auto()  # int16 by int16.
    BYTES = enum.auto()  # Any 8-bit activations by 8-bit weights.
    NIBBLES = enum.auto()  # By four-bit weights.
    CHANNELS = enum.auto()  # Like `BYTES`, with one channel in each lane.
    HALF = enum.auto()  # Floats that have been scaled and rounded to 16 bits, if that is faster.
    KEPT_HALVES = enum.auto()  # float16 by float16, into float16 totals.


class Block(NamedTuple):
    """What a unit multiplies at once, and the smallest layer on which it gains."""

    rows: int
    vectors: int
    least_rows: int
    least_columns: int
    least_depth: int

    def gains_on(self, rows: int, columns: int, depth: int) -> bool:
        return rows >= self.least_rows and columns >= self.least_columns and depth >= self.least_depth


@frozen
class Instruction:
    """One way to multiply, the kind of tile that does it, and what that costs."""

    name: str  # As in assembly language.
    features: frozenset[str]
    product: Product
    uses: Use
    multiply_add: Multiplier | None  # On the lanes of vectors, if it works so.
    kind: Callable[..., Tile] = Tile
    nibbles: Format = Nibbles()  # How it takes four-bit weights.
    suits: Callable[[int], bool] = lambda length: True  # Runs or blocks of that length.
    adds_in_shorts: bool = False  # Two products are added in int16, so no column may have the lowest byte twice.
    is_planar: bool = False  # It widens each lane by itself, so nothing is gained by interleaving operands.
    sum_type: DType = I32  # A register of these is a vector of its tiles.
    block: Block | None = None  # It stands in, on large layers, for the first row of the same product.
    # Costs in registers.
    temporaries: int = 1  # Besides sums, weights and rows.
    registers_per_sum: int = 1
    registers_per_row: int = 0  # For activations that serve several steps.
    holds_totals: bool = True  # Or else those of blocks wait in memory.
    # Costs in time.
    gain: int = 1  # How many times faster it is than a tile of vectors with the same shape.
    issues: float = 1.0  # How many float32 multiply-adds take as long as one step of a vector.
    latency: int = LATENCY  # Of one step, in issue slots.
    rows_at_once: int = 1
    vectors_at_once: int = 1
    fewest_sums: int = 8  # That keep the multipliers busy.
    decoding: float = 0.0  # What a vector of weights costs them, in multiply-adds of one row.
    expanding: int = 2  # What it costs a workgroup to decode a vector of weights once, for many rows.

    def tile(self, rows: int, widths: tuple[int, ...], unroll: int = 1) -> Tile:
        return self.kind(self.product, rows, widths, unroll)

    def registers(self, rows: int, vectors: int, *, has_totals: bool = False) -> int:
        """That such a tile needs."""
        sums = (rows + -rows % self.rows_at_once) * vectors * (2 if has_totals and self.holds_totals else 1)
        held_weights = vectors if rows > 1 else 0  # A single row uses each weight once, straight from memory.
        return (sums + held_weights) * self.registers_per_sum + rows * self.registers_per_row + self.temporaries


def _row(
    name: str, features: str, product: str, uses: Use, multiply_add: Multiplier | None, **rest: Any
) -> Instruction:
    return Instruction(name, frozenset(features.split()), Product[product], uses, multiply_add, **rest)


def _add_floats(k: Builder, total: Vector, a: Vector, b: Vector) -> Vector:
    return k.fma(a, b, total)


def _add_pairs(k: Builder, total: Vector, a: Vector, b: Vector) -> Vector:
    return total + k.multiply_pairs(a, b)


def _amx(name: str, features: str, product: str, uses: Use) -> Instruction:
    block = Block(rows=32, vectors=2, least_rows=10, least_columns=16, least_depth=48)
    return _row(name, features, product, uses, None, kind=partial(AmxTile, mnemonic=name), block=block, gain=6)


def _vnni(name: str, product: str, uses: Use) -> list[Instruction]:
    nibbles, features = RaisedNibbles() if Use.NIBBLES in uses else Nibbles(), ("avx512vnni", "avxvnni")
    return [_row(name, each, product, uses, x86.dot_product(name), nibbles=nibbles) for each in features]


def _dotted(name: str, features: str, uses: Use, **rest: Any) -> list[Instruction]:
    """NEON's bytes, and again for nibbles, whose shifts and masks take a multiplier's turn."""
    row = _row(name, features, "SIGNED_QUADS", uses, neon.add_dot_products, registers_per_row=1, fewest_sums=4, **rest)
    return [row, replace(row, uses=Use.NIBBLES, nibbles=RaisedNibbles(), temporaries=2, decoding=row.rows_at_once)]


def _widening(name: str, uses: Use, *, chains: bool) -> list[Instruction]:
    """NEON's bytes without a dot product: in groups of two cells, unless that would add padding."""
    words = 2 if uses is Use.NIBBLES else 1  # Of a cell.
    row = _row(name, "neon", "SIGNED_QUADS", uses, neon.add_widened_products, nibbles=SignedNibbles(), is_planar=True)
    row = replace(row, adds_in_shorts=chains and words == 1, temporaries=6, registers_per_row=words, fewest_sums=4)
    one, two = (replace(row, kind=partial(WideningTile, cells=cells, chains=chains)) for cells in (1, 2))
    return [replace(two, suits=lambda length: math.ceil(length / (words * WORD_BYTES)) % 2 == 0), one]


_ANY_BYTES = Use.BYTES | Use.NIBBLES | Use.CHANNELS
_PMADDUBSW = _row("pmaddubsw", "sse4.2", "UNSIGNED_QUADS", Use.NIBBLES, None, kind=x86.ShortSumTile, temporaries=4)
_PMADDWD = _row("pmaddwd", "sse4.2", "PAIRS", Use.SHORTS | Use.HALF | _ANY_BYTES, _add_pairs, temporaries=2)
_FMLA = _row("fmla", "neon", "FLOAT", Use.FLOATS, _add_floats, kind=LaneTile, registers_per_row=1)
_HALF_FMLA = _row("fmla", "fullfp16", "HALVES", Use.HALF, None, kind=HalfTile, registers_per_row=1)
_SMULL = _row("smull", "neon", "PAIRS", Use.SHORTS | Use.CHANNELS, _add_pairs, is_planar=True)

TABLE = (
    _row("vfmadd", "fma", "FLOAT", Use.FLOATS, _add_floats),
    _row("mulps", "sse4.2", "FLOAT", Use.FLOATS, _add_floats, temporaries=2),
    _amx("tdpbusd", "amx-int8 avx512vnni", "UNSIGNED_QUADS", Use.BYTES | Use.NIBBLES),
    *_vnni("vpdpbusd", "UNSIGNED_QUADS", _ANY_BYTES),
    *_vnni("vpdpwssd", "PAIRS", Use.SHORTS | Use.HALF),
    replace(_PMADDUBSW, suits=lambda length: length % 32 == 0, holds_totals=False),
    # With AVX-512, the addition takes the turn of a multiplier. Otherwise that is so for one in three, or for none.
    replace(_PMADDWD, features=frozenset({"avx512bw"}), uses=Use.SHORTS | _ANY_BYTES),
    replace(_PMADDWD, issues=4 / 3),
    replace(_FMLA, nibbles=neon.FloatNibbles(), expanding=4),
    # Its registers are counted as for float32 sums. If the totals do not fit beside the float16 ones, they can wait.
    replace(_HALF_FMLA, issues=1.12, vectors_at_once=2, latency=16),
    replace(_HALF_FMLA, uses=Use.KEPT_HALVES, sum_type=F16, is_planar=True, temporaries=3, issues=1.02, latency=8),
    # On shorter runs, bringing the sums back into rows costs what it saves.
    *_dotted("smmla", "dotprod i8mm", Use.BYTES, kind=MatrixTile, rows_at_once=2, suits=lambda length: length >= 16),
    *_dotted("sdot", "dotprod", Use.BYTES | Use.CHANNELS, kind=LaneTile),
    *_widening("smlal", Use.BYTES | Use.CHANNELS, chains=True),
    *_widening("smlal", Use.NIBBLES, chains=True),
    *_widening("smull", Use.BYTES, chains=False),
    replace(_SMULL, temporaries=2, registers_per_sum=2),
)
"""For each use, the best comes first."""


@cache
def available(target: Target) -> list[Instruction]:
    return [row for row in TABLE if row.features <= target.features]


def choose(target: Target, use: Use, weights: Array | None = None, length: int = 0) -> Instruction:
    """For these `[column]...` weights, if they are known, in runs or blocks of this `length`."""
    rows = (row for row in available(target) if use in row.uses and not row.block and row.suits(length))
    return next(row for row in rows if not (row.adds_in_shorts and (weights is None or _repeats_lowest(weights))))


def choose_for_half(target: Target) -> Instruction | None:
    """None unless the user allows 16-bit operands and the target has a use for them."""
    rows = (row for row in available(target) if row.product.per_word == 2)
    return row if target.allows_half and Use.HALF in (row := next(rows)).uses else None


def keeps_halves(target: Target) -> bool:
    """Whether the user allows 16-bit operands, and the target can work in them from layer to layer."""
    return target.allows_half and any(Use.KEPT_HALVES in row.uses for row in available(target))


def choose_unit(target: Target, product: Product, *, rows: int, columns: int, depth: int) -> Instruction | None:
    """One that multiplies whole blocks, if a layer of this size gains by it."""
    units = (row for row in available(target) if row.product is product)
    return next((row for row in units if row.block and row.block.gains_on(rows, columns, depth)), None)


def multipliers(target: Target) -> Mapping[Product, Multiplier]:
    """The best way to multiply each product on the lanes of vectors."""
    return {row.product: row.multiply_add for row in reversed(available(target)) if row.multiply_add}


def _repeats_lowest(weights: Array) -> bool:
    """Whether a column has the lowest value twice. Only two products of -128 by -128 add up to more than int16."""
    lowest = np.iinfo(U8 if weights.dtype == U8 else I8).min
    columns = weights.reshape(len(weights), -1)
    suspects = columns[columns.min(axis=1) == lowest]
    return bool(np.count_nonzero(suspects == lowest) > len(suspects))
