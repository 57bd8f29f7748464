"""The operands and the arithmetic that the attention kernels share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from iree_core.compiler.codegen import elementary
from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Value
from iree_core.compiler.codegen.dtypes import DType, f32, u8
from iree_core.compiler.codegen.kernel import Extent, Kernel
from iree_core.compiler.ops.attention import Masking


class Matrix(NamedTuple):
    start: Pointer
    row_stride: Index
    column_stride: Index

    def row(self, index: Index) -> Pointer:
        return self.start + index * self.row_stride

    def transposed(self) -> Matrix:
        return Matrix(self.start, self.column_stride, self.row_stride)


class Matrices(NamedTuple):
    """A `Stack`, as a kernel knows it."""

    offset: Extent
    batch: tuple[tuple[Extent, Extent], ...]
    row_stride: Extent
    column_stride: Extent

    def select(self, k: Builder, base: Pointer, index: Value) -> Matrix:
        start = base + k.extent(self.offset)
        for extent, stride in reversed(self.batch[1:]):
            outer = index.truncated_quotient(k.extent(extent))
            start, index = start + (index - outer * k.extent(extent)) * k.extent(stride), outer
        if self.batch:
            start += index * k.extent(self.batch[0][1])
        return Matrix(start, k.extent(self.row_stride), k.extent(self.column_stride))


@dataclass(frozen=True)
class AttentionKernel(Kernel):
    """The fields and bindings are those of `Attention`. Workgroup axis 0 picks queries, and axis 1 the head.

    The rows of the queries, the mask and the result are consecutive elements.
    """

    queries: Extent
    keys: Extent
    depth: int
    value_depth: int
    stacks: tuple[Matrices, ...]
    scale: float
    beta: float
    value_scale: float
    masking: Masking | None

    def matrix(self, k: Builder, binding: int, dtype: DType = f32) -> Matrix:
        binding %= len(self.stacks)
        return self.stacks[binding].select(k, k.binding(binding, dtype), k.workgroup(1))

    def mask(self, k: Builder) -> Matrix | None:
        return self.masking and self.matrix(k, 3, f32 if self.masking.mode == "add" else u8)

    def masked(self, k: Builder, scores: Value, mask: Value) -> Value:
        """`mask` has been converted to float."""
        assert self.masking is not None
        if self.masking.mode == "add":
            return scores + mask
        return k.select(mask != 0 if self.masking.mode == "keep" else mask == 0, scores, self.masking.fill)

    def power(self, k: Builder, scores: Value, largest: Value) -> Value:
        difference = scores - largest
        return elementary.exp_nonpositive(k, difference if self.beta == 1 else difference * self.beta)

    def factor(self, k: Builder, total: Value) -> Value:
        """What normalises the result. The powers total less than one only if there are no keys."""
        return self.value_scale / k.max(total, 0.5)
