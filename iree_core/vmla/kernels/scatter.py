"""Scatters, segment sums, diagonals and reversals of sequences."""

from __future__ import annotations

import math

import numpy as np

from iree_core.dtypes import Array
from iree_core.vmla.call import Call, KernelError, kernel

COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
}


def flat_positions(indices: Array, extents: tuple[int, ...]) -> Array:
    """The row-major position that each row of `indices` names."""
    outside = ((indices < 0) | (indices >= np.array(extents, np.int64))).any(axis=1)
    if outside.any():
        raise KernelError(f"index out of bounds: {indices[outside][0].tolist()} is not within {list(extents)}")
    positions = np.zeros(len(indices), np.int64)
    for axis, extent in enumerate(extents):
        positions = positions * extent + indices[:, axis]
    return positions


def combine_at(target: Array, positions: Array, updates: Array, combine: str) -> None:
    """Applies the updates in order, also where positions repeat."""
    if combine == "replace":
        target[positions] = updates
    else:
        # LiteRT's comparisons pass over an update that is NaN.
        {**COMBINERS, "minimum": np.fmin, "maximum": np.fmax}[combine].at(target, positions, updates)


@kernel
def scatter(
    call: Call,
    updates: Array,
    indices: Array,
    initial: Array,
    *,
    shape: tuple[int, ...],
    combine: str,
    skips_negative: bool,
) -> Array:
    if skips_negative:
        kept = (indices >= 0).all(axis=1)
        updates, indices = updates[kept], indices[kept]
    indexed = shape[: indices.shape[1]]
    slices = np.full((math.prod(indexed), *updates.shape[1:]), initial)
    combine_at(slices, flat_positions(indices, indexed), updates, combine)
    return slices.reshape(shape)


@kernel
def segment_sum(call: Call, x: Array, ids: Array) -> Array:
    """Only stored modules call it."""
    steps = np.diff(ids.astype(np.int64), prepend=-1)
    if (wrong := ids[(steps < 0) | (steps > 1) | (ids < 0)]).size:
        raise KernelError(f"segment ids must count up from 0 without gaps, but {wrong[0]} does not")
    sums = np.zeros((steps.sum(), *x.shape[1:]), x.dtype)
    combine_at(sums, ids, x, "add")
    return sums


@kernel
def set_diagonal(call: Call, x: Array, diagonal: Array) -> Array:
    result, along = x.copy(), np.arange(min(x.shape[-2:]))
    result[..., along, along] = diagonal.reshape(*x.shape[:-2], len(along))
    return result


@kernel
def reverse_sequence(call: Call, x: Array, lengths: Array, *, sequence_axis: int, batch_axis: int) -> Array:
    extent = x.shape[sequence_axis]
    if (lengths > extent).any():
        raise KernelError(f"the sequence length {lengths.max()} exceeds the extent {extent}")
    steps, ends = np.arange(extent), lengths[:, None].astype(np.int64)
    sources = np.where(steps < ends, ends - 1 - steps, steps)
    sequences = np.moveaxis(x, (batch_axis, sequence_axis), (0, 1))
    return np.moveaxis(sequences[np.arange(len(lengths))[:, None], sources], (0, 1), (batch_axis, sequence_axis))
