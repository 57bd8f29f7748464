"""Gathers, windows at run-time positions, one-hot encoding and ranges."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import NIBBLES, Array, unpack_nibbles
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.kernels.movement import strided_window

Starts = tuple[tuple[int, int, int], ...]
_MAX_RANGE_LENGTH = 2**31 - 1


def _checked(indices: Array, extent: int, action: str) -> Array:
    wide = indices.astype(np.int64)
    is_outside = wide.view(np.uint64) >= extent
    if np.count_nonzero(is_outside):
        raise KernelError(f"{action} index out of bounds: {wide[is_outside][0]} is not in [0, {extent})")
    return wide


@kernel
def gather(call: Call, x: Array, indices: Array, *, axis: int, batch_dims: int) -> Array:
    indices = _checked(indices, x.shape[axis], "gather")
    if not batch_dims:
        return x.take(indices.ravel(), axis).reshape(call.result.shape)
    batch = math.prod(x.shape[:batch_dims])
    tables = x.reshape(batch, math.prod(x.shape[batch_dims:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))
    picks = indices.reshape(batch, math.prod(indices.shape[batch_dims:]))
    taken: Array = tables[np.arange(batch)[:, None], :, picks]
    return taken.swapaxes(1, 2).reshape(call.result.shape)


@kernel
def gather_nd(call: Call, x: Array, indices: Array) -> Array:
    depth = indices.shape[-1]
    rows = np.zeros(indices.shape[:-1], np.int64)
    for axis in range(depth):
        rows = rows * x.shape[axis] + _checked(indices[..., axis], x.shape[axis], "gather_nd")
    table = x.reshape(math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))
    taken: Array = table[rows.reshape(-1)]
    return taken.reshape(call.result.shape)


@kernel
def scaled_gather(call: Call, table: Array, indices: Array, scales: Array) -> Array:
    indices = _checked(indices, len(table), "gather")
    steps = unpack_nibbles(table[indices]) if table.dtype == NIBBLES else table[indices]
    if scales.shape != (1, 1):
        scales = scales[indices].repeat(steps.shape[1] // scales.shape[1], axis=1)
    rows: Array = steps.astype(np.float32) * scales
    return rows.astype(call.result.dtype)


def _window(x: Array, origin: Sequence[int], sizes: Sequence[int], indices: Array, starts: Starts, how: str) -> Array:
    corner = list(origin)
    for axis, element, offset in starts:
        start, extent = int(indices.flat[element]) + offset, x.shape[axis]
        if how == "clamp":
            start = min(max(start, 0), extent - sizes[axis])
        elif how == "wrap" and start < 0:
            start += extent
        if not 0 <= start <= extent - sizes[axis]:
            raise KernelError(f"slice index out of bounds: {sizes[axis]} elements at {start} of {extent}")
        corner[axis] = start
    return strided_window(x, corner, sizes, [1] * x.ndim)


@kernel
def dynamic_slice(
    call: Call,
    x: Array,
    indices: Array,
    *,
    origin: tuple[int, ...],
    sizes: tuple[int, ...],
    starts: Starts,
    overrun: str,
) -> Array:
    return _window(x, origin, sizes, indices, starts, overrun)


@kernel
def dynamic_update_slice(call: Call, x: Array, update: Array, indices: Array, *, starts: Starts, overrun: str) -> Array:
    updated = x.copy()
    _window(updated, [0] * x.ndim, update.shape, indices, starts, overrun)[...] = update
    return updated


@kernel
def one_hot(call: Call, indices: Array, on: Array, off: Array, *, depth: int, axis: int) -> Array:
    hits = indices.astype(np.int32)[..., None] == np.arange(depth)  # LiteRT narrows 64-bit indices.
    return np.where(np.moveaxis(hits, -1, axis), on, off)


@kernel
def iota(call: Call, *, start: int, step: int, count: int) -> Array:
    return (np.arange(count, dtype=np.int64) * step + start).astype(call.result.dtype)


def float_range_length(start: Array, limit: Array, step: Array) -> int:
    if not ((step > 0 and start <= limit) or (step < 0 and start >= limit)):
        raise KernelError(f"steps of {step} do not lead from {start} to {limit}")
    with np.errstate(all="ignore"):
        length = float(np.ceil(np.abs((limit - start) / step)))
    if not length <= _MAX_RANGE_LENGTH:
        raise KernelError(f"there are too many steps of {step} from {start} to {limit}")
    return int(length)


@kernel
def float_range(call: Call, start: Array, limit: Array, step: Array, *, count: int | None) -> Array:
    """LiteRT adds the steps up one by one, and so gathers their rounding errors."""
    terms = np.full(float_range_length(start, limit, step) if count is None else count, step)
    terms[:1] = start
    return np.cumsum(terms, dtype=terms.dtype)
