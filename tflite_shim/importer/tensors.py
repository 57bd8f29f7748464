"""Translates the file's tensors into IR types and constants."""

from __future__ import annotations

from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.vmla import types
from iree_core.vmla.types import Quantization
from tflite_shim.file.constants import constant_array
from tflite_shim.file.records import Tensor

# Sub-byte integers take one byte each in the IR.
_DTYPES = {
    "BOOL": types.BOOL,
    "INT2": types.I8,
    "INT4": types.I8,
    "INT8": types.I8,
    "INT16": types.I16,
    "INT32": types.I32,
    "INT64": types.I64,
    "UINT4": types.U8,
    "UINT8": types.U8,
    "UINT16": types.U16,
    "UINT32": types.U32,
    "UINT64": types.U64,
    "BFLOAT16": types.BF16,
    "FLOAT16": types.F16,
    "FLOAT32": types.F32,
    "FLOAT64": types.F64,
    "COMPLEX64": types.C64,
    "COMPLEX128": types.C128,
    "STRING": types.STRING,
    "RESOURCE": types.RESOURCE,
}


def element_of(tensor: Tensor) -> Element:
    """Only integers keep their quantisation: on other types it is a leftover of calibration."""
    if tensor.type not in _DTYPES:
        raise CompileError(f"Tensor {tensor.name!r} has type {tensor.type}, which is not supported.")
    dtype, stored = _DTYPES[tensor.type], tensor.quantization
    if stored is None or dtype.kind not in "iu" or not len(stored.scales):
        return Element(dtype)
    scales, zero_points = tuple(stored.scales.tolist()), tuple(stored.zero_points.tolist())
    if len(zero_points) == 1:
        zero_points *= len(scales)
    return Element(dtype, Quantization(scales, zero_points, stored.dimension if len(scales) > 1 else 0))


def constant_of(tensor: Tensor) -> Value | None:
    array = constant_array(tensor)
    if array is None:
        return None
    dtype, quant = element_of(tensor)
    return Value.of(array if array.dtype == dtype else array.view(dtype), quant)
