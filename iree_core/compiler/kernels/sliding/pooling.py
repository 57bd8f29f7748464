"""Pools. Workgroup axis 0 picks a range of channels, axis 1 one of rows, and axis 2 the image."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.epilogue import Epilogue
from iree_core.compiler.kernels.sliding.geometry import Axis, Channels
from iree_core.compiler.ops.pooling import PoolKind
from iree_core.dtypes import F32, I32, U32, DType


class _Place(NamedTuple):
    """One vector of the pooled image."""

    pixel: Index  # Counted over all images.
    channel: Index
    top: Index  # The corner of its window, which may lie in the padding.
    left: Index
    taps: list[Index]  # The offset of each tap, or of the nearest pixel, column by column.
    is_whole: bool  # No tap lies in the padding.


@frozen
class _Pooling(Kernel):
    height: Axis
    width: Axis
    channels: Channels
    padded: bool

    def _places(self, k: Builder) -> Iterator[_Place]:
        """Loops over the workgroup's vectors. Windows that meet the padding get code of their own."""
        height, width, channels = self.height, self.width, k.extent(self.channels.total)

        def nearest(axis: Axis, first: Index) -> list[Index]:
            positions = [first + tap for tap in range(axis.taps)]
            return [k.clamp(at, 0, k.extent(axis.size) - 1) for at in positions] if self.padded else positions

        def is_inside(axis: Axis, first: Index) -> Vector:
            return k.value((first >= 0) & (first + axis.taps <= k.extent(axis.size)))

        with k.loop(*height.share(k, k.workgroup(1))) as y:
            top = height.first_input(k, y)
            rows = [self._offset(k, row, 0) for row in nearest(height, top)]
            first_pixel = (k.workgroup(2) * k.extent(height.outputs) + y) * k.extent(width.outputs)
            with k.loop(k.extent(width.outputs)) as x:
                left, has_two_kinds = width.first_input(k, x), self.padded and height.taps > 0
                for is_whole in (
                    k.branches(is_inside(height, top) & is_inside(width, left)) if has_two_kinds else [True]
                ):
                    columns = [left + tap for tap in range(width.taps)] if is_whole else nearest(width, left)
                    taps = [row + column * channels for column, row in itertools.product(columns, rows)]
                    with self.channels.vectors(k, k.workgroup(0)) as (_, channel):
                        yield _Place(
                            pixel=first_pixel + x, channel=channel, top=top, left=left, taps=taps, is_whole=is_whole
                        )

    def _offset(self, k: Builder, row: Index, column: Index) -> Index:
        line = k.workgroup(2) * k.extent(self.height.size) + row
        return (line * k.extent(self.width.size) + column) * k.extent(self.channels.total)

    def _pooled(self, k: Builder, binding: str, dtype: DType, place: _Place) -> Pointer:
        return k.binding(binding, dtype) + (place.pixel * k.extent(self.channels.total) + place.channel)

    def _load(self, source: Pointer) -> Vector:
        return source.load(0, self.channels.lanes, self.channels.live)


