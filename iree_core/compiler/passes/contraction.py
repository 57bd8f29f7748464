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
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.lowering.convolution import has_kernel_per_phase
from iree_core.compiler.ops.contraction import BatchMatMul, Conv, TransposedConv
from iree_core.compiler.ops.indexing import Gather
from iree_core.compiler.ops.movement import Concat, Pad, Slice, Transpose
from iree_core.compiler.ops.window import Window
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, Stage, rewrite
from iree_core.vmla.types import F32, I32, Array, Quantization

_MOST_STACKED_FRAMES = 16
_MOST_TAP_GROWTH = 32  # Strides and dilations fill filters with zeros.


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
    taps, cells = math.ceil(window.span / window.stride), dims.ceil_div(outputs + window.before, window.stride)
    return Window(taps, before=taps - 1, after=dims.maximum(cells - inputs, 0))


def _taps_by_phase(channels: int, windows: Sequence[Window]) -> Array:
    """Numbers the taps `[channel][taps...]`, and lays them out as `[phases... and channel][taps of a phase...]`.

    Where a phase has no tap, the number is one past the last.
    """
    sizes, taps = [window.size for window in windows], [math.ceil(window.span / window.stride) for window in windows]
    count = channels * math.prod(sizes)
    spread = np.full((channels, *(n * window.stride for n, window in zip(taps, windows, strict=True))), count, I32)
    places = (slice(None), *(slice(0, window.span, window.dilation) for window in windows))
    spread[places] = np.arange(count).reshape(channels, *sizes)
    split = spread.reshape(channels, *itertools.chain(*zip(taps, (window.stride for window in windows), strict=True)))
    tap_axes, phase_axes = (tuple(range(first, split.ndim, 2)) for first in (1, 2))
    return np.ascontiguousarray(np.flip(split, tap_axes).transpose(*phase_axes, 0, *tap_axes)).reshape(-1, *taps)


def _picked(new: Replacement, rows: Value, numbers: Array, quant: Quantization | None = None) -> Value:
    """The rows with those numbers. One past the last is a row of zeros."""
    paddings, zero = ((0, 1), *[(0, 0)] * (rows.rank - 1)), np.array(rows.type.zero_point, rows.dtype)
    if rows.constant is not None:
        return Value.of(np.pad(rows.constant, paddings, constant_values=zero)[numbers], quant)
    padded = _moved(new, Pad(paddings), rows, (rows.shape[0] + 1, *rows.shape[1:]), Value.of(zero))
    picked = TensorType(rows.dtype, (*numbers.shape, *rows.shape[1:]), quant)
    return new.add(Gather(0, 0), [padded, Value.of(numbers)], picked)


def _suits_phases_as_channels(links: Links, node: Node, op: TransposedConv) -> bool:
    x, weights = node.operands[:2]
    if (x.dtype == F32) != (weights.dtype == F32) or not weights.type.is_static or weights.size == 0:
        return False
    taps = math.prod(window.size for window in op.windows)
    if math.prod(math.ceil(w.span / w.stride) * w.stride for w in op.windows) > _MOST_TAP_GROWTH * taps:
        return False
    if not has_kernel_per_phase(node, op):
        return True
    is_narrow = 2 * weights.type.static_shape[0] < links.target.lanes(F32)
    return is_narrow and any(w.stride > 1 for w in op.windows) and not any(w.size % w.stride for w in op.windows)


@rewrite(Stage.SIMPLIFY, TransposedConv)
def compute_phases_as_channels(links: Links, node: Node) -> list[Node] | None:
    """One convolution computes all the phases, which are then interleaved.

    That fills vectors where channels are few, and it serves the rare forms, such as three axes or computed weights.
    """
    op, (x, weights, bias), result = node.op, node.inputs, node.output.type
    assert isinstance(op, TransposedConv) and x is not None and weights is not None
    if not _suits_phases_as_channels(links, node, op):
        return None
    strides, axes = [window.stride for window in op.windows], len(op.windows)
    new, phases, (channels, *_, depth) = Replacement(node), math.prod(strides), weights.type.static_shape
    quant = weights.type.quant
    if quant is not None and quant.per_channel:
        quant = quant._replace(scales=quant.scales * phases, zero_points=quant.zero_points * phases)
    if bias is not None:
        bias = _picked(new, new.reshape(bias, (channels,)), np.tile(np.arange(channels, dtype=I32), phases))
    rows = new.reshape(weights, (weights.size // depth, depth))
    inputs = x, _picked(new, rows, _taps_by_phase(channels, op.windows), quant), bias
    windows = tuple(map(_window_over_cells, op.windows, x.shape[1:-1], op.extents))
    images, cells = x.shape[0], [size + window.after for size, window in zip(x.shape[1:-1], windows, strict=True)]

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
