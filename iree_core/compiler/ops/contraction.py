"""Convolutions and matrix products.

All take an input, weights and an optional bias with one element per output channel. The operands' types decide the
arithmetic: floats, integers throughout, or *dynamic range*, where a float input meets integer weights and is quantised
at run time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Checker, Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.window import UNBOUNDED, Bounds, Window, windowed_extents
from iree_core.dtypes import F16, F32, I8, I16, I32, I64, U8


@frozen
class Conv(Op):
    """[batch, height, width, groups * depth] with weights [channels, rows, columns, depth].

    A dynamic-range input is quantised per image. LiteRT's kernel sets differ in whether they do so around zero, except
    for weights that XNNPACK does not take, such as those labelled uint8: those are `always_symmetric`.
    """

    kernel = "convolution.conv"
    windows: tuple[Window, ...]
    bounds: Bounds = UNBOUNDED
    always_symmetric: bool = False

    def infer(self, s: Inference, x: TensorType, weights: TensorType, bias: TensorType | None) -> TensorType:
        extents = windowed_extents(s, x, self.windows)
        _check_filter(s, weights, self.windows)
        channels, depth = weights.shape[0], weights.shape[-1]
        problem = ("the input {} does not divide into groups for the filter {}", x, weights)
        s.require(dims.all_of(dims.less(0, depth), dims.less(0, x.shape[-1])), *problem)
        groups = x.shape[-1] // depth
        s.require(dims.equal(groups * depth, x.shape[-1]), *problem)
        s.require(dims.equal(channels % groups, 0), *problem)
        return _checked_result(s, (x.shape[0], *extents, channels), x, weights, bias, channel_axis=0)


@frozen
class DirectConv(Conv):
    """Its products must be summed one by one, so that equal windows give equal results."""


@frozen
class ConvByImage(Conv):
    """A grouped or depthwise dynamic-range layer, rewritten. XNNPACK quantises only true 1x1 layers per pixel."""


@frozen
class ConvWithGaps(Conv):
    """A weight of -0.0 is no tap at all. Only Winograd's kernel runs it."""

    kernel = ""


@frozen
class DepthwiseConv(Op):
    """Weights are [1, rows, columns, depth * multiplier], and output channel `c` reads channel `c // multiplier`.

    A dynamic-range input is quantised per image.
    """

    kernel = "convolution.depthwise_conv"
    windows: tuple[Window, ...]
    bounds: Bounds = UNBOUNDED

    def infer(self, s: Inference, x: TensorType, weights: TensorType, bias: TensorType | None) -> TensorType:
        extents = windowed_extents(s, x, self.windows)
        _check_filter(s, weights, self.windows)
        s.require(dims.equal(weights.shape[0], 1), "the filter {} must have a first dimension of 1", weights)
        channels, depth = weights.shape[-1], x.shape[-1]
        problem = ("the channels of the filter {} are no multiple of those of the input {}", weights, x)
        s.require(dims.less(0, depth), *problem)
        s.require(dims.equal(channels % depth, 0), *problem)
        return _checked_result(s, (x.shape[0], *extents, channels), x, weights, bias, channel_axis=weights.rank - 1)


@frozen
class TransposedConv(Op):
    """Weights are [channels, rows, columns, depth]. The result's height and width are `extents`.

    Tap `t` of input `i` adds to output `i * stride + t * dilation - before`, if there is one; `after` means
    nothing. A dynamic-range input is quantised per image.
    """

    kernel = "convolution.transposed_conv"
    windows: tuple[Window, ...]
    extents: Shape
    bounds: Bounds = UNBOUNDED

    def infer(self, s: Inference, x: TensorType, weights: TensorType, bias: TensorType | None) -> TensorType:
        windowed_extents(s, x, self.windows)
        _check_filter(s, weights, self.windows)
        _check_depth(s, x, weights)
        return _checked_result(s, (x.shape[0], *self.extents, weights.shape[0]), x, weights, bias, channel_axis=0)


@frozen
class FullyConnected(Op):
    """[..., depth] with weights [units, depth] gives [..., units].

    A dynamic-range input is quantised per row: around zero, or over its own range if `asymmetric`. Blockwise weights
    have no quantisation of their own but a fourth operand, float scales [units, depth / block size].
    int4 weights may come as `NIBBLES`.
    """

    kernel = "matmul.fully_connected"
    bounds: Bounds = UNBOUNDED
    asymmetric: bool = False
    always_symmetric: bool = False  # As for `Conv`. Otherwise generated code follows XNNPACK and is asymmetric.
    weight_bits: int = 8  # How many bits of each integer weight the file stored.
    fixed_point_rescaling: bool = False  # The reference rounds as it does for convolutions, not from exact products.
    weight_only: bool = False  # The integer weights stand for floats, and the float input is not quantised.

    def infer(
        self,
        s: Inference,
        x: TensorType,
        weights: TensorType,
        bias: TensorType | None,
        block_scales: TensorType | None = None,
    ) -> TensorType:
        s.require(x.rank > 0, "the input must not be a scalar")
        s.require_rank(weights, 2, role="filter")
        weights = weights.unpacked
        _check_depth(s, x, weights)
        units, depth = weights.shape
        shape = (*x.shape[:-1], units)
        if block_scales is None:
            return _checked_result(s, shape, x, weights, bias, channel_axis=0)
        s.require_dtype(weights, I8, role="blockwise filter")
        s.require_dtype(block_scales, F32, F16, role="tensor of block scales")
        s.require_rank(block_scales, 2, role="tensor of block scales")
        problem = ("the block scales {} do not fit the filter {}", block_scales, weights)
        s.require(dims.equal(block_scales.shape[0], units), *problem)
        s.require(dims.equal(depth % block_scales.shape[1], 0), *problem)
        s.require_dtype(x, F32)
        return _checked_result(s, shape, x, TensorType(F32, weights.shape), bias, channel_axis=0)


