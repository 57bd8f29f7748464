"""Depthwise convolution.

A workgroup takes one stripe of output rows, a few columns at a time, and each such tile through all its channels.
Nothing is carried from one tile to the next. Here a tile is unrolled, so that no sum moves between registers and no
product is wasted on the way in.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Variable, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.numerics import Numerics, Rows
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.epilogue import Epilogue, Writer
from iree_core.compiler.kernels.sliding.geometry import Axis, Channels
from iree_core.compiler.kernels.sliding.stripe import Column, Stripe
from iree_core.compiler.machine.tile import Depth, Tile
from iree_core.compiler.ops.window import Window
from iree_core.dtypes import I16, I32, I64, U8, DType
from iree_core.tuples import NamedTuple

_SPARE_REGISTERS = 7
_MOST_WINDOW_REGISTERS = 12
_MOST_TAPS = 176  # They are unrolled. So many products of int16 and int8 cannot overflow either.


def can_slide(windows: Sequence[Window]) -> bool:
    small = math.prod(window.size for window in windows) <= _MOST_TAPS
    return small and all(1 in (window.stride, window.dilation) for window in windows)


class Lines(NamedTuple):
    """Where a stripe's rows are."""

    inputs: dict[int, Pointer]  # By the stripe's numbering.
    writers: list[Writer]  # From the first pixel of each.
    filler: Vector | None  # The word of integers that stands for padding.


