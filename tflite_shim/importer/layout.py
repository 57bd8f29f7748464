"""Steps that the converters of data-movement operators share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ir.tracing import traced_dims
from iree_core.compiler.ops.core import Reshape
from iree_core.compiler.ops.movement import Paddings
from iree_core.compiler.ops.reduction import axis_flags
from iree_core.dtypes import dtype_name
from tflite_shim.importer.conversion import Conversion


def as_output(c: Conversion, x: Value, shape: Iterable[Dim] | None = None, position: int = 0) -> Value:
    """The elements of `x`, under `shape` and the quantisation of one of the operator's outputs."""
    element, shape = c.output_element(position), x.shape if shape is None else tuple(shape)
    c.require(x.dtype == element.dtype, "{} differs from the output's type {}", x.type, dtype_name(element.dtype))
    if (element, shape) == (x.type.element, x.shape):
        return x
    return c.builder.add(Reshape(shape), x, element=element)


def vector(c: Conversion, operand: Value, role: str, length: int | None = None) -> list[Dim]:
    """The elements of an operand of any rank, which is how several of LiteRT's kernels read theirs."""
    values = traced_dims(c.builder, operand)
    c.require(length in (None, len(values)), "the {} has {} elements, expected {}", role, len(values), length)
    return values


def extents(c: Conversion, operand: Value, role: str, length: int | None = None) -> tuple[Dim, ...]:
    values = vector(c, operand, role, length)
    for value in values:
        c.require(dims.at_most(0, value), "the {} {} holds a negative number", role, values)
    return tuple(values)


def scalar(c: Conversion, operand: Value, role: str) -> Value:
    """An operand of any rank that holds one element."""
    c.require(dims.equal(operand.size, 1), "the {} is {}, expected one element", role, operand.type)
    return c.builder.reshape(operand, ())


def integer(c: Conversion, operand: Value, role: str) -> Dim:
    return traced_dims(c.builder, scalar(c, operand, role))[0]


def pairs(c: Conversion, operand: Value, role: str, count: int) -> Paddings:
    c.same_shape(operand.shape, (count, 2), "the {} are {}, expected {} pairs", role, operand.type, count)
    values = traced_dims(c.builder, operand)
    return tuple(zip(values[::2], values[1::2], strict=True))


def aligned_condition(c: Conversion, condition: Value, chosen: Value, otherwise: Value) -> Value:
    """That of the first version of a select is a scalar, or picks rows, or has the shape of the choices."""
    shape = c.same_shape(chosen.shape, otherwise.shape, "{} and {} differ in shape", chosen.type, otherwise.type)
    leading = shape[: condition.rank] if condition.rank <= 1 else shape
    fitted = c.same_shape(condition.shape, leading, "the condition {} does not fit {}", condition.type, chosen.type)
    return c.builder.reshape(condition, (*fitted, *[1] * (chosen.rank - condition.rank)))


def is_wildcard(c: Conversion, size: Dim) -> Dim:
    """Whether a size is -1. One that comes from input shapes hardly ever changes sides, so a guard decides it."""
    condition = dims.equal(size, -1)
    return condition if dims.hint(condition) is None else int(c.guard(condition))


def from_front(index: Dim, extent: Dim) -> Dim:
    """An index that counts from the end if it is negative."""
    return index + dims.less(index, 0) * extent


def without_axes(c: Conversion, x: Value, axes: Sequence[Dim], rank: int) -> Value:
    """Drops axes of extent 1. If data decides which, `rank` are left."""
    if dims.is_static(*axes):
        return c.builder.reshape(x, (dim for axis, dim in enumerate(x.shape) if axis not in axes))
    shape: list[Dim] = [0] * rank
    place: Dim = 0
    for dropped, dim in zip(axis_flags(axes, x.rank), x.shape, strict=True):
        shape = [old + (1 - dropped) * dims.equal(place, index) * dim for index, old in enumerate(shape)]
        place += 1 - dropped
    c.require(dims.equal(place, rank), "the axes {} leave {} dimensions, expected {}", axes, place, rank)
    return c.builder.reshape(x, shape)


def checked_axis(c: Conversion, axis: Dim, rank: int) -> Dim:
    """Like `c.axis`, for an axis that may only be known at run time."""
    is_valid = dims.all_of(dims.at_most(-rank, axis), dims.less(axis, rank))
    c.require(is_valid, "axis {} is out of range for rank {}", axis, rank)
    return from_front(axis, rank)
