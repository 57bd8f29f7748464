"""The Walsh-Hadamard transform."""

from __future__ import annotations

import math

import numpy as np

from iree_core.dtypes import Array
from iree_core.vmla.call import Call, kernel


@kernel
def rotate(call: Call, x: Array, *, size: int) -> Array:
    for stage in range(size.bit_length() - 1):
        low, high = x.reshape(-1, 2, 1 << stage).swapaxes(0, 1)
        x = np.stack([low + high, low - high], axis=1)
    return np.asarray(x.reshape(call.result.shape) * (np.float32(1) / np.float32(math.sqrt(size))))
