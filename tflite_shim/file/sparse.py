"""Expanding a sparse constant to its dense form."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_shim.file.records import SparseLevel, Sparsity

MAX_DENSE_BYTES = 1 << 28  # A few stored bytes can claim any dense size. Pruned layers are far smaller than this.


def densify(values: NDArray[Any], shape: tuple[int, ...], sparsity: Sparsity) -> NDArray[Any]:
    """Scatter the stored values into a flat array of zeros with as many elements as `shape`."""
    size = math.prod(shape)
    if not 0 < size * values.itemsize <= MAX_DENSE_BYTES:
        raise ValueError(f"the dense form of sparse shape {list(shape)} is empty or above {MAX_DENSE_BYTES} bytes")
    if values.dtype == object:
        raise ValueError("strings cannot be sparse")
    axes = _axes(shape, sparsity)
    positions: NDArray[np.int32] = np.zeros(1, np.int32)
    for axis, level in zip(sparsity.traversal_order, sparsity.levels, strict=True):
        positions = _descend(positions, level, *axes[axis])
    if len(positions) > len(values):
        raise ValueError(f"its sparsity describes {len(positions)} values, but {len(values)} are stored")
    dense = np.zeros(size, values.dtype)
    dense[positions] = values[: len(positions)]
    return dense


def _axes(shape: tuple[int, ...], sparsity: Sparsity) -> list[tuple[int, int]]:
    """The extent and dense stride of every axis: the tensor's own, counted in blocks, then those inside a block."""
    order, block_map, levels = sparsity
    rank = len(shape)
    if sorted(order) != list(range(rank + len(block_map))) or len(levels) != len(order):
        raise ValueError(f"its sparse traversal order does not cover {rank} + {len(block_map)} dimensions")
    if len(set(block_map) & set(range(rank))) != len(block_map):
        raise ValueError(f"its sparse block map must name distinct dimensions below {rank}")
    axes = [(extent, math.prod(shape[axis + 1 :])) for axis, extent in enumerate(shape)]
    for block_axis, axis in enumerate(block_map, rank):
        block = levels[order.index(block_axis)].dense_size
        extent, stride = axes[axis]
        if block <= 0 or extent % block:
            raise ValueError(f"sparse blocks of {block} do not divide a dimension of {extent}")
        axes[axis] = (extent // block, stride * block)
        axes.append((block, stride))
    return axes


def _descend(parents: NDArray[np.int32], level: SparseLevel, extent: int, stride: int) -> NDArray[np.int32]:
    """The dense positions of a level's entries, given those of the level above."""
    if level.segments is None or level.indices is None:
        if level.dense_size != extent:
            raise ValueError(f"a dense level of size {level.dense_size} stands for a dimension of {extent}")
        return np.add.outer(parents, np.arange(extent, dtype=np.int32) * stride).reshape(-1)
    segments = level.segments[: len(parents) + 1].astype(np.int64)
    counts = np.diff(segments)
    if len(segments) <= len(parents) or segments[0] != 0 or segments[-1] > len(level.indices):
        raise ValueError("its sparse segments do not match its rows and indices")
    if np.any((counts < 0) | (counts > extent)):
        raise ValueError(f"a sparse segment has a negative length or more than {extent} entries")
    indices = level.indices[: segments[-1]].astype(np.int32)
    if np.any((indices < 0) | (indices >= extent)):
        raise ValueError(f"a sparse index lies outside its dimension of {extent}")
    return (np.repeat(parents, counts) + indices * stride).astype(np.int32, copy=False)
