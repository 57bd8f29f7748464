"""StableHLO's window reduction, gather and scatter."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import I64, Array
from iree_core.vmla.call import Call, kernel
from iree_core.vmla.kernels.movement import strided_window
from iree_core.vmla.kernels.scatter import COMBINERS, combine_at


@kernel
def reduce_window(
    call: Call,
    x: Array,
    initial: Array,
    *,
    combine: str,
    sizes: tuple[int, ...],
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
) -> Array:
    result = np.full(call.result.shape, initial)
    for tap in np.ndindex(sizes) if result.size else ():
        corner = [position * dilation for position, dilation in zip(tap, dilations, strict=True)]
        COMBINERS[combine](result, strided_window(x, corner, result.shape, strides), out=result)
    return result


@kernel
def gather_windows(
    call: Call, x: Array, indices: Array, *, indexed_axes: tuple[int, ...], sizes: tuple[int, ...]
) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(x, sizes)
    starts = [np.zeros(indices.shape[:-1], I64)] * x.ndim
    for column, axis in enumerate(indexed_axes):
        starts[axis] = np.clip(indices[..., column], 0, x.shape[axis] - sizes[axis])
    return np.broadcast_to(windows[tuple(starts)], call.result.shape)


@kernel
def scatter_windows(
    call: Call,
    x: Array,
    indices: Array,
    updates: Array,
    *,
    combine: str,
    indexed_axes: tuple[int, ...],
    window_axes: tuple[int, ...],
    inserted_axes: tuple[int, ...],
) -> Array:
    grid = np.indices(updates.shape, I64, sparse=True)
    offsets = dict(zip(sorted(set(range(x.ndim)) - set(inserted_axes)), window_axes, strict=True))
    starts = dict(zip(indexed_axes, np.moveaxis(indices.astype(I64), -1, 0), strict=True))
    positions, inside = np.zeros(updates.shape, I64), np.ones(updates.shape, bool)
    for axis, extent in enumerate(x.shape):
        along = np.expand_dims(starts[axis], window_axes) if axis in starts else 0
        along = along + (grid[offsets[axis]] if axis in offsets else 0)
        positions, inside = positions * extent + along, inside & (along >= 0) & (along < extent)
    result = x.flatten()
    combine_at(result, positions[inside], updates[inside], combine)
    return result.reshape(x.shape)
