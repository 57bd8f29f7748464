"""Translates the file's tensors into IR types and constants."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.ir.checks import CompileError
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.dtypes import BF16, RESOURCE, STRING, DType
from iree_core.vmla.types import Quantization
from tflite_shim.file.constants import constant_array
from tflite_shim.file.records import StoredTensor
from tflite_shim.file.tensor_types import NUMPY_TYPES

_UNSUPPORTED = ("FLOAT8_E4M3FN", "FLOAT8_E5M2", "VARIANT")
_DTYPES: dict[str, DType] = {name: np.dtype(held) for name, held in NUMPY_TYPES.items() if name not in _UNSUPPORTED}
_DTYPES |= {"BFLOAT16": BF16, "STRING": STRING, "RESOURCE": RESOURCE}


def element_of(tensor: StoredTensor) -> Element:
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


def constant_of(tensor: StoredTensor) -> Value | None:
    array = constant_array(tensor)
    if array is None:
        return None
    dtype, quant = element_of(tensor)
    return Value.of(array if array.dtype == dtype else array.view(dtype), quant)
