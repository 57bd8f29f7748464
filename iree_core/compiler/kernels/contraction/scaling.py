"""Scales float weights so that they can be rounded to 16 bits, and tells which should not be."""

from __future__ import annotations

import numpy as np

from iree_core.compiler.kernels.contraction.narrowing import NORMS
from iree_core.dtypes import F32, F64, Array, DType
from iree_core.tuples import NamedTuple

_MOST_UNEVEN = 8  # Between the weights that two elements of a row meet, before the elements are balanced.
_LEAST_BALANCE, _LEAST_UNIT = 2.0**-100, 1e-30
_LEAST_NORM, _MOST_NORM = 1e-20, 1e20  # Training leaves dead columns below the first, and they have no say.
_LEAST_SPREAD = 0.08  # Over how much of a row a column reaches: 0.64 for normal weights, 0.15 for pruned ones.
_SAMPLED_COLUMNS = 64


class Scaling(NamedTuple):
    """A narrow weight is `weight / balance[run, element] / units[column]`, and rows are multiplied by the `balance`."""

    units: Array
    balance: Array | None


def scaling_for(weights: Array, dtype: DType) -> Scaling | None:
    """For `[column][run][element]` weights. None if they need float32.

    A row's error is a share of its norm. Where large elements meet small weights, as unscaled features or the
    outliers of a transformer do, the balance keeps them from drowning the others. It cannot help a column that picks
    a few elements, as that of a filter bank does, so such layers are refused.
    """
    rows = weights.reshape(len(weights), -1)
    squares = np.einsum("ce,ce->c", rows, rows, dtype=F64)
    used = squares > _LEAST_NORM**2
    if not used.any() or not squares.max() < _MOST_NORM**2:
        return None
    shares = np.einsum("ce,ce,c->e", rows, rows, 1 / np.where(used, squares, np.inf), dtype=F64)
    balance = np.maximum(np.sqrt(shares / shares.max()), _LEAST_BALANCE).astype(F32)
    rows = rows / balance if is_uneven(balance) else rows
    if _spread(rows[np.flatnonzero(used)[:: used.sum() // _SAMPLED_COLUMNS + 1]]) < _LEAST_SPREAD:
        return None
    return Scaling(units_of(rows, dtype), balance.reshape(weights.shape[1:]) if is_uneven(balance) else None)


def is_uneven(balance: Array) -> bool:
    """Whether it is worth a multiplication. Its largest element is one."""
    return bool(balance.min() * _MOST_UNEVEN < 1)


def units_of(columns: Array, dtype: DType) -> Array:
    """The finest with which each of these rows of weights keeps its norm and its elements within the limits."""
    norms, limits = np.sqrt(np.einsum("ce,ce->c", columns, columns, dtype=F64)), NORMS[dtype]
    peaks = np.maximum(columns.max(axis=1), -columns.min(axis=1))
    return np.asarray(np.maximum(np.maximum(norms / limits.column, peaks / limits.largest), _LEAST_UNIT), F32)


def narrowed(weights: Array, units: Array, balance: Array | None, dtype: DType) -> Array:
    values = (weights if balance is None else weights / balance) / units[:, None, None]
    return np.asarray(values if dtype.kind == "f" else np.rint(values), dtype)


def _spread(columns: Array) -> float:
    magnitudes = np.abs(columns, dtype=F64)
    return float(np.median(magnitudes.mean(axis=1) ** 2 / np.square(magnitudes).mean(axis=1)))
