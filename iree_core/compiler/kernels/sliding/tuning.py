"""Picks the stripes and the workgroups of a depthwise convolution. Nothing here affects results."""

from __future__ import annotations

import math
from typing import NamedTuple

from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.kernels.contraction.tile import Product
from iree_core.compiler.kernels.sliding.geometry import lanes_for
from iree_core.compiler.kernels.sliding.stripe import PlanarStripe, Stripe
from iree_core.compiler.machine.target import DotProduct, Target
from iree_core.compiler.ops.window import Window
from iree_core.dtypes import F32, I16

_WORKGROUPS = 8
_LEAST_WORKGROUP_PRODUCTS = 1 << 16
_LEAST_COLUMNS = 32
_MOST_COLUMNS = 1024
_MANY_TAPS = 64


class _Limits(NamedTuple):
    rows: int
    columns: int
    products: int  # They are unrolled.


_NARROW_TILE, _INTEGER_TILE, _FLOAT_TILE = _Limits(2, 4, 100), _Limits(2, 6, 150), _Limits(4, 4, 200)


class Problem(NamedTuple):
    """The sizes of one image of the result, which are estimates where they are symbolic."""

    product: Product
    rows: int
    columns: int
    channels: int
    vertical: Window
    horizontal: Window

    @property
    def taps(self) -> int:
        return self.vertical.size * self.horizontal.size


class Plan(NamedTuple):
    stripe: Stripe
    lanes: int
    columns: int  # Per workgroup, like the next.
    vectors: int
    tile_columns: int


def choose_plan(target: Target, problem: Problem) -> Plan:
    """Workgroups are stripes. Where there are too few, they divide further: by columns, and then by channels."""
    stripe, lanes, tile_columns = _tile(target, problem)
    products = problem.rows * problem.columns * problem.channels * problem.taps
    wanted = min(_WORKGROUPS, products // _LEAST_WORKGROUP_PRODUCTS) // math.ceil(problem.rows / stripe.rows)
    blocks = max(min(wanted, problem.columns // _LEAST_COLUMNS), math.ceil(problem.columns / _MOST_COLUMNS))
    parts = max(wanted // blocks, 1)
    line = max(LINE_BYTES // lanes, 1)  # Workgroups should not write to the same cache lines.
    vectors = math.ceil(problem.channels / (lanes * parts * line)) * line
    return Plan(stripe, lanes, math.ceil(problem.columns / blocks), vectors, tile_columns)


def _tile(target: Target, problem: Problem) -> tuple[Stripe, int, int]:
    """The stripe, the lanes and the columns."""
    is_float, lanes, kind = problem.product is Product.FLOAT, target.lanes(F32), Stripe
    if target.has_many_narrow_registers:
        most = _NARROW_TILE
        if not is_float:
            lanes = target.lanes(I16)  # They fill a register on their way to or from 32 bits.
            is_dotted = problem.product is Product.SIGNED_QUADS and target.dot_product is DotProduct.SDOT
            kind = Stripe if is_dotted else PlanarStripe
    else:
        most = _INTEGER_TILE if not is_float else _FLOAT_TILE._replace(rows=4 if target.registers > 16 else 3)
    rows = 1 if problem.taps > _MANY_TAPS else min(most.rows, problem.rows, max(most.products // problem.taps, 2))
    columns = 1 if problem.columns == 1 else min(most.columns, max(most.products // (rows * problem.taps), 1))
    stripe = kind(problem.product, rows, problem.vertical.size, problem.vertical.stride)
    return stripe, lanes_for(target, problem.channels, lanes), columns
