"""Depthwise convolution.

A workgroup takes one stripe of output rows, a few columns at a time, and each such tile through all its channels.
Nothing is carried from one tile to the next, so no sum moves between registers and no product is wasted on the way in.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TypeAlias

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Variable, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.numerics import Numerics, Rows
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.epilogue import Epilogue, Writer
from iree_core.compiler.kernels.sliding.geometry import Axis, Channels
from iree_core.compiler.kernels.sliding.stripe import Stripe
from iree_core.compiler.machine.tile import Depth, Tile
from iree_core.compiler.ops.window import Window
from iree_core.dtypes import I16, I32, I64, U8, U64, DType
from iree_core.tuples import NamedTuple

_SPARE_REGISTERS = 7
_MOST_WINDOW_REGISTERS = 12
_MOST_TAPS = 176  # They are unrolled. So many products of int16 and int8 cannot overflow either.

_Column: TypeAlias = Mapping[int, Vector]
"""The words of one column of inputs, by their origins."""


def can_slide(windows: Sequence[Window]) -> bool:
    small = math.prod(window.size for window in windows) <= _MOST_TAPS
    return small and all(1 in (window.stride, window.dilation) for window in windows)


class _Lines(NamedTuple):
    """Where a stripe's rows are."""

    inputs: dict[int, Pointer]  # By the stripe's numbering.
    outputs: list[Index]  # The first pixel of each in the result.


