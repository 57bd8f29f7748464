"""Contractions in formats that have no kernels of their own are computed in float32."""

from __future__ import annotations

from iree_core.compiler.ir.graph import Node, Value
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.contraction import BatchMatMul, Conv, DepthwiseConv, FullyConnected, TransposedConv
from iree_core.compiler.ops.elementwise import Cast, Dequantize, Quantize
from iree_core.compiler.passes.replacement import Replacement
from iree_core.compiler.passes.rewrite import Links, Stage, rewrite
from iree_core.vmla.types import F16, F32, I16


@rewrite(Stage.SIMPLIFY, BatchMatMul, Conv, DepthwiseConv, FullyConnected, TransposedConv)
def widen_float16(links: Links, node: Node) -> list[Node] | None:
    if node.operands[0].dtype != F16:
        return None
    new = Replacement(node)

    def widened(x: Value | None) -> Value | None:
        if x is None or x.dtype != F16:
            return x
        if x.constant is not None:
            return Value.of(x.constant.astype(F32))
        return new.add(Cast(), [x], TensorType(F32, x.shape))

    wide = new.add(node.op, [*map(widened, node.inputs)], TensorType(F32, node.output.shape))
    return new.ending_with(new.add(Cast(), [wide], node.output.type))


@rewrite(Stage.SIMPLIFY, BatchMatMul)
def dequantize_int16_matrices(links: Links, node: Node) -> list[Node] | None:
    """Products of two int16 values overflow int32 sums. The rounding errors of floats stay far below one step."""
    if not all(value.dtype == I16 and value.type.quant for value in (*node.operands, node.output)):
        return None
    new = Replacement(node)
    reals = [new.add(Dequantize(), [x], TensorType(F32, x.shape)) for x in node.operands]
    product = new.add(node.op, reals, TensorType(F32, node.output.shape))
    return new.ending_with(new.add(Quantize(), [product], node.output.type))
