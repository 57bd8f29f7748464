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
from iree_core.dtypes import F32, I16, I32
from iree_core.tuples import NamedTuple

_FINISH_RESULT = 4  # Operations.
_STRIPE_STEPS, _TILE_STEPS = 150, 30  # To find the lines of a stripe, and a tile within them.
_MOST_COLUMNS = 1024
_MANY_TAPS = 64
_WIDE_GAINS = {4: 1.34, 2: 1.15}  # Of vectors that take two registers, by the values in a word.
_FEWEST_ROLLED_COLUMNS, _MOST_ROLLED_COLUMNS = 2, 20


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

    @property
    def down(self) -> int:
        """How many rows can share inputs: those that lie a dilation apart."""
        return max(round(self.rows / self.vertical.dilation), 1)

    @property
    def across(self) -> int:
        return max(round(self.columns / self.horizontal.dilation), 1)

    def work(self, results: Dim) -> Work:
        return Work(results * (self.taps + _FINISH_RESULT))


class Striping(NamedTuple):
    stripe: Stripe
    lanes: int
    columns: int  # Per workgroup, like the next.
    vectors: int
    tile_columns: int
    rolls: bool


def choose_striping(target: Target, sizes: DepthwiseSizes) -> Striping:
    """Workgroups are stripes, or parts of them."""
    rolling = _rolling_tile(target, sizes)
    stripe, lanes, tile_columns = rolling or _tile(target, sizes)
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
    return Striping(stripe, lanes, across * tile_columns, lines * line, tile_columns, rolls=rolling is not None)


def rolls(target: Target, sizes: DepthwiseSizes) -> bool:
    return _rolling_tile(target, sizes) is not None


def _rolling_tile(target: Target, sizes: DepthwiseSizes) -> tuple[Stripe, int, int] | None:
    """Like `_tile`, for integers whose window can be carried along."""
    product, horizontal, register = sizes.instruction.product, sizes.horizontal, target.lanes(F32)
    if product.word != I32 or target.has_many_narrow_registers:
        return None
    if sizes.across < _FEWEST_ROLLED_COLUMNS or horizontal.stride > horizontal.size:
        return None
    columns = math.ceil(sizes.across / math.ceil(sizes.across / _MOST_ROLLED_COLUMNS))
    wide, narrow = (lanes_for(target, sizes.channels, count * register) for count in (2, 1))
    waste = math.ceil(sizes.channels / wide) * wide / (math.ceil(sizes.channels / narrow) * narrow or 1)
    # Lanes, rows, and the share of the registers that the window may take. Four registers of sums pack into one.
    shapes = [(wide, 2, 3 / 4)] if wide > narrow and waste <= _WIDE_GAINS[product.per_word] else []
    shapes += [(narrow, 4, 3 / 8)] if sizes.vertical.stride == 1 else []
    shapes += [(narrow, 2, 2.0 if sizes.down > 1 else 1 / 2)]  # A word that serves several rows is worth a spill.
    for lanes, rows, share in shapes:
        stripe = Stripe(product, min(rows, sizes.down), sizes.vertical.size, sizes.vertical.stride)
        if horizontal.size * len(stripe.words) * math.ceil(lanes / register) <= share * target.registers:
            return stripe, lanes, columns
    return None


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
    rows = 1 if sizes.taps > _MANY_TAPS else min(most.rows, sizes.down, max(most.products // sizes.taps, 2))
    columns = 1 if sizes.across == 1 else min(most.columns, max(most.products // (rows * sizes.taps), 1))
    stripe = kind(product, rows, sizes.vertical.size, sizes.vertical.stride)
    return stripe, lanes_for(target, sizes.channels, lanes), columns
