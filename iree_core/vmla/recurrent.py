"""How the operands of recurrent layers are laid out, and the factors that their integer forms derive from scales."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")
GATE_FRACTION_BITS = 12  # An integer gate is a Q3.12 number before its activation.
_OPERANDS_PER_GATE = 6


class Gate(Generic[T]):
    """The weights of one gate, as values, types or arrays. Recurrent weights of rank 1 are a diagonal."""

    def __init__(self, input: T, aux: T | None, recurrent: T, peephole: T | None, norm: T | None, bias: T) -> None:
        self.input, self.aux, self.recurrent = input, aux, recurrent
        self.peephole, self.norm, self.bias = peephole, norm, bias

    def operands(self) -> tuple[T | None, ...]:
        return self.input, self.aux, self.recurrent, self.peephole, self.norm, self.bias


def gates_of(operands: Sequence[T]) -> list[Gate[T]]:
    """An LSTM has a forget, a cell and an output gate, and then an input gate unless that is coupled to the first."""
    return [Gate(*operands[at : at + _OPERANDS_PER_GATE]) for at in range(0, len(operands), _OPERANDS_PER_GATE)]


def product_factor(first: float, second: float, result: float) -> float:
    """What turns a product of two quantised numbers into steps of the result. LiteRT rounds each step to float32."""
    with np.errstate(all="ignore"):
        return float(np.float32(first) * np.float32(second) / np.float32(result))


def hidden_factor(scale: float) -> float:
    """The same for the product of two Q0.15 numbers."""
    return product_factor(2.0**-15, 2.0**-15, scale)


def least_variance(norm_scale: float) -> int:
    """What an integer layer norm uses in place of a variance of zero."""
    return max(1, int(min(product_factor(10000, norm_scale, 1.0), 2**31 - 1)))


def binary_exponent(scale: float) -> int | None:
    """The n for which `scale` is 2**n, within what LiteRT tolerates."""
    if not 0 < scale < math.inf:
        return None
    exponent = round(math.log2(scale))
    return exponent if abs(math.log2(scale) - exponent) < 1e-3 else None


def clip_range(clip: float, scale: float, bits: int) -> tuple[int, int]:
    """The stored values that a clip lets through. One of less than a step is none, and zero points are ignored."""
    highest = (1 << (bits - 1)) - 1
    limit = int(min(product_factor(clip, 1.0, scale), highest))
    return (-limit, limit) if limit > 0 else (-highest - 1, highest)
