"""NEON's tiles. There a broadcast takes a multiplier's turn, so they load several steps of a row at once."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, TypeAlias

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Variable, Vector
from iree_core.compiler.frozen import frozen
from iree_core.compiler.machine import neon
from iree_core.compiler.machine.costs import costs_of
from iree_core.compiler.machine.tile import Depth, Lookahead, Reader, Sums, Tile, fetcher
from iree_core.dtypes import F16, F32, I16, U16, Array

REGISTER_WORDS = 4


_Totals: TypeAlias = list[list[Variable[Vector]]]
_Steps: TypeAlias = Iterator[list[Vector]]


@frozen
class LaneTile(Tile):
    """`fmla` and `sdot` take one operand from any lane of a register. The weights are those of a plain `Tile`."""

    round_words = REGISTER_WORDS

    def multiply(
        self, k: Builder, initial: Sums, rows: Sequence[Pointer], weights: Reader, depth: Depth, ahead: Lookahead | None
    ) -> Sums:
        steps, per_word = self.unroll * self.step_words, self.product.per_word
        sums = [[k.variable(value) for value in row] for row in initial]
        fetch = fetcher(k, ahead, steps)
        length = self.padded_steps(depth.length) * per_word
        with depth.runs(k, rows, weights) as (starts, run), k.loop(run, run + length, steps * per_word) as offset:
            fetch()
            weights.hide_positions(k)
            if (distance := costs_of(k.target).weights_ahead) and self.rows > 1:
                weights.prefetch(steps, distance, level=1)
            words = [(row + offset).view(self.product.word) for row in starts]
            self._add_products(k, sums, words, weights.peek(steps))
            weights.skip(steps)
        return [[total.value for total in row] for row in sums]

    def broadcast_each(self, k: Builder, rows: Sequence[Pointer], offset: Index, *, adjacent: bool) -> Iterator[Vector]:
        if not adjacent:
            yield from super().broadcast_each(k, rows, offset, adjacent=False)
            return
        words = rows[0] + offset
        for first in range(0, self.rows, REGISTER_WORDS):
            count = min(self.rows - first, REGISTER_WORDS)
            held = k.opaque(words.load(first, REGISTER_WORDS, count))
            yield from (k.shuffle(held, [lane] * REGISTER_WORDS) for lane in range(count))

    def _add_products(self, k: Builder, sums: _Totals, rows: Sequence[Pointer], weights: _Steps) -> None:
        """One round of the loop."""
        first, steps = 0, self.unroll * self.step_words
        while first < steps:
            count = min(1 << (steps - first).bit_length() - 1, REGISTER_WORDS)
            held = [_load_register(k, row + first, count) for row in rows]
            for lane, columns in enumerate(itertools.islice(weights, count)):
                for words, totals in zip(held, sums, strict=True):
                    word = k.shuffle(words, [lane] * REGISTER_WORDS)
                    for total, column in zip(totals, columns, strict=True):
                        total.value = k.multiply_add(self.product, total.value, column, word)
            first += count
            if first < steps:
                _settle(k, sums)


@frozen
class HalfTile(LaneTile):
    """`fmla` on float16 takes eight columns at once, and its sums are float16 too.

    Each addition rounds, so after each run, or `most_summed` products of it, the sums move on to totals. Those have the
    type of the initial values, which are zeros. The weights are `[run][element][column]`. Up to a register past a run
    is read.
    """

    most_summed: ClassVar[int] = 48  # Every round of the loop divides it, so that all tiles round alike.
    most_joined: ClassVar[int] = 80  # Of a window whose runs are summed as one.

    is_shallow: bool = False  # A run has no more than `most_summed` elements.
    joins_runs: bool = False
    is_odd: bool = False  # The last word of a run holds one element, and what follows may be a NaN.

    @property
    def packing(self) -> Tile:
        return replace(self, rows=1, unroll=1, span=1, streams=0, is_shallow=False)

    def for_runs(self, runs: int, length: int) -> Tile:
        return replace(self, joins_runs=runs > 1 and runs * length <= self.most_joined, is_odd=length % 2 == 1)

    def unrolled_for(self, length: int) -> Tile:
        unroll = super().unrolled_for(length - self.is_odd).unroll
        return replace(self, unroll=unroll, is_shallow=length <= self.most_summed)

    def arrange(self, cells: Array) -> Array:
        return cells.view(U16).transpose(0, 2, 3, 1)

    def multiply(
        self, k: Builder, initial: Sums, rows: Sequence[Pointer], weights: Reader, depth: Depth, ahead: Lookahead | None
    ) -> Sums:
        assert not depth.listed
        length, fetch = self.padded_steps(depth.length) * 2, fetcher(k, ahead, self.unroll)
        lanes = [min(self.columns - first, 2 * REGISTER_WORDS) for first in range(0, self.columns, 2 * REGISTER_WORDS)]

        def zeros() -> _Totals:
            return [[k.variable(k.constant(0, F16, count)) for count in lanes * self.span] for _ in rows]

        def add_block(sums: _Totals, starts: Sequence[Pointer], run: Index, start: Index, end: Index) -> None:
            paired = k.min(end, length - 2) if self.is_odd else end
            with k.loop(run + start, run + paired, 2 * self.unroll) as offset:
                fetch()
                self._add_elements(k, sums, [row + offset for row in starts], weights, lanes, 2 * self.unroll)
            if self.is_odd:
                with k.if_(end is length or end == length):
                    self._add_elements(k, sums, [row + (run + paired) for row in starts], weights, lanes, 1)

        def like_initial(sums: _Totals) -> Sums:
            if initial[0][0].dtype == F16:
                return [[total.value for total in row] for row in sums]
            return [
                [part for total in row for part in k.split(total.value.astype(F32), REGISTER_WORDS)] for row in sums
            ]

        if self.joins_runs or (self.is_shallow and not depth.levels):
            sums = zeros()
            with depth.runs(k, rows) as (starts, run):
                add_block(sums, starts, run, 0, length)
            return like_initial(sums)
        totals = [[k.variable(value) for value in row] for row in initial]
        with (
            depth.runs(k, rows) as (starts, run),
            k.loop(0, 1 if self.is_shallow else length, self.most_summed) as start,
        ):
            end = length if self.is_shallow else k.min(start + self.most_summed, length)
            add_block(sums := zeros(), starts, run, start, end)
            for total, part in zip(itertools.chain(*totals), itertools.chain(*like_initial(sums)), strict=True):
                total.value += part
        return [[total.value for total in row] for row in totals]

    def _add_elements(
        self, k: Builder, sums: _Totals, rows: Sequence[Pointer], weights: Reader, lanes: Sequence[int], count: int
    ) -> None:
        words = (count + 1) // 2
        weights.hide_positions(k)
        if self.streams:
            weights.prefetch(words, self.streams, level=2)
        held = [_load_register(k, row.view(F32), 1 << (words - 1).bit_length()).view(F16) for row in rows]
        for element in range(count):
            starts = [panel.view(F16) + element * self.columns for panel in weights.positions]
            columns = [column for first in starts for column in first.load_each(lanes)]
            for elements, totals in zip(held, sums, strict=True):
                for total, column in zip(totals, columns, strict=True):
                    total.value = neon.add_half_products(k, total.value, column, elements, element)
        weights.skip(words)


@frozen
class _RegroupedTile(LaneTile):
    """Its weights are reordered within groups of a few cells of four columns.

    A cell of four-bit weights has two *planes*, which are consecutive words of its column.
    """

    @property
    def group_cells(self) -> int:
        raise NotImplementedError

    @property
    def step_words(self) -> int:
        return self.group_cells * self.format.steps

    def _groups(self, k: Builder, rows: Sequence[Pointer]) -> Iterator[list[Vector]]:
        """The words of each row, for each group of one round."""
        for first in range(0, self.unroll * self.step_words, self.step_words):
            yield [_load_register(k, row + first, self.step_words) for row in rows]

    def _by_group(self, cells: Array) -> Array:
        """As `[panel][run][group][vector][column][cell]`."""
        panels, columns, runs, _ = cells.shape
        grouped = cells.reshape(panels, columns // REGISTER_WORDS, REGISTER_WORDS, runs, -1, self.group_cells)
        return grouped.transpose(0, 3, 4, 1, 2, 5)


@frozen
class WideningTile(_RegroupedTile):
    """Bytes without a dot product: `smull` and `smlal` make int16 lanes, and `sadalp` adds adjacent ones to a sum.

    So each column meets a *pair* of bytes in either half of a register. Rather than the same pair in all columns,
    which would take a broadcast each, the columns meet different pairs, and those change places from step to step.
    """

    round_words = 3

    cells: int = 1  # Of a group: 1 or 2. More would save few shuffles, and take long to compile.
    chains: bool = True  # Whether the products of a cell add up within int16.

    @property
    def group_cells(self) -> int:
        return self.cells

    def _pair(self, step: int, half: int, column: int) -> int:
        """Which of a group's pairs of stored bytes meets that column."""
        return half * self.cells + (column + step) % self.cells

    def arrange(self, cells: Array) -> Array:
        pairs = self._by_group(cells).view(U16)
        *outer, vectors, _, _ = pairs.shape
        arranged = np.empty((*outer, self.cells, vectors, 2, REGISTER_WORDS), U16)
        for step, half, column in itertools.product(range(self.cells), range(2), range(REGISTER_WORDS)):
            arranged[..., step, :, half, column] = pairs[..., column, self._pair(step, half, column)]
        return arranged

    def _add_products(self, k: Builder, sums: _Totals, rows: Sequence[Pointer], weights: _Steps) -> None:
        planes, swapped = range(self.format.steps), [lane ^ 1 for lane in range(2 * REGISTER_WORDS)]
        for words in self._groups(k, rows):
            held = [[self._first_pairs(k, row, plane) for plane in planes] for row in words]
            for step in range(self.cells):
                if step:
                    held = [[k.opaque(k.shuffle(pairs, swapped)) for pairs in row] for row in held]
                cells = list(zip(*itertools.islice(weights, len(planes)), strict=True))
                for row, totals in zip(held, sums, strict=True):
                    for total, cell in zip(totals, cells, strict=True):
                        total.value = self._add_cell(k, total.value, row, cell)
                _settle(k, sums)

    def _first_pairs(self, k: Builder, words: Vector, plane: int) -> Vector:
        stored = [divmod(self._pair(0, half, column), 2) for half in range(2) for column in range(REGISTER_WORDS)]
        return k.opaque(
            k.shuffle(words.view(I16), [2 * (cell * self.format.steps + plane) + at for cell, at in stored])
        )

    def _add_cell(self, k: Builder, total: Vector, pairs: Sequence[Vector], cell: Sequence[Vector]) -> Vector:
        products = [half for planes in zip(pairs, cell, strict=True) for half in neon.byte_products(k, *planes)]
        for shorts in [functools.reduce(operator.add, products)] if self.chains else products:
            total += neon.pair_sums(k, shorts)
        return total


