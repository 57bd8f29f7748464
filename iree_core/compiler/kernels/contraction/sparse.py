"""Float matrix products with pruned weights, which skip the zeros.

No two columns have their zeros in the same places, so vectors lie across the rows here. A workgroup transposes a block
of rows, sums each column's products in the order of a dense tile, and transposes the sums back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Variable, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.numerics import Floating
from iree_core.compiler.kernels.epilogue import Epilogue
from iree_core.dtypes import F32, I32, I64, Array

_PAIR = 2  # Words.


def pack(weights: Array, bias: Array, block_rows: int) -> Array:
    """Pairs of words. Each column has its first entry's word and its bias, and one more such pair ends them.

    An entry has the offset of its activations in a transposed block, and its weight. The last is only there to be read.
    """
    columns, steps = np.nonzero(weights)
    starts = np.searchsorted(columns, np.arange(len(weights) + 1)) + len(weights) + 1
    headers = np.stack([starts * _PAIR, np.append(bias.view(I32), 0)], axis=1)
    entries = np.stack([steps * block_rows, weights[columns, steps].view(I32)], axis=1)
    return np.concatenate([headers, entries, [[0, 0]]]).astype(I32)


@frozen
class SparseProduct(Kernel):
    """Multiplies a source with weights that `pack` has laid out.

    Workgroup axis 0 picks a range of columns, and axis 1 a block of rows. The depth and each range fill a vector at
    least. Scratch holds a block's activations, `[depth][row]`, and then its sums, `[column][row]`.
    """

    vectors: int  # Of a block.
    rows: Extent
    depth: Extent
    columns: Extent
    columns_per_workgroup: Extent
    numerics: Floating
    epilogue: Epilogue

    def emit(self, k: Builder) -> None:
        lanes, share = k.target.lanes(F32), k.extent(self.columns_per_workgroup)
        block_rows, activations = self.vectors * lanes, k.scratch(F32)
        end = k.min((k.workgroup(0) + 1) * share, k.extent(self.columns))
        first = k.min(k.workgroup(0) * share, end - lanes)
        sums = activations + (k.extent(self.depth) - first) * block_rows
        for is_finite in k.branches(self._load_transposed(k, activations)):
            with k.loop(first, end) as column:
                header = k.binding("weights", I32) + column * _PAIR
                totals = [k.variable(header.view(F32).broadcast(1, lanes)) for _ in range(self.vectors)]
                entries = header.load(0).astype(I64), header.load(_PAIR).astype(I64)
                (self._add_entries if is_finite else self._add_all_steps)(k, totals, activations, *entries)
                for vector, total in enumerate(totals):
                    (sums + column * block_rows).store(vector * lanes, total.value)
        self._store_transposed(k, sums, first, end)

    @contextmanager
    def _each_vector_of_rows(self, k: Builder) -> Iterator[tuple[Index, list[Index]]]:
        """Its place in the block, and its rows. Past the end, the last one repeats."""
        lanes, rows = k.target.lanes(F32), k.extent(self.rows)
        first = k.workgroup(1) * (self.vectors * lanes)
        with k.loop(0, self.vectors * lanes, lanes) as place:
            yield place, [k.min(first + place + lane, rows - 1) for lane in range(lanes)]

    def _load_transposed(self, k: Builder, activations: Pointer) -> Vector:
        """Gives whether all are finite."""
        lanes, depth = k.target.lanes(F32), k.extent(self.depth)
        probe = k.variable(k.constant(0, F32, lanes))
        with self._each_vector_of_rows(k) as (place, rows):
            sources = [k.opaque(k.binding("source", F32) + row * depth) for row in rows]
            with k.loop(0, depth, lanes) as wanted:
                step = k.min(wanted, depth - lanes)
                square = [source.load(step, lanes) for source in sources]
                probe.value = k.fma(sum(square[1:], square[0]), 0.0, probe.value)
                target = activations + (step * (self.vectors * lanes) + place)
                for lane, values in enumerate(k.transpose(square)):
                    target.store(lane * self.vectors * lanes, k.opaque(values))  # Or LLVM zips as it stores, slowly.
        return ~k.any(probe.value != 0)

    def _add_entries(
        self, k: Builder, totals: Sequence[Variable[Vector]], activations: Pointer, start: Vector, stop: Vector
    ) -> None:
        entry = k.variable(k.binding("weights", I32) + start)
        with k.loop(start, stop, _PAIR):
            _add_products(k, totals, activations + entry.value.load(0), entry.value.view(F32).load(1))
            entry.value += _PAIR

    def _add_all_steps(
        self, k: Builder, totals: Sequence[Variable[Vector]], activations: Pointer, start: Vector, stop: Vector
    ) -> None:
        """Zero times an infinity or a NaN is NaN, so the zeros count after all."""
        position, block_rows = k.variable(start), self.vectors * k.target.lanes(F32)
        with k.loop(0, k.extent(self.depth) * block_rows, block_rows) as offset:
            entry = k.binding("weights", I32) + position.value
            is_listed = (position.value < stop) & (entry.load(0).astype(I64) == offset)
            _add_products(k, totals, activations + offset, k.select(is_listed, entry.view(F32).load(1), 0.0))
            position.value += is_listed.astype(I64) * _PAIR

    def _store_transposed(self, k: Builder, sums: Pointer, first: Index, end: Index) -> None:
        lanes, clamp = k.target.lanes(F32), self.numerics.clamper(k)
        out = self.epilogue.bind(k, k.extent(self.columns)).hoisted(lanes)
        with self._each_vector_of_rows(k) as (place, rows):
            writers = [out.starting_at(row) for row in rows]
            with k.loop(first, end, lanes) as wanted:
                column = k.min(wanted, end - lanes)
                source = sums + (column * (self.vectors * lanes) + place)
                square = [source.load(lane * self.vectors * lanes, lanes) for lane in range(lanes)]
                for writer, values in zip(writers, k.transpose(square), strict=True):
                    writer.store(clamp(values), 0, column)


def _add_products(k: Builder, totals: Sequence[Variable[Vector]], activations: Pointer, weight: Vector) -> None:
    lanes = k.target.lanes(F32)
    for vector, total in enumerate(totals):
        total.value = k.fma(activations.load(vector * lanes, lanes), weight, total.value)
