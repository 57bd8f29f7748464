"""Convolutions in two and three dimensions, plain, depthwise and transposed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.contraction import Conv, DepthwiseConv, TransposedConv
from iree_core.compiler.ops.movement import Transpose
from iree_core.compiler.ops.window import UNBOUNDED, Bounds, Window
from iree_core.dtypes import I16, I32, U8
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter
from tflite_shim.importer.weights import bias_of, escapes_xnnpack, refuse_zero_points, weights_of, widen_unless_all_half
from tflite_shim.importer.windows import activation_bounds, mediapipe_options, padded_windows

_TYPES = "float32 float16 int8 uint8 int16"


@converter("CONV_2D", "DEPTHWISE_CONV_2D", types=_TYPES)
def conv_2d(c: Conversion) -> Sequence[Value]:
    c.expect((2, 3))
    widen_unless_all_half(c)
    c.is_widened |= c.name == "DEPTHWISE_CONV_2D" and c.output_tensor().type == "FLOAT16"
    x = c.input(0)
    weights = weights_of(c, x, 1)
    if c.name == "CONV_2D" and x.dtype.kind == "i":
        refuse_zero_points(c, 1)
    windows = padded_windows(c, c.options.padding, _windows(c, x, weights, "hw"), x.shape[1:-1])
    x = _with_known_channels(c, 0, weights.shape[3] // max(getattr(c.options, "depth_multiplier", 1), 1))
    has_one_scale = c.input(1).dtype == U8 or len(set(weights.type.quant.scales if weights.type.quant else ())) == 1
    symmetric = escapes_xnnpack(c, x, 1) and has_one_scale and x.shape[3] == weights.shape[3]
    bounds = activation_bounds(c)
    op = Conv(windows, bounds, symmetric) if c.name == "CONV_2D" else DepthwiseConv(windows, bounds)
    return c.finish(op, x, weights, _bias(c, x, weights, 2))


@converter("CONV_3D", types="float32")
def conv_3d(c: Conversion) -> Sequence[Value]:
    c.expect((2, 3))
    x, weights = c.input(0), _channels_first(c, c.input(1), (4, 0, 1, 2, 3))
    windows = padded_windows(c, c.options.padding, _windows(c, x, weights, "dhw"), x.shape[1:-1])
    return c.finish(Conv(windows, activation_bounds(c)), x, weights, c.optional(2))


@converter("TRANSPOSE_CONV", types=_TYPES, typed_input=2)
def transpose_conv(c: Conversion) -> Sequence[Value]:
    c.expect((3, 4))
    widen_unless_all_half(c)
    x = c.input(2)
    weights = weights_of(c, x, 1)
    windows = _windows(c, x, weights, "hw")
    x = _with_known_channels(c, 2, weights.shape[3])
    extents = _requested_extents(c, x, weights)
    if c.input(0).constant is not None:
        extents = _following_input(c, 2, c.options.padding, windows, extents)
    op = _transposed(c, x, c.options.padding, windows, extents, activation_bounds(c))
    return c.finish(op, x, weights, _bias(c, x, weights, 3))


@converter("CONV_3D_TRANSPOSE", types="float32", typed_input=2)
def conv_3d_transpose(c: Conversion) -> Sequence[Value]:
    c.expect((3, 4))
    x, weights = c.input(2), _channels_first(c, c.input(1), (3, 0, 1, 2, 4))
    windows = _windows(c, x, weights, "dhw")
    op = _transposed(c, x, c.options.padding, windows, _requested_extents(c, x, weights), activation_bounds(c))
    return c.finish(op, x, weights, c.optional(3))


@converter("Convolution2DTransposeBias", types="float32", custom=True)
def mediapipe_transpose_conv(c: Conversion) -> Sequence[Value]:
    c.expect(3)
    x = c.input(0)
    weights = weights_of(c, x, 1)
    padding, (stride_w, stride_h) = mediapipe_options(c, 2)
    windows = list(map(Window, _filter_size(c, x, weights, 2), (stride_h, stride_w)))
    stated = c.output_tensor().shape  # The operator has no other record of the size that it makes.
    c.require(len(stated) == x.rank, "the output has the shape {}, expected rank {}", stated, x.rank)
    extents = _following_input(c, 0, padding, windows, stated[1:-1])
    return c.finish(_transposed(c, x, padding, windows, extents), x, weights, bias_of(c, x, 2))


def _with_known_channels(c: Conversion, position: int, usual: Dim) -> Value:
    """Kernels need the count of channels. Where tensor data decides it, it must be the stored or the `usual` one."""
    x, stored = c.input(position), c.input_tensor(position)
    if dims.hint(x.shape[-1]) is not None:
        return x
    declared = (stored.shape_signature or stored.shape)[-1:]
    channels = declared[0] if declared and declared[0] > 0 else usual
    c.require(dims.equal(x.shape[-1], channels), "the input {} does not have {} channels", x.type, channels)
    return c.builder.reshape(x, (*x.shape[:-1], channels))


def _filter_size(c: Conversion, x: Value, weights: Value, axes: int) -> list[int]:
    c.require_rank(x.type, axes + 2)
    c.require_rank(weights.type, axes + 2, role="filter")
    return [c.static(size) for size in weights.shape[1:-1]]


def _windows(c: Conversion, x: Value, weights: Value, axes: str) -> list[Window]:
    """`axes` holds the letters that the options name them by."""
    return [
        Window(size, getattr(c.options, f"stride_{axis}"), getattr(c.options, f"dilation_{axis}_factor", 1))
        for axis, size in zip(axes, _filter_size(c, x, weights, len(axes)), strict=True)
    ]


def _channels_first(c: Conversion, weights: Value, permutation: tuple[int, ...]) -> Value:
    c.require_rank(weights.type, len(permutation), role="filter")
    return c.builder.add(Transpose(permutation), weights)


def _bias(c: Conversion, x: Value, weights: Value, position: int) -> Value | None:
    """The type of the bias decides how wide the sums of int16 inputs are, so it must be there to narrow them."""
    bias = bias_of(c, x, position)
    if bias is None and x.dtype == I16 and getattr(c.options, "quantized_bias_type", None) == "INT32":
        return Value.of(np.zeros(c.static(weights.shape[0]), I32))
    return bias


def _requested_extents(c: Conversion, x: Value, weights: Value) -> Sequence[Dim]:
    """The spatial part of the output shape operand. The batch is always the input's."""
    shape = c.dims(c.input(0))
    c.require(len(shape) == x.rank, "the output shape {} does not have {} elements", shape, x.rank)
    c.require(dims.equal(shape[-1], weights.shape[0]), "the output shape {} does not fit {}", shape, weights.type)
    return shape[1:-1]


def _following_input(
    c: Conversion, position: int, padding: str, windows: Sequence[Window], stated: Sequence[Dim]
) -> Sequence[Dim]:
    """Constant extents that suit the file's input shape grow with a resized input, as they do in XNNPACK."""
    stored = c.input_tensor(position).shape[1:-1]
    if tuple(map(Window.outputs, padded_windows(c, padding, windows, stated), stated)) != stored:
        return stated
    present = c.input(position).shape[1:-1]
    return [
        extent + (now - before) * window.stride
        for extent, now, before, window in zip(stated, present, stored, windows, strict=True)
    ]


def _transposed(
    c: Conversion, x: Value, padding: str, windows: Sequence[Window], extents: Sequence[Dim], bounds: Bounds = UNBOUNDED
) -> TransposedConv:
    """The transpose of the convolution that would turn `extents` into those of `x`."""
    padded = padded_windows(c, padding, windows, extents)
    convolved = tuple(map(Window.outputs, padded, extents))
    c.same_shape(convolved, x.shape[1:-1], "an output of size {} does not fit the input {}", tuple(extents), x.type)
    return TransposedConv(padded, tuple(extents), bounds)
