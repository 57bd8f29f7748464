"""Picks the form of a convolution that fills the target's vectors."""

from __future__ import annotations

import dataclasses
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.kernels.contraction import tuning
from iree_core.compiler.kernels.sliding.depthwise import can_slide
from iree_core.compiler.lowering.convolution import has_kernel_per_phase
from iree_core.compiler.lowering.extents import typical
from iree_core.compiler.machine import instructions
from iree_core.compiler.machine.instructions import Use
from iree_core.compiler.machine.target import Target
from iree_core.compiler.ops.contraction import Conv, ConvByImage, DepthwiseConv, TransposedConv
from iree_core.compiler.ops.indexing import Gather
from iree_core.compiler.ops.movement import Broadcast, Concat, Pad, Slice, Transpose
from iree_core.compiler.ops.window import Window
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, rewrite
from iree_core.dtypes import F32, I32, NIBBLES, Array
from iree_core.vmla.types import Quantization

_MOST_SEPARATE_PHASES = 1024
_NEIGHBOURS, _LEAST_GAIN = (2, 4, 8), 1.1
_MOST_TAP_GROWTH = 32  # Strides and dilations fill filters with zeros.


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
    padded = new.add(Pad(paddings), rows, Value.of(zero))
    return new.add(Gather(0, 0), padded, Value.of(numbers), element=Element(rows.dtype, quant))


def _convolve_phase(new: Replacement, conv: Conv, x: Value, rows: Value, numbers: Array, bias: Value | None) -> Value:
    """With only the taps that the phase has. They lie evenly apart along each axis."""
    extents = [window.outputs(extent) for window, extent in zip(conv.windows, x.shape[1:-1], strict=True)]
    kept, zero = [np.unique(axis) for axis in np.nonzero(numbers[0] != rows.shape[0])], Value.of(np.zeros((), x.dtype))
    if not len(kept[0]):
        zeros = new.add(Broadcast((x.shape[0], *extents, 1)), zero)
        no_taps = Value.of(np.zeros((len(numbers), *[1] * len(extents), 1), x.dtype))
        return new.add(Conv((Window(1),) * len(extents), conv.bounds), zeros, no_taps, bias)
    windows = tuple(Window(len(taps), dilation=int(taps[1] - taps[0]) if len(taps) > 1 else 1) for taps in kept)
    padded = new.add(Pad(((0, 0), *((window.before, window.after) for window in conv.windows), (0, 0))), x, zero)
    sizes = (extent + window.span - 1 for extent, window in zip(extents, windows, strict=True))
    reach = Slice.box((0, *(int(taps[0]) for taps in kept), 0), (x.shape[0], *sizes, x.shape[-1]))
    filters = _picked(new, rows, np.ascontiguousarray(numbers[np.ix_(np.arange(len(numbers)), *kept)]))
    return new.add(Conv(windows, conv.bounds), new.add(reach, padded), filters, bias)


def _suits_phases_as_channels(target: Target, node: Node, op: TransposedConv) -> bool:
    x, weights = node.operands[:2]
    if (x.dtype == F32) != (weights.dtype == F32) or not weights.type.is_static or weights.size == 0:
        return False
    taps = math.prod(window.size for window in op.windows)
    if math.prod(math.ceil(w.span / w.stride) * w.stride for w in op.windows) > _MOST_TAP_GROWTH * taps:
        return False
    if not has_kernel_per_phase(node, op):
        return True
    is_narrow = 2 * weights.type.static_shape[0] < target.lanes(F32)
    return is_narrow and any(w.stride > 1 for w in op.windows) and not any(w.size % w.stride for w in op.windows)


