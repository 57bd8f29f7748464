"""Pools. Workgroup axis 0 picks a range of channels, axis 1 one of rows, and axis 2 the image."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TypeAlias

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.epilogue import Epilogue, Writer
from iree_core.compiler.kernels.sliding.geometry import Axis, Channels
from iree_core.compiler.ops.pooling import PoolKind
from iree_core.dtypes import F16, F32, I32, U32, DType
from iree_core.tuples import NamedTuple

_Span: TypeAlias = "tuple[Index, Index]"


class _Place(NamedTuple):
    """Neighbouring pixels of the pooled image."""

    pixel: Index  # The first, counted over all images.
    rest: Index  # How many its line has from there on.
    top: Index  # The corner of the first window, which may lie in the padding.
    left: Index
    columns: list[list[Index]]  # The offset of each tap under the windows, or of the nearest pixel.
    is_whole: bool  # No tap lies in the padding.

    @property
    def taps(self) -> list[Index]:
        return list(itertools.chain(*self.columns))


@frozen
class _Pooling(Kernel):
    height: Axis
    width: Axis
    channels: Channels
    padded: bool

    def _places(self, k: Builder, together: int = 1) -> Iterator[_Place]:
        """Loops over the workgroup's pixels, so many `together`. Windows that pass an edge get code of their own."""
        height, width, channels = self.height, self.width, k.extent(self.channels.total)
        reach = (together - 1) * width.stride + width.taps

        def nearest(axis: Axis, first: Index, count: int) -> list[Index]:
            return [k.clamp(first + tap, 0, k.extent(axis.size) - 1) for tap in range(count)]

        def is_inside(axis: Axis, first: Index, count: int) -> Vector:
            return k.value((first >= 0) & (first + count <= k.extent(axis.size)))

        with k.loop(*height.share(k, k.workgroup(1))) as y:
            top, outputs = height.first_input(k, y), k.extent(width.outputs)
            lines = nearest(height, top, height.taps) if self.padded else [top + tap for tap in range(height.taps)]
            rows = [self._offset(k, line, 0) for line in lines]
            first_pixel = (k.workgroup(2) * k.extent(height.outputs) + y) * outputs
            with k.loop(0, outputs, together) as x:
                left, has_two_kinds = width.first_input(k, x), (self.padded or together > 1) and height.taps > 0
                fits = is_inside(height, top, height.taps) & is_inside(width, left, reach) if has_two_kinds else True
                for is_whole in k.branches(fits):
                    columns = [left + tap for tap in range(reach)] if is_whole else nearest(width, left, reach)
                    taps = [[row + column * channels for row in rows] for column in columns]
                    yield _Place(first_pixel + x, outputs - x, top=top, left=left, columns=taps, is_whole=is_whole)

    def _vectors(self, k: Builder) -> Iterator[tuple[_Place, Index]]:
        """Loops over single pixels, and over the first channel of each of their vectors."""
        for place in self._places(k):
            with self.channels.vectors(k, k.workgroup(0)) as (_, channel):
                yield place, channel

    def _offset(self, k: Builder, row: Index, column: Index) -> Index:
        line = k.workgroup(2) * k.extent(self.height.size) + row
        return (line * k.extent(self.width.size) + column) * k.extent(self.channels.total)

    def _pooled(self, k: Builder, binding: str, dtype: DType, pixel: Index, channel: Index) -> Pointer:
        return k.binding(binding, dtype) + (pixel * k.extent(self.channels.total) + channel)

    def _load(self, source: Pointer) -> Vector:
        return source.load(0, self.channels.lanes, self.channels.live)


