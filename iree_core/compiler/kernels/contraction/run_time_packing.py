"""The kernel that lays weights out as panels when they are not constant."""

from __future__ import annotations

import math

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.kernel import Panels
from iree_core.compiler.kernels.contraction.narrow_lanes import lane_scales, store_pairs
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.machine.tile import Tile
from iree_core.dtypes import F32, I32

TRANSPOSED_STEPS = 8
"""`PackWeights` may write steps up to the next multiple of this."""


@frozen
class PackWeights(Kernel):
    """Packs one panel (workgroup axis 0) of one matrix (axis 2), which is `[depth][column]` or `transposed`.

    Each row of the `header` is one word for all columns or, if None, a binding. With the `zero_points` of
    activations and weights, the first row loses the share of the former.
    """

    tile: Tile
    panels: Panels
    depth: Extent
    transposed: bool
    conversion: Staging
    header: tuple[Extent | None, ...]
    zero_points: tuple[Extent, Extent] | None = None

    def emit(self, k: Builder) -> None:
        panels = self.panels
        matrix = k.binding("source", self.conversion.source) + k.workgroup(2) * k.extent(self.depth) * k.extent(
            panels.columns
        )
        panel = k.binding("result", I32)
        panel += (k.workgroup(2) * k.extent(panels.count) + k.workgroup(0)) * k.extent(panels.words)
        self._fill(k, matrix, panel)

    def _fill(self, k: Builder, matrix: Pointer, panel: Pointer) -> None:
        tile = self.tile
        column, live = self.panels.place(k, k.workgroup(0), tile.columns)
        for row, word in enumerate(self.header):
            for first, lanes in tile.vectors:
                if word is None:
                    words = k.binding(f"header{row}", I32).load(column + first, lanes, live - first)
                else:
                    words = k.broadcast(k.value(k.extent(word)).astype(I32), lanes)
                panel.store(row * tile.columns + first, words)
        steps = panel + len(self.header) * tile.columns
        if self.transposed:
            self._transpose(k, matrix, column, steps)
        else:
            self._interleave(k, matrix + column, live, steps)
        if self.zero_points:
            self._correct_biases(k, panel, steps, *(k.value(k.extent(each)).astype(I32) for each in self.zero_points))

    def _correct_biases(
        self, k: Builder, biases: Pointer, steps: Pointer, of_inputs: Vector, of_weights: Vector
    ) -> None:
        tile, depth = self.tile, k.extent(self.depth)
        start = -of_weights * k.value(depth).astype(I32)
        sums = [k.variable(k.broadcast(start, lanes)) for lanes in tile.widths]
        with k.loop(tile.product.steps(depth)) as step:
            for total, words in zip(sums, tile.load_columns(steps + step * tile.columns), strict=True):
                ones = k.constant(1, tile.product.activations, words.lanes * tile.product.per_word)
                total.value += k.multiply_add(tile.product, k.constant(0, I32, words.lanes), ones, words)
        for (first, lanes), total in zip(tile.vectors, sums, strict=True):
            biases.store(first, biases.load(first, lanes) - total.value * of_inputs)

    def _interleave(self, k: Builder, matrix: Pointer, live: Index, steps: Pointer) -> None:
        tile, depth, per_word = self.tile, k.extent(self.depth), self.tile.product.per_word
        with k.loop(tile.product.steps(depth)) as step:
            for first, lanes in tile.vectors:
                parts: list[Vector] = []
                for part in range(per_word):
                    row = step * per_word + part
                    offset = (k.min(row, depth - 1) if part else row) * k.extent(self.panels.columns)
                    values = self.conversion.convert(k, matrix.load(offset + first, lanes, live - first))
                    parts.append(k.select(k.value(row < depth), values, 0) if part else values)
                steps.store(step * tile.columns + first, k.interleave(parts).view(I32))

    def _transpose(self, k: Builder, matrix: Pointer, column: Index, steps: Pointer) -> None:
        tile, depth, per_word = self.tile, k.extent(self.depth), self.tile.product.per_word
        side = math.gcd(TRANSPOSED_STEPS, tile.columns, k.target.lanes(I32))
        lanes, last = side * per_word, k.extent(self.panels.columns) - 1
        with k.loop(0, tile.columns, side) as first:
            rows = [matrix + k.min(column + first + row, last) * depth for row in range(side)]
            for offset, live in k.chunks(depth, lanes):
                square = [self.conversion.convert(k, row.load(offset, lanes, live)) for row in rows]
                if per_word > 1:
                    square = [k.select(k.lane_mask(lanes, live), values, 0) for values in square]
                for step, words in enumerate(k.transpose([values.view(I32) for values in square])):
                    steps.store((offset // per_word + step) * tile.columns + first, words)


@frozen
class PackNarrowWeights(PackWeights):
    """Packs floats for its `tile` in the scratch memory, and from there for `Rescaled` products of int16."""

    def _fill(self, k: Builder, matrix: Pointer, panel: Pointer) -> None:
        floats, depth, width = k.scratch(F32), k.extent(self.depth), self.tile.columns
        super()._fill(k, matrix, floats.view(I32))
        padded = (depth + TRANSPOSED_STEPS - 1) & -TRANSPOSED_STEPS
        for first, lanes in self.tile.vectors:
            own, target = floats + (width + first), panel.view(F32) + first
            with k.loop(depth, padded) as step:
                own.store(step * width, k.constant(0, F32, lanes))
            factor, unit = lane_scales(k, own, padded, width, lanes)
            target.store(0, floats.load(first, lanes))
            target.store(width, unit)
            store_pairs(k, own, (depth + 1) // 2, width, factor, target + 2 * width)
