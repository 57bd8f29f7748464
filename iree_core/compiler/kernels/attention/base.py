"""The operands and the arithmetic that the attention kernels share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from iree_core.compiler.codegen import elementary
from iree_core.compiler.codegen.builder import Builder, Index, Pointer, Vector
from iree_core.compiler.codegen.extents import Extent
from iree_core.compiler.codegen.kernel import Kernel
from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ops.attention import Masking
from iree_core.dtypes import F32, I32, I64, U8, DType
from iree_core.tuples import NamedTuple

KEY_BLOCK = 16
OPERANDS = ("queries", "keys", "values", "mask")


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

    def select(self, k: Builder, base: Pointer, index: Vector) -> Matrix:
        start = base + k.extent(self.offset)
        for extent, stride in reversed(self.batch[1:]):
            outer = index.truncated_quotient(k.extent(extent))
            start, index = start + (index - outer * k.extent(extent)) * k.extent(stride), outer
        if self.batch:
            start += index * k.extent(self.batch[0][1])
        return Matrix(start, k.extent(self.row_stride), k.extent(self.column_stride))


class Queries(NamedTuple):
    """Those from `first` up to `end`, of which each workgroup along axis 0 takes `width`."""

    first: Extent
    end: Extent
    width: int

    def share(self, k: Builder) -> tuple[Index, Index]:
        first = k.extent(self.first) + k.workgroup(0) * self.width
        return first, k.min(first + self.width, k.extent(self.end))

    def member(self, k: Builder, position: Index) -> Index:
        """The workgroup's query at this position. Past the end, the last one repeats."""
        first, end = self.share(k)
        return k.min(first + position, end - 1)


class KeyLists(NamedTuple):
    """A list is the number of its bounds, and then the first key and the end of each run."""

    visible: Pointer
    clear: Pointer  # Those of them that are not faint.
    faint: Pointer
    faint_level: Pointer  # The highest mask of any faint key.

    @staticmethod
    def of_workgroup(k: Builder, list_words: Extent, workgroup: Index | None = None) -> KeyLists:
        """By default, of the present one."""
        words = k.extent(list_words)
        workgroup = k.workgroup(1) * k.workgroup_count(0) + k.workgroup(0) if workgroup is None else workgroup
        start = k.binding("visible", I32) + workgroup * (3 * words + 1)
        return KeyLists(start, start + words, start + 2 * words, (start + 3 * words).view(F32))


def list_words(keys: Dim) -> Dim:
    return 3 + keys // KEY_BLOCK


def words_of_lists(keys: Dim) -> Dim:
    return 3 * list_words(keys) + 1


@contextmanager
def each_run(k: Builder, keys: Pointer) -> Iterator[tuple[Index, Index]]:
    """Each starts at a multiple of `KEY_BLOCK`, and ends at one or with the last key."""
    with k.loop(0, keys.load(0).astype(I64), 2) as bound:
        yield keys.load(bound + 1).astype(I64), keys.load(bound + 2).astype(I64)


@frozen
class AttentionKernel(Kernel):
    """The fields are those of `Attention`. Workgroup axis 0 picks queries, and axis 1 the head.

    Lists of visible keys are bound if it has `list_words`. The rows of the queries, the mask and the result are
    consecutive elements.
    """

    queries: Queries
    keys: Extent
    depth: int
    value_depth: int
    stacks: tuple[Matrices, ...]
    scale: float
    beta: float
    value_scale: float
    masking: Masking | None
    cap: float | None
    list_words: Extent | None

    def stack(self, name: str) -> Matrices:
        return self.stacks[-1 if name == "result" else OPERANDS.index(name)]

    def matrix(self, k: Builder, name: str, dtype: DType = F32) -> Matrix:
        return self.stack(name).select(k, k.binding(name, dtype), k.workgroup(1))

    def mask(self, k: Builder) -> Matrix | None:
        return self.masking and self.matrix(k, "mask", F32 if self.masking.mode == "add" else U8)

    @contextmanager
    def visible_keys(self, k: Builder, listed: Pointer | None = None) -> Iterator[tuple[Index, Index]]:
        """Loops over runs of keys: all that are visible, unless others are `listed`."""
        if self.list_words is None:
            yield 0, k.extent(self.keys)
            return
        with each_run(k, listed or KeyLists.of_workgroup(k, self.list_words).visible) as run:
            yield run

    def finished(self, k: Builder, scores: Vector, mask: Vector | None) -> Vector:
        """Capped and masked. `mask` has been converted to float."""
        if self.cap is not None:
            scores = elementary.tanh(k, scores) * self.cap
        if self.masking is None or mask is None:
            return scores
        if self.masking.mode == "add":
            return scores + mask
        return k.select(mask != 0 if self.masking.mode == "keep" else mask == 0, scores, self.masking.fill)

    def power(self, k: Builder, scores: Vector, largest: Vector) -> Vector:
        difference = scores - largest
        return elementary.exp_nonpositive(k, difference if self.beta == 1 else difference * self.beta)

    def factor(self, k: Builder, total: Vector) -> Vector:
        """What normalises the result. The powers total less than one only if there are no keys."""
        return self.value_scale / k.max(total, 0.5)
