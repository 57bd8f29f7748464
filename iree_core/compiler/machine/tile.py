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
from typing import ClassVar, NamedTuple, TypeAlias, TypeVar

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.codegen.products import WORD_BYTES, Product
from iree_core.compiler.frozen import frozen
from iree_core.compiler.machine.formats import Format
from iree_core.dtypes import I32, U8, Array, DType

_Count = TypeVar("_Count", int, Index)

Sums: TypeAlias = list[list[Vector]]
"""For each row of a tile, one value for each of its `widths`, of each panel in turn."""


@frozen
class Level:
    """One loop over the taps of a window. The stride counts elements."""

    count: Index
    stride: Index


class Depth(NamedTuple):
    """The activations that one row sums over: runs of `length` consecutive elements, at the offsets of `levels`."""

    length: Index
    levels: tuple[Level, ...] = ()

    @contextmanager
    def runs(self, k: Builder) -> Iterator[Index]:
        """Loops over the offsets of the runs."""
        with ExitStack() as loops:
            offset: Index = 0
            for level in self.levels:
                offset = offset + loops.enter_context(k.loop(level.count)) * level.stride
            yield offset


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
        self._decoders = [tile.format.decoder(k, start, tile.product.weights, tile.operand_lanes) for start in panels]
        self._cursors = [k.variable(start.view(I32) + tile.format.leading_rows * tile.columns) for start in panels]

    def steps(self, count: int) -> Iterator[list[Vector]]:
        """The words of the next `count` steps, which are whole cells. Whoever takes them all has passed them."""
        yield from self.peek(count)
        self.skip(count)

    def peek(self, count: int) -> Iterator[list[Vector]]:
        tile = self._tile
        if tile.streams:
            self.prefetch(count, tile.streams, level=2)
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
        with depth.runs(k) as run, k.loop(run, run + length, steps * product.per_word) as offset:
            for step, columns in enumerate(weights.steps(steps)):
                fetch()
                for row, totals in zip(rows, sums, strict=True):
                    word = self.broadcast(k, row + offset, step)
                    for total, column in zip(totals, columns, strict=True):
                        total.value = k.multiply_add(product, total.value, k.slice(word, 0, column.lanes), column)
        return [[total.value for total in row] for row in sums]

    def broadcast(self, k: Builder, row: Pointer, step: int) -> Vector:
        word = k.broadcast(row.view(self.product.word).load(step), self.widths[0])
        return k.opaque(word) if len(set(self.widths)) > 1 else word  # Or LLVM broadcasts a scalar to each width.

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
    """For very few columns: vectors of `lanes` words lie along the summed axis, and are folded at the end.

    It has one width, and its weights are `[run][vector][column][lane]` words. The length of a run is static.
    """

    lanes: int = 1

    @property
    def operand_lanes(self) -> list[int]:
        return [self.columns * self.product.per_word]

    @property
    def step_words(self) -> int:
        return self.lanes

    def arrange(self, cells: Array) -> Array:
        panels, columns, runs, steps = cells.shape
        return cells.reshape(panels, columns, runs, steps // self.lanes, self.lanes).transpose(0, 2, 3, 1, 4)

    def accumulate(
        self,
        k: Builder,
        initial: Sums,
        rows: Sequence[Pointer],
        weights: Pointer | Sequence[Pointer],
        depth: Depth,
        ahead: Lookahead | None = None,
    ) -> Sums:
        product, lanes = self.product, self.lanes
        cursor = k.variable((weights if isinstance(weights, Pointer) else weights[0]).view(product.word))
        sums = [[k.variable(k.constant(0, product.word, lanes)) for _ in range(self.columns)] for _ in rows]
        fetch = fetcher(k, ahead, lanes)
        with depth.runs(k) as run:
            for step, live in k.chunks(product.steps(depth.length), lanes):
                fetch()
                columns = [cursor.value.load(column * lanes, lanes) for column in range(self.columns)]
                for row, totals in zip(rows, sums, strict=True):
                    words = (row + run).view(product.word).load(step, lanes, live)
                    for total, column in zip(totals, columns, strict=True):
                        total.value = k.multiply_add(product, total.value, words, column)
                cursor.value += self.columns * lanes
        folded = k.reduce_each([total.value for row in sums for total in row], operator.add)
        folded += k.concat([start for (start,) in initial])
        return [[row] for row in k.split(folded, self.columns)]