class Place(NamedTuple):
    """A tile, and one vector of its channels."""

    left: Index
    stop: Index  # Of the workgroup's columns.
    channel: Index
    panel: Pointer
    terms: Pointer | None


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
    columns: Extent  # Of a tile.
    multiplier: int  # So many of the `channels` share one of the input. It is a power of two.

    def _depth(self, k: Builder) -> Index:
        """Of the input."""
        return k.extent(self.channels.total) // self.multiplier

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
        lines, dilation = self._lines(k, top, first, stop, out), k.extent(self.width.dilation)
        terms = self.numerics.row_terms(k, self._tile, Rows((), Depth(0), (k.workgroup(2),)))
        panels = k.binding("weights", self.stripe.product.word)
        lane_bytes = self.numerics.header_rows * I32.itemsize + self._weight_words * self.stripe.word.itemsize
        panel_words = lane_bytes * self.channels.lanes // I32.itemsize
        with (
            k.loop(1 if self.width.dilation == 1 else k.min(dilation, stop - first)) as phase,
            k.loop(first + phase, stop, k.extent(self.columns) * dilation) as left,
            self.channels.vectors(k, part) as (vector, channel),
        ):
            panel = k.opaque(panels + vector * panel_words)
            self._emit_tile(k, lines, Place(left, stop, channel, panel, terms))

    @property
    def _tile(self) -> Tile:
        return Tile(self.stripe.product, 1, (self.channels.lanes,))

    def _weights(self, place: Place) -> Pointer:
        return (place.panel + self.numerics.header_rows * self.channels.lanes).view(self.stripe.word)

    def weight_reader(self, k: Builder, weights: Pointer, in_use: int) -> Callable[[int], Vector]:
        """What gives each word of a filter: from a register, if there is room beside so many that are `in_use`."""
        lanes, count = self.channels.lanes, self.width.taps * len(self.stripe.first_taps)
        if count * math.ceil(lanes / k.target.lanes(weights.dtype)) + in_use + _SPARE_REGISTERS > k.target.registers:
            return lambda index: weights.load(index * lanes, lanes)
        return weights.load_each([lanes] * count).__getitem__

    def _emit_tile(self, k: Builder, lines: Lines, place: Place) -> None:
        assert isinstance(self.columns, int)
        channels, dilation = k.extent(self.channels.total), k.extent(self.width.dilation)
        start, finish = self._start_and_finish(k, place)
        sums = _Sums(k, self, start, self._weights(place), self.columns)
        x, offset = place.left, place.left * channels + place.channel
        with ExitStack() as further_outputs:
            for output, totals in enumerate(self._outputs(k, lines, place, sums, self.columns), 1):
                self._store(k, lines, map(finish, reversed(totals)), x, place.channel, offset)
                if output < self.columns:
                    x, offset = x + dilation, k.opaque(offset + dilation * channels)
                    further_outputs.enter_context(k.if_(x < place.stop))

    def _store(
        self, k: Builder, lines: Lines, results: Iterable[Vector], x: Index, channel: Index, offset: Index
    ) -> None:
        """One for each row, the last first."""
        for writer, result in zip(reversed(lines.writers), results, strict=True):
            limited = k.saturate(result, self.staging.source) if self.numerics.saturates else result
            writer.store(limited, x, channel, self.channels.live, offset)

    def _first_offset(self, k: Builder, place: Place) -> tuple[Index, Index]:
        """That of a tile's inputs within their lines, and the size of a pixel, in bytes."""
        size, depth = self.staging.source.itemsize, self._depth(k)
        pixel = depth * size
        return self.width.first_input(k, place.left) * pixel + place.channel // self.multiplier * size, pixel

    def _outputs(self, k: Builder, lines: Lines, place: Place, sums: _Sums, count: int) -> Iterator[list[Vector]]:
        """Takes in a tile's columns of inputs, and yields the sums of each column of outputs as soon as it can."""
        (offset, pixel_bytes), width, previous = self._first_offset(k, place), self.width, 0
        windows = [range(first, first + width.taps) for first in range(0, count * width.stride, width.stride)]
        for column in sorted(set().union(*windows)):
            if column:
                offset += (column - previous) * k.extent(width.dilation) * pixel_bytes
            offset, previous = k.opaque(offset), column
            taps = {output: window.index(column) for output, window in enumerate(windows) if column in window}
            inside = k.lies_inside(offset, k.extent(width.size) * pixel_bytes)
            sums.begin([output for output, tap in taps.items() if tap == 0])
            if lines.filler is None:
                with k.if_(inside):
                    sums.take(self._load_column(k, lines, offset), taps)
            else:
                sums.take(self._column_or_padding(k, lines, offset, inside), taps)
            yield from (sums.end(output) for output, tap in taps.items() if tap == width.taps - 1)

    def _column_or_padding(self, k: Builder, lines: Lines, byte_offset: Index, inside: Vector) -> Column:
        assert lines.filler is not None
        held = {origin: k.variable(lines.filler) for origin in self.stripe.words}
        with k.if_(inside):
            for origin, word in self._load_column(k, lines, byte_offset).items():
                held[origin].value = word
        return {origin: word.value for origin, word in held.items()}

    def _load_pixel(self, k: Builder, start: Pointer) -> Vector:
        lanes, times = self.channels.lanes, self.multiplier
        values = start.load(0, math.ceil(lanes / times), math.ceil(self.channels.live / times))
        return values if times == 1 else k.shuffle(values, [lane // times for lane in range(lanes)])

    def _load_column(self, k: Builder, lines: Lines, byte_offset: Index) -> Column:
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

    def _start_and_finish(self, k: Builder, place: Place) -> tuple[Vector, Callable[[Vector], Vector]]:
        (start,) = self.numerics.starter(k, self._tile, place.terms, place.panel)(0)
        finish = self.numerics.finisher(k, self._tile, place.terms, place.panel)
        if start.dtype == I64:  # The products of one window fit 32 bits.
            return k.constant(0, I32, start.lanes), lambda total: finish(0, [start + total.astype(I64)])[0]
        return start, lambda total: finish(0, [total])[0]

    def _lines(self, k: Builder, top: Index, first: Index, stop: Index, out: Writer) -> Lines:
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
            inputs = {row: inputs[row].where(k.lies_inside(y, height), padding) for row, y in ys.items()}
        writers = [out.starting_at(row * k.extent(self.width.outputs)) for row in rows]
        return Lines(inputs, writers, None if self.stripe.is_float else self._filler(k))

    def _fill_padding(self, k: Builder, row: Pointer, first: Index, stop: Index) -> None:
        width, channels, lanes = self.width, self._depth(k), k.target.lanes(row.dtype)
        left = k.max(width.first_input(k, first), 0)
        right = width.first_input(k, stop - 1) + (width.taps - 1) * k.extent(width.dilation) + 1
        filler = k.broadcast(self.numerics.padding(k, row.dtype), lanes)
        with k.loop(left * channels, k.min(right, k.extent(width.size)) * channels, lanes) as offset:
            row.store(offset, filler)

    def _filler(self, k: Builder) -> Vector:
        padding = self.staging.convert(k, self.numerics.padding(k, self.staging.source))
        return k.broadcast(padding, self.channels.lanes * self.stripe.per_word).view(self.stripe.word)


class _Sums:
    """The sums of a tile's outputs, numbered by column.

    Integer inputs wait in registers, if they fit, until a window is complete: then more products share a widening
    addition, and none is spent on an output past the edge.
    """

    def __init__(self, k: Builder, kernel: Depthwise, start: Vector, weights: Pointer, columns: int) -> None:
        self._k, self._stripe, self._start = k, kernel.stripe, start
        self._totals: dict[int, list[Variable[Vector]]] = {}
        self._waiting: dict[int, dict[int, Column]] = {}
        stripe, lanes, taps = kernel.stripe, kernel.channels.lanes, kernel.width.taps

        def registers(vectors: int, dtype: DType) -> int:
            return vectors * math.ceil(lanes / k.target.lanes(dtype))

        window = registers(taps * len(stripe.words), stripe.word)
        self._waits = not stripe.is_float and window <= _MOST_WINDOW_REGISTERS
        begun = min(math.ceil(taps / kernel.width.stride), columns)
        in_use = window if self._waits else registers(begun * stripe.rows, start.dtype)
        self._weight = kernel.weight_reader(k, weights, in_use)

    def begin(self, outputs: list[int]) -> None:
        for output in outputs:
            self._totals[output] = [self._k.variable(self._start) for _ in range(self._stripe.rows)]
            self._waiting[output] = {}

    def take(self, column: Column, taps: Mapping[int, int]) -> None:
        """`taps` says which of each output's taps meets the column."""
        for output, tap in taps.items():
            self._waiting[output][tap] = column
            if not self._waits:
                self._add_waiting(output)

    def end(self, output: int) -> list[Vector]:
        self._add_waiting(output)
        return [total.value for total in self._totals.pop(output)]

    def _add_waiting(self, output: int) -> None:
        columns, self._waiting[output], totals = self._waiting[output], {}, self._totals[output]
        sums = self._stripe.add_columns(self._k, [total.value for total in totals], columns, self._weight)
        for total, value in zip(totals, sums, strict=True):
            total.value = value
