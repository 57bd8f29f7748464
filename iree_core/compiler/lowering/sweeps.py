"""How a filter moves over images, and what a workgroup stages of them."""

from __future__ import annotations

import math

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.kernels.contraction import rows
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.ops.window import Window
from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple


class Axis(NamedTuple):
    """Tap `t` of output `i` reads input `i * stride + t * dilation - before`."""

    size: Dim
    outputs: Dim
    taps: int
    stride: int
    dilation: int
    before: Dim
    output_step: Dim

    @staticmethod
    def of(window: Window, size: Dim, outputs: Dim, output_step: Dim) -> Axis:
        dilation = window.dilation if window.size > 1 else 1
        return Axis(
            size,
            outputs,
            taps=window.size,
            stride=window.stride,
            dilation=dilation,
            before=window.before,
            output_step=output_step,
        )

    def reach(self, outputs: Dim) -> Dim:
        """How many inputs lie under so many consecutive outputs."""
        return dims.maximum((outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1, 0)

    def share_needed(self, rows_each: int, tile_rows: int) -> float:
        """Roughly, of the taps, by tiles that leave out those in the padding. An output has so many rows."""
        size, outputs, before = dims.estimate(self.size), typical(self.outputs), dims.estimate(self.before)
        needed = 0
        for shift in range(-before, self.taps * self.dilation - before, self.dilation):
            inside = min(-((shift - size) // self.stride), outputs) - max(-(shift // self.stride), 0)
            needed += min(inside * rows_each + tile_rows - 1, outputs * rows_each) if inside > 0 else 0
        return needed / (self.taps * outputs * rows_each)


class Sweep(NamedTuple):
    """One pass of a filter over all images."""

    height: Axis
    width: Axis
    padded: bool
    groups: int = 1
    first_output: Dim = 0
    is_clipped: bool = False

    @staticmethod
    def of(windows: tuple[Window, ...], x: Shape, result: Shape, groups: int = 1) -> Sweep:
        height, width = Axis.of(windows[0], x[1], result[1], result[2]), Axis.of(windows[1], x[2], result[2], 1)
        return Sweep(height, width, any(window.is_padded for window in windows), groups)

    @property
    def is_pointwise(self) -> bool:
        return self.groups == self.taps == self.height.stride == self.width.stride == 1 and not self.padded

    @property
    def taps(self) -> int:
        return self.height.taps * self.width.taps

    @property
    def run_pixels(self) -> int:
        """How many taps read consecutive memory."""
        return self.width.taps if self.width.dilation == self.groups == 1 and not self.is_clipped else 1

    def runs(self, weights: Array) -> Array:
        return weights.reshape(len(weights), -1, self.run_pixels * weights.shape[-1])

    @property
    def pixels(self) -> int:
        return typical(self.height.outputs) * typical(self.width.outputs)


class BlockShape(NamedTuple):
    rows: int
    pixels: Dim  # Of a strip.

    @staticmethod
    def of(sweep: Sweep, wanted: int, tile_rows: int) -> BlockShape:
        """A block has at least as many rows as a line of its strip, all of which it stages."""
        pixels, width = wanted, typical(sweep.width.outputs)
        if sweep.height.outputs != 1:
            pixels = math.ceil(width / math.ceil(width / rows.WIDEST_STRIP))
            wanted = max(wanted, math.ceil(pixels / tile_rows) * tile_rows)
        return BlockShape(wanted, dims.maximum(dims.minimum(pixels, sweep.width.outputs), 1))

    def staged_pixels(self, sweep: Sweep) -> Dim:
        lines = dims.ceil_div(self.rows + dims.minimum(self.rows % self.pixels, 1) * (self.pixels - 1), self.pixels)
        height, width = sweep.height.reach(dims.minimum(lines, sweep.height.outputs)), sweep.width.reach(self.pixels)
        if sweep.is_clipped:
            return dims.minimum(height, sweep.height.size) * dims.minimum(width, sweep.width.size)
        return height * width

    def staged_per_row(self, sweep: Sweep) -> float:
        return dims.estimate(self.staged_pixels(sweep)) / min(self.rows, sweep.pixels)


def staged_once_per_row(sweep: Sweep) -> float:
    """In pixels. They count twice, because a whole image leaves the nearest caches."""
    whole = BlockShape(sweep.pixels, typical(sweep.width.outputs))
    return 2 * whole.staged_per_row(sweep)
