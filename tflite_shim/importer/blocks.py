"""Blockwise quantisation: other tensors hold a scale and a zero point for each block of a tensor."""

from __future__ import annotations

import math

import numpy as np

from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.types import Element
from iree_core.compiler.ops.elementwise import Binary, Cast
from iree_core.dtypes import BF16, F32, I8, Array
from iree_core.tuples import NamedTuple
from tflite_shim.file.records import OMITTED
from tflite_shim.importer.conversion import Conversion


class Blocks(NamedTuple):
    """The parameters of a tensor of `shape`. Along each axis they have one element, or one for each block."""

    shape: tuple[int, ...]
    block_shape: tuple[int, ...]
    scales: Array
    zero_points: Array

    def spread(self, parameters: Array, last_step: int = 1) -> Array:
        """So that they broadcast against the tensor, of whose last axis only each `last_step`th index is kept."""
        for axis, (extent, block) in enumerate(zip(self.shape, self.block_shape, strict=True)):
            step = last_step if axis == len(self.shape) - 1 else 1
            if parameters.shape[axis] > 1 and block > step:
                parameters = parameters.take(np.arange(0, extent, step) // block, axis)
        return parameters


def blocks_of(c: Conversion, position: int) -> Blocks | None:
    """Those of one of the operator's inputs, if it has any."""
    stored = c.input_tensor(position).quantization
    if stored is None or stored.blockwise is None:
        return None
    x = c.input(position)
    c.require(x.dtype.kind in "iu" and x.rank > 0, "{} cannot be quantized in blocks", x.type)
    shape, (scales_tensor, zero_points_tensor, size) = tuple(map(c.static, x.shape)), stored.blockwise
    block_shape = stored.block_shape or (*[1] * (x.rank - 1), size)
    c.require(len(block_shape) == x.rank, "the block shape {} does not fit {}", block_shape, x.type)
    is_whole = bool(stored.block_shape) or shape[-1] % size == 0
    c.require(is_whole, "the block size {} does not divide {}", size, x.type)
    counts = tuple(math.ceil(extent / block) for extent, block in zip(shape, block_shape, strict=True))

    def parameters(index: int, role: str) -> Array:
        found = c.scope.value(index)
        if found.constant is None or not (found.dtype.kind in "fiu" or found.dtype == BF16):
            c.fail("the block {} of {} must be constant numbers, got {}", role, x.type, found.type)
        values = c.builder.add(Cast(), found, element=Element(F32)).constant
        assert values is not None
        if not stored.block_shape and values.size == math.prod(counts):
            return values.reshape(counts)
        fits = values.ndim == x.rank and all(n in (1, count) for n, count in zip(values.shape, counts, strict=True))
        c.require(fits, "the block {} {} do not fit the {} blocks of {}", role, found.type, counts, x.type)
        return values

    symmetric = zero_points_tensor == OMITTED
    zero_points = np.zeros((1,) * x.rank, F32) if symmetric else parameters(zero_points_tensor, "zero points")
    return Blocks(shape, block_shape, parameters(scales_tensor, "scales"), zero_points)


def dequantized(c: Conversion, x: Value, blocks: Blocks) -> Value:
    steps = c.builder.add(Cast(), x, element=Element(F32))
    if blocks.zero_points.any():
        steps = c.builder.add(Binary("sub"), steps, Value.of(blocks.spread(blocks.zero_points)))
    return c.builder.add(Binary("mul"), steps, Value.of(blocks.spread(blocks.scales)))


def as_scaled_rows(x: Value, blocks: Blocks) -> tuple[Value, Array] | None:
    """The same values as int8 without zero points, and a scale for each of the equal blocks of each row.

    None if they do not fit. A zero point halfway between two integers fits once the values are doubled.
    """
    depth, scales = blocks.shape[-1], blocks.scales
    if 0 in blocks.shape:
        return None
    if x.dtype != I8 or blocks.zero_points.any():
        factor = 2 if (blocks.zero_points % 1).any() else 1
        if x.constant is None or (blocks.zero_points * factor % 1).any():
            return None
        steps = (x.constant - blocks.spread(blocks.zero_points)) * factor
        if steps.min() < np.iinfo(I8).min or steps.max() > np.iinfo(I8).max:
            return None
        x, scales = Value.of(steps.astype(I8)), scales / np.float32(factor)
    size = depth if scales.shape[-1] == 1 else math.gcd(blocks.block_shape[-1], depth)
    scales = np.broadcast_to(blocks.spread(scales, size), (*blocks.shape[:-1], depth // size))
    return x, np.ascontiguousarray(scales)
