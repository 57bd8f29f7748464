"""Searches for equal elements, of any type."""

from __future__ import annotations

import numpy as np

from iree_core.dtypes import I64, Array
from iree_core.vmla.call import Call, KernelError, kernel


@kernel
def unique(call: Call, x: Array) -> tuple[Array, Array, Array]:
    """The distinct elements in order of appearance, each element's number among them, and their counts."""
    _, first, inverse, counts = np.unique(
        x, return_index=True, return_inverse=True, return_counts=True, equal_nan=False
    )
    order, index = np.argsort(first), call.results[1].dtype
    return x[first[order]], np.argsort(order)[inverse].astype(index), counts[order].astype(index)


@kernel
def distinct_rows(call: Call, matrix: Array) -> tuple[Array, Array]:
    rows, inverse = np.unique(matrix, axis=0, return_inverse=True)
    return rows, inverse.ravel().astype(I64)


@kernel
def difference(call: Call, x: Array, unwanted: Array) -> Array:
    dropped = set(unwanted.tolist())
    return np.array([place for place, item in enumerate(x.tolist()) if item not in dropped], call.result.dtype)


@kernel
def search_sorted(call: Call, rows: Array, values: Array, *, after_equals: bool) -> Array:
    places = [np.searchsorted(*pair, "right" if after_equals else "left") for pair in zip(rows, values, strict=True)]
    found = np.array(places, call.result.dtype).reshape(values.shape)
    return (
        found if after_equals else np.where(values != values, 0, found).astype(found.dtype)
    )  # Nothing is below a NaN.


@kernel
def require_distinct(call: Call, rows: Array) -> None:
    if len(np.unique(rows)) < len(rows):
        raise KernelError("a row is updated twice in one step, which is not supported")
