"""Register tiles: a few rows of activations times panels of packed weights.

A step multiplies one word of each row with one word of each column. Each kind of tile is one way to do that;
`instructions` says which a target has.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import ClassVar, TypeAlias, TypeVar

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.codegen.products import WORD_BYTES, Product
from iree_core.compiler.frozen import frozen
from iree_core.compiler.machine.costs import costs_of
from iree_core.compiler.machine.formats import Format
from iree_core.dtypes import I8, I32, I64, U8, Array, DType
from iree_core.tuples import NamedTuple

_Count = TypeVar("_Count", int, Index)
_SIGNS = 0x80808080 - (1 << 32)

Sums: TypeAlias = list[list[Vector]]
"""For each row of a tile, one value for each of its `widths`, of each panel in turn."""


@frozen
class Level:
    """One loop over the taps of a window. The stride counts elements."""

    count: Index
    stride: Index


class ListedRuns(NamedTuple):
    """The `numbers` of all runs, those that a tile has `needed` first.

    For each needed one, `starts` has the addresses of the rows, `pitch` apart.
    """

    needed: Index
    total: Index
    numbers: Pointer
    starts: Pointer
    pitch: int


class Depth(NamedTuple):
    """The activations that one row sums over: runs of `length` consecutive elements.

    They lie at the offsets of `levels`, or are `listed`.
    """

    length: Index
    levels: tuple[Level, ...] = ()
    listed: ListedRuns | None = None

    @contextmanager
    def runs(
        self, k: Builder, rows: Sequence[Pointer], weights: Reader | None = None
    ) -> Iterator[tuple[Sequence[Pointer], Index]]:
        """Loops over the runs. Gives a pointer for each row and an offset from them, and takes `weights` along."""
        if listed := self.listed:
            with k.loop(listed.needed) as index:
                if weights:
                    weights.seek(listed.numbers.load(index).astype(I64), self.length)
                starts = listed.starts + index * listed.pitch
                yield [row.at(starts.load(position)) for position, row in enumerate(rows)], 0
            return
        with ExitStack() as loops:
            offset: Index = 0
            for level in self.levels:
                offset = offset + loops.enter_context(k.loop(level.count)) * level.stride
            yield rows, offset


class EvenRows(NamedTuple):
    """`live` rows of `size` bytes that lie `pitch` bytes apart. A cache line of zeros follows each."""

    start: Pointer
    live: Index
    size: Index
    pitch: Index


class Lookahead(NamedTuple):
    """Memory to fetch into the second cache level while a tile works: so many bytes for each of its steps."""

    start: Pointer
    step_bytes: Index


def fetcher(k: Builder, ahead: Lookahead | None, steps: int) -> Callable[[], None]:
    """What to call once for every so many `steps`."""
    if ahead is None:
        return lambda: None
    position, stride = k.variable(ahead.start.view(U8)), ahead.step_bytes * steps

    def fetch() -> None:
        position.value.prefetch(level=2)
        position.value += stride

    return fetch


class Reader:
    """Walks through the weights of a tile's panels, side by side."""

    def __init__(self, k: Builder, tile: Tile, panels: Sequence[Pointer]) -> None:
        self._tile, self._word = tile, tile.product.word
        self._stream_level = costs_of(k.target).stream_level
        self._decoders = [tile.format.decoder(k, start, tile.product.weights, tile.operand_lanes) for start in panels]
        self._starts = [start.view(I32) + tile.format.leading_rows * tile.columns for start in panels]
        self._cursors = [k.variable(start) for start in self._starts]

    def seek(self, run: Index, length: Index) -> None:
        """To the start of the run with that number, where each has so many elements."""
        for cursor, start in zip(self._cursors, self._starts, strict=True):
            cursor.value = start + run * self._tile.words(self._tile.padded_steps(length))

    @property
    def positions(self) -> list[Pointer]:
        return [cursor.value.view(self._word) for cursor in self._cursors]

    def steps(self, count: int) -> Iterator[list[Vector]]:
        """The words of the next `count` steps, which are whole cells. Whoever takes them all has passed them."""
        yield from self.peek(count)
        self.skip(count)

    def peek(self, count: int) -> Iterator[list[Vector]]:
        tile = self._tile
        if tile.streams:
            self.prefetch(count, tile.streams, self._stream_level)
        for first in range(0, count, tile.format.steps):
            cells = [cursor.value + tile.words(first) for cursor in self._cursors]
            decoded = [decode(row) for decode, row in zip(self._decoders, cells, strict=True)]
            for panels in zip(*decoded, strict=True):
                yield [vector.view(self._word) for vectors in panels for vector in vectors]

    def prefetch(self, count: int, distance: int, level: int) -> None:
        """As many bytes as `count` steps have, so many bytes ahead."""
        for cursor in self._cursors:
            for offset in range(0, self._tile.words(count) * WORD_BYTES, LINE_BYTES):
                cursor.value.view(U8).prefetch(offset + distance, level)

    def hide_positions(self, k: Builder) -> None:
        """Or LLVM counts the addresses of the weights back from those that are fetched ahead, out of a load's reach."""
        for cursor in self._cursors if self._tile.streams else ():
            cursor.value = k.opaque(cursor.value)

    def skip(self, count: int) -> None:
        for cursor in self._cursors:
            cursor.value += self._tile.words(count)


