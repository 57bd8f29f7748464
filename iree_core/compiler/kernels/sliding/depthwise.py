"""Depthwise convolution.

A workgroup takes one stripe of output rows. For each vector of channels it walks along the stripe, loads every input
once, and adds its products to the sums of all the outputs whose windows cover it. Those sums stay in registers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value, Variable
from iree_core.compiler.codegen.dtypes import i32, i64, u64
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.kernels.contraction.numerics import Numerics, Rows
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.contraction.tile import Depth, Product, Tile
from iree_core.compiler.kernels.epilogue import Epilogue, Writer
from iree_core.compiler.kernels.sliding.geometry import Axis, Channels
from iree_core.compiler.kernels.sliding.stripe import Stripe
from iree_core.compiler.ops.window import Window

_SPARE_REGISTERS = 4
_MOST_TAPS = 176  # They are unrolled. So many products of int16 and int8 cannot overflow either.


def can_slide(windows: Sequence[Window]) -> bool:
    small = math.prod(window.size for window in windows) <= _MOST_TAPS
    return small and all(1 in (window.stride, window.dilation) for window in windows)


class Lines(NamedTuple):
    """Where a stripe's rows are."""

    inputs: dict[int, Pointer]  # By the stripe's numbering.
    outputs: list[Index]  # The first pixel of each in the result.


