"""Pools over height and width."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import Array
from iree_core.vmla import fixed_point
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.windows import Window, axis_taps


@kernel
def pool(call: Call, x: Array, *, kind: str, windows: Sequence[Window], bounds: tuple[float, float]) -> Array:
    result, is_float = call.result, x.dtype.kind == "f"
    if kind == "max":
        lowest = -np.inf if is_float else np.iinfo(x.dtype).min
        pooled = _reduce_windows(np.fmax, x, lowest, windows, result.shape)
    else:
        wide = x.astype(np.float64 if is_float else np.int64)
        sums = _reduce_windows(np.add, wide * wide if kind == "l2" else wide, 0, windows, result.shape)
        counts = _reduce_windows(np.add, np.ones((1, *x.shape[1:-1], 1), np.int64), 0, windows, result.shape)
        if is_float:
            pooled = np.sqrt(sums / counts) if kind == "l2" else sums / counts
        else:
            pooled = np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
    if not is_float:
        bounds = fixed_point.activation_range(bounds, x.dtype, result.scale or 1.0, result.zero_point)
    return np.asarray(np.clip(pooled, *bounds), x.dtype)


@kernel
def max_pool_with_argmax(call: Call, x: Array, *, windows: Sequence[Window]) -> tuple[Array, Array]:
    # A tap in the padding reads the nearest pixel.
    rows, columns = (
        np.clip(np.arange(outputs)[:, None] * stride + np.arange(size) - before, 0, inputs - 1)
        for (size, stride, _, before, _), inputs, outputs in zip(
            windows, x.shape[1:3], call.result.shape[1:3], strict=True
        )
    )
    taps = x[:, rows[:, None, None, :], columns[None, :, :, None]]
    taps = taps.reshape(*taps.shape[:3], rows.shape[1] * columns.shape[1], x.shape[-1])
    return taps.max(axis=3), taps.argmax(axis=3).astype(np.uint32).view(call.results[1].dtype)


@kernel
def max_unpool(call: Call, x: Array, indices: Array, *, size: tuple[int, int]) -> Array:
    rows, columns = size
    numbers = indices.view(np.uint32)
    if numbers.max(initial=0) >= rows * columns:
        raise KernelError(f"index {numbers.max()} is outside a window of {rows} by {columns}")
    taps = np.arange(rows * columns).reshape(columns, rows).T[:, None, :, None]
    spread = np.where(numbers[:, :, None, :, None] == taps, x[:, :, None, :, None], np.float32(0))
    return spread.reshape(call.result.shape)


def _reduce_windows(
    combine: np.ufunc, x: Array, initial: float | np.generic, windows: Sequence[Window], shape: Sequence[int]
) -> Array:
    for axis, window in enumerate(windows, 1):
        source = np.moveaxis(x, axis, 0)
        reduced = np.full((shape[axis], *source.shape[1:]), initial, x.dtype)
        for _, strided, dense in axis_taps(window, len(source), len(reduced)):
            combine(reduced[dense], source[strided], out=reduced[dense])
        x = np.moveaxis(reduced, 0, axis)
    return x
