"""Operators that rescale each row, which is the last axis."""

from __future__ import annotations

import math

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.reduction import require_affine
from iree_core.dtypes import F16, F32, I8, I16, U8, DType


def _same_rows(s: Inference, x: TensorType, *allowed: DType, wide_output: bool = False) -> TensorType:
    result = s.result(x.shape)
    s.require(x.rank >= 1, "the input is {}, expected at least one dimension", x)
    s.require_dtype(x, *allowed)
    s.require_dtype(result, x.dtype, *([I16] if wide_output else []), role="output")
    if x.dtype.kind != "f":
        s.require(x.quant is None or not x.quant.per_channel, "the input has more than one scale")
    return result


def _require_output(s: Inference, result: TensorType, scale: float, zero_point: int) -> None:
    s.require(
        math.isclose(result.scale, scale, rel_tol=1e-3) and result.zero_point == zero_point,
        "the output has scale {} and zero point {}, expected {} and {}",
        *(result.scale, result.zero_point, scale, zero_point),
    )


@frozen
class Softmax(Op):
    kernel = "normalization.softmax"
    beta: float = 1.0

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = _same_rows(s, x, F32, F16, I8, U8, I16, wide_output=x.dtype in (I8, U8))
        if x.dtype.kind == "f":
            return result
        require_affine(s, x, "input")
        s.require(0 <= self.beta < math.inf, "beta is {}, which a quantised input does not allow", self.beta)
        s.require(0 < result.scale < math.inf, "the output has scale {}, expected a positive one", result.scale)
        if result.dtype == I8:
            _require_output(s, result, 1 / 256, -128)
        elif x.dtype == I16:
            _require_output(s, result, 1 / 32768, 0)
        return result


@frozen
class LogSoftmax(Op):
    kernel = "normalization.log_softmax"

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = _same_rows(s, x, F32, I8, U8)
        if x.dtype != F32:
            require_affine(s, x, "input")
            _require_output(s, result, 1 / 16, 127 if x.dtype == I8 else 255)
        return result


@frozen
class L2Normalize(Op):
    kernel = "normalization.l2_normalize"

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        result = _same_rows(s, x, F32, I8, U8)
        if x.dtype != F32:
            s.require(abs(x.zero_point) <= 255, "the input has zero point {}", x.zero_point)
            _require_output(s, result, 1 / 128, 0 if x.dtype == I8 else 128)
        return result


@frozen
class LocalResponseNormalize(Op):
    """x * (bias + alpha * the sum of squares within `radius` places) ** -beta."""

    kernel = "normalization.local_response_normalize"
    radius: int
    bias: float
    alpha: float
    beta: float

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require_rank(x, 4)
        s.require(self.radius >= 0, "the radius is {}", self.radius)
        return _same_rows(s, x, F32)


@frozen
class RowFusion(Op):
    """Float reductions over rows, with the elementwise nodes and reshapes around them, as in a layer norm.

    Each part makes either one value per element, or a summary: one value per row. Read with `shapes`, the inputs
    broadcast to [rows, depth].
    """

    rows: Dim
    depth: Dim
    shapes: tuple[Shape, ...]
