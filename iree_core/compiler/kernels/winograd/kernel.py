"""A whole convolution for a few patches: input transform, one matrix product for each point, and output transform."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import f32
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.kernels.contraction.tile import WORD_BYTES, Depth, Tile
from iree_core.compiler.kernels.epilogue import Epilogue
from iree_core.compiler.kernels.winograd.transforms import Transforms
from iree_core.vmla.types import Array

_HEADER_ROWS = 3


class Axis(NamedTuple):
    inputs: Extent
    outputs: Extent
    before: Extent
    patches: Extent


class Share(NamedTuple):
    """How many there are of something, and how many of those a workgroup takes."""

    total: Extent
    per_workgroup: Extent

    def bounds(self, k: Builder, axis: int) -> tuple[Index, Index]:
        count, per_workgroup = map(k.extent, self)
        first = k.workgroup(axis) * per_workgroup
        return first, k.min(first + per_workgroup, count)


def pack(transforms: Transforms, tile: Tile, weights: Array, bias: Array | None, bounds: tuple[float, float]) -> Array:
    """Gives `[panel][row][column]`. The rows are the bias, the two bounds, and then `[point][input channel]`."""
    channels, *_, depth = weights.shape
    panels, steps = math.ceil(channels / tile.columns), depth + -depth % tile.unroll
    packed = np.zeros((panels, _HEADER_ROWS + transforms.points * steps, tile.columns), f32)
    matrix = np.kron(transforms.down.filter_matrix(), transforms.across.filter_matrix())
    for panel, first in zip(packed, range(0, channels, tile.columns), strict=True):
        filters = weights[first : first + tile.columns].transpose(1, 2, 3, 0).astype(np.float64, order="C")
        count = filters.shape[-1]
        panel[0, :count] = 0 if bias is None else bias.ravel()[first : first + count]
        panel[1], panel[2] = bounds
        at_points = matrix @ filters.reshape(matrix.shape[1], -1)
        panel[_HEADER_ROWS:].reshape(-1, steps, tile.columns)[:, :depth, :count] = at_points.reshape(-1, depth, count)
    return packed


def point_stride(patches: int, depth: int, lanes: int) -> int:
    """The elements between the transformed inputs of two points: odd vectors, so that they spread over the cache."""
    return (patches * math.ceil(depth / lanes) | 1) * lanes


def scratch_bytes(transforms: Transforms, tile: Tile, patches: int, depth: int) -> int:
    return transforms.points * (point_stride(patches, depth, tile.widths[0]) + patches * tile.columns) * WORD_BYTES


@dataclass(frozen=True)
class Winograd(Kernel):
    """Bindings: the inputs, whose channels follow each other, the packed weights, those of `epilogue`, and the result.

    Workgroup axis 0 picks patches, in whole tiles and counted through all images, and axis 1 panels. Scratch holds the
    transformed inputs, `[point][tile][vector of channels][row][lane]`, and then the products of one panel,
    `[patch][vector of columns][point][lane]`.
    """

    transforms: Transforms
    tile: Tile
    height: Axis
    width: Axis
    depths: tuple[Extent, ...]  # The channels of each input. All but the last are whole vectors.
    channels: Extent
    patches: Share
    panels: Share
    point_stride: Extent
    ragged_inputs: bool  # Whether the last vector of channels is partial.
    ragged_results: bool
    epilogue: Epilogue

    @property
    def _lanes(self) -> int:
        return self.tile.widths[0]

    def emit(self, k: Builder) -> None:
        tile, points = self.tile, self.transforms.points
        (first, last), depth = self.patches.bounds(k, 0), sum(map(k.extent, self.depths))
        inputs = k.scratch(f32)
        products = inputs + points * k.extent(self.point_stride)
        tile_stride = ((depth + self._lanes - 1) & -self._lanes) * tile.rows
        with k.loop(last - first) as patch:
            whole_tiles = k.value(patch).truncated_quotient(tile.rows)
            target = inputs + (whole_tiles * tile_stride + (patch - whole_tiles * tile.rows) * self._lanes)
            self._transform_inputs(k, first + patch, target)

        steps = (depth + tile.unroll - 1) & -tile.unroll
        with k.loop(*self.panels.bounds(k, 1)) as index:
            panel = k.binding(len(self.depths), f32) + index * (_HEADER_ROWS + points * steps) * tile.columns
            with k.loop(points) as point:
                weights = panel + (_HEADER_ROWS + point * steps) * tile.columns
                rows = k.variable(inputs + point * k.extent(self.point_stride))
                with k.loop(0, last - first, tile.rows) as patch:
                    target = products + (patch * points * tile.columns + point * self._lanes)
                    self._multiply(k, rows.value, weights, steps, k.opaque(target))
                    rows.value += tile_stride
            with k.loop(last - first) as patch:
                source = products + patch * points * tile.columns
                self._transform_products(k, source, panel, first + patch, index * tile.columns)

    def _locate(self, k: Builder, patch: Index) -> tuple[Value, Value, Value]:
        """The image, and the line and pixel of the first output."""
        down, across = k.extent(self.height.patches), k.extent(self.width.patches)
        strip = k.value(patch).truncated_quotient(across)
        image = strip.truncated_quotient(down)
        lines, pixels = (transform.outputs for transform in self.transforms)
        return image, (strip - image * down) * lines, (patch - strip * across) * pixels

    def _transform_inputs(self, k: Builder, patch: Index, first_target: Pointer) -> None:
        (down, across), lanes = self.transforms, self._lanes
        height, width = k.extent(self.height.inputs), k.extent(self.width.inputs)
        halfway, zeros = k.stack(f32, self.transforms.points * lanes), k.table(np.zeros(lanes, f32))
        image, top, left = self._locate(k, patch)
        top, left = top - k.extent(self.height.before), left - k.extent(self.width.before)
        target = k.variable(first_target)
        with k.loop(len(self.depths)) as index:
            x, depth = self._input(k, index)
            corner = x + ((image * height + top) * width + left) * depth
            is_inside = (top >= 0) & (left >= 0) & (top + down.size <= height) & (left + across.size <= width)
            with k.loop(0, depth, lanes) as channel:
                live = depth - channel if self.ragged_inputs else None
                for inside in k.branches(is_inside):
                    with k.loop(down.size) as line:
                        start = k.opaque(corner + (channel + line * width * depth))
                        pixels = [start + pixel * depth for pixel in range(across.size)]
                        if not inside:
                            count = k.select((top + line >= 0) & (top + line < height), width, 0)
                            pixels = [p.where(_is_below(k, left + at, count), zeros) for at, p in enumerate(pixels)]
                        values = across.to_points(k, [pixel.load(0, lanes, live) for pixel in pixels])
                        for column, value in enumerate(values):
                            halfway.store((column * down.size + line) * lanes, value)
                self._transform_columns(k, halfway, target.value)
                target.value += self.tile.rows * lanes

    def _transform_columns(self, k: Builder, halfway: Pointer, target: Pointer) -> None:
        (down, across), lanes, stride = self.transforms, self._lanes, k.extent(self.point_stride)
        with k.loop(across.size) as column:
            values = [halfway.load((column * down.size + line) * lanes, lanes) for line in range(down.size)]
            start = k.opaque(target + column * stride)
            for line, value in enumerate(down.to_points(k, values)):
                start.store(line * across.size * stride, value)

    def _input(self, k: Builder, index: Index) -> tuple[Pointer, Index]:
        x, depth = k.binding(0, f32), k.extent(self.depths[0])
        for other in range(1, len(self.depths)):
            is_chosen = k.value(index == other)
            x, depth = (
                k.binding(other, f32).where(is_chosen, x),
                k.select(is_chosen, k.extent(self.depths[other]), depth),
            )
        return x, depth

    def _multiply(self, k: Builder, inputs: Pointer, weights: Pointer, steps: Index, products: Pointer) -> None:
        tile, lanes = self.tile, self._lanes
        totals = [[k.variable(zero) for zero in row] for row in tile.zeros(k, f32)]
        with k.loop(0, steps, lanes) as step:
            first_row, panel = k.opaque(inputs + step * tile.rows), k.opaque(weights + step * tile.columns)
            sums = tile.accumulate(
                k,
                [[total.value for total in row] for row in totals],
                [first_row + row * lanes for row in range(tile.rows)],
                panel,
                Depth(k.min(steps - step, lanes)),
            )
            for row_totals, row_sums in zip(totals, sums, strict=True):
                for total, value in zip(row_totals, row_sums, strict=True):
                    total.value = value
        for vector, total in enumerate(total for row in totals for total in row):
            products.store(vector * self.transforms.points * lanes, total.value)

    def _transform_products(self, k: Builder, products: Pointer, panel: Pointer, patch: Index, channel: Index) -> None:
        (down, across), lanes, channels = self.transforms, self._lanes, k.extent(self.channels)
        height, width = k.extent(self.height.outputs), k.extent(self.width.outputs)
        image, top, left = self._locate(k, patch)
        halfway = k.stack(f32, down.outputs * across.size * lanes)
        with k.loop(0, k.min(channels - channel, self.tile.columns), lanes) as first:
            with k.loop(across.size) as column:
                source = k.opaque(products + (first * self.transforms.points + column * lanes))
                values = [source.load(line * across.size * lanes, lanes) for line in range(down.size)]
                for output, value in enumerate(down.from_points(k, values)):
                    halfway.store((output * across.size + column) * lanes, value)
            bias, low, high = (panel.load(first + row * self.tile.columns, lanes) for row in range(_HEADER_ROWS))
            writer = self.epilogue.bind(k, len(self.depths) + 1, channels).hoisted(lanes)
            live = channels - channel - first if self.ragged_results else None
            with k.loop(k.min(height - top, down.outputs)) as line:
                values = [halfway.load((line * across.size + column) * lanes, lanes) for column in range(across.size)]
                row = k.opaque((image * height + top + line) * width + left)
                for pixel, value in enumerate(across.from_points(k, values)):
                    with k.if_(left + pixel < width):
                        writer.store(k.clamp(value + bias, low, high), row + pixel, channel + first, live)


def _is_below(k: Builder, index: Index, count: Index) -> Value:
    """Whether `0 <= index < count`, in one comparison."""
    return k.value(index).view(np.uint64) < k.value(count).view(np.uint64)