@frozen
class Tile:
    """Vectors lie across the columns; each word of a row is broadcast to them.

    `widths` are the lanes of the vectors that make up a row of one panel. The weights are `[run][step][column]`.
    Rows are read in multiples of `step_words`, so as many bytes past each run must be readable, and be no NaN.
    """

    round_words: ClassVar[int] = 1  # Of each row, that one round of its loop should take.
    product: Product
    rows: int
    widths: tuple[int, ...]
    unroll: int = 1  # In multiples of `step_words`. It must divide those of a run.
    format: Format = Format()
    span: int = 1  # How many panels it takes at once. Few rows need several to keep the multipliers busy.
    streams: int = 0  # How many bytes ahead it fetches weights that it reads only once, if it does.

    @property
    def columns(self) -> int:
        """Of one panel."""
        return sum(self.widths)

    @property
    def vectors(self) -> list[tuple[int, int]]:
        """The first column and the lanes of each vector of a panel."""
        return list(zip(itertools.accumulate(self.widths, initial=0), self.widths, strict=False))

    @property
    def operand_lanes(self) -> list[int]:
        """How many weights each vector of a step holds."""
        return [lanes * self.product.per_word for lanes in self.widths]

    @property
    def per_step(self) -> int:
        """How many weights of one column lie together."""
        return self.product.per_word

    @property
    def step_words(self) -> int:
        """To what multiple of words each run is padded."""
        return self.format.steps

    @property
    def packing(self) -> Tile:
        """The same for all tiles that read the same weights."""
        return replace(self, rows=1, unroll=1, span=1, streams=0)

    def for_runs(self, runs: int, length: int) -> Tile:
        """For rows that are known to have so many runs of this `length`."""
        return self

    def unrolled_for(self, length: int) -> Tile:
        """With the longest rounds that divide runs of this `length`."""
        groups, most = self.padded_steps(length) // self.step_words, max(self.round_words // self.step_words, 1)
        return replace(self, unroll=max(count for count in range(1, most + 1) if groups % count == 0))

    def padded_steps(self, length: _Count) -> _Count:
        per_group = self.step_words * self.product.per_word
        return (length + (per_group - 1)) // per_group * self.step_words

    def words(self, steps: _Count) -> _Count:
        """The size of the weights of so many padded steps."""
        cell_bits = self.format.steps * self.product.per_word * self.format.bits(self.product.weights)
        return steps // self.format.steps * (self.columns * cell_bits // (8 * WORD_BYTES))

    def load_columns(self, words: Pointer) -> list[Vector]:
        """One element for each column of a panel."""
        return [words.load(first, lanes) for first, lanes in self.vectors]

    def zeros(self, k: Builder, dtype: DType) -> Sums:
        return [[k.constant(0, dtype, lanes) for lanes in self.widths * self.span] for _ in range(self.rows)]

    def arrange(self, cells: Array) -> Array:
        """Puts `[panel][column][run][cell]` in the order in which the tile reads them."""
        return cells.transpose(0, 2, 3, 1)

    def accumulate(
        self,
        k: Builder,
        initial: Sums,
        rows: Sequence[Pointer],
        weights: Pointer | Sequence[Pointer],
        depth: Depth,
        ahead: Lookahead | None = None,
    ) -> Sums:
        """Adds to `initial` the products over `depth` with the weights of each panel."""
        reader = Reader(k, self, [weights] if isinstance(weights, Pointer) else weights)
        if not self.format.gain_bits:
            return self.multiply(k, initial, rows, reader, depth, ahead)
        sums = self.multiply(k, self.zeros(k, I32), rows, reader, depth, ahead)
        return [
            [start + (total >> self.format.gain_bits) for start, total in zip(starts, totals, strict=True)]
            for starts, totals in zip(initial, sums, strict=True)
        ]

    def multiply(
        self, k: Builder, initial: Sums, rows: Sequence[Pointer], weights: Reader, depth: Depth, ahead: Lookahead | None
    ) -> Sums:
        """The same with the weights as they are decoded, from where the reader stands."""
        product, steps = self.product, self.unroll * self.step_words
        sums = [[k.variable(value) for value in row] for row in initial]
        fetch = fetcher(k, ahead, 1)
        length = self.padded_steps(depth.length) * product.per_word
        with (
            depth.runs(k, rows, weights) as (starts, run),
            k.loop(run, run + length, steps * product.per_word) as offset,
        ):
            for step, columns in enumerate(weights.steps(steps)):
                fetch()
                for row, totals in zip(starts, sums, strict=True):
                    word = self.broadcast(k, row + offset, step)
                    for total, column in zip(totals, columns, strict=True):
                        total.value = k.multiply_add(product, total.value, k.slice(word, 0, column.lanes), column)
        return [[total.value for total in row] for row in sums]

    def broadcast(self, k: Builder, row: Pointer, step: int) -> Vector:
        word = k.broadcast(row.view(self.product.word).load(step), self.widths[0])
        is_hidden = len(set(self.widths)) > 1 or self._flips(row)  # Or LLVM works on the scalar, for each width.
        return self._as_multiplied(k.opaque(word) if is_hidden else word, row)

    def _flips(self, row: Pointer) -> bool:
        return row.dtype == I8 and self.product.activations == U8

    def _as_multiplied(self, words: Vector, row: Pointer) -> Vector:
        """Signed bytes that have not been staged gain their 128 here."""
        return words ^ _SIGNS if self._flips(row) else words

    def broadcast_each(self, k: Builder, rows: Sequence[Pointer], offset: Index, *, adjacent: bool) -> Iterator[Vector]:
        """The word at `offset` of each row. They are `adjacent` if they follow each other in memory."""
        return (row.broadcast(offset, self.widths[0]) for row in rows)


