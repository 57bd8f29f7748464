"""Distances between tensors."""

from __future__ import annotations

import math

import numpy as np

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple

FLOAT_FLOOR = 1e-4
"""The share of a float tensor's largest magnitude that another order of summation may cost."""

_TOP_K = 5


class Distance(NamedTuple):
    largest: float
    rms: float


def is_numeric_pair(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype and a.dtype.kind not in "SUO"


def gaps(a: Array, b: Array) -> Array:
    """Absolute differences: zero where both are NaN or the same infinity, infinite where nothing can be subtracted."""
    if not is_numeric_pair(a, b):
        strings = a.dtype.kind in "SUO" and b.dtype.kind in "SUO"
        return np.array(0.0 if strings and a.shape == b.shape and a.tolist() == b.tolist() else math.inf)
    with np.errstate(invalid="ignore"):
        differences = np.nan_to_num(np.abs(_widened(a) - _widened(b)), nan=math.inf, posinf=math.inf)
    # Integers past 2**53 can differ and still subtract to zero.
    differences = np.maximum(differences, 1.0 if a.dtype.kind in "iu" else 0.0)
    return np.where((a == b) | ((a != a) & (b != b)), 0.0, differences)


def largest_gap(a: Array, b: Array) -> float:
    """That of `gaps`, but quickly, as each of many samples needs it."""
    if is_numeric_pair(a, b) and a.size and (a.dtype.kind == "f" or (a.dtype.kind in "iu" and a.itemsize <= 2)):
        with np.errstate(invalid="ignore", over="ignore"):
            differences = np.subtract(a, b, dtype=np.result_type(a, np.float32))
        if math.isfinite(largest := max(float(differences.max()), -float(differences.min()))):
            return abs(largest)
    return float(gaps(a, b).max(initial=0))


def distance(a: Array, b: Array) -> Distance:
    found = gaps(a, b)
    with np.errstate(over="ignore"):
        return Distance(float(found.max(initial=0)), math.sqrt(np.square(found).sum() / max(found.size, 1)))


def magnitudes(a: Array) -> Array:
    """Absolute values, with zero for what is not a finite number."""
    return np.zeros(a.shape) if a.dtype.kind in "SUO" else np.nan_to_num(np.abs(_widened(a)), nan=0, posinf=0)


def rounding_floor(a: Array, step: float) -> float:
    """What rounding alone explains: one `step`, which is zero unless `a` is or just was quantised, or float noise."""
    if a.dtype.kind not in "fc":
        return step
    noise = max(FLOAT_FLOOR, 2 * float(np.finfo(a.dtype).eps))
    return max(1.001 * step, noise * float(magnitudes(a).max(initial=0)))


def value_range(a: Array) -> float | None:
    """From the least finite number to the greatest."""
    finite = a[np.isfinite(a)] if a.dtype.kind in "fiu" else np.empty(0)
    return float(finite.max()) - float(finite.min()) if finite.size else None


def cosine(a: Array, b: Array) -> float | None:
    """Of the finite elements. None if either has no direction."""
    finite = np.isfinite(a) & np.isfinite(b)
    a, b = a[finite], b[finite]
    norms = float(np.linalg.norm(a) * np.linalg.norm(b))
    return min(float(np.vdot(a, b).real) / norms, 1.0) if 0 < norms < math.inf else None


def top_k_agreement(ours: Array, theirs: Array) -> float | None:
    """The share of our top classes that are among TFLite's, where a tie with its last counts."""
    if ours.ndim == 0 or ours.shape[-1] < 2 or not ours.size or ours.dtype.kind == "c":
        return None
    k = min(_TOP_K, ours.shape[-1] // 2)
    chosen = np.take_along_axis(theirs, np.argpartition(ours, -k)[..., -k:], -1)
    return float(np.mean(~(chosen < np.partition(theirs, -k)[..., -k, np.newaxis])))


def _widened(a: Array) -> Array:
    return a.astype(np.complex128 if a.dtype.kind == "c" else np.float64)
