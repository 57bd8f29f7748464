"""Pools over the height and width of [batch, height, width, channels]."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.window import UNBOUNDED, Bounds, Window, windowed_extents
from iree_core.dtypes import F32, I8, I16, U8

PoolKind = Literal["max", "average", "l2"]


@frozen
class Pool(Op):
    """Padding takes no part, not even in an average's count. Integers are pooled as stored, without rescaling."""

    kernel = "pooling.pool"
    kind: PoolKind
    windows: tuple[Window, ...]
    bounds: Bounds = UNBOUNDED

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        extents = windowed_extents(s, x, self.windows)
        s.require_dtype(x, *((F32,) if self.kind == "l2" else (F32, I8, U8, I16)))
        result = s.result((x.shape[0], *extents, x.shape[-1]))
        s.require_dtype(result, x.dtype, role="output")
        scaled = x.dtype == F32 or self.bounds == UNBOUNDED or result.scale > 0
        s.require(scaled, "a fused activation needs a positive output scale, got {}", result.scale)
        return result


@frozen
class MaxPoolWithArgmax(Op):
    """Windows tile the input. The second result numbers the first tap that holds each maximum.

    As in XNNPACK, taps are numbered column by column, and the float32 result holds the bits of a uint32.
    """

    kernel = "pooling.max_pool_with_argmax"
    windows: tuple[Window, ...]

    def infer(self, s: Inference, x: TensorType) -> Sequence[TensorType]:
        extents = windowed_extents(s, x, self.windows)
        s.require_dtype(x, F32)
        return [TensorType(F32, (x.shape[0], *extents, x.shape[-1]))] * 2


@frozen
class MaxUnpool(Op):
    """Puts each value at the tap that its index numbers, and zero at the other taps of its window."""

    kernel = "pooling.max_unpool"
    size: tuple[int, int]

    def infer(self, s: Inference, x: TensorType, indices: TensorType) -> TensorType:
        s.require_rank(x, 4)
        s.require_dtype(x, F32)
        s.require_dtype(indices, F32, role="tensor of indices")
        s.require(min(self.size) > 0, "the filter size must be positive, but is {}", self.size)
        shape: Shape = s.same_shape(x.shape, indices.shape, "the input {} and the indices {} differ", x, indices)
        batch, height, width, channels = shape
        return TensorType(F32, (batch, height * self.size[0], width * self.size[1], channels))
