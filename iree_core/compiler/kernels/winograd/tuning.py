"""Decides from shapes and target data whether Winograd's algorithm pays, and how to divide it."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Mapping

from iree_core.compiler.codegen.products import WORD_BYTES, Product
from iree_core.compiler.ir import dims
from iree_core.compiler.kernels.winograd.transforms import PATCH_SIZES, Transform, Transforms
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.costs import LATENCY, LOAD, Cut, Work, costs_of, weighed_time
from iree_core.compiler.machine.instructions import Use
from iree_core.compiler.machine.target import Target
from iree_core.compiler.machine.tile import Tile
from iree_core.dtypes import F32
from iree_core.tuples import NamedTuple

# Costs, in issue slots of one full multiply-add.
_INPUT_POINT = 5.0  # Two passes, each of which loads, combines and stores it.
_OUTPUT_POINT = 11.0  # The same, with the bias and the bounds, and its share of beginning and storing a tile.
_COPIED_VECTOR = 12.0
_MEASURED_VECTOR = 4.0  # Its magnitude, its scale, and two sums.
_SAFETY_OF_PATCH = 150.0
# Read once. This also keeps large filters on small images from growing fourfold. A network with a layer that passes
# the second cache level seldom fits the third, and one core reads about 30 GB/s from memory.
_NEAR_BYTE, _FAR_BYTE = 0.12, 0.3
_REREAD_BYTE = 0.008  # By each further workgroup, if the second cache level cannot hold the weights.
_UNUSUAL_TILE = 1.06  # Another tile shape is another kernel to compile.
_LEAST_GAIN = 1.2  # Both costs are estimates, and the direct method rounds less.
_LEAST_SAVING = 50_000  # Less is not worth a kernel, nor the rounding.

_MOST_UNPADDED_CHANNELS = 4  # The direct method lays its vectors along the depth for so few.
_UNROLL = 4
_MOST_TILES = 6  # The patches of a workgroup are flagged in 64 bits.


class ConvSizes(NamedTuple):
    """The sizes of a convolution's result and filter, which are estimates where they are symbolic."""

    images: int
    height: int
    width: int
    channels: int
    taps: tuple[int, int]
    depth: int

    def patches(self, transforms: Transforms) -> int:
        down, across = transforms
        return self.images * math.ceil(self.height / down.outputs) * math.ceil(self.width / across.outputs)


class Tiling(NamedTuple):
    transforms: Transforms
    tile: Tile
    patches: int  # Per workgroup.
    panels: int


def choose_tiling(target: Target, sizes: ConvSizes) -> Tiling | None:
    """None if the direct method is about as fast."""
    cost, tiling = _cheapest(target, sizes) if _direct_cost(target, sizes) > _LEAST_SAVING else (math.inf, None)
    return tiling if _gains(target, sizes, cost) else None


def fastest_tiling(target: Target, sizes: ConvSizes) -> Tiling | None:
    """Whether or not it gains."""
    return _cheapest(target, sizes)[1]


def cost_of_tiling(target: Target, sizes: ConvSizes) -> float:
    """Of the fastest."""
    return _cheapest(target, sizes)[0]


def divided_for(target: Target, sizes: ConvSizes, tiling: Tiling) -> Tiling:
    """With the workgroups that suit other sizes. Results stay the same."""
    return _divided(target, sizes, tiling.transforms, tiling.tile)[2]


def gaining_equivalents(target: Target, sizes: ConvSizes, equivalents: Mapping[ConvSizes, int]) -> list[ConvSizes]:
    """Those on which Winograd's algorithm gains, fastest first. Each comes with the elements that it copies."""
    if _direct_cost(target, sizes) <= _LEAST_SAVING:
        return []
    costs = {
        other: _cheapest(target, other)[0] + copied * _COPIED_VECTOR / target.lanes(F32)
        for other, copied in equivalents.items()
    }
    ranked = sorted(costs, key=costs.__getitem__)
    return [other for other in ranked if _gains(target, sizes, costs[other]) and choose_tiling(target, other)]


def _gains(target: Target, sizes: ConvSizes, cost: float) -> bool:
    """Direct sums of 16-bit operands round no less, and so get no margin."""
    direct = _direct_cost(target, sizes)
    if narrow := instructions.choose_for_half(target):
        rounding = costs_of(target).of_narrowing(target, math.prod(sizes.taps) * sizes.depth, sizes.channels)
        if direct * narrow.issues / 2 + sizes.images * sizes.height * sizes.width * rounding < cost:
            return False
    return direct > max(cost * _LEAST_GAIN, cost + _LEAST_SAVING)


