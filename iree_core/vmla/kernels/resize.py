"""Resampling of images, laid out as [batch, height, width, channels]."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import F32, U8, Array
from iree_core.tuples import NamedTuple
from iree_core.vmla import fixed_point
from iree_core.vmla.call import Call, kernel

_FRACTION_BITS = 10
_HALF = np.float32(0.5)


class _Tap(NamedTuple):
    """For each output position along one axis, an input position and its weight."""

    positions: Array
    weights: Array


def _spans(source: int, target: int, align_corners: bool) -> tuple[int, int]:
    """The lengths of input and output that are stretched onto each other."""
    return (source - 1, target - 1) if align_corners and target > 1 else (source, target)


def _coordinates(source: int, target: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    over, under = map(np.float32, _spans(source, target, align_corners))
    places = np.arange(target, dtype=F32)
    return np.asarray((places + _HALF if half_pixel_centers else places) * (over / under))


@kernel
def nearest(call: Call, x: Array, *, size: tuple[int, int], align_corners: bool, half_pixel_centers: bool) -> Array:
    for axis, target in enumerate(size, 1):
        exact = _coordinates(x.shape[axis], target, align_corners, half_pixel_centers)
        positions = fixed_point.widen(fixed_point.round_half_away(exact) if align_corners else np.floor(exact))
        x = x.take(np.minimum(positions, x.shape[axis] - 1), axis=axis)
    return x


def _float_taps(source: int, target: int, align_corners: bool, half_pixel_centers: bool) -> tuple[_Tap, _Tap]:
    exact = _coordinates(source, target, align_corners, half_pixel_centers)
    exact = exact - _HALF if half_pixel_centers else exact
    low, high = (np.clip(fixed_point.widen(whole), 0, source - 1) for whole in (np.floor(exact), np.ceil(exact)))
    fraction = exact - low.astype(F32)
    return _Tap(low, 1 - fraction), _Tap(high, fraction)


def _integer_taps(source: int, target: int, align_corners: bool, half_pixel_centers: bool) -> tuple[_Tap, _Tap]:
    one = 1 << _FRACTION_BITS
    over, under = _spans(source, target, align_corners)
    step = (one * over + under // 2) // under
    exact = np.arange(target, dtype=np.int64) * step + (step // 2 - one // 2 if half_pixel_centers else 0)
    low, high = (np.clip(value >> _FRACTION_BITS, 0, source - 1) for value in (exact, exact + one - 1))
    fraction = exact - low * one
    return _Tap(low, one - fraction), _Tap(high, fraction)


@kernel
def bilinear(call: Call, x: Array, *, size: tuple[int, int], align_corners: bool, half_pixel_centers: bool) -> Array:
    in_float = x.dtype in (F32, U8)
    taps = _float_taps if in_float else _integer_taps
    rows, columns = (taps(x.shape[axis], size[axis - 1], align_corners, half_pixel_centers) for axis in (1, 2))
    total = np.zeros(call.result.shape, F32 if in_float else np.int64)
    for column in columns:
        for row in rows:
            corner = x.take(row.positions, axis=1) * row.weights[:, None, None]
            total += corner.take(column.positions, axis=2) * column.weights[:, None]
    if in_float:
        return total if x.dtype == F32 else fixed_point.saturate(np.trunc(total + _HALF), U8)
    return fixed_point.saturate(fixed_point.rounding_shift_right(total, 2 * _FRACTION_BITS), x.dtype)