@dataclass(frozen=True)
class Depthwise(Kernel):
    """Bindings: the images, those of `numerics`, one panel of weights for each vector, and those of `epilogue`.

    Workgroup axis 0 picks channels and columns, axis 1 the stripe, and axis 2 the image. The scratch memory holds a
    row of padding.
    """

    height: Axis
    width: Axis
    channels: Channels
    channel_parts: Extent
    stripe: Stripe
    staging: Staging
    numerics: Numerics
    epilogue: Epilogue

    @property
    def lag(self) -> int:
        """How many outputs of a row are begun but not finished."""
        return math.ceil(self.width.taps / self.width.stride) - 1

    @property
    def _weight_words(self) -> int:
        return self.width.taps * len(self.stripe.first_taps)

    def emit(self, k: Builder) -> None:
        outputs, dilation = k.extent(self.height.outputs), k.extent(self.height.dilation)
        top, _ = self.height.share(k, k.workgroup(1))
        if self.height.dilation != 1:  # From top to bottom, so that each thread reads the rows that it has written.
            band, phase = divmod(k.workgroup(1), k.min(dilation, outputs))
            top = band * self.stripe.rows * dilation + phase
        with k.if_(top < outputs):
            self._emit_stripe(k, top)

    def _emit_stripe(self, k: Builder, top: Index) -> None:
        block, part = divmod(k.workgroup(0), k.extent(self.channel_parts))
        first, stop = self.width.share(k, block)
        lines, lanes = self._lines(k, top, first, stop), self.channels.lanes
        tile = Tile(self.stripe.product, 1, (lanes,))
        terms = self.numerics.row_terms(k, tile, Rows((), Depth(0), (k.workgroup(2),)))
        out = self.epilogue.bind(k, 2 + self.numerics.bindings, k.extent(self.channels.total)).hoisted(lanes)
        panels, header = k.binding(1 + self.numerics.bindings, tile.product.word), self.numerics.header_rows
        with self.channels.vectors(k, part) as (vector, channel):
            panel = panels + vector * ((header + self._weight_words) * lanes)
            start, finish = self._start_and_finish(k, tile, terms, panel)
            weight = self._weights(k, panel + header * lanes)
            dilation = k.extent(self.width.dilation)
            with k.loop(1 if self.width.dilation == 1 else k.min(dilation, stop - first)) as phase:
                pending = [[k.variable(start) for _ in lines.outputs] for _ in range(self.lag)]
                with k.loop(first + phase - self.lag * dilation, stop, dilation) as x:
                    sums = [*pending, [k.variable(start) for _ in lines.outputs]]
                    self._step(k, lines, x, channel, weight, sums)
                    with k.if_(x >= first if self.lag else True):
                        column = k.opaque(x)
                        for row in reversed(range(self.stripe.rows)):
                            self._store(k, out, finish(sums[0][row].value), lines.outputs[row] + column, channel)
                    for older, newer in zip(pending, sums[1:], strict=True):
                        for total, successor in zip(older, newer, strict=True):
                            total.value = successor.value

    def _start_and_finish(
        self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer
    ) -> tuple[Value, Callable[[Value], Value]]:
        (start,) = self.numerics.starter(k, tile, terms, panel)(0)
        finish = self.numerics.finisher(k, tile, terms, panel)
        if start.dtype == i64:  # The products of one window fit 32 bits.
            return k.constant(0, i32, start.lanes), lambda total: finish(0, [start + total.astype(i64)])[0]
        return start, lambda total: finish(0, [total])[0]

    def _store(self, k: Builder, out: Writer, result: Value, pixel: Index, channel: Index) -> None:
        if self.numerics.saturates:
            result = k.saturate(result, self.staging.source).astype(i32)
        if self.stripe.product is Product.FLOAT:
            out.prefetch(pixel + self._rows_ahead(k) * k.extent(self.width.outputs), channel)
        out.store(result, pixel, channel, self.channels.live)

    def _lines(self, k: Builder, top: Index, first: Index, stop: Index) -> Lines:
        """Rows past the end stand for the last one. They are stored before it, so that it overwrites them."""
        height, dilation = k.extent(self.height.size), k.extent(self.height.dilation)
        outputs, pitch = k.extent(self.height.outputs), k.extent(self.width.size) * k.extent(self.channels.total)
        last = top + (outputs - 1 - top) // dilation * dilation
        rows = [k.workgroup(2) * outputs + k.min(top + row * dilation, last) for row in range(self.stripe.rows)]

        image = k.binding(0, self.staging.source) + k.workgroup(2) * height * pitch
        padding = k.scratch(image.dtype)
        ys = {row: self.height.first_input(k, top) + row * dilation for row in self.stripe.input_rows}
        inputs = {row: image + y * pitch for row, y in ys.items()}
        if (meets_padding := (ys[0] < 0) | (ys[max(ys)] >= height)) is not False:
            with k.if_(meets_padding):
                self._fill_padding(k, padding, first, stop)
            inputs = {row: inputs[row].where(is_inside(k, y, height), padding) for row, y in ys.items()}
        return Lines(inputs, [row * k.extent(self.width.outputs) for row in rows])

    def _fill_padding(self, k: Builder, row: Pointer, first: Index, stop: Index) -> None:
        width, channels, lanes = self.width, k.extent(self.channels.total), k.target.lanes(row.dtype)
        left = k.max(width.first_input(k, first), 0)
        right = width.first_input(k, stop - 1) + (width.taps - 1) * k.extent(width.dilation) + 1
        filler = k.broadcast(self.numerics.padding(k, row.dtype), lanes)
        with k.loop(left * channels, k.min(right, k.extent(width.size)) * channels, lanes) as offset:
            row.store(offset, filler)

    def _weights(self, k: Builder, words: Pointer) -> Callable[[int], Value]:
        """Loads the weights now if registers can hold them, and otherwise wherever they are used."""
        lanes = self.channels.lanes

        def load(index: int) -> Value:
            return words.load(index * lanes, lanes)

        if self._weight_words + self.lag * self.stripe.rows + _SPARE_REGISTERS > k.target.registers:
            return load
        return [load(index) for index in range(self._weight_words)].__getitem__

    def _step(
        self,
        k: Builder,
        lines: Lines,
        x: Index,
        channel: Index,
        weight: Callable[[int], Value],
        sums: list[list[Variable[Value]]],
    ) -> None:
        """Takes in the columns that complete the window of output `x`. `sums` are its own and those of the next."""
        width, stripe = self.width, self.stripe

        def accumulate(last_tap: int, words: dict[int, Value]) -> None:
            for tap, totals in zip(range(last_tap, -1, -width.stride), sums, strict=False):
                for position, first_tap in enumerate(stripe.first_taps):
                    factor = weight(tap * len(stripe.first_taps) + position)
                    for row, origin, _ in (term for term in stripe.terms if term.first_tap == first_tap):
                        totals[row].value = stripe.product.multiply_add(k, totals[row].value, words[origin], factor)

        for tap in range(max(width.taps - width.stride, 0), width.taps):
            column = width.first_input(k, x) + tap * k.extent(width.dilation)
            inside = is_inside(k, column, k.extent(width.size))
            offset = k.opaque(column * k.extent(self.channels.total) + channel)
            if stripe.product is Product.FLOAT:
                with k.if_(inside):
                    self._fetch_next_stripe(k, lines, offset)
                    accumulate(tap, self._load_words(k, lines, offset))
                continue
            filler = self._filler(k)
            held = {origin: k.variable(filler) for origin in stripe.words}
            with k.if_(inside):
                for origin, word in self._load_words(k, lines, offset).items():
                    held[origin].value = word
            accumulate(tap, {origin: word.value for origin, word in held.items()})

    def _filler(self, k: Builder) -> Value:
        """The word of integers that stands for padding."""
        padding = self.staging.convert(k, self.numerics.padding(k, self.staging.source))
        return k.broadcast(padding, self.channels.lanes * self.stripe.per_word).view(self.stripe.word)

    def _rows_ahead(self, k: Builder) -> Index:
        """From a row of the result to its counterpart in the next stripe."""
        return self.stripe.rows * k.extent(self.height.dilation)

    def _fetch_next_stripe(self, k: Builder, lines: Lines, offset: Index) -> None:
        """The CPU does not foresee walks that skip most of each pixel. Floats have issue slots to spare for this."""
        pitch = k.extent(self.width.size) * k.extent(self.channels.total)
        ahead = k.opaque(offset + self._rows_ahead(k) * self.stripe.stride * pitch)
        for row in self.stripe.input_rows[-self.stripe.rows * self.stripe.stride :]:
            lines.inputs[row].prefetch(ahead, level=2)

    def _load_words(self, k: Builder, lines: Lines, offset: Index) -> dict[int, Value]:
        pixels = {row: line.load(offset, self.channels.lanes, self.channels.live) for row, line in lines.inputs.items()}
        if self.stripe.product is Product.FLOAT:
            return pixels
        return {
            origin: self.staging.convert(k, k.interleave([pixels[row] for row in rows])).view(self.stripe.word)
            for origin, rows in self.stripe.words.items()
        }


def is_inside(k: Builder, position: Index, size: Index) -> Value:
    return k.value(position).astype(u64) < k.value(size).astype(u64)
