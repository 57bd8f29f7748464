"""Depthwise convolution of integers whose window stays in registers while a loop rolls it along a tile.

Weaving rows into words costs about as much as multiplying them. Here each column is woven once, and the short code
leaves room for vectors of two registers, whose results pack into one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from iree_core.compiler.codegen.builder import Builder, Index, Vector
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.numerics import Requantized
from iree_core.compiler.kernels.sliding.depthwise import Depthwise, Lines, Place
from iree_core.compiler.kernels.sliding.stripe import Column
from iree_core.dtypes import I16, I32


@frozen
class RollingDepthwise(Depthwise):
    """Where weights less their zero point may pass a byte, each panel `has_excess`.

    That is a further row of words, which are zero unless it is needed, and then what is left of each weight.
    """

    has_excess: bool = False

    @property
    def _weight_words(self) -> int:
        return 2 * super()._weight_words + 1 if self.has_excess else super()._weight_words

    def _emit_tile(self, k: Builder, lines: Lines, place: Place) -> None:
        width, lanes, dilation = self.width, self.channels.lanes, k.extent(self.width.dilation)
        (first, pixel_bytes), channels = self._first_offset(k, place), k.extent(self.channels.total)
        source = k.variable(k.opaque(k.value(first)))

        def next_column() -> Column:
            offset, source.value = source.value, k.opaque(source.value + dilation * pixel_bytes)
            inside = k.lies_inside(offset, k.extent(width.size) * pixel_bytes)
            return self._column_or_padding(k, lines, offset, inside)

        kept = [{at: k.variable(word) for at, word in next_column().items()} for _ in range(width.taps - width.stride)]
        start, finish = self._start_and_finish(k, place)
        in_use = (width.taps * len(self.stripe.words) + 1) * math.ceil(lanes / k.target.lanes(I32))
        weight, store = self.weight_reader(k, self._weights(place), in_use), self._storer(k, lines, place, finish)
        excess = self._weights(place) + super()._weight_words * lanes
        needs_excess = self.has_excess and k.any(excess.load(0, lanes) != 0)
        target = k.variable(k.value(place.left * channels + place.channel))
        with k.loop(place.left, k.min(place.left + k.extent(self.columns) * dilation, place.stop), dilation) as x:
            window: list[Column] = [{at: word.value for at, word in column.items()} for column in kept]
            window += [next_column() for _ in range(width.stride)]
            columns = dict(enumerate(window))
            sums = self.stripe.add_columns(k, [start] * self.stripe.rows, columns, weight)
            totals = [k.variable(total) for total in sums]
            if self.has_excess:
                with k.if_(needs_excess):
                    sums = self.stripe.add_columns(k, sums, columns, lambda at: excess.load((1 + at) * lanes, lanes))
                    for total, value in zip(totals, sums, strict=True):
                        total.value = value
            for held, column in zip(kept, window[width.stride :], strict=True):
                for at, word in held.items():
                    word.value = column[at]
            store([total.value for total in totals], x, target.value)
            target.value += dilation * channels

    def _storer(
        self, k: Builder, lines: Lines, place: Place, finish: Callable[[Vector], Vector]
    ) -> Callable[[list[Vector], Index, Index], None]:
        """What finishes and stores the sums of a column, given its number and its offset."""
        numerics, lanes = self.numerics, self.channels.lanes
        fills_register = self.stripe.rows * lanes == k.target.vector_bytes
        if not (isinstance(numerics, Requantized) and self.epilogue.is_identity and fills_register):
            return lambda sums, x, offset: self._store(k, lines, map(finish, reversed(sums)), x, place.channel, offset)
        centred = replace(numerics, output_zero_point=0).finisher(k, self._tile, place.terms, place.panel)
        zero_point = k.broadcast(k.value(k.extent(numerics.output_zero_point)).astype(I16), k.target.vector_bytes)

        def store(sums: list[Vector], _: Index, offset: Index) -> None:
            packed = k.pack_bytes(k.concat([centred(0, [total])[0] for total in sums]), zero_point, self.epilogue.dtype)
            for writer, row in reversed(list(zip(lines.writers, k.split(packed, lanes), strict=True))):
                writer.result.store(offset, row, self.channels.live)

        return store