@functools.lru_cache(maxsize=256)
def _cheapest(target: Target, sizes: ConvSizes) -> tuple[float, Tiling | None]:
    kinds = [(transforms, tile) for transforms in _transforms(sizes.taps) for tile in _tiles(target)]
    options = [_divided(target, sizes, *kind) for kind in kinds]
    return min(options, key=operator.itemgetter(0))[1:] if options else (math.inf, None)


def _direct_cost(target: Target, sizes: ConvSizes) -> float:
    channels, steps = sizes.channels, math.prod(sizes.taps) * sizes.depth
    vectors = channels / target.lanes(F32)
    if channels > _MOST_UNPADDED_CHANNELS:
        vectors = math.ceil(2 * vectors) / 2
    pixels = sizes.images * sizes.height * sizes.width
    return steps * pixels * vectors * (1 + LOAD) + _reading(target, steps * channels * WORD_BYTES)


def _reading(target: Target, weight_bytes: int) -> float:
    near = min(weight_bytes, target.l2_bytes)
    return near * _NEAR_BYTE + (weight_bytes - near) * _FAR_BYTE


@functools.cache
def _tiles(target: Target) -> list[Tile]:
    shapes = costs_of(target).patch_tiles
    kinds = [instructions.choose(target, Use.FLOATS)]
    if (narrow := instructions.choose_for_half(target)) and narrow.product is Product.PAIRS:
        kinds.append(narrow)
    return [
        kind.tile(rows, (target.lanes(F32),) * vectors, _UNROLL)
        for kind in kinds
        for rows, vectors in shapes
        if kind is kinds[0] or kind.registers(rows, vectors) <= target.registers
    ]


def _transforms(taps: tuple[int, int]) -> Iterator[Transforms]:
    """Both axes take patches of one size, unless the filter has no extent along one."""
    for size in PATCH_SIZES:
        if 1 < max(taps) < size:
            yield Transforms(*(Transform(size if count > 1 else 1, count) for count in taps))


def _divided(target: Target, sizes: ConvSizes, transforms: Transforms, tile: Tile) -> tuple[float, float, Tiling]:
    """What ranks it among others, its cost on one core, and its workgroups."""
    lanes, points, patches, vectors = target.lanes(F32), transforms.points, sizes.patches(transforms), len(tile.widths)
    tiles, panels = math.ceil(patches / tile.rows), math.ceil(sizes.channels / tile.columns)
    step = max(tile.rows * vectors, LATENCY) + LOAD * (tile.rows + vectors)
    outputs = patches * math.ceil(sizes.channels / lanes) * _OUTPUT_POINT
    steps, narrowing = tile.padded_steps(sizes.depth), 0.0
    if tile.product is Product.PAIRS and (narrow := instructions.choose_for_half(target)):
        step, narrowing = step * narrow.issues, costs_of(target).of_narrowing(target, sizes.depth, sizes.channels)
    weight_bytes = points * steps * panels * tile.columns * WORD_BYTES
    measuring = sizes.images * sizes.height * sizes.width * math.ceil(sizes.depth / lanes) * _MEASURED_VECTOR
    once = points * (tiles * panels * steps * step + outputs) + measuring + _reading(target, weight_bytes)
    inputs = patches * (points * math.ceil(sizes.depth / lanes) * _INPUT_POINT + points * narrowing + _SAFETY_OF_PATCH)
    rereading = weight_bytes * _REREAD_BYTE if weight_bytes > target.l2_bytes // 4 else 0
    cached = target.l2_bytes // 2 // (points * tile.rows * (sizes.depth + tile.columns) * WORD_BYTES)
    total, *repeats = (Work(int(slots * lanes)) for slots in (once, inputs, rereading))
    across, down = costs_of(target).split(
        total, Cut(panels, None, repeats[0]), Cut(tiles, min(cached, _MOST_TILES), repeats[1])
    )
    parts = math.ceil(panels / across), math.ceil(tiles / down)
    is_usual = (tile.rows, vectors) == costs_of(target).patch_tiles[0]
    cost = (once + inputs * parts[0] + rereading * (parts[1] - 1)) * (1 if is_usual else _UNUSUAL_TILE)
    rank = weighed_time(dims.estimate(costs_of(target).picoseconds(Work(int(cost * lanes)))), math.prod(parts))
    return rank, cost, Tiling(transforms, tile, down * tile.rows, across)
