"""Lays the filters out as `[panel][row][column]` words.

The rows are the bias, the two bounds, `[point][step]`, and for direct sums `[tap][input channel]`. For a tile of
floats, a step is an input channel. For one of int16 it is a pair of them, and the bounds are followed by a row for each
point: what one unit of its weights is worth.
"""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np

from iree_core.compiler.codegen.builder import Index
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.kernels.contraction.scaling import narrowed, units_of
from iree_core.compiler.kernels.winograd.transforms import Transforms
from iree_core.compiler.machine.tile import Tile
from iree_core.dtypes import F32, I16, Array

HEADER_ROWS = 3

_Count = TypeVar("_Count", int, Index)


def is_narrow(tile: Tile) -> bool:
    return tile.product is Product.PAIRS


def steps_of(tile: Tile, depth: _Count) -> _Count:
    """Of one point."""
    return ((tile.padded_steps(depth) if is_narrow(tile) else depth) + tile.unroll - 1) & -tile.unroll


def leading_rows(transforms: Transforms, tile: Tile) -> int:
    return HEADER_ROWS + is_narrow(tile) * transforms.points


def pack(
    transforms: Transforms,
    tile: Tile,
    weights: Array,
    bias: Array | None,
    bounds: tuple[float, float],
    balance: Array | None,
) -> Array:
    """Narrow weights are first divided by the `balance` of their input channel."""
    channels, *_, depth = weights.shape
    steps, first_point = steps_of(tile, depth), leading_rows(transforms, tile)
    first_tap, tap_rows = first_point + transforms.points * steps, steps * tile.product.per_word
    packed = np.zeros((math.ceil(channels / tile.columns), first_tap + transforms.taps * tap_rows, tile.columns), F32)
    matrix = np.kron(transforms.down.filter_matrix(), transforms.across.filter_matrix())
    for panel, first in zip(packed, range(0, channels, tile.columns), strict=True):
        filters = weights[first : first + tile.columns].transpose(1, 2, 3, 0).astype(np.float64, order="C")
        count = filters.shape[-1]
        panel[0, :count] = 0 if bias is None else bias.ravel()[first : first + count]
        panel[1], panel[2] = bounds
        at_points = (matrix @ filters.reshape(matrix.shape[1], -1)).reshape(-1, depth, count)
        if is_narrow(tile):
            panel[HEADER_ROWS:first_point, :count], at_points = _narrowed(at_points, balance)
        panel[first_point:first_tap].reshape(-1, steps, tile.columns)[:, : at_points.shape[1], :count] = at_points
        panel[first_tap:].reshape(-1, tap_rows, tile.columns)[:, :depth, :count] = filters.reshape(-1, depth, count)
    return packed


def _narrowed(at_points: Array, balance: Array | None) -> tuple[Array, Array]:
    """From `[point][input channel][column]` to units, and to `[point][step][column]` words, viewed as floats."""
    points, depth, count = at_points.shape
    columns = np.zeros((points * count, 1, depth + depth % 2), F32)
    columns[:, 0, :depth] = at_points.transpose(0, 2, 1).reshape(-1, depth) / (1 if balance is None else balance)
    units = units_of(columns[:, 0], I16)
    words = narrowed(columns, units, None, I16).view(F32)
    return units.reshape(points, count), words.reshape(points, count, -1).transpose(0, 2, 1)
