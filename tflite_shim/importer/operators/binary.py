"""Elementwise operators with several operands."""

from __future__ import annotations

import math
from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import RESCALING, Binary, Cast, Compare, Dequantize, Select, is_quantized
from iree_core.compiler.ops.rounding import RequireSmall
from iree_core.compiler.ops.window import UNBOUNDED
from iree_core.dtypes import F16, F32, I16
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.custom_options import CustomOptions
from tflite_shim.importer.layout import aligned_condition
from tflite_shim.importer.registry import converter
from tflite_shim.importer.windows import activation_bounds

_LEAST_ENFORCED_TOLERANCE = 0.1  # In steps.
_UP_TO_32_BITS = "int8 int16 int32 uint8 uint16 uint32"
_ORDERED = "float32 float16 bfloat16 int8 uint8 int16 int32 int64"
_STABLEHLO_NUMBERS = f"float32 float16 float64 {_UP_TO_32_BITS} int64 uint64 bool"

_FUNCTIONS = {
    "ADD": ("add", "float32 float16 int8 uint8 int16 int32 int64"),
    "ATAN2": ("atan2", "float32 float16 bfloat16 float64"),
    "BITWISE_XOR": ("xor", _UP_TO_32_BITS),
    "DIV": ("div", "float32 int8 uint8 int16 int32"),
    "FLOOR_DIV": ("floor_div", "float32 int8 int16 int32"),
    "FLOOR_MOD": ("floor_mod", "float32 int8 int16 int32 int64"),
    "LOGICAL_AND": ("and", "bool"),
    "LOGICAL_OR": ("or", "bool"),
    "MAXIMUM": ("maximum", _ORDERED),
    "MINIMUM": ("minimum", _ORDERED),
    "MUL": ("mul", "float32 float16 complex64 int8 uint8 int16 int32 uint32 int64"),
    "POW": ("pow", "float32 int32"),
    "PRELU": ("prelu", "float32 int8 uint8 int16"),
    "RIGHT_SHIFT": ("shift_right", _UP_TO_32_BITS),
    "SQUARED_DIFFERENCE": ("squared_difference", "float32 int8 int32"),
    "SUB": ("sub", "float32 int8 uint8 int16 int32 int64"),
}
_STABLEHLO_FUNCTIONS = {
    "STABLEHLO_ADD": ("add", _STABLEHLO_NUMBERS),
    "STABLEHLO_AND": ("and", f"{_UP_TO_32_BITS} int64 uint64 bool"),
    "STABLEHLO_MAXIMUM": ("maximum", _STABLEHLO_NUMBERS),
    "STABLEHLO_MINIMUM": ("minimum", _STABLEHLO_NUMBERS),
    "STABLEHLO_MULTIPLY": ("mul", _STABLEHLO_NUMBERS),
    "STABLEHLO_SHIFT_LEFT": ("shift_left", "int8 int16 int32"),
}


def binary(c: Conversion) -> Sequence[Value]:
    a, b = c.inputs(2)
    function = _FUNCTIONS[c.name][0]
    if function != "mul":
        c.inherit_output_type()
    bounds = activation_bounds(c) if function in ("add", "sub", "mul", "div") else UNBOUNDED
    c.require(a.dtype.kind != "c" or bounds == UNBOUNDED, "complex numbers cannot have an activation")
    if function in RESCALING and a.dtype.itemsize == 1:
        c.require(is_quantized(a.type), "the input {} has no quantization parameters", a.type)
    if function in ("div", "floor_div", "floor_mod") and b.symbolic is not None:
        for divisor in b.symbolic.flat:
            c.require(1 - dims.equal(divisor, 0), "division by zero")
    by_shifts = function in ("add", "sub") and _adds_by_shifts(c, a, b)
    return c.finish(Binary(function, bounds, by_shifts), a, b)


def _adds_by_shifts(c: Conversion, a: Value, b: Value) -> bool:
    quants = [a.type.quant, b.type.quant, c.output_element().quant]
    scales = [quant.scale for quant in quants if quant and 0 < quant.scale < math.inf]
    if a.dtype != I16 or not is_quantized(a.type) or len(scales) < len(quants) or not c.options.pot_scale_int16:
        return False
    if any(abs(math.log2(scale) - round(math.log2(scale))) >= 1e-3 for scale in scales):
        return False
    *operands, result = (round(math.log2(scale)) for scale in scales)
    c.require(max(operands) == result, "of the scales {}, the output's must equal the larger input's", scales)
    return True


def stablehlo_binary(c: Conversion) -> Sequence[Value]:
    """These ignore quantisation, and do not broadcast."""
    a, b = (_stored_values(c, operand) for operand in c.inputs(2))
    c.same_shape(a.shape, b.shape, "the inputs {} and {} differ in shape", a.type, b.type)
    return c.finish(Binary(_STABLEHLO_FUNCTIONS[c.name][0]), a, b)


def _stored_values(c: Conversion, x: Value) -> Value:
    return c.builder.add(Reshape(x.shape), x, element=Element(x.dtype)) if x.type.quant else x


for _table, _convert in ((_FUNCTIONS, binary), (_STABLEHLO_FUNCTIONS, stablehlo_binary)):
    for _name, (_, _types) in _table.items():
        converter(_name, types=_types)(_convert)


@converter("ADD_N", types="float32 int32")
def add_n(c: Conversion) -> Value:
    total, *others = c.inputs() or c.fail("it has no inputs")
    for other in others:
        c.same_shape(total.shape, other.shape, "the inputs {} and {} differ in shape", total.type, other.type)
        total = c.builder.add(Binary("add"), total, other)
    return total


@converter("EQUAL", "NOT_EQUAL", types="float32 float16 int8 uint8 int16 int32 int64 bool string")
@converter("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", types=_ORDERED)
def compare(c: Conversion) -> Sequence[Value]:
    a, b = c.inputs(2)
    # LiteRT orders int16 tensors by their stored values, and has no other choice without scales.
    if (a.dtype == I16 and c.name not in ("EQUAL", "NOT_EQUAL")) or b.type.quant is None:
        a, b = _stored_values(c, a), _stored_values(c, b)
    return c.finish(Compare(c.name.lower()), a, b)


@converter("SELECT", "SELECT_V2")
def select(c: Conversion) -> Sequence[Value]:
    condition, chosen, otherwise = c.inputs(3)
    stored_shape = c.output_tensor().shape
    if all(value.size == 1 for value in (condition, chosen, otherwise)) and math.prod(stored_shape) == 1:
        # For single elements LiteRT keeps the shape in the file, whatever the ranks of the operands.
        return c.finish(Select(), *(c.builder.reshape(value, stored_shape) for value in (condition, chosen, otherwise)))
    if c.name == "SELECT":
        condition = aligned_condition(c, condition, chosen, otherwise)
    return c.finish(Select(), condition, chosen, otherwise)


@converter("NumericVerify", types="float16 int8 uint8 int16", custom=True)
def numeric_verify(c: Conversion) -> Value:
    """The quantisation debugger's operator: by how much a tensor differs from its float counterpart."""
    (x, reference), options, add = c.inputs(2), CustomOptions(c), c.builder.add
    c.require_dtype(reference.type, F32, role="reference")
    real = add(Cast() if x.dtype == F16 else Dequantize(), x, element=Element(F32))
    differences, tolerance = add(Binary("sub"), real, c.builder.reshape(reference, x.shape)), options.real("tolerance")
    if options.flag("log_if_failed") and tolerance >= _LEAST_ENFORCED_TOLERANCE:
        return add(RequireSmall(tolerance * x.type.scale), differences)
    return differences
