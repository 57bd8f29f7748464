"""Activations, elementwise functions of one operand, and conversions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.elementwise import Cast, Clamp, Dequantize, FakeQuantize, LeakyRelu, Quantize, Unary
from iree_core.dtypes import C64, F16, F32, I16
from iree_core.vmla.fixed_point import round_half_away
from tflite_shim.importer.blocks import blocks_of, dequantized
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter

_FUNCTIONS = {
    "ABS": ("abs", "float32 int8 int16 int32"),
    "CEIL": ("ceil", "float32"),
    "COMPLEX_ABS": ("magnitude", "complex64 complex128"),
    "COS": ("cos", "float32 float16"),
    "ELU": ("elu", "float32 int8"),
    "EXP": ("exp", "float32 int8 int16"),
    "FLOOR": ("floor", "float32 float16 bfloat16"),
    "GELU": ("gelu", "float32 float16 int8 uint8 int16"),
    "HARD_SWISH": ("hard_swish", "float32 int8 uint8"),
    "IMAG": ("imag", "complex64 complex128"),
    "LOG": ("log", "float32 int8 int16"),
    "LOGICAL_NOT": ("not", "bool"),
    "LOGISTIC": ("logistic", "float32 float16 bfloat16 int8 uint8 int16"),
    "NEG": ("neg", "float32 float16 bfloat16 int8 int16 int32 int64"),
    "REAL": ("real", "complex64 complex128"),
    "ROUND": ("round", "float32 float16 bfloat16"),
    "RSQRT": ("rsqrt", "float32 int8 int16"),
    "SIGN": ("sign", "float32 float64 int32"),
    "SIN": ("sin", "float32 float16"),
    "SQRT": ("sqrt", "float32 int8 int16"),
    "SQUARE": ("square", "float32"),
    "TANH": ("tanh", "float32 float16 bfloat16 int8 uint8 int16"),
}
_CLAMPS = {"RELU": (0.0, math.inf), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0), "RELU_0_TO_1": (0.0, 1.0)}
_SUB_BYTE_RANGES = {"INT2": (-2.0, 1.0), "INT4": (-8.0, 7.0), "UINT4": (0.0, 15.0)}


def unary(c: Conversion) -> Sequence[Value]:
    (x,) = c.inputs(1)
    function = "gelu_tanh" if c.name == "GELU" and c.options.approximate else _FUNCTIONS[c.name][0]
    results = c.finish(Unary(function), x)
    if x.dtype == I16 and function in ("tanh", "logistic"):
        result = results[0].type
        c.require(x.type.zero_point == result.zero_point == 0, "int16 tensors must have a zero point of 0")
        c.require(abs(math.log2(result.scale) + 15) < 1e-3, "the output scale is {}, expected 1/32768", result.scale)
    return results


for _name, (_, _types) in _FUNCTIONS.items():
    converter(_name, types=_types)(unary)


@converter("RELU", "RELU6", types="float32 int8 uint8 int16")
@converter("RELU_N1_TO_1", "RELU_0_TO_1", types="float32 int8 uint8")
def relu(c: Conversion) -> Sequence[Value]:
    return c.finish(Clamp(_CLAMPS[c.name]), *c.inputs(1))


@converter("LEAKY_RELU", types="float32 int8 uint8 int16")
def leaky_relu(c: Conversion) -> Sequence[Value]:
    return c.finish(LeakyRelu(c.options.alpha), *c.inputs(1))


@converter("CAST")
def cast(c: Conversion) -> Sequence[Value]:
    (x,) = c.inputs(1)
    if x.dtype == C64 and c.output_element().dtype.kind != "c":
        x = c.builder.add(Unary("real"), x, element=Element(F32))
    if (bounds := _SUB_BYTE_RANGES.get(c.output_tensor().type)) is not None:
        c.require_dtype(x.type, F32)
        x = c.builder.add(Clamp(bounds), x)
    return c.finish(Cast(), x)


@converter("QUANTIZE", types="float32 float16 int8 uint8 int16 int32")
def quantize(c: Conversion) -> Sequence[Value]:
    stored = c.output_tensor().type
    c.require(stored != "INT2", "cannot quantize to INT2")
    (x,) = c.inputs(1)
    if x.dtype == F16:
        x = c.builder.add(Cast(), x, element=Element(F32))
    return c.finish(Quantize(4 if stored in _SUB_BYTE_RANGES else None), x)


@converter("DEQUANTIZE", types="float16 int2 int4 uint4 int8 uint8 int16")
def dequantize(c: Conversion) -> Value:
    (x,) = c.inputs(1)
    c.is_widened = True  # The output may be float16.
    if (blocks := blocks_of(c, 0)) is not None:
        return dequantized(c, x, blocks)
    return c.builder.add(Cast() if x.dtype == F16 else Dequantize(), x, element=Element(F32))


@converter("FAKE_QUANT", types="float32")
def fake_quant(c: Conversion) -> Sequence[Value]:
    options = c.options
    c.require(not options.narrow_range, "narrow_range is only meant for weights, which the converter quantizes")
    c.require(1 <= options.num_bits <= 16, "num_bits is {}, expected 1 to 16", options.num_bits)
    low, high, steps = np.array([options.min, options.max, 2**options.num_bits - 1], F32)
    with np.errstate(all="ignore"):
        step = (high - low) / steps
        c.require(bool(0 < step < math.inf), "[{}, {}] is no usable range", options.min, options.max)
        zero = np.clip(round_half_away(-low / step), np.float32(0), steps)  # Zero has to be one of the values.
    return c.finish(FakeQuantize(float(-zero * step), float((steps - zero) * step), float(step)), *c.inputs(1))
