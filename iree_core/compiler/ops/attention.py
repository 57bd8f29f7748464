"""Attention, as fusion makes it."""

from __future__ import annotations

from typing import Literal

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.op import Op
from iree_core.tuples import NamedTuple


class Stack(NamedTuple):
    """Where a stack of matrices lies in a tensor, in elements."""

    offset: Dim
    batch: tuple[tuple[Dim, Dim], ...]  # The extent and the stride of each axis that counts matrices, outermost first.
    row_stride: Dim
    column_stride: Dim

    def transposed(self) -> Stack:
        return self._replace(row_stride=self.column_stride, column_stride=self.row_stride)

    def with_parts(self, count: Dim, stride: Dim) -> Stack:
        """Each matrix as so many, which lie this far apart."""
        return self._replace(batch=(*self.batch, (count, stride))) if count != 1 else self

    def with_matrices_as_rows(self, count: int) -> Stack | None:
        """For matrices of one row: so many in a row as the rows of one. None if they are not evenly spaced."""
        *outer, (extent, stride) = self.batch
        if not isinstance(extent, int) or extent % count:
            return None
        return self._replace(batch=tuple(outer), row_stride=stride).with_parts(extent // count, stride * count)


class Masking(NamedTuple):
    """A mask is added to the scores, or is boolean and says which of them to keep or to replace by `fill`."""

    mode: Literal["add", "keep", "replace"]
    fill: float = 0.0


@frozen
class Attention(Op):
    """`softmax(beta * mask(scale * Q Kᵀ)) V * value_scale` for each of `heads` sets of matrices.

    With a `cap`, the scaled products become `cap * tanh` of themselves before they are masked.

    The operands hold Q `[queries][depth]`, K `[keys][depth]`, V `[keys][value_depth]` and any mask `[queries][keys]`.
    `stacks` describe them, and last the result.
    """

    heads: Dim
    queries: Dim
    keys: Dim
    depth: Dim
    value_depth: Dim
    stacks: tuple[Stack, ...]
    scale: float
    beta: float
    value_scale: float
    masking: Masking | None
    cap: float | None = None