@frozen
class Pool(_Pooling):
    """A maximum, a mean or a root mean square.

    With `taps`, loops run over the part of a window of that size that lies in the image. Without, the axes' windows
    are unrolled, so many `together`, which share the folds of their columns. `bounds` are stored values, or the bits of
    floats. Integer sums are divided as floats of the type `quotient`, which must hold them exactly.
    """

    kind: PoolKind
    dtype: DType
    taps: tuple[Extent, Extent] | None
    bounds: tuple[Extent, Extent]
    quotient: DType
    epilogue: Epilogue
    has_long_sums: bool = False  # Only that of each line fits 32 bits. The lines are added up as `quotient`.
    together: int = 1
    summed_together: int = 1  # Pixels of a looped window's line, which share a vector.

    def emit(self, k: Builder) -> None:
        with self.epilogue.writing(k, k.extent(self.channels.total)) as out:
            self._emit_pixels(k, out.hoisted(self.channels.lanes))

    def _emit_pixels(self, k: Builder, out: Writer) -> None:
        x, lanes, live = k.binding("source", self.dtype), self.channels.lanes, self.channels.live
        wide = F32 if self.dtype.kind == "f" else I32
        low, high = (k.value(k.extent(bound)).astype(I32).view(wide) for bound in self.bounds)
        start = k.broadcast(low.astype(self.dtype), lanes) if self.kind == "max" else k.constant(0, wide, lanes)
        for place in self._places(k, self.together):
            spans = [self._spans(k, place, output) for output in range(self.together)]
            means = [self._mean(k, (bottom - top) * (right - left)) for (top, bottom), (left, right) in spans]
            with self.channels.vectors(k, k.workgroup(0)) as (_, channel), ExitStack() as further_outputs:
                source = x + channel
                totals = (
                    [self._loop(k, source, spans[0], start)] if self.taps else self._unroll(k, source, place, start)
                )
                for output, (total, mean) in enumerate(zip(totals, means, strict=True)):
                    pixel = place.pixel + output
                    if output and not place.is_whole:
                        further_outputs.enter_context(k.if_(output < place.rest))
                    if self.kind != "max":
                        out.store(k.clamp(mean(total), low, high), pixel, channel, live)
                    elif self.dtype == F16:  # The epilogue knows the scale, and so the bounds.
                        out.store(total, pixel, channel, live)
                    elif self.epilogue.is_identity:  # Narrow integers need not be widened.
                        result = self._pooled(k, "result", self.dtype, pixel, channel)
                        result.store(0, k.min(total, high.astype(self.dtype)), live)
                    else:
                        out.store(k.min(total.astype(wide), high), pixel, channel, live)

    def _spans(self, k: Builder, place: _Place, output: int) -> list[_Span]:
        """The rows and the columns of a window that lie in the image, or just as many."""
        axes = self.height, self.width
        if place.is_whole and self.taps is None:
            return [(0, axis.taps) for axis in axes]
        firsts, sizes = (place.top, place.left + output * self.width.stride), self.taps or [a.taps for a in axes]
        return [
            (k.max(first, 0), k.min(first + k.extent(taps), k.extent(axis.size)))
            for first, taps, axis in zip(firsts, sizes, axes, strict=True)
        ]

    def _unroll(self, k: Builder, x: Pointer, place: _Place, start: Vector) -> list[Vector]:
        """The maximum or the sum over each window."""

        def if_inside(value: Vector, axis: Axis, position: Index) -> Vector:
            if place.is_whole or self.kind == "max":  # The nearest pixel changes no maximum.
                return value
            is_inside = k.lies_inside(position, k.extent(axis.size))
            return (value.view(I32) & k.opaque(-is_inside.astype(I32))).view(value.dtype)

        folds = []
        for column, taps in enumerate(place.columns):
            terms = [self._term(self._load(x + tap), start.dtype) for tap in taps]
            terms = [if_inside(term, self.height, place.top + row) for row, term in enumerate(terms)]
            folds.append(if_inside(self._fold(k, terms, start), self.width, place.left + column))
        firsts = range(0, self.together * self.width.stride, self.width.stride)
        return [self._fold(k, folds[first : first + self.width.taps]) for first in firsts]

    def _loop(self, k: Builder, x: Pointer, spans: list[_Span], start: Vector) -> Vector:
        total = k.variable(start.astype(self.quotient) if self.has_long_sums else start)
        ((top, bottom), (left, right)), channels = spans, k.extent(self.channels.total)
        with k.loop(top, bottom) as row:
            part = self._fold_line(k, x + self._offset(k, row, left), (right - left) * channels, start)
            total.value = self._fold(k, [total.value, part.astype(total.value.dtype)])
        return total.value

    def _fold_line(self, k: Builder, line: Pointer, length: Index, start: Vector) -> Vector:
        if self.summed_together == 1:
            total = k.variable(start)
            with k.loop(0, length, k.extent(self.channels.total)) as offset:
                total.value = self._fold(k, [total.value, self._term(self._load(line + offset), start.dtype)])
            return total.value
        lanes, step = k.target.lanes(start.dtype), self.summed_together * self.channels.live
        total = k.variable(k.constant(0, start.dtype, lanes))
        for offset, live in k.chunks(length, step):
            total.value += line.load(offset, lanes, live).astype(start.dtype)
        return k.slice(k.reduce(k.slice(total.value, 0, step), operator.add, self.channels.live), 0, start.lanes)

    def _term(self, pixel: Vector, dtype: DType) -> Vector:
        return pixel * pixel if self.kind == "l2" else pixel.astype(dtype)

    def _fold(self, k: Builder, terms: list[Vector], floor: Vector | None = None) -> Vector:
        """A maximum that starts from a `floor` passes over NaNs, where the target's instruction does."""
        if self.kind != "max":
            return functools.reduce(operator.add, terms)
        return functools.reduce(k.max, terms if floor is None else [floor, *terms])

    def _mean(self, k: Builder, count: Index) -> Callable[[Vector], Vector]:
        """What turns a sum of so many pixels into a result."""
        divisor = k.value(count).astype(self.quotient)
        if self.dtype == F32:
            share = 1.0 / divisor
            return lambda total: k.sqrt(total * share) if self.kind == "l2" else total * share
        half = k.value(count // 2).astype(self.quotient)

        def rounded(total: Vector) -> Vector:
            exact = total.astype(self.quotient)
            return ((exact + k.copysign(half, exact)) / divisor).astype(I32)

        return rounded


@frozen
class ArgmaxPool(_Pooling):
    """Gives the maxima, and the numbers of their taps."""

    def emit(self, k: Builder) -> None:
        for place, channel in self._vectors(k):
            best, *others = (self._load(k.binding("source", F32) + channel + tap) for tap in place.taps)
            index = k.constant(0, U32, best.lanes)
            for number, pixel in enumerate(others, 1):
                index, best = k.select(pixel > best, number, index), k.max(best, pixel)
            self._pooled(k, "result", F32, place.pixel, channel).store(0, best, self.channels.live)
            self._pooled(k, "taps", U32, place.pixel, channel).store(0, index, self.channels.live)


@frozen
class Unpool(_Pooling):
    """Puts each value at the tap with its number. It fails on a number that no tap has."""

    def emit(self, k: Builder) -> None:
        for place, channel in self._vectors(k):
            value = self._load(self._pooled(k, "source", F32, place.pixel, channel))
            index = self._load(self._pooled(k, "taps", U32, place.pixel, channel))
            k.fail_if(index >= len(place.taps))
            for number, tap in enumerate(place.taps):
                k.binding("result", F32).store(channel + tap, k.select(index == number, value, 0), self.channels.live)
