"""Operators that search a tensor's elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.movement import moved
from iree_core.dtypes import I32, I64, DType


@frozen
class NonZero(Op):
    """One row of coordinates for each element that is not zero."""

    kernel = "search.non_zero"

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        s.require(x.rank >= 1, "the condition must not be a scalar")
        return TensorType(I64, (s.data_dependent(), x.rank))


@frozen
class CompactNonZero(Op):
    """`NonZero` with room for every element, and the number of rows that it fills."""

    def infer(self, s: Inference, x: TensorType) -> Sequence[TensorType]:
        return TensorType(I64, (x.size, x.rank)), TensorType(I32, ())


@frozen
class Unique(Op):
    """The distinct elements as they first appear, each element's position among them, and their counts."""

    kernel = "grouping.unique"

    def infer(self, s: Inference, x: TensorType) -> Sequence[TensorType]:
        s.require_rank(x, 1)
        positions, count = s.result(x.shape, 1), s.data_dependent()
        s.require_dtype(positions, I32, I64, role="index output")
        return moved(s, (count,), x), positions, positions.with_shape((count,))


@frozen
class CompactUnique(Op):
    """`Unique` with room for every element, and the number of distinct ones."""

    index_dtype: DType

    def infer(self, s: Inference, x: TensorType) -> Sequence[TensorType]:
        return x, *[TensorType(self.index_dtype, x.shape)] * 2, TensorType(I32, ())


@frozen
class Bucketize(Op):
    """Counts, for each element, the boundaries that do not exceed it."""

    kernel = "search.bucketize"
    boundaries: tuple[float, ...]

    def infer(self, s: Inference, x: TensorType) -> TensorType:
        is_sorted = all(low <= high for low, high in itertools.pairwise(self.boundaries))
        s.require(is_sorted, "Expected sorted boundaries, got {}", self.boundaries)
        return TensorType(I32, x.shape)
