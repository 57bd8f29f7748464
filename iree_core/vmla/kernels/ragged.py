"""The row partitions of ragged tensors. The kernels give positions, so they never meet the values themselves."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from iree_core.dtypes import I64, Array
from iree_core.vmla.call import Call, KernelError, kernel, require_moderate
from iree_core.vmla.kernels.sparse import row_coordinates


def checked_splits(splits: Array, count: int) -> Array:
    if not splits.size or splits[0] != 0 or splits[-1] != count or (splits[1:] < splits[:-1]).any():
        raise KernelError(f"the row splits do not rise from 0 to {count}")
    return splits.astype(I64)


def _levels(splits: Sequence[Array], count: int) -> list[Array]:
    counts = [len(each) - 1 for each in splits[1:]] + [count]
    return list(map(checked_splits, splits, counts))


@kernel
def row_numbers(call: Call, splits: Array) -> Array:
    return row_coordinates(np.diff(checked_splits(splits, call.result.shape[0])))[:, 0]


@kernel
def sources(
    call: Call, *partitions: Array, are_splits: tuple[bool, ...], rows: int, count: int, wanted: tuple[int, ...]
) -> Array:
    """For each element of the dense tensor, the number of its value, or else `count`. A negative extent is any."""
    coordinates, shape = np.arange(max(rows, 0))[:, None], [rows]
    for partition, is_splits in zip(partitions, are_splits, strict=True):
        steps = np.diff(partition) if is_splits else np.diff(partition, prepend=0, append=max(len(coordinates) - 1, 0))
        if (steps < 0).any() or (is_splits and len(steps) != len(coordinates)):
            raise KernelError(f"a row partition is not sorted, or does not have {len(coordinates)} rows")
        sizes = steps if is_splits else np.bincount(partition, minlength=len(coordinates))
        if sizes.sum(dtype=np.float64) > max(count, *map(len, partitions)) or len(sizes) != len(coordinates):
            raise KernelError("a row partition speaks of elements that there are not")
        parents, columns = row_coordinates(sizes).T
        coordinates, shape = np.column_stack([coordinates[parents], columns]), [*shape, int(sizes.max(initial=0))]
    if len(coordinates) != count:
        raise KernelError(f"the row partitions hold {len(coordinates)} values, not {count}")
    shape = [found if given < 0 else given for given, found in zip(wanted, shape, strict=True)]
    require_moderate(math.prod(shape))
    numbers, (kept,) = np.full(shape, count, I64), np.nonzero((coordinates < shape).all(axis=1))
    numbers[tuple(coordinates[kept].T)] = kept
    return numbers


@kernel
def coordinates(call: Call, *splits: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Those of each element of values of that shape, and the shape that holds them all."""
    found, extents = np.arange(len(splits[0]) - 1)[:, None], [len(splits[0]) - 1]
    levels = [np.diff(level) for level in _levels(splits, shape[0])]
    for axis in range(len(levels) + len(shape) - 1):
        is_ragged = axis < len(levels)
        sizes = levels[axis] if is_ragged else np.full(len(found), shape[axis - len(levels) + 1])
        parents, columns = row_coordinates(sizes).T
        found = np.column_stack([found[parents], columns])
        extents.append(int(sizes.max(initial=0)) if is_ragged else shape[axis - len(levels) + 1])
    return found.astype(I64), np.array(extents, I64)


@kernel
def gather(call: Call, indices: Array, *splits: Array, count: int) -> list[Array]:
    """The splits of the rows that the indices name, and the numbers of their values."""
    rows, gathered = indices.ravel().astype(I64), []
    if (outside := rows[(rows < 0) | (rows >= len(splits[0]) - 1)]).size:
        raise KernelError(f"gather index out of bounds: {outside[0]} is not in [0, {len(splits[0]) - 1})")
    for level in _levels(splits, count):
        sizes = np.diff(level)[rows]
        require_moderate(sizes.sum())
        parents, columns = row_coordinates(sizes).T
        rows = level[rows][parents] + columns
        gathered.append(np.concatenate([[0], np.cumsum(sizes)]).astype(call.result.dtype))
    return [*gathered, rows]


@kernel
def ranges(call: Call, starts: Array, limits: Array, steps: Array) -> tuple[Array, Array]:
    if not steps.all():
        raise KernelError("a step is zero")
    sizes = np.maximum(np.ceil((limits - starts) / steps), 0)
    require_moderate(sizes.sum())
    rows, columns = row_coordinates(sizes).T
    splits = np.concatenate([[0], np.cumsum(sizes.astype(I64))]).astype(call.result.dtype)
    return splits, (starts[rows] + columns * steps[rows]).astype(starts.dtype)
