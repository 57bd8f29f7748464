"""Values of the IR with NumPy's notation, so that a decomposition reads like its formula."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.builder import GraphBuilder
from iree_core.compiler.ir.dims import Dim, Expr
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.inference import Inference
from iree_core.compiler.ir.op import Op
from iree_core.compiler.ir.tracing import traced_dims
from iree_core.compiler.ir.types import Element, TensorType
from iree_core.compiler.ops.contraction import BatchMatMul
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.elementwise import Binary, Cast, Clamp, Compare, Select, Unary
from iree_core.compiler.ops.indexing import Gather, Iota
from iree_core.compiler.ops.movement import Broadcast, Concat, Pad, Slice, Transpose
from iree_core.compiler.ops.numpy_call import NumPyCall
from iree_core.compiler.ops.reduction import ArgExtreme, CumulativeSum, Reduce, ReduceKind
from iree_core.compiler.ops.scatter import Scatter
from iree_core.dtypes import BOOL, F32, I32, I64, STRING, U64, Array, DType

Operand: TypeAlias = "Tensor | float | bytes | Expr | Array"
"""All but a tensor take the type of the tensor that they meet."""


class Tensor:
    """Each operation adds nodes to the graph that is being built. Operands have one type, and broadcast."""

    __array_ufunc__ = None  # An array on the left must not take a tensor apart.

    def __init__(self, builder: GraphBuilder, value: Value) -> None:
        self.builder, self.value = builder, value
        self.type, self.shape, self.dtype = value.type, value.shape, value.dtype
        self.rank, self.size = value.rank, value.size

    @staticmethod
    def of(builder: GraphBuilder, contents: Any, dtype: DType) -> Tensor:
        """From a constant, a dim, or a list of dims."""
        if isinstance(contents, Expr):
            return Tensor(builder, builder.from_dims([contents], I64 if dtype == I64 else I32, ())).astype(dtype)
        if isinstance(contents, list | tuple) and not dims.is_static(*contents):
            return Tensor(builder, builder.from_dims(contents, I64 if dtype == I64 else I32)).astype(dtype)
        with np.errstate(all="ignore"):
            return Tensor(builder, Value.of(np.array(contents, object if dtype == STRING else None).astype(dtype)))

    @staticmethod
    def zero_of(builder: GraphBuilder, dtype: DType) -> Tensor:
        """A scalar whose bits are zero, or an empty string."""
        return Tensor(builder, Value.of(np.array(b"", object) if dtype == STRING else np.zeros((), dtype)))

    def like(self, operand: Operand | Sequence[Dim]) -> Tensor:
        return operand if isinstance(operand, Tensor) else Tensor.of(self.builder, operand, self.dtype)

    def apply(self, op: Op, *others: Tensor | None, dtype: DType | None = None) -> Tensor:
        element = Element(self.dtype if dtype is None else dtype)
        operands = _values(others)
        return Tensor(self.builder, self.builder.add(op, self.value, *operands, element=element))

    def apply_widely(
        self,
        op: Op,
        *others: Tensor | None,
        compiled: Sequence[DType] = (F32,),
        results: Sequence[DType] = (),
        kernel: str = "",
    ) -> list[Tensor]:
        """Types other than the `compiled` ones, which its shape rule refuses, go to its NumPy kernel or to `kernel`."""
        builder, operands = self.builder, _values([self, *others])
        elements = [Element(dtype) for dtype in results or [self.dtype]]
        if self.dtype not in compiled:
            stand_ins = [Element(F32 if element.dtype == self.dtype else element.dtype) for element in elements]
            inference = Inference(builder.assumptions, builder.graph.checks, builder.origin, stand_ins)
            for other in filter(None, others):
                inference.require_dtype(other.type, self.dtype)
            inferred = op.infer(inference, *(value and TensorType(F32, value.shape) for value in operands))
            shapes = tuple(each.shape for each in ([inferred] if isinstance(inferred, TensorType) else inferred))
            op = NumPyCall(kernel or op.kernel, tuple(op.attributes().items()), shapes)
        return [Tensor(builder, value) for value in builder.add_many(op, *operands, elements=elements)]

    def dims(self) -> list[Dim]:
        """The elements of a small integer tensor, flattened."""
        return traced_dims(self.builder, self.value)

    def require_all(self, template: str, *arguments: object) -> None:
        """Fails, if need be at run time, unless each of these booleans is true."""
        holds = self.flatten().reduce("min", 0).astype(I32).value
        known = holds.constant
        condition = dims.equal(self.builder.kept_dim(holds), 1) if known is None else int(known)
        self.builder.checker.require(condition, template, *arguments)

    # Types and shapes

    def astype(self, dtype: DType) -> Tensor:
        return self if dtype == self.dtype else self.apply(Cast(), dtype=dtype)

    def view(self, dtype: DType, shape: Iterable[Dim]) -> Tensor:
        return self.apply(Reshape(tuple(shape)), dtype=dtype)

    def reshape(self, *shape: Dim) -> Tensor:
        return Tensor(self.builder, self.builder.reshape(self.value, shape))

    def flatten(self) -> Tensor:
        return self.reshape(self.size)

    def expand(self, axis: int) -> Tensor:
        """With a new axis of extent 1."""
        axis %= self.rank + 1
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    def drop(self, *axes: int) -> Tensor:
        """Without these axes, whose extent is 1."""
        dropped = {axis % self.rank for axis in axes}
        return self.reshape(*(dim for axis, dim in enumerate(self.shape) if axis not in dropped))

    def transpose(self, *permutation: int) -> Tensor:
        return self if permutation == tuple(range(self.rank)) else self.apply(Transpose(permutation))

    def move_axis(self, source: int, target: int) -> Tensor:
        order = list(range(self.rank))
        order.insert(target % self.rank, order.pop(source))
        return self.transpose(*order)

    def broadcast_to(self, *shape: Dim) -> Tensor:
        return self if shape == self.shape else self.apply(Broadcast(shape))

    def full_like(self, fill: Operand) -> Tensor:
        return self.like(fill).broadcast_to(*self.shape)

    @property
    def zero(self) -> Tensor:
        return Tensor.zero_of(self.builder, self.dtype)

    # Parts

    def part(self, axis: int, start: Dim, size: Dim, step: int = 1) -> Tensor:
        starts: list[Dim] = [0] * self.rank
        sizes, steps = list(self.shape), [1] * self.rank
        starts[axis], sizes[axis], steps[axis] = start, size, step
        is_whole = (start, size, step) == (0, self.shape[axis], 1)
        return self if is_whole else self.apply(Slice(tuple(starts), tuple(sizes), tuple(steps)))

    def at(self, axis: int, index: Dim) -> Tensor:
        return self.part(axis, index, 1).drop(axis)

    def flip(self, axis: int) -> Tensor:
        return self.part(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def take(self, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Tensor:
        return self.apply(Gather(axis % max(self.rank, 1), batch_dims), indices)

    def pad(self, paddings: dict[int, tuple[Dim, Dim]], fill: Operand | None = None) -> Tensor:
        """`paddings` holds the amounts before and after, by axis."""
        pairs = tuple(paddings.get(axis, paddings.get(axis - self.rank, (0, 0))) for axis in range(self.rank))
        if all(pair == (0, 0) for pair in pairs):
            return self
        return self.apply(Pad(pairs), self.zero if fill is None else self.like(fill))

    def resized(self, axis: int, extent: Dim) -> Tensor:
        """Cut, or padded with zeros, at the end."""
        kept = dims.minimum(self.shape[axis], extent)
        return self.part(axis, 0, kept).pad({axis: (0, extent - kept)})

    def spread(self, axis: int, step: int) -> Tensor:
        """With `step - 1` zeros between neighbours."""
        if step == 1:
            return self
        axis, extent = axis % self.rank, self.shape[axis]
        spaced = self.expand(axis + 1).pad({axis + 1: (0, step - 1)})
        joined = spaced.reshape(*self.shape[:axis], extent * step, *self.shape[axis + 1 :])
        return joined.part(axis, 0, dims.maximum((extent - 1) * step + 1, 0))

    def scatter(
        self, rows: Tensor, count: Dim, combine: str = "add", initial: Operand = 0, *, skips_negative: bool = False
    ) -> Tensor:
        """`count` rows, each of which combines the slices for which `rows` names it."""
        self.builder.checker.same_shape(
            rows.shape, self.shape[: rows.rank], "the ids {} do not match {}", rows.type, self.type
        )
        inner = self.shape[rows.rank :]
        op = Scatter((count, *inner), combine, skips_negative)
        return self.reshape(rows.size, *inner).apply(op, rows.reshape(rows.size, 1), self.like(initial))

    # Elementwise

    def unary(self, function: str) -> Tensor:
        return self.apply(Unary(function))

    def binary(self, function: str, other: Operand) -> Tensor:
        return self.apply(Binary(function), self.like(other))

    def compare(self, predicate: str, other: Operand) -> Tensor:
        return self.apply(Compare(predicate), self.like(other), dtype=BOOL)

    def clamp(self, low: float = -math.inf, high: float = math.inf) -> Tensor:
        """NaNs stay."""
        return self.apply(Clamp((low, high))) if self.dtype == F32 else where(self < low, low, self).at_most(high)

    def at_most(self, limit: Operand) -> Tensor:
        is_unlimited = isinstance(limit, float) and limit == math.inf
        return self if is_unlimited else where(self > limit, limit, self)

    def at_least(self, limit: Operand) -> Tensor:
        return where(self < limit, limit, self)

    def equals(self, other: Operand) -> Tensor:
        return self.compare("equal", other)

    def differs(self, other: Operand) -> Tensor:
        return self.compare("not_equal", other)

    def is_nan(self) -> Tensor:
        return self.differs(self)

    def is_finite(self) -> Tensor:
        return abs(self) < math.inf

    def exp(self) -> Tensor:
        return self.unary("exp")

    def log(self) -> Tensor:
        return self.unary("log")

    def sqrt(self) -> Tensor:
        return self.unary("sqrt")

    def floor(self) -> Tensor:
        return self.unary("floor")

    def __abs__(self) -> Tensor:
        return self.unary("abs")

    def __neg__(self) -> Tensor:
        return self.unary("neg")

    def __invert__(self) -> Tensor:
        return self.unary("not")

    def __add__(self, other: Operand) -> Tensor:
        return self.binary("add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.binary("sub", other)

    def __rsub__(self, other: Operand) -> Tensor:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Tensor:
        return self.binary("mul", other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.binary("div", other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Tensor:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Tensor:
        return self.binary("or", other)

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: Operand) -> Tensor:
        return self.compare("less", other)

    def __le__(self, other: Operand) -> Tensor:
        return self.compare("less_equal", other)

    def __gt__(self, other: Operand) -> Tensor:
        return self.compare("greater", other)

    def __ge__(self, other: Operand) -> Tensor:
        return self.compare("greater_equal", other)

    # Along axes

    def reduce(self, kind: ReduceKind, *axes: int, keep: bool = False) -> Tensor:
        reduced = self.collapse(kind, sorted({axis % self.rank for axis in axes}))
        return reduced if keep else reduced.drop(*axes)

    def collapse(self, kind: ReduceKind, axes: Sequence[Dim]) -> Tensor:
        """Reduced to an extent of 1 along axes that count from the front, and that data may decide."""
        if kind == "mean" and self.dtype == U64:  # int64 would take a large sum for a negative one.
            return self.collapse("sum", axes) / self.full_like(1).collapse("sum", axes).at_least(1)
        if axes and kind not in ("max", "min") and self.dtype.kind in "iu" and self.dtype not in (I32, I64):
            return self.astype(I64).collapse(kind, axes).astype(self.dtype)  # They wrap around, as in TensorFlow.
        return self.apply_widely(Reduce(kind, tuple(axes)), compiled=(F32, I32, I64, BOOL))[0] if axes else self

    def sum(self, *axes: int, keep: bool = False) -> Tensor:
        return self.reduce("sum", *axes, keep=keep)

    def cumsum(self, axis: int = 0, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
        op = CumulativeSum(axis % self.rank, exclusive, reverse)
        return self.apply_widely(op, compiled=(F32, I32, I64))[0]

    def argmax(self, axis: int, *, largest: bool = True) -> Tensor:
        """Of equal elements, the first wins."""
        op = ArgExtreme(largest, axis % self.rank)
        source = self.astype(I64) if self.dtype.kind in "iu" and self.dtype.itemsize < 4 else self
        return source.apply_widely(op, compiled=(F32, I32, BOOL), results=[I32])[0].drop(axis)

    def matmul(self, other: Tensor, transpose_left: bool = False, transpose_right: bool = False) -> Tensor:
        (product,) = self.apply_widely(BatchMatMul(transpose_left, transpose_right), other, kernel="algebra.product")
        return product


def _values(tensors: Iterable[Tensor | None]) -> list[Value | None]:
    return [None if tensor is None else tensor.value for tensor in tensors]


def identity_of(combine: str, dtype: DType, largest_float: float = math.inf) -> float:
    """What a scatter that combines so starts from."""
    if combine in ("add", "mul"):
        return int(combine == "mul")
    if dtype.kind == "f":
        return largest_float if combine == "minimum" else -largest_float
    return np.iinfo(dtype).max if combine == "minimum" else np.iinfo(dtype).min


def where(condition: Tensor, chosen: Operand, otherwise: Operand) -> Tensor:
    """At least one of the choices is a tensor."""
    typed = chosen if isinstance(chosen, Tensor) else otherwise
    assert isinstance(typed, Tensor)
    return condition.apply(Select(), typed.like(chosen), typed.like(otherwise), dtype=typed.dtype)


def concat(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    first, *others = parts
    return first.apply(Concat(axis % max(first.rank, 1)), *others) if others else first


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """The parts broadcast."""
    shape = parts[0].builder.checker.broadcast(*(part.shape for part in parts))
    return concat([part.broadcast_to(*shape).expand(axis) for part in parts], axis)


def iota(builder: GraphBuilder, count: Dim, start: Dim = 0, step: Dim = 1) -> Tensor:
    return Tensor(builder, builder.add(Iota(start, step, count), element=Element(I32)))
