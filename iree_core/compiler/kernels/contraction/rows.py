"""Where the activations of each output row lie: in a matrix, or under a window that slides over an image.

A workgroup takes one block of rows. Workgroup axis 1 picks the block, and axis 2 the matrix or the image.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Protocol, TypeAlias

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.staging import Span, Staging
from iree_core.compiler.machine.tile import Depth, Level
from iree_core.dtypes import I32, I64, DType
from iree_core.tuples import NamedTuple

MOST_WINDOW_ROWS = 1024
"""The largest block of a `Window`, whose rows are listed on the stack."""

WIDEST_STRIP = 256
"""Of an image with several lines. Wider ones would stage the same lines too often."""

_REPEATED_ROWS = 16  # At least the rows of a tile, and the lanes of a vector.

Padding: TypeAlias = Callable[[DType], Vector]
"""Gives the activation that stands for zero."""


@frozen
class Block:
    """The rows of one workgroup.

    Every tile is whole. Either the last one moves back to end with the last row, or the block `repeats` that row.
    """

    count: Index
    depth: Depth
    activations: Callable[[Index, int], list[Pointer]]  # Of so many rows from this one on.
    output_row: Callable[[Index], Index]
    input_row: Callable[[Index], Index]  # Or the image, for a window.
    following: Pointer  # Roughly, the inputs of the next block.
    weight_set: Index = 0  # Which of several packed matrices applies.
    repeats: bool = False
    depth_of: Callable[[Index, list[Pointer]], Depth] | None = None  # If it differs between tiles.
    padding: Vector | None = None  # As it is multiplied, if tiles leave some of it out.
    scales: Pointer | None = None  # One for each row, if they are narrowed floats.


class RowLayout(Protocol):
    def open(self, k: Builder, x: Pointer, staging: Staging | None, padding: Padding, tile_rows: int, /) -> Block: ...


class BatchAxis(NamedTuple):
    """A leading axis of the result, and by how many matrices each operand advances along it."""

    size: Extent
    activation_step: Extent
    weight_step: Extent


@frozen
class Matrix:
    """`rows` consecutive rows of `length` elements, `block` to a workgroup."""

    rows: Extent
    length: Extent
    block: Extent
    batch: tuple[BatchAxis, ...] = ()

    def open(self, k: Builder, x: Pointer, staging: Staging | None, _: Padding, tile_rows: int) -> Block:
        rows, length, block = k.extent(self.rows), k.extent(self.length), k.extent(self.block)
        first: Index = 0
        count = rows
        if self.rows != self.block:
            end = k.min((k.workgroup(1) + 1) * block, rows)
            first = k.min(k.workgroup(1) * block, k.max(rows - tile_rows, 0))
            count = end - first
        matrix, weight_set = self._operand_matrices(k)
        first_input = matrix * rows + first
        source = x + first_input * length
        following = source + count * length
        if staging:
            staged = k.scratch(staging.staged)
            staging.copy(k, source, staged, count * length)
            source = staged

        def activations(index: Index, count: int) -> list[Pointer]:
            return list(itertools.accumulate([length] * (count - 1), operator.add, initial=source + index * length))

        first_output = first + (k.workgroup(2) * rows if self.batch else 0)
        return Block(
            count,
            depth=Depth(length),
            activations=activations,
            output_row=lambda row: first_output + row,
            input_row=lambda row: first_input + row,
            following=following,
            weight_set=weight_set,
        )

    def _operand_matrices(self, k: Builder) -> tuple[Index, Index]:
        activations: Index = 0
        weights: Index = 0
        rest = k.workgroup(2)
        for axis in reversed(self.batch):
            rest, position = divmod(rest, k.extent(axis.size))
            activations += position * k.extent(axis.activation_step)
            weights += position * k.extent(axis.weight_step)
        return activations, weights


class WindowAxis(NamedTuple):
    """How a window moves along the height or the width."""

    size: Extent
    outputs: Extent
    taps: Extent
    stride: Extent
    dilation: Extent
    before: Extent  # Padding.
    output_step: Extent  # In rows of the result.


@frozen
class _Stretch:
    """The part of an axis that one workgroup covers."""

    first: Index
    count: Index
    inputs: Span

    @staticmethod
    def of(k: Builder, axis: WindowAxis, first: Index, count: Index) -> _Stretch:
        size, _, taps, stride, dilation, before, _ = map(k.extent, axis)
        reach = (count - 1) * stride + (taps - 1) * dilation + 1
        return _Stretch(first, count, Span(first * stride - before, reach, size))


class Patch(NamedTuple):
    """The lines and pixels of a workgroup. In reading order, its `rows` follow those that are `skipped`."""

    vertical: _Stretch
    horizontal: _Stretch
    skipped: Index
    rows: Index


@frozen
class Window:
    """One row for each position of a window over NHWC images. Without staging, it must stay inside the image.

    The results divide into `strips` of so many pixels across. A `block` of a strip may begin and end within a line, so
    that it holds whole tiles.
    """

    height: WindowAxis
    width: WindowAxis
    strips: Extent
    strip_pixels: Extent
    block: Extent
    channels: Extent
    run: Extent  # Consecutive elements under the window; `width.taps` counts such runs.
    run_pixels: Extent  # How many pixels one run covers.
    first_output: Extent
    image_outputs: Extent

    def open(self, k: Builder, x: Pointer, staging: Staging | None, padding: Padding, _: int) -> Block:
        patch = self._patch(k)
        lines, pixels, channels = patch.vertical.inputs, patch.horizontal.inputs, k.extent(self.channels)
        reach = pixels.count + (k.extent(self.run_pixels) - 1)
        elements = Span(pixels.first * channels, reach * channels, pixels.size * channels)
        image = x + k.workgroup(2) * lines.size * elements.size
        if staging:
            source, pitch = k.scratch(staging.staged), elements.count
            staging.copy_region(k, image, source, lines, elements, padding(x.dtype), exact=False)
        else:
            source, pitch = image + (lines.first * elements.size + elements.first), elements.size
        return self._block(k, source, pitch, patch, image + (lines.first + lines.count) * elements.size)

    def _patch(self, k: Builder) -> Patch:
        strips, pixels, block = map(k.extent, (self.strips, self.strip_pixels, self.block))
        number = k.workgroup(1).truncated_quotient(strips)
        left, start = (k.workgroup(1) - number * strips) * pixels, number * block
        last = k.min(start + block, k.extent(self.height.outputs) * pixels) - 1
        top, bottom = start.truncated_quotient(pixels), last.truncated_quotient(pixels)
        width = k.min(k.extent(self.width.outputs) - left, pixels)
        skipped = k.min(start - top * pixels, width)
        rows = (bottom - top) * width + k.min(last - bottom * pixels + 1, width) - skipped
        k.stop_if(rows == 0)  # The last strip may be narrower than what its last block skips.
        vertical = _Stretch.of(k, self.height, top, bottom + 1 - top)
        return Patch(vertical, _Stretch.of(k, self.width, left, width), skipped, rows)

    def _block(self, k: Builder, source: Pointer, pitch: Index, patch: Patch, following: Pointer) -> Block:
        """The first window begins at `source`, and lines lie `pitch` elements apart."""
        channels, down, across = map(k.extent, (self.channels, self.height.output_step, self.width.output_step))
        first_output = k.workgroup(2) * k.extent(self.image_outputs) + k.extent(self.first_output)
        offsets, output_rows = self._tabulate(
            k,
            patch,
            (0, k.extent(self.height.stride) * pitch, k.extent(self.width.stride) * channels),
            (first_output + patch.vertical.first * down + patch.horizontal.first * across, down, across),
        )
        levels = (
            Level(k.extent(self.height.taps), k.extent(self.height.dilation) * pitch),
            Level(k.extent(self.width.taps), k.extent(self.width.dilation) * channels),
        )
        return Block(
            patch.rows,
            depth=Depth(k.extent(self.run), levels),
            activations=lambda index, count: [source + (offsets + index).load(row) for row in range(count)],
            output_row=lambda index: output_rows.load(index).astype(I64),
            input_row=lambda _: k.workgroup(2),
            following=following,
            repeats=True,
        )

    @staticmethod
    def _tabulate(k: Builder, patch: Patch, *progressions: tuple[Index, Index, Index]) -> list[Pointer]:
        """A table for each start and its steps down and across, so that a tile may span several lines."""
        lanes, width = k.target.lanes(I32), patch.horizontal.count
        tables = [k.stack(I32, MOST_WINDOW_ROWS + 2 * WIDEST_STRIP + _REPEATED_ROWS) for _ in progressions]
        with k.loop(patch.vertical.count) as y, k.loop(0, width, lanes) as x:
            for table, (start, y_step, x_step) in zip(tables, progressions, strict=True):
                first, step = (k.value(term).astype(I32) for term in (start + y * y_step + x * x_step, x_step))
                table.store(y * width + x, k.iota(lanes) * step + first)
        tables = [table + patch.skipped for table in tables]
        for table in tables:
            table.store(patch.rows, table.broadcast(patch.rows - 1, _REPEATED_ROWS))
        return tables
