"""The matrix products of a mixture of experts."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import F32, F64, NIBBLES, Array, unpack_nibbles
from iree_core.vmla.call import Call, KernelError, kernel


@kernel
def product(
    call: Call, x: Array, experts: Array, weights: Array, scales: Array | None, *, routes_per_row: int
) -> Array:
    if ((experts < 0) | (experts >= weights.shape[1])).any():
        raise KernelError("an expert index is out of range")
    result = np.empty(call.result.shape, F32)
    for expert in np.unique(experts):
        matrix = unpack_nibbles(weights[:, expert]) if weights.dtype == NIBBLES else weights[:, expert]
        if scales is not None:
            matrix = matrix * np.repeat(scales[:, expert], matrix.shape[1] // scales.shape[2], axis=1)
        routes = np.flatnonzero(experts == expert)
        result[routes] = x[routes // routes_per_row].astype(F64) @ matrix.T
    return result
