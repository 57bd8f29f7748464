"""Convolutions and their gradients. TensorFlow's filters are [taps..., inputs, outputs]."""

from __future__ import annotations

import math

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.contraction import Conv, DepthwiseConv, TransposedConv
from iree_core.compiler.ops.window import Window
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.flex.windows import Format, Patches
from tflite_shim.importer.notation import Tensor, concat, where


def _groups(op: FlexOp, channels: Dim, depth: Dim, outputs: Dim) -> int:
    groups = op.static(channels // dims.maximum(depth, 1))
    fits = groups > 0 and dims.all_of(dims.equal(groups * depth, channels), dims.equal(outputs % groups, 0))
    op.require(fits, "{} channels do not divide into groups for a filter from {} to {}", channels, depth, outputs)
    return groups


def _with_channels(op: FlexOp, x: Tensor, usual: Dim) -> Tensor:
    """Kernels need the count of channels. Where tensor data decides it, it must be the usual one."""
    if dims.hint(x.shape[-1]) is not None:
        return x
    return x.reshape(
        *x.shape[:-1], op.same(x.shape[-1], usual, "the input {} does not have {} channels", x.type, usual)
    )


@converts("Conv2D", "real:4 real:4")
@converts("Conv3D", "float:5 float:5")
def convolve(op: FlexOp, x: Tensor, filters: Tensor) -> Tensor:
    layout = Format(op, x.rank)
    x = _with_channels(op, layout.channels_last(x), filters.shape[-2])
    windows = layout.windows(x.shape[1:-1], filters.shape[:-2])
    if x.dtype.kind != "f":
        return layout.restored(_convolve_by_patches(op, x, filters, windows))
    return layout.restored(x.apply_widely(Conv(windows), filters.move_axis(-1, 0), None)[0])


def _convolve_by_patches(op: FlexOp, x: Tensor, filters: Tensor, windows: tuple[Window, ...]) -> Tensor:
    patches, (*_, depth, channels) = Patches(op, x.shape, windows), filters.shape
    op.same(x.shape[-1], depth, "the input {} and the filter {} differ in depth", x.type, filters.type)
    rows = patches.of(x).reshape(x.shape[0], *patches.outputs, patches.taps * depth)
    return rows.matmul(filters.reshape(patches.taps * depth, channels))


@converts("Conv2DBackpropInput", "index:1 float:4 float:4")
@converts("Conv3DBackpropInputV2", "index:1 float:5 float:5")
def input_gradient(op: FlexOp, listed: Tensor, filters: Tensor, gradient: Tensor) -> Tensor:
    layout, (*sizes, depth, outputs) = Format(op, gradient.rank), filters.shape
    gradient = layout.channels_last(gradient)
    is_spatial = listed.size == gradient.rank - 2
    batch, *extents, channels = [gradient.shape[0], *op.extents(listed), depth] if is_spatial else layout.shape(listed)
    windows = layout.windows(extents, sizes)
    wanted = (batch, *map(Window.outputs, windows, extents), outputs)
    gradient = gradient.reshape(
        *op.same_shape(gradient.shape, wanted, "the gradient is {}, expected {}", gradient.type, wanted)
    )
    groups = 1 if dims.hint(channels) is None else _groups(op, channels, depth, outputs)
    width, parts = outputs // groups, []
    for group in range(groups):
        own, weights = (each.part(-1, group * width, width) for each in (gradient, filters))
        parts += own.apply_widely(TransposedConv(windows, tuple(extents)), weights.move_axis(-2, 0), None)
    return layout.restored(concat(parts, -1))


@converts("Conv2DBackpropFilter", "float:4 index:1 float:4")
@converts("Conv3DBackpropFilterV2", "float:5 index:1 float:5")
def filter_gradient(op: FlexOp, x: Tensor, listed: Tensor, gradient: Tensor) -> Tensor:
    layout, (*sizes, depth, outputs) = Format(op, x.rank), op.extents(listed, x.rank)
    x = _with_channels(op, layout.channels_last(x), depth)
    patches = Patches(op, x.shape, layout.windows(x.shape[1:-1], sizes))
    groups, rows = _groups(op, x.shape[-1], depth, outputs), x.shape[0] * dims.product(patches.outputs)
    gradient = patches.by_output(layout.channels_last(gradient), outputs).reshape(rows, groups, outputs // groups)
    inputs = patches.of(x).reshape(rows, patches.taps, groups, depth).move_axis(2, 0)
    products = gradient.transpose(1, 2, 0).matmul(inputs.reshape(groups, rows, patches.taps * depth))
    return products.transpose(2, 0, 1).reshape(*sizes, depth, outputs)


def _depthwise(x: Tensor, filters: Tensor, windows: tuple[Window, ...]) -> Tensor:
    rows, columns, depth, multiplier = filters.shape
    return x.apply_widely(DepthwiseConv(windows), filters.reshape(1, rows, columns, depth * multiplier), None)[0]


@converts("DepthwiseConv2dNative", "float:4 float:4")
def depthwise(op: FlexOp, x: Tensor, filters: Tensor) -> Tensor:
    layout = Format(op, 4)
    x = _with_channels(op, layout.channels_last(x), filters.shape[2])
    op.same(x.shape[3], filters.shape[2], "the input {} and the filter {} differ in depth", x.type, filters.type)
    return layout.restored(_depthwise(x, filters, layout.windows(x.shape[1:3], filters.shape[:2])))


@converts("DepthwiseConv2dNativeBackpropInput", "index:1 float:4 float:4")
def depthwise_input_gradient(op: FlexOp, listed: Tensor, filters: Tensor, gradient: Tensor) -> Tensor:
    """The gradient, spread by the strides, meets the mirrored filter."""
    layout, (*sizes, depth, multiplier) = Format(op, 4), filters.shape
    batch, *extents, _ = layout.shape(listed)
    windows, gradient = layout.windows(extents, sizes), layout.channels_last(gradient)
    wanted = (batch, *map(Window.outputs, windows, extents), depth * multiplier)
    gradient = gradient.reshape(
        *op.same_shape(gradient.shape, wanted, "the gradient is {}, expected {}", gradient.type, wanted)
    )
    for axis, (window, extent) in enumerate(zip(windows, extents, strict=True), 1):
        spread = gradient.spread(axis, window.stride).pad({axis: (window.span - 1, 0)})
        gradient = spread.part(axis, window.before, spread.shape[axis] - window.before).resized(
            axis, extent + window.span - 1
        )
    mirrored = filters.flip(0).flip(1).reshape(*sizes, depth * multiplier, 1)
    sums = _depthwise(gradient, mirrored, tuple(Window(window.size, 1, window.dilation) for window in windows))
    return layout.restored(sums.reshape(batch, *extents, depth, multiplier).sum(-1))


@converts("DepthwiseConv2dNativeBackpropFilter", "float:4 index:1 float:4")
def depthwise_filter_gradient(op: FlexOp, x: Tensor, listed: Tensor, gradient: Tensor) -> Tensor:
    layout, (*sizes, depth, multiplier) = Format(op, 4), op.extents(listed, 4)
    x = layout.channels_last(x)
    patches = Patches(op, x.shape, layout.windows(x.shape[1:3], sizes))
    rows = x.shape[0] * dims.product(patches.outputs)
    gradient = patches.by_output(layout.channels_last(gradient), depth * multiplier).reshape(rows, 1, depth, multiplier)
    return (patches.of(x).reshape(rows, patches.taps, depth, 1) * gradient).sum(0).reshape(*sizes, depth, multiplier)


@converts("ExtractImagePatches", "any:4")
@converts("ExtractVolumePatches", "any:5")
def extract_patches(op: FlexOp, x: Tensor) -> Tensor:
    layout = Format(op, x.rank)
    patches = Patches(op, x.shape, layout.windows(x.shape[1:-1], layout.spatial("ksizes"), rates="rates"))
    return patches.of(x).reshape(x.shape[0], *patches.outputs, patches.taps * x.shape[-1])


@converts("Dilation2D", "float:4 float:3")
def dilate(op: FlexOp, x: Tensor, heights: Tensor) -> Tensor:
    patches = Patches(op, x.shape, Format(op, 4).windows(x.shape[1:3], heights.shape[:2], rates="rates"))
    raised = patches.of(x, -math.inf) + heights.reshape(patches.taps, x.shape[3])
    lowest = float(np.finfo(x.dtype).min)  # The search starts from it, and passes over NaNs.
    return where(raised > lowest, raised, lowest).reduce("max", 2).reshape(x.shape[0], *patches.outputs, x.shape[3])
