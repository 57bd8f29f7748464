"""Brings convolutions and matrix products into the forms that their kernels run well."""

from __future__ import annotations

import dataclasses
import functools
import math

import numpy as np

from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ops.contraction import BatchMatMul, Conv, FullyConnected
from iree_core.compiler.ops.elementwise import Binary, Clamp
from iree_core.compiler.ops.movement import Concat, Pad, Slice, Transpose
from iree_core.compiler.ops.window import UNBOUNDED, Window
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.dtypes import F32

_MOST_STACKED_FRAMES = 16
_LEAST_NARROWING = 8  # Of inputs to results, in channels.


@rewrite(BatchMatMul)
def transpose_left_operand(links: Links, node: Node) -> list[Node] | None:
    """A tile reads its rows along the summed axis."""
    op, (left, right) = node.op, node.operands
    if not isinstance(op, BatchMatMul) or not op.transpose_left:
        return None
    new = Replacement(node)
    rows = new.add(Transpose((*range(left.rank - 2), left.rank - 1, left.rank - 2)), left)
    return new.ending_in(dataclasses.replace(op, transpose_left=False), rows, right)


@rewrite(BatchMatMul, FullyConnected)
def read_weights_untransposed(links: Links, node: Node) -> list[Node] | None:
    """A product takes float weights in either order. Converters transpose those that variables hold on every call."""
    op, (x, weights, *bias), transpose = node.op, node.operands, links.producer(node.operands[1])
    swap = Transpose((*range(weights.rank - 2), weights.rank - 1, weights.rank - 2))
    if transpose is None or transpose.op != swap or any(value.dtype != F32 for value in (*node.operands, node.output)):
        return None
    new, (stored,) = Replacement(node), transpose.operands
    if isinstance(op, BatchMatMul):
        return new.ending_in(dataclasses.replace(op, transpose_right=not op.transpose_right), x, stored)
    assert isinstance(op, FullyConnected)
    product = new.add(BatchMatMul(), x if x.rank > 1 else new.reshape(x, (1, *x.shape)), stored)
    if bias:
        return new.ending_with(new.add(Binary("add", op.bounds), product, *bias))
    return new.ending_with(product if op.bounds == UNBOUNDED else new.add(Clamp(op.bounds), product))


@rewrite(Conv)
def lay_frames_out_as_lines(links: Links, node: Node) -> list[Node] | None:
    """A window over three axes that takes one pixel of each frame needs no neighbours within a frame."""
    op, (x, weights, bias), result = node.op, node.inputs, node.output.type
    assert isinstance(op, Conv) and x is not None and weights is not None
    if len(op.windows) != 3 or x.dtype != F32 or any(w.size != 1 or w.is_padded for w in op.windows[1:]):
        return None
    new, (images, frames, *_, depth), pixels = Replacement(node), x.shape, result.shape[2:4]
    steps = (1, 1, *(window.stride for window in op.windows[1:]), 1)
    picked = new.add(Slice((0,) * 5, (images, frames, *pixels, depth), steps), x)
    lines = new.reshape(picked, (images, frames, pixels[0] * pixels[1], depth))
    filters = new.reshape(weights, (*weights.shape[:3], weights.shape[4]))
    convolved = new.add(Conv((op.windows[0], Window(1)), op.bounds), lines, filters, bias)
    convolved.usual_shape = (*node.output.usual_shape[:2], math.prod(node.output.usual_shape[2:4]), 0)
    return new.ending_with(convolved)


@rewrite(Conv)
def add_frames_after_convolving(links: Links, node: Node) -> list[Node] | None:
    """Where results are far narrower than inputs, it is cheaper to move them: each frame meets all filters at once."""
    op, (x, weights, bias), result = node.op, node.inputs, node.output.type
    assert isinstance(op, Conv) and x is not None and weights is not None
    if len(op.windows) != 3 or weights.constant is None or not x.dtype == weights.dtype == F32:
        return None
    window, (channels, taps, *_, depth), (images, frames, *frame) = op.windows[0], weights.constant.shape, x.shape
    suits = window.stride == 1 < taps <= _MOST_STACKED_FRAMES and 0 < _LEAST_NARROWING * channels <= depth
    if not suits or x.shape[4] != depth or not np.isfinite(weights.constant).all():  # Zero times infinity is NaN.
        return None

    new, filters = Replacement(node), np.ascontiguousarray(weights.constant.swapaxes(0, 1))
    planes = new.reshape(x, (images * frames, *frame))
    parts = new.add(Conv(op.windows[1:]), planes, Value.of(filters.reshape(-1, *filters.shape[2:])), None)
    parts.usual_shape = _usual_planes(node.output)
    parts = new.reshape(parts, (images, frames, *parts.shape[1:]))
    if window.is_padded:
        parts = _with_frames_of_zeros(new, parts, window)
    terms = [
        new.add(Slice.box((0, tap * window.dilation, 0, 0, tap * channels), result.shape), parts) for tap in range(taps)
    ]
    *first, last = terms if bias is None else [*terms, new.reshape(bias, (channels,))]
    total = functools.reduce(lambda a, b: new.add(Binary("add", UNBOUNDED), a, b), first)
    return new.ending_in(Binary("add", op.bounds), total, last)


def _with_frames_of_zeros(new: Replacement, x: Value, window: Window) -> Value:
    pad = Pad(((0, 0), (window.before, window.after), (0, 0), (0, 0), (0, 0)))
    return new.add(pad, x, Value.of(np.zeros((), F32)))


def _usual_planes(video: Value) -> tuple[int, ...]:
    return math.prod(max(extent, 1) for extent in video.usual_shape[:2]), *video.usual_shape[2:]


@rewrite(Conv)
def stack_frames_as_channels(links: Links, node: Node) -> list[Node] | None:
    """A convolution over three axes is one over two, once the frames under its window lie side by side."""
    op, (x, weights, bias), result = node.op, node.inputs, node.output.type
    assert isinstance(op, Conv) and x is not None and weights is not None
    if len(op.windows) != 3 or not weights.type.is_static or x.dtype != F32 or x.shape[4] != weights.shape[4]:
        return None
    window, (images, _, *pixels, depth) = op.windows[0], x.shape
    if window.size > _MOST_STACKED_FRAMES or weights.size == 0:
        return None

    new = Replacement(node)
    if window.is_padded:
        x = _with_frames_of_zeros(new, x, window)
    shape, steps = (images, result.shape[1], *pixels, depth), (1, window.stride, 1, 1, 1)
    frames = [new.add(Slice((0, tap * window.dilation, 0, 0, 0), shape, steps), x) for tap in range(window.size)]
    stacked = new.add(Concat(4), *frames)
    planes = new.reshape(stacked, (images * result.shape[1], *stacked.shape[2:]))
    if weights.constant is None:
        filters = new.add(Transpose((0, 2, 3, 1, 4)), weights)
    else:
        filters = Value.of(np.ascontiguousarray(np.moveaxis(weights.constant, 1, 3)))
    filters = new.reshape(filters, (*filters.shape[:3], window.size * weights.shape[4]))
    convolved = new.add(Conv(op.windows[1:], op.bounds), planes, filters, bias)
    convolved.usual_shape = _usual_planes(node.output)
    return new.ending_with(convolved)
