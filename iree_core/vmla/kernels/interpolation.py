"""Reads images between their pixels."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import I64, Array
from iree_core.vmla.call import Call, KernelError, kernel


@kernel
def bilinear(call: Call, images: Array, numbers: Array, y: Array, x: Array, fill: Array, *, fades: bool) -> Array:
    batch, height, width, _ = images.shape
    if ((numbers < 0) | (numbers >= batch)).any():
        raise KernelError("the number of an image is out of range")
    if fades:
        near = (y > -1) & (y < height) & (x > -1) & (x < width)
    else:
        near = (y >= 0) & (y <= height - 1) & (x >= 0) & (x <= width - 1)
    numbers, y, x = numbers[near], y[near], x[near]
    framed = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=fill)

    def along(row: Array) -> Array:
        left, right = (framed[numbers, row.astype(I64) + 1, at.astype(I64) + 1] for at in (np.floor(x), np.ceil(x)))
        return np.asarray(left + (right - left) * (x - np.floor(x))[:, None])

    top, bottom, result = along(np.floor(y)), along(np.ceil(y)), np.full(call.result.shape, fill)
    result[near] = top + (bottom - top) * (y - np.floor(y))[:, None]
    return result
