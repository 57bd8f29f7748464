"""Depthwise convolutions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.codegen.products import Product
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.contraction import encoding
from iree_core.compiler.kernels.contraction.encoding import Encoded, Layer
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.kernels.sliding import tuning
from iree_core.compiler.kernels.sliding.depthwise import Depthwise, can_slide
from iree_core.compiler.kernels.sliding.geometry import Axis, Channels
from iree_core.compiler.kernels.sliding.packing import PackFilters, pack_panels
from iree_core.compiler.kernels.sliding.rolling import RollingDepthwise
from iree_core.compiler.lowering import contraction
from iree_core.compiler.lowering.contraction import Activations
from iree_core.compiler.lowering.epilogue import Tail, lowering_with_epilogue
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.lowering.site import Site
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.instructions import Use
from iree_core.compiler.ops.contraction import DepthwiseConv
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F32, I8, I16, U8


@lowering_with_epilogue(DepthwiseConv)
def lower_depthwise(site: Site, node: Node, op: DepthwiseConv, tail: Tail) -> bool:
    x, result = node.operands[0], node.output
    multiplier = site.static(result.shape[3]) // max(site.static(x.shape[3]), 1)
    if not can_slide(op.windows) or multiplier.bit_count() > 1:
        return False
    if (encoded := _encode(site, node, op)) is None:
        return False
    source = contraction.activations(site, x, encoded, x.shape[0], dims.product(x.shape[1:]))
    slide(site, source, node, encoded, tail, typical(result.shape[1]))
    return True


def slide(site: Site, source: Activations, node: Node, encoded: Encoded, tail: Tail, tuned_rows: int) -> None:
    op, x, result = node.op, node.operands[0], node.output
    assert isinstance(op, DepthwiseConv)
    (images, rows, columns, _), (vertical, horizontal) = result.shape, op.windows
    depth = site.static(result.shape[3])
    sizes = tuning.DepthwiseSizes(
        encoded.instruction,
        rows=tuned_rows,
        columns=typical(columns),
        channels=depth,
        vertical=vertical,
        horizontal=horizontal,
    )
    if in_bytes := _in_bytes(site, encoded, sizes):
        encoded, sizes = in_bytes, sizes._replace(instruction=in_bytes.instruction)
    has_excess = in_bytes is not None
    striping = tuning.choose_striping(site.target, sizes)
    channels, parts = (
        Channels.of(depth, striping.lanes, striping.vectors),
        math.ceil(depth / (striping.lanes * striping.vectors)),
    )
    if _is_constant(node):
        panels = site.constant(
            pack_panels(encoded, striping.stripe, horizontal.size, striping.lanes, has_excess=has_excess)
        )
    else:
        panels = _pack_at_run_time(site, node, PackFilters(vertical.size, horizontal.size, channels), parts)

    if rows == columns == 1:
        height, width = map(Axis.single, op.windows, x.shape[1:])
    else:
        height, width = map(Axis.of, op.windows, x.shape[1:], (rows, columns), (striping.stripe.rows, striping.columns))
    make: Callable[..., Depthwise] = partial(RollingDepthwise, has_excess=has_excess) if striping.rolls else Depthwise
    kernel = make(
        height,
        width,
        channels=channels,
        channel_parts=Pushed(parts),
        stripe=striping.stripe,
        staging=encoded.staging,
        numerics=encoded.numerics,
        epilogue=tail.epilogue,
        columns=Pushed(striping.tile_columns) if striping.rolls else striping.tile_columns,
        multiplier=depth // max(site.static(x.shape[3]), 1) or 1,
    )
    phases = 1 if vertical.dilation == 1 else dims.minimum(vertical.dilation, rows)
    stripes = dims.ceil_div(rows, striping.stripe.rows * vertical.dilation) * phases
    site.dispatch(
        kernel,
        (parts * dims.ceil_div(columns, striping.columns), stripes, images),
        reads={**source.views, "weights": panels, **tail.reads},
        writes=tail.writes,
        scratch=x.shape[2] * depth * source.dtype.itemsize + site.target.vector_bytes,
        multiply_adds=result.size * sizes.taps,
        cost=sizes.work(result.size),
    )


def _in_bytes(site: Site, encoded: Encoded, sizes: tuning.DepthwiseSizes) -> Encoded | None:
    """The same layer on a dot product of bytes, if its weights were only widened to take their zero point off.

    Few of them then lie beyond a byte, and what they exceed it by must fit another.
    """
    instruction = instructions.choose(site.target, Use.CHANNELS)
    if encoded.staging != Staging(U8, I16) or instruction.product is not Product.UNSIGNED_QUADS:
        return None
    fits = encoded.weights.values.max(initial=0) <= 2 * np.iinfo(I8).max
    if not (fits and tuning.rolls(site.target, sizes._replace(instruction=instruction))):
        return None
    return replace(encoded, instruction=instruction, staging=Staging(U8, U8))


def _is_constant(node: Node) -> bool:
    return all(value.constant is not None for value in node.operands[1:])


def _encode(site: Site, node: Node, op: DepthwiseConv) -> Encoded | None:
    """Weights that are not constant must be floats, and are left out."""
    x, weights, bias = node.inputs
    assert x is not None and weights is not None
    layer = Layer(x.type, weights.type.element, node.output.type, op.bounds, centered=True)
    if weights.constant is None or not _is_constant(node):
        return encoding.encode(site.target, layer, np.zeros((0, 1, 1), F32), None) if weights.dtype == F32 else None
    filters = weights.constant.reshape(1, -1, weights.constant.shape[3]).transpose(2, 0, 1)
    encoded = encoding.encode(site.target, layer, filters, bias.constant if bias else None)
    return encoded and encoded.plain()


def _pack_at_run_time(site: Site, node: Node, kernel: PackFilters, parts: int) -> View:
    depth = site.static(node.output.shape[3])
    bias = node.inputs[2] or Value.of(np.zeros(depth, F32))
    panels = site.temporary(
        dims.round_up(depth, kernel.channels.lanes) * (1 + kernel.rows * kernel.columns) * F32.itemsize
    )
    site.dispatch(kernel, (parts,), reads={"weights": node.operands[1], "bias": bias}, writes={"result": panels})
    return panels