@frozen
class Pool(_Pooling):
    """A maximum, a mean or a root mean square.

    With `taps`, loops run over the part of a window of that size that lies in the image. Without, the axes' windows
    are unrolled, but for sums that meet the padding. `bounds` are stored values, or the bits of floats.
    Integer sums are divided as floats of the type `quotient`, which must hold them exactly.
    """

    kind: PoolKind
    dtype: DType
    taps: tuple[Extent, Extent] | None
    bounds: tuple[Extent, Extent]
    quotient: DType
    epilogue: Epilogue
    has_long_sums: bool = False  # Only that of each line fits 32 bits. The lines are added up as `quotient`.

    def emit(self, k: Builder) -> None:
        x, lanes, live = k.binding("source", self.dtype), self.channels.lanes, self.channels.live
        out = self.epilogue.bind(k, k.extent(self.channels.total)).hoisted(lanes)
        wide = F32 if self.dtype == F32 else I32
        low, high = (k.value(k.extent(bound)).astype(I32).view(wide) for bound in self.bounds)
        start = k.broadcast(low.astype(self.dtype), lanes) if self.kind == "max" else k.constant(0, wide, lanes)
        for place in self._places(k):
            total, count = self._fold(k, x + place.channel, place, start)
            if self.kind != "max":
                out.store(k.clamp(self._mean(k, total, count), low, high), place.pixel, place.channel, live)
            elif self.epilogue.is_identity:  # Narrow integers need not be widened.
                self._pooled(k, "result", self.dtype, place).store(0, k.min(total, high.astype(self.dtype)), live)
            else:
                out.store(k.min(total.astype(wide), high), place.pixel, place.channel, live)

    def _fold(self, k: Builder, x: Pointer, place: _Place, start: Vector) -> tuple[Vector, Index]:
        """The maximum or the sum over a window, and the number of its pixels."""
        total = k.variable(start.astype(self.quotient) if self.has_long_sums else start)
        if self.taps is None and (place.is_whole or self.kind == "max"):
            pixels, rows = [self._load(x + tap) for tap in place.taps], self.height.taps
            if self.kind == "average":  # By columns, so that no addition waits for more than a few others.
                wide = [pixel.astype(start.dtype) for pixel in pixels]
                columns = (functools.reduce(operator.add, wide[at : at + rows]) for at in range(0, len(wide), rows))
                return functools.reduce(operator.add, columns), len(pixels)
            return functools.reduce(functools.partial(self._combine, k), pixels, start), len(pixels)
        sizes = self.taps or (self.height.taps, self.width.taps)
        (top, bottom), (left, right) = (
            (k.max(first, 0), k.min(first + k.extent(taps), k.extent(axis.size)))
            for first, taps, axis in zip((place.top, place.left), sizes, (self.height, self.width), strict=True)
        )
        channels = k.extent(self.channels.total)
        with k.loop(top, bottom) as row:
            line, partial = x + self._offset(k, row, 0), k.variable(start)
            with k.loop(left * channels, right * channels, channels) as offset:
                partial.value = self._combine(k, partial.value, self._load(line + offset))
            part = partial.value.astype(total.value.dtype)
            total.value = k.max(total.value, part) if self.kind == "max" else total.value + part
        return total.value, (bottom - top) * (right - left)

    def _combine(self, k: Builder, total: Vector, pixel: Vector) -> Vector:
        if self.kind == "max":
            return k.max(total, pixel)
        return k.fma(pixel, pixel, total) if self.kind == "l2" else total + pixel.astype(total.dtype)

    def _mean(self, k: Builder, total: Vector, count: Index) -> Vector:
        divisor = k.value(count).astype(self.quotient)
        if self.dtype == F32:
            mean = total * (1.0 / divisor)
            return k.sqrt(mean) if self.kind == "l2" else mean
        exact = total.astype(self.quotient)
        return ((exact + k.copysign(k.value(count // 2).astype(self.quotient), exact)) / divisor).astype(I32)


@frozen
class ArgmaxPool(_Pooling):
    """Gives the maxima, and the numbers of their taps."""

    def emit(self, k: Builder) -> None:
        for place in self._places(k):
            best, *others = (self._load(k.binding("source", F32) + place.channel + tap) for tap in place.taps)
            index = k.constant(0, U32, best.lanes)
            for number, pixel in enumerate(others, 1):
                index, best = k.select(pixel > best, number, index), k.max(best, pixel)
            self._pooled(k, "result", F32, place).store(0, best, self.channels.live)
            self._pooled(k, "taps", U32, place).store(0, index, self.channels.live)


@frozen
class Unpool(_Pooling):
    """Puts each value at the tap with its number. It fails on a number that no tap has."""

    def emit(self, k: Builder) -> None:
        for place in self._places(k):
            value, index = (
                self._load(self._pooled(k, "source", F32, place)),
                self._load(self._pooled(k, "taps", U32, place)),
            )
            k.fail_if(index >= len(place.taps))
            for number, tap in enumerate(place.taps):
                k.binding("result", F32).store(
                    place.channel + tap, k.select(index == number, value, 0), self.channels.live
                )
