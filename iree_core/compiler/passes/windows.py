"""Folds data movement into the windows of convolutions and pools."""

from __future__ import annotations

import dataclasses

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ops.contraction import Conv, DepthwiseConv
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.movement import Broadcast, Pad, Slice, Transpose
from iree_core.compiler.ops.pooling import Pool
from iree_core.compiler.ops.window import Window
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite

_SPACE_TO_BATCH = Transpose((2, 4, 0, 1, 3, 5))
_BATCH_TO_SPACE = Transpose((2, 3, 0, 4, 1, 5))
_LEAST_FILTER_GAIN = 1.5  # Another size of filter is another kernel to compile.


def _source(links: Links, value: Value, *kinds: type[Op]) -> Node | None:
    """The first node of a chain of these kinds, given last to first, that ends in `value`."""
    node = None
    for kind in kinds:
        node = links.producer(value)
        if node is None or not isinstance(node.op, kind) or not node.operands:
            return None
        value = node.operands[0]
    return node


@rewrite(Conv, DepthwiseConv, Pool)
def fold_pad(links: Links, node: Node) -> Node | None:
    """Padding of the height and the width that cannot change a result becomes the window's own."""
    op, padded = node.op, node.operands[0]
    pad = _source(links, padded, Pad)
    if pad is None or not isinstance(pad.op, Pad) or not isinstance(op, Conv | DepthwiseConv | Pool):
        return None
    (x, filler), (batch, *spatial, depth) = pad.operands, pad.op.paddings
    if filler.constant is None or x.type.element != padded.type.element or not batch == depth == (0, 0):
        return None
    windows = tuple(
        window._replace(before=window.before + before, after=window.after + after)
        for window, (before, after) in zip(op.windows, spatial, strict=True)
    )
    if isinstance(op, Pool):
        harmless = op.kind == "max" and _always_meet(windows, x) and filler.constant <= _least_value(links, x)
    else:
        harmless = filler.constant == x.type.zero_point
    return Node(dataclasses.replace(op, windows=windows), (x, *node.inputs[1:]), node.outputs) if harmless else None


def _always_meet(windows: tuple[Window, ...], x: Value) -> bool:
    """Whether every window provably covers some of `x`."""
    return all(
        dims.all_of(dims.less(0, extent), dims.less(dims.maximum(window.before, window.after), window.size)) == 1
        for window, extent in zip(windows, x.shape[1:-1], strict=True)
    )


def _least_value(links: Links, x: Value) -> float:
    """No element of `x` is smaller, as stored."""
    source = links.producer(x)
    if source is not None and isinstance(source.op, Conv | DepthwiseConv) and source.op.bounds[0] >= 0:
        return x.type.zero_point
    return float(np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min)


@rewrite(Transpose)
def dilate_instead_of_batching(links: Links, node: Node) -> list[Node] | None:
    """batch_to_space(conv(space_to_batch(x))) -> a dilated conv(x)."""
    conv = _source(links, node.operands[0], Reshape, Op) if node.op == _BATCH_TO_SPACE else None
    if conv is None or not isinstance(conv.op, Conv | DepthwiseConv) or conv.output.rank != 4:
        return None
    phases, weights = conv.operands[:2]
    split = _source(links, phases, Reshape, Transpose)
    if split is None or split.op != _SPACE_TO_BATCH or any(window.stride > 1 for window in conv.op.windows):
        return None
    batch, rows, down, columns, across, depth = split.operands[0].shape
    woven = (down, across, batch, *conv.output.shape[1:])
    if phases.shape != (down * across * batch, rows, columns, depth) or node.operands[0].shape != woven:
        return None
    quantizes_each_phase = phases.dtype.kind == "f" != weights.dtype.kind
    retyped = (
        phases.type.element != split.operands[0].type.element or conv.output.type.element != node.output.type.element
    )
    if quantizes_each_phase or retyped or not isinstance(down, int) or not isinstance(across, int):
        return None
    windows = tuple(
        Window(size, 1, dilation * block, before * block, after * block)
        for (size, _, dilation, before, after), block in zip(conv.op.windows, (down, across), strict=True)
    )
    new = Replacement(node)
    x = new.reshape(split.operands[0], (batch, rows * down, columns * across, depth))
    return new.ending_in(dataclasses.replace(conv.op, windows=windows), x, *conv.inputs[1:])


