"""Where the activations of each output row lie: in a matrix, or under a window that slides over an image.

A workgroup takes one block of rows. Workgroup axis 1 picks the block, and axis 2 the matrix or the image.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.staging import Span, Staging
from iree_core.compiler.machine.tile import Depth, Level
from iree_core.dtypes import I32, I64, DType

MOST_WINDOW_ROWS = 1024
"""The largest block of a `Window`, whose rows are listed on the stack."""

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
    block: Extent  # Outputs per workgroup.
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
    def of(k: Builder, axis: WindowAxis, position: Index) -> _Stretch:
        size, outputs, block, taps, stride, dilation, before, _ = map(k.extent, axis)
        first = position * block
        count = k.min(outputs - first, block)
        reach = (count - 1) * stride + (taps - 1) * dilation + 1
        return _Stretch(first, count, Span(first * stride - before, reach, size))


@frozen
class Window:
    """One row for each position of a window over NHWC images. Without staging, it must stay inside the image."""

    height: WindowAxis
    width: WindowAxis
    blocks_across: Extent
    channels: Extent
    run: Extent  # Consecutive elements under the window; `width.taps` counts such runs.
    run_pixels: Extent  # How many pixels one run covers.
    first_output: Extent
    image_outputs: Extent

    def open(self, k: Builder, x: Pointer, staging: Staging | None, padding: Padding, _: int) -> Block:
        vertical, horizontal = self._stretches(k)
        lines, pixels, channels = vertical.inputs, horizontal.inputs, k.extent(self.channels)
        reach = pixels.count + (k.extent(self.run_pixels) - 1)
        elements = Span(pixels.first * channels, reach * channels, pixels.size * channels)
        image = x + k.workgroup(2) * lines.size * elements.size
        if staging:
            source, pitch = k.scratch(staging.staged), elements.count
            staging.copy_region(k, image, source, lines, elements, padding(x.dtype), exact=False)
        else:
            source, pitch = image + (lines.first * elements.size + elements.first), elements.size
        return self._block(k, source, pitch, vertical, horizontal, image + (lines.first + lines.count) * elements.size)

    def _stretches(self, k: Builder) -> tuple[_Stretch, _Stretch]:
        down = k.workgroup(1).truncated_quotient(k.extent(self.blocks_across))
        across = k.workgroup(1) - down * k.extent(self.blocks_across)
        return _Stretch.of(k, self.height, down), _Stretch.of(k, self.width, across)

    def _block(
        self, k: Builder, source: Pointer, pitch: Index, vertical: _Stretch, horizontal: _Stretch, following: Pointer
    ) -> Block:
        """The first window begins at `source`, and lines lie `pitch` elements apart."""
        channels, down, across = map(k.extent, (self.channels, self.height.output_step, self.width.output_step))
        first_output = k.workgroup(2) * k.extent(self.image_outputs) + k.extent(self.first_output)
        offsets, output_rows = self._tabulate(
            k,
            vertical,
            horizontal,
            (0, k.extent(self.height.stride) * pitch, k.extent(self.width.stride) * channels),
            (first_output + vertical.first * down + horizontal.first * across, down, across),
        )
        levels = (
            Level(k.extent(self.height.taps), k.extent(self.height.dilation) * pitch),
            Level(k.extent(self.width.taps), k.extent(self.width.dilation) * channels),
        )
        return Block(
            vertical.count * horizontal.count,
            depth=Depth(k.extent(self.run), levels),
            activations=lambda index, count: [source + (offsets + index).load(row) for row in range(count)],
            output_row=lambda index: output_rows.load(index).astype(I64),
            input_row=lambda _: k.workgroup(2),
            following=following,
            repeats=True,
        )

    @staticmethod
    def _tabulate(
        k: Builder, vertical: _Stretch, horizontal: _Stretch, *progressions: tuple[Index, Index, Index]
    ) -> list[Pointer]:
        """A table for each start and its steps down and across, so that a tile may span several lines."""
        lanes = k.target.lanes(I32)
        tables = [k.stack(I32, MOST_WINDOW_ROWS + _REPEATED_ROWS) for _ in progressions]
        with k.loop(vertical.count) as y, k.loop(0, horizontal.count, lanes) as x:
            for table, (start, y_step, x_step) in zip(tables, progressions, strict=True):
                first, step = (k.value(term).astype(I32) for term in (start + y * y_step + x * x_step, x_step))
                table.store(y * horizontal.count + x, k.iota(lanes) * step + first)
        count = vertical.count * horizontal.count
        for table in tables:
            table.store(count, table.broadcast(count - 1, _REPEATED_ROWS))
        return tables
