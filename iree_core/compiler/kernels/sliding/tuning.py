"""Picks the stripes and the workgroups of a depthwise convolution. Nothing here affects results."""

from __future__ import annotations

import math
from typing import NamedTuple

from iree_core.compiler.codegen.dtypes import f32
from iree_core.compiler.codegen.target import Target
from iree_core.compiler.kernels.contraction.tile import Product
from iree_core.compiler.kernels.sliding.geometry import lanes_for
from iree_core.compiler.kernels.sliding.stripe import Stripe
from iree_core.compiler.ops.window import Window

TUNE: dict = {}


class Problem(NamedTuple):
    """The sizes of one image of the result, which are estimates where they are symbolic."""

    product: Product
    rows: int
    columns: int
    channels: int
    vertical: Window
    horizontal: Window


class Plan(NamedTuple):
    stripe: Stripe
    lanes: int
    columns: int  # Per workgroup, like the next.
    vectors: int


def choose_plan(target: Target, problem: Problem) -> Plan:
    lanes = TUNE.get("lanes") or lanes_for(target, problem.channels, target.lanes(f32))
    stripe = Stripe(problem.product, min(TUNE.get("rows", 4), problem.rows), *problem.vertical[:2])
    block = math.ceil(problem.columns / math.ceil(problem.columns / TUNE.get("block", 1000)))
    return Plan(stripe, lanes, block, math.ceil(problem.channels / lanes))
