"""The indices of sparse tensors: one row of coordinates for each value."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import I64, Array
from iree_core.vmla.call import Call, KernelError, kernel
from iree_core.vmla.kernels.scatter import flat_positions


def row_coordinates(sizes: Sequence[int] | Array) -> Array:
    """The row and the column of each element of rows of these sizes."""
    counts = np.asarray(sizes, I64)
    rows = np.repeat(np.arange(len(counts)), counts)
    return np.stack([rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]], axis=1)


@kernel
def reshape(call: Call, indices: Array, shape: Array, wanted: Array) -> tuple[Array, Array]:
    size, extents = math.prod(shape.tolist()), wanted.tolist()
    if extents.count(-1) == 1 and 0 not in extents:
        extents[extents.index(-1)] = size // -math.prod(extents)
    if min(extents, default=0) < 0 or math.prod(extents) != size or size > np.iinfo(I64).max:
        raise KernelError(f"cannot reshape {shape.tolist()} to {wanted.tolist()}")
    positions, coordinates = flat_positions(indices, tuple(shape.tolist())), np.empty(call.result.shape, I64)
    for axis in reversed(range(len(extents))):
        positions, coordinates[:, axis] = np.divmod(positions, max(extents[axis], 1))
    return coordinates, np.array(extents, I64)


@kernel
def combine_sets(call: Call, a: Array, b: Array, *, operation: str) -> tuple[Array, Array, Array]:
    """Each row is a set. Gives the results' indices and values, and an empty tensor as long as the largest."""
    combine = {"a-b": operator.sub, "intersection": operator.and_, "union": operator.or_}[operation]
    rows = [sorted(combine(set(a[index].tolist()), set(b[index].tolist()))) for index in np.ndindex(a.shape[:-1])]
    sizes = list(map(len, rows))
    numbers, columns = row_coordinates(sizes).T
    indices = np.stack([*np.unravel_index(numbers, a.shape[:-1]), columns], axis=1)
    return indices, np.array([item for row in rows for item in row], a.dtype), np.empty((max(sizes, default=0), 0), I64)


@kernel
def order(call: Call, indices: Array) -> Array:
    return np.asarray(np.lexsort(indices.T[::-1]), I64)


@kernel
def merge(call: Call, a: Array, b: Array) -> tuple[Array, Array]:
    """The merged indices, and the place among them of each row of `a` and then of `b`.

    As in TensorFlow, only rows that meet share a place: those that are out of order, or repeat, stay so.
    """
    rows_a, rows_b = a.tolist(), b.tolist()
    places_a: list[int] = []
    places_b: list[int] = []
    count = 0
    while len(places_a) < len(rows_a) and len(places_b) < len(rows_b):
        row_a, row_b = rows_a[len(places_a)], rows_b[len(places_b)]
        if row_a <= row_b:
            places_a.append(count)
        if row_b <= row_a:
            places_b.append(count)
        count += 1
    for taken, total in ((places_a, len(a)), (places_b, len(b))):
        left_over = total - len(taken)
        taken.extend(range(count, count + left_over))
        count += left_over
    places, merged = np.array(places_a + places_b, I64), np.empty((count, a.shape[1]), I64)
    merged[places] = np.concatenate([a, b])
    return merged, places


@kernel
def fill_empty_rows(call: Call, indices: Array) -> list[Array]:
    """The new indices, the number of each one's value, which rows were empty, and the new place of each old value.

    The value of a new element is numbered one past the last.
    """
    (count,) = call.results[2].shape
    is_empty = np.bincount(flat_positions(indices[:, :1], (count,)), minlength=count) == 0
    added = np.zeros((is_empty.sum(), indices.shape[1]), I64)
    added[:, 0] = np.flatnonzero(is_empty)
    joined = np.concatenate([indices, added])
    sources = np.argsort(joined[:, 0], kind="stable")
    return [joined[sources], np.minimum(sources, len(indices)), is_empty, np.argsort(sources)[: len(indices)]]
