"""Operators that read or change a shape and leave the data where it is."""

from __future__ import annotations

from collections.abc import Sequence

from iree_core.compiler.ir import dims
from iree_core.compiler.ir.dims import Dim
from iree_core.compiler.ir.graph import Value
from iree_core.compiler.ops.core import Reshape
from iree_core.dtypes import I32, I64
from tflite_shim.importer.branches import choose
from tflite_shim.importer.bundles import Bundle
from tflite_shim.importer.conversion import Conversion
from tflite_shim.importer.layout import as_output, checked_axis, integer, is_wildcard, vector
from tflite_shim.importer.registry import converter


@converter("RESHAPE")
def reshape(c: Conversion) -> Value:
    c.expect((1, 2))
    x, operand = c.input(0), c.optional(1)
    if operand is not None and _names_the_shape(c, x, operand):
        target = vector(c, operand, "shape")
    else:
        target = [] if c.options.new_shape == (0,) else list(c.options.new_shape)  # Old files write a scalar as [0].
    return as_output(c, x, _resolve_wildcard(c, x, target))


def _names_the_shape(c: Conversion, x: Value, operand: Value) -> bool:
    """LiteRT turns to the options unless the operand is an int32 vector. To XNNPACK, a constant row is one too."""
    is_row = operand.rank > 1 and operand.constant is not None and dims.product(operand.shape[:-1]) == 1
    options_can_serve = bool(c.options.new_shape) or x.size == 1
    if operand.dtype == I32 and (operand.rank == 1 or is_row):
        return True
    return operand.dtype.kind == "i" and not options_can_serve


def _resolve_wildcard(c: Conversion, x: Value, target: Sequence[Dim]) -> list[Dim]:
    """Replaces the -1, which a symbolic extent may also turn out to be."""
    for dim in target:
        c.require(dims.at_most(-1, dim), "the shape {} has a negative dimension", target)
    wild = [is_wildcard(c, dim) for dim in target]
    c.require(dims.at_most(dims.total(wild), 1), "the shape {} has more than one -1", target)
    known = [dims.select(is_wild, 1, dim) for dim, is_wild in zip(target, wild, strict=True)]
    if all(flag == 0 for flag in wild):
        return known
    is_empty = dims.equal(dims.product(known), 0)
    rest = 0 if is_empty == 1 else x.size // dims.product(known)
    # If data decides the other extents, one that stays known is worth more to later layers than the empty case.
    may_be_empty = c.guard(is_empty) if dims.hint(is_empty) is not None else not dims.is_static(rest) or rest == 0
    if may_be_empty:
        # Zeros on both sides cancel, so that [0, 6] fits [0, -1, 2] as [0, 3, 2].
        given, taken = (dims.product(dims.maximum(dim, 1) for dim in shape) for shape in (x.shape, known))
        rest = dims.select(is_empty, given // taken, rest)
    return [dims.select(is_wild, rest, dim) for dim, is_wild in zip(target, wild, strict=True)]


@converter("SQUEEZE")
def squeeze(c: Conversion) -> Value:
    (x,) = c.inputs(1)
    axes = {c.axis(axis, x.rank) for axis in c.options.squeeze_dims}
    for axis in axes:
        c.require(dims.equal(x.shape[axis], 1), "cannot squeeze axis {} of {}", axis, x.type)
    if not axes:
        return _squeezed(c, x, 0)
    return as_output(c, x, [dim for axis, dim in enumerate(x.shape) if axis not in axes])


def _squeezed(c: Conversion, x: Value, axis: int) -> Value:
    """Without the extents of 1 from `axis` on."""
    if axis == x.rank:
        return as_output(c, x)
    is_one = dims.equal(x.shape[axis], 1)
    branches = [
        lambda: [_squeezed(c, x, axis + 1)],
        lambda: [_squeezed(c, c.builder.reshape(x, x.shape[:axis] + x.shape[axis + 1 :]), axis)],
    ]
    if dims.hint(is_one) is not None:
        return branches[c.guard(is_one)]()[0]
    return choose(c.scope.entry_scope.ranks, c.builder.from_dims([is_one], shape=()), branches)[0]


@converter("EXPAND_DIMS")
def expand_dims(c: Conversion) -> Value:
    x, operand = c.inputs(2)
    axis = checked_axis(c, integer(c, operand, "axis"), x.rank + 1)
    candidates = [(*x.shape[:position], 1, *x.shape[position:]) for position in range(x.rank + 1)]
    return as_output(c, x, [dims.pick(choices, axis) for choices in zip(*candidates, strict=True)])


@converter("BITCAST")
def bitcast(c: Conversion) -> Sequence[Value]:
    (x,) = c.inputs(1)
    result = c.output_element()
    c.require(not (x.type.on_host or result.dtype.hasobject), "only numbers have bits to reinterpret")
    old, new, shape = x.dtype.itemsize, result.dtype.itemsize, x.shape
    if old > new:
        shape = (*shape, old // new)
    elif old < new:
        fits = x.rank > 0 and dims.equal(shape[-1], new // old)
        c.require(fits, "the last dimension of {} must be {}", x.type, new // old)
        shape = shape[:-1]
    return c.finish(Reshape(shape), x)


@converter("DENSIFY", types="float32 float16 int8")
def densify(c: Conversion) -> Value:
    """Sparse constants are expanded when they are read."""
    (x,) = c.inputs(1)
    c.require(c.input_tensor(0).sparsity is not None, "the input must be a sparse constant")
    return as_output(c, x)


@converter("SHAPE")
def shape(c: Conversion) -> Value:
    c.expect(1)
    is_vector = len(c.input_tensor(0).shape) == 1
    if is_vector and isinstance(held := c.scope.value(c.operator.inputs[0]), Bundle):  # Of ragged rows.
        return _dims_as_output(c, (held.length,))
    return _dims_as_output(c, c.input(0).shape)


@converter("RANK")
def rank(c: Conversion) -> Value:
    (x,) = c.inputs(1)
    return c.builder.from_dims([x.rank], shape=())


@converter("BROADCAST_ARGS", types="int32 int64")
def broadcast_args(c: Conversion) -> Value:
    shapes = [tuple(vector(c, operand, "shape")) for operand in c.inputs(2)]
    return _dims_as_output(c, c.broadcast(*shapes))


def _dims_as_output(c: Conversion, values: Sequence[Dim]) -> Value:
    element = c.output_element()
    c.require_dtype(element, I32, I64, role="output")
    return c.builder.from_dims(values, element.dtype)
