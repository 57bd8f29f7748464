"""Random numbers, as `vmla.kernels.philox` defines them. Each lane computes a block of the stream."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.codegen import elementary, elementary_double
from iree_core.compiler.codegen.builder import Builder, Index, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.dtypes import F32, F64, I32, I64, U32, U64, DType
from iree_core.vmla.kernels import philox

_LOW_HALF = 2**32 - 1


def numbers_per_block(distribution: str, dtype: DType) -> int:
    return (8 if distribution == "threefry_bits" else 16) // dtype.itemsize


def _philox(k: Builder, offsets: Vector, *, carries: bool = True) -> list[Vector]:
    """The words stay in lanes of 64 bits, whose low halves one instruction multiplies."""
    key, counter = k.binding("key", U64).load(), k.binding("counter", U64)
    low, high = offsets + counter.load(0), counter.broadcast(1, offsets.lanes)
    if carries:
        high += (low < offsets).astype(U64)
    a, b, c, d, keys = low, low >> 32, high, high >> 32, (key, key >> 32)
    for step in range(philox.PHILOX_ROUNDS):
        p, q = ((x & _LOW_HALF) * by for x, by in zip((a, c), philox.PHILOX_MULTIPLIERS, strict=True))
        first, second = (each + step * by for each, by in zip(keys, philox.PHILOX_KEY_STEPS, strict=True))
        a, b, c, d = (q >> 32) ^ b ^ first, q, (p >> 32) ^ d ^ second, p
    return [word.astype(U32) for word in (a, b, c, d)]


def _threefry(k: Builder, offsets: Vector) -> list[Vector]:
    first, second = (k.binding("key", U32).load(half) for half in range(2))
    keys, counters = (
        (first, second, first ^ second ^ philox.THREEFRY_PARITY),
        offsets + k.binding("counter", U64).load(),
    )
    a, b = counters.astype(U32) + first, (counters >> 32).astype(U32) + second
    for group in range(1, philox.THREEFRY_GROUPS + 1):
        for turn in philox.THREEFRY_ROTATIONS[(group - 1) % 2]:
            a += b
            b = ((b << turn) | (b >> (32 - turn))) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return [a, b]


def _fractions(bits: Vector, dtype: DType) -> Vector:
    """In [0, 1): the low bits become the mantissa of a number in [1, 2)."""
    one = int(np.ones((), dtype).view(bits.dtype))
    return (bits & ((1 << int(np.finfo(dtype).nmant)) - 1) | one).view(dtype) - 1.0


def _joined(high: Vector, low: Vector) -> Vector:
    return high.astype(U64) << 32 | low.astype(U64)


def _normals(k: Builder, words: Sequence[Vector]) -> list[Vector]:
    numbers = []
    for first, second in zip(words[::2], words[1::2], strict=True):
        radius = k.sqrt(elementary.log(k, k.max(_fractions(first, F32), philox.SMALLEST_UNIFORM)) * -2.0)
        angle = (_fractions(second, F32).astype(F64) * math.tau).astype(F32)
        numbers += [elementary.sin(k, angle) * radius, elementary.cos(k, angle) * radius]
    return numbers


def _truncated_normals(k: Builder, groups: Vector) -> list[Vector]:
    """Each lane goes through its own stretch of the stream until it has four numbers within the truncation."""
    size = philox.WORDS_PER_BLOCK
    kept = [k.variable(k.constant(0, F32, groups.lanes)) for _ in range(size)]
    count, offsets = (
        k.variable(k.constant(0, I32, groups.lanes)),
        k.variable(groups * philox.WORDS_RESERVED_PER_TRUNCATED),
    )
    with k.while_(lambda: k.any(count.value < size)):
        for number in _normals(k, _philox(k, offsets.value)):
            fits = abs(number) < philox.TRUNCATION
            for place, slot in enumerate(kept):
                slot.value = k.select(fits & (count.value == place), number, slot.value)
            count.value += fits.astype(I32)
        offsets.value += 1
    return [slot.value for slot in kept]


@frozen
class DrawNumbers(Kernel):
    """A workgroup draws `share` numbers, which make whole blocks."""

    distribution: str
    dtype: DType
    count: Extent
    share: Extent

    def emit(self, k: Builder) -> None:
        lanes, size = k.target.lanes(U32), numbers_per_block(self.distribution, self.dtype)
        start = k.workgroup() * k.extent(self.share)
        stop = k.min(start + k.extent(self.share), k.extent(self.count))
        with k.loop(start, stop, lanes * size) as first:
            blocks = k.iota(lanes, U64) + k.value(first // size).astype(U64)
            piece = k.target.lanes(self.dtype)
            for number, values in enumerate(k.split(k.interleave(self._numbers(k, blocks)), piece)):
                offset = first + number * piece
                k.binding("result", self.dtype).store(offset, values.view(self.dtype), stop - offset)

    def _numbers(self, k: Builder, blocks: Vector) -> list[Vector]:
        if self.distribution == "truncated_normal":
            return _truncated_normals(k, blocks)
        if self.distribution == "threefry_bits":
            words = _threefry(k, blocks)
        else:
            words = _philox(k, blocks, carries=self.distribution != "wrapping_bits")
        if self.distribution == "normal":
            return _normals(k, words)
        if self.dtype.itemsize == U64.itemsize:
            pairs = zip(words[::2], words[1::2], strict=True)
            words = [_joined(a, b) if self.dtype == F64 else _joined(b, a) for a, b in pairs]
        if self.distribution == "uniform":
            return [_fractions(each, self.dtype) for each in words]
        if self.distribution != "integers":
            return words
        (low, high), unsigned = (k.binding(end, self.dtype).load() for end in ("low", "high")), words[0].dtype
        k.fail_if(low >= high)
        return [each % (high - low).astype(unsigned) + low.astype(unsigned) for each in words]


@frozen
class PickClasses(Kernel):
    """Takes a row of float32 logits per workgroup, with room in scratch memory for a float64 each and a vector more."""

    dtype: DType
    classes: Extent
    samples: Extent

    def emit(self, k: Builder) -> None:
        classes, samples = k.extent(self.classes), k.extent(self.samples)
        totals, first = k.scratch(F64), k.workgroup() * samples
        total = self._accumulate(k, classes)
        with k.loop(first, first + samples) as sample:
            target, passed, step = (
                k.binding("draws", F64).load(sample) * total,
                k.variable(0),
                k.variable(k.value(classes)),
            )
            with k.while_(lambda: step.value > 0):
                half = step.value >> 1
                is_passed = totals.load(passed.value + half) <= target
                passed.value += k.select(is_passed, half + 1, 0)
                step.value = k.select(is_passed, step.value - half - 1, half)
            k.binding("result", self.dtype).store(sample, passed.value.astype(self.dtype))

    def _accumulate(self, k: Builder, classes: Index) -> Vector:
        """Stores the running sums of the weights, and gives the last. A logit that is not finite has no weight."""
        logits, totals, lanes = k.binding("logits", F32) + k.workgroup() * classes, k.scratch(F64), k.target.lanes(F32)
        largest = k.variable(k.constant(float(np.finfo(F32).min), F32, lanes))
        for offset, live in k.chunks(classes, lanes):
            x = logits.load(offset, lanes, live)
            counts = (abs(x) < math.inf) & k.lane_mask(lanes, live) & (x > largest.value)
            largest.value = k.select(counts, x, largest.value)
        peak = k.reduce(largest.value, k.max).astype(F64)
        with k.loop(0, classes, lanes) as offset:
            x = logits.load(offset, lanes, classes - offset).astype(F64)
            totals.store(offset, k.select(abs(x) < math.inf, elementary_double.exp(k, x - peak), 0.0))
        total = k.variable(k.constant(0, F64))
        with k.loop(classes) as place:
            total.value += totals.load(place)
            totals.store(place, total.value)
        return total.value


@frozen
class Shuffle(Kernel):
    """Fisher and Yates's, by a word for each element but the last."""

    count: Extent

    def emit(self, k: Builder) -> None:
        order, count = k.binding("result", I64), k.extent(self.count)
        with k.loop(count) as place:
            order.store(place, k.value(place))
        with k.loop(count - 1) as place:
            other = place + k.binding("draws", U32).load(place).astype(I64) % (count - place)
            displaced = order.load(place)
            order.store(place, order.load(other))
            order.store(other, displaced)