@frozen
class BlockTile(Tile):
    """For a unit that multiplies whole blocks in memory. It reads the panels of a plain `Tile`, and past their end."""

    @property
    def packing(self) -> Tile:
        return Tile(self.product, 1, self.widths, format=self.format)

    def in_use(self, k: Builder) -> AbstractContextManager[None]:
        """Encloses all calls of `multiply_block`."""
        raise NotImplementedError

    def fetches_for(self, tiles: int) -> int:
        """For each of the unit's steps, so that so many tiles between them fetch every line of a panel."""
        raise NotImplementedError

    def multiply_block(
        self, k: Builder, rows: EvenRows, weights: Pointer, sums: Pointer, ahead: Lookahead | None, fetches: Extent
    ) -> None:
        """Stores `[row][column]` sums of the products with one panel."""
        raise NotImplementedError


@frozen
class DepthTile(Tile):
    """For columns that fill no whole vectors. A vector holds `lanes` consecutive words of `together` columns each.

    The lanes of a column are folded at the end, into vectors of its `widths`. Its weights are plain, and lie as
    `[run][group of steps][column][lane]`. It reads no word past a run that `is_ragged`.
    """

    lanes: int = 1
    together: int = 1
    is_ragged: bool = False

    @property
    def step_words(self) -> int:
        return self.lanes

    @property
    def packing(self) -> Tile:
        return replace(self, rows=1, unroll=1, span=1, streams=0, is_ragged=False)

    def arrange(self, cells: Array) -> Array:
        panels, columns, runs, steps = cells.shape
        return cells.reshape(panels, columns, runs, steps // self.lanes, self.lanes).transpose(0, 2, 3, 1, 4)

    def multiply(
        self, k: Builder, initial: Sums, rows: Sequence[Pointer], weights: Reader, depth: Depth, ahead: Lookahead | None
    ) -> Sums:
        product, width = self.product, self.lanes * self.together
        vectors = range(0, self.columns * self.lanes, width)
        sums = [[k.variable(k.constant(0, product.word, width)) for _ in vectors] for _ in rows]
        fetch = fetcher(k, ahead, self.lanes)
        with depth.runs(k, rows, weights) as (starts, run):
            for offset, live in self._groups(k, run, depth.length):
                fetch()
                (cells,) = weights.positions
                columns = [cells.load(first, width) for first in vectors]
                for row, totals in zip(starts, sums, strict=True):
                    words = self._repeated(k, (row + offset).view(product.word), live)
                    words = self._as_multiplied(words, row)
                    for total, column in zip(totals, columns, strict=True):
                        total.value = k.multiply_add(product, total.value, words, column)
                weights.skip(self.lanes)
        return self._folded(k, [[total.value for total in row] for row in sums], initial)

    def _groups(self, k: Builder, run: Index, length: Index) -> Iterator[tuple[Index, Index]]:
        """The offset of each group of steps, and how many of its words exist."""
        per_word = self.product.per_word
        steps = self.product.steps(length)
        whole = steps - steps % self.lanes if self.is_ragged else steps
        with k.loop(run, run + whole * per_word, self.unroll * self.lanes * per_word) as offset:
            for group in range(self.unroll):
                yield offset + group * self.lanes * per_word, self.lanes
        if self.is_ragged:
            yield run + whole * per_word, steps - whole

    def _repeated(self, k: Builder, words: Pointer, live: Index) -> Vector:
        found = words.load(0, self.lanes, live)
        if self.together == 1:
            return found
        return k.opaque(k.shuffle(found, [*range(self.lanes)] * self.together))

    def _folded(self, k: Builder, sums: Sums, initial: Sums) -> Sums:
        if len(self.widths) > 1:
            rows = [k.reduce_each(row, operator.add, self.lanes) for row in sums]
            return [
                [start + k.slice(row, first, lanes) for start, (first, lanes) in zip(starts, self.vectors, strict=True)]
                for row, starts in zip(rows, initial, strict=True)
            ]
        # Several rows share a vector while they are folded.
        folded = k.reduce_each([total for row in sums for total in row], operator.add, self.lanes)
        return [[row] for row in k.split(folded + k.concat([start for (start,) in initial]), self.columns)]
