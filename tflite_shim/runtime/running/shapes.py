"""Checks the shapes that a user asks for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tflite_shim.runtime.loading.interface import Shape, TensorInfo

_MAX_EXTENT = 2**31 - 1


def checked_shape(size: Any) -> Shape:
    array = np.array(size, np.int64)
    if array.ndim != 1:
        raise ValueError(f"Shape should be 1D instead of {array.ndim}.")
    shape = tuple(array.tolist())
    if not all(0 <= extent <= _MAX_EXTENT for extent in shape) or math.prod(shape) >= 2**63:
        raise RuntimeError(f"BytesRequired number of elements overflowed for the shape {list(shape)}.")
    return shape


def check_strictly(info: TensorInfo, present: Shape, shape: Shape) -> None:
    if len(shape) != len(present):
        raise RuntimeError(f"tensor->dims->size != dims.size() ({len(present)} != {len(shape)})")
    for axis, (allowed, wanted) in enumerate(zip(info.shape_signature or present, shape, strict=False)):
        if allowed not in (-1, wanted):
            raise RuntimeError(
                f"Attempting to resize dimension {axis} of tensor {info.number} with value {allowed} to {wanted}. "
                "ResizeInputTensorStrict only allows mutating unknown dimensions identified by -1."
            )
