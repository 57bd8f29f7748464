"""A whole convolution for a few patches: input transform, one matrix product for each point, and output transform.

A result that would lose accuracy so is summed directly instead.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Variable, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.codegen.products import WORD_BYTES
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.narrowing import Group, Piece, narrow_rows
from iree_core.compiler.kernels.epilogue import Epilogue
from iree_core.compiler.kernels.winograd import safety
from iree_core.compiler.kernels.winograd.packing import HEADER_ROWS, is_narrow, leading_rows, steps_of
from iree_core.compiler.kernels.winograd.transforms import Transforms
from iree_core.compiler.machine.tile import Depth, Lookahead, Sums, Tile
from iree_core.dtypes import F32, I16, I32, I64, U8, U32
from iree_core.tuples import NamedTuple

_Count = TypeVar("_Count", int, Index)
_PIXELS_AHEAD = 8  # No CPU foresees the short runs of results that patches write.
_COORDINATES = 3  # Of a result: its image, line and pixel.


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


def point_stride(patches: int, depth: int, lanes: int) -> int:
    """The elements between the transformed inputs of two points: odd vectors, so that they spread over the cache."""
    return (patches * math.ceil(depth / lanes) | 1) * lanes


def scratch_bytes(transforms: Transforms, tile: Tile, patches: int, depth: int) -> int:
    per_point = point_stride(patches, depth, tile.widths[0]) + patches * (tile.columns + _COORDINATES)
    narrowing = point_stride(patches, depth, tile.widths[0]) + _scale_words(transforms, patches, tile.widths[0])
    return (transforms.points * per_point + depth + tile.widths[0] + is_narrow(tile) * narrowing) * WORD_BYTES


def _scale_words(transforms: Transforms, patches: _Count, lanes: int) -> _Count:
    return (transforms.points * patches + lanes - 1) & -lanes


@frozen
class Winograd(Kernel):
    """The channels of its sources follow each other. It also reads their measures, and the factors of `Bounds`.

    Workgroup axis 0 picks patches, in whole tiles and counted through all images, and axis 1 panels. Scratch holds the
    transformed inputs, `[point][tile][vector of channels][row][lane]`, the products of one panel,
    `[patch][vector of columns][point][lane]`, the coordinates of the results to sum directly, and a pixel of zeros.

    A tile of int16 takes each point's inputs, narrowed, from the place of the point before. So they are preceded by
    room for one more, and that by their scales, `[point][patch]`.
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
    fetches_weights: bool  # They are too large to stay in the cache.
    is_balanced: bool = False  # Inputs are multiplied by the scales of their channels before they are narrowed.

    @property
    def _lanes(self) -> int:
        return self.tile.widths[0]

    def emit(self, k: Builder) -> None:
        tile, points = self.tile, self.transforms.points
        (first, last), depth = self.patches.bounds(k, 0), sum(map(k.extent, self.depths))
        inputs = operands = k.scratch(F32)
        if is_narrow(tile):
            operands += _scale_words(self.transforms, k.extent(self.patches.per_workgroup), self._lanes)
            inputs = operands + k.extent(self.point_stride)
        products = inputs + points * k.extent(self.point_stride)
        tile_stride = ((depth + self._lanes - 1) & -self._lanes) * tile.rows
        most_results = points * k.extent(self.patches.per_workgroup)
        unsafe = (products + most_results * tile.columns).view(I32)
        safe_bits, unsafe_count = k.variable(0), k.variable(0)  # A workgroup has fewer than 64 patches.
        with k.loop(last - first) as patch, k.if_(self._list_unsafe(k, first + patch, unsafe, unsafe_count)):
            safe_bits.value |= 1 << k.value(patch)
            whole_tiles = k.value(patch).truncated_quotient(tile.rows)
            target = inputs + (whole_tiles * tile_stride + (patch - whole_tiles * tile.rows) * self._lanes)
            self._transform_inputs(k, first + patch, target)
        zeros = (unsafe + most_results * _COORDINATES).view(F32)
        with k.if_(unsafe_count.value > 0), k.loop(0, depth, self._lanes) as channel:
            zeros.store(channel, k.constant(0, F32, self._lanes))
        if is_narrow(tile):
            self._narrow(k, inputs, (last - first + tile.rows - 1) // tile.rows, tile_stride, depth)

        steps, leading = steps_of(tile, depth), leading_rows(self.transforms, tile)
        step_bytes = tile.columns * WORD_BYTES // ((last - first + tile.rows - 1) // tile.rows)
        with k.loop(*self.panels.bounds(k, 1)) as index:
            panel_rows = leading + (points + self.transforms.taps * tile.product.per_word) * steps
            panel = k.binding("weights", F32) + index * panel_rows * tile.columns
            with k.loop(points) as point:
                weights = panel + (leading + point * steps) * tile.columns
                rows = k.variable(operands + point * k.extent(self.point_stride))
                following = k.variable((weights + steps * tile.columns).view(U8))  # Each tile fetches its share.
                with k.loop(0, last - first, tile.rows) as patch:
                    target = products + (patch * points * tile.columns + point * self._lanes)
                    with k.if_((safe_bits.value >> patch) & ((1 << tile.rows) - 1) != 0):
                        ahead = Lookahead(following.value, step_bytes) if self.fetches_weights else None
                        own, target = rows.value, k.opaque(target)
                        sums = self._multiply(k, own, weights, steps, ahead)
                        if is_narrow(tile):
                            units = panel + (HEADER_ROWS + point) * tile.columns
                            sums = _rescaled(tile, sums, self._scales(k, point, patch), units)
                        for vector, total in enumerate(total for row in sums for total in row):
                            target.store(vector * points * self._lanes, total)
                    rows.value += tile_stride
                    following.value += steps * step_bytes
            with k.loop(last - first) as patch, k.if_((safe_bits.value >> patch) & 1 != 0):
                self._finish(k, products + patch * points * tile.columns, panel, first + patch, index * tile.columns)
            with k.loop(0, unsafe_count.value, tile.rows) as start:
                listed, count = unsafe + start * _COORDINATES, k.min(unsafe_count.value - start, tile.rows)
                direct = self._sum_directly(k, listed, count, zeros, panel, steps)
                self._finish_direct_sums(k, listed, count, direct, panel, index * tile.columns)

    def _locate(self, k: Builder, patch: Index) -> tuple[Vector, Vector, Vector]:
        """The image, and the line and pixel of the first output."""
        down, across = k.extent(self.height.patches), k.extent(self.width.patches)
        strip = k.value(patch).truncated_quotient(across)
        image = strip.truncated_quotient(down)
        lines, pixels = (transform.outputs for transform in self.transforms)
        return image, (strip - image * down) * lines, (patch - strip * across) * pixels

    def _list_unsafe(self, k: Builder, patch: Index, unsafe: Pointer, count: Variable[Vector]) -> Vector:
        """Appends the coordinates of the patch's unsafe results. Gives whether it has any other."""
        (image, top, left), (down, across), before = self._locate(k, patch), self.transforms, count.value
        lines, line_stride = k.extent(self.height.measured), k.extent(self.width.measured) * safety.MEASURES
        measures = k.binding("measures", F32) + ((image * lines + top) * line_stride + left * safety.MEASURES)
        factors = k.binding("factors", F32)
        flags = safety.unsafe_windows(
            k, self.transforms, self.counted_taps, measures, line_stride, factors, is_narrow(self.tile)
        )
        height = k.min(k.extent(self.height.outputs) - top, down.outputs)
        width, lanes = k.min(k.extent(self.width.outputs) - left, across.outputs), flags[0].lanes
        in_image = (each & k.broadcast(k.value(line < height), lanes) for line, each in enumerate(flags))
        with k.if_(k.any(functools.reduce(operator.or_, in_image) & k.lane_mask(lanes, width))):
            stored = k.stack(I32, len(flags) * lanes)
            for line, each in enumerate(flags):
                stored.store(line * lanes, each.astype(I32))
            with k.loop(height) as y, k.loop(width) as x, k.if_(stored.load(y * lanes + x) != 0):
                for axis, coordinate in enumerate((image, top + y, left + x)):
                    unsafe.store(count.value * _COORDINATES + axis, coordinate.astype(I32))
                count.value += 1
        return count.value - before < height * width

    def _transform_inputs(self, k: Builder, patch: Index, first_target: Pointer) -> None:
        (down, across), lanes = self.transforms, self._lanes
        height, width = k.extent(self.height.inputs), k.extent(self.width.inputs)
        halfway, zeros = k.stack(F32, self.transforms.points * lanes), k.table(np.zeros(lanes, F32))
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
                            pixels = [p.where(k.lies_inside(left + at, count), zeros) for at, p in enumerate(pixels)]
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
        x, depth = k.binding("source0", F32), k.extent(self.depths[0])
        for other in range(1, len(self.depths)):
            is_chosen = k.value(index == other)
            x, depth = (
                k.binding(f"source{other}", F32).where(is_chosen, x),
                k.select(is_chosen, k.extent(self.depths[other]), depth),
            )
        return x, depth

    def _scales(self, k: Builder, point: Index, patch: Index) -> Pointer:
        return k.scratch(F32) + (point * k.extent(self.patches.per_workgroup) + patch)

    def _narrow(self, k: Builder, inputs: Pointer, tiles: Index, tile_stride: Index, depth: Index) -> None:
        """Patches that are safe are moderate. What lies in the place of the others is never used."""
        rows, lanes, stride = self.tile.rows, self._lanes, k.extent(self.point_stride)

        def walk(floats: Pointer, first: Index, count: int) -> Iterator[Piece]:
            shorts = (floats - stride).view(I16)
            for vector, live in k.chunks((depth + lanes - 1) // lanes, 2):
                vectors, channel = range(2 if isinstance(live, int) else 1), vector * lanes
                source, target = k.opaque(floats + channel * rows), k.opaque(shorts + channel * rows)
                factors = k.binding("balance", F32).load(channel, len(vectors) * lanes) if self.is_balanced else None
                for row in range(count):
                    values = k.concat([source.load((at * rows + first + row) * lanes, lanes) for at in vectors])
                    store = functools.partial(target.store, 2 * (first + row) * lanes)
                    yield Piece(row, values if factors is None else values * factors, store)

        def group_at(number: Index) -> Group:
            point = k.value(number).astype(I32).view(U32).truncated_quotient(k.value(tiles).astype(U32)).astype(I64)
            floats = inputs + (point * stride + (number - point * tiles) * tile_stride)
            scales = self._scales(k, point, (number - point * tiles) * rows)
            return Group(functools.partial(walk, floats), scales, is_moderate=True)

        narrow_rows(k, I16, self.transforms.points * tiles, rows, group_at)

    def _multiply(self, k: Builder, inputs: Pointer, weights: Pointer, steps: Index, ahead: Lookahead | None) -> Sums:
        tile, lanes = self.tile, self._lanes
        totals = [[k.variable(zero) for zero in row] for row in tile.zeros(k, tile.product.word)]
        with k.loop(0, steps, lanes) as step:
            first_row, panel = k.opaque(inputs + step * tile.rows), k.opaque(weights + step * tile.columns)
            sums = tile.accumulate(
                k,
                [[total.value for total in row] for row in totals],
                [(first_row + row * lanes).view(tile.product.activations) for row in range(tile.rows)],
                panel,
                Depth((lanes if lanes == tile.unroll else k.min(steps - step, lanes)) * tile.product.per_word),
                ahead and ahead._replace(start=ahead.start + step * ahead.step_bytes),
            )
            for row_totals, row_sums in zip(totals, sums, strict=True):
                for total, value in zip(row_totals, row_sums, strict=True):
                    total.value = value
        return [[total.value for total in row] for row in totals]

    def _sum_directly(
        self, k: Builder, listed: Pointer, count: Index, zeros: Pointer, panel: Pointer, steps: Index
    ) -> Pointer:
        """Gives `[result][column]` for a tile of the listed results, in which the last one repeats."""
        (down, across), tile, lanes = self.transforms, self.tile, self._lanes
        height, width = k.extent(self.height.inputs), k.extent(self.width.inputs)
        totals = [[k.variable(zero) for zero in row] for row in tile.zeros(k, F32)]
        offsets, sums = k.stack(I64, tile.rows), k.stack(F32, tile.rows * tile.columns)
        with k.loop(down.taps) as tap_line, k.loop(across.taps) as tap_pixel:
            with k.loop(tile.rows) as row:
                image, line, pixel = _coordinates(listed, k.min(row, count - 1))
                line += tap_line - k.extent(self.height.before)
                pixel += tap_pixel - k.extent(self.width.before)
                is_inside = k.lies_inside(line, height) & k.lies_inside(pixel, width)
                offsets.store(row, k.select(is_inside, (image * height + line) * width + pixel, -1))
            per_word = tile.product.per_word
            tap = self.transforms.points + tap_line * (across.taps * per_word) + tap_pixel * per_word
            filters = k.variable(panel + (leading_rows(self.transforms, tile) + tap * steps) * tile.columns)
            with k.loop(len(self.depths)) as index:
                x, depth = self._input(k, index)
                places = map(offsets.load, range(tile.rows))
                starts = [k.opaque((x + place * depth).where(place >= 0, zeros)) for place in places]
                with k.loop(depth) as channel:
                    columns = tile.load_columns(filters.value)
                    for start, row_totals in zip(starts, totals, strict=True):
                        value = start.broadcast(channel, lanes)
                        for total, weights in zip(row_totals, columns, strict=True):
                            total.value = self._add_products(k, total.value, value, weights)
                    filters.value += tile.columns
        for vector, total in enumerate(total for row_totals in totals for total in row_totals):
            sums.store(vector * lanes, total.value)
        return sums

    def _finish_direct_sums(
        self, k: Builder, listed: Pointer, count: Index, sums: Pointer, panel: Pointer, channel: Index
    ) -> None:
        height, width = k.extent(self.height.outputs), k.extent(self.width.outputs)
        with self._vectors(k, panel, channel) as (first, store), k.loop(count) as row:
            image, line, pixel = _coordinates(listed, row)
            store(sums.load(row * self.tile.columns + first, self._lanes), (image * height + line) * width + pixel)

    def _add_products(self, k: Builder, total: Vector, x: Vector, weights: Vector) -> Vector:
        added = k.fma(x, weights, total)
        return k.select(weights.view(I32) == int(safety.GAP.view(I32)), total, added) if self.has_gaps else added

    def _finish(self, k: Builder, products: Pointer, panel: Pointer, patch: Index, channel: Index) -> None:
        """Unsafe results are stored too, and overwritten later."""
        (down, across), lanes = self.transforms, self._lanes
        height, width = k.extent(self.height.outputs), k.extent(self.width.outputs)
        image, top, left = self._locate(k, patch)
        halfway = k.stack(F32, down.outputs * across.size * lanes)
        with self._vectors(k, panel, channel) as (first, store):
            with k.loop(across.size) as column:
                source = k.opaque(products + (first * self.transforms.points + column * lanes))
                values = [source.load(line * across.size * lanes, lanes) for line in range(down.size)]
                for output, value in enumerate(down.from_points(k, values)):
                    halfway.store((output * across.size + column) * lanes, value)
            with k.loop(k.min(height - top, down.outputs)) as line:
                values = [halfway.load((line * across.size + column) * lanes, lanes) for column in range(across.size)]
                row = k.opaque((image * height + top + line) * width + left)
                for pixel, value in enumerate(across.from_points(k, values)):
                    with k.if_(left + pixel < width):
                        store(value, row + pixel)

    @contextmanager
    def _vectors(
        self, k: Builder, panel: Pointer, channel: Index
    ) -> Iterator[tuple[Index, Callable[[Vector, Index], None]]]:
        """Loops over a panel's vectors. Gives the first column of each, and what stores its sums for a pixel."""
        lanes, channels = self._lanes, k.extent(self.channels)
        with k.loop(0, k.min(channels - channel, self.tile.columns), lanes) as first:
            bias, low, high = (panel.load(first + row * self.tile.columns, lanes) for row in range(HEADER_ROWS))
            writer = self.epilogue.bind(k, channels).hoisted(lanes)
            live = channels - channel - first if self.ragged_results else None

            def store(sums: Vector, pixel: Index) -> None:
                writer.prefetch(pixel + _PIXELS_AHEAD, channel + first)
                writer.store(k.clamp(sums + bias, low, high), pixel, channel + first, live)

            yield first, store


def _rescaled(tile: Tile, sums: Sums, scales: Pointer, units: Pointer) -> Sums:
    columns = tile.load_columns(units)
    return [
        [total.astype(F32) * unit * scales.load(row) for total, unit in zip(totals, columns, strict=True)]
        for row, totals in enumerate(sums)
    ]


def _coordinates(listed: Pointer, number: Index) -> list[Vector]:
    return [listed.load(number * _COORDINATES + axis).astype(I64) for axis in range(_COORDINATES)]
