"""Pools in two and three dimensions, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.pooling import Pool, PoolKind
from iree_core.compiler.ops.window import Window
from tflite_shim.importer.flex.operator import FlexOp, converts
from tflite_shim.importer.flex.windows import Format, Patches
from tflite_shim.importer.notation import Tensor, where

_TIE_IN_3D = 1e-5  # TensorFlow passes the gradient of a 3-D maximum to every input that is this close to it.


def _windows(op: FlexOp, layout: Format, shape: Sequence[Dim], listed: Sequence[Tensor] = ()) -> tuple[Window, ...]:
    """The sizes and strides are attributes, unless operands list them."""
    given = [[op.static(number) for number in operand.dims()] for operand in listed]
    sizes, strides = map(layout.spatial, ("ksize", "strides"), given or [op.integers("ksize"), op.integers("strides")])
    return layout.windows(shape[1:-1], sizes, strides)


def _lowest(x: Tensor) -> float:
    return -math.inf if x.dtype.kind == "f" else int(np.iinfo(x.dtype).min)


def _pooled(op: FlexOp, x: Tensor, kind: PoolKind, windows: Sequence[Window]) -> Tensor:
    if x.dtype.kind != "f":
        patches = Patches(op, x.shape, windows)
        return patches.of(x, _lowest(x)).reduce("max", 2).reshape(x.shape[0], *patches.outputs, x.shape[-1])
    if len(windows) == 2:
        floor = -op.largest_float if op.name in ("MaxPool", "MaxPoolV2") else -math.inf
        return x.apply_widely(Pool(kind, tuple(windows), (floor, math.inf)))[0]
    batch, frames, height, width, channels = x.shape
    planes = _pooled(op, x.reshape(batch * frames, height, width, channels), kind, windows[1:])
    _, height, width, _ = planes.shape
    columns = planes.reshape(batch, frames, height * width, channels)
    pooled = columns if windows[0] == Window(1) else _pooled(op, columns, kind, (windows[0], Window(1)))
    return pooled.reshape(batch, pooled.shape[1], height, width, channels)


@converts("MaxPool", "real:4")
@converts("MaxPoolV2", "real:4 index:1 index:1")
@converts("AvgPool", "float:4")
@converts("AvgPool3D MaxPool3D", "float:5")
def pool(op: FlexOp, x: Tensor, *listed: Tensor) -> Tensor:
    layout = Format(op, x.rank)
    x, kind = layout.channels_last(x), _kind(op)
    return layout.restored(_pooled(op, x, kind, _windows(op, layout, x.shape, listed)))


def _kind(op: FlexOp) -> PoolKind:
    return "max" if op.name.startswith("Max") else "average"


def _corners(op: FlexOp, x: Tensor, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
    """The number of each window's first pixel, and whether that is a NaN.

    TensorFlow's search starts there and moves only to a larger value. So such a NaN wins, and no other does.
    """
    batch, height, width, channels = x.shape
    rows, columns = (
        op.iota(window.outputs(extent), -window.before, window.stride).at_least(0).at_most(extent - 1)
        for window, extent in zip(windows, (height, width), strict=True)
    )
    corners = (rows.expand(1) * width + columns).flatten()
    return corners.reshape(1, corners.size, 1), x.reshape(batch, height * width, channels).take(corners, 1).is_nan()


@converts("MaxPoolWithArgmax", "real:4")
def max_pool_with_positions(op: FlexOp, x: Tensor) -> list[Tensor]:
    batch, height, width, channels = x.shape
    windows = _windows(op, Format(op, 4), x.shape)
    patches, index = Patches(op, x.shape, windows), op.output_dtype(1, "index")
    taps = patches.of(where(x.is_nan(), -math.inf, x) if x.dtype.kind == "f" else x, _lowest(x))
    numbers = op.iota(height * width).reshape(1, height, width, 1)
    pixels = Patches(op, numbers.shape, windows).of(numbers, height * width)
    largest = taps.reduce("max", 2)
    first = where(taps < largest.expand(2), height * width, pixels).reduce("min", 2)
    if x.dtype.kind == "f":
        corners, is_stuck = _corners(op, x, windows)
        largest, first = where(is_stuck, math.nan, largest), where(is_stuck, corners, first)
    if op.flag("include_batch_in_index"):
        first += op.iota(batch, 0, height * width).reshape(batch, 1, 1)
    places = first.astype(index) * channels + op.iota(channels).astype(index)
    return [each.reshape(batch, *patches.outputs, channels) for each in (largest, places)]


@converts("MaxPoolGradWithArgmax", "float:4 float:4 index:4")
def max_pool_gradient_at_positions(op: FlexOp, x: Tensor, gradient: Tensor, places: Tensor) -> Tensor:
    gradient, places = op.alike(gradient, places)
    if not op.flag("include_batch_in_index"):
        places += op.iota(x.shape[0], 0, dims.product(x.shape[1:])).astype(places.dtype).reshape(x.shape[0], 1, 1, 1)
    return gradient.scatter(places, x.size).reshape(*x.shape)


@converts("MaxPoolGrad", "float:4 float:4 float:4")
@converts("MaxPoolGradV2", "float:4 float:4 float:4 index:1 index:1")
@converts("MaxPool3DGrad", "float:5 float:5 float:5")
def max_pool_gradient(op: FlexOp, x: Tensor, pooled: Tensor, gradient: Tensor, *listed: Tensor) -> Tensor:
    layout = Format(op, x.rank)
    x = layout.channels_last(x)
    windows = _windows(op, layout, x.shape, listed)
    patches = Patches(op, x.shape, windows)
    pooled, gradient = (patches.by_output(layout.channels_last(each)) for each in (pooled, gradient))
    taps = patches.of(x, math.nan)  # Both searches pass over NaNs.
    if x.rank == 4:
        first_inside = patches.of(x.like(1).broadcast_to(1, *x.shape[1:-1], 1)).argmax(2)
        _, is_stuck = _corners(op, x, windows)
        return layout.restored(patches.summed_at(gradient, where(is_stuck, first_inside, taps.argmax(2))))
    return layout.restored(patches.summed(where(abs(taps - pooled.expand(2)) < _TIE_IN_3D, gradient.expand(2), 0)))


@converts("AvgPoolGrad", "index:1 float:4")
@converts("AvgPool3DGrad", "index:1 float:5")
def average_pool_gradient(op: FlexOp, listed: Tensor, gradient: Tensor) -> Tensor:
    layout = Format(op, gradient.rank)
    shape = layout.shape(listed)
    patches = Patches(op, shape, _windows(op, layout, shape))
    counts = patches.of(gradient.like(1).broadcast_to(1, *shape[1:-1], 1)).sum(2)
    return layout.restored(patches.summed((patches.by_output(layout.channels_last(gradient)) / counts).expand(2)))
