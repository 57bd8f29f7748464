"""Operators that write elements to positions that tensor data decides."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.movement import moved
from iree_core.dtypes import I32, I64, Array

_SYMBOLIC_COMBINERS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "replace": lambda _, update: update,
    "add": operator.add,
    "mul": operator.mul,
    "minimum": dims.minimum,
    "maximum": dims.maximum,
}


@frozen
class Scatter(Op):
    """Starts with the scalar `initial` everywhere, and combines each update, in order, with the slice that its row of
    `indices` names. An index out of range is an error, unless it is negative and `skips_negative` is set.
    """

    kernel = "scatter.scatter"
    shape: Shape
    combine: str
    skips_negative: bool = False

    def infer(self, s: Inference, updates: TensorType, indices: TensorType, initial: TensorType) -> TensorType:
        s.require_dtype(indices, I32, I64, role="indices")
        s.require_rank(indices, 2, role="indices")
        s.require_rank(initial, 0, role="initial value")
        depth = s.static(indices.shape[1])
        s.require(depth <= len(self.shape), "indices of {} elements do not fit the shape {}", depth, self.shape)
        wanted = (indices.shape[0], *self.shape[depth:])
        s.same_shape(updates.shape, wanted, "the updates are {}, expected {}", updates, wanted)
        return moved(s, self.shape, updates, initial)

    def fold_symbolic(
        self, results: Sequence[TensorType], updates: Array, indices: Array, initial: Array
    ) -> Sequence[Array] | None:
        if not dims.is_static(*indices.flat):
            return None
        result = np.full(results[0].static_shape, initial.item(), object)
        combine = np.frompyfunc(_SYMBOLIC_COMBINERS[self.combine], 2, 1)
        for row, index in enumerate(map(tuple, indices)):
            if all(0 <= position < extent for position, extent in zip(index, result.shape, strict=False)):
                result[index] = combine(result[(*index, ...)], updates[row, ...])
            elif not (self.skips_negative and min(index) < 0):
                return None
        return [result]


@frozen
class SetDiagonal(Op):
    """Replaces the main diagonal of each matrix in the last two axes."""

    kernel = "scatter.set_diagonal"

    def infer(self, s: Inference, x: TensorType, diagonal: TensorType) -> TensorType:
        s.require(x.rank >= 2, "the input {} must be at least a matrix", x)
        wanted = dims.product(x.shape[:-2]) * dims.minimum(*x.shape[-2:])
        s.require(dims.equal(diagonal.size, wanted), "the diagonal {} does not fit {}", diagonal, x)
        return moved(s, x.shape, x, diagonal)


@frozen
class ReverseSequence(Op):
    """Reverses the start of `sequence_axis`, as far as the length that belongs to each index of `batch_axis`."""

    kernel = "scatter.reverse_sequence"
    sequence_axis: int
    batch_axis: int

    def infer(self, s: Inference, x: TensorType, lengths: TensorType) -> TensorType:
        axes = {self.sequence_axis, self.batch_axis}
        problem = ("{} and {} are not two axes of {}", self.sequence_axis, self.batch_axis, x)
        s.require(len(axes & set(range(x.rank))) == 2, *problem)
        s.require_dtype(lengths, I32, I64, role="lengths")
        batch = (x.shape[self.batch_axis],)
        s.same_shape(lengths.shape, batch, "the lengths are {}, expected {}", lengths, batch)
        return moved(s, x.shape, x)
