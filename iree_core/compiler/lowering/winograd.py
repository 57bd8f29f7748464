"""Dense float convolutions by Winograd's algorithm, where that is faster than the direct method."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.codegen.extents import Pushed
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.kernels.contraction.scaling import is_uneven
from iree_core.compiler.kernels.contraction.tuning import work_of
from iree_core.compiler.kernels.winograd import kernel, packing, safety, tuning
from iree_core.compiler.lowering.epilogue import Tail, lowering_with_epilogue, tail_of
from iree_core.compiler.lowering.extents import typical, usual_pixels
from iree_core.compiler.lowering.site import Site, lowering, numbered
from iree_core.compiler.machine.costs import Work
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.contraction import Conv, ConvWithGaps, DirectConv
from iree_core.compiler.ops.fused import ConvOfConcat, producer_of
from iree_core.compiler.schedule.storage import View
from iree_core.dtypes import F32, Array


@lowering_with_epilogue(Conv, priority=1)
def lower_conv(site: Site, node: Node, op: Conv, tail: Tail) -> bool:
    return _convolve(site, node.operands[:1], node, tail)


@lowering(ConvOfConcat)
def lower_conv_of_concat(site: Site, node: Node, op: ConvOfConcat) -> bool:
    concat, fused = node.parts
    return _convolve(site, concat.operands, producer_of(fused), tail_of(site, fused))


def tiling_for(target: Target, node: Node) -> tuning.Tiling | None:
    """None unless the node is a convolution that gains."""
    op, sizes = node.op, sizes_of(node)
    if sizes is None or not isinstance(op, Conv) or any(w.stride != 1 or w.dilation != 1 for w in op.windows):
        return None
    return (tuning.fastest_tiling if isinstance(op, ConvWithGaps) else tuning.choose_tiling)(target, sizes)


def bounds_for(node: Node, tiling: tuning.Tiling) -> safety.Bounds | None:
    """None if the weights are such that few patches would be safe."""
    weights = node.operands[1].constant
    assert weights is not None
    return safety.bounds_of(weights, tiling.transforms.points, has_gaps=isinstance(node.op, ConvWithGaps))


def sizes_of(node: Node) -> tuning.ConvSizes | None:
    """The sizes of a dense float convolution of images with constant weights. None if it may not be transformed."""
    if not isinstance(node.op, Conv) or isinstance(node.op, DirectConv) or len(node.op.windows) != 2:
        return None
    x, weights, *_ = node.operands
    if not x.dtype == weights.dtype == F32 or any(value.constant is None for value in node.operands[1:]):
        return None
    channels, *taps, depth = weights.type.static_shape
    if x.size == 0 or weights.size == 0 or x.shape[3] != depth:
        return None
    return tuning.ConvSizes(*usual_pixels(node.output), channels, (taps[0], taps[1]), depth)


def _convolve(site: Site, sources: Sequence[Value], node: Node, tail: Tail) -> bool:
    """The channels of the convolution's input are those of all `sources`."""
    op, (x, weights, bias), tiling = node.op, node.inputs, tiling_for(site.target, node)
    assert isinstance(op, Conv) and x is not None and weights is not None
    if tiling is None or weights.constant is None or (bounds := bounds_for(node, tiling)) is None:
        return False
    transforms, tile, result = tiling.transforms, tiling.tile, node.output
    (channels, *_, depth), lanes = weights.constant.shape, tile.widths[0]
    images, height, width = max(dims.estimate(x.shape[0]), 1), *map(typical, result.shape[1:3])
    sizes = tuning.ConvSizes(images, height, width, channels, (transforms.down.taps, transforms.across.taps), depth)
    tiling = tuning.divided_for(site.target, sizes, tiling)
    balance = bounds.channel_scales if packing.is_narrow(tile) and is_uneven(bounds.channel_scales) else None
    biases = bias.constant if bias else None
    packed = site.constant(packing.pack(transforms, tile, weights.constant, biases, op.bounds, balance))

    down, across = (
        dims.ceil_div(outputs, transform.outputs)
        for outputs, transform in zip(result.shape[1:3], transforms, strict=True)
    )
    patches, panels = x.shape[0] * down * across, math.ceil(channels / tile.columns)
    lines, pixels = (
        count * transform.outputs + transform.taps - 1
        for count, transform in zip((down, across), transforms, strict=True)
    )
    pixels += safety.SLACK_PIXELS
    measures = _measure(site, sources, node, bounds.channel_scales, (lines, pixels))
    specification = kernel.Winograd(
        transforms,
        tile,
        height=kernel.Axis(*map(Pushed, (x.shape[1], result.shape[1], op.windows[0].before, down, lines))),
        width=kernel.Axis(*map(Pushed, (x.shape[2], result.shape[2], op.windows[1].before, across, pixels))),
        depths=tuple(Pushed(source.shape[3]) for source in sources),
        channels=Pushed(channels),
        patches=kernel.Share(Pushed(patches), Pushed(tiling.patches)),
        panels=kernel.Share(Pushed(panels), Pushed(tiling.panels)),
        point_stride=Pushed(kernel.point_stride(tiling.patches, depth, lanes)),
        ragged_inputs=depth % lanes != 0,
        ragged_results=channels % lanes != 0,
        epilogue=tail.epilogue,
        counted_taps=bounds.taps,
        has_gaps=isinstance(op, ConvWithGaps),
        fetches_weights=transforms.points * depth * channels * tile.product.weights.itemsize
        > site.target.l2_bytes // 2,
        is_balanced=balance is not None,
    )
    work = patches * transforms.points * depth * channels
    site.dispatch(
        specification,
        (dims.ceil_div(patches, tiling.patches), math.ceil(panels / tiling.panels)),
        reads={
            **numbered("source", sources),
            "weights": packed,
            "measures": measures,
            "factors": site.constant(bounds.factors),
            **({} if balance is None else {"balance": site.constant(np.pad(balance, (0, -depth % lanes)))}),
            **tail.reads,
        },
        writes={"result": tail.result},
        scratch=kernel.scratch_bytes(transforms, tile, tiling.patches, depth),
        multiply_adds=work,
        cost=work_of(tile.product, work, patches * transforms.points * (depth + channels), packed.length),
    )
    return True


def _measure(site: Site, sources: Sequence[Value], node: Node, channel_scales: Array, padded: Shape) -> View:
    op, (images, *extents, _) = node.op, node.operands[0].shape
    assert isinstance(op, Conv)
    measures = site.temporary(images * dims.product(padded) * safety.MEASURES * F32.itemsize)
    height, width = (
        safety.Padding(Pushed(window.before), Pushed(extent), Pushed(whole))
        for window, extent, whole in zip(op.windows, extents, padded, strict=True)
    )
    depths, depth = tuple(Pushed(source.shape[3]) for source in sources), len(channel_scales)
    lines = site.costs.share(padded[0], Work(bytes=extents[1] * depth * F32.itemsize))
    specification = safety.MeasurePixels(height, width, depths, Pushed(lines), depth % site.target.lanes(F32) != 0)
    reads = {**numbered("source", sources), "scales": site.constant(channel_scales)}
    site.dispatch(specification, (dims.ceil_div(padded[0], lines), images), reads=reads, writes={"measures": measures})
    return measures
