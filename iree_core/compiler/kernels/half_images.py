"""Images that stay in float16 from layer to layer.

Each image has a *range* of two float32 numbers: its *scale*, a power of two that one unit of its elements is worth, and
its *peak*, the largest magnitude among them. The layer that stores an image measures its peak. From that, the next
one bounds all that it is about to compute, and picks a scale under which nothing can overflow.
"""

from __future__ import annotations

import numpy as np

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import F16, F32, I32, U32, DType
from iree_core.tuples import NamedTuple

LARGEST_ELEMENT, LARGEST_GAIN = 1024, 32
"""The second is the sum of a filter's magnitudes. Their product leaves half of float16's range for rounding errors."""

RANGE_WORDS = 2
_SCALE, _PEAK = range(RANGE_WORDS)
_LEAST_PEAK = 1 / 32  # Below it, the factor from one scale to the next could overflow.
_EXPONENT, _ONE = 0xFF << 23, 127 << 23
_LEAST_SCALE, _LARGEST_SCALE = 2.0**-126, 2.0**126  # Their inverses are normal numbers too.
_VECTORS_AT_ONCE = 4


def _range_of(k: Builder, binding: str, image: Index) -> Pointer:
    return k.binding(binding, F32) + image * RANGE_WORDS


def _scale_for(k: Builder, least: Vector) -> tuple[Vector, Vector]:
    """The next power of two, and its inverse."""
    bits = (k.clamp(least, _LEAST_SCALE, _LARGEST_SCALE).view(I32) + ((1 << 23) - 1)) & _EXPONENT
    return bits.view(F32), (2 * _ONE - bits).view(F32)


class Peak:
    """The largest magnitude that a workgroup has seen. NaNs do not count."""

    def __init__(self, k: Builder, dtype: DType = F16) -> None:
        self._k, self._largest = k, k.variable(k.constant(0, dtype, k.target.lanes(dtype)))

    def note(self, values: Vector, *, may_be_negative: bool = True) -> None:
        k, largest = self._k, self._largest.value
        self._largest.value = k.max_of_numbers(
            largest, k.pad(abs(values) if may_be_negative else values, largest.lanes)
        )

    def report(self) -> None:
        k = self._k
        largest = abs(k.reduce(self._largest.value.astype(F32), k.max))
        (_range_of(k, "ranges", k.workgroup(2)) + _PEAK).view(U32).raise_to(largest.view(U32))


@frozen
class _Entry(Kernel):
    """Workgroup axis 0 picks a `share` of the `size` elements of the float32 image that axis 2 picks.

    An infinity counts as a NaN, since no scale could hold it beside other values.
    """

    size: Extent
    share: Extent

    def _bounds(self, k: Builder) -> tuple[Index, Index]:
        size, first = k.extent(self.size), k.workgroup(0) * k.extent(self.share)
        return k.workgroup(2) * size + first, k.min(k.extent(self.share), size - first)


@frozen
class MeasureImages(_Entry):
    """Raises the peaks of the "ranges", which start as zeros."""

    def emit(self, k: Builder) -> None:
        (first, count), lanes, peak = self._bounds(k), k.target.lanes(F32), Peak(k, F32)
        for offset, live in k.chunks(count, _VECTORS_AT_ONCE * lanes):
            values = (k.binding("source", F32) + first).load(offset, _VECTORS_AT_ONCE * lanes, live)
            peak.note(k.reduce(abs(k.fma(values, 0.0, values)), k.max_of_numbers, lanes), may_be_negative=False)
        peak.report()


@frozen
class NarrowImages(_Entry):
    """Gives the halves and their "ranges", from the peaks that have been "measured"."""

    def emit(self, k: Builder) -> None:
        (first, count), lanes = self._bounds(k), _VECTORS_AT_ONCE * k.target.lanes(F32)
        peak = _range_of(k, "measured", k.workgroup(2)).load(_PEAK)
        scale, inverse = _scale_for(k, peak * (1 / LARGEST_ELEMENT))
        with k.if_(k.workgroup(0) == 0):
            _range_of(k, "ranges", k.workgroup(2)).store(0, k.concat([scale, peak * inverse]))
        factor = k.broadcast(inverse, lanes)
        for offset, live in k.chunks(count, lanes):
            halves = ((k.binding("source", F32) + first).load(offset, lanes, live) * factor).astype(F16)
            (k.binding("result", F16) + first).store(offset, k.fma(halves, 0.0, halves), live)


class Factor(NamedTuple):
    """The scale of the tensor with the number `source`, if any, times a `power` of the result's: -1, 0 or 1."""

    source: int | None
    power: int


@frozen
class ScaleTerms(Kernel):
    """Gives an epilogue its operands for each image: `rows` of `pitch` constants, each times its factor.

    If the result is in halves, so are the operands, and this starts its "ranges". No value on the way to it is larger
    than the first of the "gains" plus the others times the largest values of the sources, in `LARGEST_ELEMENT`s.
    """

    sources: int
    factors: tuple[Factor, ...]
    pitch: Extent
    dtype: DType

    def emit(self, k: Builder) -> None:
        image, pitch, lanes = k.workgroup(2), k.extent(self.pitch), k.target.lanes(F16)
        ranges = [_range_of(k, f"ranges{number}", image) for number in range(self.sources)]
        scales, powers = [each.load(_SCALE) for each in ranges], {0: k.value(1.0)}
        if self.dtype == F16:
            gains = k.binding("gains", F32)
            bound = gains.load(0)
            for number, (each, scale) in enumerate(zip(ranges, scales, strict=True), 1):
                bound = k.fma(gains.load(number) * k.max(each.load(_PEAK), _LEAST_PEAK), scale, bound)
            powers[1], powers[-1] = _scale_for(k, bound)
            _range_of(k, "ranges", image).store(0, k.concat([powers[1], k.value(0.0)]))
        largest = float(np.finfo(self.dtype).max)
        factors = [
            powers[power] if source is None else powers[power] * scales[source] for source, power in self.factors
        ]
        factors = [k.broadcast(k.min(factor, float(np.finfo(F32).max)), lanes) for factor in factors]
        rows, out = k.binding("rows", F32), k.binding("result", self.dtype) + image * len(factors) * pitch
        with k.loop(0, pitch, lanes) as channel:
            for number, (factor, (_, power)) in enumerate(zip(factors, self.factors, strict=True)):
                values = rows.load(number * pitch + channel, lanes) * factor
                values = k.min(values, largest) if power > 0 else values  # The others are within the bound, or limits.
                out.store(number * pitch + channel, values.astype(self.dtype))
