"""Converts between real values and what a tensor stores."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import Array, DType
from tflite_shim.runtime.inspection.details import Details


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
    scale, zero_point = details["quantization"] if is_quantized(details) else (1, 0)
    return np.asarray((stored.astype(np.float64) - zero_point) * scale)
