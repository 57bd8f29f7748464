"""Transposes, slices, concatenation, padding and broadcasting."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import Array
from iree_core.vmla.call import Call, kernel


def strided_window(x: Array, starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> Array:
    """A view of `x`."""
    index = []
    for start, size, step in zip(starts, sizes, steps, strict=True):
        stop = start + size * step
        index.append(slice(start, stop if stop >= 0 else None, step) if size else slice(0))
    window: Array = x[(*index, ...)]
    return window


@kernel
def transpose(call: Call, x: Array, *, permutation: tuple[int, ...]) -> Array:
    return x.transpose(permutation)


@kernel
def strided_slice(
    call: Call, x: Array, *, starts: tuple[int, ...], sizes: tuple[int, ...], steps: tuple[int, ...]
) -> Array:
    return strided_window(x, starts, sizes, steps)


@kernel
def concatenate(call: Call, *parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@kernel
def pad(call: Call, x: Array, value: Array, *, paddings: tuple[tuple[int, int], ...]) -> Array:
    padded = np.broadcast_to(value, call.result.shape).copy()
    strided_window(padded, [before for before, _ in paddings], x.shape, [1] * x.ndim)[...] = x
    return padded


@kernel
def mirror_pad(call: Call, x: Array, *, paddings: tuple[tuple[int, int], ...], symmetric: bool) -> Array:
    return np.pad(x, paddings, "symmetric" if symmetric else "reflect") if paddings else x


@kernel
def broadcast(call: Call, x: Array, *, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(x, shape).copy()
