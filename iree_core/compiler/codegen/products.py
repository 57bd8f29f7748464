"""What a multiply instruction multiplies.

Everything is counted in 32-bit words, which hold one float, two int16 or four 8-bit values that follow each other
along the summed axis.
"""

from __future__ import annotations

import enum

from iree_core.compiler.codegen.values import Index
from iree_core.dtypes import F16, F32, I8, I16, I32, U8, DType

WORD_BYTES = 4


class Product(enum.Enum):
    """The types of the activations, of the weights, and of their sums, as which words are also loaded."""

    FLOAT = (F32, F32, F32)
    UNSIGNED_QUADS = (U8, I8, I32)
    SIGNED_QUADS = (I8, I8, I32)
    PAIRS = (I16, I16, I32)
    HALVES = (F16, F16, F32)

    def __init__(self, activations: DType, weights: DType, word: DType) -> None:
        self.activations, self.weights, self.word = activations, weights, word
        self.per_word = WORD_BYTES // activations.itemsize

    def steps(self, length: Index) -> Index:
        """How many words hold `length` values."""
        return (length + (self.per_word - 1)) // self.per_word
