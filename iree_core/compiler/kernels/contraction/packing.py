"""Lays constant weights out as panels.

A panel holds, for a few columns, the rows of its numerics' header, a row of scales for each block of the weights if
they have blocks, and then the weights in the tile's format.
"""

from __future__ import annotations

import math

import numpy as np

from iree_core.compiler.codegen.products import WORD_BYTES
from iree_core.compiler.ir.contents import Contents
from iree_core.compiler.kernels.contraction.scaling import narrowed
from iree_core.compiler.machine.tile import Tile
from iree_core.dtypes import F32, I8, I32, I64, NIBBLES, U8, Array, integer_type
from iree_core.tuples import NamedTuple

SLACK_STEPS = 16
"""The weights of so many steps past the last panel are readable."""

_CHUNK_BYTES = 256 << 10  # What is packed at a time stays in the cache.
_NIBBLE_BIAS = 8


class Weights(NamedTuple):
    """What goes into panels. The columns of `values` are those of `sets` matrices, one after the other."""

    values: Array  # [column][run][element], as the file has them. uint8 ones are packed as 128 less.
    header: Array  # [column][row] words.
    sum_factor: int = 0  # The first row of the header gains the sum of the column's weights times this.
    zero_points: Array | None = None  # [column], for a format that takes them off.
    block_scales: Array | None = None  # [column][block]. The sum is then that of the scaled weights, and a float.
    sets: int = 1
    interleaved: bool = False  # The matrices take turns, column by column.
    units: Array | None = None  # With the next, the `Scaling` of floats that are packed in 16 bits.
    balance: Array | None = None

    @property
    def length(self) -> int:
        """Of a run."""
        count: int = self.values.shape[2]
        return 2 * count if self.values.dtype == NIBBLES else count

    def leading_words(self, tile: Tile) -> int:
        """What precedes the weights in a panel."""
        scale_bytes = 0 if self.block_scales is None else self.block_scales[0].nbytes
        return int(tile.columns * (self.header[0].nbytes + scale_bytes) // WORD_BYTES)

    def panel_words(self, tile: Tile) -> int:
        steps: int = self.values.shape[1] * tile.padded_steps(self.length)
        return self.leading_words(tile) + tile.format.leading_rows * tile.columns + tile.words(steps)

    def packed(self, tile: Tile) -> Contents:
        return Contents(_total_words(self, tile) * WORD_BYTES, _pack, tile.packing, *self)


def signed(values: Array) -> Array:
    return (values ^ np.uint8(0x80)).view(I8) if values.dtype == U8 else values


def column_sums(values: Array, blocks: int = 1) -> Array:
    """[column][block], of signed or four-bit weights."""
    parts = values.reshape(len(values), blocks, -1)
    if values.dtype != NIBBLES:
        return np.asarray(np.einsum("cbe->cb", parts, dtype=I32))
    biased = parts.view(U8) ^ np.uint8(0x88)
    pairs = (biased & np.uint8(15)) + (biased >> np.uint8(4))
    return np.asarray(np.einsum("cbe->cb", pairs, dtype=I32) - 2 * _NIBBLE_BIAS * parts.shape[2])


def _total_words(weights: Weights, tile: Tile) -> int:
    panels = weights.sets * math.ceil(len(weights.values) // weights.sets / tile.columns)
    return panels * weights.panel_words(tile) + (0 if tile.product.word == F32 else tile.words(SLACK_STEPS))


def _pack(tile: Tile, *fields: object) -> Array:
    """The last panel of each matrix overlaps the one before, if there is one."""
    weights = Weights._make(fields)
    total, width = len(weights.values), tile.columns
    columns = total // weights.sets
    starts = np.minimum(np.arange(0, columns, width), max(columns - width, 0))
    members = np.minimum(starts[:, None] + np.arange(width), columns - 1)
    set_step, column_step = (1, weights.sets) if weights.interleaved else (columns, 1)
    members = (np.arange(weights.sets)[:, None, None] * set_step + members * column_step).reshape(-1, width)

    words, panel_words = np.zeros(_total_words(weights, tile), I32), weights.panel_words(tile)
    panels = words[: len(members) * panel_words].reshape(len(members), panel_words).view(U8)
    at_once = max(_CHUNK_BYTES // (panel_words * WORD_BYTES), 1)
    for first in range(0, len(members), at_once):
        chosen, offset = members[first : first + at_once], 0
        for part in _parts(weights, tile, chosen):
            size = part.nbytes // len(chosen)
            panels[first : first + at_once, offset : offset + size].view(part.dtype).reshape(part.shape)[...] = part
            offset += size
    return words


def _parts(weights: Weights, tile: Tile, members: Array) -> list[Array]:
    """The consecutive parts of the panels that have these `[panel][column]` members."""
    columns, operand = members.ravel(), tile.product.weights
    values, header = signed(weights.values[columns]), weights.header[columns]
    if weights.units is not None:
        values = narrowed(values, weights.units[columns], weights.balance, operand)
    scales = None if weights.block_scales is None else weights.block_scales[columns]
    if weights.sum_factor and scales is None:
        header[:, 0] += (column_sums(values)[:, 0].astype(I64) * weights.sum_factor).astype(I32)
    elif weights.sum_factor and scales is not None:
        scaled = column_sums(values, scales.shape[1]) * scales.astype(np.float64)
        header[:, 0] = (scaled.sum(axis=1) * weights.sum_factor).astype(F32).view(I32)
    rows = [header] if scales is None else [header, scales]
    zero_points = None if weights.zero_points is None else weights.zero_points[columns]
    if zero_points is not None:
        rows.append(np.repeat(zero_points.astype(operand), tile.product.per_word).view(I32)[:, None])

    padded_length = tile.padded_steps(weights.length) * tile.product.per_word
    if padded_length != weights.length:
        padded = np.zeros((*values.shape[:2], padded_length * values.shape[2] // weights.length), values.dtype)
        if zero_points is not None:
            padded[...] = zero_points[:, None, None]
        padded[..., : values.shape[2]] = values
        values = padded
    cell_bytes = tile.format.steps * tile.per_step * tile.format.bits(operand) // 8
    cells = tile.format.encode(values, operand, tile.per_step).view(integer_type(cell_bytes, signed=False))
    parts = [row.reshape(*members.shape, -1).transpose(0, 2, 1) for row in rows]
    return [*parts, tile.arrange(cells.reshape(*members.shape, *cells.shape[1:]))]
