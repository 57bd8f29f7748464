"""The kernel that walks a sequence."""

from __future__ import annotations

import itertools

from iree_core.compiler.codegen.builder import Builder, Index, Pointer
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.recurrent.cells import Cell, CellMemory, LstmCell
from iree_core.compiler.kernels.recurrent.matrix import ROOM, Matrix, RowAt
from iree_core.dtypes import U8, DType


@frozen
class Walk:
    """Which row of the input and of the output belongs to a step of a sequence."""

    sequences: Extent
    steps: Extent
    first: Extent
    step_stride: Extent  # Negative when it runs backwards.
    sequence_stride: Extent
    passes: Extent

    def row(self, k: Builder, step: Index, sequence: Index) -> Index:
        return k.extent(self.first) + step * k.extent(self.step_stride) + sequence * k.extent(self.sequence_stride)


@frozen
class Recurrence(Kernel):
    """Each workgroup takes as many sequences as its tile has rows through all steps, with the state in scratch memory.

    The state is the last output and, for an LSTM, the cell.
    """

    cell: Cell
    weights: Matrix
    projection: Matrix | None
    width: int  # Of the output.
    columns: int  # The most that either matrix has, padding included.
    pitch: Extent  # Of the sums of the inputs.
    walk: Walk

    @property
    def scratch_bytes(self) -> int:
        """Without what the matrices need for staging, which follows."""
        return self.weights.tile.rows * sum(self._region_bytes)

    @property
    def _region_bytes(self) -> list[int]:
        """Of the sums, the last output, the cell state, and the cell's output before a projection."""
        counts = self.columns, self.width, self.cell.units, self.cell.units
        return [(count * self.weights.form.sums.itemsize // ROOM + 2) * ROOM for count in counts]

    def _regions(self, k: Builder) -> list[RowAt]:
        form, sizes = self.weights.form, self._region_bytes

        def region(start: int, dtype: DType) -> RowAt:
            return lambda row: (k.scratch(U8) + (row * sum(sizes) + start)).view(dtype)

        return list(map(region, itertools.accumulate(sizes, initial=0), (form.sums, form.values) * 2))

    def emit(self, k: Builder) -> None:
        form, rows = self.weights.form, self.weights.tile.rows
        sums, hidden, cell, unprojected = self._regions(k)
        states = [(hidden, self.width), (cell, self.cell.units)][: 1 + isinstance(self.cell, LstmCell)]
        output = k.binding("result", form.values)

        def sequence(row: Index) -> Index:
            """The last workgroup may have rows to spare, which repeat the last sequence."""
            return k.min(k.workgroup() * rows + row, k.extent(self.walk.sequences) - 1)

        with k.loop(rows) as row:
            for index, (region, size) in enumerate(states):
                _copy(k, k.binding(f"state{index}", region(row).dtype) + sequence(row) * size, region(row), size)
        with k.loop(k.extent(self.walk.passes)), k.loop(k.extent(self.walk.steps)) as step:

            def input_sums(row: Index) -> Pointer:
                return k.binding("input_sums", form.sums) + self.walk.row(k, step, sequence(row)) * k.extent(self.pitch)

            self._multiply(k, self.weights, "weights", step, hidden, sums, input_sums)
            with k.loop(rows) as row:
                target = unprojected(row) if self.projection else hidden(row)
                self.cell.advance(k, CellMemory(sums(row), cell(row), target, k.binding("vectors", form.vectors)))
            if self.projection:
                self._multiply(k, self.projection, "projection", step, unprojected, sums, None)
                lanes = k.target.lanes(form.sums)
                with k.loop(rows) as row, k.loop(0, self.width, lanes) as column:
                    hidden(row).store(column, self.cell.finish_projection(k, sums(row).load(column, lanes)))
            with k.loop(rows) as row:
                _copy(k, hidden(row), output + self.walk.row(k, step, sequence(row)) * self.width, self.width)
        with k.loop(rows) as row:
            for index, (region, size) in enumerate(states):
                _copy(k, region(row), k.binding(f"new_state{index}", region(row).dtype) + sequence(row) * size, size)

    def _multiply(
        self, k: Builder, matrix: Matrix, binding: str, step: Index, source: RowAt, sums: RowAt, addends: RowAt | None
    ) -> None:
        """Every other step takes the panels backwards, and so starts with those that the cache still holds."""
        rows, panels = matrix.stage(k, source, k.scratch(U8) + self.scratch_bytes), k.extent(matrix.panels)
        with k.loop(panels) as number:
            index = k.select((step & 1) == 0, number, panels - 1 - number)
            matrix.multiply(k, rows, k.binding(binding, U8), index, sums, addends)


def _copy(k: Builder, source: Pointer, target: Pointer, count: int) -> None:
    lanes = k.target.lanes(source.dtype) // (2 if source.dtype.itemsize == 1 else 1)  # As wide as a cell stores them.
    for offset, live in k.chunks(count, lanes):
        target.store(offset, source.load(offset, lanes, live), live)
