"""Rounds to int16 what lies across a column of vectors, with one scale for each lane. See `narrowing`."""

from __future__ import annotations

import math

from iree_core.compiler.codegen.arithmetic import LAST_BIT_IS_ONE
from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.kernels.contraction.narrowing import NORMS
from iree_core.dtypes import F32, I16, I32

_NORM = NORMS[I16].row
_LEAST_PEAK = 1e-30
_SCALED_PEAK = 4.0  # Over the largest float32, this is still a normal number.
_CHAINS = 4  # Of dependent instructions, side by side.


def lane_scales(k: Builder, vectors: Pointer, count: Index, pitch: int, lanes: int) -> tuple[Vector, Vector]:
    """What brings each lane of so many vectors to the norm, and what a unit is then worth: NaN, unless finite.

    A `count` that is only known at run time is a multiple of four.
    """
    chains = math.gcd(count, _CHAINS) if isinstance(count, int) else _CHAINS
    peaks, squares = ([k.variable(k.constant(first, F32, lanes)) for _ in range(chains)] for first in (_LEAST_PEAK, 0))
    with k.loop(0, count, chains) as row:
        for at, peak in enumerate(peaks):
            peak.value = k.max(peak.value, abs(vectors.load((row + at) * pitch, lanes)))
    factor = _SCALED_PEAK / k.reduce(k.concat([peak.value for peak in peaks]), k.max, lanes)
    with k.loop(0, count, chains) as row:
        for at, total in enumerate(squares):
            scaled = vectors.load((row + at) * pitch, lanes) * factor
            total.value = k.fma(scaled, scaled, total.value)
    norm = k.max(k.sqrt(sum((total.value for total in squares[1:]), squares[0].value)), 1.0)
    return factor * (_NORM / norm), norm * (1 / _NORM) / factor


def store_pairs(k: Builder, vectors: Pointer, pairs: Index, pitch: int, factor: Vector, target: Pointer) -> None:
    """Rounds each two vectors into one of words. The target may be the source."""
    with k.loop(pairs) as pair:
        low, high = (vectors.load((2 * pair + at) * pitch, factor.lanes) for at in range(2))
        low, high = (k.fma(each, factor, LAST_BIT_IS_ONE).view(I32) for each in (low, high))
        target.view(I32).store(pair * pitch, (low & 0xFFFF) | (high << 16))