@rewrite(Slice)
def fold_crop(links: Links, node: Node) -> Node | None:
    """Less padding takes the place of cropping a convolution's result."""
    crop, (whole,) = node.op, node.operands
    conv = links.producer(whole)
    if conv is None or not isinstance(conv.op, Conv | DepthwiseConv) or not links.only_used_by(whole, node):
        return None
    assert isinstance(crop, Slice)
    keeps_the_rest = all(crop.sizes[axis] == whole.shape[axis] for axis in (0, -1))
    if set(crop.steps) != {1} or not keeps_the_rest or whole.type.element != node.output.type.element:
        return None
    windows = tuple(
        w._replace(before=w.before - start * w.stride, after=w.after - (extent - start - size) * w.stride)
        for w, start, size, extent in zip(
            conv.op.windows, crop.starts[1:], crop.sizes[1:], whole.shape[1:], strict=False
        )
    )
    if any(dims.at_most(0, dims.minimum(window.before, window.after)) != 1 for window in windows):
        return None
    return Node(dataclasses.replace(conv.op, windows=windows), conv.inputs, node.outputs, conv.origins + node.origins)


@rewrite(DepthwiseConv)
def drop_taps_in_padding(links: Links, node: Node) -> Node | None:
    """The rim of a filter that is larger than its image meets nothing else. Dense layers skip such taps as they go."""
    op, (x, weights, bias) = node.op, node.inputs
    assert isinstance(op, DepthwiseConv) and x is not None and weights is not None
    if weights.constant is None or node.output.size == 0:
        return None
    windows, kept = zip(*map(_without_idle_taps, op.windows, x.shape[1:-1]), strict=True)
    filters = weights.constant[(slice(None), *kept)]
    if filters.size * _LEAST_FILTER_GAIN > weights.constant.size or not filters.size:
        return None
    if weights.dtype.kind == "f" and not np.isfinite(weights.constant).all():  # Zero times infinity is NaN.
        return None
    cropped = Value.of(np.ascontiguousarray(filters), weights.type.quant)
    return Node(dataclasses.replace(op, windows=windows), (x, cropped, bias), node.outputs)


def _without_idle_taps(window: Window, extent: dims.Dim) -> tuple[Window, slice]:
    size, stride, dilation, before, after = window
    if not (isinstance(extent, int) and isinstance(before, int) and isinstance(after, int)):
        return window, slice(None)
    last_start = (extent + before + after - window.span) // stride * stride
    first, stop = max(-((last_start - before) // dilation), 0), min((extent - 1 + before) // dilation + 1, size)
    # No padding may become negative.
    first, stop = min(first, before // dilation), max(stop, size - after // dilation)
    cropped = Window(stop - first, stride, dilation, before - first * dilation, after - (size - stop) * dilation)
    return cropped, slice(first, stop)


@rewrite(DepthwiseConv)
def repeat_multiplied_channels(links: Links, node: Node) -> list[Node] | None:
    """With each channel repeated for its multiplier, inputs and results line up.

    The kernel repeats them by itself for a power of two.
    """
    x, channels = node.operands[0], node.output.shape[3]
    *pixels, depth = x.shape
    if not isinstance(depth, int) or not isinstance(channels, int) or not depth or (channels // depth).bit_count() <= 1:
        return None
    new, shape = Replacement(node), (dims.product(pixels), depth, channels // depth)
    repeated = new.add(Broadcast(shape), new.reshape(x, (*shape[:2], 1)))
    return new.ending_in(node.op, new.reshape(repeated, (*pixels, channels)), *node.inputs[1:])
