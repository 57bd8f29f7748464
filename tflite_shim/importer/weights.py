"""Gives the weights of convolutions and matrix products the meaning that LiteRT gives them."""

from __future__ import annotations

from collections.abc import Container

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.core import Reshape
from iree_core.dtypes import F16, F32, I8, U8
from tflite_shim.importer.conversion import Conversion


def widened(x: Value, operand: Value) -> Value:
    """A float16 constant as float32, if the input `x` is float32."""
    if x.dtype == F32 and operand.dtype == F16 and operand.constant is not None:
        return Value.of(operand.constant.astype(F32))
    return operand


def bias_of(c: Conversion, x: Value, position: int) -> Value | None:
    bias = c.optional(position)
    return bias and widened(x, bias)


def weights_of(c: Conversion, x: Value, position: int, *, symmetric: bool = True) -> Value:
    """Signed weights lose their zero points if `symmetric`, as the kernels ignore them.

    Dynamic-range weights always do, and are signed even where an old converter labelled them uint8.
    """
    weights = widened(x, c.input(position))
    quant = weights.type.quant
    is_dynamic_range = x.dtype == F32 and weights.dtype in (I8, U8)
    if quant is None or not (is_dynamic_range or (symmetric and weights.dtype.kind == "i")):
        return weights
    element = Element(I8 if is_dynamic_range else weights.dtype, quant._replace(zero_points=(0,) * len(quant.scales)))
    return with_element(c, weights, element)


def refuse_zero_points(c: Conversion, position: int) -> None:
    """For where LiteRT refuses them too, rather than ignore them."""
    quant = c.input(position).type.quant
    stray = next((zero_point for zero_point in (quant.zero_points if quant else ()) if zero_point), 0)
    c.require(stray == 0, "the filter has the zero point {}, expected 0", stray)


def escapes_xnnpack(c: Conversion, x: Value, position: int, delegated: Container[str] = ("INT8",)) -> bool:
    """Whether these are dynamic-range weights that only LiteRT's built-in kernel takes: by type, or by their scales."""
    quant = c.input(position).type.quant
    if x.dtype != F32 or quant is None:
        return False
    return c.input_tensor(position).type not in delegated or min(quant.scales) < 0


def widen_unless_all_half(c: Conversion) -> None:
    """Kernels take float16 activations only with weights and a bias of that type."""
    types = {c.scope.subgraph.tensors[index].type for index in c.operator.inputs if index >= 0} - {"INT32"}
    c.is_widened = c.output_tensor().type == "FLOAT16" and types != {"FLOAT16"}


def with_element(c: Conversion, value: Value, element: Element) -> Value:
    """The same bytes with another meaning."""
    return value if element == value.type.element else c.builder.add(Reshape(value.shape), value, element=element)
