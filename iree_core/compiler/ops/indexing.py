"""Operators that move elements from or to positions which tensors hold, and that make such positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from iree_core.compiler.frozen import frozen
from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim, Shape
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.types import TensorType
from iree_core.compiler.ops.movement import moved
from iree_core.dtypes import F16, F32, I8, I16, I32, I64, U8, Array
from iree_core.tuples import NamedTuple


@frozen
class Gather(Op):
    """Takes the slices along `axis` that the indices name. The first `batch_dims` axes of both operands pair up."""

    kernel = "indexing.gather"
    axis: int
    batch_dims: int = 0

    def infer(self, s: Inference, x: TensorType, indices: TensorType) -> TensorType:
        axis, batch_dims = self.axis, self.batch_dims
        s.require_dtype(indices, U8, I16, I32, I64, role="indices")
        s.require(0 <= axis < x.rank, "axis {} is out of range for {}", axis, x)
        problem = ("{} and {} do not share {} batch dimensions before axis {}", x, indices, batch_dims, axis)
        s.require(0 <= batch_dims <= min(axis, indices.rank), *problem)
        batch = s.same_shape(x.shape[:batch_dims], indices.shape[:batch_dims], *problem)
        return moved(s, (*batch, *x.shape[batch_dims:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :]), x)

    def fold_symbolic(self, results: Sequence[TensorType], x: Array, indices: Array) -> Sequence[Array] | None:
        if self.batch_dims or not all(dims.is_static(i) and 0 <= i < x.shape[self.axis] for i in indices.flat):
            return None
        return [x.take(indices.astype(np.intp).reshape(-1), self.axis).reshape(results[0].static_shape)]


@frozen
class GatherNd(Op):
    """The last axis of the indices holds coordinates along the operand's leading axes."""

    kernel = "indexing.gather_nd"

    def infer(self, s: Inference, x: TensorType, indices: TensorType) -> TensorType:
        s.require_dtype(indices, I16, I32, I64, role="indices")
        s.require(x.rank > 0 and indices.rank > 0, "{} and {} must be at least vectors", x, indices)
        depth = s.static(indices.shape[-1])
        s.require(depth <= x.rank, "{} has too many coordinates for {}", indices, x)
        return moved(s, indices.shape[:-1] + x.shape[depth:], x)


@frozen
class ScaledGather(Op):
    """Takes rows of a quantised matrix as floats. There is one scale in all, or one for each block of each row."""

    kernel = "indexing.scaled_gather"

    def infer(self, s: Inference, table: TensorType, indices: TensorType, scales: TensorType) -> TensorType:
        table = table.unpacked
        for role, operand, dtypes, rank in (
            ("table", table, [I8], 2),
            ("indices", indices, [I32], 1),
            ("scales", scales, [F32, F16], 2),
        ):
            s.require_dtype(operand, *dtypes, role=role)
            s.require_rank(operand, rank, role=role)
        if scales.shape != (1, 1):
            blocks = s.static(scales.shape[1])
            problem = ("the scales {} do not match {}", scales, table)
            s.require(dims.equal(scales.shape[0], table.shape[0]), *problem)
            s.require(blocks > 0 and dims.equal(table.shape[1] % blocks, 0), *problem)
        result = s.result((indices.shape[0], table.shape[1]))
        s.require_dtype(result, F32, F16, role="result")
        return result


class Start(NamedTuple):
    """Along `axis`, a window starts at element number `element` of a tensor, plus `offset`."""

    axis: int
    element: int
    offset: int = 0


Overrun = Literal["fail", "clamp", "wrap"]
"""What a window outside its tensor does. With "wrap" a negative start counts from the end, and others fail."""


@frozen
class DynamicSlice(Op):
    """A window of extents `sizes`. It starts at `origin`, except along the axes that `starts` name."""

    kernel = "indexing.dynamic_slice"
    origin: Shape
    sizes: Shape
    starts: tuple[Start, ...]
    overrun: Overrun

    def infer(self, s: Inference, x: TensorType, indices: TensorType) -> TensorType:
        s.require(len(self.origin) == len(self.sizes) == x.rank, "the window {} does not fit {}", self.sizes, x)
        return moved(s, self.sizes, x)


@frozen
class DynamicUpdateSlice(Op):
    """The first operand with a window replaced by the second. It starts at 0 along the axes that `starts` omit."""

    kernel = "indexing.dynamic_update_slice"
    starts: tuple[Start, ...]
    overrun: Overrun

    def infer(self, s: Inference, x: TensorType, update: TensorType, indices: TensorType) -> TensorType:
        s.require_dtype(indices, I32, I64, role="start")
        problem = ("the update {} does not fit into {}", update, x)
        s.require(update.rank == x.rank, *problem)
        for size, extent in zip(update.shape, x.shape, strict=True):
            s.require(dims.at_most(size, extent), *problem)
        return moved(s, x.shape, x, update)


@frozen
class OneHot(Op):
    """Operands: the indices, and the scalars for where they match and where they do not."""

    kernel = "indexing.one_hot"
    depth: Dim
    axis: int

    def infer(self, s: Inference, indices: TensorType, on: TensorType, off: TensorType) -> TensorType:
        s.require_dtype(indices, I32, I64, role="indices")
        s.require(0 <= self.axis <= indices.rank, "axis {} is out of range for {}", self.axis, indices)
        s.require(on.rank == off.rank == 0, "{} and {} must be scalars", on, off)
        return moved(s, (*indices.shape[: self.axis], self.depth, *indices.shape[self.axis :]), on, off)


@frozen
class Iota(Op):
    """`count` integers that lie `step` apart."""

    kernel = "indexing.iota"
    start: Dim
    step: Dim
    count: Dim

    def infer(self, s: Inference) -> TensorType:
        result = s.result((self.count,))
        s.require_dtype(result, I32, I64, role="result")
        return result

    def fold_symbolic(self, results: Sequence[TensorType]) -> Sequence[Array]:
        return [np.array([self.start + self.step * i for i in range(results[0].static_shape[0])], object)]


@frozen
class FloatRange(Op):
    """Operands: start, limit and step. `count` is None if their values are only known at run time."""

    kernel = "indexing.float_range"
    count: int | None

    def infer(self, s: Inference, start: TensorType, limit: TensorType, step: TensorType) -> TensorType:
        count = s.data_dependent() if self.count is None else self.count
        s.require_dtype(start, F32)
        return moved(s, (count,), start, limit, step)