@frozen
class Depthwise(Kernel):
    """The weights have one panel for each vector of channels.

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
    columns: int  # Of a tile.
    multiplier: int  # So many of the `channels` share one of the input. It is a power of two.

    def _depth(self, k: Builder) -> Index:
        """Of the input."""
        return k.extent(self.channels.total) // self.multiplier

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
        with k.if_(top < outputs), self.epilogue.writing(k, k.extent(self.channels.total)) as out:
            self._emit_stripe(k, top, out.hoisted(self.channels.lanes))

    def _emit_stripe(self, k: Builder, top: Index, out: Writer) -> None:
        block, part = divmod(k.workgroup(0), k.extent(self.channel_parts))
        first, stop = self.width.share(k, block)
        lines, lanes, channels = self._lines(k, top, first, stop), self.channels.lanes, k.extent(self.channels.total)
        tile, dilation = Tile(self.stripe.product, 1, (lanes,)), k.extent(self.width.dilation)
        terms = self.numerics.row_terms(k, tile, Rows((), Depth(0), (k.workgroup(2),)))
        writers = [out.starting_at(pixel) for pixel in lines.outputs]
        panels, header = k.binding("weights", tile.product.word), self.numerics.header_rows * lanes
        panel_words = header + self._weight_words * lanes * self.stripe.word.itemsize // I32.itemsize
        filler = None if self.stripe.is_float else self._filler(k)
        with (
            k.loop(1 if self.width.dilation == 1 else k.min(dilation, stop - first)) as phase,
            k.loop(first + phase, stop, self.columns * dilation) as left,
            self.channels.vectors(k, part) as (vector, channel),
            ExitStack() as further_outputs,
        ):
            panel = k.opaque(panels + vector * panel_words)
            start, finish = self._start_and_finish(k, tile, terms, panel)
            sums = _Sums(k, self, start, (panel + header).view(self.stripe.word))
            x, offset = left, left * channels + channel
            for output, totals in enumerate(self._outputs(k, lines, left, channel, sums, filler), 1):
                for writer, total in reversed(list(zip(writers, totals, strict=True))):
                    result = finish(total)
                    result = k.saturate(result, self.staging.source) if self.numerics.saturates else result
                    writer.store(result, x, channel, self.channels.live, offset)
                if output < self.columns:
                    x, offset = x + dilation, k.opaque(offset + dilation * channels)
                    further_outputs.enter_context(k.if_(x < stop))

    def _outputs(
        self, k: Builder, lines: _Lines, left: Index, channel: Index, sums: _Sums, filler: Vector | None
    ) -> Iterator[list[Vector]]:
        """Takes in a tile's columns of inputs, and yields the sums of each column of outputs as soon as it can."""
        width, element_bytes = self.width, self.staging.source.itemsize
        pixel_bytes = self._depth(k) * element_bytes
        offset, previous = width.first_input(k, left) * pixel_bytes + channel // self.multiplier * element_bytes, 0
        windows = [range(first, first + width.taps) for first in range(0, self.columns * width.stride, width.stride)]
        for column in sorted(set().union(*windows)):
            if column:
                offset += (column - previous) * k.extent(width.dilation) * pixel_bytes
            offset, previous = k.opaque(offset), column
            taps = {output: window.index(column) for output, window in enumerate(windows) if column in window}
            inside = _is_inside(k, offset, k.extent(width.size) * pixel_bytes)
            sums.begin([output for output, tap in taps.items() if tap == 0])
            if filler is None:
                with k.if_(inside):
                    sums.take(self._load_column(k, lines, offset), taps)
            else:
                held = {origin: k.variable(filler) for origin in self.stripe.words}
                with k.if_(inside):
                    for origin, word in self._load_column(k, lines, offset).items():
                        held[origin].value = word
                sums.take({origin: word.value for origin, word in held.items()}, taps)
            yield from (sums.end(output) for output, tap in taps.items() if tap == width.taps - 1)

    def _load_pixel(self, k: Builder, start: Pointer) -> Vector:
        lanes, times = self.channels.lanes, self.multiplier
        values = start.load(0, math.ceil(lanes / times), math.ceil(self.channels.live / times))
        return values if times == 1 else k.shuffle(values, [lane // times for lane in range(lanes)])

    def _load_column(self, k: Builder, lines: _Lines, byte_offset: Index) -> _Column:
        pixels = {
            row: self._load_pixel(k, (line.view(U8) + byte_offset).view(line.dtype))
            for row, line in lines.inputs.items()
        }
        if self.stripe.is_float:
            return pixels
        if self.stripe.per_word == 1:
            return {row: self.staging.convert(k, values) for row, values in pixels.items()}
        if not k.target.has_many_narrow_registers:
            return {
                origin: self.staging.convert(k, k.interleave([pixels[row] for row in rows])).view(I32)
                for origin, rows in self.stripe.words.items()
            }
        # In two rounds of zips, of which neighbouring words share the first. LLVM would look each word up in a table.
        halves = dict.fromkeys((rows[at], rows[at + 1]) for rows in self.stripe.words.values() for at in (0, 2))
        pairs = {
            rows: k.opaque(self.staging.convert(k, k.interleave([pixels[row] for row in rows]))).view(I16)
            for rows in halves
        }
        return {
            origin: k.interleave([pairs[a, b], pairs[c, d]]).view(I32)
            for origin, (a, b, c, d) in self.stripe.words.items()
        }

    def _start_and_finish(
        self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer
    ) -> tuple[Vector, Callable[[Vector], Vector]]:
        (start,) = self.numerics.starter(k, tile, terms, panel)(0)
        finish = self.numerics.finisher(k, tile, terms, panel)
        if start.dtype == I64:  # The products of one window fit 32 bits.
            return k.constant(0, I32, start.lanes), lambda total: finish(0, [start + total.astype(I64)])[0]
        return start, lambda total: finish(0, [total])[0]

    def _lines(self, k: Builder, top: Index, first: Index, stop: Index) -> _Lines:
        """Rows past the end stand for the last one. They are stored before it, so that it overwrites them."""
        height, dilation = k.extent(self.height.size), k.extent(self.height.dilation)
        outputs, pitch = k.extent(self.height.outputs), k.extent(self.width.size) * self._depth(k)
        last = top + (outputs - 1 - top) // dilation * dilation
        rows = [k.workgroup(2) * outputs + k.min(top + row * dilation, last) for row in range(self.stripe.rows)]

        image = k.binding("source", self.staging.source) + k.workgroup(2) * height * pitch
        padding = k.scratch(image.dtype)
        ys = {row: self.height.first_input(k, top) + row * dilation for row in self.stripe.input_rows}
        inputs = {row: image + y * pitch for row, y in ys.items()}
        if (meets_padding := (ys[0] < 0) | (ys[max(ys)] >= height)) is not False:
            with k.if_(meets_padding):
                self._fill_padding(k, padding, first, stop)
            inputs = {row: inputs[row].where(_is_inside(k, y, height), padding) for row, y in ys.items()}
        return _Lines(inputs, [row * k.extent(self.width.outputs) for row in rows])

    def _fill_padding(self, k: Builder, row: Pointer, first: Index, stop: Index) -> None:
        width, channels, lanes = self.width, self._depth(k), k.target.lanes(row.dtype)
        left = k.max(width.first_input(k, first), 0)
        right = width.first_input(k, stop - 1) + (width.taps - 1) * k.extent(width.dilation) + 1
        filler = k.broadcast(self.numerics.padding(k, row.dtype), lanes)
        with k.loop(left * channels, k.min(right, k.extent(width.size)) * channels, lanes) as offset:
            row.store(offset, filler)

    def _filler(self, k: Builder) -> Vector:
        """The word of integers that stands for padding."""
        padding = self.staging.convert(k, self.numerics.padding(k, self.staging.source))
        return k.broadcast(padding, self.channels.lanes * self.stripe.per_word).view(self.stripe.word)


def _is_inside(k: Builder, position: Index, size: Index) -> Vector:
    return k.value(position).astype(U64) < k.value(size).astype(U64)


class _Sums:
    """The sums of a tile's outputs, numbered by column.

    Integer inputs wait in registers, if they fit, until a window is complete: then more products share a widening
    addition, and none is spent on an output past the edge.
    """

    def __init__(self, k: Builder, kernel: Depthwise, start: Vector, weights: Pointer) -> None:
        self._k, self._stripe, self._start = k, kernel.stripe, start
        self._totals: dict[int, list[Variable[Vector]]] = {}
        self._waiting: dict[int, dict[int, _Column]] = {}
        stripe, lanes, taps = kernel.stripe, kernel.channels.lanes, kernel.width.taps

        def registers(vectors: int, dtype: DType) -> int:
            return vectors * math.ceil(lanes / k.target.lanes(dtype))

        window = registers(taps * len(stripe.words), stripe.word)
        self._waits = not stripe.is_float and window <= _MOST_WINDOW_REGISTERS
        in_use = window if self._waits else registers(min(kernel.lag + 1, kernel.columns) * stripe.rows, start.dtype)
        count = taps * len(stripe.first_taps)
        self._weight: Callable[[int], Vector] = lambda index: weights.load(index * lanes, lanes)
        if registers(count, stripe.word) + in_use + _SPARE_REGISTERS <= k.target.registers:
            self._weight = [self._weight(index) for index in range(count)].__getitem__

    def begin(self, outputs: list[int]) -> None:
        for output in outputs:
            self._totals[output] = [self._k.variable(self._start) for _ in range(self._stripe.rows)]
            self._waiting[output] = {}

    def take(self, column: _Column, taps: Mapping[int, int]) -> None:
        """`taps` says which of each output's taps meets the column."""
        for output, tap in taps.items():
            self._waiting[output][tap] = column
            if not self._waits:
                self._add_waiting(output)

    def end(self, output: int) -> list[Vector]:
        self._add_waiting(output)
        return [total.value for total in self._totals.pop(output)]

    def _add_waiting(self, output: int) -> None:
        stripe, columns, self._waiting[output] = self._stripe, self._waiting[output], {}
        weights = {
            (tap, first_tap): self._weight(tap * len(stripe.first_taps) + position)
            for tap in columns
            for position, first_tap in enumerate(stripe.first_taps)
        }
        for row, total in enumerate(self._totals[output]):
            terms = [term for term in stripe.terms if term.row == row]
            factors = [(columns[tap][term.origin], weights[tap, term.first_tap]) for tap in columns for term in terms]
            total.value = stripe.add_products(self._k, total.value, factors)
