"""How a few output rows of a depthwise convolution share their inputs.

Integer dot products sum two or four values in each lane. So the pixels of that many consecutive input rows are
interleaved into *words*, and the weights of one filter column likewise, with zeros for rows outside the window.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Vector
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import I8, I16, I32, Array, DType
from iree_core.tuples import NamedTuple

Column: TypeAlias = Mapping[int, Vector]
"""The words of one column of inputs, by their origins."""


class Contribution(NamedTuple):
    """One multiply-add: the word that starts at input row `origin` contributes to output `row`."""

    row: int
    origin: int
    first_tap: int  # The filter row that meets the word's first value. It may be negative.


@frozen
class Stripe:
    """`rows` outputs of a filter that is `taps` high. Rows count from the stripe's first, in steps of the dilation."""

    product: Product
    rows: int
    taps: int
    stride: int

    @property
    def per_word(self) -> int:
        return self.product.per_word

    @property
    def word(self) -> DType:
        """The type of a word, of weights or of inputs."""
        return self.product.word

    @property
    def is_float(self) -> bool:
        return self.word.kind == "f"

    @cached_property
    def terms(self) -> list[Contribution]:
        """Words may overlap, where that saves multiply-adds."""
        spacings = [spacing for spacing in (4, 2, 1) if spacing <= self.per_word]
        return min(map(self._terms, spacings), key=lambda terms: len(terms) + 2 * len({t.origin for t in terms}))

    def _terms(self, spacing: int) -> list[Contribution]:
        return [
            Contribution(row, origin, origin - top)
            for row, top in enumerate(range(0, self.rows * self.stride, self.stride))
            for origin in range(top - top % spacing, top + self.taps, self.per_word)
        ]

    @cached_property
    def input_rows(self) -> list[int]:
        return sorted({row * self.stride + tap for row in range(self.rows) for tap in range(self.taps)})

    @cached_property
    def words(self) -> dict[int, list[int]]:
        """The input rows of the word at each origin. Any row stands in for one that only meets zeros."""
        spans = {term.origin: range(term.origin, term.origin + self.per_word) for term in self.terms}
        needed = {origin: [row for row in span if row in self.input_rows] for origin, span in spans.items()}
        return {origin: [row if row in rows else rows[0] for row in spans[origin]] for origin, rows in needed.items()}

    @cached_property
    def first_taps(self) -> list[int]:
        """Each stands for one word of weights in every filter column."""
        return sorted({term.first_tap for term in self.terms})

    def arrange(self, weights: Array) -> Array:
        """Turns `[channel][row][column]` weights into `[channel][column][first tap]` words."""
        per_word = self.per_word
        padded = np.pad(weights.astype(self.product.weights), ((0, 0), (per_word, per_word), (0, 0)))
        taps = np.add.outer(self.first_taps, np.arange(per_word)) + per_word
        return np.ascontiguousarray(padded.transpose(0, 2, 1)[:, :, taps]).view(self.word)[..., 0]

    def add_columns(
        self, k: Builder, totals: Sequence[Vector], columns: Mapping[int, Column], weight: Callable[[int], Vector]
    ) -> list[Vector]:
        """To the sum of each row. `columns` go by the filter's column that they meet, and its words by number."""
        weights = {
            (tap, first_tap): weight(tap * len(self.first_taps) + position)
            for tap in columns
            for position, first_tap in enumerate(self.first_taps)
        }

        def factors(row: int) -> list[tuple[Vector, Vector]]:
            terms = [term for term in self.terms if term.row == row]
            return [(columns[tap][term.origin], weights[tap, term.first_tap]) for tap in columns for term in terms]

        return [self.add_products(k, total, factors(row)) for row, total in enumerate(totals)]

    def add_products(self, k: Builder, total: Vector, factors: Sequence[tuple[Vector, Vector]]) -> Vector:
        """Of words of inputs and of weights."""
        for inputs, weights in factors:
            total = k.multiply_add(self.product, total, inputs, weights)
        return total


@frozen
class PlanarStripe(Stripe):
    """For multiplies that take each lane by itself: a word is a single value, and nothing is interleaved.

    Products of bytes are added two at a time in int16, so no filter may hold -128 twice.
    """

    @property
    def per_word(self) -> int:
        return 1

    @property
    def word(self) -> DType:
        return self.product.weights

    def add_products(self, k: Builder, total: Vector, factors: Sequence[tuple[Vector, Vector]]) -> Vector:
        if self.is_float:
            for inputs, weights in factors:
                total = k.fma(inputs, weights, total)
            return total
        wide, together = (I16, 2) if self.word == I8 else (I32, 1)
        products = [inputs.astype(wide) * weights.astype(wide) for inputs, weights in factors]
        for first in range(0, len(products), together):
            total += functools.reduce(operator.add, products[first : first + together]).astype(I32)
        return total
