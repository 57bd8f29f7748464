"""Picks the stripes and the workgroups of a depthwise convolution. Nothing here affects results."""

from __future__ import annotations

import math
from typing import NamedTuple

from iree_core.compiler.codegen.dtypes import f32, i16
from iree_core.compiler.codegen.pointers import LINE_BYTES
from iree_core.compiler.codegen.target import DotProduct, Target
from iree_core.compiler.kernels.contraction.tile import Product
from iree_core.compiler.kernels.sliding.geometry import lanes_for
from iree_core.compiler.kernels.sliding.stripe import PlanarStripe, Stripe
from iree_core.compiler.ops.window import Window

_WORKGROUPS = 8
_LEAST_WORKGROUP_PRODUCTS = 1 << 16
_LEAST_COLUMNS = 32  # Each range of columns repeats the steps that lead up to its first output.
_MOST_COLUMNS = 1024
_FEW_TAPS, _MANY_TAPS = 16, 64
_TILE_COLUMNS = 4
_MOST_TILE_PRODUCTS = 100  # They are unrolled.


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
    tile_columns: int | None  # If it takes tiles rather than sliding.


def choose_plan(target: Target, problem: Problem) -> Plan:
    """Workgroups are stripes. Where there are too few, they divide further: by columns, and then by channels."""
    stripe, lanes, tile_columns = (_tiled if target.has_many_narrow_registers else _sliding)(target, problem)
    products = problem.rows * problem.columns * problem.channels * problem.taps
    wanted = min(_WORKGROUPS, products // _LEAST_WORKGROUP_PRODUCTS) // math.ceil(problem.rows / stripe.rows)
    blocks = max(min(wanted, problem.columns // _LEAST_COLUMNS), math.ceil(problem.columns / _MOST_COLUMNS))
    parts = max(wanted // blocks, 1)
    line = max(LINE_BYTES // lanes, 1)  # Workgroups should not write to the same cache lines.
    vectors = math.ceil(problem.channels / (lanes * parts * line)) * line
    return Plan(stripe, lanes, math.ceil(problem.columns / blocks), vectors, tile_columns)


def _sliding(target: Target, problem: Problem) -> tuple[Stripe, int, None]:
    lanes = lanes_for(target, problem.channels, target.lanes(f32))
    rows = _stripe_rows(target, problem)
    if _is_load_bound(target, problem):
        lanes, rows = 2 * lanes, max(rows // 2, 1)
    return Stripe(problem.product, rows, problem.vertical.size, problem.vertical.stride), lanes, None


def _tiled(target: Target, problem: Problem) -> tuple[Stripe, int, int]:
    """Integers take eight channels at a time, which fill a register on their way to or from 32 bits."""
    is_float = problem.product is Product.FLOAT
    is_dotted = problem.product is Product.SIGNED_QUADS and target.dot_product is DotProduct.SDOT
    lanes = lanes_for(target, problem.channels, target.lanes(f32 if is_float else i16))
    rows = 1 if problem.rows == 1 or problem.taps > _MANY_TAPS else 2
    affordable = max(_MOST_TILE_PRODUCTS // (rows * problem.taps), 1)
    columns = 1 if problem.columns == 1 else min(_TILE_COLUMNS, affordable)
    kind = Stripe if is_float or is_dotted else PlanarStripe
    return kind(problem.product, rows, problem.vertical.size, problem.vertical.stride), lanes, columns


def _is_load_bound(target: Target, problem: Problem) -> bool:
    """Strided windows load many bytes for each product, and do better with vectors that take two registers."""
    wide = 2 * target.lanes(f32)
    fills_vectors = problem.channels % wide == 0 or problem.channels > 4 * wide
    is_strided = problem.horizontal.stride > 1 and problem.taps <= _FEW_TAPS
    return problem.product is Product.UNSIGNED_QUADS and target.registers > 16 and is_strided and fills_vectors


def _stripe_rows(target: Target, problem: Problem) -> int:
    """Two rows keep the multipliers busy. More pay where interleaving or loading, not multiplying, takes the time."""
    if problem.rows == 1 or problem.taps > _MANY_TAPS:
        return 1
    interleaves = problem.product is not Product.FLOAT and problem.taps <= _FEW_TAPS and target.registers > 16
    return 4 if interleaves or problem.horizontal.size == 1 else 2