@frozen
class MatrixTile(_RegroupedTile):
    """`smmla` multiplies two words of two rows with those of two columns. An odd row is its own partner."""

    @property
    def group_cells(self) -> int:
        return 2

    def arrange(self, cells: Array) -> Array:
        """The first step of a group has the first two columns of each vector, and the second the other two."""
        grouped = self._by_group(cells)
        return grouped.reshape(*grouped.shape[:4], 2, 2, self.group_cells).swapaxes(3, 4)

    def multiply(
        self, k: Builder, initial: Sums, rows: Sequence[Pointer], weights: Reader, depth: Depth, ahead: Lookahead | None
    ) -> Sums:
        partners = [*initial, *initial[-1:] * (len(rows) % 2)]
        squares = super().multiply(k, _swap_corners(k, partners), rows, weights, depth, ahead)
        return _swap_corners(k, squares)[: len(rows)]

    def _add_products(self, k: Builder, sums: _Totals, rows: Sequence[Pointer], weights: _Steps) -> None:
        planes, steps = self.format.steps, self.unroll * self.step_words
        count = self.step_words if steps % REGISTER_WORDS else REGISTER_WORDS
        for first in range(0, steps, count):
            held = [_load_register(k, row + first, count) for row in rows]
            held += held[-1:] * (len(rows) % 2)
            groups = range(0, count, self.step_words)
            # The last first, so that the first may overwrite the rows.
            zipped = {
                word: _zip_rows(k, held, [word, word + planes])
                for word in reversed([start + plane for start in groups for plane in range(planes)])
            }
            for start, half, plane in itertools.product(groups, range(2), range(planes)):
                columns = next(weights)
                for both, totals in zip(zipped[start + plane], sums[half::2], strict=True):
                    for total, column in zip(totals, columns, strict=True):
                        total.value = neon.add_matrix_product(k, total.value, both, column)
            _settle(k, sums)


def _settle(k: Builder, sums: _Totals) -> None:
    neon.settle(k, [total.value for row in sums for total in row])


def _load_register(k: Builder, words: Pointer, count: int) -> Vector:
    """Further lanes hold any value. LLVM would make a broadcast of a load that it can see."""
    return k.opaque(k.slice(words.load(0, count), 0, max(count, REGISTER_WORDS)))


def _zip_rows(k: Builder, rows: Sequence[Vector], words: list[int]) -> list[Vector]:
    """Those words of each two rows."""
    lanes = words + [word + REGISTER_WORDS for word in words]
    return [k.shuffle(upper, lanes, lower) for upper, lower in zip(rows[::2], rows[1::2], strict=True)]


def _swap_corners(k: Builder, sums: Sums) -> Sums:
    """Turns the vectors of each two rows into the squares of their first and of their last two columns, and back."""
    halves = [0, 1, 4, 5], [2, 3, 6, 7]
    return [
        [k.shuffle(upper, half, lower) for upper, lower in zip(*sums[row : row + 2], strict=True)]
        for row in range(0, len(sums), 2)
        for half in halves
    ]
