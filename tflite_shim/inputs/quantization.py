"""Converts between real values and what a tensor stores."""

from __future__ import annotations

import numpy as np

from iree_core.vmla.types import Array, DType
from tflite_shim.runtime.details import Details


def is_quantized(details: Details) -> bool:
    return np.dtype(details["dtype"]).kind in "iu" and details["quantization"][0] != 0


def quantize(real: Array, details: Details) -> Array:
    """Integer tensors without a scale take the values rounded. Both kinds saturate."""
    dtype: DType = np.dtype(details["dtype"])
    if dtype.kind in "iu":
        scale, zero_point = details["quantization"] if is_quantized(details) else (1, 0)
        real = np.clip(np.rint(real / scale) + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(real, dtype)


def dequantize(stored: Array, details: Details) -> Array:
    scale, zero_point = details["quantization"] if is_quantized(details) else (1, 0)
    return np.asarray((stored.astype(np.float64) - zero_point) * scale)
