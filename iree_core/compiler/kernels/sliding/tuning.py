"""Picks the stripes and the workgroups of a depthwise convolution. Nothing here affects results."""

from __future__ import annotations

import math

from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.kernels.sliding.geometry import lanes_for
from iree_core.compiler.kernels.sliding.stripe import PlanarStripe, Stripe
from iree_core.compiler.machine.costs import Cut, Work, costs_of
from iree_core.compiler.machine.instructions import Instruction
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.window import Window
from iree_core.dtypes import F32, I16
from iree_core.tuples import NamedTuple

_FINISH_RESULT = 4  # Operations.
_STRIPE_STEPS, _TILE_STEPS = 150, 30  # To find the lines of a stripe, and a tile within them.
_MOST_COLUMNS = 1024
_MANY_TAPS = 64


class _Limits(NamedTuple):
    rows: int
    columns: int
    products: int  # They are unrolled.


_NARROW_TILE, _INTEGER_TILE, _FLOAT_TILE = _Limits(2, 4, 100), _Limits(2, 6, 150), _Limits(4, 4, 200)


class DepthwiseSizes(NamedTuple):
    """The sizes of one image of the result, which are estimates where they are symbolic."""

    instruction: Instruction
    rows: int
    columns: int
    channels: int
    vertical: Window
    horizontal: Window

    @property
    def taps(self) -> int:
        return self.vertical.size * self.horizontal.size

    def work(self, results: Dim) -> Work:
        return Work(results * (self.taps + _FINISH_RESULT))


class Striping(NamedTuple):
    stripe: Stripe
    lanes: int
    columns: int  # Per workgroup, like the next.
    vectors: int
    tile_columns: int


def choose_striping(target: Target, sizes: DepthwiseSizes) -> Striping:
    """Workgroups are stripes, or parts of them."""
    stripe, lanes, tile_columns = _tile(target, sizes)
    line = max(LINE_BYTES // lanes, 1)  # Workgroups should not write to the same cache lines.
    stripes, tiles = math.ceil(sizes.rows / stripe.rows), math.ceil(sizes.columns / tile_columns)
    _, across, lines = costs_of(target).split(
        sizes.work(sizes.rows * sizes.columns * sizes.channels),
        Cut(stripes, most=1),
        Cut(tiles, _MOST_COLUMNS // tile_columns, Work(steps=stripes * _STRIPE_STEPS)),
        Cut(
            math.ceil(sizes.channels / (lanes * line)),
            repeats=Work(steps=stripes * (_STRIPE_STEPS + tiles * _TILE_STEPS)),
        ),
    )
    return Striping(stripe, lanes, across * tile_columns, lines * line, tile_columns)


def _tile(target: Target, sizes: DepthwiseSizes) -> tuple[Stripe, int, int]:
    """The stripe, the lanes and the columns."""
    product, kind = sizes.instruction.product, PlanarStripe if sizes.instruction.is_planar else Stripe
    is_float, lanes = product is Product.FLOAT, target.lanes(F32)
    if target.has_many_narrow_registers:
        most = _NARROW_TILE
        if not is_float:
            lanes = target.lanes(I16)  # Halves fill a register, and so do integers on their way to or from 32 bits.
    else:
        most = _INTEGER_TILE if not is_float else _FLOAT_TILE._replace(rows=4 if target.registers > 16 else 3)
    # Outputs share inputs only if they lie a dilation apart.
    down = max(round(sizes.rows / sizes.vertical.dilation), 1)
    across = max(round(sizes.columns / sizes.horizontal.dilation), 1)
    rows = 1 if sizes.taps > _MANY_TAPS else min(most.rows, down, max(most.products // sizes.taps, 2))
    columns = 1 if across == 1 else min(most.columns, max(most.products // (rows * sizes.taps), 1))
    stripe = kind(product, rows, sizes.vertical.size, sizes.vertical.stride)
    return stripe, lanes_for(target, sizes.channels, lanes), columns
