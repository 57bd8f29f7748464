"""Operators that rescale each row."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.normalization import L2Normalize, LocalResponseNormalize, LogSoftmax, Softmax
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.registry import converter


@converter("SOFTMAX", types="float32 float16 int8 uint8 int16")
def softmax(c: Conversion) -> Sequence[Value]:
    return c.finish(Softmax(c.options.beta), *c.inputs(1))


@converter("LOG_SOFTMAX", types="float32 int8 uint8")
def log_softmax(c: Conversion) -> Sequence[Value]:
    return c.finish(LogSoftmax(), *c.inputs(1))


@converter("L2_NORMALIZATION", types="float32 int8 uint8")
def l2_normalization(c: Conversion) -> Sequence[Value]:
    activation = c.options.fused_activation_function
    c.require(activation == "NONE", "the fused activation {} is not supported", activation)
    return c.finish(L2Normalize(), *c.inputs(1))


@converter("LOCAL_RESPONSE_NORMALIZATION", types="float32")
def local_response_normalization(c: Conversion) -> Sequence[Value]:
    op = LocalResponseNormalize(c.options.radius, c.options.bias, c.options.alpha, c.options.beta)
    return c.finish(op, *c.inputs(1))
