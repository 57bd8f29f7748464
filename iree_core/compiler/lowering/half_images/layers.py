"""Dispatches convolutions, depthwise ones and maximum pools in float16."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from iree_core.compiler.ir.graph import Node
from iree_core.compiler.kernels.contraction import tuning
from iree_core.compiler.kernels.contraction.encoding import Encoded
from iree_core.compiler.kernels.contraction.numerics import Unfinished
from iree_core.compiler.kernels.contraction.packing import Weights
from iree_core.compiler.kernels.contraction.staging import Staging
from iree_core.compiler.lowering import contraction, convolution, depthwise, matmul, pooling
from iree_core.compiler.lowering.contraction import Activations
from iree_core.compiler.lowering.epilogue import Tail
from iree_core.compiler.lowering.extents import typical, usual_pixels
from iree_core.compiler.lowering.half_images import terms
from iree_core.compiler.lowering.half_images.filters import Filters, filters_of
from iree_core.compiler.lowering.half_images.images import halves_of
from iree_core.compiler.lowering.half_images.tail import scaled_tail
from iree_core.compiler.lowering.site import Site, lowering
from iree_core.compiler.lowering.sweeps import Sweep
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.instructions import Use
from iree_core.compiler.ops.contraction import Conv
from iree_core.compiler.ops.fused import InHalves, producer_of
from iree_core.compiler.ops.pooling import Pool
from iree_core.compiler.ops.window import UNBOUNDED
from iree_core.dtypes import F16, I32, Array


@lowering(InHalves)
def lower_in_halves(site: Site, node: Node, op: InHalves) -> bool:
    """It never declines, since the floats of a value that is kept are never computed."""
    (fused,) = node.parts
    layer, kept = producer_of(fused), {value for value, is_kept in zip(node.operands, op.kept, strict=True) if is_kept}
    x, filters = layer.operands[0], filters_of(layer)
    site.static(x.shape[3])  # With more channels, a convolution would have groups.
    halves = halves_of(site, x)
    source = Activations({"source": halves.data}, F16)
    scaled = terms.into_halves(fused, filters) if op.keeps_result else terms.into_floats(fused, filters, kept)
    assert scaled is not None
    tail = scaled_tail(site, fused, scaled, keeps_result=op.keeps_result)
    if isinstance(layer.op, Pool):
        return pooling.pool(site, halves.as_value(site, x), replace(layer.op, bounds=UNBOUNDED), layer.output, tail)
    if isinstance(layer.op, Conv):
        _convolve(site, source, layer, layer.op, filters, tail)
    else:
        weights = filters.weights.reshape(len(filters.weights), 1, -1) / filters.units[:, None, None]
        # A stripe's rows past the end count towards the peak, so their number must not follow earlier sizes.
        rows = usual_pixels(layer.output)[1]
        depthwise.slide(site, source, layer, _encoded(site, weights, None), tail, rows)
    return True


def _encoded(site: Site, weights: Array, units: Array | None) -> Encoded:
    stored = Weights(weights, np.zeros((len(weights), 0), I32), units=units)
    return Encoded(instructions.choose(site.target, Use.KEPT_HALVES), Staging(F16, F16), Unfinished(), stored)


def _convolve(site: Site, source: Activations, layer: Node, op: Conv, filters: Filters, tail: Tail) -> None:
    (images, height, width, _), target = layer.output.shape, site.target
    sweep = Sweep.of(op.windows, layer.operands[0].shape, layer.output.shape)
    encoded = _encoded(site, sweep.runs(filters.weights), filters.units)
    problem = tuning.Problem(encoded.instruction, 0, *encoded.weights.values.shape)
    packing = tuning.choose_packing(target, problem).for_runs(problem.runs, problem.length)
    problem = problem._replace(rows=typical(height * width) if sweep.is_pointwise else sweep.pixels)
    packed = contraction.store(site, encoded, problem, tuning.choose_tile(target, problem, packing), F16)
    if sweep.is_pointwise:
        matmul.multiply(site, source, packed, height * width, [(images, 1, 0)], tail)
    else:
        convolution.convolve(site, source, layer, packed, sweep, tail, None)
