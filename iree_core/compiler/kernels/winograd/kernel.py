"""A whole convolution for a few patches: input transform, one matrix product for each point, and output transform.

A patch on which that would lose accuracy is summed directly instead.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import f32, i32
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.kernels.contraction.tile import WORD_BYTES, Depth, Tile
from iree_core.compiler.kernels.epilogue import Epilogue
from iree_core.compiler.kernels.winograd import safety
from iree_core.compiler.kernels.winograd.transforms import Transforms
from iree_core.vmla.types import Array

_HEADER_ROWS = 3


class Axis(NamedTuple):
    inputs: Extent
    outputs: Extent
    before: Extent
    patches: Extent
    measured: Extent  # The inputs with their padding, as `safety.MeasurePixels` lays them out.


class Share(NamedTuple):
    """How many there are of something, and how many of those a workgroup takes."""

    total: Extent
    per_workgroup: Extent

    def bounds(self, k: Builder, axis: int) -> tuple[Index, Index]:
        count, per_workgroup = map(k.extent, self)
        first = k.workgroup(axis) * per_workgroup
        return first, k.min(first + per_workgroup, count)


def pack(transforms: Transforms, tile: Tile, weights: Array, bias: Array | None, bounds: tuple[float, float]) -> Array:
    """Gives `[panel][row][column]`.

    The rows are the bias, the two bounds, `[point][input channel]`, and for direct sums `[tap][input channel]`.
    """
    channels, *_, depth = weights.shape
    panels, steps = math.ceil(channels / tile.columns), depth + -depth % tile.unroll
    packed = np.zeros((panels, _HEADER_ROWS + (transforms.points + transforms.taps) * steps, tile.columns), f32)
    matrix = np.kron(transforms.down.filter_matrix(), transforms.across.filter_matrix())
    for panel, first in zip(packed, range(0, channels, tile.columns), strict=True):
        filters = weights[first : first + tile.columns].transpose(1, 2, 3, 0).astype(np.float64, order="C")
        count = filters.shape[-1]
        panel[0, :count] = 0 if bias is None else bias.ravel()[first : first + count]
        panel[1], panel[2] = bounds
        at_points = matrix @ filters.reshape(matrix.shape[1], -1)
        rows = panel[_HEADER_ROWS:].reshape(-1, steps, tile.columns)[:, :depth, :count]
        rows[: transforms.points] = at_points.reshape(-1, depth, count)
        rows[transforms.points :] = filters.reshape(-1, depth, count)
    return packed


def point_stride(patches: int, depth: int, lanes: int) -> int:
    """The elements between the transformed inputs of two points: odd vectors, so that they spread over the cache."""
    return (patches * math.ceil(depth / lanes) | 1) * lanes


def scratch_bytes(transforms: Transforms, tile: Tile, patches: int, depth: int) -> int:
    per_point = point_stride(patches, depth, tile.widths[0]) + patches * tile.columns + depth
    return transforms.points * per_point * WORD_BYTES


@dataclass(frozen=True)
class Winograd(Kernel):
    """Bindings: the inputs, whose channels follow each other, the packed weights, the measures of the pixels, the
    factors of `safety.Bounds`, those of `epilogue`, and the result.

    Workgroup axis 0 picks patches, in whole tiles and counted through all images, and axis 1 panels. Scratch holds the
    transformed inputs, `[point][tile][vector of channels][row][lane]`, the products of one panel,
    `[patch][vector of columns][point][lane]`, and the pixels of one patch that is summed directly.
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
    counted_taps: safety.Taps
    has_gaps: bool

    @property
    def _lanes(self) -> int:
        return self.tile.widths[0]

    def emit(self, k: Builder) -> None:
        tile, points = self.tile, self.transforms.points
        (first, last), depth = self.patches.bounds(k, 0), sum(map(k.extent, self.depths))
        inputs = k.scratch(f32)
        products = inputs + points * k.extent(self.point_stride)
        tile_stride = ((depth + self._lanes - 1) & -self._lanes) * tile.rows
        pixels = products + points * k.extent(self.patches.per_workgroup) * tile.columns
        safe_bits = k.variable(0)  # A workgroup has fewer than 64 patches.
        with k.loop(last - first) as patch, k.if_(self._is_safe(k, first + patch)):
            safe_bits.value |= 1 << k.value(patch)
            whole_tiles = k.value(patch).truncated_quotient(tile.rows)
            target = inputs + (whole_tiles * tile_stride + (patch - whole_tiles * tile.rows) * self._lanes)
            self._transform_inputs(k, first + patch, target)

        steps = (depth + tile.unroll - 1) & -tile.unroll
        with k.loop(*self.panels.bounds(k, 1)) as index:
            panel_rows = _HEADER_ROWS + (points + self.transforms.taps) * steps
            panel = k.binding(len(self.depths), f32) + index * panel_rows * tile.columns
            with k.loop(points) as point:
                weights = panel + (_HEADER_ROWS + point * steps) * tile.columns
                rows = k.variable(inputs + point * k.extent(self.point_stride))
                with k.loop(0, last - first, tile.rows) as patch:
                    target = products + (patch * points * tile.columns + point * self._lanes)
                    with k.if_((safe_bits.value >> patch) & ((1 << tile.rows) - 1) != 0):
                        self._multiply(k, rows.value, weights, steps, k.opaque(target))
                    rows.value += tile_stride
            with k.loop(last - first) as patch:
                source, is_safe = products + patch * points * tile.columns, (safe_bits.value >> patch) & 1 != 0
                with k.if_(~is_safe):
                    self._copy_pixels(k, first + patch, pixels)
                    filters = panel + (_HEADER_ROWS + points * steps) * tile.columns
                    self._sum_directly(k, pixels, depth, filters, steps, source)
                self._finish(k, source, is_safe, panel, first + patch, index * tile.columns)

    def _locate(self, k: Builder, patch: Index) -> tuple[Value, Value, Value]:
        """The image, and the line and pixel of the first output."""
        down, across = k.extent(self.height.patches), k.extent(self.width.patches)
        strip = k.value(patch).truncated_quotient(across)
        image = strip.truncated_quotient(down)
        lines, pixels = (transform.outputs for transform in self.transforms)
        return image, (strip - image * down) * lines, (patch - strip * across) * pixels

    def _is_safe(self, k: Builder, patch: Index) -> Value:
        image, top, left = self._locate(k, patch)
        lines, line_stride = k.extent(self.height.measured), k.extent(self.width.measured) * safety.MEASURES
        measures = k.binding(len(self.depths) + 1, f32) + ((image * lines + top) * line_stride + left * safety.MEASURES)
        results = k.extent(self.height.outputs) - top, k.extent(self.width.outputs) - left
        factors = k.binding(len(self.depths) + 2, f32)
        return safety.are_windows_safe(k, self.transforms, self.counted_taps, measures, line_stride, factors, results)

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
                Depth(lanes if lanes == tile.unroll else k.min(steps - step, lanes)),
            )
            for row_totals, row_sums in zip(totals, sums, strict=True):
                for total, value in zip(row_totals, row_sums, strict=True):
                    total.value = value
        for vector, total in enumerate(total for row in totals for total in row):
            products.store(vector * self.transforms.points * lanes, total.value)

    def _copy_pixels(self, k: Builder, patch: Index, pixels: Pointer) -> None:
        """As `[point][channel]`, with zeros for padding."""
        (down, across), lanes = self.transforms, self._lanes
        height, width = k.extent(self.height.inputs), k.extent(self.width.inputs)
        image, top, left = self._locate(k, patch)
        top, left = top - k.extent(self.height.before), left - k.extent(self.width.before)
        target, zeros = k.variable(pixels), k.table(np.zeros(lanes, f32))
        with k.loop(down.size) as line, k.loop(across.size) as pixel, k.loop(len(self.depths)) as index:
            x, depth = self._input(k, index)
            is_inside = _is_below(k, top + line, height) & _is_below(k, left + pixel, width)
            start = x + ((image * height + top + line) * width + left + pixel) * depth
            with k.loop(0, depth, lanes) as channel:
                live = depth - channel if self.ragged_inputs else None
                target.value.store(channel, (start + channel).where(is_inside, zeros).load(0, lanes, live), live)
            target.value += depth

    def _sum_directly(
        self, k: Builder, pixels: Pointer, depth: Index, filters: Pointer, steps: Index, products: Pointer
    ) -> None:
        """Stores each result where `_finish` would have put it after the transform down the columns."""
        (down, across), tile, lanes = self.transforms, self.tile, self._lanes
        most_lines = max(tile.rows // across.outputs, 1)
        lines = max(count for count in range(1, most_lines + 1) if down.outputs % count == 0)
        points = [line * across.size + pixel for line in range(lines) for pixel in range(across.outputs)]
        with k.loop(0, down.outputs * across.size, lines * across.size) as first:
            totals = [[k.variable(k.constant(0, f32, lanes)) for _ in tile.widths] for _ in points]
            with k.loop(down.taps) as tap_line, k.loop(across.taps) as tap_pixel:
                corner = pixels + (first + tap_line * across.size + tap_pixel) * depth
                starts = [k.opaque(corner + point * depth) for point in points]
                rows = filters + (tap_line * across.taps + tap_pixel) * steps * tile.columns
                with k.loop(depth) as channel:
                    columns = tile.load_columns(rows + channel * tile.columns)
                    for start, sums in zip(starts, totals, strict=True):
                        x = start.broadcast(channel, lanes)
                        for total, weights in zip(sums, columns, strict=True):
                            total.value = self._add_products(k, total.value, x, weights)
            for point, sums in zip(points, totals, strict=True):
                for vector, total in enumerate(sums):
                    products.store((vector * self.transforms.points + first + point) * lanes, total.value)

    def _add_products(self, k: Builder, total: Value, x: Value, weights: Value) -> Value:
        added = k.fma(x, weights, total)
        return k.select(weights.view(i32) == int(safety.GAP.view(i32)), total, added) if self.has_gaps else added

    def _finish(
        self, k: Builder, products: Pointer, is_safe: Value, panel: Pointer, patch: Index, channel: Index
    ) -> None:
        (down, across), lanes, channels = self.transforms, self._lanes, k.extent(self.channels)
        height, width = k.extent(self.height.outputs), k.extent(self.width.outputs)
        image, top, left = self._locate(k, patch)
        halfway = k.stack(f32, down.outputs * across.size * lanes)
        with k.loop(0, k.min(channels - channel, self.tile.columns), lanes) as first:
            vector = products + first * self.transforms.points
            lines = halfway.where(is_safe, vector)
            with k.if_(is_safe), k.loop(across.size) as column:
                source = k.opaque(vector + column * lanes)
                values = [source.load(line * across.size * lanes, lanes) for line in range(down.size)]
                for output, value in enumerate(down.from_points(k, values)):
                    halfway.store((output * across.size + column) * lanes, value)
            bias, low, high = (panel.load(first + row * self.tile.columns, lanes) for row in range(_HEADER_ROWS))
            writer = self.epilogue.bind(k, len(self.depths) + 3, channels).hoisted(lanes)
            live = channels - channel - first if self.ragged_results else None
            with k.loop(k.min(height - top, down.outputs)) as line:
                values = [lines.load((line * across.size + column) * lanes, lanes) for column in range(across.size)]
                row = k.opaque((image * height + top + line) * width + left)
                for pixel, value in enumerate(across.from_points(k, values)):
                    with k.if_(left + pixel < width):
                        total = k.select(is_safe, value, values[pixel]) + bias
                        writer.store(k.clamp(total, low, high), row + pixel, channel + first, live)


def _is_below(k: Builder, index: Index, count: Index) -> Value:
    """Whether `0 <= index < count`, in one comparison."""
    return k.value(index).view(np.uint64) < k.value(count).view(np.uint64)