@rewrite(TransposedConv)
def compute_phases_as_channels(target: Target, links: Links, node: Node) -> list[Node] | None:
    """One convolution computes all the phases, which are then interleaved.

    That fills vectors where channels are few, and it serves the rare forms, such as three axes or computed weights.
    """
    op, (x, weights, bias), result = node.op, node.inputs, node.output.type
    assert isinstance(op, TransposedConv) and x is not None and weights is not None
    if not _suits_phases_as_channels(target, node, op):
        return None
    strides, axes = [window.stride for window in op.windows], len(op.windows)
    new, phases, (channels, *_, depth) = Replacement(node), math.prod(strides), weights.type.static_shape
    quant = weights.type.quant
    if quant is not None and quant.per_channel:
        quant = quant._replace(scales=quant.scales * phases, zero_points=quant.zero_points * phases)
    rows, numbers = new.reshape(weights, (weights.size // depth, depth)), _taps_by_phase(channels, op.windows)
    conv = Conv(tuple(map(_window_over_cells, op.windows, x.shape[1:-1], op.extents)), op.bounds)
    bias = bias and new.reshape(bias, (channels,))
    if x.dtype.kind == "f" and numbers.max() == rows.shape[0]:  # A tap of zero would pass on a NaN or an infinity.
        if phases > _MOST_SEPARATE_PHASES:
            return None
        parts = [_convolve_phase(new, conv, x, rows, own, bias) for own in np.split(numbers, phases)]
        y = new.add(Concat(axes + 1), *parts)
    else:
        bias = bias and _picked(new, bias, np.tile(np.arange(channels, dtype=I32), phases))
        y = new.add(conv, x, _picked(new, rows, numbers, quant), bias, element=result.element)
    y.usual_shape = tuple(
        extent // step for extent, step in zip(node.output.usual_shape, (1, *strides, 1), strict=False)
    )
    images, *cells, _ = y.shape
    order = (0, *(1 + axis + half * axes for axis in range(axes) for half in range(2)), 1 + 2 * axes)
    y = new.add(Transpose(order), new.reshape(y, (images, *cells, *strides, channels)))
    y = new.reshape(y, (images, *map(operator.mul, cells, strides), channels))
    starts = (0, *(window.before for window in op.windows), 0)
    return new.ending_with(new.add(Slice.box(starts, result.shape), y))


@rewrite(Conv, DepthwiseConv)
def choose_kind_of_convolution(links: Links, node: Node) -> Node | None:
    """A depthwise convolution is a grouped one with a depth of one. It needs several channels to fill vectors."""
    op, (x, weights, bias) = node.op, node.inputs
    assert isinstance(op, Conv | DepthwiseConv) and x is not None and weights is not None
    is_depthwise = isinstance(op, DepthwiseConv)
    if weights.constant is None or weights.rank != 4 or not (is_depthwise or weights.shape[3] == 1):
        return None
    if is_depthwise == (x.shape[3] != 1 and can_slide(op.windows)):
        return None
    quant = weights.type.quant
    if quant is not None and quant.per_channel:
        quant = quant._replace(axis=3 - quant.axis)
    swapped = Value.of(np.ascontiguousarray(weights.constant.swapaxes(0, 3)), quant)
    kind = _dense_kind(x, weights) if is_depthwise else DepthwiseConv
    return Node(kind(op.windows, op.bounds), (x, swapped, bias), node.outputs)


@rewrite(Conv)
def join_narrow_groups(target: Target, links: Links, node: Node) -> Node | None:
    """Neighbouring groups share a vector of results. Their filters become the diagonal blocks of one.

    Only integers multiply fast enough to pay for the zeros.
    """
    x, weights, bias = node.inputs
    assert x is not None and weights is not None
    if weights.constant is None or weights.size == 0 or not isinstance(x.shape[-1], int):
        return None
    channels, *taps, depth = weights.constant.shape
    groups, quant = x.shape[-1] // depth, weights.type.quant
    if groups < 2 or quant is None or len(set(quant.zero_points)) > 1:
        return None
    width = channels // groups
    joined = max(count for count in range(1, max(target.lanes(F32) // width, 1) + 1) if groups % count == 0)
    if joined == 1:
        return None
    filters = np.full((channels, *taps, joined, depth), quant.zero_points[0], weights.dtype)
    filters[np.arange(channels), ..., np.arange(channels) // width % joined, :] = weights.constant
    op = _dense_kind(x, weights)(**node.op.attributes())
    return Node(op, (x, Value.of(filters.reshape(channels, *taps, -1), quant), bias), node.outputs)


@rewrite(Conv)
def compute_neighbours_as_channels(target: Target, links: Links, node: Node) -> list[Node] | None:
    """Where channels leave a vector partly empty, one wider window computes several pixels of a line.

    Its filters have zeros, which only integers pass over exactly.
    """
    op, (x, weights, bias), result = node.op, node.inputs, node.output.type
    assert isinstance(op, Conv) and x is not None and weights is not None
    filters, quant = weights.constant, weights.type.quant
    if filters is None or filters.ndim != 4 or quant is None or not x.dtype.itemsize == filters.itemsize == 1:
        return None
    (channels, lines, taps, depth), across, width = filters.shape, op.windows[1], result.shape[2]
    is_plain = x.shape[3] == depth and across.dilation == 1 and len(set(quant.zero_points)) == 1
    if not is_plain or filters.dtype == NIBBLES or not isinstance(width, int) or (bias and bias.constant is None):
        return None
    if (
        not filters.size
        or across.stride >= taps
        or channels % target.lanes(I32) == 0
        or channels > 2 * target.lanes(I32)
    ):
        return None

    def cost(count: int) -> float:
        length = (taps + (count - 1) * across.stride) * depth
        rows = typical(result.shape[1]) * width // count
        instruction = instructions.choose(target, Use.BYTES, None, length)
        problem = tuning.Problem(instruction, rows, columns=count * channels, runs=lines, length=length)
        packing = tuning.choose_packing(target, problem._replace(rows=0), along_depth=True)
        return tuning.cost(target, problem, tuning.choose_tile(target, problem, packing))

    counts = [count for count in _NEIGHBOURS if width and width % count == 0]
    if not counts or cost(count := min(counts, key=cost)) * _LEAST_GAIN > cost(1):
        return None
    window = across._replace(size=taps + (count - 1) * across.stride, stride=count * across.stride)
    wide = np.full((count, channels, lines, window.size, depth), quant.zero_points[0], filters.dtype)
    for pixel in range(count):
        wide[pixel, :, :, pixel * across.stride :][:, :, :taps] = filters
    if quant.per_channel:
        quant = quant._replace(scales=quant.scales * count, zero_points=quant.zero_points * count)
    if bias and bias.constant is not None:
        bias = Value.of(np.tile(bias.constant.ravel(), count))
    new = Replacement(node)
    conv = dataclasses.replace(op, windows=(op.windows[0], window))
    wide_filters = Value.of(wide.reshape(-1, *wide.shape[2:]), quant)
    return new.ending_with(new.add(conv, x, wide_filters, bias, element=result.element))


def _dense_kind(x: Value, weights: Value) -> type[Conv]:
    return ConvByImage if x.dtype.kind == "f" and weights.type.quant else Conv
