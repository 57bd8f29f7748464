"""Depthwise convolution.

A workgroup takes one stripe of output rows. For each vector of channels it walks along the stripe, loads every input
once, and adds its products to the sums of all the outputs whose windows cover it. Those sums stay in registers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import i32, i64, u64
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.kernels.contraction.numerics import Numerics
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.contraction.tile import Tile
from iree_core.compiler.kernels.epilogue import Epilogue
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


@frozen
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
        raise NotImplementedError

    def _start_and_finish(
        self, k: Builder, tile: Tile, terms: Pointer | None, panel: Pointer
    ) -> tuple[Value, Callable[[Value], Value]]:
        (start,) = self.numerics.starter(k, tile, terms, panel)(0)
        finish = self.numerics.finisher(k, tile, terms, panel)
        if start.dtype == i64:  # The products of one window fit 32 bits.
            return k.constant(0, i32, start.lanes), lambda total: finish(0, [start + total.astype(i64)])[0]
        return start, lambda total: finish(0, [total])[0]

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

    def _filler(self, k: Builder) -> Value:
        """The word of integers that stands for padding."""
        padding = self.staging.convert(k, self.numerics.padding(k, self.staging.source))
        return k.broadcast(padding, self.channels.lanes * self.stripe.per_word).view(self.stripe.word)


def is_inside(k: Builder, position: Index, size: Index) -> Value:
    return k.value(position).astype(u64) < k.value(size).astype(u64)
