"""Converts between real values and what a tensor stores."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import Array, DType
from tflite_shim.file.records import StoredTensor
from tflite_shim.file.tensor_types import NUMPY_TYPES
from tflite_shim.runtime.details import Details


def tensor_details(tensor: StoredTensor) -> Details:
    """Those of a tensor of the file that the functions here need."""
    stored = tensor.quantization
    has_one_scale = stored is not None and len(stored.scales) == 1
    quantization = (float(stored.scales[0]), int(stored.zero_points.sum())) if stored and has_one_scale else (0.0, 0)
    return {"name": tensor.name, "dtype": NUMPY_TYPES[tensor.type], "quantization": quantization}


def is_quantized(details: Details) -> bool:
    return np.dtype(details["dtype"]).kind in "iu" and details["quantization"][0] != 0


def quantize(real: Array, details: Details) -> Array:
    """Integer tensors without a scale take the values rounded. Both kinds saturate."""
    dtype: DType = np.dtype(details["dtype"])
    if dtype.kind not in "iu":
        with np.errstate(over="ignore"):
            stored = np.asarray(real, dtype)
        if np.any(np.isinf(stored) & np.isfinite(real)):
            raise ValueError(f"input {details['name']!r} is {dtype.name}, which cannot hold values this large")
        return stored
    if np.isnan(real).any():
        raise ValueError(f"input {details['name']!r} is {dtype.name}, which cannot hold NaN")
    scale, zero_point = details["quantization"] if is_quantized(details) else (1, 0)
    limits = np.iinfo(dtype)
    highest = np.floor(np.nextafter(limits.max + 1.0, 0))  # As a float, the largest int64 rounds up and would wrap.
    with np.errstate(over="ignore"):
        steps = np.rint(np.asarray(real, np.float64) / scale) + zero_point
    return np.asarray(np.clip(steps, limits.min, highest), dtype)


def dequantize(stored: Array, details: Details) -> Array:
    real = stored.astype(np.float64)
    if is_quantized(details):
        scale, zero_point = details["quantization"]
        real -= zero_point
        real *= scale
    return np.asarray(real)
