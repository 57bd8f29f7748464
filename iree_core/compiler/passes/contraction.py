"""Brings convolutions and matrix products into the forms that their kernels run well."""

from __future__ import annotations

import dataclasses
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ops.contraction import BatchMatMul, Conv, TransposedConv
from iree_core.compiler.ops.movement import Concat, Pad, Slice, Transpose
from iree_core.compiler.ops.window import Window
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, Stage, rewrite
from iree_core.vmla.types import F32, Array

_MOST_STACKED_FRAMES = 16


def _transposed(new: Replacement, x: Value, order: tuple[int, ...]) -> Value:
    return new.add(Transpose(order), [x], x.type.with_shape(x.shape[axis] for axis in order))


def _moved(new: Replacement, op: Op, x: Value, shape: dims.Shape, *others: Value) -> Value:
    return new.add(op, [x, *others], x.type.with_shape(shape))


@rewrite(Stage.RECOGNIZE, BatchMatMul)
def transpose_left_operand(links: Links, node: Node) -> list[Node] | None:
    """A tile reads its rows along the summed axis."""
    op, (left, right) = node.op, node.operands
    if not isinstance(op, BatchMatMul) or not op.transpose_left:
        return None
    new = Replacement(node)
    rows = _transposed(new, left, (*range(left.rank - 2), left.rank - 1, left.rank - 2))
    return new.ending_with(new.add(dataclasses.replace(op, transpose_left=False), [rows, right], node.output.type))


def _window_over_cells(window: Window, inputs: dims.Dim, outputs: dims.Dim) -> Window:
    """The window that gives one cell for every `stride` outputs of a transposed convolution, its padding included."""
    taps, cells = window.size // window.stride, dims.ceil_div(outputs + window.before, window.stride)
    return Window(taps, before=taps - 1, after=dims.maximum(cells - inputs, 0))


def _filters_by_phase(weights: Array, strides: Sequence[int]) -> Array:
    """From `[channel][taps...][depth]` to `[phases... and channel][taps of a phase, reversed...][depth]`."""
    channels, *sizes, depth = weights.shape
    taps = list(map(operator.floordiv, sizes, strides))
    split = weights.reshape(channels, *itertools.chain(*zip(taps, strides, strict=True)), depth)
    tap_axes, phase_axes = (tuple(range(first, split.ndim - 1, 2)) for first in (1, 2))
    by_phase = np.flip(split, tap_axes).transpose(*phase_axes, 0, *tap_axes, split.ndim - 1)
    return np.ascontiguousarray(by_phase).reshape(-1, *taps, depth)


@rewrite(Stage.SIMPLIFY, TransposedConv)
def compute_phases_as_channels(links: Links, node: Node) -> list[Node] | None:
    """One convolution computes all the phases, which are then interleaved.

    That fills vectors where channels are few, and it is the only form that has a kernel for three axes.
    """
    op, (x, weights, bias), result = node.op, node.inputs, node.output.type
    assert isinstance(op, TransposedConv) and x is not None and weights is not None
    if weights.constant is None or (bias and bias.constant is None) or (x.dtype == F32) != (weights.dtype == F32):
        return None
    if weights.size == 0 or any(window.size % window.stride or window.dilation > 1 for window in op.windows):
        return None
    strides, channels, axes = [window.stride for window in op.windows], len(weights.constant), len(op.windows)
    phases = math.prod(strides)
    if axes == 2 and (phases == 1 or 2 * channels >= links.target.lanes(F32)):
        return None

    quant = weights.type.quant
    if quant is not None and quant.per_channel:
        quant = quant._replace(scales=quant.scales * phases, zero_points=quant.zero_points * phases)
    if bias is not None and bias.constant is not None:
        bias = Value.of(np.tile(bias.constant.ravel(), phases))
    inputs = x, Value.of(_filters_by_phase(weights.constant, strides), quant), bias
    windows = tuple(map(_window_over_cells, op.windows, x.shape[1:-1], op.extents))
    images, cells = x.shape[0], [size + window.after for size, window in zip(x.shape[1:-1], windows, strict=True)]

    new = Replacement(node)
    y = new.add(Conv(windows, op.bounds), inputs, result.with_shape((images, *cells, phases * channels)))
    order = (0, *(1 + axis + half * axes for axis in range(axes) for half in range(2)), 1 + 2 * axes)
    y = _transposed(new, new.reshape(y, (images, *cells, *strides, channels)), order)
    y = new.reshape(y, (images, *map(operator.mul, cells, strides), channels))
    starts = (0, *(window.before for window in op.windows), 0)
    return new.ending_with(_moved(new, Slice.box(starts, result.shape), y, result.shape))


@rewrite(Stage.SIMPLIFY, Conv)
def stack_frames_as_channels(links: Links, node: Node) -> list[Node] | None:
    """A convolution over three axes is one over two, once the frames under its window lie side by side."""
    op, (x, weights, bias), result = node.op, node.inputs, node.output.type
    assert isinstance(op, Conv) and x is not None and weights is not None
    if len(op.windows) != 3 or weights.constant is None or x.dtype != F32 or x.shape[4] != weights.shape[4]:
        return None
    window, (images, frames, *pixels, depth) = op.windows[0], x.shape
    if window.size > _MOST_STACKED_FRAMES or weights.size == 0:
        return None

    new = Replacement(node)
    if window.is_padded:
        pad = Pad(((0, 0), (window.before, window.after), (0, 0), (0, 0), (0, 0)))
        shape = (images, frames + window.before + window.after, *pixels, depth)
        x = _moved(new, pad, x, shape, Value.of(np.zeros((), F32)))
    shape, steps = (images, result.shape[1], *pixels, depth), (1, window.stride, 1, 1, 1)
    first, *others = (
        _moved(new, Slice((0, tap * window.dilation, 0, 0, 0), shape, steps), x, shape) for tap in range(window.size)
    )
    stacked = _moved(new, Concat(4), first, (*shape[:4], window.size * depth), *others)
    planes = new.reshape(stacked, (images * result.shape[1], *stacked.shape[2:]))
    filters = np.moveaxis(weights.constant, 1, 3)
    inputs = planes, Value.of(np.ascontiguousarray(filters.reshape(*filters.shape[:3], -1))), bias
    flat = result.with_shape((planes.shape[0], *result.shape[2:]))
    return new.ending_with(new.add(Conv(op.windows[1:], op.bounds), inputs, flat))
