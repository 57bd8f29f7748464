"""Tiles that keep their weights at half the size, where that loses nothing.

With few rows, a product takes as long as its weights take to arrive from memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import f16, f32, i8, i32, u8
from iree_core.compiler.codegen.target import Target
from iree_core.compiler.kernels.contraction.tile import Depth, Lookahead, Product, Sums, Tile
from iree_core.vmla.types import Array

_HIGH_NIBBLES = 0xF0F0F0F0
_MOST_NIBBLE_DEPTH = 1 << 16  # Sums are sixteen times too large on the way, and must still fit.


@dataclass(frozen=True)
class HalfTile(Tile):
    """Float32 weights that are stored as float16."""

    def words(self, steps: Index) -> Index:
        return steps * (self.columns // 2)

    def arrange(self, words: Array) -> Array:
        return np.ascontiguousarray(super().arrange(words.view(f32).astype(f16))).view(i32)

    def load_steps(self, weights: Pointer) -> Iterator[list[Value]]:
        for step in range(self.unroll):
            yield [halves.astype(f32) for halves in self.load_columns(weights.view(f16) + step * self.columns)]


@dataclass(frozen=True)
class NibbleTile(Tile):
    """Four-bit weights. A word holds two steps, so up to seven bytes past each run must be readable."""

    unroll: int = 2

    @property
    def step_words(self) -> int:
        return 2

    def words(self, steps: Index) -> Index:
        return (steps + 1) // 2 * self.columns

    def arrange(self, words: Array) -> Array:
        low, high = (np.ascontiguousarray(words[..., step::2]).view(u8) for step in range(2))
        return super().arrange(((low & 0xF) | (high << 4)).view(i32))

    def load_steps(self, weights: Pointer) -> Iterator[list[Value]]:
        """A nibble keeps its sign for free at the top of a byte."""
        words = self.load_columns(weights)
        yield [(word << 4) & _HIGH_NIBBLES for word in words]
        yield [word & _HIGH_NIBBLES for word in words]

    def accumulate(
        self,
        k: Builder,
        initial: Sums,
        rows: Sequence[Pointer],
        panel: Pointer,
        depth: Depth,
        ahead: Lookahead | None = None,
    ) -> Sums:
        sums = super().accumulate(k, self.zeros(k, i32), rows, panel, depth, ahead)
        return [
            [start + (total >> 4) for start, total in zip(starts, totals, strict=True)]
            for starts, totals in zip(initial, sums, strict=True)
        ]


def compacted(target: Target, tile: Tile, rows: int, weights: Array) -> Tile:
    """The same tile over smaller weights, if it pays and these `[column][run][element]` ones allow it."""
    if type(tile) is not Tile or weights.nbytes <= target.l1_bytes:
        return tile
    shape = tile.product, tile.rows, tile.widths
    samples = weights[:1], weights  # The first column rules most weights out at little cost.
    if tile.product is Product.FLOAT:
        converts = "f16c" in target.features or not target.is_x86
        return HalfTile(*shape) if converts and rows <= tile.rows and all(map(_are_halves, samples)) else tile
    has_registers = (tile.rows + 2) * len(tile.widths) + 2 <= target.registers
    if weights.dtype == i8 and has_registers and weights[0].size <= _MOST_NIBBLE_DEPTH:
        return NibbleTile(*shape) if all(part.min() >= -8 and part.max() < 8 for part in samples) else tile
    return tile


def _are_halves(weights: Array) -> bool:
    with np.errstate(over="ignore"):
        return np.array_equal(weights.astype(f16), weights)
