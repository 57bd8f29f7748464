"""Operators that round floats as a dynamic-range layer quantises them, and that check such rounding."""

from __future__ import annotations

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.dtypes import F32


@frozen
class RoundRowsToInt8(Op):
    """Each row has its own range: around zero, unless `asymmetric`."""

    kernel = "quantization.round_rows_to_int8"
    asymmetric: bool

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require_dtype(x, F32)
        s.require(x.rank > 0, "the input must not be a scalar")
        return x


@frozen
class RoundBlocksToInt4(Op):
    """Each block of a row has a power of two as its step: the least with which 7 + `dilation` steps reach all of it."""

    kernel = "quantization.round_blocks_to_int4"
    block_size: int
    dilation: float

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require_dtype(x, F32)
        s.require(x.rank > 0, "the input must not be a scalar")
        s.require(dims.equal(x.shape[-1] % self.block_size, 0), "{} is not made of blocks of {}", x, self.block_size)
        return x


@frozen
class RequireSmall(Op):
    """Its operand, unless an element's magnitude is above `limit`."""

    kernel = "quantization.require_small"
    has_effects = True
    limit: float

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        return x