@frozen
class BatchMatMul(Op):
    """[..., rows, depth] with [..., depth, columns], either of which may be stored transposed; batches broadcast.

    A dynamic-range input is quantised as for `FullyConnected`. An int32 result holds the sums themselves.
    """

    kernel = "matmul.batch_matmul"
    transpose_left: bool = False
    transpose_right: bool = False
    asymmetric: bool = False

    def infer(self, s: Inference, left: TensorType, right: TensorType) -> TensorType:
        s.require(min(left.rank, right.rank) >= 2, "expected matrices, got {} and {}", left, right)
        rows, depth = left.shape[-2:][:: -1 if self.transpose_left else 1]
        right_depth, columns = right.shape[-2:][:: -1 if self.transpose_right else 1]
        s.require(dims.equal(depth, right_depth), "the inner dimensions of {} and {} differ", left, right)
        shape = (*s.broadcast(left.shape[:-2], right.shape[:-2]), rows, columns)
        if left.dtype == right.dtype == I8 and s.elements[0].dtype == I32:
            return s.result(shape)
        column_axis = right.rank - (2 if self.transpose_right else 1)
        return _checked_result(s, shape, left, right, None, channel_axis=column_axis)


def check_quantization(s: Checker, tensor: TensorType, role: str, channel_axis: int | None = None) -> None:
    """Requires usable parameters: one pair, or one for each index of `channel_axis`."""
    quant = tensor.quant or s.fail("the {} {} has no quantization parameters", role, tensor)
    if quant.per_channel:
        s.require(quant.axis == channel_axis, "the {} must not be quantized along dimension {}", role, quant.axis)
        count = len(quant.scales)
        s.require(dims.equal(tensor.shape[quant.axis], count), "the {} {} has {} scales", role, tensor, count)
    # Weights may have any sign of scale: zero if they are all zero, and negative after a folded batch norm.
    s.require(
        all(map(math.isfinite, quant.scales)), "the {} has a scale that is not finite: {}", role, quant.scales[:8]
    )
    is_usable = channel_axis is not None or quant.scale > 0
    s.require(is_usable, "the {} has a scale that is not positive: {}", role, quant.scale)
    reach = 1 << 8 * tensor.dtype.itemsize
    lowest = -reach // 2 if tensor.dtype.kind == "i" else 0
    for zero_point in set(quant.zero_points):
        s.require(lowest <= zero_point < lowest + reach, "the {} {} has the zero point {}", role, tensor, zero_point)


def _check_filter(s: Checker, weights: TensorType, windows: Sequence[Window]) -> None:
    sizes = tuple(window.size for window in windows)
    s.same_shape(weights.shape[1:-1], sizes, "the filter {} does not have the size {}", weights, sizes)


def _check_depth(s: Checker, x: TensorType, weights: TensorType) -> None:
    s.require(dims.equal(x.shape[-1], weights.shape[-1]), "the input {} and the filter {} differ in depth", x, weights)


def _checked_result(
    s: Inference, shape: Sequence[Dim], x: TensorType, weights: TensorType, bias: TensorType | None, channel_axis: int
) -> TensorType:
    result = s.result(shape)
    s.require_dtype(x, F32, F16, I8, U8, I16)
    if x.dtype.kind == "f":
        s.require_dtype(weights, *((F32, I8, U8) if x.dtype == F32 else (F16,)), role="filter")
        s.require_dtype(result, x.dtype, role="output")
    else:
        s.require_dtype(weights, *((I8, I16) if x.dtype == I16 else (x.dtype,)), role="filter")
        s.require_dtype(result, x.dtype, *([I16] if weights.rank == 2 else []), role="output")
        check_quantization(s, x, "input")
        check_quantization(s, result, "output")
    if weights.dtype.kind != "f":
        check_quantization(s, weights, "filter", channel_axis)
    if bias is not None:
        allowed = (x.dtype,) if x.dtype.kind == "f" else (I32, I64) if x.dtype == I16 else (I32,)
        s.require_dtype(bias, *allowed, role="bias")
        s.require(dims.equal(bias.size, shape[-1]), "the bias {} does not match {} channels", bias, shape[-1])
    return result
