"""Register tiles: a few rows of activations times one panel of packed weights.

Everything is counted in 32-bit words, which hold one float, two int16 or four 8-bit values that follow each other
along the summed axis. A step multiplies one word of each row with one word of each column.
"""

from __future__ import annotations

import enum
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import DType, f32, i8, i16, i32, i64, u8
from iree_core.compiler.codegen.target import DotProduct, Target
from iree_core.vmla.types import Array

WORD_BYTES = 4

Sums: TypeAlias = list[list[Value]]
"""For each row of a tile, one value for each of its `widths`."""


class Product(enum.Enum):
    """A multiply-add instruction, by the types of its activations and weights."""

    FLOAT = (f32, f32)
    UNSIGNED_QUADS = (u8, i8)
    SIGNED_QUADS = (i8, i8)
    PAIRS = (i16, i16)

    @staticmethod
    def for_bytes(target: Target) -> Product:
        """The fastest exact way to multiply 8-bit integers."""
        quads = {DotProduct.VNNI: Product.UNSIGNED_QUADS, DotProduct.SDOT: Product.SIGNED_QUADS}
        return quads.get(target.dot_product, Product.PAIRS)

    @property
    def activations(self) -> DType:
        return np.dtype(self.value[0])

    @property
    def weights(self) -> DType:
        return np.dtype(self.value[1])

    @property
    def word(self) -> DType:
        """The type of the sums, and the one as which words are loaded."""
        return f32 if self is Product.FLOAT else i32

    @property
    def per_word(self) -> int:
        return WORD_BYTES // self.activations.itemsize

    def steps(self, length: Index) -> Index:
        """How many words hold `length` values."""
        return (length + (self.per_word - 1)) // self.per_word

    def multiply_add(self, k: Builder, total: Value, activations: Value, weights: Value) -> Value:
        if self is Product.FLOAT:
            return k.fma(activations, weights, total)
        if total.dtype == i64:  # A pair of products may be 2**31, but never -2**31.
            return total + ((k.dot_pairs(None, activations, weights) - 1).astype(i64) + 1)
        dot = k.dot_pairs if self is Product.PAIRS else k.dot_quads
        return dot(total, activations.view(self.activations), weights.view(self.weights))


@dataclass(frozen=True)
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


class Lookahead(NamedTuple):
    """Memory to fetch into the second cache level while a tile works: so many bytes for each of its steps."""

    start: Pointer
    step_bytes: Index


def _fetcher(k: Builder, ahead: Lookahead | None, steps: int) -> Callable[[], None]:
    """What to call once for every so many `steps`."""
    if ahead is None:
        return lambda: None
    position, stride = k.variable(ahead.start.view(u8)), ahead.step_bytes * steps

    def fetch() -> None:
        position.value.prefetch(level=2)
        position.value += stride

    return fetch


@dataclass(frozen=True)
class Tile:
    """Vectors lie across the columns; each word of a row is broadcast to them.

    `widths` are the lanes of the vectors that make up a row. The weights are `[run][step][column]` words. Integer
    rows are read in whole words, so up to three bytes past each run must be readable.
    """

    product: Product
    rows: int
    widths: tuple[int, ...]
    unroll: int = 1  # Must divide the steps of a run.

    @property
    def columns(self) -> int:
        return sum(self.widths)

    @property
    def vectors(self) -> list[tuple[int, int]]:
        """The first column and the lanes of each vector of a row."""
        return list(zip(itertools.accumulate(self.widths, initial=0), self.widths, strict=False))

    @property
    def step_words(self) -> int:
        """To what multiple of words each run of weights is padded."""
        return 1

    def load_columns(self, words: Pointer) -> list[Value]:
        """One word for each column."""
        return [words.load(first, lanes) for first, lanes in self.vectors]

    def words(self, steps: Index) -> Index:
        """The size of the weights of so many steps."""
        return steps * self.columns

    def load_steps(self, weights: Pointer) -> Iterator[list[Value]]:
        """The weights of each of `unroll` steps."""
        return (self.load_columns(weights + step * self.columns) for step in range(self.unroll))

    def zeros(self, k: Builder, dtype: DType) -> Sums:
        return [[k.constant(0, dtype, lanes) for lanes in self.widths] for _ in range(self.rows)]

    def arrange(self, words: Array) -> Array:
        """Puts the `[column][run][step]` words of a panel in the order in which the tile reads them."""
        return words.transpose(1, 2, 0)

    def accumulate(
        self,
        k: Builder,
        initial: Sums,
        rows: Sequence[Pointer],
        panel: Pointer,
        depth: Depth,
        ahead: Lookahead | None = None,
    ) -> Sums:
        """Adds to `initial` the products over `depth` with the weights from `panel` on."""
        product, weights = self.product, k.variable(panel)
        sums = [[k.variable(value) for value in row] for row in initial]
        fetch = _fetcher(k, ahead, 1)
        length = product.steps(depth.length) * product.per_word
        with depth.runs(k) as run, k.loop(run, run + length, self.unroll * product.per_word) as offset:
            for step, columns in enumerate(self.load_steps(weights.value)):
                fetch()
                for row, totals in zip(rows, sums, strict=True):
                    word = k.broadcast((row + offset).view(product.word).load(step), self.widths[0])
                    if len(set(self.widths)) > 1:  # Or LLVM loads a scalar, to broadcast it to each width.
                        word = k.opaque(word)
                    for total, column in zip(totals, columns, strict=True):
                        total.value = product.multiply_add(k, total.value, k.slice(word, 0, column.lanes), column)
            weights.value += self.words(self.unroll)
        return [[total.value for total in row] for row in sums]


@dataclass(frozen=True)
class DepthTile(Tile):
    """For very few columns: vectors of `lanes` words lie along the summed axis, and are folded at the end.

    It has one width, and its weights are `[run][vector][column][lane]` words. The length of a run is static.
    """

    lanes: int = 1

    @property
    def step_words(self) -> int:
        return self.lanes

    def arrange(self, words: Array) -> Array:
        columns, runs, steps = words.shape
        return words.reshape(columns, runs, steps // self.lanes, self.lanes).transpose(1, 2, 0, 3)

    def accumulate(
        self,
        k: Builder,
        initial: Sums,
        rows: Sequence[Pointer],
        panel: Pointer,
        depth: Depth,
        ahead: Lookahead | None = None,
    ) -> Sums:
        product, lanes, weights = self.product, self.lanes, k.variable(panel)
        sums = [[k.variable(k.constant(0, product.word, lanes)) for _ in range(self.columns)] for _ in rows]
        fetch = _fetcher(k, ahead, lanes)
        with depth.runs(k) as run:
            for step, live in k.chunks(product.steps(depth.length), lanes):
                fetch()
                columns = [weights.value.load(column * lanes, lanes) for column in range(self.columns)]
                for row, totals in zip(rows, sums, strict=True):
                    words = (row + run).view(product.word).load(step, lanes, live)
                    for total, column in zip(totals, columns, strict=True):
                        total.value = product.multiply_add(k, total.value, words, column)
                weights.value += self.columns * lanes
        folded = k.reduce_each([total.value for row in sums for total in row], operator.add)
        folded += k.concat([start for (start,) in initial])
        return [[row] for row in k.split(folded, self.columns)]
