"""Searches among a tensor's elements."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import F32, F64, I32, I64, Array
from iree_core.vmla.call import Call, kernel
from iree_core.vmla.kernels import grouping


@kernel
def non_zero(call: Call, x: Array) -> Array:
    return np.argwhere(x).astype(I64)


@kernel
def unique(call: Call, x: Array) -> tuple[Array, Array]:
    """Only stored modules call it."""
    return grouping.unique(call, x)[:2]


@kernel
def bucketize(call: Call, x: Array, *, boundaries: tuple[float, ...]) -> Array:
    compared = F64 if x.dtype == F64 else F32
    return np.asarray(np.searchsorted(np.array(boundaries, compared), x.astype(compared), "right"), I32)
